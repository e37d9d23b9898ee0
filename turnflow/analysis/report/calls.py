"""Marks for tool calls, and for the subagents that they start."""

from turnflow.analysis.report.builder import Scope, TimelineBuilder
from turnflow.analysis.report.hooks import HookMarks
from turnflow.analysis.report.marks import Mark, Status
from turnflow.analysis.report.texts import texts_of, texts_of_output
from turnflow.analysis.why import calls
from turnflow.hooks.moments import Moment
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.traces import CallTrace

_PATCH_START = "*** Begin Patch\n*** "


class CallMarks:
    def __init__(self, timeline: TimelineBuilder, hooks: HookMarks) -> None:
        self._timeline = timeline
        self._hooks = hooks

    def begin(self, scope: Scope, record: Record, event: e.ToolCalled, call: CallTrace) -> None:
        timeline, name = self._timeline, calls.shown_name(event.name)
        label = calls.label(event.name, event.args)
        subject = "" if label == name else label.removeprefix(f"{name}: ").removeprefix(_PATCH_START)
        if len(cwd := timeline.assembler.opening.cwd) > 1:
            subject = subject.replace(f"{cwd.rstrip('/')}/", "")
        mark = timeline.begin(record, "call", name, subject, timeline.mark_of(call.outer) or scope.step)
        mark.mode = "sync" if event.parent is None else "inner"
        timeline.marks[call], scope.last_call = mark, call
        if mark.name != name:
            timeline.note(mark, "tool", name, "fact")
        if event.args is not None:
            timeline.note_all(mark, texts_of("arguments", event.args))
        elif call.outer:
            timeline.note(mark, "arguments", "computed by the script", "fact")

    def follow(self, scope: Scope, record: Record, event: e.CallEvent, call: CallTrace) -> None:
        timeline, mark = self._timeline, self._timeline.marks[call]
        scope.last_call = call
        if isinstance(event, e.ToolReturned):
            if event.exit_code is not None:
                timeline.note(mark, "exit code", str(event.exit_code), "fact")
            if event.media:
                timeline.note(mark, "images or documents", str(event.media), "fact")
            name = "output" if event.executed else "scripted output"
            timeline.note_all(mark, texts_of_output(name, event.output))
        elif isinstance(event, e.ToolRewritten):
            winner = self._hooks.behind(scope, record, Moment.BEFORE_TOOL, event.hook, "changed", None, call)
            self._hooks.overrule_rewrites(call, winner)
            texts = texts_of("arguments", event.args)
            timeline.note_all(mark, (text._replace(name=f"rewritten {text.name}") for text in texts))
        elif isinstance(event, e.ApprovalAnswered):
            timeline.tell(mark, record)

    def end(self, scope: Scope, record: Record, event: e.ToolEnded, call: CallTrace) -> None:
        timeline, hooks, mark = self._timeline, self._hooks, self._timeline.marks[call]
        status: Status = "failed" if call.has_failed else "changed" if call.rewrite else "ok"
        match event:
            case e.ToolFinished(feedback=str(feedback)):
                status = "failed" if call.has_failed else "changed"
                hooks.behind(scope, record, Moment.AFTER_TOOL, None, "blocked", feedback, call)
                timeline.note(mark, "what the model got instead", feedback)
            case e.ToolBlocked():
                status = "blocked"
                guard = hooks.behind(
                    scope, record, Moment.BEFORE_TOOL, event.hook, status, event.reason, call
                )
                hooks.overrule_rewrites(call, guard)
                timeline.note(mark, "reason", event.reason)
            case e.ToolDenied():
                status = "blocked"
                if event.by == "hook":
                    hooks.behind(scope, record, Moment.APPROVAL, event.hook, status, event.reason, call)
                if event.reason:
                    timeline.note(mark, "reason", event.reason)
            case e.ToolAborted():
                status = "unknown" if event.outcome_unknown else "cancelled"
        if isinstance(event, e.ToolFinished | e.ToolDenied) and event.comment:
            timeline.note(mark, "the user said", event.comment, "said")
        timeline.tell(timeline.end(mark, record, status), record)
        scope.last_call = call
        if mark.mode != "inner":
            timeline.register_cause(mark, "tool_result", record.line)

    def spawn(self, scope: Scope, record: Record, event: e.SubagentSpawned) -> Mark:
        timeline = self._timeline
        named = timeline.assembler.call_of(event.agent, event.call)
        caller = timeline.mark_of(named or scope.last_call)
        mark = timeline.begin(record, "subagent", event.agent_type, event.task, caller or scope.step)
        timeline.end(mark, record).child = event.child
        if named and caller and caller.child is None:
            # The file may tell of the subagent only with its result, but it began when the call did.
            guards = [run for run in named.runs if MOMENT_OF[run.due.event] is Moment.BEFORE_TOOL]
            mark.id = max([caller.id, *(timeline.marks[run].end or 0 for run in guards)]) + 1
            mark.line, mark.time = caller.line, caller.time
        if caller:
            caller.child = caller.child or event.child
        timeline.note(mark, "subagent", event.child, "fact")
        if event.task:
            timeline.note(mark, "task", event.task, "prose")
        return mark
