"""What each agent's model sees, as far as a file of any kind holds it, with each item's place and size."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import orjson
from attrs import frozen

from turnflow.hooks.values import count_tokens
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, HookPrompt, Item, Message, ToolOutput
from turnflow.lifecycle.values import Call
from turnflow.sources.assembler import Trace
from turnflow.sources.kinds import KINDS
from turnflow.sources.traces import CallTrace


@frozen
class SeenItem:
    seq: int
    """The event that holds its text."""
    item: Item | e.HostTextAdded

    @property
    def kind(self) -> str:
        if isinstance(self.item, Message):
            return self.item.kind
        return {HookPrompt: "hook_prompt", ToolOutput: "tool_result", Call: "call"}.get(
            type(self.item), "host"
        )

    @cached_property
    def text(self) -> str:
        """Of a text of the host's own, only its label."""
        match self.item:
            case HookPrompt(blocks=blocks):
                return "\n".join(block.reason for block in blocks)
            case Call(name=name, args=args):
                return f"{name} {orjson.dumps(args).decode()}"
            case e.HostTextAdded(label=label):
                return label
            case Message(text=text) | ToolOutput(text=text):
                return text

    @property
    def size(self) -> int:
        """In bytes. Of a text of the host's own only the characters are known."""
        if isinstance(self.item, e.HostTextAdded):
            return self.item.characters or 0
        return len(self.text.encode())

    @property
    def tokens(self) -> int:
        """An estimate."""
        return count_tokens(" " * self.size)


class ModelView:
    """Give it all of a session's records in order, each with what the assembler made of it."""

    def __init__(self, *, has_raw_replies: bool = True) -> None:
        self.histories = Histories(HOSTS)
        self.last_input: dict[str | None, int] = {}
        """By agent, the input tokens that its last step reported, unless history was compacted since."""
        self._has_raw_replies = has_raw_replies
        self._kind = KINDS["turnflow"]
        self._seen: dict[str | None, list[SeenItem]] = defaultdict(list)
        self._result_seqs: dict[tuple[str | None, str], int] = {}

    def of(self, agent: str | None = None) -> list[SeenItem]:
        return self._seen[agent]

    def take(self, record: e.Record, trace: Trace | None) -> None:
        event, agent = record.event, record.event.agent
        if isinstance(event, e.SessionOpened):
            self._kind = KINDS[event.program]
            if not self._kind.is_log:  # Such a file may hold one session after another.
                self.histories = Histories(HOSTS)
                self._seen.clear()
                self.last_input.clear()
        elif isinstance(event, e.HostTextAdded):
            self._seen[agent].append(SeenItem(record.seq, event))
        elif isinstance(event, e.ModelResponded) and event.usage:
            self.last_input[agent] = event.usage.input
        elif isinstance(event, e.ToolReturned):
            self._result_seqs[agent, event.call] = record.seq
        for item in self._added_by(event, trace):
            key = agent, item.call.id if isinstance(item, ToolOutput) else ""
            self._seen[agent].append(SeenItem(self._result_seqs.pop(key, record.seq), item))
        if isinstance(event, e.HistoryCompacted):
            self._compact(record)

    def _added_by(self, event: e.Event, trace: Trace | None) -> Sequence[Item]:
        if self._has_raw_replies or not isinstance(event, e.CallEvent):
            return self.histories.apply(event)
        # Other files tell of a reply's calls one by one, and hold each result as the model got it.
        added: list[Item] = []
        if isinstance(trace, CallTrace) and trace.made.parent is None:
            call = Call(id=event.call, name=trace.made.name, args=trace.made.args)
            if isinstance(event, e.ToolCalled):
                added = [call]
            elif isinstance(event, e.ToolEnded):
                ran = trace.inner[0] if trace.is_delegated and trace.inner else trace
                added = [ToolOutput(call, ran.result_text, ran.result.exit_code if ran.result else None)]
        self.histories[event.agent].items += added
        return added

    def _compact(self, record: e.Record) -> None:
        agent = record.event.agent
        if not self._kind.compaction_keeps_prompts:
            del self.histories[agent].items[:-1]
        items = self.histories[agent].readable
        seqs = {id(seen.item): seen.seq for seen in self._seen[agent]}
        self._seen[agent] = [SeenItem(seqs.get(id(item), record.seq), item) for item in items]
        self.last_input.pop(agent, None)
