"""No worker outlives its scan."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import is_gone, wait_for

# Each worker tells its process id, and then stays busy.
SCAN = """
import multiprocessing, os, time
from turnflow.analysis.scan import workers
multiprocessing.set_start_method("fork")
workers.summarize_all = lambda *_: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(120))
list(workers.run([[], []], None, 2, workers.Meter(0, None)))
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_workers_end_with_a_killed_scan(ending):
    with subprocess.Popen([sys.executable, "-c", SCAN], stdout=subprocess.PIPE) as scan:
        workers = [int(scan.stdout.readline()) for _ in range(2)]
        scan.send_signal(ending)
    try:
        wait_for(lambda: all(map(is_gone, workers)), seconds=10)
    finally:
        for worker in workers:
            if not is_gone(worker):
                os.kill(worker, signal.SIGKILL)
