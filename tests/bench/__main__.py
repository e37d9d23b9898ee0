"""Generates inputs, measures each row beside its reference, and prints Markdown tables.

CODEX_BIN and CCUSAGE_BIN name the optional peers. They run under loopback-only, which needs Linux and root.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.bench import scaling, tables, targets

BENCHMARKS = {"targets": targets.BENCHMARKS, "scaling": scaling.BENCHMARKS}


def parse_arguments():
    known = [*BENCHMARKS, *(each.__name__ for table in BENCHMARKS.values() for each in table)]
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these of: {', '.join(known)}")
    parser.add_argument("--real", type=Path, metavar="FOLDER", help="a folder of real sessions")
    parser.add_argument("--write", action="store_true", help=f"put the rows in {tables.PAGE.name}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(known)}")
    if args.real and not any(args.real.rglob("*.jsonl")):
        parser.error(f"{args.real} is no folder with *.jsonl files")
    return args


def rows_of(benchmark, real):
    """Each gets a new folder, and a home in which nothing is cached."""
    with tempfile.TemporaryDirectory() as scratch:
        home, folder = Path(scratch, "home"), Path(scratch, "work")
        for each in (home / ".codex", folder):
            each.mkdir(parents=True)
        os.environ.update(HOME=str(home), CODEX_HOME=str(home / ".codex"), CLAUDE_CONFIG_DIR=str(home))
        yield from benchmark(folder, real) if benchmark is targets.real_files else benchmark(folder)


def main():
    args, failed, began = parse_arguments(), [], time.monotonic()
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        del os.environ[name]
    for table, benchmarks in BENCHMARKS.items():
        is_whole = not args.names or table in args.names
        chosen, rows = [each for each in benchmarks if is_whole or each.__name__ in args.names], []
        if chosen:
            print("", *tables.heading(table), sep="\n")
        for benchmark in chosen:
            try:
                for row in rows_of(benchmark, args.real and args.real.resolve()):
                    rows.append(row)
                    print(tables.line_of(row), flush=True)
            except RuntimeError:
                traceback.print_exc()
                failed.append(benchmark.__name__)
        if args.write:
            page = tables.PAGE.read_text(encoding="utf-8")
            tables.PAGE.write_text(tables.with_rows(page, table, rows, keeps_others=not is_whole), "utf-8")
    minutes, load = (time.monotonic() - began) / 60, os.getloadavg()[1]
    took = f"took {minutes:.1f} minutes, and ended at a load average of {load:.1f}."
    print(f"\nThat {took}", file=sys.stderr)
    if args.write and not args.names:
        page = tables.PAGE.read_text(encoding="utf-8")
        tables.PAGE.write_text(tables.with_lines(page, "run", [f"The run on this page {took}"]), "utf-8")
    return f"These failed: {', '.join(failed)}" if failed else 0


sys.exit(main())
