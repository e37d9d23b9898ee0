"""What the model sees: a view of a decided session's events, in the words that Codex uses."""

from collections.abc import Sequence
from typing import Literal

import orjson
from attrs import define, frozen

from turnflow.hooks.tools import hook_names
from turnflow.hooks.truncation import truncate_bytes
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Block, Call

_ERROR_BYTES = 900


@frozen
class Message:
    kind: Literal["user", "assistant", "context", "summary", "subagent", "interrupted"]
    text: str = ""


@frozen
class HookPrompt:
    """The demands of the Stop hooks that sent the model back."""

    blocks: tuple[Block, ...]


@frozen
class ToolOutput:
    call: Call
    text: str
    exit_code: int | None = None


Item = Message | HookPrompt | Call | ToolOutput


@define
class _Slot:
    """A call's result waits here, as results go to the model in the order of the calls."""

    call: Call
    output: ToolOutput | None = None
    returned: e.ToolReturned | None = None
    answered: bool = False


class History:
    """One agent's history. Give it that agent's events, in order."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        """Compaction puts a new list here; otherwise it only grows."""
        self._slots: dict[str, _Slot] = {}
        self._inner: dict[str, _Slot] = {}

    def apply(self, event: e.Event) -> Sequence[Item]:
        """Returns the items that the event adds."""
        if isinstance(event, e.HistoryCompacted):
            prompts = [item for item in self.items if isinstance(item, Message) and item.kind == "user"]
            self.items = [*prompts, Message("summary", event.summary)]
            return ()
        added = self._on_call(event) if isinstance(event, e.CallEvent) else self._on_turn(event)
        self.items += added
        return added

    def _on_turn(self, event: e.Event) -> Sequence[Item]:
        match event:
            case e.ModelResponded():
                self._slots = {call.id: _Slot(call) for call in event.calls}
                self._inner = {}
                return event.calls if event.text is None else (Message("assistant", event.text), *event.calls)
            case e.StopBlocked():
                return (HookPrompt(event.blocks),)
            case e.PromptAccepted():
                return (Message("user", event.text),)
            case e.ContextAdded():
                return (Message("context", event.text),)
            case e.MailDelivered():
                return (Message("subagent", event.text),)
            case e.TurnInterrupted() if event.by != "compaction_hook":
                return (Message("interrupted"),)
        return ()

    def _on_call(self, event: e.CallEvent) -> Sequence[Item]:
        if isinstance(event, e.ToolCalled) and event.parent is not None:
            self._inner[event.call] = self._slots[event.parent]
        elif isinstance(event, e.ToolReturned):
            self._slot(event.call).returned = event
        elif isinstance(event, e.ToolEnded):
            slot = self._slot(event.call)
            # A shell call that held a patch has its inner call's result.
            slot.output = slot.output or _output(slot, event)
            slot.answered = event.call in self._slots
            return self._release()
        return ()

    def _slot(self, call: str) -> _Slot:
        return self._slots.get(call) or self._inner[call]

    def _release(self) -> list[Item]:
        ready: list[Item] = []
        while (slot := next(iter(self._slots.values()), None)) and slot.answered and slot.output:
            del self._slots[slot.call.id]
            ready.append(slot.output)
        return ready


def _output(slot: _Slot, end: e.ToolEnded) -> ToolOutput:
    if isinstance(end, e.ToolFinished) and end.feedback is None and slot.returned:
        exit_code = slot.returned.exit_code if end.call == slot.call.id else None
        return ToolOutput(slot.call, slot.returned.output, exit_code)
    return ToolOutput(slot.call, _words_for(slot.call, end))


def _words_for(call: Call, end: e.ToolEnded) -> str:
    name = hook_names(call.name)[0]
    match end:
        case e.ToolFinished():
            return end.feedback or ""
        case e.ToolBlocked() if name in ("Bash", "apply_patch"):
            return f"Command blocked by PreToolUse hook: {end.reason.rstrip('.')}"
        case e.ToolBlocked():
            return f"Tool call blocked by PreToolUse hook: {end.reason.rstrip('.')}. Tool: {name}"
        case e.ToolDenied() if name == "Bash":
            rejection = f"Rejected({_quoted(end.reason or f'rejected by {end.by}')})"
            error = f"{call.name} failed: CreateProcess {{ message: {_quoted(rejection)} }}"
            return truncate_bytes(error, _ERROR_BYTES)
        case e.ToolDenied():
            return end.reason or f"rejected by {end.by}"
        case e.ToolRefused(code="unknown_tool"):
            return f"unsupported call: {call.name}"
        case e.ToolRefused(code="bad_arguments"):
            return "failed to parse function arguments"
        case e.ToolRefused(code="inexact_arguments"):
            return (
                "The call was not run: its arguments hold a value that cannot be passed on exactly, "
                "such as an integer of more than 64 bits. Send that value as a string."
            )
        case e.ToolRefused(code="bad_patch"):
            return "apply_patch verification failed: call apply_patch with a patch that parses"
        case e.ToolRefused():
            return "hook returned updatedInput without a string command"
        case e.ToolAborted(outcome_unknown=True):
            return (
                "The session crashed while this call ran. Its outcome is unknown, and it was not run again."
            )
    return "aborted by user"


def _quoted(text: str) -> str:
    return orjson.dumps(text).decode()
