"""Tool calls, pieced together from their items, their hook runs and their approvals."""

import re
from collections.abc import Sequence

from turnflow.hooks.event_rules import HookEvent
from turnflow.hosts.codex.matcher import is_name_list
from turnflow.hosts.codex.tools import hook_names, is_mcp
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import CallPhase
from turnflow.lifecycle.rules.dispatch import FoldedRuns
from turnflow.lifecycle.values import Answer
from turnflow.sources.app_server import items
from turnflow.sources.app_server.thread_log import CheckedLog
from turnflow.sources.rows import Row

_OWN_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


class StreamCalls:
    def __init__(self, log: CheckedLog) -> None:
        self._log = log
        self._items: dict[str, Row] = {}
        """The items of the step that is being told, by their id."""
        self._known: set[str] = set()
        """Every call so far. A command that runs on reports its end in a later step, or turn."""
        self._patches: dict[str, str] = {}
        self._approvers: dict[str, e.ApproverRole] = {}
        self.cancelled_approval = False

    def is_new(self, call: str) -> bool:
        return call not in self._known

    def begin_step(self, step_items: Sequence[Row]) -> None:
        """Hooks run before a call's item is sent, so the items are given ahead."""
        self._items = {item["id"]: item for item in step_items}
        self._patches.clear()
        self._approvers.clear()
        self.cancelled_approval = False

    def open(self, call: str, hook: str | None = None) -> str:
        """Note a mention of the call. Returns the id that it has in the log."""
        if call in self._patches:
            return self._patches[call]
        item = self._items.get(call)
        if item is None and self.is_new(call) and _OWN_ID.fullmatch(call) and (shell := self._patching()):
            self._patches[call] = shell
            return self.open(shell)
        if self.is_new(call) and self._log.in_turn:
            name, args = items.tool_of(item) if item else (self._tool_matched_by(hook), None)
            self._log.emit(e.ToolCalled(call=call, name=name, args=args))
            self._known.add(call)
        return call

    def _patching(self) -> str | None:
        """Hooks see a patch that is sent through the shell under an id of Codex's making. Whose is it?"""
        patches = [call for call, item in self._items.items() if item["type"] == "fileChange"]
        unseen = [call for call in self._log.turn.calls if call not in self._items]
        waiting = (call for call in patches if self.is_new(call) or self._phase(call) is CallPhase.PROPOSED)
        return next(waiting, unseen[-1] if unseen else None)

    def _tool_matched_by(self, hook: str | None) -> str:
        """A blocked call has no item. A hook that matches one tool alone still gives its name away."""
        handler = self._log.state.handlers.get(hook or "")
        matcher = (handler and handler.matcher) or ""
        name = matcher[1:-1] if matcher[:1] + matcher[-1:] == "^$" else matcher
        names = {"apply_patch" if each in hook_names("apply_patch") else each for each in name.split("|")}
        return names.pop() if name and len(names) == 1 and is_name_list(name) else items.UNKNOWN_TOOL

    def _phase(self, call: str) -> CallPhase | None:
        open_call = self._log.turn.calls.get(call)
        return open_call.phase if open_call else None

    def complete(self, item: Row) -> None:
        call = self.open(item["id"])
        if item.get("status") == "declined":
            self._refuse(e.ToolDenied(call=call, by="policy"))
        elif self._phase(call) not in (None, CallPhase.RETURNED):
            self._return(items.result_of(item))

    def type_into(self, interaction: Row) -> None:
        """`write_stdin` has no item or id of its own."""
        call = f"{interaction['itemId']}-stdin-{self._log.next_seq}"
        args = {"session_id": interaction["processId"], "chars": interaction["stdin"]}
        self._log.emit(e.ToolCalled(call=call, name="write_stdin", args=args))

    def after_hooks(self, event: HookEvent, call: str, outcome: FoldedRuns) -> None:
        first = outcome.deciders[0] if outcome.deciders else None
        if first is None or self._phase(call) is None:
            return
        if event == "PreToolUse":
            self._refuse(e.ToolBlocked(call=call, reason=first.verdict.reason or "", hook=first.hook))
        elif event == "PermissionRequest":
            self._refuse(e.ToolDenied(call=call, by="hook", reason=first.verdict.reason, hook=first.hook))
        else:
            said = [each.verdict.reason or each.verdict.stop_reason or "" for each in outcome.deciders]
            self._finish(call, "\n\n".join(said))

    # Approvals

    def ask(self, call: str | None, approver: e.ApproverRole) -> None:
        call = self.open(call) if call else self._mcp_call()
        if self._phase(call) is CallPhase.PROPOSED:
            self._log.emit(e.PolicyAsked(call=call))
            self._log.emit(e.PolicyAnswered(call=call, ruling="needs_approval"))
        if self._phase(call) is CallPhase.UNAPPROVED:
            self._log.emit(e.ApprovalAsked(call=call, approver=approver))

    def answer(self, call: str | None, approver: e.ApproverRole, answer: Answer) -> None:
        call = call or self._mcp_call()
        if self._phase(call) is not CallPhase.ASKING:
            return
        self._log.emit(e.ApprovalAnswered(call=call, approver=approver, answer=answer))
        if answer == "approve":
            self._approvers[call] = approver
        elif answer == "cancel" and call != self._mcp_call():
            self.cancelled_approval = True
            self._log.emit(e.ToolAborted(call=call))
        elif answer != "pass":
            self._log.emit(e.ToolDenied(call=call, by=approver))

    def _mcp_call(self) -> str:
        """Its approval does not name it. It is the latest MCP call that has not returned."""
        calls = reversed(self._log.turn.calls.values())
        return next((call.id for call in calls if is_mcp(call.name) and not call.result), "")

    # Endings

    def end_step(self) -> None:
        for call in [call.id for call in self._log.turn.calls.values() if call.result]:
            self._finish(call)

    def settle(self) -> None:
        """The turn goes on, so the model has had a result for each call, if only that it still runs."""
        for call in list(self._log.turn.calls):
            self._finish(call)

    def abort(self, *, outcome_unknown: bool) -> None:
        for call in list(self._log.turn.calls):
            self._log.emit(e.ToolAborted(call=call, outcome_unknown=outcome_unknown))

    def _return(self, result: e.ToolReturned) -> None:
        call = result.call
        if self._phase(call) is CallPhase.UNAPPROVED and call in self._approvers:
            self._log.emit(e.ToolStarted(call=call, allowed_by=self._approvers[call]))
        if self._phase(call) in (CallPhase.PROPOSED, CallPhase.RUNNING):
            self._log.emit(result)

    def _finish(self, call: str, feedback: str | None = None) -> None:
        if self._phase(call) is CallPhase.UNAPPROVED:
            self._return(e.ToolReturned(call=call))
        if self._phase(call) in (CallPhase.PROPOSED, CallPhase.RETURNED):
            self._log.emit(e.ToolFinished(call=call, feedback=feedback))
        else:  # its approval was settled out of our sight
            self._log.emit(e.ToolAborted(call=call, outcome_unknown=True))

    def _refuse(self, ending: e.ToolBlocked | e.ToolDenied) -> None:
        if self._phase(ending.call) is not None:
            legal = (self._phase(ending.call), type(ending))
            self._log.emit(ending if legal in _REFUSALS else e.ToolAborted(call=ending.call))


_REFUSALS = {
    (CallPhase.PROPOSED, e.ToolBlocked),
    (CallPhase.PROPOSED, e.ToolDenied),
    (CallPhase.UNAPPROVED, e.ToolDenied),
}
