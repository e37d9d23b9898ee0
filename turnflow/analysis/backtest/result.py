"""What a backtest found."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from attrs import Factory, define, frozen

from turnflow.analysis.reproduction import Reproduction
from turnflow.analysis.untested import Untested
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import Handler
from turnflow.hooks.verdict import Fault, Verdict
from turnflow.lifecycle.events import HostName, Program


@frozen(kw_only=True)
class Change:
    file: str
    line: int
    turn_id: str
    event: HookEvent
    before: str
    after: str
    reason: str | None
    """The new hook's words; where nothing objects any more, those of the hook that did."""
    hook: str | None
    """The id of the hook that gave the reason, failed or rewrote the call."""
    is_by_new_hook: bool
    """False if `reason`, `hook`, `fault` and `rewrite` tell what no longer happens."""
    fault: Fault | None
    tool: str | None
    subject: str
    """The command, arguments, prompt or answer."""
    rewrite: str | None
    part: str | None = None
    """Of a long subject, what the hook objects to or rewrites."""

    def to_json(self) -> dict[str, Any]:
        names = (
            "file",
            "line",
            "turn_id",
            "event",
            "before",
            "after",
            "reason",
            "hook",
            "tool",
            "subject",
            "rewrite",
            "part",
        )
        return {name: getattr(self, name) for name in names} | {"fault": self.fault and self.fault.code}


def count_turns(changes: Iterable[Change]) -> int:
    return len({(change.file, change.turn_id) for change in changes})


@define
class HookTally:
    handler: Handler
    statuses: Counter[str] = Factory(Counter)
    """How many runs passed, blocked, stopped, rewrote, approved or failed, or had their output ignored."""
    contexts: int = 0
    durations: Counter[int] = Factory(Counter)
    """How many runs took each number of milliseconds."""

    @property
    def matched(self) -> int:
        return self.statuses.total()

    def add(self, verdict: Verdict, duration_ms: int) -> None:
        self.statuses[_status(verdict)] += 1
        self.contexts += verdict.context is not None
        self.durations[duration_ms] += 1

    def latency_ms(self, share: float) -> int | None:
        """The time within which this share of its runs ended."""
        left = share * self.matched
        for duration in sorted(self.durations):
            left -= self.durations[duration]
            if left <= 0:
                return duration
        return None

    def to_json(self) -> dict[str, Any]:
        hook = self.handler
        return {
            "hook": hook.id,
            "event": hook.event,
            "matcher": hook.matcher,
            "handler": hook.label,
            "matched": self.matched,
            "statuses": dict(sorted(self.statuses.items())),
            "contexts": self.contexts,
            "median_ms": self.latency_ms(0.5),
            "p95_ms": self.latency_ms(0.95),
            "max_ms": self.latency_ms(1),
        }


def _status(verdict: Verdict) -> str:
    if verdict.fault:
        return "failed"
    if verdict.status != "completed":
        return verdict.status
    if verdict.asks or verdict.defers:
        return "asked" if verdict.asks else "deferred"
    if verdict.rewrite is not None or verdict.allows:
        return "approved" if verdict.rewrite is None else "rewrote"
    return "ignored" if verdict.ignored_output else "passed"


@define(repr=False)
class Backtest:
    events: tuple[HookEvent, ...]
    """Those that were judged."""
    hooks: dict[str, HookTally]
    host: HostName = "codex"
    against: str | None = None
    """Where the older hooks are that stand in place of the recorded ones."""
    old_hooks: dict[str, HookTally] = Factory(dict)
    shared_commands: int = 0
    """How many hooks of both versions run the same command in the same project, and so the same scripts."""
    untested: list[Untested] = Factory(list)
    """The hooks that were not run."""
    files: Counter[Program] = Factory(Counter)
    """How many were read, by program."""
    points: Counter[HookEvent] = Factory(Counter)
    """Those that were judged, whether or not a matcher selected them."""
    gaps: Counter[tuple[HookEvent, str]] = Factory(Counter)
    """Those that could not be rebuilt, by event and cause."""
    changed: list[Change] = Factory(list)
    """In the order of the files and their lines."""
    unjudged: Counter[HookEvent] = Factory(Counter)
    """Recorded interventions of hooks, at events that were not judged."""
    blocks: Reproduction = Factory(Reproduction)
    copied_turns: int = 0
    problems: list[str] = Factory(list)
    """Files and lines that were passed over."""

    @property
    def evaluated(self) -> int:
        return self.points.total()

    @property
    def not_rebuilt(self) -> int:
        return self.gaps.total()

    def rows(self) -> list[dict[str, Any]]:
        """One flat row for each change."""
        return [change.to_json() for change in self.changed]

    def to_json(self) -> dict[str, Any]:
        gaps = [
            {"event": event, "cause": cause, "count": n} for (event, cause), n in sorted(self.gaps.items())
        ]
        return {
            "evaluated": self.evaluated,
            "not_rebuilt": self.not_rebuilt,
            "changed": self.rows(),
            "changed_turns": count_turns(self.changed),
            "reproduced": self.blocks.is_reproduced,
            "host": self.host,
            "rules": self.host,
            "not_tested": [hook.to_json() for hook in self.untested],
            "events": {event: self.points[event] for event in self.events},
            "not_rebuilt_causes": gaps,
            "unjudged": dict(sorted(self.unjudged.items())),
            "hooks": [tally.to_json() for tally in self.hooks.values()],
            "against": self.against,
            "old_hooks": [tally.to_json() for tally in self.old_hooks.values()],
            "shared_commands": self.shared_commands,
            "files": dict(sorted(self.files.items())),
            "copied_turns": self.copied_turns,
            "problems": self.problems,
        }

    def __repr__(self) -> str:
        counts = f"evaluated={self.evaluated}, not_rebuilt={self.not_rebuilt}, changed={len(self.changed)}"
        counts += f", not_tested={len(self.untested)}" if self.untested else ""
        return f"<Backtest: {counts}>"
