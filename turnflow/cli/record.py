"""Open Codex's terminal UI with a recorder in between, and write a log for each thread, with the hook runs
that Codex's own files drop. `turnflow record -- codex app-server` is the same recorder as a stdio proxy,
for an editor or an SDK to launch in place of Codex. Subcommands that run no turn, such as `codex login`, are
passed through. The exit status is Codex's."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from turnflow.errors import InputError
from turnflow.render.text import plural, safe

if TYPE_CHECKING:
    from turnflow.runtime.record import Recording


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--log-folder DIR] [--max-stop-continuations N] [-- codex [ARGUMENT ...]]"
    parser.add_argument(
        "--log-folder", metavar="DIR", help="the folder for the new logs (default: in your state folder)"
    )
    parser.add_argument(
        "--max-stop-continuations",
        type=int,
        metavar="N",
        help="interrupt a turn when Stop hooks send it back more than N times (default: never, as in Codex)",
    )
    parser.add_argument(
        "codex",
        nargs=argparse.REMAINDER,
        help="Codex's command line, such as `codex resume --last` or `codex app-server` (default: codex)",
    )


def execute(args: argparse.Namespace) -> int:
    if os.name != "posix":
        raise InputError("recording needs Linux or macOS")
    from turnflow.runtime.record import record

    words = args.codex[1:] if args.codex[:1] == ["--"] else args.codex
    recording = record(
        words or ["codex"], log_folder=args.log_folder, max_stop_continuations=args.max_stop_continuations
    )
    # By now the terminal, or the editor that read our stderr, may be gone.
    with suppress(OSError):
        os.write(sys.stderr.fileno(), "".join(f"turnflow: {line}\n" for line in _report(recording)).encode())
    if recording.status >= 0:
        return recording.status
    # Whoever started us is to see the same death as Codex's.
    with suppress(OSError):
        signal.signal(-recording.status, signal.SIG_DFL)
    signal.raise_signal(-recording.status)
    return 128 - recording.status


def _report(recording: "Recording") -> Iterator[str]:
    yield from map(safe, recording.problems)
    for thread in recording.threads:
        counts = f"{plural(thread.turns, 'turn')} and {plural(thread.hook_runs, 'hook run')}"
        yield f"recorded {counts}{' of a subagent' if thread.parent else ''} in {safe(thread.path)}"
        if thread.capped_turns:
            capped, why = (
                plural(thread.capped_turns, "turn"),
                f"turnflow why --all {shlex.quote(safe(thread.path))}",
            )
            yield f"interrupted {capped} at --max-stop-continuations; to see which hook blocked: {why}"
    if last := next((thread for thread in reversed(recording.threads) if not thread.parent), None):
        yield f"to see each hook run: turnflow replay {shlex.quote(safe(last.path))}"
        if recording.had_ui:  # which has just offered to reconnect to a socket that is gone
            yield f"to go on later: turnflow record -- codex resume {shlex.quote(safe(last.thread))}"
    elif not (recording.threads or recording.problems or recording.was_passed_through):
        yield "no turn ran, so no log was written"
