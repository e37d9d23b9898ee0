"""Plants each bug of HOST.toml in a copy of the package, and reports whether that host's properties catch it.

`python -m tests.properties.planted.run [WORDS]` plants those whose host and name hold WORDS.
It exits 1 on a miss.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
PROPERTIES = ["tests/properties/test_verdicts.py", "tests/properties/test_lifecycle.py"]
BUGS = [
    bug | {"host": path.stem, "name": f"{path.stem}: {bug['name']}"}
    for path in sorted(HERE.glob("*.toml"))
    for bug in tomllib.loads(path.read_text())["bug"]
]


def first_failure(copy, host):
    """The property that fails in `copy`, if any does."""
    command = [sys.executable, "-B", "-m", "pytest", "-qx", "--tb=no", "-p", "no:cacheprovider", *PROPERTIES]
    command += ["-k", host]
    done = subprocess.run(
        command, cwd=copy, env=os.environ | {"TURNFLOW_NO_SHRINKING": "1"}, capture_output=True, text=True
    )
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    if done.returncode and not failed:
        sys.exit(f"pytest could not run:\n{done.stdout}{done.stderr}")
    return failed[0].partition("::")[2] if failed else None


def main(words=""):
    bugs = [bug for bug in BUGS if words in bug["name"]]
    caught = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("turnflow", "tests/properties"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        for host in {bug["host"] for bug in bugs}:
            if failure := first_failure(copy, host):
                sys.exit(f"{failure} fails with no bug planted")
        for bug in bugs:
            path = copy / "turnflow" / bug["file"]
            source = path.read_text()
            path.write_text(source.replace(bug["right"], bug["wrong"]))
            failure = first_failure(copy, bug["host"])
            path.write_text(source)
            caught += failure is not None
            print(f"{bug['name']}: {failure or 'MISSED'}", flush=True)
    print(f"{caught} of {len(bugs)} caught")
    return caught < len(bugs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
