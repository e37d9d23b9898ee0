"""The file behind `transcript_path`: one agent's events in the format of a Codex 0.177 rollout."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from turnflow.hosts.codex.stdin import codex_usage
from turnflow.hosts.codex.wire import Json, response_item
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import HookPrompt, Item, Message
from turnflow.lifecycle.values import Usage

CODEX_VERSION = "0.177.4"
_Row = tuple[str, Json]


class Transcript:
    """Turns events into lines. The caller writes them."""

    def __init__(self, opening: e.SessionOpened, spawned: e.SubagentSpawned | None = None) -> None:
        self._opening = opening
        self._spawned = spawned
        self._thread = spawned.child if spawned else opening.session_id
        self._ordinal = 0
        self._turn = ""
        self._last_message: str | None = None
        self._total = Usage()
        self._summary_id: str | None = None

    def lines(self, record: e.Record, added: Sequence[Item]) -> Iterator[bytes]:
        """`added` is what the event added to the model's history."""
        rows = [] if self._ordinal else [self._meta(record.time)]
        for item in added:
            rows += self._item_rows(item)
        rows += self._event_rows(record.event)
        for kind, payload in rows:
            row = {"timestamp": record.time, "ordinal": self._ordinal, "type": kind, "payload": payload}
            yield orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
            self._ordinal += 1

    def _meta(self, time: str | None) -> _Row:
        root = self._opening.session_id
        meta: Json = {"session_id": root, "id": self._thread, "timestamp": time, "cwd": self._opening.cwd}
        meta |= {"originator": "turnflow", "cli_version": CODEX_VERSION, "history_mode": "paginated"}
        if self._spawned is None:
            return "session_meta", meta | {"source": "exec"}
        source = {"subagent": {"thread_spawn": {"parent_thread_id": root, "depth": 1}}}
        return "session_meta", meta | {
            "source": source,
            "parent_thread_id": root,
            "thread_source": "subagent",
        }

    def _item_rows(self, item: Item) -> Iterator[_Row]:
        payload = response_item(item, freeform_patches=True)
        about: Json = {"turn_id": self._turn}
        kind = item.kind if isinstance(item, Message) else None
        if kind == "user":
            about |= {
                "content_item_kinds": ["user.text"],
                "content_item_metadata": [{"provenance": {"type": "user"}}],
            }
        elif kind == "context" or isinstance(item, HookPrompt):
            parts = len(payload["content"])
            about["content_item_kinds"] = ["hooks.additional_context" if kind else "unknown"] * parts
            about["content_item_metadata"] = [{"provenance": {"type": "harness", "hook": True}}] * parts
        if isinstance(item, Message) and kind == "assistant":
            yield self._completed("AgentMessage", content=[{"type": "Text", "text": item.text}])
        yield "response_item", payload | {"internal_chat_message_metadata_passthrough": about}
        if isinstance(item, Message) and kind == "user":
            yield self._completed("UserMessage", content=[{"type": "text", "text": item.text}])
        elif isinstance(item, HookPrompt):
            fragments = [{"text": block.reason, "hookRunId": block.hook} for block in item.blocks]
            yield self._completed("HookPrompt", fragments=fragments)

    def _event_rows(self, event: e.Event) -> Iterator[_Row]:
        match event:
            case e.SessionOpened():
                self._opening = event
            case e.TurnStarted():
                self._turn, self._last_message = event.turn_id, None
                opening = self._opening
                # Codex attributes every turn but a manual compaction.
                attribution = {"turn_attribution": {"turn_id": self._turn, "turn_trigger": "exec"}}
                yield self._turn_event(
                    "task_started", **({} if event.started_by == "command" else attribution)
                )
                context = {"cwd": opening.cwd, "approval_policy": opening.settings.approval_policy}
                yield "turn_context", {"turn_id": self._turn, **context, "model": opening.model}
            case e.ModelResponded():
                self._last_message = event.text
                yield from self._usage_rows(event.usage, event.response_id)
            case e.SummaryReceived():
                self._summary_id = event.response_id
                yield from self._usage_rows(event.usage, event.response_id)
            case e.HistoryCompacted():
                yield "compacted", {"message": event.summary, "compaction_response_id": self._summary_id}
            case e.TurnCompleted():
                yield self._turn_event("task_complete", last_agent_message=self._last_message)
            case e.TurnFailed():
                yield self._turn_event(
                    "task_complete", last_agent_message=None, error={"message": event.error}
                )
            case e.TurnInterrupted():
                yield self._turn_event("turn_aborted", reason="interrupted")

    def _usage_rows(self, usage: Usage | None, response_id: str | None) -> Iterator[_Row]:
        if usage is None:
            return
        total = self._total
        self._total = Usage(
            total.input + usage.input, total.cached + usage.cached, total.output + usage.output
        )
        ids = {"thread_id": self._thread, "turn_id": self._turn, "response_id": response_id}
        yield "token_usage_record", {**ids, "model": self._opening.model, "usage": codex_usage(usage)}
        info = {"total_token_usage": codex_usage(self._total), "last_token_usage": codex_usage(usage)}
        yield "event_msg", {"type": "token_count", "info": info}

    def _turn_event(self, kind: str, **fields: Any) -> _Row:
        return "event_msg", {"type": kind, "turn_id": self._turn, **fields}

    def _completed(self, kind: str, **fields: Any) -> _Row:
        return self._turn_event("item_completed", thread_id=self._thread, item={"type": kind, **fields})
