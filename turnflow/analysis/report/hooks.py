"""Marks for hooks: the runs that a file holds, and those that it shows only by their effect."""

from collections import deque

from turnflow.analysis.report.marks import Mark, Status
from turnflow.analysis.report.sheet import Scope, Sheet, first_words
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.machines import DECIDED
from turnflow.lifecycle.state import State
from turnflow.lifecycle.stdin import hook_stdin

_STATUSES: dict[str, Status] = {"failed": "failed", "blocked": "blocked", "stopped": "blocked"}
_AWAITING_DRAIN = 1000


class HookMarks:
    def __init__(self, sheet: Sheet, state: State) -> None:
        self._sheet = sheet
        self._state = state
        self._open: dict[int, Mark] = {}
        self._finished_async: deque[tuple[int, Mark]] = deque(maxlen=_AWAITING_DRAIN)

    def begin(self, scope: Scope, record: Record, event: e.HookDue) -> None:
        mark = self._open.get(event.run)
        if mark is None:
            about = scope.calls.get(event.call or "") or scope.latest
            mark = self._open[event.run] = self._begin(record, event.event, event.hook, about)
            mark.mode = event.mode
            scope.runs[event.hook] = mark
            decided = self._state.machines is DECIDED
            self._sheet.note(mark, "stdin", hook_stdin(self._state, event) if decided else None)
        self._sheet.tell(mark, record)

    def exit(self, scope: Scope, record: Record, event: e.HookExited | e.HookErrored) -> None:
        mark = self._sheet.end(self._open[event.run], record)
        mark.duration_ms = event.duration_ms
        if isinstance(event, e.HookExited):
            self._sheet.note(mark, "exit code", str(event.exit_code))
            self._sheet.note(mark, "stdout", event.stdout)
            self._sheet.note(mark, "stderr", event.stderr)

    def end(self, scope: Scope, record: Record, event: e.HookCompleted | e.HookCancelled) -> None:
        mark = self._open.pop(event.run)
        self._sheet.tell(mark, record)
        if isinstance(event, e.HookCancelled):
            self._sheet.end(mark, record, "cancelled")
            return
        if mark.end is None:
            # With no raw output, the verdict's texts stand in for it.
            for name in ("reason", "context", "warning"):
                if text := getattr(event.verdict, name):
                    self._sheet.note(mark, name, text)
            self._sheet.note(mark, "output", None)
            if event.verdict.status == "failed" and event.verdict.context is None:
                # A file may hold the failed runs alone, and those are behind no effect.
                scope.runs.pop(event.hook, None)
        self._sheet.end(mark, record, _status(event.verdict))
        if mark.mode == "async":
            self._finished_async.append((event.run, mark))

    def drain(self, scope: Scope, record: Record, event: e.AsyncDrained) -> None:
        for run, mark in self._finished_async:
            if run == event.run:
                self._sheet.offer(mark, "async_hook", record.line)

    def skip(self, scope: Scope, record: Record, event: e.HookSkipped) -> None:
        mark = self._begin(record, event.event, event.hook, scope.latest)
        self._sheet.tell(self._sheet.end(mark, record, "skipped"), record)

    def block_stop(self, scope: Scope, record: Record, event: e.StopBlocked) -> None:
        for block in event.blocks:
            mark = self.behind(scope, record, "Stop", block.hook, "blocked", block.reason)
            self._sheet.offer(mark, "stop_hook", record.line)

    def add_context(self, scope: Scope, record: Record, event: e.ContextAdded) -> None:
        mark = self.behind(scope, record, "", event.hook, "changed", event.text)
        if event.input is None:
            self._sheet.offer(mark, "async_hook", record.line)

    def behind(
        self, scope: Scope, record: Record, event: str, hook: str | None, status: Status, said: str | None
    ) -> Mark:
        """The run behind an effect. Where the file holds none, the effect is all that is known of it."""
        if scope.runs:
            return scope.runs.get(hook or "") or max(scope.runs.values(), key=lambda run: run.id)
        about = scope.calls.get(getattr(record.event, "call", None) or "") or scope.latest
        mark = self._sheet.end(self._begin(record, event, hook, about), record, status)
        mark.subject = mark.subject or first_words(said or "")
        self._sheet.note(mark, "reason" if status == "blocked" else "context", said)
        self._sheet.note(mark, "stdin", None)
        self._sheet.note(mark, "output", None)
        return mark

    def _begin(self, record: Record, event: str, hook: str | None, about: Mark | None) -> Mark:
        handler = self._state.handlers.get(hook or "")
        mark = self._sheet.begin(record, "hook", event, handler.label if handler else "", about)
        self._sheet.note(mark, "hook", hook)
        if handler:
            self._sheet.note(mark, "command", handler.label)
        return mark


def _status(verdict: Verdict) -> Status:
    changes = verdict.context is not None or verdict.rewrite is not None or verdict.allows
    return _STATUSES.get(verdict.status, "changed" if changes else "ok")
