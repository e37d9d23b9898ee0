"""Records what real Claude Code lists for each set-up in claude-listings.jsonl. Linux, as root:

    tests/conformance/loopback-only .venv/bin/python -m tests.config.record_claude_listings CLAUDE

A set-up's /etc/claude-code exists only in a mount namespace of its own. No prompt is sent.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.config.layout import CLAUDE_LISTINGS, Layout, listings
from tests.conformance.claude.session import ENVIRONMENT, HEADLESS
from tests.conformance.claude.stream_client import StreamClient

PRIVATE_ETC = (
    'mount -t overlay overlay -o ro,lowerdir="$1/overlay":/etc /etc '
    '&& mount --bind "$1/etc" /etc/claude-code && cd "$2" && shift 2 && exec "$@" 2>/dev/null'
)


def ask(claude, layout, cwd):
    layout.write({"overlay/claude-code": None})
    debug = layout.root / "debug.log"
    argv = ["unshare", "--mount", "--propagation", "private", "sh", "-c", PRIVATE_ETC, "sh", layout.root, cwd]
    env = {**os.environ, **ENVIRONMENT, "ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}
    env["CLAUDE_CONFIG_DIR"] = str(layout.places["home"])
    client = StreamClient(
        [*argv, claude, *HEADLESS, "--debug-file", debug], env, [], lambda _: None, lambda: None
    )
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


def main(claude):
    lines = []
    for case in listings(CLAUDE_LISTINGS):
        # A repository around the temporary folder would become each set-up's project.
        with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as root:
            layout = Layout(Path(root)).write(case["files"])
            lines.append(json.dumps(case | {"claude": ask(claude, layout, layout.root / case["cwd"])}) + "\n")
    CLAUDE_LISTINGS.write_text("".join(lines))


if __name__ == "__main__":
    main(sys.argv[1])
