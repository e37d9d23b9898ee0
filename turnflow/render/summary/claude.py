"""What a client of Claude Code's headless stream sees."""

from collections.abc import Iterable, Iterator

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALLS_AND_BATCH, COMPACTIONS, OF_SUBAGENTS, Moment
from turnflow.hosts import MOMENT_OF
from turnflow.hosts.claude import notices, tools
from turnflow.hosts.claude.events import EVENTS, OUT_OF_TURN
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import ToolOutput
from turnflow.render.summary.view import STATUSES, ClientView, Entries, Json
from turnflow.runtime.player import Played
from turnflow.sources.traces import CallTrace

_WRONG_ANSWERS = ("invalid_json", "missing_field", "wrong_value")
_REASONS = {
    "hook_stopped": "hook_stopped",
    "tool_hook_stopped": "hook_stopped",
    "cap": "stop_cap",
    "tool_deferred": "tool_deferred",
}


class ClaudeView(ClientView):
    def __init__(self, played: Played) -> None:
        super().__init__(played)
        self._unreported: set[int] = set()
        """The runs that are async."""
        self._unheeded = set(_outvoted(played.records))
        self._in_background: set[str] = set()
        self._lacked_a_verdict: set[str] = set()
        """The user is told once of each such hook."""
        self._with_result: list[str] = []
        """A guard's message reaches the client only with the call's result."""
        self._prompt = ""
        self._is_manual = False
        self._is_summarizing = False
        self._has_compacted = False

    def items_for(self, event: e.Event) -> Entries:
        if isinstance(event, e.TurnEvent):
            self._is_summarizing = isinstance(event, e.SummaryReceived)
        match event:
            case e.HookStarted(mode="async") | e.HookBackgrounded():
                self._unreported.add(event.run)
            case e.HookReleased():
                self._unheeded.add(event.run)
            case e.HookCompleted() if event.run not in self._unreported:
                yield from self._run(event, self._assembler.handlers[event.hook])
            case e.HookCancelled() if MOMENT_OF[event.event] in COMPACTIONS:
                yield "hook_runs", _run_item(event, self._assembler.handlers[event.hook], False, "failed")
            case e.TurnStarted(agent=None):
                self._is_manual = event.started_by == "command"
            case e.TurnInterrupted(agent=None) if self._is_manual:
                yield "turns", {"status": "completed", "reason": None}
            case e.ToolAborted(agent=None):
                self._with_result = []
            case e.ToolReturned(agent=None) | e.ToolEnded(agent=None):
                yield from (_warning("message", text) for text in self._with_result)
                self._with_result = []
            case e.SubagentSpawned(in_background=True):
                self._in_background.add(event.child)
            case e.PromptSubmitted() | e.InputSteered():
                self._prompt = event.text
            case e.SessionOpened(source="resume" | "fork"):
                self._lacked_a_verdict.clear()
            case e.HistoryCompacted() | e.StartAnnounced():
                self._has_compacted = isinstance(event, e.HistoryCompacted)
            case e.CompactionSkipped(reason=str(reason)) if self._is_manual:
                yield _warning("message", reason)
            case e.ModelRequested():
                yield "requests", {"purpose": "turn", **self._news_for(event.agent)}
            case e.SummaryRequested():
                notes = [{"kind": "context", "text": note} for note in event.notes]
                yield "requests", {"purpose": "compact", "new": notes}
            case e.ApprovalAnswered(approver="user") if isinstance(call := self._trace, CallTrace):
                yield "approvals", {**_approval(call), "answer": event.answer}
            case e.TurnEnded(agent=None) if type(event) in STATUSES:
                code = _REASONS.get(event.reason) if isinstance(event, e.TurnCompleted) else None
                yield "turns", {"status": STATUSES[type(event)], "reason": code}
            case e.SessionOpened(source="clear"):
                yield "turns", {"status": "completed", "reason": None}

    def _run(self, run: e.HookCompleted, handler: Handler) -> Entries:
        """The stream says whose run it is only for a subagent's start and stop, and while one is awaited."""
        moment = MOMENT_OF[run.event]
        is_awaited = run.agent and run.agent not in self._in_background and moment in CALLS_AND_BATCH
        is_subagents = is_awaited or moment in OF_SUBAGENTS
        yield "hook_runs", _run_item(run, handler, bool(is_subagents), _status(run, self._is_summarizing))
        if run.run not in self._unheeded:
            for kind, text in notices.shown(handler, run.verdict, self._prompt, self._has_compacted):
                if kind == "message" and run.agent is None and moment is Moment.BEFORE_TOOL:
                    self._with_result.append(text)
                elif kind == "message" and run.agent is None:
                    yield _warning(kind, text)
                elif kind == "no_verdict" and run.hook not in self._lacked_a_verdict:
                    self._lacked_a_verdict.add(run.hook)
                    yield _warning(kind, text)

    def _result(self, output: ToolOutput) -> Json:
        return {"is_error": output.is_error, "text": output.text.strip()}


def _outvoted(records: Iterable[e.Record]) -> Iterator[int]:
    """The runs whose messages are lost with input that another hook blocked, or that was put off."""
    group: list[e.HookCompleted] = []
    for record in records:
        if isinstance(event := record.event, e.HookCompleted):
            group.append(event)
            continue
        if isinstance(event, e.PromptRejected):
            yield from (result.run for result in group if event.is_put_off or result.hook != event.hook)
        group = []


def _run_item(
    run: e.HookCompleted | e.HookCancelled, handler: Handler, is_subagents: bool, status: str
) -> Json:
    about = {"event": run.event, "type": handler.type, "handler": handler.label}
    return {"agent": "subagent" if is_subagents else "main", **about, "status": status}


def _status(run: e.HookCompleted, is_summarizing: bool) -> str:
    """A client goes by the exit code where the stream says no more."""
    verdict, rules = run.verdict, EVENTS[run.event]
    if verdict.fault is None:
        return verdict.status
    if verdict.fault.exit_code == 2 and (is_summarizing or verdict.fault.code != "missing_script"):
        return "blocked" if rules.exit_2_blocks else "failed"
    if verdict.reason is not None:
        return "blocked"
    is_unseen = (
        rules.moment in OUT_OF_TURN and verdict.fault.code in _WRONG_ANSWERS and not verdict.fault.exit_code
    )
    return "completed" if is_unseen else verdict.status


def _warning(kind: str, text: str) -> tuple[str, Json]:
    return "warnings", {"agent": "main", "kind": kind, "text": text}


def _approval(call: CallTrace) -> Json:
    if (command := tools.command_of(call.made.name, call.args)) is not None:
        return {"kind": "command", "command": command}
    return {"kind": "patch" if call.made.name in ("Write", "Edit") else "mcp"}
