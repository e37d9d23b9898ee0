"""Puts a recording of real Codex with wrapped hooks where turnflow looks for it, and changes its runs."""

import json
import shutil
from pathlib import Path

from turnflow.places import hook_run_folder

HERE = Path(__file__).parent
RECORDINGS = sorted(path.name for path in (HERE / "recordings").iterdir())
BLOCK = '{"decision": "block", "reason": "HOOK_OTHER"}'


def case_of(name):
    """`GROUP.NAME` was recorded from a conformance case."""
    folder = HERE.parent / "conformance/cases" if "." in name else HERE / "cases"
    return json.loads((folder / f"{name.replace('.', '/')}.json").read_bytes())


def with_runs(name, folder):
    """Returns the main thread's rollout."""
    shutil.rmtree(hook_run_folder(), ignore_errors=True)
    shutil.copytree(HERE / "recordings" / name, folder / name)
    shutil.copytree(folder / name / "hook-runs", hook_run_folder())
    return folder / name / "rollout.jsonl"


def edit_runs(change):
    """`change` returns the run to keep in place of the one that it is given, or None."""
    for file in hook_run_folder().glob("*.jsonl"):
        runs = (change(json.loads(line)) for line in file.read_bytes().splitlines() if line)
        file.write_text("".join(f"{json.dumps(run)}\n" for run in runs if run))


def edit_roster(change):
    [file] = hook_run_folder().glob("*.hooks.json")
    roster = json.loads(file.read_bytes())
    file.write_text(json.dumps(roster | change(roster)))
