"""Generates inputs, measures each row beside its reference, and prints Markdown tables.

python -m tests.bench [NAME...]. CODEX_BIN and CCUSAGE_BIN name the optional peers; they run under
loopback-only, which needs Linux and root.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.bench import measure, scaling, targets


def run(benchmarks, heading):
    chosen = [benchmark for benchmark in benchmarks if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]]
    if chosen:
        heading()
    for benchmark in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            home, folder = Path(scratch, "home"), Path(scratch, "work")
            folder.mkdir()
            os.environ.update(HOME=str(home), CODEX_HOME=str(home / ".codex"), CLAUDE_CONFIG_DIR=str(home))
            benchmark(folder)


for name in [name for name in os.environ if name.startswith("XDG_")]:
    del os.environ[name]
run(targets.BENCHMARKS, measure.heading)
run(scaling.BENCHMARKS, scaling.heading)
