"""What the clients of all hosts share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, HookPrompt, Item, Message, ProviderItem, ToolOutput
from turnflow.runtime.player import Played
from turnflow.sources.assembler import Assembler, Trace

Json = dict[str, Any]
Entries = Iterator[tuple[str, Json]]
"""Each item of the summary, with the name of its list."""

STATUSES = {e.TurnCompleted: "completed", e.TurnInterrupted: "interrupted", e.TurnFailed: "failed"}
_LISTED_KEPT_PROMPTS = 20


class ClientView(ABC):
    def __init__(self, played: Played) -> None:
        self._played = played
        self._assembler = Assembler()
        self._histories = Histories(HOSTS)
        self._sent: dict[str | None, tuple[list[Item | ProviderItem], int]] = {}
        self._trace: Trace | None = None

    def take(self, record: e.Record) -> None:
        self._trace = self._assembler.take(record)
        self._histories.apply(record.event)

    def place_of(self, record: e.Record) -> int:
        return record.seq

    def step_of(self, name: str, step: int | None) -> int | None:
        """The step under which the client learns of an item of that list."""
        return step

    @abstractmethod
    def items_for(self, event: e.Event) -> Entries: ...

    @abstractmethod
    def _result(self, output: ToolOutput) -> Json: ...

    def _news_for(self, agent: str | None) -> Json:
        """What a request tells the model that no earlier one has."""
        items = self._histories[agent].items
        before, length = self._sent.get(agent, (items, 0))
        appended = items is before or items[:length] == before[:length]
        self._sent[agent] = items, len(items)
        request: Json = {"history": "appended" if appended else "replaced"}
        if not appended:
            # Codex's compactions keep the earlier prompts, so listing them all each time would be quadratic.
            kept = next((at for at, item in enumerate(items) if not _is_prompt(item)), 0)
            if length := max(kept - _LISTED_KEPT_PROMPTS, 0):
                request["omitted_prompts"] = length
        new = (item for item in items[length:] if not isinstance(item, ProviderItem))
        return {**request, "new": [shown for item in new for shown in self._shown(item)]}

    def _shown(self, item: Item) -> list[Json]:
        match item:
            case Message(kind="user" | "context" | "summary"):
                return [{"kind": item.kind, "text": item.text}]
            case Message(kind="interrupted"):
                return [{"kind": item.kind}]
            case HookPrompt():
                return [{"kind": "hook_prompt", "text": block.reason} for block in item.blocks]
            case ToolOutput():
                return [{"kind": "tool_result", "tool": item.call.name, **self._result(item)}]
        return []


def _is_prompt(item: Item | ProviderItem) -> bool:
    return isinstance(item, Message) and item.kind == "user"
