"""Write a session, or one turn of it, as a scenario: its prompts, replies and results, and what hooks
answered. `turnflow run` plays that again, as it was recorded or with other hooks. It holds the session's
texts, so redact the session first if the scenario is to be shared."""

import argparse
import sys

from turnflow.cli.common import add_cache_option, positive, print_lines, refuse_folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a session file of any kind, a session id, or - for stdin"
    )
    parser.add_argument(
        "-o", "--output", default="-", metavar="SCENARIO", help="the new file to write (default: stdout)"
    )
    parser.add_argument("--turn", type=positive, metavar="N", help="only this turn, as `why` numbers them")
    add_cache_option(parser)


def execute(args: argparse.Namespace) -> int:
    from turnflow.analysis.rerun.extraction import as_json, extract
    from turnflow.render.rerun import extraction_lines

    refuse_folder(args.file)
    if args.output == "-":
        sys.stdout.buffer.write(as_json(extract(args.file, turn=args.turn, cache=args.cache)))
    else:
        print_lines(
            extraction_lines(extract(args.file, args.output, turn=args.turn, cache=args.cache), args.output)
        )
    return 0
