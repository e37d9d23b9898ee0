"""What one hook did in a turn or a session, as far as the file shows."""

from collections import Counter
from typing import Any

from attrs import asdict, field

from turnflow.analysis.why import accounts
from turnflow.analysis.why.launchers import looks_broken
from turnflow.analysis.why.loops import abridged, count_text
from turnflow.classes import define
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.verdict import Fault
from turnflow.sources.traces import HookIdentity, NamesHook

UNNAMED_HOOK = "unnamed"
_KEPT_HOOKS = 100


@define
class HookRecord(NamesHook):
    event: HookEvent
    identity: HookIdentity | None
    """None stands for all the hooks of the event that the file does not name."""
    line: int
    last_line: int = 0
    timed_runs: int = 0
    milliseconds: int = 0
    output: str | None = None
    """The last that a run printed."""
    blocks: int = 0
    """How often it sent the model back, stopped a call or answered one."""
    broken_blocks: int = 0
    """The blocks whose reason was the error of a command that could not start."""
    reasons: Counter[str] = field(factory=Counter)
    blocked_turns: int = 0
    idle_turns: int = 0
    """The blocked turns in which no tool ran after its blocks."""
    failures: int = 0
    """Runs that failed open."""
    fault: Fault | None = None
    stderr: str | None = None
    """The end of what the first of them printed there."""
    kills: int = 0
    """Runs that the host killed before their timeout, as the recorder saw."""
    kill_line: int | None = None
    skips: int = 0
    trouble_line: int | None = None
    """The first failure, skip or broken block."""
    block_line: int | None = None

    @property
    def account(self) -> str:
        return accounts.of_hook(self.event, self.hook)

    @property
    def reason(self) -> str | None:
        """The most frequent."""
        return max(self.reasons, key=self.reasons.__getitem__, default=None)

    @property
    def is_broken(self) -> bool:
        return self.broken_blocks * 2 > self.blocks

    def note_block(self, line: int, reason: str | None) -> None:
        self.blocks += 1
        self.blocked_turns = 1
        self.block_line = self.block_line or line
        if reason:
            count_text(self.reasons, abridged(reason))
            if looks_broken(reason):
                self.broken_blocks += 1
                self.trouble_line = self.trouble_line or line

    def add(self, other: "HookRecord") -> None:
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for reason, count in other.reasons.items():
            count_text(self.reasons, reason, count)
        self.last_line, self.output = other.last_line, other.output or self.output
        self.stderr = self.stderr if self.fault else other.stderr
        self.fault, self.kill_line = self.fault or other.fault, self.kill_line or other.kill_line
        self.trouble_line = self.trouble_line or other.trouble_line
        self.block_line = self.block_line or other.block_line

    def to_json(self) -> dict[str, Any]:
        names = ("event", "hook", "command", "line", "timed_runs", "milliseconds", "output", "blocks")
        return {
            **{
                name: getattr(self, name) for name in (*names, "blocked_turns", "reason", "failures", "kills")
            },
            "broken": self.is_broken,
        }

    def trouble_json(self) -> dict[str, Any]:
        return {
            "hook": self.hook,
            "event": self.event,
            "fault": self.fault and asdict(self.fault),
            "stderr": self.stderr,
            "line": self.trouble_line,
            "count": self.failures or self.skips,
        }


_SUMMED = (
    *("timed_runs", "milliseconds", "blocks", "broken_blocks"),
    *("blocked_turns", "idle_turns", "failures", "kills", "skips"),
)
HookRecords = dict[str, HookRecord]
"""By account."""


def record_of(records: HookRecords, event: HookEvent, hook: HookIdentity | None, line: int) -> HookRecord:
    """Past the limit, further hooks count as unnamed."""
    name = str(hook or "") or None
    key = accounts.of_hook(event, name)
    if key not in records:
        if name and len(records) >= _KEPT_HOOKS:
            return record_of(records, event, None, line)
        records[key] = HookRecord(event, hook if name else None, line)
    records[key].last_line = line
    return records[key]


def add_records(totals: HookRecords, more: HookRecords) -> None:
    for each in more.values():
        record_of(totals, each.event, each.identity, each.line).add(each)
