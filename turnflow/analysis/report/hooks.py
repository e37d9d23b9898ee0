"""Marks for hooks: the runs that a file holds, and those that it shows only by their effect."""

from collections import deque

from turnflow.analysis.report.builder import Scope, TimelineBuilder, first_words
from turnflow.analysis.report.marks import Mark, Status
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.state import State
from turnflow.sources.traces import CallTrace, RunTrace

_STATUSES: dict[str, Status] = {"failed": "failed", "blocked": "blocked", "stopped": "blocked"}
_AWAITING_DRAIN = 1000


class HookMarks:
    def __init__(self, timeline: TimelineBuilder, state: State) -> None:
        self._timeline = timeline
        self._state = state
        self._finished_async: deque[tuple[int, Mark]] = deque(maxlen=_AWAITING_DRAIN)

    def begin(self, scope: Scope, record: Record, event: e.HookDue, run: RunTrace) -> None:
        mark = self._timeline.marks.get(run)
        if mark is None:
            about = self._timeline.mark_of(run.call) or scope.latest
            mark = self._timeline.marks[run] = self._begin(record, event.event, event.hook, about)
            mark.mode = event.mode
            scope.runs[event.hook] = mark
            point = self._state.runs[event.run].point
            self._timeline.note(mark, "stdin", point and self._state.host.stdin(point))
        self._timeline.tell(mark, record)

    def exit(self, scope: Scope, record: Record, event: e.HookExited | e.HookErrored, run: RunTrace) -> None:
        mark = self._timeline.end(self._timeline.marks[run], record)
        mark.duration_ms = event.duration_ms
        if isinstance(event, e.HookExited):
            self._timeline.note(mark, "exit code", str(event.exit_code))
            self._timeline.note(mark, "stdout", event.stdout)
            self._timeline.note(mark, "stderr", event.stderr)

    def end(
        self, scope: Scope, record: Record, event: e.HookCompleted | e.HookCancelled, run: RunTrace
    ) -> None:
        mark = self._timeline.marks[run]
        self._timeline.tell(mark, record)
        if isinstance(event, e.HookCancelled):
            self._timeline.end(mark, record, "cancelled")
            return
        if mark.end is None:
            # With no raw output, the verdict's texts stand in for it.
            for name in ("reason", "context", "warning"):
                if text := getattr(event.verdict, name):
                    self._timeline.note(mark, name, text)
            self._timeline.note(mark, "output", None)
            if event.verdict.status == "failed" and event.verdict.context is None:
                # A file may hold the failed runs alone, and those are behind no effect.
                scope.runs.pop(event.hook, None)
        self._timeline.end(mark, record, _status(event.verdict))
        if mark.mode == "async":
            self._finished_async.append((event.run, mark))

    def drain(self, scope: Scope, record: Record, event: e.AsyncDrained, trace: None) -> None:
        for run, mark in self._finished_async:
            if run == event.run:
                self._timeline.register_cause(mark, "async_hook", record.line)

    def skip(self, scope: Scope, record: Record, event: e.HookSkipped, trace: None) -> None:
        mark = self._begin(record, event.event, event.hook, scope.latest)
        self._timeline.tell(self._timeline.end(mark, record, "skipped"), record)

    def block_stop(self, scope: Scope, record: Record, event: e.StopBlocked, trace: None) -> None:
        for block in event.blocks:
            mark = self.behind(scope, record, Moment.BEFORE_STOP, block.hook, "blocked", block.reason)
            self._timeline.register_cause(mark, "stop_hook", record.line)

    def add_context(
        self, scope: Scope, record: Record, event: e.ContextAdded, call: CallTrace | None
    ) -> None:
        mark = self.behind(
            scope, record, None, event.hook, "changed", event.text, self._timeline.mark_of(call)
        )
        if event.input is None:
            self._timeline.register_cause(mark, "async_hook", record.line)

    def behind(
        self,
        scope: Scope,
        record: Record,
        moment: Moment | None,
        hook: str | None,
        status: Status,
        said: str | None,
        call: Mark | None = None,
    ) -> Mark:
        """The run behind an effect. Where the file holds none, the effect is all that is known of it."""
        if scope.runs:
            return scope.runs.get(hook or "") or max(scope.runs.values(), key=lambda run: run.id)
        event = self._state.host.event_at[moment] if moment else ""
        mark = self._timeline.end(self._begin(record, event, hook, call or scope.latest), record, status)
        mark.subject = mark.subject or first_words(said or "")
        self._timeline.note(mark, "reason" if status == "blocked" else "context", said)
        self._timeline.note(mark, "stdin", None)
        self._timeline.note(mark, "output", None)
        return mark

    def _begin(self, record: Record, event: str, hook: str | None, about: Mark | None) -> Mark:
        handler = self._state.handlers.get(hook or "")
        mark = self._timeline.begin(record, "hook", event, handler.label if handler else "", about)
        self._timeline.note(mark, "hook", hook)
        if handler:
            self._timeline.note(mark, "command", handler.label)
        return mark


def _status(verdict: Verdict) -> Status:
    changes = verdict.context is not None or verdict.rewrite is not None or verdict.allows
    return _STATUSES.get(verdict.status, "changed" if changes else "ok")
