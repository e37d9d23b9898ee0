#!/usr/bin/env python3
"""Wrap each case's hooks, run real Codex, and hold it to the case. Then replay its rollouts from the runs."""

import argparse
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import case
import raw
from compare import ANY, differences
from results import comparable

from turnflow.analysis.replay import Replay
from turnflow.config.roster import save_roster
from turnflow.config.wrapper import unwrap_command
from turnflow.config.wrapping import wrap_hooks
from turnflow.errors import InputError
from turnflow.lifecycle.events import HookStarted
from turnflow.places import hook_run_folder

HERE = Path(__file__).resolve().parent
SHOWN_BY_EXEC = ("requests", "turns", "files")


def check_one(path, codex, through_exec, keep):
    """The case's problems, one line each. None if it has no hooks, or some that cannot be wrapped."""
    spec = case.load(path)
    with tempfile.TemporaryDirectory(prefix="conformance-", ignore_cleanup_errors=True) as directory:
        root = Path(directory).resolve()
        case.lay_out(spec, root)
        os.environ.update(case.variables(root))
        try:
            wrapping = wrap_hooks(cwd=root / "project")
        except InputError:
            return None
        if not wrapping.changed or any(hook.obstacle != "not-loaded" for hook in wrapping.left):
            return None
        subject = [sys.executable, HERE / f"run_codex{'_exec' * through_exec}.py", "--codex", codex]
        try:
            result = comparable(spec, case.run([*subject, *case.trust_flags(spec)], root), root)
        except case.SubjectError as error:
            return [str(error)]
        if wrap_hooks(cwd=root / "project").changed:
            return None  # The scenario has put in hooks of its own.
        if keep:
            save(root, keep / path.parent.name / path.stem)
        expected = {key: spec["expected"][key] for key in (SHOWN_BY_EXEC if through_exec else result)}
        for hook in expected.get("hooks", ()):
            hook["hash"] = ANY
        for each in (*result.get("hooks", ()), *result.get("hook_runs", ())):
            each["handler"] = unwrap_command(each["handler"] or "") or each["handler"]
        return [*differences(expected, result), *unverified((root / "home").rglob("rollout-*.jsonl"))]


def unverified(rollouts):
    joined = 0
    for rollout in rollouts:
        replayed = Replay(rollout, history=False)
        joined += sum(isinstance(record.event, HookStarted) for record in replayed)
        verdicts = replayed.verdicts
        # A rollout does not say which command it was that an interrupt cut short.
        listed = [verdict for verdict in verdicts.listed if verdict.reason != "command"]
        yield from (f"replay: {problem}" for problem in (*replayed.problems, *replayed.notes, *listed))
        if verdicts.partly_from_runs:
            yield f"replay: {verdicts.partly_from_runs} turns lack the raw answer of some hook"
    kept = sum(len(file.read_bytes().split(b"\n")) // 2 for file in hook_run_folder().glob("*.jsonl"))
    if joined != kept:
        yield f"replay: {joined} of {kept} runs were joined"


def save(root, destination):
    """The rollouts, and beside them the folder of the runs."""
    raw.save(root, destination)
    (destination / "hook-runs").mkdir()
    for file in hook_run_folder().glob("*.hooks.json"):
        save_roster(str(root / "project"), str(file))  # The recorder may still be at it.
    for file in hook_run_folder().glob("[!.]*"):
        text = raw.neutral(file.read_text(encoding="utf-8"), root)
        (destination / "hook-runs" / file.name).write_text(text, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--codex", required=True, type=shutil.which)
    parser.add_argument("--exec", action="store_true", help="use `codex exec`; a case must have one prompt")
    parser.add_argument("-j", type=int, default=1, metavar="N", help="cases to run at once")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the rollouts and the runs there")
    parser.add_argument("cases", nargs="*", type=Path, default=[HERE / "cases"], metavar="CASE_OR_DIR")
    args = parser.parse_args()
    paths = case.paths_in(args.cases)
    check = partial(check_one, codex=os.path.abspath(args.codex), through_exec=args.exec, keep=args.keep)
    counts = dict.fromkeys(("passed", "failed", "have no hooks or some that cannot be wrapped"), 0)
    passed, failed, skipped = counts
    with ProcessPoolExecutor(args.j) as pool:
        for path, problems in zip(paths, pool.map(check, paths), strict=True):
            counts[skipped if problems is None else failed if problems else passed] += 1
            if problems:
                print("\n  ".join([f"FAIL {path.parent.name}/{path.stem}", *problems[:6]]), flush=True)
    print(", ".join(f"{count} {words}" for words, count in counts.items()))
    return 1 if counts[failed] else 0


if __name__ == "__main__":
    sys.exit(main())
