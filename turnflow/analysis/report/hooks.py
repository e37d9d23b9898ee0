"""Marks for hooks: the runs that a file holds, and those that it shows only by their effect."""

from collections import deque

import orjson

from turnflow.analysis.report.builder import Scope, TimelineBuilder, first_words
from turnflow.analysis.report.marks import Mark, Status
from turnflow.analysis.why.hook_records import HookRecord, record_of
from turnflow.hooks.moments import STOPS, Moment
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import MOMENT_OF, split_hook_id
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.state import State
from turnflow.sources.traces import CallTrace, HookIdentity, RunTrace

_STATUSES: dict[str, Status] = {"failed": "failed", "blocked": "blocked", "stopped": "blocked"}
_AWAITING_DRAIN = 1000
_COMPARED_CHARACTERS = 60


class HookMarks:
    def __init__(self, timeline: TimelineBuilder, state: State) -> None:
        self._timeline = timeline
        self._state = state
        self._finished_async: deque[tuple[int, Mark]] = deque(maxlen=_AWAITING_DRAIN)

    def begin(self, scope: Scope, record: Record, event: e.HookDue, run: RunTrace) -> None:
        timeline = self._timeline
        mark = timeline.marks.get(run)
        if mark is None:
            hook = record_of({}, event.event, run.hook, record.line)
            # A transcript may tell of a Stop hook's block first, and of its run only then.
            mark = scope.effects.pop(hook.account, None) if hook.hook else None
            if mark is None:
                mark = self._begin(record, hook, timeline.mark_of(run.call) or scope.latest)
                point = self._state.runs[event.run].point
                stdin = point and orjson.dumps(self._state.host.stdin(point), option=orjson.OPT_INDENT_2)
                kept = event.stdin if isinstance(event, e.HookStarted) else None
                timeline.note(mark, "stdin", stdin.decode() if stdin else kept)
            timeline.marks[run], scope.runs[event.hook], mark.mode = mark, run, event.mode
        timeline.tell(mark, record)

    def exit(self, scope: Scope, record: Record, event: e.HookExited | e.HookErrored, run: RunTrace) -> None:
        timeline, mark = self._timeline, self._timeline.marks[run]
        timeline.end(mark, record, mark.status).duration_ms = event.duration_ms
        # A file that does not declare its hooks may hold nothing of a run but its time.
        is_whole = self._state.handlers.get(run.due.hook) is not None
        if isinstance(event, e.HookExited) and (is_whole or event.stdout or event.stderr or event.exit_code):
            timeline.note(mark, "exit code", str(event.exit_code), "fact")
            timeline.note(mark, "stdout", event.stdout)
            timeline.note(mark, "stderr", event.stderr)
        elif isinstance(event, e.HookErrored) and (event.stdout or event.stderr):
            timeline.note(mark, "stdout", event.stdout)
            timeline.note(mark, "stderr", event.stderr)

    def end(
        self, scope: Scope, record: Record, event: e.HookCompleted | e.HookCancelled, run: RunTrace
    ) -> None:
        timeline, mark = self._timeline, self._timeline.marks[run]
        if mark.status == "blocked":
            return
        timeline.tell(mark, record)
        if isinstance(event, e.HookCancelled):
            timeline.end(mark, record, "cancelled")
            return
        verdict = event.verdict
        if run.result is None:
            # With no raw output, the verdict's texts stand in for it.
            error = verdict.fault.subject if verdict.fault else None
            said = {"reason": verdict.reason, "context": verdict.context, "warning": verdict.warning}
            for name, text in (said | {"error": error}).items():
                if text:
                    timeline.note(mark, name, text)
        timeline.end(mark, record, _status(verdict))
        if mark.mode == "async":
            self._finished_async.append((event.run, mark))

    def drain(self, scope: Scope, record: Record, event: e.AsyncDrained, trace: None) -> None:
        for run, mark in self._finished_async:
            if run == event.run:
                self._timeline.register_cause(mark, "async_hook", record.line)

    def skip(self, scope: Scope, record: Record, event: e.HookSkipped, trace: None) -> None:
        hook = record_of({}, event.event, HookIdentity(event.hook), record.line)
        mark = self._begin(record, hook, scope.latest)
        self._timeline.tell(self._timeline.end(mark, record, "skipped"), record)

    def block_stop(self, scope: Scope, record: Record, event: e.StopBlocked, trace: None) -> None:
        for block in event.blocks:
            mark = self.behind(scope, record, self.stop_of(event), block.hook, "blocked", block.reason)
            self._timeline.register_cause(mark, "stop_hook", record.line)

    def stop_of(self, event: e.Event) -> Moment:
        is_subagent = event.agent is not None or self._timeline.assembler.opening.parent is not None
        return Moment.BEFORE_SUBAGENT_STOP if is_subagent else Moment.BEFORE_STOP

    def add_context(
        self, scope: Scope, record: Record, event: e.ContextAdded, call: CallTrace | None
    ) -> None:
        mark = self.behind(scope, record, None, event.hook, "changed", event.text, call)
        if event.input is None:
            self._timeline.register_cause(mark, "async_hook", record.line)

    def overrule_rewrites(self, call: CallTrace, winner: Mark) -> None:
        """Of the hooks that ran on one call, a block beats any rewrite, and a later rewrite an earlier."""
        for run in call.runs:
            mark = self._timeline.marks[run]
            if run.verdict and run.verdict.rewrite is not None and mark is not winner:
                mark.status, mark.lost_to = "overruled", winner

    def behind(
        self,
        scope: Scope,
        record: Record,
        moment: Moment | None,
        hook: str | None,
        status: Status,
        said: str | None,
        call: CallTrace | None = None,
    ) -> Mark:
        """The run behind an effect. Where the file holds none, the effect is all that is known of it."""
        timeline, name = self._timeline, "reason" if status == "blocked" else "context"
        runs = [run for each in (call, *call.inner) for run in each.runs] if call else scope.runs.values()
        for run in sorted(runs, key=lambda run: -timeline.marks[run].id):
            mark = timeline.marks[run]
            is_recent = call is not None or scope.step is None or mark.id > scope.step.id
            if _explains(run, moment, hook, said, is_recent=is_recent):
                if mark.status == "ok":
                    # A transcript does not say what the hook's output meant.
                    mark.status = status
                    if said:
                        timeline.note(mark, name, said)
                return mark
        about = timeline.mark_of(call) or scope.latest
        mark = self._begin(record, self._record_of(moment, hook, record.line), about)
        timeline.end(mark, record, status)
        mark.subject = first_words(said or "") or mark.subject
        if said:
            timeline.note(mark, name, said)
        timeline.note(mark, "stdin", None)
        if mark.hook and moment in STOPS:
            scope.effects[mark.hook.account] = mark
        return mark

    def _record_of(self, moment: Moment | None, hook: str | None, line: int) -> HookRecord | None:
        parts = split_hook_id(hook or "")
        event = parts[0] if parts else self._state.host.event_at[moment] if moment else None
        return record_of({}, event, self._timeline.assembler.identify(hook), line) if event else None

    def _begin(self, record: Record, hook: HookRecord | None, about: Mark | None) -> Mark:
        identity = self._timeline.assembler.identify(hook.hook if hook else None) or HookIdentity()
        mark = self._timeline.begin(record, "hook", hook.event if hook else "", identity.command or "", about)
        mark.hook = hook
        for name, fact in (("command", identity.command), ("id", identity.command and identity.id)):
            if fact:
                self._timeline.note(mark, name, fact, "fact")
        return mark


def _explains(
    run: RunTrace, moment: Moment | None, hook: str | None, said: str | None, *, is_recent: bool
) -> bool:
    ran_at, verdict = MOMENT_OF[run.due.event], run.verdict
    if moment and ran_at is not moment and not {ran_at, moment} <= STOPS:
        return False
    if hook:
        has_context = moment is None and verdict is not None and verdict.context is not None
        return run.due.hook == hook and (is_recent or has_context or run.due.mode == "async")
    if verdict is None or not is_recent:
        return False
    has_effect = verdict.status in ("blocked", "stopped") if moment else verdict.context is not None
    return has_effect or _has_printed(run, said)


def _has_printed(run: RunTrace, said: str | None) -> bool:
    start = (said or "").strip()[:_COMPARED_CHARACTERS]
    if not start or not isinstance(run.result, e.HookExited):
        return False
    return start in run.result.stdout or orjson.dumps(start)[1:-1].decode() in run.result.stdout


def _status(verdict: Verdict) -> Status:
    changes = verdict.context is not None or verdict.rewrite is not None or verdict.allows
    return _STATUSES.get(verdict.status, "changed" if changes else "ok")
