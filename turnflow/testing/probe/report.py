"""What a probe found, and what each hook did."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import orjson
from attrs import Factory, define, field, frozen

from turnflow.analysis.doctor.advice import Remedy
from turnflow.analysis.untested import Untested
from turnflow.hooks.handler import Handler
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.places import open_private, path_text
from turnflow.render.hooks import rules_named, untested_json
from turnflow.render.text import clip
from turnflow.testing.probe.plans import Plan

Code = Literal[
    "stop-loop",
    "deadlock",
    "goal-loop",
    "satisfies-itself",
    "broken-hook",
    "crash",
    "timeout",
    "hang",
    "time-explodes",
    "stdout-held",
    "slow-notification",
    "deny-not-honoured",
    "wrong-payload",
    "guard-bypassed",
    "broken-rewrite",
    "output-rejected",
    "output-ignored",
    "hosts-differ",
]


@frozen(kw_only=True)
class Symptom:
    """In words, none of them yet safe for a terminal."""

    code: Code
    problem: str
    """A phrase that follows the hook's name."""
    consequence: str
    fix: str
    remedies: tuple[Remedy, ...] = ()
    """Answers that may mend it. The first that works in the hook's place is added to `fix`."""


@frozen(kw_only=True)
class HostDifference:
    """What becomes of one hook on one input. No text is yet safe for a terminal."""

    input: str
    """Empty if they differ on any."""
    outcomes: Mapping[HostName, str]
    """Each is a phrase that follows the host's name."""
    fix: str = ""
    """Empty if nothing is known to work on both."""
    answer: str | None = None
    """What the fix prints. Both hosts' rules were run on it, and did the same."""
    explains: frozenset[tuple[HostName, Code]] = frozenset()
    """The faults that these outcomes show already."""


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
    hosts: tuple[HostName, ...] = ()
    """Those on which its scenario shows it."""
    other_plans: dict[HostName, Plan] = field(factory=dict, repr=False)
    """For a host on which it takes another plan."""
    scenarios: dict[HostName, Path] = Factory(dict)
    answer: str | None = None
    """What the fix prints, if it was run in the hook's place."""
    difference: HostDifference | None = None
    also: list["ProbeFinding"] = Factory(list)
    """With `hosts-differ`, the hook's other faults that only one host showed."""

    @property
    def scenario(self) -> Path | None:
        return next(iter(self.scenarios.values()), None)

    @property
    def code(self) -> Code:
        return self.fault.code

    @property
    def hook(self) -> str:
        return self.handler.label

    @property
    def summary(self) -> str:
        """The problem and its consequence, to follow the hook's name."""
        if self.difference:
            return self.fault.problem
        given = f" This happens on {self.trigger}." if self.trigger else ""
        return f"{self.fault.problem.rstrip('.')}.{given} {self.fault.consequence}"

    @property
    def message(self) -> str:
        return (
            f"The {self.handler.event} hook `{self.hook}` {self.summary}"
            + f" Fix: {self.fault.fix}" * bool(self.fault.fix)
        )

    def save(self, folder: Path) -> None:
        self.scenarios = {host: self._save_for(host, folder) for host in self.hosts}
        for other in self.also:
            other.save(folder)

    def _save_for(self, host: HostName, folder: Path) -> Path:
        """The name follows from the content, so that another probe overwrites nothing that differs."""
        description = f"{self.code} in the {self.handler.event} hook {self.hook}"
        data = orjson.dumps(
            {"description": description, **self.other_plans.get(host, self.plan).scenario(HOSTS[host])},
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
        return path

    def to_json(self) -> dict[str, Any]:
        row: dict[str, Any] = {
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
            "answer": self.answer,
            "hosts": list(self.hosts),
            "scenarios": {host: path_text(path) for host, path in self.scenarios.items()},
        }
        if difference := self.difference:
            row |= {
                "input": difference.input,
                "outcomes": dict(difference.outcomes),
                "answer": difference.answer,
            }
            row["also"] = [other.to_json() for other in self.also]
        return row


@frozen
class Note:
    """Something that was seen, and is no proof of a fault."""

    handler: Handler
    text: str
    """A phrase that follows the hook's name."""
    kind: Literal["open", "budget", "remark"] = "open"
    """Only a remark leaves nothing unshown about this hook."""

    @property
    def message(self) -> str:
        return (
            f"The {self.handler.event} hook `{clip(self.handler.label, 120)}` {self.text.removesuffix('.')}."
        )


@define(kw_only=True)
class ProbeReport:
    seed: int
    budget: float
    hosts: tuple[HostName, ...] = ("codex",)
    """Whose rules applied."""
    untested: list[Untested] = Factory(list)
    """The hooks that were not run."""
    in_place: bool = False
    setup: str | None = None
    not_in_copy: list[str] = Factory(list)
    """Sentences on what the hooks could not see, as the scratch copy lacked it."""
    findings: list[ProbeFinding] = Factory(list)
    notes: list[Note] = Factory(list)
    runs: list[tuple[Handler, int]] = Factory(list)
    """Each hook, and how often it ran."""
    outcomes: dict[str, Counter[str]] = Factory(dict)
    """By a hook's id, how many of its runs came to what."""
    sessions: int = 0
    not_covered: list[str] = Factory(list)
    """What the budget did not reach the end of."""
    seconds: float = 0
    interrupted: bool = False

    @property
    def host(self) -> HostName | Literal["both"]:
        return self.hosts[0] if len(self.hosts) == 1 else "both"

    @property
    def rules(self) -> str:
        return rules_named(HOSTS[host] for host in self.hosts)

    def has(self, handler: Handler, *codes: Code) -> bool:
        return any(f.code in codes and handler in (f.handler, *f.others) for f in self.findings)

    def note(self, handler: Handler, text: str, kind: Literal["open", "budget", "remark"] = "open") -> None:
        if (note := Note(handler, text, kind)) not in self.notes:
            self.notes.append(note)

    def to_json(self) -> dict[str, Any]:
        return {
            "findings": [finding.to_json() for finding in self.findings],
            "notes": [
                {"hook": note.handler.label, "message": note.message, "kind": note.kind}
                for note in self.notes
            ],
            "not_tested": list(map(untested_json, self.untested)),
            "host": self.host,
            "rules": self.rules,
            "seed": self.seed,
            "coverage": {
                "sessions": self.sessions,
                "hooks": [
                    {
                        "event": hook.event,
                        "hook": hook.label,
                        "runs": runs,
                        "outcomes": dict(self.outcomes[hook.id]),
                    }
                    for hook, runs in self.runs
                ],
                "not_covered": self.not_covered,
                "not_in_copy": self.not_in_copy,
                "seconds": round(self.seconds, 2),
            },
        }
