"""What Claude Code's model sees, where that differs from the usual history."""

from collections.abc import Iterable, Sequence

from turnflow.hosts.claude.wording import summary_in
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import History, HookPrompt, Item, Message, output_of
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Block, Call


class ClaudeHistory(History):
    """Results come as their calls end. All that hooks say about a call follows the last result."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._last_reply = 0
        """Where in `items` it begins."""
        self._calls: dict[str, Call] = {}
        self._results: dict[str, e.ToolReturned] = {}
        self._about: dict[str, list[e.ContextAdded | e.TurnHalted]] = {}
        self._held: list[Item] = []
        self._deferred: list[Item] = []

    def apply(self, event: e.Event) -> Sequence[Item]:
        if isinstance(event, e.HistoryCompacted):
            self.items, self._last_reply = (
                [Message("summary", summary_in(event.summary)), *self.items[self._last_reply :]],
                1,
            )
            return ()
        if isinstance(event, e.ModelResponded):
            self._last_reply, self._calls = len(self.items), {call.id: call for call in event.calls}
        return super().apply(event)

    def _on_turn(self, event: e.Event) -> Sequence[Item]:
        match event:
            case e.ContextAdded(call=str(call)) | e.TurnHalted(call=str(call)):
                self._about.setdefault(call, []).append(event)
                return ()
            case e.TurnStarted():
                failed, self._deferred = self._deferred, []
                return () if event.started_by == "deferred_call" else failed
            case e.TurnHalted() | e.MailDelivered():
                return _contexts([event.text])
            case e.StopBlocked() | e.StopOverruled():
                return [_demand(block) for block in event.blocks]
        return super()._on_turn(event)

    def _on_call(self, event: e.CallEvent) -> Sequence[Item]:
        if isinstance(event, e.ToolCalled):
            self._calls.setdefault(event.call, Call(id=event.call, name=event.name, args=event.args))
        elif isinstance(event, e.ToolReturned):
            self._results[event.call] = event
        elif isinstance(event, e.ToolEnded):
            output = output_of(
                self._host, self._calls.pop(event.call), self._results.pop(event.call, None), event
            )
            said = sorted(self._about.pop(event.call, ()), key=lambda each: isinstance(each, e.TurnHalted))
            self._held += _contexts(each.text for each in said)
            added: list[Item] = []
            (self._deferred if isinstance(event, e.ToolDeferred) else added).append(output)
            if not self._calls:
                added, self._held = added + self._held, []
            return added
        return ()


def _contexts(texts: Iterable[str | None]) -> list[Item]:
    return [Message("context", text) for text in texts if text]


def _demand(block: Block) -> Item:
    return Message("context", block.reason) if block.is_context else HookPrompt((block,))
