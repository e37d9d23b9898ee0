"""The file behind `transcript_path`: one agent's events in the format of Claude Code's transcripts."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from turnflow.hosts.claude.events import CLAUDE_VERSION
from turnflow.hosts.claude.wording import api_error, summary_in
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import HookPrompt, Item, Message, ToolOutput
from turnflow.lifecycle.ids import derived_id
from turnflow.lifecycle.values import Call, Usage

Json = dict[str, Any]


class ClaudeTranscript:
    """Turns events into lines. The caller writes them."""

    def __init__(self, opening: e.SessionOpened, spawned: e.SubagentSpawned | None = None) -> None:
        self._opening = opening
        self._agent = spawned.child if spawned else None
        self._rows = 0
        self._last_uuid: str | None = None
        self._cwd = opening.cwd
        self._turn = ""
        self._has_replied = False
        self._events: dict[str, str] = {}
        """By the hook's id."""
        self._origins: dict[str, str | None] = {}
        """The event of each context since the last reply."""
        self._trigger = "auto"
        self._responses: dict[str, Any] = {}

    def lines(self, record: e.Record, added: Sequence[Item]) -> Iterator[bytes]:
        """`added` is what the event added to the model's history."""
        rows = [*self._event_rows(record.event), *(self._item_row(item, record) for item in added)]
        for row in rows:
            self._rows += 1
            uuid = derived_id(self._opening, "row", self._agent, self._rows)
            head = {"parentUuid": self._last_uuid, "isSidechain": self._agent is not None}
            tail = {"uuid": uuid, "timestamp": record.time, "userType": "external", "cwd": self._cwd}
            tail |= {"sessionId": self._opening.session_id, "version": CLAUDE_VERSION}
            agent = {"agentId": self._agent} if self._agent else {}
            yield orjson.dumps(head | agent | row | tail, option=orjson.OPT_APPEND_NEWLINE)
            self._last_uuid = uuid

    def _event_rows(self, event: e.Event) -> Iterator[Json]:
        match event:
            case e.SessionOpened():
                self._opening, self._cwd = event, event.cwd
            case e.HookCompleted():
                self._events[event.hook] = event.event
            case e.ContextAdded(hook=str(hook)):
                self._origins[event.text] = self._events.get(hook)
            case e.ModelResponded():
                self._origins.clear()
                self._has_replied = True
            case e.TurnStarted():
                self._turn, self._has_replied = event.turn_id, False
            case e.ToolReturned():
                self._responses[event.call], self._cwd = event.response, event.cwd or self._cwd
            case e.CompactionStarted():
                self._trigger = event.trigger
            case e.HistoryCompacted():
                yield {
                    "type": "system",
                    "subtype": "compact_boundary",
                    "compactMetadata": {"trigger": self._trigger},
                }
                yield self._user_row(f"Summary:\n{summary_in(event.summary)}", isCompactSummary=True)
            case e.TurnFailed():
                reply = e.ModelResponded(model="<synthetic>", response_id=f"error-{self._rows}")
                row = self._assistant_row(
                    {"type": "text", "text": api_error(event.error, event.status)}, reply
                )
                yield row | {"isApiErrorMessage": True}

    def _item_row(self, item: Item, record: e.Record) -> Json:
        event = record.event
        reply = event if isinstance(event, e.ModelResponded) else e.ModelResponded()
        match item:
            case Call():
                return self._assistant_row(
                    {"type": "tool_use", "id": item.id, "name": item.name, "input": item.args}, reply
                )
            case ToolOutput():
                result = {
                    "tool_use_id": item.call.id,
                    "type": "tool_result",
                    "content": item.text,
                    "is_error": item.is_error,
                }
                response = self._responses.pop(item.call.id, None)
                return self._user_row(
                    [result], toolUseResult=f"Error: {item.text}" if item.is_error else response or item.text
                )
            case HookPrompt():
                reasons = "\n".join(block.reason for block in item.blocks)
                return self._user_row(f"Stop hook feedback:\n{reasons}", isMeta=True)
            case Message(kind="assistant"):
                return self._assistant_row({"type": "text", "text": item.text}, reply)
            case Message(kind="interrupted"):
                return self._user_row([{"type": "text", "text": "[Request interrupted by user]"}])
            case Message(kind="context") if getattr(event, "input", None) is None:
                name = self._origins.get(item.text)
                origin = {"hookName": name, "hookEvent": name} if name else {}
                return _attachment(type="hook_additional_context", content=[item.text], **origin)
            case Message() if self._has_replied:
                return _attachment(type="queued_command", prompt=item.text)
        return self._user_row(item.text)

    def _user_row(self, content: str | list[Json], **more: Any) -> Json:
        return {
            "promptId": self._turn,
            "type": "user",
            "message": {"role": "user", "content": content},
            **more,
        }

    def _assistant_row(self, block: Json, reply: e.ModelResponded) -> Json:
        """Each block of a reply has a row of its own, and all repeat the reply's id and usage."""
        usage = reply.usage or Usage()
        message = {
            "id": reply.response_id or f"msg_{reply.request}",
            "type": "message",
            "role": "assistant",
            "model": reply.model or self._opening.model,
            "content": [block],
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "usage": {
                "input_tokens": usage.input - usage.cached - usage.cache_written,
                "cache_creation_input_tokens": usage.cache_written,
                "cache_read_input_tokens": usage.cached,
                "output_tokens": usage.output,
            },
        }
        return {"type": "assistant", "message": message}


def _attachment(**fields: Any) -> Json:
    return {"type": "attachment", "attachment": fields}
