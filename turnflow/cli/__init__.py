"""The command line. Each command is a module with `configure(parser)` and `execute(args)`.

Only the module of the chosen command is imported, and it imports the library inside `execute`.
"""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from turnflow.errors import InputError, LogDamagedError, TurnflowError

COMMANDS_BY_TASK = {
    "Why did it go on, and what did that cost?": {
        "why": "explain why a turn continued, and where a session's tokens went",
        "scan": "rank all sessions by what there is to mend, or add up the bill",
        "report": "draw a session as one self-contained HTML page",
        "watch": "follow all live sessions, and warn of a runaway while it happens",
    },
    "Replay it, share it, run it again": {
        "replay": "show a session step by step, and check that it holds up",
        "redact": "copy a session without its contents, to attach to a bug report",
        "extract": "turn a recorded session into a scenario, to run it again",
        "run": "play a scripted or recorded session through your real hooks",
    },
    "Are my hooks sound?": {
        "hooks doctor": "find why a hook never fires",
        "hooks try": "fire one event at your hooks, and see what the host would do",
        "probe": "search for endless loops and for guards that fail open",
        "backtest": "see what new hooks would have done to past sessions",
    },
    "Inside the real agent": {
        "hooks breaker": "install a hook that ends a runaway turn",
        "hooks wrap": "keep every run of Codex's hooks; `hooks unwrap` undoes that",
        "hooks list": "show which hooks will run; see also `hooks trust` and `disable`",
        "record": "run Codex's app server, and log what its own files drop",
    },
    "New here?": {"demo": "see what turnflow does, in one screen"},
}
COMMANDS = tuple(dict.fromkeys(name.split()[0] for names in COMMANDS_BY_TASK.values() for name in names))


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0: done. 1: found what the command checks for. 2: wrong usage or unusable input."""
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        collect_garbage_rarely()
    _prepare_streams()
    parser = build_parser(words[0] if words else None)
    args, extra = parser.parse_known_args(words)
    if getattr(args, "takes_paths_anywhere", False) and not any(word.startswith("-") for word in extra):
        args.paths = [*args.paths, *extra]  # argparse takes only the first run of them.
    elif extra:
        # Left to itself, argparse shows the usage of `turnflow`, not of the command.
        args.parser.error(f"unrecognized arguments: {' '.join(extra)}")
    if args.version:
        from importlib.metadata import version

        print("turnflow", version("turnflow"))
        return 0
    if args.command is None:
        parser.print_help(sys.stderr)
        return 2
    try:
        status: int = import_module(f"turnflow.cli.{args.command}").execute(args)
        sys.stdout.flush()
    except BrokenPipeError:
        _flush_or_drop_output()
        return 141
    except OSError as error:
        _flush_or_drop_output()
        return _fail(InputError(_describe(error)))
    except TurnflowError as error:
        return _fail(error)
    except KeyboardInterrupt:
        print("\n" * sys.stderr.isatty() + "turnflow: interrupted", file=sys.stderr)
        return 130
    return status


def collect_garbage_rarely() -> None:
    """Searching for garbage during imports and at exit is a sixth of a short run, and finds next to none."""
    gc.set_threshold(70_000)
    # That lasts through the start. Later searches come sooner, or a long file would take twice the memory.
    gc.callbacks.append(lambda *_: gc.set_threshold(20_000))
    atexit.register(gc.freeze)


def _flush_or_drop_output() -> None:
    """Output that a closed pipe or a full disk did not take would fail again when Python exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the caller, as with `>&-`
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command gets its options, so that no other is imported."""
    parser = argparse.ArgumentParser(
        prog="turnflow",
        usage="turnflow COMMAND ...",
        description=_overview(),
        epilog="`turnflow COMMAND --help` describes each command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.set_defaults(parser=parser)
    commands = parser.add_subparsers(
        dest="command", metavar="COMMAND", prog="turnflow", help=argparse.SUPPRESS
    )
    for name in [chosen] if chosen in COMMANDS else COMMANDS:
        command = commands.add_parser(name, allow_abbrev=False)
        if name == chosen:
            module = import_module(f"turnflow.cli.{name}")
            command.description = module.__doc__
            command.set_defaults(parser=command)
            module.configure(command)
    return parser


def _overview() -> str:
    lines = ["Explain, replay and test the turns and hooks of Codex and Claude Code."]
    for task, commands in COMMANDS_BY_TASK.items():
        lines += ["", task, *(f"  {name:14} {summary}" for name, summary in commands.items())]
    return "\n".join(lines)


def _describe(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    try:
        os.getcwd()
    except FileNotFoundError:
        return "the current folder no longer exists. Change to one that does."
    return error.strerror or str(error)


def _fail(error: TurnflowError) -> int:
    from turnflow.cli.common import warn

    warn(error)
    return 1 if isinstance(error, LogDamagedError) else 2
