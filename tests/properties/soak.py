"""Random sessions: `python -m tests.properties.soak [STEPS [FIRST_SEED]]`. It takes many minutes."""

import sys
import time
from itertools import count

from tests.properties.machine import Lifecycle, run_lifecycle
from turnflow.hosts import HOSTS


def main(steps=1_000_000, first_seed=1000):
    totals = Lifecycle.totals
    for number in count(first_seed):
        for host in HOSTS:
            run_lifecycle(number, host, examples=100, steps=50)
        done = ", ".join(f"{amount:,} {name}" for name, amount in totals.items())
        print(f"seed {number}: {done}, {time.process_time():.0f} s of CPU", flush=True)
        if totals["steps"] >= steps:
            return


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
