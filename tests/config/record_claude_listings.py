"""Records what real Claude Code lists for each set-up in claude-listings.jsonl. Linux, as root:

    tests/conformance/loopback-only env PYTHONPATH=tests/conformance/claude \\
        .venv/bin/python -m tests.config.record_claude_listings CLAUDE [PREFIX]

A set-up's /etc/claude-code exists only in a mount namespace of its own. No prompt is sent.
With PREFIX, only the set-ups whose names begin so are recorded again.
"""

import json
import os
import pty
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.config.layout import CLAUDE_LISTINGS, Layout, listings
from tests.conformance.claude.session import ENVIRONMENT, HEADLESS
from tests.conformance.claude.stream_client import StreamClient

PRIVATE_ETC = (
    'mount -t overlay overlay -o ro,lowerdir="$1/overlay":/etc /etc '
    '&& mount --bind "$1/etc" /etc/claude-code && cd "$2" && shift 2 && exec "$@" 2>/dev/null'
)

ONBOARDED = '{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["dummy"]}, '


def environment(layout):
    env = {**os.environ, **ENVIRONMENT, "ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "TERM": "xterm"}
    return env | {"CLAUDE_CONFIG_DIR": str(layout.places["home"])}


def runs_in_a_terminal(claude, layout, cwd):
    """Whether the project's hook runs for a user who answers each dialog about trust with its default, No."""
    state, started = layout.places["home"] / ".claude.json", layout.root / "started"
    text = state.read_text() if state.exists() else '{"projects": {}}'
    state.write_text(text.replace("{", ONBOARDED, 1))
    settings = cwd / ".claude" / "settings.json"
    settings.write_text(
        settings.read_text().replace("Stop", "SessionStart").replace(": a", f"touch {started}")
    )
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen([claude], cwd=cwd, env=environment(layout), start_new_session=True, **streams)
    shown, deadline = b"", time.monotonic() + 30
    try:
        while not started.exists() and process.poll() is None:
            assert time.monotonic() < deadline, shown
            if select.select([ours], [], [], 1)[0]:
                shown += os.read(ours, 65536)
            elif b"confirm" in shown:
                os.write(ours, b"\r")
    finally:
        process.kill()
        process.wait()
    return started.exists()


def ask(claude, layout, cwd):
    layout.write({"overlay/claude-code": None})
    debug = layout.root / "debug.log"
    argv = ["unshare", "--mount", "--propagation", "private", "sh", "-c", PRIVATE_ETC, "sh", layout.root, cwd]
    argv += [claude, *HEADLESS, "--debug-file", debug]
    client = StreamClient(argv, environment(layout), [], lambda _: None, lambda: None)
    try:
        agents = client.call("initialize")["response"]["agents"]
        listing = client.call("get_hooks_listing")["response"]
        servers = client.call("mcp_status")["response"]["mcpServers"]
    finally:
        client.close()
    answer = {
        "hooks": sorted(
            [hook["event"], hook["commandText"], not hook.get("disabled")] for hook in listing["hooks"]
        ),
        "servers": sorted(
            [server["name"], server["scope"]] for server in servers if server["status"] != "disabled"
        ),
        "agents": sorted(agent["name"] for agent in agents if "mine" in agent["name"]),
        # Print mode asks for no trust, but it does drop the allow rules of a project that has none.
        "drops_allow_rules": "workspace not yet trusted" in debug.read_text(),
    }
    return json.loads(layout.neutral(json.dumps(answer)))


def in_set_up(case, question, claude):
    # A repository around the temporary folder would become each set-up's project.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as root:
        layout = Layout(Path(root)).write(case["files"])
        return question(claude, layout, layout.root / case["cwd"])


def main(claude, prefix=""):
    cases = listings(CLAUDE_LISTINGS)
    for case in (case for case in cases if case["name"].startswith(prefix)):
        case["claude"] = in_set_up(case, ask, claude)
        if case["name"].startswith("trust-"):
            case["runs_in_a_terminal"] = in_set_up(case, runs_in_a_terminal, claude)
    CLAUDE_LISTINGS.write_text("".join(f"{json.dumps(case)}\n" for case in cases))


if __name__ == "__main__":
    main(*sys.argv[1:])
