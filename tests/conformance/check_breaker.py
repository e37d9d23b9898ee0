#!/usr/bin/env python3
"""Install the breaker beside a hook that always blocks, and hold the real programs to its limits."""

import argparse
import os
import sys
import tempfile
from itertools import product
from pathlib import Path

import case

from turnflow import install_breaker, why, wrap_hooks
from turnflow.analysis.why.breaker import breakers_cause
from turnflow.config.trust import trust_hooks

HERE = Path(__file__).resolve().parent
BLOCKER = [{"hooks": [{"type": "command", "command": "echo 'not yet' >&2; exit 2"}]}]
ANSWER = {"say": "done", "tokens": 1000}
CALL = {"call": "Bash", "args": {"command": "echo working"}, "tokens": 1000}
CLIENTS = [
    ("codex", "run_codex.py", False),
    ("codex", "run_codex.py", True),
    ("codex", "run_codex_exec.py", False),
    ("codex", "run_codex_exec.py", True),
    ("claude", "claude/run_claude.py", False),
]
# With each limit, how many requests each host makes. Claude Code's model calls a tool between blocks.
LIMITS = [({}, {"codex": 26, "claude": 51}), ({"max_tokens": 6500}, {"codex": 7, "claude": 7})]


def play(host, subject, limits, is_wrapped):
    """The number of requests, and the cause that `why` gives."""
    is_claude = host == "claude"
    replies = [ANSWER, CALL] if is_claude else [ANSWER]
    spec = {
        "files": {"home/settings.json" if is_claude else "home/hooks.json": {"hooks": {"Stop": BLOCKER}}},
        "scenario": {"steps": [{"prompt": "go", "model": replies * 40}]},
    }
    with tempfile.TemporaryDirectory(prefix="conformance-", ignore_cleanup_errors=True) as directory:
        root = Path(directory).resolve()
        case.lay_out(spec, root)
        os.environ.update(case.variables(root, host))
        trust_hooks(None, cwd=root / "project")
        install_breaker(**limits, host=host, cwd=root / "project")
        if is_wrapped:
            wrap_hooks(cwd=root / "project")
        requests = case.run(subject, root, host)["requests"]
        [session] = root.glob("home/projects/*/*.jsonl" if is_claude else "home/**/rollout-*.jsonl")
        return len(requests), breakers_cause(why(session).turns[-1].end)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--codex", required=True, type=os.path.realpath)
    parser.add_argument("--claude", required=True, type=os.path.realpath)
    programs, failed = vars(parser.parse_args()), 0
    for (host, script, is_wrapped), (limits, expected) in product(CLIENTS, LIMITS):
        subject = [sys.executable, HERE / script, f"--{host}", programs[host]]
        requests, cause = play(host, subject, limits, is_wrapped)
        is_wrong = requests != expected[host] or not cause
        failed += is_wrong
        print("FAIL" if is_wrong else "ok", script, *["wrapped"] * is_wrapped, requests, cause, flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
