"""Plants each bug of HOST.toml in a copy of the package, and reports whether its profile's search finds it.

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
BUGS = [
    bug | {"name": f"{path.stem}: {bug['name']}", "profile": f"{path.stem}: {bug['profile']}"}
    for path in sorted(HERE.glob("*.toml"))
    for bug in tomllib.loads(path.read_text())["bug"]
]


def failing_check(copy, *profiles):
    """The first check that fails in `copy`, if any does."""
    command = [sys.executable, "-B", "-m", "tests.properties.profiles", *profiles]
    done = subprocess.run(
        command, cwd=copy, env=os.environ | {"TMPDIR": str(copy)}, capture_output=True, text=True
    )
    check = done.stdout.partition(": FAILS ")[2].strip()
    if done.returncode and not check:
        sys.exit(f"the search could not run:\n{done.stdout}{done.stderr}")
    return check


def main(words=""):
    bugs = [bug for bug in BUGS if words in bug["name"]]
    if not bugs:
        sys.exit(f"no bug's name holds {words!r}")
    caught = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("turnflow", "tests/properties"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        # A planted file has a later time, and so is read again.
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        if check := failing_check(copy, *sorted({bug["profile"] for bug in bugs})):
            sys.exit(f"{check} fails with no bug planted")
        for bug in bugs:
            path = copy / "turnflow" / bug["file"]
            path.write_text(path.read_text().replace(bug["right"], bug["wrong"]))
            check = failing_check(copy, bug["profile"])
            shutil.copy2(ROOT / "turnflow" / bug["file"], path)
            caught += bool(check)
            print(f"{bug['name']}: {check or 'MISSED'}", flush=True)
    print(f"{caught} of {len(bugs)} caught")
    return caught < len(bugs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
