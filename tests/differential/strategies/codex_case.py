"""Writes a plan as a case for Codex."""

import hashlib
import json
import re

import tomlkit

from tests.differential.strategies import files, sessions
from tests.differential.strategies.codex_races import without_races

PLUGIN = "home/plugins/cache/market/demo/local"
HOOK_FILES = {
    "user": "home/hooks.json",
    "user toml": "home/config.toml",
    "project": "project/.codex/hooks.json",
    "project toml": "project/.codex/config.toml",
    "plugin": f"{PLUGIN}/hooks/hooks.json",
}
MANIFESTS = (".codex-plugin/plugin.json", ".claude-plugin/plugin.json", "plugin.json")
PLUGIN_SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
# Each is an event and a group that is added to the user's hooks.json.
FLAWS = (
    ("NoSuchEvent", {"hooks": [{"type": "command", "command": "true"}]}),
    ("Stop", {"type": "command", "command": "true"}),
    ("Stop", {"hooks": [{"type": "command", "command": " "}]}),
    ("Stop", {"hooks": [{"type": "prompt", "prompt": "Is it done?"}]}),
    ("Stop", {"hooks": [{"type": "unknown"}]}),
    ("Stop", {"hooks": [{"type": "command", "command": "true", "timeout": 1.5}]}),
    ("Stop", {"hooks": [{"type": "command", "command": "no-such-program"}]}),
    ("Stop", {"hooks": [{"type": "mcp_tool", "server": "absent", "tool": "x"}]}),
)
WITHOUT_MATCHER = {"UserPromptSubmit", "Stop", "Interrupt", "PreModelRequest", "PostModelRequest"}
WITH_CONTEXT = {"PreToolUse", "PostToolUse", "SessionStart", "UserPromptSubmit", "SubagentStart"}


def build(plan):
    plan = without_races(plan)
    servers = files.servers_of(plan)
    documents = {HOOK_FILES["user toml"]: _config(plan, servers)}
    states = {}
    for source, path in HOOK_FILES.items():
        hooks = [hook for hook in plan.hooks if hook.source == source]
        if table := files.hook_table(hooks, _handler):
            documents.setdefault(path, {})["hooks"] = table
            states |= _trust_states(path, table, files.hook_table(hooks, lambda hook: hook.trust), plan)
    if states:
        documents[HOOK_FILES["user toml"]].setdefault("hooks", {})["state"] = states
    if flaw := plan.quirks.get("flaw"):
        table = documents.setdefault(HOOK_FILES["user"], {"hooks": {}})["hooks"]
        table.setdefault(flaw[0], []).append(flaw[1])
    if HOOK_FILES["plugin"] in documents:
        manifest = plan.quirks.get("manifest", MANIFESTS[0])
        schema = {"$schema": PLUGIN_SCHEMA} if manifest == "plugin.json" else {}
        documents[f"{PLUGIN}/{manifest}"] = {**schema, "name": "demo"}
        documents[HOOK_FILES["user toml"]]["plugins"] = {"demo@market": {"enabled": True}}
    written = {
        path: tomlkit.dumps(document).splitlines() if path.endswith(".toml") else document
        for path, document in documents.items()
        if document
    }
    written["project/.agents/keep.txt"] = ["A protected folder that exists."]
    if plan.rules:
        rules = [f'prefix_rule(pattern={pattern}, decision="{decision}")' for decision, pattern in plan.rules]
        written["home/rules/default.rules"] = rules
    return {
        "bypass_hook_trust": "check_trust" not in plan.quirks,
        "files": written | files.hook_files(plan.hooks) | files.server_files(servers) | files.WORK_FILES,
        "scenario": sessions.scenario(plan),
    }


def _config(plan, servers):
    config = dict(plan.config)
    if trust := plan.quirks.get("project_trust"):
        config["projects"] = {"{{project}}": {"trust_level": trust}}
    if servers:
        # Codex would not wait for a server that is not required.
        config["mcp_servers"] = {
            name: {"cwd": "{{project}}", "required": True, **entry}
            for name, entry in files.server_commands(servers).items()
        }
    return config


def _handler(hook):
    if hook.type == "mcp_tool":
        return {"type": hook.type, **hook.options, **files.mcp_handler(hook)}
    # `exec` lets a signal reach the process that Codex started, whatever the account's shell.
    handler = {"type": hook.type, "command": f"exec sh hooks/{hook.name}.sh", **hook.options}
    return handler | ({"async": True} if hook.is_async else {})


def _trust_states(path, table, trust_table, plan):
    """The user's `hooks.state` for one file. `trust_table` has the shape of `table`."""
    source = (
        "demo@market:hooks/hooks.json" if path.startswith(PLUGIN) else re.sub(r"^\w+", r"{{\g<0>}}", path)
    )
    states = {}
    for event, groups in table.items():
        for g, group in enumerate(groups):
            for h, handler in enumerate(group["hooks"]):
                trust = trust_table[event][g]["hooks"][h]
                state = {"enabled": False} if trust == "disabled" else {}
                if "check_trust" in plan.quirks and trust != "untrusted":
                    fitting = _trust_hash(event, group.get("matcher"), handler)
                    state["trusted_hash"] = "sha256:" + "0" * 64 if trust == "modified" else fitting
                if state:
                    states[f"{source}:{_snake_case(event)}:{g}:{h}"] = state
    return states


def _snake_case(event):
    return re.sub(r"\B([A-Z])", r"_\1", event).lower()


def _trust_hash(event, matcher, handler):
    """Codex's hash of the handlers that are drawn. It shares no code with turnflow's, which is under test."""
    kept = ("type", "command", "server", "tool", "statusMessage", "onFailure")
    normal = {key: handler[key] for key in kept if key in handler}
    brief = event in ("SessionEnd", "Interrupt")
    normal["timeout"] = min(handler.get("timeout", 1), 3) if brief else handler.get("timeout", 600)
    limit = handler.get("additionalContextLimit", 2500)
    if handler["type"] == "command":
        normal["async"] = handler.get("async", False)
    else:
        normal["input"], limit = handler["input"], limit or 10_000
    if event in WITH_CONTEXT and limit != 2500:
        normal["additionalContextLimit"] = limit
    identity = {"event_name": _snake_case(event), "hooks": [normal]}
    if matcher is not None and event not in WITHOUT_MATCHER:
        identity["matcher"] = matcher
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
