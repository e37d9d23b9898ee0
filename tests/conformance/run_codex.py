#!/usr/bin/env python3
"""The subject for real Codex: play a scenario through `codex app-server`, print the summary."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from app_server import AppServer, AppServerError
from scripted_model import CATALOG, COMPACT_PROMPT, MODEL, ScriptedModel
from summarize import summarize

FEATURES_OFF = [
    *("apps", "remote_plugin", "plugin_sharing", "shell_snapshot", "goals", "tool_suggest"),
    *("image_generation", "browser_use", "computer_use", "enable_request_compression"),
    *("unbounded_connection_retries", "skill_mcp_dependency_install", "workspace_dependencies"),
    *("api_key_model_discovery", "command_sessions_world_state", "deferred_tool_world_state"),
    *("model_catalog_in_context", "mcp_lazy_stdio_startup", "daemon_auto_start"),
]

DECISIONS = {"approve": "accept", "deny": "decline", "cancel": "cancel"}


def overrides(settings, model_url, catalog_path):
    """Config that points Codex at the scripted model and silences everything but hooks."""
    config = {
        "model": MODEL,
        "model_catalog_json": str(catalog_path),
        "model_provider": "scripted",
        "model_providers.scripted.name": "scripted",
        "model_providers.scripted.base_url": model_url,
        "model_providers.scripted.wire_api": "responses",
        "model_providers.scripted.request_max_retries": 0,
        "model_providers.scripted.stream_max_retries": 0,
        "model_providers.scripted.supports_websockets": False,
        "compact_prompt": COMPACT_PROMPT,
        "analytics.enabled": False,
        "feedback.enabled": False,
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        "allow_login_shell": False,
        "include_permissions_instructions": False,
        "include_environment_context": False,
        "include_apps_instructions": False,
        "include_collaboration_mode_instructions": False,
        "skills.include_instructions": False,
        "skills.bundled.enabled": False,
        "project_doc_max_bytes": 0,
        "chatgpt_base_url": model_url,
        "features.plugins": Path(os.environ["CODEX_HOME"], "plugins").is_dir(),
        **{f"features.{name}": False for name in FEATURES_OFF},
    }
    if "auto_compact_token_limit" in settings:
        config["model_auto_compact_token_limit"] = settings["auto_compact_token_limit"]
    return [arg for key, value in config.items() for arg in ("-c", f"{key}={json.dumps(value)}")]


class Session:
    """Plays the user's part of a scenario."""

    def __init__(self, codex, settings, catalog_path):
        self.settings = settings
        self.model = ScriptedModel()
        self.argv = [codex, "app-server", *overrides(settings, self.model.url, catalog_path)]
        # With plugins on, Codex tries to sync a marketplace. This proxy refuses every request.
        proxies = dict.fromkeys(("https_proxy", "HTTPS_PROXY"), self.model.url.removesuffix("/v1"))
        self.env = {**os.environ, **proxies}
        self.log = []
        self.server = self.thread_id = self.turn_id = None
        self.turns_done = 0
        self.answers = []
        self.pending = {}  # the step's "steer" and "interrupt", until they fire

    def open(self):
        self.server = AppServer(self.argv, self.env, self.log, self.on_message, self.on_idle)
        client = {"name": "conformance", "version": "1"}
        self.server.call("initialize", {"clientInfo": client, "capabilities": {"experimentalApi": True}})
        self.server.send({"method": "initialized"})
        self.server.call("hooks/list", {"cwds": [os.getcwd()]})
        params = {"config": {"bypass_hook_trust": self.settings["bypass_hook_trust"]}}
        if "approval_policy" in self.settings:
            params |= {"approvalPolicy": self.settings["approval_policy"], "sandbox": "danger-full-access"}
        if "sandbox" in self.settings:
            params["sandbox"] = self.settings["sandbox"]
        if self.thread_id:
            self.server.call("thread/unarchive", {"threadId": self.thread_id})
            self.server.call("thread/resume", {"threadId": self.thread_id, "excludeTurns": True, **params})
        else:
            self.thread_id = self.server.call("thread/start", params)["thread"]["id"]

    def close(self):
        """Archiving is the one way to close a session that still reports its SessionEnd hooks."""
        self.pending = {}
        if self.turns_done:  # before the first turn there is nothing to archive
            self.server.call("thread/archive", {"threadId": self.thread_id})
        self.server.close()

    def play(self, number, step):
        self.log.append({"dir": "step", "msg": number})
        self.pending = {key: step[key] for key in ("steer", "interrupt") if key in step}
        hold = next((when["at_request"] for when in self.pending.values() if "at_request" in when), None)
        self.model.load(number, step, hold)
        self.answers = list(step.get("approvals", []))
        if "prompt" in step:
            self.run_turn("turn/start", {"input": [{"type": "text", "text": step["prompt"]}]})
        elif "compact" in step:
            self.run_turn("thread/compact/start", {})
        elif "resume" in step:
            self.close()
            self.open()
        elif "shell" in step:
            subprocess.run(["sh", "-c", step["shell"]], stdout=sys.stderr, check=True, timeout=30)
        else:
            raise ValueError(f"unknown step: {step}")

    def run_turn(self, method, params):
        target, self.turn_id = self.turns_done + 1, None
        self.server.call(method, {"threadId": self.thread_id, **params})
        self.server.until(lambda: self.turns_done >= target, "the turn to end")

    def on_message(self, message):
        method, params = message["method"], message.get("params", {})
        if "id" in message:  # an approval request
            decision = DECISIONS[self.answers.pop(0) if self.answers else "deny"]
            result = (
                {"action": decision, "content": {}} if "elicitation" in method else {"decision": decision}
            )
            self.server.send({"id": message["id"], "result": result})
        elif params.get("threadId") == self.thread_id:
            if method == "turn/started":
                self.turn_id = params["turn"]["id"]
            elif method == "turn/completed":
                self.turns_done += 1

    def on_idle(self):
        if steer := self.take_if_due("steer"):
            text = [{"type": "text", "text": steer["text"]}]
            self.server.call(
                "turn/steer", {"threadId": self.thread_id, "expectedTurnId": self.turn_id, "input": text}
            )
            self.model.release.set()
            if "then_touch" in steer:
                Path(steer["then_touch"]).touch()
        elif self.take_if_due("interrupt"):
            self.server.call("turn/interrupt", {"threadId": self.thread_id, "turnId": self.turn_id})

    def take_if_due(self, action):
        when = self.pending.get(action)
        if not (when and self.turn_id):
            return None
        due = Path(when["on_file"]).exists() if "on_file" in when else self.model.held.is_set()
        return self.pending.pop(action) if due else None


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path)
    parser.add_argument(
        "--codex", default=os.environ.get("CODEX_BIN", "codex"), help="default: $CODEX_BIN or codex"
    )
    parser.add_argument("--dangerously-bypass-hook-trust", action="store_true", dest="bypass_hook_trust")
    args = parser.parse_args()
    if "CODEX_HOME" not in os.environ:
        parser.error("set CODEX_HOME")
    scenario = json.loads(args.scenario.read_text())
    settings = {**scenario.get("settings", {}), "bypass_hook_trust": args.bypass_hook_trust}

    with tempfile.TemporaryDirectory() as scratch:
        catalog_path = Path(scratch, "models.json")
        catalog_path.write_text(json.dumps(CATALOG))
        session = Session(args.codex, settings, catalog_path)
        try:
            session.open()
            for number, step in enumerate(scenario["steps"], 1):
                session.play(number, step)
            session.log.append({"dir": "step", "msg": None})
            session.close()
        except AppServerError as error:
            sys.exit(f"run_codex: {error}")
        finally:
            if session.server:
                session.server.process.kill()
            if trace_dir := os.environ.get("CONFORMANCE_TRACE_DIR"):
                write_jsonl(Path(trace_dir, "app-server.jsonl"), session.log)
                write_jsonl(Path(trace_dir, "model-requests.jsonl"), session.model.requests)

    print(json.dumps(summarize(session.log, session.model.requests, session.thread_id), indent=2))


if __name__ == "__main__":
    main()
