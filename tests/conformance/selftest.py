#!/usr/bin/env python3
"""Shows that `check` can fail. Needs no Codex.

1. A subject that prints an empty summary fails every case.
2. In every case, changing any one compared value or removing any one list item is noticed.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import case
from compare import differences

HERE = Path(__file__).resolve().parent
KEYS = ["hooks", "discovery_warnings", "hook_runs", "requests", "approvals", "turns", "warnings"]


def is_pattern(value):
    return isinstance(value, dict) and any(key in value for key in ("$any", "$mentions", "$sha256"))


def passing(expected):
    """An (expected, actual) pair that matches, in wording that is not Codex's."""
    if is_pattern(expected):
        if "$sha256" in expected:  # the text cannot be recovered from its digest
            return "long text", "long text"
        return expected, "other words " + " and ".join(expected.get("$mentions", []))
    if isinstance(expected, dict):
        pairs = {key: passing(value) for key, value in expected.items()}
        return {key: pair[0] for key, pair in pairs.items()}, {key: pair[1] for key, pair in pairs.items()}
    if isinstance(expected, list):
        pairs = [passing(value) for value in expected]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return expected, expected


def mutants(expected, actual):
    """Copies of `actual` that are each wrong in one place."""
    if is_pattern(expected):
        if "$mentions" in expected:
            yield actual + " HOOK_EXTRA"
    elif isinstance(expected, dict):
        for key in expected:
            yield from ({**actual, key: mutant} for mutant in mutants(expected[key], actual[key]))
    elif isinstance(expected, list):
        yield [*actual, "extra"]
        for i in range(len(expected)):
            yield actual[:i] + actual[i + 1 :]
            yield from ([*actual[:i], mutant, *actual[i + 1 :]] for mutant in mutants(expected[i], actual[i]))
    else:
        yield f"{actual}!"


def main():
    paths = sorted((HERE / "cases").rglob("*.json"))
    empty = shlex.join(["sh", "-c", 'echo "$0"', json.dumps({key: [] for key in KEYS})])
    run = subprocess.run([sys.executable, HERE / "check", "--subject", empty], capture_output=True, text=True)
    last_line = run.stdout.splitlines()[-1]
    assert run.returncode == 1 and last_line == f"0 passed, {len(paths)} failed", last_line
    print(f"empty summary: {last_line}")

    caught = 0
    for path in paths:
        expected, actual = passing(case.load(path)["expected"])
        assert not any(differences(expected, actual)), path
        for mutant in mutants(expected, actual):
            assert any(differences(expected, mutant)), path
            caught += 1
    print(f"mutants: all {caught} caught")


if __name__ == "__main__":
    main()
