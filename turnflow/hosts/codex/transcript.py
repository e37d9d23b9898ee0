"""The file behind `transcript_path`: one agent's events in the format of a Codex 0.177 rollout."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from turnflow.hosts.codex.items import CallItems
from turnflow.hosts.codex.mcp import split_name
from turnflow.hosts.codex.policy import CONTEXT_WINDOW
from turnflow.hosts.codex.stdin import codex_usage
from turnflow.hosts.codex.tools import is_mcp
from turnflow.hosts.codex.wire import Json, response_item
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import HookPrompt, Item, Message
from turnflow.lifecycle.values import Call, Usage

CODEX_VERSION = "0.177.4"
_Row = tuple[str, Json]
_AFTER_A_STEP = (
    *(e.InputTaken, e.TurnContinued, e.StopRequested, e.CompactionStarted, e.HistoryCompacted),
    *(e.ModelResponded, e.PromptAccepted, e.StopBlocked, e.TurnEnded),
)
_SUBAGENT_NAMESPACE = "multi_agent_v1"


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
        self._call_items = CallItems(self._thread)
        self._uncounted: Usage | None = None
        """The usage of the last step. Codex counts it only when the step's calls have ended."""

    def lines(self, record: e.Record, added: Sequence[Item]) -> Iterator[bytes]:
        """`added` is what the event added to the model's history."""
        rows = [] if self._ordinal else [self._meta(record.time)]
        if isinstance(record.event, e.CallEvent):
            items = self._call_items.after(record.event, self._opening.cwd)
            rows += (self._completed(item.pop("type"), **item) for item in items)
        elif isinstance(record.event, _AFTER_A_STEP):
            rows += self._count_rows()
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
        if isinstance(item, Call) and is_mcp(item.name):
            payload["namespace"], payload["name"] = split_name(item.name)
        elif isinstance(item, Call) and item.route == "subagents":
            payload["namespace"] = _SUBAGENT_NAMESPACE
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
                    "task_started",
                    model_context_window=self._usable_window,
                    **({} if event.started_by == "command" else attribution),
                )
                context: Json = {"cwd": opening.cwd, "approval_policy": opening.settings.approval_policy}
                context["sandbox_policy"] = {"type": opening.settings.sandbox}
                yield "turn_context", {"turn_id": self._turn, **context, "model": opening.model}
            case e.ModelResponded():
                self._last_message = event.text
                yield from self._usage_rows(event.usage, event.response_id)
            case e.SummaryReceived():
                self._summary_id = event.response_id
                yield from self._usage_rows(event.usage, event.response_id)
            case e.HistoryCompacted():
                yield "compacted", {"message": event.summary, "compaction_response_id": self._summary_id}
                yield self._completed("ContextCompaction")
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
        self._total, self._uncounted = self._total + usage, usage
        ids = {"thread_id": self._thread, "turn_id": self._turn, "response_id": response_id}
        yield "token_usage_record", {**ids, "model": self._opening.model, "usage": codex_usage(usage)}

    def _count_rows(self) -> Iterator[_Row]:
        usage, self._uncounted = self._uncounted, None
        if usage:
            info = {"total_token_usage": codex_usage(self._total), "last_token_usage": codex_usage(usage)}
            yield (
                "event_msg",
                {"type": "token_count", "info": {**info, "model_context_window": self._usable_window}},
            )

    @property
    def _usable_window(self) -> int:
        """Codex reports 95% of the model's window."""
        return (self._opening.settings.context_window or CONTEXT_WINDOW) * 95 // 100

    def _turn_event(self, kind: str, **fields: Any) -> _Row:
        return "event_msg", {"type": kind, "turn_id": self._turn, **fields}

    def _completed(self, kind: str, **fields: Any) -> _Row:
        return self._turn_event("item_completed", thread_id=self._thread, item={"type": kind, **fields})
