"""A firing is the runs of one hook point. Here runs get their hooks, their verdicts and their events."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

from attrs import Factory, define

from turnflow.hooks.fold import Effect
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import RunErrorCode, Verdict
from turnflow.hosts import CODEX
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.codex.tools import hook_names
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.codex.kept.files import KeptRun
from turnflow.sources.codex.outputs import json_object
from turnflow.sources.rows import Row, string

_START_UP_SECONDS = 1
"""Codex's clock for a timeout starts before the recorder's, by less than this even on a busy machine."""
_SPREAD_SECONDS = 5
"""The hooks of one point start together. This allows for a busy machine."""
_LEFT_OUT = "[left out by turnflow]"
_UNAWAITED = (Moment.INTERRUPT, Moment.SESSION_END)


@define
class JudgedRun:
    kept: KeptRun
    hook: Handler
    """If the hooks were not listed, its id is its command and its settings are the defaults."""
    order: int
    failure: RunErrorCode | None
    verdict: Verdict | None
    """None if it was cancelled, or if the part of its output that decides was too long to keep."""

    @property
    def words(self) -> str | None:
        return (self.verdict.reason or self.verdict.stop_reason) if self.verdict else None

    def result(self, number: int) -> e.HookExited | e.HookErrored:
        kept, took = self.kept, round((self.kept.end - self.kept.start) * 1000)
        if self.failure:
            return e.HookErrored(
                run=number, code=self.failure, stdout=kept.stdout, stderr=kept.stderr, duration_ms=took
            )
        assert kept.exit_code is not None
        return e.HookExited(
            run=number, exit_code=kept.exit_code, stdout=kept.stdout, stderr=kept.stderr, duration_ms=took
        )


@define(eq=False)
class KeptFiring:
    first: KeptRun
    facts: Row
    """Its stdin."""
    runs: list[JudgedRun] = Factory(list)
    """In the order of the config."""
    is_placed: bool = False
    is_for_next: bool = False
    """It is about the prompt that the rollout shows next."""
    is_prompt_in_rollout: bool = False
    """Any other prompt stays in the private record, as a guard may have refused it for a secret."""

    @classmethod
    def of(cls, run: KeptRun, *, turn_went_on: bool) -> "KeptFiring":
        firing = cls(run, run.about | json_object(run.stdin))
        firing.admit(run, turn_went_on=turn_went_on)
        return firing

    @property
    def moment(self) -> Moment:
        return EVENTS[self.first.event].moment

    @property
    def start(self) -> float:
        return self.first.start

    @property
    def is_async(self) -> bool:
        return self.runs[0].hook.is_async

    @property
    def outcome(self) -> tuple[Effect, list[JudgedRun]]:
        """What Codex makes of these runs, and which of them bring that about."""
        runs = [run for run in self.runs if run.verdict]
        verdicts = [run.verdict for run in runs if run.verdict]
        ends = [round(run.kept.end * 1e6) for run in runs]
        effect, deciders = EVENTS[self.first.event].fold(verdicts, ends)
        return effect, [runs[index] for index in deciders]

    def fact(self, name: str) -> str:
        return string(self.facts.get(name))

    def admit(self, run: KeptRun, *, turn_went_on: bool) -> JudgedRun | None:
        """Takes a run with the same stdin, unless it belongs to a later round."""
        if self.is_placed or run.start > self.start + _SPREAD_SECONDS:
            return None
        twins = [each for each in self.runs if each.kept.command == run.command]
        untrusted = run.roster.untrusted
        for order, hook in self._hooks_with(run):
            if self.runs and (hook.is_async or self.is_async):
                continue
            if all(
                twin.hook.id != hook.id and (twin.hook.id in untrusted) == (hook.id in untrusted)
                for twin in twins
            ):
                self.runs.append(judged := _judged(run, hook, order, turn_went_on))
                self.runs.sort(key=lambda each: each.order)
                return judged
        return None

    def records(self, anchor: Record, first: int, call: str | None) -> Iterator[Record]:
        """They share the line of `anchor`, which follows them. Each has its own time."""

        def record(event: e.Event, time: float, inferred: bool = False) -> Record:
            written = datetime.fromtimestamp(time, UTC).isoformat(timespec="microseconds")
            return Record(anchor.seq, anchor.line, written.replace("+00:00", "Z"), event, None, inferred)

        self.is_placed = True
        numbered = [(first - index, run) for index, run in enumerate(self.runs)]
        event = self.first.event
        mode: e.RunMode = "detached" if self.moment in _UNAWAITED else "async" if self.is_async else "sync"
        stdin, about = self.first.stdin, self.fact("tool_name") or self.fact("prompt")
        if self.moment is Moment.PROMPT and not self.is_prompt_in_rollout:
            stdin, about = json.dumps(self.facts | {"prompt": _LEFT_OUT}), ""
        for number, run in numbered:
            started = e.HookStarted(
                run=number,
                hook=run.hook.id,
                event=event,
                mode=mode,
                group=None if number == first else first,
                call=call,
                stdin=stdin,
                about=about,
            )
            yield record(started, run.kept.start)
        for number, run in sorted(numbered, key=lambda each: each[1].kept.end):
            yield record(run.result(number), run.kept.end)
        for number, run in numbered:
            if run.failure == "killed":
                yield record(e.HookCancelled(run=number, hook=run.hook.id, event=event), run.kept.end)
            else:
                verdict = run.verdict or Verdict(status="completed", is_unknown=True)
                completed = e.HookCompleted(run=number, hook=run.hook.id, event=event, verdict=verdict)
                yield record(completed, run.kept.end)

    def _hooks_with(self, run: KeptRun) -> list[tuple[int, Handler]]:
        """Those that can have been this run, the trusted ones first."""
        roster, subject = run.roster, self.fact(EVENTS[run.event].matches_on or "")
        found = [
            (order, hook)
            for order, hook in enumerate(roster.handlers)
            if (hook.event, hook.command) == (run.event, run.command)
            and hook.id not in roster.unwrapped
            and CODEX.matches(hook.matcher, hook_names(subject) if subject else ())
        ]
        found.sort(key=lambda each: each[1].id in roster.untrusted)
        return found or [
            (len(roster.handlers), Handler(id=run.command, event=run.event, command=run.command))
        ]


def _judged(run: KeptRun, hook: Handler, order: int, turn_went_on: bool) -> JudgedRun:
    judged = JudgedRun(run, hook, order, None, None)
    if run.exit_code is None:
        # The signal is the same for a timeout, an interrupt and the end of the session.
        was_awaited = turn_went_on and not hook.is_async
        is_late = was_awaited or run.end - run.start >= hook.timeout - min(
            _START_UP_SECONDS, hook.timeout / 4
        )
        judged.failure = "timeout" if is_late else "killed"
    is_cut = {0: "stdout", 2: "stderr"}.get(-1 if run.exit_code is None else run.exit_code) in run.cut
    if judged.failure != "killed" and not is_cut:
        judged.verdict = CODEX.verdict_of(hook, judged.result(0))
    return judged
