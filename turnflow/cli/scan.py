"""Rank sessions by the cost of their findings and flag the runaways, or add up the bill.
It runs nothing, and changes none of your files."""

import argparse
import sys
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from turnflow.cli.common import (
    add_cache_option,
    add_json_option,
    positive,
    print_json,
    print_lines,
    warn,
    warn_of_damage,
)

if TYPE_CHECKING:
    from turnflow.analysis.scan import ScanResult


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="files and folders (default: those of Codex, Claude Code and turnflow)",
    )
    parser.add_argument(
        "--since",
        type=_date,
        metavar="DATE",
        help="only sessions active on or after this date, such as 2026-06-01",
    )
    parser.add_argument(
        "--until", type=_last_date, metavar="DATE", help="only sessions begun by the end of this date"
    )
    parser.add_argument(
        "--by",
        default=(),
        metavar="KEYS",
        help="show tokens and list prices by any of project, day, model, cause and hook, such as day,model",
    )
    parser.add_argument("--fail-on", choices=["runaway"], help="exit 1 if a session has such a finding")
    parser.add_argument(
        "--top", type=positive, default=10, metavar="N", help="sessions to show (default: 10)"
    )
    parser.add_argument("--jobs", type=positive, metavar="N", help="processes to use (default: one per core)")
    add_cache_option(parser)
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    from turnflow.analysis.scan import scan
    from turnflow.analysis.why.explanation import no_sessions_found
    from turnflow.render.progress import progress_bar

    with progress_bar("Scanning") as progress:
        result = scan(
            args.paths,
            since=args.since,
            until=args.until,
            by=args.by,
            subagents=args.fail_on is not None,
            jobs=args.jobs,
            cache=args.cache,
            progress=progress if sys.stderr.isatty() else None,
        )
    for session in result.sessions:
        warn_of_damage(session.path, session.problems, session.problem_count)
    refused = [file for file in result.skipped if file.code == "unreadable" and file.path in args.paths]
    for file in refused:
        warn(f"{file.path}: {file.reason}")
    nothing_found = not (args.paths or result.sessions or result.skipped)
    if nothing_found:
        warn(f"{no_sessions_found()}. Name a file or a folder, or try `turnflow demo`.")
    unusable = bool(refused) and not result.sessions
    if args.json:
        print_json(result.to_json())
    elif not (nothing_found or unusable):
        from turnflow.render.scan import render_scan

        print_lines(render_scan(result, args.top))
    return 2 if unusable else _verdict(result) if args.fail_on else 0


def _verdict(result: "ScanResult") -> int:
    """A check that read nothing, or not all that it was given, does not pass."""
    if runaways := result.totals.counts["runaways"]:
        warn(f"{runaways:,} of the sessions ran away")
        return 1
    unread = sum(file.code == "unreadable" for file in result.skipped)
    if unread or not (result.sessions or any(file.code in ("older", "newer") for file in result.skipped)):
        cause = f"{unread:,} of the files could not be read" if unread else "no session was read"
        warn(f"{cause}, so a runaway cannot be ruled out")
        return 2
    return 0


def _last_date(text: str) -> date:
    """A date without a time stands for its whole day."""
    when = _date(text)
    return when.date() if len(text) <= len("2026-06-01") else when


def _date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError, OSError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a date like 2026-06-01 or 2026-06-01T14:30"
        ) from None
