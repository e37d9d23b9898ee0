"""What the model sees: a view of a decided session's events, in the words of its host."""

from collections.abc import Sequence
from typing import Any, Literal

from attrs import define, frozen

from turnflow.lifecycle import events as e
from turnflow.lifecycle.host import Host, Hosts
from turnflow.lifecycle.values import Block, Call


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
    process: int | None = None
    """The id of the command, if it still runs."""
    is_error: bool = False


@frozen
class ProviderItem:
    """One of a reply's opaque items, such as encrypted reasoning. They precede its text and its calls."""

    value: Any


Item = Message | HookPrompt | Call | ToolOutput
"""What transcripts and other views show of a history."""


@define
class _Slot:
    """A call's result waits here, as results go to the model in the order of the calls."""

    call: Call
    output: ToolOutput | None = None
    returned: e.ToolReturned | None = None
    answered: bool = False


class History:
    """One agent's history. Give it that agent's events, in order."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.items: list[Item | ProviderItem] = []
        """What a request has seen of this list never changes. Compaction puts a new one here."""
        self._slots: dict[str, _Slot] = {}
        self._inner: dict[str, _Slot] = {}

    @property
    def readable(self) -> list[Item]:
        return [item for item in self.items if not isinstance(item, ProviderItem)]

    def apply(self, event: e.Event) -> Sequence[Item]:
        """Returns the readable items that the event adds."""
        if isinstance(event, e.HistoryCompacted):
            prompts = [item for item in self.items if isinstance(item, Message) and item.kind == "user"]
            self.items = [*prompts, Message("summary", event.summary)]
            return ()
        if isinstance(event, e.ModelResponded):
            self.items += map(ProviderItem, event.provider_items)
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
            case e.TurnInterrupted() if event.by not in ("compaction_hook", "new_task", "unknown"):
                return (Message("interrupted"),)
        return ()

    def _on_call(self, event: e.CallEvent) -> Sequence[Item]:
        if isinstance(event, e.ToolCalled) and event.parent is not None:
            outer = self._slot(event.parent)
            # The model is not shown the results of a script's calls.
            is_scripted = outer.call.route == "script"
            self._inner[event.call] = (
                _Slot(Call(id=event.call, name=event.name, args=event.args)) if is_scripted else outer
            )
        elif isinstance(event, e.ToolReturned):
            self._slot(event.call).returned = event
        elif isinstance(event, e.ToolEnded):
            slot = self._slot(event.call)
            # A shell call that held a patch has its inner call's result.
            slot.output = slot.output or output_of(self._host, slot.call, slot.returned, event)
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


def output_of(host: Host, call: Call, returned: e.ToolReturned | None, end: e.ToolEnded) -> ToolOutput:
    """What the model gets for `call`. The result and the ending may be those of a call made in its place."""
    if not isinstance(end, e.ToolFinished) or end.feedback is not None or returned is None:
        return ToolOutput(
            call, host.tools.result_text(call, end), is_error=not isinstance(end, e.ToolFinished)
        )
    exit_code = returned.exit_code if end.call == call.id else None
    return ToolOutput(call, returned.output, exit_code, returned.process, returned.is_error)


class Histories:
    """The history of each agent in a session. Give it all the session's events, in order."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._opening = e.SessionOpened(session_id="")
        self._by_agent: dict[str | None, History] = {}

    def __getitem__(self, agent: str | None) -> History:
        if agent not in self._by_agent:
            host = self._hosts[self._opening.host]
            self._by_agent[agent] = host.history(host)
        return self._by_agent[agent]

    def apply(self, event: e.Event) -> Sequence[Item]:
        """Returns the items that the event adds to its agent's history."""
        if isinstance(event, e.SessionOpened):
            self._opening = event
            if event.source in ("startup", "clear"):
                self._by_agent.clear()
            self[None].apply(event)
        return self[event.agent].apply(event) if isinstance(event, e.TurnEvent | e.CallEvent) else ()
