"""Notes in a turn's records what each hook did: its runs, its failures and its blocks."""

from turnflow.analysis.why.hook_records import HookRecord, record_of
from turnflow.analysis.why.launchers import looks_broken
from turnflow.analysis.why.loops import Loop, abridged
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Fault
from turnflow.hosts import MOMENT_OF, split_hook_id
from turnflow.hosts.codex.events import EVENT_AT
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.assembler import Assembler
from turnflow.sources.traces import CallTrace, HookIdentity, RunTrace

_SCRIPT_ERROR = "Script error:\n"
_KEPT_STDERR = 2000


class HookWatch:
    def __init__(self, assembler: Assembler) -> None:
        self._failed_closed: dict[str, Fault] = {}
        """By hook, the fault of its last run, if `onFailure` made a block of that."""
        self._assembler = assembler
        self._waker: tuple[HookRecord, int, str] | None = None
        """The last run that asked for a turn, with its line and its words. Only our own logs hold one."""

    def take_waker(self, turn: ExplainedTurn) -> HookRecord | None:
        if self._waker is None:
            return None
        (hook, line, said), self._waker = self._waker, None
        return self.note_block(turn, MOMENT_OF[hook.event], hook.identity, line, said)

    def note_block(
        self, turn: ExplainedTurn, moment: Moment, hook: HookIdentity | None, line: int, reason: str | None
    ) -> HookRecord:
        """`moment` stands in for the hook's event if the file does not give that."""
        parts = split_hook_id(hook.id) if hook and hook.id else None
        record = record_of(turn.hooks, parts[0] if parts else EVENT_AT[moment], hook, line)
        record.note_block(line, reason)
        return record

    def blame(self, loop: Loop, hook: HookIdentity | None) -> None:
        if hook is not None:
            loop.identity = hook
            loop.fault = self._failed_closed.get(str(hook))

    def complete(self, turn: ExplainedTurn, event: e.HookCompleted, run: RunTrace) -> HookRecord:
        # A run that came between two turns is told with the second, but keeps its own line as its id.
        line = self._assembler.line_of(event.run) if event.run > 0 else run.record.line
        record, verdict = record_of(turn.hooks, event.event, run.hook, line), event.verdict
        if result := run.result:
            record.timed_runs += 1
            record.milliseconds += result.duration_ms
            if isinstance(result, e.HookExited) and (
                said := (result.stdout.strip() or result.stderr.strip())
            ):
                record.output = abridged(said)
        if verdict.fault is None:
            self._failed_closed.pop(event.hook, None)
        elif verdict.status == "failed":
            record.failures += 1
            if record.fault is None and result:
                record.stderr = result.stderr.strip()[-_KEPT_STDERR:] or None
            record.fault, record.trouble_line = record.fault or verdict.fault, record.trouble_line or line
        else:
            self._failed_closed[event.hook] = verdict.fault
        if (demand := verdict.first_prompt or verdict.wake_text) is not None:
            self._waker = record, line, demand
        wakes = turn.started_by == "hook" and not turn.model_steps
        if verdict.status == "blocked" and (
            wakes or MOMENT_OF[event.event] in (Moment.AFTER_TOOL, Moment.TOOL_FAILED, Moment.PROMPT)
        ):
            record.note_block(line, verdict.reason)
        return record

    def cancel(self, turn: ExplainedTurn, run: RunTrace) -> None:
        if isinstance(run.result, e.HookErrored) and run.result.code == "killed":
            hook = record_of(turn.hooks, run.due.event, run.hook, run.record.line)
            hook.kills += 1
            hook.kill_line = hook.kill_line or run.record.line

    def skip(self, turn: ExplainedTurn, record: Record, event: e.HookSkipped) -> None:
        hook = record_of(turn.hooks, event.event, HookIdentity(event.hook), record.line)
        hook.skips += 1
        hook.trouble_line = hook.trouble_line or record.line

    def finish_call(self, turn: ExplainedTurn, line: int, event: e.ToolFinished, call: CallTrace) -> None:
        """A rollout holds no run of a hook after a tool, only what it put in place of the output."""
        said = event.feedback
        if said is None and call.inner and call.result and call.result.is_error:
            # A script ends with such a hook's reason as with any other error.
            error = call.result.output.rpartition(_SCRIPT_ERROR)[2]
            said = error if looks_broken(error) and not call.was_stopped_by_hook else None
        if said is not None and not any(each.runs for each in (call, *call.inner)):
            self.note_block(turn, Moment.AFTER_TOOL, None, line, said)

    def reject_prompt(self, turn: ExplainedTurn, record: Record, event: e.PromptRejected) -> None:
        if event.hook not in self._assembler.handlers:
            hook = self._assembler.identify(event.hook)
            self.note_block(turn, Moment.PROMPT, hook, record.line, event.reason)
