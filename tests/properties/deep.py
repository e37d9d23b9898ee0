"""The deep profile: `python -m tests.properties.deep [HOST ...]`. It takes many minutes."""

import gc
import sys
import time
from functools import partial

from tests.properties.spaces import COMPACTS, ENDINGS, hook, space
from turnflow.hosts import HOSTS
from turnflow.testing import answers as a
from turnflow.testing.exploration.orders import bad_order
from turnflow.testing.exploration.search import search


def deep(host):
    """Two guards on each of two parallel calls, a subagent, a compaction and an async hook, together."""
    # Claude Code runs only reads side by side. Its calls have more phases, so one steer gives states enough.
    kind, tool, second_guard, objection, steers = {
        "codex": ("shell", "Bash", "rewrite", "stop", 2),
        "claude": ("read", "Read", "ask", "exit_2", 1),
    }[host]
    return space(
        host,
        hook("PreToolUse", "silent deny_call", matcher=tool),
        hook("PreToolUse", f"silent {second_guard}", matcher=tool),
        hook("PostToolUse", "context", matcher=tool, is_async=True),
        hook("PreCompact", f"silent {objection}"),
        hook("SubagentStop", "silent stop"),
        hook("Stop", "silent block"),
        hook("SessionEnd"),
        script=["spawn", a.replying(kind, kind, fills_history=True)],
        settings=COMPACTS | {"max_stop_continuations": 1},
        steps=14,
        steers=steers,
        **ENDINGS,
    )


def tell(host, began, searched):
    counts = (
        f"{searched.states:,} states, {searched.transitions:,} transitions, {searched.cut_short:,} cut short"
    )
    print(f"{host}: depth {searched.depth}, {counts}, {time.process_time() - began:.0f} s of CPU", flush=True)


def main(*hosts):
    gc.disable()  # Each collection would walk the whole frontier of the search, and free nothing.
    for host in hosts or HOSTS:
        explored, progress = deep(host), partial(tell, host, time.process_time())
        searched = search(explored, progress=progress)
        if searched.stop:
            sys.exit(str(bad_order(explored, searched.stop, None)))
        progress(searched)
        print(f"{host}: every check holds in every state")


if __name__ == "__main__":
    main(*sys.argv[1:])
