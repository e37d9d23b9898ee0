#!/usr/bin/env python3
"""Records a session of ordinary length and shape from real Codex: record_ordinary.py CODEX FOLDER

The commands, the patches and the Stop hook really run. The model is a script, and its usage follows the size
of each request, as a provider's would.
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

import case
import raw
import run_codex
from scripted_model import CATALOG, ScriptedModel

MODEL = "gpt-6-astra"
"""A name that has a list price."""
INSTRUCTION_TOKENS = 9_000
COLD_TURN = 7
"""This turn's first request finds the cache empty, as after a long pause."""
TESTS = "python3 -m unittest -q"
TASKS = [
    ("tax", "rounds half a cent down", "int(cents * 0.19)", "round(cents * 0.19)", 1003, 191),
    ("discount", "can go below zero", "cents - 500", "max(0, cents - 500)", 300, 0),
    ("shipping", "is not free at 50.00", "490 * (cents <= 5000)", "490 * (cents < 5000)", 5000, 0),
    ("refund", "has the wrong sign", "cents", "-cents", 250, -250),
    ("deposit", "takes 3%, not 30%", "cents * 3 // 100", "cents * 30 // 100", 1000, 300),
    ("instalment", "loses a cent", "cents // 3", "-(-cents // 3)", 100, 34),
    ("late_fee", "has no ceiling", "cents // 10", "min(2500, cents // 10)", 90000, 2500),
    ("points", "counts cents, not euros", "cents", "cents // 100", 1234, 12),
    ("tip", "has no floor", "cents // 20", "max(50, cents // 20)", 200, 50),
    ("card_fee", "lacks its fixed part", "cents // 50", "cents // 50 + 25", 1000, 45),
]
STOP_HOOK = [
    "git diff --quiet HEAD -- shop && exit 0",
    "git diff --quiet HEAD -- CHANGES.md || exit 0",
    "grep -q '\"stop_hook_active\":true' && exit 0",
    "echo 'Add a line to CHANGES.md for this change.' >&2",
    "exit 2",
]


def shell(command):
    return {"call": "exec_command", "args": {"cmd": command}}


def patch(header, *lines):
    text = "\n".join(["*** Begin Patch", header, *lines, "*** End Patch"])
    return {"call": "apply_patch", "args": {"patch": text}}


def change(name, old, new):
    return patch(f"*** Update File: shop/{name}.py", "@@", f"-    return {old}", f"+    return {new}")


def turn(number, name, fault, old, new, given, wanted):
    test = [
        "+import unittest",
        f"+from shop.{name} import {name}",
        "+class Test(unittest.TestCase):",
        "+    def test_it(self):",
        f"+        self.assertEqual({name}({given}), {wanted})",
    ]
    note = shell(f"echo '- {name}() no longer {fault}' >> CHANGES.md")
    replies = [
        {**shell(f"grep -rn 'def {name}' shop"), "say": f"I will find {name}() first."},
        {"calls": [shell(f"cat shop/{name}.py"), shell("git log --oneline -5")]},
        *[shell("cat orders.csv")] * (number == 3),
        shell(f"awk -F, 'NR > {number * 40}' orders.csv | head -40"),
        patch(f"*** Add File: test_{name}.py", *test),
        *[shell("pytest -q"), shell("python -m pytest -q")] * (number in (1, 6)),
        shell(TESTS),
        change(name, old, new),
        shell(TESTS),
        shell("git diff"),
        *[{"say": "It is fixed."}] * (number % 3 != 0),
        note,
        {"say": f"{name}({given}) now gives {wanted}. I added a test, and all tests pass."},
    ]
    return {"prompt": f"{name}() {fault}. Fix it and add a test.", "model": replies}


def ordinary_case():
    draw = random.Random(1)
    orders = [f"{n},2026-11-{1 + n // 40:02},{draw.randrange(100, 90000)},paid" for n in range(1200)]
    stop = {"type": "command", "command": "sh {{home}}/changes.sh"}
    files = {
        "home/hooks.json": {"hooks": {"Stop": [{"hooks": [stop]}]}},
        "home/changes.sh": STOP_HOOK,
        "project/.gitignore": ["__pycache__"],
        "project/CHANGES.md": ["# Changes"],
        "project/orders.csv": ["id,day,cents,state", *orders],
        **{f"project/shop/{t[0]}.py": [f"def {t[0]}(cents):", f"    return {t[2]}"] for t in TASKS},
    }
    commit = "git add -A && git -c user.name=user -c user.email=user@example.com commit -qm"
    steps = [{"shell": f"git init -q -b main && {commit} 'Start the shop'"}]
    for number, task in enumerate(TASKS, 1):
        steps += [turn(number, *task), {"shell": f"{commit} 'Fix {task[0]}'"}]
    return {"files": files, "scenario": {"settings": {"approval_policy": "never"}, "steps": steps}}


def expectation(replies):
    calls = sum(len(reply.get("calls", ())) + ("call" in reply) for reply in replies)
    return {"started_by": "user", "status": "completed", "model_steps": len(replies), "tool_calls": calls}


class MeteredModel(ScriptedModel):
    turns = cached = 0

    def load(self, number, step, hold=None):
        super().load(number, step, hold)
        self.turns += "prompt" in step
        self.cached = 0 if self.turns == COLD_TURN and "prompt" in step else self.cached

    def answer(self, agent, body):
        *events, last = super().answer(agent, body)
        sent = INSTRUCTION_TOKENS + len(json.dumps(body["input"])) // 3
        written = len(json.dumps([event.get("item") for event in events])) // 3
        last["response"]["usage"] = {
            "input_tokens": sent,
            "input_tokens_details": {"cached_tokens": self.cached},
            "output_tokens": written,
            "total_tokens": sent + written,
        }
        self.cached = sent // 128 * 128
        return [*events, last]


def main(codex, folder):
    folder, spec = Path(folder).resolve(), ordinary_case()
    run_codex.MODEL, run_codex.ScriptedModel = MODEL, MeteredModel
    CATALOG["models"][0] |= {"slug": MODEL, "truncation_policy": {"mode": "tokens", "limit": 12000}}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        case.lay_out(spec, root)
        os.environ.update(case.variables(root))
        os.chdir(root / "project")
        sys.argv[1:] = ["--codex", codex, "--dangerously-bypass-hook-trust", str(root / "scenario.json")]
        run_codex.main()
        raw.save(root, folder)
    (folder / "app-server.jsonl").unlink()
    turns = [expectation(step["model"]) for step in spec["scenario"]["steps"] if "prompt" in step]
    case.save(folder / "expected.json", {"rollout.jsonl": turns})


if __name__ == "__main__":
    main(*sys.argv[1:])
