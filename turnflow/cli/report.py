"""Draw a session as one self-contained HTML page: its findings, costs and context, and a timeline to
search, subagents included. Reads any file that `why` reads. The page holds prompts and tool output."""

import argparse
import sys

from turnflow.cli.common import positive, print_lines, refuse_folder, warn_of_damage
from turnflow.render.text import safe


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="one session's file")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT.html",
        help="the page to write, or - for stdout; it replaces nothing but an earlier report",
    )
    parser.add_argument(
        "--turn", type=positive, metavar="N", help="the turn to explain at the top (default: the session)"
    )
    parser.add_argument(
        "--full", action="store_true", help="cut no text and no turn, however large the page gets"
    )


def execute(args: argparse.Namespace) -> int:
    from turnflow.render.report import report

    refuse_folder(args.file)
    to_stdout = args.output == "-"
    page = report(args.file, None if to_stdout else args.output, turn=args.turn, full=args.full)
    explanation = page.explanation
    warn_of_damage(explanation.path, explanation.problems, explanation.problem_count)
    if to_stdout:
        sys.stdout.buffer.write(page.html.encode())
    else:
        cuts = [f"  cut to keep it small: {cut}" for cut in page.cuts]
        print_lines([f"Wrote {safe(args.output)}.", *cuts, *["  --full cuts nothing."] * bool(cuts)])
    return 0
