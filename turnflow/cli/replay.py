"""Print a session's timeline. A turnflow log is also decided again, input by input, and compared with
what it holds. No hook runs and no config is read. Exits 1 if a log is damaged, diverges or breaks an
invariant. In another program's file a broken invariant is only a note."""

import argparse
from typing import Any

from turnflow.cli.common import (
    add_json_option,
    positive,
    print_json,
    print_lines,
    refuse_folder,
    warn,
    warn_of_damage,
)
from turnflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a session file of any kind, a session id, or - for stdin"
    )
    parser.add_argument(
        "--until",
        type=positive,
        metavar="SEQ",
        help="stop at the event with this number (the timeline's first column), and show the phase, "
        "the pending effects and what the model would see",
    )
    parser.add_argument("--quiet", action="store_true", help="print only the verdict")
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    from turnflow.places import path_text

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
    from turnflow.analysis.replay import Replay
    from turnflow.render import replay as render
    from turnflow.render.timeline import Timeline

    refuse_folder(path)
    replay = Replay(path, until=args.until, detail=not args.quiet or args.until is not None)
    extra: dict[str, Any] = {}
    if args.quiet:
        for _ in replay:
            pass
    elif args.json:
        extra["timeline"] = [render.record_json(record) for record in replay]
    else:
        print_lines(Timeline().lines(replay))
        print()
    warn_of_damage(replay.path, replay.problems, replay.problem_count)
    shows_state = args.until is not None and not replay.failure
    if shows_state:
        extra["state"] = render.state_json(replay)
    if not args.json:
        print_lines([*render.state_lines(replay), ""] if shows_state else [])
        print_lines(render.verdict_lines(replay))
    return render.verdict_json(replay) | extra
