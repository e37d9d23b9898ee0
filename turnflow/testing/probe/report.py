"""What a probe found, and what it covered."""

import hashlib
import os
from pathlib import Path
from typing import Any, Literal

import orjson
from attrs import Factory, define, field, frozen

from turnflow.hooks.handler import Handler
from turnflow.hosts.codex.transcript import CODEX_VERSION
from turnflow.places import open_private, path_text
from turnflow.testing.probe.plans import Plan

Code = Literal[
    "stop-loop",
    "deadlock",
    "goal-loop",
    "broken-hook",
    "crash",
    "timeout",
    "hang",
    "stdout-held",
    "slow-notification",
    "deny-not-honoured",
    "wrong-payload",
    "guard-bypassed",
    "output-rejected",
    "output-ignored",
]
RULES = f"Codex {CODEX_VERSION}"


@frozen(kw_only=True)
class Symptom:
    """In words, none of them yet safe for a terminal."""

    code: Code
    problem: str
    """A phrase that follows the hook's name."""
    consequence: str
    fix: str


@define(kw_only=True)
class ProbeFinding:
    fault: Symptom
    handler: Handler
    plan: Plan = field(repr=False)
    trigger: str | None = None
    """The input that brings it out, if not every input does."""
    others: tuple[Handler, ...] = ()
    """The other side of a deadlock."""
    place: str = ""
    """The file and line that declare the hook."""
    scenario: Path | None = None

    @property
    def code(self) -> Code:
        return self.fault.code

    @property
    def hook(self) -> str:
        return self.handler.label

    @property
    def summary(self) -> str:
        """The problem and its consequence, to follow the hook's name."""
        given = f" This happens on {self.trigger}." if self.trigger else ""
        return f"{self.fault.problem.rstrip('.')}.{given} {self.fault.consequence}"

    @property
    def message(self) -> str:
        return f"The {self.handler.event} hook `{self.hook}` {self.summary} Fix: {self.fault.fix}"

    def save(self, folder: Path) -> None:
        """The name follows from the content, so that another probe overwrites nothing that differs."""
        description = f"{self.code} in the {self.handler.event} hook {self.hook}"
        data = orjson.dumps(
            {"description": description, **self.plan.scenario()},
            option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE,
        )
        name = f"{self.code}-{hashlib.sha256(data).hexdigest()[:8]}"
        path = folder / f"{name}.json"
        while os.path.lexists(path) and not (path.is_file() and path.read_bytes() == data):
            path = path.with_stem(f"{path.stem}-new")
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with open(path, "xb", opener=open_private) as file:
                file.write(data)
        self.scenario = path

    def to_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "hook": self.hook,
            "message": self.message,
            "scenario": self.scenario and path_text(self.scenario),
            "event": self.handler.event,
            "hook_id": self.handler.id,
            "place": self.place,
            "other_hooks": [other.label for other in self.others],
            "consequence": self.fault.consequence,
            "fix": self.fault.fix,
        }


@frozen
class Note:
    """Something that was seen, and is no proof of a fault."""

    handler: Handler
    text: str
    """A phrase that follows the hook's name."""

    @property
    def message(self) -> str:
        return f"The {self.handler.event} hook `{self.handler.label}` {self.text}."


@define(kw_only=True)
class ProbeReport:
    seed: int
    budget: float
    in_place: bool = False
    not_in_copy: list[str] = Factory(list)
    """Sentences on what the hooks could not see, as the scratch copy lacked it."""
    findings: list[ProbeFinding] = Factory(list)
    notes: list[Note] = Factory(list)
    runs: list[tuple[Handler, int]] = Factory(list)
    """Each hook, and how often it ran."""
    sessions: int = 0
    covered: list[str] = Factory(list)
    not_covered: list[str] = Factory(list)
    """What the budget did not reach the end of."""
    seconds: float = 0
    interrupted: bool = False

    def has(self, handler: Handler, *codes: Code) -> bool:
        return any(f.code in codes and handler in (f.handler, *f.others) for f in self.findings)

    def note(self, handler: Handler, text: str) -> None:
        if Note(handler, text) not in self.notes:
            self.notes.append(Note(handler, text))

    def to_json(self) -> dict[str, Any]:
        return {
            "findings": [finding.to_json() for finding in self.findings],
            "notes": [{"hook": note.handler.label, "message": note.message} for note in self.notes],
            "rules": RULES,
            "seed": self.seed,
            "coverage": {
                "sessions": self.sessions,
                "hooks": [
                    {"event": hook.event, "hook": hook.label, "runs": runs} for hook, runs in self.runs
                ],
                "covered": self.covered,
                "not_covered": self.not_covered,
                "not_in_copy": self.not_in_copy,
                "seconds": round(self.seconds, 2),
            },
        }
