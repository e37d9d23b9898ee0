"""Records what real Codex's `hooks/list` says of each set-up in listings.jsonl. Linux, as root:

    tests/conformance/loopback-only .venv/bin/python -m tests.config.record_listings CODEX

A set-up's /etc/codex exists only in a mount namespace of its own.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.config.layout import LISTINGS, Layout, listings
from tests.conformance.app_server import AppServer, AppServerError

PRIVATE_ETC = (
    'mount -t overlay overlay -o ro,lowerdir="$1/overlay":/etc /etc && mount --bind "$1/etc" /etc/codex '
    '&& cd "$2" && exec "$3" app-server 2>/dev/null'
)


def ask(codex, layout, cwd):
    layout.write({"overlay/codex": None})
    argv = [
        "unshare",
        "--mount",
        "--propagation",
        "private",
        "sh",
        "-c",
        PRIVATE_ETC,
        "sh",
        layout.root,
        cwd,
        codex,
    ]
    env = {**os.environ, "CODEX_HOME": str(layout.places["home"])}
    server = AppServer(argv, env, [], lambda _: None, lambda: None)
    try:
        server.call("initialize", {"clientInfo": {"name": "listings", "version": "1"}})
        server.send({"method": "initialized"})
        (answer,) = server.call("hooks/list", {"cwds": [str(cwd)]})["data"]
    except (AppServerError, BrokenPipeError):
        return None
    finally:
        server.process.kill()
        server.process.wait()
    fields = ("key", "source", "sourcePath", "command", "timeoutSec", "enabled", "trustStatus", "currentHash")
    hooks = [[hook.get(field) for field in fields] for hook in answer["hooks"]]
    listing = {"hooks": hooks, "warnings": len(answer["warnings"])}
    return None if answer["errors"] else json.loads(layout.neutral(json.dumps(listing)))


def main(codex):
    lines = []
    for case in listings():
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
            layout = Layout(Path(root)).write(case["files"])
            lines.append(json.dumps(case | {"codex": ask(codex, layout, layout.root / case["cwd"])}) + "\n")
    LISTINGS.write_text("".join(lines))


if __name__ == "__main__":
    main(sys.argv[1])
