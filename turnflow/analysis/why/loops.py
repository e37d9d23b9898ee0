"""Things that happen again and again, and the rule for when that is a runaway.

A loop's trigger sends the model back to work: a Stop hook's block, an unmet goal, a turn that no person
started, a compaction, a blocked call, a repeated one, or a step that the file does not explain. A round
lasts from one trigger to the next. It makes progress if it runs a call that is new since the user last
spoke and is no mere wait. If not, it has stalled.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from attrs import field

from turnflow.analysis.why.costs import Cost, add_costs
from turnflow.analysis.why.launchers import looks_broken
from turnflow.classes import define
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.verdict import Fault
from turnflow.sources.traces import HookIdentity, NamesHook

LoopKind = Literal[
    "stop_hook", "goal", "compaction", "blocked_call", "call_loop", "asked_again",
    "schedule", "teammate", "hook", "task_notification",
]  # fmt: skip
WAKING = ("schedule", "teammate", "hook", "task_notification")
"""These triggers start a turn each, and are named after what started it."""
SENDING_BACK = ("stop_hook", "goal", "hook")
"""Without these triggers the model would have stopped, so a loop of theirs costs all its rounds."""

STALLED_ROUNDS: Mapping[LoopKind, int] = {
    "compaction": 3,
    "stop_hook": 5,
    "goal": 5,
    "hook": 5,
    "blocked_call": 5,
    "asked_again": 5,
    "schedule": 10,
    "teammate": 10,
    "task_notification": 10,
}
"""This many stalled rounds in a row are a runaway. Sound hooks often allow three tries."""
SAME_TEXT: Mapping[LoopKind, int] = {"stop_hook": 25, "hook": 25, "blocked_call": 10}
"""This many blocks with one reason, or of one call, are a runaway however busy the model is."""
REPEATED_STEPS = 10
"""This many steps in a row whose calls brought nothing new are a runaway."""
WEAKLY_REPEATED_STEPS = 20
"""It takes this many if they are polls, or failures with different errors."""
SAME_OUTCOMES = 3
"""One of their results must have been repeated this often, so that reading things twice is no loop."""
_KEPT_TEXTS = 32
_KEPT_INSIDE = 8
_KEPT_AT_EACH_END = 400


@define
class Round:
    steps: int = 0
    calls: int = 0
    """Those that ran."""
    new_calls: int = 0
    tokens: int = 0
    asked_tokens: int = 0
    """The part of `tokens` that went to steps which a person or a tool asked for."""
    accounts: dict[str, Cost] = field(factory=dict)
    has_news: bool = False
    """A message or a result was new, though the calls may not have been."""
    is_futile: bool = False
    """Its compaction freed almost nothing."""


@define(kw_only=True, eq=False)
class Loop(NamesHook):
    """All the occurrences of one trigger, be it only one."""

    kind: LoopKind
    agent: str | None = None
    identity: HookIdentity | None = None
    """The hook behind the trigger, if the file names one."""
    subject: str | None = None
    """A goal's objective, why a call was blocked, a repeated call's result, or why the model was asked."""
    event: HookEvent | None = None
    """The event of the hook that sent the model back."""
    shortfall: str | None = None
    """What a goal still lacked when it was last judged."""
    fault: Fault | None = None
    """The hook failed, and `onFailure` made a block of that."""
    inferred: bool = False
    first_line: int
    last_line: int = 0
    first_turn: int
    last_turn: int = 0
    count: int = 0
    texts: Counter[str] = field(factory=Counter)
    """The hook's reasons, the replies that left a goal unmet, or the blocked calls. Only the first few."""
    last_text: str | None = None
    spent: Round = field(factory=Round)
    """In all its rounds. For a trigger that is not `SENDING_BACK`, only in the stalled ones."""
    stalled_rounds: int = 0
    failed_rounds: int = 0
    """In a loop of calls, the steps whose calls all failed."""
    polls: int = 0
    """In a loop of calls, the steps that only waited."""
    weak_rounds: int = 0
    """In a loop of calls, the steps that only polled, or failed with a new error."""
    most_repeats: int = 0
    """In a loop of calls, how often its most frequent result had come before."""
    futile_rounds: int = 0
    """The compactions that freed almost nothing."""
    context_sizes: tuple[int, int] | None = None
    """The input before and after the last compaction that freed almost nothing."""
    repeated_calls: Counter[str] = field(factory=Counter)
    inside: list["Loop"] = field(factory=list)
    """The blocked calls and compactions within its rounds."""
    runaway_line: int | None = None
    """Where it became a runaway."""
    round: Round | None = None
    serial: int = 0
    """It tells an agent's loops apart, even in two snapshots."""
    _stalled_in_a_row: int = 0

    @property
    def is_runaway(self) -> bool:
        return self.runaway_line is not None

    @property
    def text(self) -> str | None:
        """The most frequent of `texts`."""
        return max(self.texts, key=self.texts.__getitem__, default=None)

    @property
    def is_broken(self) -> bool:
        """The hook did not mean to block: it failed."""
        reasons = {"stop_hook": self.text, "hook": self.text, "blocked_call": self.subject}
        return self.fault is not None or looks_broken(reasons.get(self.kind) or "")

    @property
    def tokens(self) -> int:
        return self.spent.tokens

    @property
    def weight(self) -> int:
        """Calls that repeat within another loop are that loop's symptom, unless they cost far more."""
        return self.tokens // 2 if self.kind == "call_loop" else self.tokens

    def trigger(self, line: int, turn: int, text: str | None) -> None:
        self.end_round()
        self.round = Round()
        self.count += 1
        self.last_line, self.last_turn = line, turn
        if text:
            self.last_text = abridged(text)
            count_text(self.texts, self.last_text)

    def end_round(self, *, cut_short: bool = False) -> None:
        ended, self.round = self.round, None
        if ended is None:
            return
        # A context that is full again after one step leaves no room for progress.
        cramped = self.kind == "compaction" and ended.steps <= 1 and not cut_short
        has_progress = ended.new_calls > 0 or ended.has_news
        stalled = cramped or ended.is_futile or self.kind == "call_loop" or not has_progress
        self.stalled_rounds += stalled
        self._stalled_in_a_row = self._stalled_in_a_row + 1 if stalled else 0
        if stalled or self.kind in SENDING_BACK:
            self.spent.steps += ended.steps
            self.spent.calls += ended.calls
            self.spent.new_calls += ended.new_calls
            self.spent.tokens += ended.tokens
            self.spent.asked_tokens += ended.asked_tokens
            add_costs(self.spent.accounts, ended.accounts)

    def has_just_run_away(self) -> bool:
        """Ask this after each trigger. It is true once at most."""
        if self.is_runaway:
            return False
        if self.kind == "call_loop":
            is_long = self.count - self.weak_rounds >= REPEATED_STEPS or self.count >= WEAKLY_REPEATED_STEPS
            has_run_away = is_long and self.most_repeats >= SAME_OUTCOMES
        else:
            same = self.kind in SAME_TEXT and self.texts[self.last_text or ""] >= SAME_TEXT[self.kind]
            stalled = self._stalled_in_a_row + bool(self.round and self.round.is_futile)
            has_run_away = same or stalled >= STALLED_ROUNDS[self.kind]
        if has_run_away:
            self.runaway_line = self.last_line
        return has_run_away

    def overlaps(self, other: "Loop") -> bool:
        """Then they share their tokens, and count as one runaway."""
        is_apart = self.last_line < other.first_line or other.last_line < self.first_line
        return self.agent == other.agent and not is_apart

    def note_repeat(self, call: str) -> None:
        count_text(self.repeated_calls, call)

    def enclose(self, inner: "Loop") -> None:
        keep_few(self.inside, inner, _KEPT_INSIDE)

    def to_json(self) -> dict[str, Any]:
        texts = {"stop_hook": "reason", "goal": "reply", "blocked_call": "call", "call_loop": "call"}
        texts |= dict.fromkeys(WAKING, "message") | {"hook": "reason", "asked_again": "reply"}
        subjects = {
            "goal": "objective",
            "blocked_call": "reason",
            "call_loop": "result",
            "asked_again": "cause",
        }
        return {
            "kind": self.kind,
            "runaway": self.is_runaway,
            "agent": self.agent,
            "hook": self.hook,
            "broken": self.is_broken,
            **({texts[self.kind]: self.text} if self.kind in texts else {}),
            **({subjects[self.kind]: self.subject} if self.kind in subjects else {}),
            "count": self.count,
            "stalled_rounds": self.stalled_rounds,
            "first_line": self.first_line,
            "last_line": self.last_line,
            "first_turn": self.first_turn,
            "last_turn": self.last_turn,
            "tokens": self.tokens,
            "inside": [inner.to_json() for inner in self.inside],
        }


def keep_few(loops: list[Loop], loop: Loop, limit: int) -> None:
    """Add `loop`. In a full list it takes the place of the rarest, if it has come more often."""
    if loop in loops:
        return
    if len(loops) == limit:
        rarest = min(loops, key=lambda kept: kept.count)
        if rarest.count >= loop.count:
            return
        loops.remove(rarest)
    loops.append(loop)


def outermost(loops: Iterable[Loop]) -> list[Loop]:
    """Of loops that overlap, and so share their tokens, only the costliest."""
    kept: list[Loop] = []
    for loop in sorted(loops, key=lambda loop: (loop.agent or "", loop.first_line)):
        if not kept or not kept[-1].overlaps(loop):
            kept.append(loop)
        elif loop.weight > kept[-1].weight:
            kept[-1] = loop
    return kept


def abridged(text: str) -> str:
    """Both ends, since long texts tend to differ only in the last lines."""
    keep = _KEPT_AT_EACH_END
    return text if len(text) <= 2 * keep else f"{text[:keep]}…{text[-keep:]}"


def count_text(counter: Counter[str], text: str, times: int = 1) -> None:
    """In a full counter, a new text takes the last place."""
    if text not in counter and len(counter) == _KEPT_TEXTS:
        counter.popitem()
    counter[text] += times
