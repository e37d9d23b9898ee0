"""The deep profile: `python -m tests.properties.deep [HOST ...]`. It takes many minutes."""

import gc
import resource
import sys
import time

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


def main(*hosts):
    gc.disable()  # The search makes no cycles, and each collection would walk its whole frontier.
    for host in hosts or HOSTS:
        began = time.process_time()

        def tell(searched, host=host, began=began):
            print(
                f"{host}: depth {searched.depth}, {searched.states:,} states, "
                f"{searched.transitions:,} transitions, {searched.cut_short:,} cut short, "
                f"{time.process_time() - began:.0f} s of CPU, peak RSS {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:,}",
                flush=True,
            )

        searched = search(explored := deep(host), progress=tell)
        if searched.stop:
            sys.exit(str(bad_order(explored, searched.stop, None)))
        tell(searched)
        print(f"{host}: every check holds in every state")


if __name__ == "__main__":
    main(*sys.argv[1:])
