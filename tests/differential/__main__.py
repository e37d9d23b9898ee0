"""Run drawn sessions through turnflow and through a real host, and save each kind of difference as a case."""

import argparse
import json
import os
import pwd
import random
import shutil
import sys
import time
from functools import partial
from pathlib import Path

from tests.differential.conformance import FOLDER, ROOT
from tests.differential.drawing import draw_plan
from tests.differential.excuses import EXCUSES
from tests.differential.search import Search
from tests.differential.strategies import HOSTS
from tests.differential.subject import Subject


def make_parser():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    add = parser.add_argument
    add("--host", choices=HOSTS, default=next(iter(HOSTS)))
    add("--binary", help="the real program")
    add("--user", help="the ordinary account that runs a program which refuses root")
    add("--sessions", type=int, default=200)
    add("--seed", type=int, default=random.randrange(10**9), help="default: a fresh one")
    add("--jobs", type=int, default=2)
    add("--output", type=Path, default=Path("build/differential"), help="cases go to OUTPUT/HOST")
    add("--shrink-budget", type=int, default=60, metavar="N", help="tries for each kind of difference")
    add("--against-itself", action="store_true", help="run the real program on both sides, to find races")
    add("--show", type=int, metavar="SESSION", help="print that session's case, and run nothing")
    return parser


def is_offline():
    """The routing table has only its heading."""
    return len(Path("/proc/net/route").read_text().splitlines()) <= 1


def problem_with(args):
    if not (args.binary and shutil.which(args.binary)):
        return "--binary must name the real program"
    if not is_offline():
        return "run this under tests/conformance/loopback-only, as `make differential` does"
    if HOSTS[args.host].refuses_root and os.geteuid() == 0 and not args.user:
        return f"{args.host} refuses root, so name an ordinary account with --user"
    if args.user and args.user not in {account.pw_name for account in pwd.getpwall()}:
        return f"there is no account {args.user}"
    if args.sessions < 1 or args.jobs < 1:
        return "--sessions and --jobs must be at least 1"
    return next(
        (f"docs/reference/{e.page} does not say: {e.quote}" for e in EXCUSES if not e.is_documented()), None
    )


def real_program(host, binary, user):
    # Another user may be unable to reach this Python, so the recorder then finds one on the path.
    python = "python3" if user else sys.executable
    binary = os.path.abspath(shutil.which(binary))
    return Subject((python, str(FOLDER / host.recorder), host.binary_flag, binary), user)


def turnflow(host):
    run = ("-m", "turnflow", "run", *host.turnflow_flags, "--json", "--execute-tools")
    return Subject(("env", f"PYTHONPATH={ROOT}", sys.executable, *run))


def main(argv=None):
    parser = make_parser()
    args = parser.parse_args(argv)
    host = HOSTS[args.host]
    if args.show:
        print(json.dumps(host.build(draw_plan(host.plans, args.seed, args.show)), indent=2))
        return 0
    if problem := problem_with(args):
        parser.error(problem)
    reference = real_program(host, args.binary, args.user)
    search = Search(
        host=host,
        reference=reference,
        candidate=reference if args.against_itself else turnflow(host),
        seed=args.seed,
        output=args.output / args.host,
        shrink_budget=args.shrink_budget,
        excuses=EXCUSES,
        announce=partial(print, flush=True),
    )
    search.announce(f"{args.host}, seed {args.seed}")
    started = time.monotonic()
    try:
        tally = search.run(args.sessions, args.jobs)
    finally:
        print(f"{search.tally.summary()}, in {time.monotonic() - started:.0f} s")
    # Where both sides always fail, nothing was compared.
    compared = tally.sessions - len(tally.refused) - len(tally.races)
    return 1 if tally.differences or not compared or (args.against_itself and tally.races) else 0


if __name__ == "__main__":
    sys.exit(main())
