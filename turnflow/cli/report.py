"""Draw a session as one self-contained HTML page: the answer of `why`, tokens by cause, and a timeline. Reads
turnflow's logs, Codex's rollouts and Claude Code's transcripts. The page holds prompts and tool output."""

import argparse

from turnflow.cli.common import positive, print_lines
from turnflow.render.text import safe


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a session")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT.html",
        help="the page to write; it replaces nothing but an earlier report",
    )
    parser.add_argument(
        "--turn", type=positive, metavar="N", help="lead with turn N, and cut it last (default: the last)"
    )


def execute(args: argparse.Namespace) -> int:
    from turnflow.cli.common import warn_of_damage
    from turnflow.render.report import report

    page = report(args.file, args.output, turn=args.turn)
    explanation = page.explanation
    warn_of_damage(explanation.path, explanation.problems, explanation.problem_count)
    print_lines([f"Wrote {safe(args.output)}.", *(f"  cut to keep it small: {cut}" for cut in page.cuts)])
    return 0
