"""The points of the tool calls in another program's file, or in a recording."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from turnflow.hooks.moments import CALL_GUARDS, Moment
from turnflow.hosts import MOMENT_OF
from turnflow.hosts.codex import tools
from turnflow.hosts.codex.policy import escalates
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.points import result_moment
from turnflow.sources.points.seen import SeenPoint
from turnflow.sources.session import SessionFile
from turnflow.sources.traces import CallTrace

_UNHOOKED_TOOLS = ("exec", "wait", "write_stdin", "tool_search")


def is_claudes(session: SessionFile) -> bool:
    return session.program in ("claude-code", "claude-code-stream")


class CallPoints:
    def __init__(self, session: SessionFile, add: Callable[..., SeenPoint]) -> None:
        self._state = session.state
        self._is_recording = session.origin == "recording"
        self._is_claude = is_claudes(session)
        self._digested_tools = session.kind.digested_tools
        self._add = add
        self._hooked: WeakKeyDictionary[CallTrace, str | None] = WeakKeyDictionary()
        """The calls that hooks saw, each with what the file lacks of it."""

    def after(self, record: Record, call: CallTrace) -> None:
        if record is not call.record:
            return
        made, lacks = call.made, self._lacks_of(call.made)
        is_hooked = self._is_claude or (
            made.name not in _UNHOOKED_TOOLS and tools.is_well_formed(made.name, made.args)
        )
        if lacks or is_hooked:
            self._hooked[call] = lacks
            self._add_point(Moment.BEFORE_TOOL, _cited(call), call, lacks)

    def _lacks_of(self, made: e.ToolCalled) -> str | None:
        if made.name in self._digested_tools:
            return "the stream does not hold the call's arguments"
        if self._is_recording and (made.args is None or not tools.is_well_formed(made.name, made.args)):
            return "Codex does not report the call's arguments to a recorder"
        if made.args is None:
            return "a script computed the call's arguments" if made.parent else "its arguments were not read"
        return None

    def before(self, record: Record, call: CallTrace) -> None:
        """The hooks that run before the model is given a result."""
        if call not in self._hooked:
            return
        match event := record.event:
            case e.ToolReturned():
                self._ask(call, None)
                lacks = self._hooked[call] or self._result_lacks(call.made.name, event)
                self._add_point(result_moment(event), record, call, lacks)
            case e.ToolDenied():
                self._ask(call, event)
            case e.ToolFinished() if (
                call.made.parent and record.inferred and not (call.result or call.is_delegated)
            ):
                self._add(Moment.AFTER_TOOL, record, lacks="the file does not hold the call's result")

    def _add_point(self, moment: Moment, record: Record, call: CallTrace, lacks: str | None) -> None:
        shell = call.outer.made.call if call.outer and call.outer.is_delegated else None
        result = None if moment in CALL_GUARDS else call.result
        self._add(moment, record, call, lacks, call=call.as_call(), outer_call=shell, result=result)

    def _ask(self, call: CallTrace, denial: e.ToolDenied | None) -> None:
        """Only a recording holds requests for approval. A refusal or an escalation shows one too."""
        if call.is_delegated or self._state.opening.settings.approval_policy == "never":
            return
        was_asked = call.ruling == "needs_approval" or any(
            MOMENT_OF[run.due.event] is Moment.APPROVAL for run in call.runs
        )
        lacks = self._hooked[call]
        if not (was_asked or escalates(call.as_call()) or (denial and denial.by != "policy")):
            lacks = lacks or "the file does not say whether the call needed approval"
        self._add_point(Moment.APPROVAL, _cited(call), call, lacks)

    def _result_lacks(self, tool: str, result: e.ToolReturned) -> str | None:
        is_known = result.exit_code is not None or result.response is not None
        if is_known or self._state.opening.program != "codex":
            return None
        if tools.hook_names(tool) == ("Bash",):
            return "the command was still running, or a hook replaced its output"
        if (tool == "apply_patch" or tools.is_mcp(tool)) and not self._is_recording:
            return "the file does not say whether the tool failed, or a hook replaced its output"
        return None


def _cited(call: CallTrace) -> Record:
    """An inner call is cited where its text stands."""
    return _cited(call.outer) if call.outer else call.record
