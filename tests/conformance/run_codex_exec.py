#!/usr/bin/env python3
"""A subject for real Codex: play a scenario's one prompt through `codex exec`, which reports no hook run."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from run_codex import overrides
from scripted_model import CATALOG, ScriptedModel
from summarize import summarize

STATUSES = {"turn.completed": "completed", "turn.failed": "failed"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path)
    parser.add_argument("--codex", default="codex")
    args, flags = parser.parse_known_args()
    scenario = json.loads(args.scenario.read_text())
    [step] = scenario["steps"]
    model = ScriptedModel()
    model.load(1, step)
    with tempfile.TemporaryDirectory() as scratch:
        catalog = Path(scratch, "models.json")
        catalog.write_text(json.dumps(CATALOG))
        flags += overrides(scenario.get("settings", {}), model.url, catalog)
        flags += ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        done = subprocess.run(
            [args.codex, "exec", *flags, step["prompt"]], stdout=subprocess.PIPE, check=True
        )
    kinds = [json.loads(line)["type"] for line in done.stdout.splitlines()]
    turns = [{"step": 1, "agent": "main", "status": STATUSES[kind]} for kind in kinds if kind in STATUSES]
    print(json.dumps({"requests": summarize([], model.requests, None)["requests"], "turns": turns}))


if __name__ == "__main__":
    main()
