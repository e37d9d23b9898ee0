"""The points of the tool calls in another program's file."""

from collections.abc import Callable
from typing import Any, Literal

from attrs import define, evolve

from turnflow.analysis.backtest.claude import codex_call
from turnflow.analysis.backtest.outcome import APPROVED, UNKNOWN, Outcome, objected, rewrote
from turnflow.analysis.backtest.points import Point
from turnflow.hooks import tools
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import State
from turnflow.lifecycle.stdin import response_of
from turnflow.lifecycle.values import Call
from turnflow.sources.rows import mapping

_UNHOOKED_TOOLS = ("exec", "wait", "write_stdin", "tool_search")


@define
class _OpenCall:
    record: e.Record
    """Where the model asked for it."""
    call: Call
    """After any rewrite."""
    is_inner: bool
    shell: str | None = None
    """The shell call that sent this patch."""
    proposal: Point | None = None
    approval: Point | None = None
    result: Point | None = None
    is_delegated: bool = False
    has_returned: bool = False
    asked: Literal["hooks", "user"] | None = None
    """How far a recording shows its request for approval to have got."""


class ObservedCalls:
    def __init__(self, state: State, add: Callable[..., Point], *, is_recording: bool) -> None:
        self._state = state
        self._add = add
        self._is_recording = is_recording
        self._open: dict[str, _OpenCall] = {}
        self._results: dict[str, Point] = {}
        """Of this step. Claude Code tells of a hook's feedback after the call has ended."""
        self._lacks: str | None = None
        """Why the call that was last put in Codex's terms could not be."""

    def in_codex_terms(self, record: e.Record) -> e.Record:
        event = record.event
        if not isinstance(event, e.ToolCalled):
            return record
        self._lacks = None
        if self._state.opening.program == "claude-code" and event.args is not None:
            if equal := codex_call(event.name, event.args):
                return evolve(record, event=evolve(event, name=equal[0], args=equal[1]))
            self._lacks = f"Codex has no tool like {event.name}"
        elif self._is_recording and (event.args is None or not tools.is_well_formed(event.name, event.args)):
            self._lacks = "Codex does not report the call's arguments to a recorder"
        elif event.args is None:
            self._lacks = (
                "a script computed the call's arguments" if event.parent else "its arguments were not read"
            )
        return record

    def before_lines(self, record: e.Record) -> None:
        """The hooks that run before the model is given a result."""
        event = record.event
        assert isinstance(event, e.CallEvent)
        made = self._open.get(event.call)
        if made is None or made.proposal is None:
            return
        match event:
            case e.ToolRewritten():
                made.proposal.stated = rewrote(made.call, [event.args] * 2, event.hook)
                made.call = evolve(made.call, args=event.args)
            case e.PolicyAnswered(ruling="needs_approval"):
                made.asked = "user"
            case e.ToolDelegated():
                made.is_delegated = True
            case e.ToolReturned():
                self._return(made, made.proposal, record, event)
            case e.ToolEnded():
                self._end(made, made.proposal, record, event)

    def after_lines(self, record: e.Record) -> None:
        event = record.event
        if isinstance(event, e.ToolCalled):
            self._propose(record, event)
        elif isinstance(event, e.ToolEnded):
            self._open.pop(event.call, None)

    def note(self, record: e.Record) -> None:
        """What an event of the turn tells of its calls."""
        match event := record.event:
            case e.ContextAdded(call=str(call), hook=str()) if not self._is_recording:
                # Claude Code names the hook of a block, and of no other context.
                if result := self._results.get(call):
                    result.stated = objected("PostToolUse", event.text, event.hook)
            case e.HookStarted(event="PermissionRequest", call=str(call)) if call in self._open:
                self._open[call].asked = "hooks"
            case e.TurnContinued() if any(c.kind == "tool_result" and c.inferred for c in event.causes):
                self._add("PreToolUse", record, lacks="a step's call is missing from the file")
            case e.ModelResponded() | e.TurnEnded():
                while self._results:
                    self._results.popitem()[1].awaits = 0

    def _propose(self, record: e.Record, event: e.ToolCalled) -> None:
        call = Call(id=event.call, name=event.name, args=event.args)
        parent = self._open.get(event.parent or "")
        # An inner call is cited where its text stands.
        made = self._open[call.id] = _OpenCall(parent.record if parent else record, call, bool(event.parent))
        made.shell = parent.call.id if parent and parent.is_delegated else None
        if self._lacks or (call.name not in _UNHOOKED_TOOLS and tools.is_well_formed(call.name, call.args)):
            made.proposal = self._add("PreToolUse", made.record, call, self._lacks, **self._facts(made))
            made.proposal.awaits = 1

    def _ask(self, made: _OpenCall, denial: e.ToolDenied | None = None) -> None:
        """Only a recording holds requests for approval. A refusal or an escalation shows one too."""
        if made.approval or made.is_delegated or self._state.opening.settings.approval_policy == "never":
            return
        call, facts = made.call, self._facts(made)
        escalates = mapping(call.args).get("sandbox_permissions") == "require_escalated"
        lacks = made.proposal and made.proposal.lacks
        if not (made.asked or escalates or (denial and denial.by != "policy")):
            lacks = lacks or "the file does not say whether the call needed approval"
        if not lacks:
            facts["tool_input"] = tools.approval_input(call.name, call.args, facts["tool_input"])
        made.approval = self._add("PermissionRequest", made.record, call, lacks, **facts)
        if denial and denial.by in ("hook", "policy"):
            made.approval.stated = objected("PermissionRequest", denial.reason, denial.hook)
        elif not denial and made.asked != "user":
            made.approval.stated = Outcome(APPROVED if made.asked else UNKNOWN)

    def _return(self, made: _OpenCall, proposal: Point, record: e.Record, event: e.ToolReturned) -> None:
        made.has_returned = True
        self._ask(made)
        if event.is_error:
            return
        lacks = proposal.lacks or self._result_lacks(made.call.name, event)
        facts = self._facts(made) | {"tool_response": response_of(made.call.name, event)}
        made.result = self._results[made.call.id] = self._add(
            "PostToolUse", record, made.call, lacks, **facts
        )
        made.result.awaits = 1

    def _result_lacks(self, tool: str, result: e.ToolReturned) -> str | None:
        is_known = result.exit_code is not None or result.response is not None
        if is_known or self._state.opening.program != "codex":
            return None
        if tools.hook_names(tool) == ("Bash",):
            return "the command was still running, or a hook replaced its output"
        if (tool == "apply_patch" or tools.is_mcp(tool)) and not self._is_recording:
            return "the file does not say whether the tool failed, or a hook replaced its output"
        return None

    def _end(self, made: _OpenCall, proposal: Point, record: e.Record, event: e.ToolEnded) -> None:
        proposal.awaits = 0
        match event:
            case e.ToolBlocked():
                proposal.stated = objected("PreToolUse", event.reason, event.hook)
            case e.ToolDenied():
                self._ask(made, event)
            case e.ToolRefused():
                proposal.fired = event.code == "bad_rewrite"
                proposal.stated = rewrote(made.call, [None])
            case e.ToolAborted(outcome_unknown=True) if made.is_inner:
                # Its script may have caught a block, which leaves no trace.
                proposal.stated = Outcome(UNKNOWN)
            case e.ToolFinished(feedback=str(feedback)) if made.result:
                made.result.stated = objected("PostToolUse", feedback)
            case e.ToolFinished() if (
                made.is_inner and record.inferred and not (made.has_returned or made.is_delegated)
            ):
                self._add("PostToolUse", record, lacks="the file does not hold the call's result")

    def _facts(self, made: _OpenCall) -> dict[str, Any]:
        call = made.call
        cwd = self._state.opening.cwd
        return tools.call_facts(call.name, call.args, call_id=call.id, cwd=cwd, parent=made.shell)
