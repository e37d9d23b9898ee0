"""What Claude Code's model sees, where that differs from the usual history."""

from collections.abc import Iterable, Sequence

from turnflow.hosts.claude.wording import summary_in
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import History, HookPrompt, Item, Message, ProviderItem, ToolOutput, output_of
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Block, Call

_BEFORE, _AFTER, _HALT = range(3)
_INTERRUPTED = Message("interrupted")


class ClaudeHistory(History):
    """Results come as their calls end, among what hooks say about them.

    Claude Code attaches a hook's context to the last reply or result. The context therefore comes before the
    plain messages since, such as a prompt, the mark of an interrupt or a Stop hook's reason.
    """

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._attaches_input = True
        self._replies = 0
        self._last_reply = 0
        """Where in `items` it begins."""
        self._attached = 0
        """Where in `items` the plain messages at the end begin."""
        self._sent = 0
        self._is_mid_turn = False
        self._is_command = False
        self._unanswered: list[tuple[Item, bool]] = []
        """What the last prompt has added if it has had no reply, and whether each is attached."""
        self._unanswered_before = self._unanswered
        """`_unanswered` as it was before this turn. It comes back if a hook blocks the turn's prompt."""
        self._calls: dict[str, Call] = {}
        self._results: dict[str, e.ToolReturned] = {}
        self._said: dict[str, tuple[list[Item], ...]] = {}
        """By call, what hooks said before its result, after it, and in halting the turn."""
        self._has_result = False
        self._held: list[Item] = []
        self._deferred: list[Item] = []
        self._unsent_failures: list[Item] = []
        """The result of a deferred call that a new turn has failed, until a request is made."""

    def apply(self, event: e.Event) -> Sequence[Item]:
        match event:
            case e.HistoryCompacted():
                self._compact(event.summary)
                return ()
            case e.SessionOpened():
                self._close_open_end()
                self._attaches_input = event.settings.permission_mode != "auto"
            case e.ModelRequested() | e.SummaryRequested():
                self._sent, self._unsent_failures = len(self.items), []
            case e.ModelResponded() | e.TurnFailed():
                self._replies += 1
                self._last_reply = len(self.items)
                self.items += map(ProviderItem, getattr(event, "provider_items", ()))
                self._attached = len(self.items)
                self._is_mid_turn, self._unanswered, self._has_result = True, [], False
                self._calls = {call.id: call for call in getattr(event, "calls", ())}
            case e.TurnStarted():
                self._is_mid_turn = event.started_by == "deferred_call"
                self._unanswered_before = self._unanswered
                self._unanswered = self._unanswered if event.started_by == "command" else []
            case e.TurnCompleted(reason="prompt_rejected"):
                self._unanswered = self._unanswered_before
        added = self._on_call(event) if isinstance(event, e.CallEvent) else self._on_turn(event)
        for item in added:
            self._add(item, is_attached := self._is_attached(item, event))
            if not (self._is_mid_turn or isinstance(event, e.TurnStarted)) and isinstance(item, Message):
                self._unanswered.append((item, is_attached))
        is_left_open = self._is_command or isinstance(event, e.TurnHalted) or _INTERRUPTED in added
        if self._unsent_failures and is_left_open:
            self._put_first_among_results(self._unsent_failures.pop())
        return added

    def _put_first_among_results(self, failure: Item) -> None:
        """An interrupt, or a turn with no request, leaves the deferred call open for the next to pair up."""
        earlier, latest = self.items[: self._last_reply], self.items[self._last_reply :]
        first = next(place for place, item in enumerate(latest) if isinstance(item, ToolOutput))
        latest.remove(failure)
        self.items, self._sent = [*earlier, *latest[:first], failure, *latest[first:]], 0

    def _close_open_end(self) -> None:
        """A resumed session answers the messages that the model left unanswered with a reply of its own."""
        self._attached = len(self.items)
        since = self.items[self._last_reply :]
        latest = [item for item in since if not isinstance(item, Call | ToolOutput | ProviderItem)]
        if {getattr(item, "kind", None) for item in latest} - {"assistant", "context"} and not self._deferred:
            self._replies, self._last_reply = self._replies + 1, len(self.items)

    def _is_attached(self, item: Item, event: e.Event) -> bool:
        match event:
            case e.PromptAccepted():
                return self._is_mid_turn and self._attaches_input
            case e.MailDelivered() | e.ContextAdded(input=int()) | e.TurnHalted():
                return self._is_mid_turn
            case e.ContextAdded():
                return event.hook is not None
        return not isinstance(item, HookPrompt) and item != _INTERRUPTED

    def _add(self, item: Item, is_attached: bool) -> None:
        place = self._attached if is_attached and isinstance(item, Message) else len(self.items)
        if place < self._sent:
            # A request keeps the list that it was sent with.
            self.items, self._sent = list(self.items), 0
        self.items.insert(place, item)
        self._attached = place + 1 if is_attached else self._attached

    def _compact(self, summary: str) -> None:
        """The last reply stays with all that followed it. Of a lone reply, only a prompt that waits does."""
        earlier, self.items, self._sent = self.items, [Message("summary", summary_in(summary))], 0
        if self._replies > 1:
            self.items += earlier[self._last_reply :]
            self._replies, self._attached, self._last_reply = 1, self._attached - self._last_reply + 1, 1
            return
        self._replies = self._attached = 0
        for item, is_attached in self._unanswered:
            self._add(item, is_attached)

    def _on_turn(self, event: e.Event) -> Sequence[Item]:
        match event:
            case e.ContextAdded(call=str(call)) | e.TurnHalted(call=str(call)):
                is_halt = isinstance(event, e.TurnHalted)
                place = _HALT if is_halt else _AFTER if call in self._results else _BEFORE
                self._said.setdefault(call, ([], [], []))[place].extend(_contexts([event.text]))
                return ()
            case e.ContextAdded() if self._deferred:
                self._held += _contexts([event.text])
                return ()
            case e.TurnInterrupted() if self._is_command:
                return ()
            case e.TurnInterrupted() if self._deferred:
                self._held += super()._on_turn(event)
                return ()
            case e.TurnStarted():
                self._is_command = event.started_by == "command"
                failed, self._deferred = self._deferred, []
                if event.started_by == "deferred_call":
                    return ()
                held, self._held = self._held, []
                self._unsent_failures += failed
                return failed + held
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
            return self._on_end(event)
        return ()

    def _on_end(self, end: e.ToolEnded) -> list[Item]:
        """No text may precede the first result. If some would, all texts follow the last result."""
        output = output_of(self._host, self._calls.pop(end.call), self._results.pop(end.call, None), end)
        said = self._said.pop(end.call, None)
        before, after, halts = ([], [], []) if said is None or isinstance(end, e.ToolAborted) else said
        added: list[Item] = []
        if isinstance(end, e.ToolDeferred) and not self._deferred:
            self._deferred.append(output)
            (added if self._has_result and not self._held else self._held).extend(before)
        elif isinstance(end, e.ToolAborted):
            # The calls are aborted from the last to the first.
            self._held.insert(0, output)
        elif self._held or (before and not self._has_result):
            added, self._held = [output], [*self._held, *before, *after, *halts]
        else:
            added = [*before, output, *after, *halts]
        self._has_result = self._has_result or bool(added)
        if not (self._calls or self._deferred):
            added, self._held = added + self._held, []
        return added


def _contexts(texts: Iterable[str | None]) -> list[Item]:
    return [Message("context", text) for text in texts if text]


def _demand(block: Block) -> Item:
    return Message("context", block.reason) if block.is_context else HookPrompt((block,))
