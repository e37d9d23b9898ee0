"""Puts the runs of one turn among its events, and names the hooks behind what the rollout shows.

Ids and order place a run. The clock only places those that have neither, and keeps a run from taking the
place of one that has no record.
"""

from bisect import insort
from collections import deque
from collections.abc import Iterator
from datetime import datetime

from attrs import evolve

from turnflow.hooks.moments import CALLS, COMPACTIONS, STARTS, STOPS, Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.codex.kept.calls import CallFirings
from turnflow.sources.codex.kept.files import KeptRun
from turnflow.sources.codex.kept.firings import JudgedRun, KeptFiring
from turnflow.sources.codex.kept.wording import gist

Placed = Record | tuple[KeptFiring, str | None]
"""An event of the rollout, or a firing with its call."""

_WITHIN_A_STEP = (e.ModelResponded, e.CallEvent)


def seconds_of(record: Record) -> float | None:
    """The latest moment that its time, which is cut to milliseconds, can stand for."""
    try:
        return datetime.fromisoformat(record.time or "").timestamp() + 0.001
    except (ValueError, OverflowError, OSError):
        return None


class TurnFirings:
    def __init__(
        self, start: Record, end: Record | None, runs: list[KeptRun], commands: dict[int, str]
    ) -> None:
        """`end` is None if the turn's end is not in sight."""
        self.taken = 0
        """How many of the turn's runs it has been given."""
        first, begun = min((run.start for run in runs), default=None), seconds_of(start)
        ended = None if end is None or isinstance(end.event, e.TurnAbandoned) else seconds_of(end)
        self._clocks_agree = first is None or (begun is not None and begun - 1 <= first <= (ended or first))
        self._went_on = end is not None and isinstance(end.event, e.TurnCompleted)
        self._all: list[KeptFiring] = []
        self._latest: dict[str, KeptFiring] = {}
        """By stdin, the firing that may get more runs."""
        self._calls = CallFirings(commands)
        self._prompts, self._stops, self._others = (
            deque[KeptFiring](),
            deque[KeptFiring](),
            deque[KeptFiring](),
        )
        self._awaits_stop = False
        self._last: KeptFiring | None = None
        """The firing that ends the turn, unless something follows."""
        self._now: float | None = None

    def add(self, runs: list[KeptRun]) -> Iterator[JudgedRun]:
        for run in sorted(runs, key=lambda run: run.start):
            latest = self._latest.get(run.stdin)
            if not (judged := latest and latest.admit(run, turn_went_on=self._went_on)):
                firing = KeptFiring.of(run, turn_went_on=self._went_on)
                [judged] = firing.runs
                self._queue(firing)
            yield judged

    def _queue(self, firing: KeptFiring) -> None:
        self._all.append(firing)
        moment = None if firing.is_async else firing.moment
        if moment:
            self._latest[firing.first.stdin] = firing
        if moment in CALLS:
            self._calls.add(firing)
        elif moment is Moment.PROMPT or moment in STOPS:
            (self._stops if moment in STOPS else self._prompts).append(firing)
        else:
            insort(self._others, firing, key=lambda each: each.start)

    def take(self, record: Record, contexts: dict[str, str]) -> Iterator[Placed]:
        """`contexts` has the hook for the gist of each context that one gave."""
        event, self._now = record.event, seconds_of(record) if self._clocks_agree else None
        for firing in sorted(self._due(event), key=lambda firing: firing.start):
            yield from self._place(firing, record)
        if isinstance(event, e.ToolCalled):
            self._calls.open(event)
        elif isinstance(event, e.CallEvent):
            yield from ((firing, event.call) for firing in self._calls.before(event, self._may_be_past))
        elif isinstance(event, e.TurnEnded):
            yield from ((firing, None) for firing in self._all if not firing.is_placed)
        if isinstance(event, e.ModelResponded | e.ToolCalled | e.StopBlocked | e.PromptAccepted):
            self._awaits_stop, self._last = isinstance(event, e.ModelResponded), None
        if credited := self._credited(record, contexts):
            record.event = credited
            yield record

    # Places

    def _is_past(self, firing: KeptFiring) -> bool:
        return self._now is not None and firing.start <= self._now

    def _may_be_past(self, firing: KeptFiring) -> bool:
        return self._now is None or firing.start <= self._now

    def _due(self, event: e.Event) -> Iterator[KeptFiring]:
        is_end = isinstance(event, e.TurnEnded)
        others, stops, prompts = self._others, self._stops, self._prompts
        while others and (is_end or self._is_past(others[0]) or self._opens_the_thread(others[0])):
            yield others.popleft()
        if isinstance(event, _WITHIN_A_STEP):
            return
        if stops and self._awaits_stop:
            is_sure = is_end or isinstance(event, e.StopBlocked)
            if self._may_be_past(stops[0]) if is_sure else self._is_past(stops[0]):
                self._awaits_stop = False
                yield stops.popleft()
        if isinstance(event, e.PromptAccepted):
            yield from self._up_to_prompt(event.text)
        elif is_end or isinstance(event, e.PromptRejected):
            yield from (prompts.popleft() for _ in range(len(prompts)))
        while prompts and self._is_past(prompts[0]) and _rejects(prompts[0]):
            yield prompts.popleft()

    def _opens_the_thread(self, firing: KeptFiring) -> bool:
        return firing.moment in STARTS and firing.fact("source") not in ("resume", "compact")

    def _up_to_prompt(self, text: str) -> Iterator[KeptFiring]:
        """A rollout holds no prompt that was rejected."""
        prompts = self._prompts
        while prompts and self._may_be_past(prompts[0]):
            firing = prompts.popleft()
            is_last = not (prompts and self._may_be_past(prompts[0]))
            firing.is_prompt_in_rollout = firing.fact("prompt") == text
            firing.is_for_next = not _rejects(firing) or (is_last and firing.is_prompt_in_rollout)
            yield firing
            if firing.is_for_next:
                return

    def _place(self, firing: KeptFiring, anchor: Record) -> Iterator[Placed]:
        yield firing, None
        effect, deciders = firing.outcome
        if effect != "none" and not firing.is_async:
            self._last = firing
        if _rejects(firing) and not firing.is_for_next:
            rejected = e.PromptRejected(hook=deciders[0].hook.id, reason=deciders[0].words)
            yield Record(anchor.seq, anchor.line, anchor.time, rejected)

    # The hooks behind events

    def _credited(self, record: Record, contexts: dict[str, str]) -> e.Event | None:
        event = record.event
        if isinstance(event, e.CallEvent) and not isinstance(event, e.ToolCalled):
            return self._calls.credited(record, event)
        if isinstance(event, e.ContextAdded):
            return evolve(event, hook=contexts.get(gist(event.text)))
        if isinstance(event, e.TurnContinued) and any(cause.kind == "async_hook" for cause in event.causes):
            causes = (
                evolve(cause, hook=contexts.get(gist(cause.text or "")))
                if cause.kind == "async_hook"
                else cause
                for cause in event.causes
            )
            return evolve(event, causes=tuple(causes))
        if isinstance(event, e.PromptRejected) and self._last:
            return None  # The reader inferred it from a turn without a step. The runs tell what happened.
        return (
            self._ending(record, event, self._last)
            if isinstance(event, e.TurnEnded) and self._last
            else event
        )

    def _ending(self, record: Record, event: e.TurnEnded, last: KeptFiring) -> e.TurnEnded:
        effect, (decider, *_) = last.outcome
        if isinstance(event, e.TurnInterrupted) and event.by == "unknown" and last.moment in COMPACTIONS:
            return evolve(event, by="compaction_hook", hook=decider.hook.id)
        reason: e.CompletionReason | None = None
        if last.moment in STOPS and effect == "stop":
            reason = "hook_stopped"
        elif last.moment is Moment.PROMPT or last.moment in STARTS:
            reason = "start_stopped" if last.moment in STARTS else "prompt_rejected"
        if not (reason and isinstance(event, e.TurnCompleted)):
            return event
        record.inferred = False
        return evolve(event, reason=reason, hooks=(decider.hook.id,), text=decider.words)


def _rejects(firing: KeptFiring) -> bool:
    return firing.moment is Moment.PROMPT and firing.outcome[0] == "block"
