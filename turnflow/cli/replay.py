"""Print a session's timeline. A turnflow log is also decided again, input by input, and compared with
what it holds. No hook runs and no config is read. Exits 1 if a log is damaged, diverges or breaks an
invariant. The turns of another program's file are put through its host's rules, and each is verified,
diverged or not checked. There a divergence or a broken invariant is only a note."""

import argparse
from typing import TYPE_CHECKING, Any

from turnflow.cli.common import (
    add_cache_option,
    add_json_option,
    positive,
    print_json,
    print_lines,
    refuse_folder,
    warn,
    warn_of_damage,
)
from turnflow.errors import InputError
from turnflow.render.text import safe, terminal_columns, wrapped

if TYPE_CHECKING:
    from turnflow.analysis.replay import Replay


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a session file of any kind, a session id, or - for stdin"
    )
    parser.add_argument(
        "--until",
        type=positive,
        metavar="SEQ",
        help="stop at the event with this number (the timeline's first column), and show the phase, "
        "the pending effects and what the model sees, with sizes",
    )
    parser.add_argument(
        "--turn", type=positive, metavar="N", help="list only this turn, as `why` numbers them"
    )
    parser.add_argument(
        "--show", type=positive, metavar="SEQ", help="print the event with this number in full"
    )
    parser.add_argument(
        "--grep", metavar="PATTERN", help="list the lines of any text that this regular expression finds"
    )
    parser.add_argument("--subagents", action="store_true", help="follow subagents into their own files")
    parser.add_argument(
        "--invariants",
        action="append",
        default=[],
        metavar="MODULE",
        help="also apply the invariants in this Python file or module, which is run; "
        "a file that breaks one exits 1",
    )
    parser.add_argument("--quiet", action="store_true", help="print only the verdict")
    add_cache_option(parser)
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    from turnflow.analysis.invariants import load_invariants
    from turnflow.places import path_text

    _refuse_conflicts(args)
    args.own = [invariant for module in args.invariants for invariant in load_invariants(module)]
    status, reports = 0, []
    for index, path in enumerate(args.files):
        if index and not (args.quiet or args.json):
            print()
        try:
            report = _replay(path, args)
        except InputError as error:
            warn(error)
            report = {"file": path_text(path), "ok": False, "error": path_text(error)}
        status = max(status, 2 if "error" in report else int(not report["ok"]))
        reports.append(report)
    if args.json:
        print_json({"ok": status == 0, "files": reports})
    return status


def _replay(path: str, args: argparse.Namespace) -> dict[str, Any]:
    from turnflow.render import replay as render

    refuse_folder(path)
    replay, extra = _check(path, args) if args.quiet else _walk(path, args)
    warn_of_damage(replay.path, replay.problems, replay.problem_count)
    shows_state = args.until is not None and not replay.failure
    if args.json:
        return (
            render.verdict_json(replay)
            | extra
            | ({"state": render.state_json(replay)} if shows_state else {})
        )
    if shows_state:
        print_lines([*render.state_lines(replay, terminal_columns()), ""])
    # One event in full is often piped on, so only a bad verdict follows it.
    if args.show is None or not replay.ok:
        print_lines(part for line in render.verdict_lines(replay) for part in wrapped(line, ""))
    return render.verdict_json(replay)


def _check(path: str, args: argparse.Namespace) -> "tuple[Replay, dict[str, Any]]":
    from turnflow.analysis.replay import replay

    return replay(path, until=args.until, invariants=args.own), {}


def _walk(path: str, args: argparse.Namespace) -> "tuple[Replay, dict[str, Any]]":
    from turnflow.analysis.walk import Walk
    from turnflow.render.walk import entry_json, walk_lines

    walk = Walk(
        path,
        until=args.until,
        turn=args.turn,
        show=args.show,
        grep=args.grep,
        subagents=args.subagents,
        invariants=args.own,
        cache=args.cache,
    )
    extra: dict[str, Any] = {}
    if args.json:
        extra["timeline"] = [entry_json(entry) for entry in walk]
    else:
        print_lines(walk_lines(walk, terminal_columns()))
        print_lines([""] * (args.show is None))
    for child in walk.children:
        warn_of_damage(child.path, child.problems, child.problem_count)
    for reason in walk.unread:
        warn(reason)
    if args.subagents:
        extra["unread_subagents"] = [safe(reason) for reason in walk.unread]
    return walk.replay, extra


def _refuse_conflicts(args: argparse.Namespace) -> None:
    chosen = [f"--{name}" for name in ("turn", "show", "grep") if getattr(args, name) is not None]
    chosen += ["--subagents"] * args.subagents
    if args.quiet and chosen:
        raise InputError(f"--quiet prints only the verdict, so {chosen[0]} would do nothing")
    if args.invariants and args.subagents:
        raise InputError("--invariants judges only the files that are named. Name the subagents' files too.")
    if args.show is not None and (args.subagents or args.grep is not None):
        raise InputError(
            "--show prints one event of the file that is named. Leave out --grep and --subagents."
        )
