"""Reads a Claude Code transcript, in the order of the file: its parent links branch and restart."""

import re
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Usage
from turnflow.sources.claude.calls import INTERRUPTED, TranscriptCalls
from turnflow.sources.claude.failures import failed_run
from turnflow.sources.claude.queue import NOTICES, Queue
from turnflow.sources.claude.stops import FEEDBACK
from turnflow.sources.claude.turns import TranscriptTurns
from turnflow.sources.emitter import OpenResponse, SeenTurn
from turnflow.sources.problems import Problems
from turnflow.sources.reader import Reader
from turnflow.sources.recent import Recent
from turnflow.sources.rows import Row, count, mapping, objects, required, string, text_of, texts

_PASSED_OVER = {
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape", "cost-state"),
    *("agent-color", "agent-name", "agent-setting", "ai-title", "custom-title", "summary", "tag"),
    *("attribution-snapshot", "file-history-delta", "file-history-snapshot", "content-replacement"),
    *("atis-latch", "bridge-session", "mode", "permission-mode", "pr-link", "worktree-state"),
    *("call-started", "last-prompt", "progress", "tools-used"),
}
_COMMAND = re.compile(r"(?:<command-message>[^<]*</command-message>\s*)?<command-name>([^<]*)<")
_COMMAND_OUTPUT = ("<local-command-", "<bash-stdout>", "<bash-stderr>")
_PROMPT_STOPPED = "Operation stopped by hook:"
_PROMPT_BLOCKED = "UserPromptSubmit operation blocked by hook:"
_EDITOR_CONTEXT = ("<ide_opened_file>", "<ide_selection>")
_COMMAND_TOOLS = ("Skill", "SlashCommand")
_INTERLEAVED_RESPONSES = 4


class TranscriptReader(Reader):
    def __init__(self, problems: Problems, unknown_types: Counter[str], *, keeps_whole_texts: bool) -> None:
        super().__init__(problems, unknown_types, keeps_whole_texts=keeps_whole_texts)
        self._turns = TranscriptTurns(self.emitter)
        self._calls = TranscriptCalls(self.emitter)
        self._queue = Queue()
        self._rows = Recent()
        self._responses = Recent()
        self._latest_responses: deque[str] = deque(maxlen=_INTERLEAVED_RESPONSES)
        self._has_main_rows = False
        self._has_prompt_ids = False
        self._cut_off_line: int | None = None
        self._awaits_summary = False
        self._handlers: dict[Any, Callable[[Row], None]] = {
            "user": self._user,
            "assistant": self._assistant,
            "attachment": self._attachment,
            "system": self._system,
            "queue-operation": self._queue_operation,
        }

    def take(self, row: Row) -> None:
        kind = string(row.get("type"))
        handler = self._handlers.get(kind)
        if handler is None:
            if kind not in _PASSED_OVER:
                self.count_unknown(kind or "(no type)")
        elif row.get("isSidechain") and self._has_main_rows:
            self.count_unknown("sidechain")  # 1.0 mixes a subagent's rows into its parent's file
        elif not ((uuid := string(row.get("uuid"))) and self._rows.repeats(uuid)):
            self._has_main_rows = self._has_main_rows or row.get("isSidechain") is False
            handler(row)

    def finish(self) -> None:
        self._turns.end()

    # Steps

    def _assistant(self, row: Row) -> None:
        emitter, message = self.emitter, required(row, "message", dict)
        if message.get("model") == "<synthetic>":
            self._synthetic(row, text_of(message.get("content")))
            return
        step = self._step_of(row, string(message.get("id") or row.get("requestId")) or None)
        content = _content_of(message)
        if step:
            if counts := mapping(message.get("usage")):
                step.usage = _usage(counts)
            if text := text_of(content):
                step.text = text
            if message.get("stop_reason") == "max_tokens":
                self._cut_off_line = emitter.line
        if emitter.turn and emitter.turn.steps:
            for block in objects(content):
                if block.get("type") == "tool_use":
                    self._calls.open(emitter.turn, block)

    def _step_of(self, row: Row, response: str | None) -> OpenResponse | None:
        """None for a late row of an earlier response, which can only add its calls."""
        step, turn = self.emitter.step, self.emitter.turn
        if response is None:  # some proxies give no ids
            is_answered = turn and any(call.id not in turn.open_calls for call in turn.last_calls)
            return step if step and not step.response_id and not is_answered else self._begin_step(row, None)
        if step and step.response_id == response:
            return step
        key = f"{row.get('sessionId')} {response}"
        if key in self._latest_responses:
            return None
        self._latest_responses.append(key)
        return self._begin_step(row, response, is_copy=self._responses.repeats(key))

    def _begin_step(self, row: Row, response: str | None, *, is_copy: bool = False) -> OpenResponse:
        emitter, turns = self.emitter, self._turns
        turn = turns.current(row)
        if not turn.steps:
            turns.note_first_step(row, is_copy=is_copy)
        if self._cut_off_line and turn.steps:
            emitter.add_cause("max_tokens", self._cut_off_line)
        while self._queue.taken:
            text, place = self._queue.taken.popleft()
            if not self._has_prompt_ids and turn.steps:
                emitter.accept_prompt(text, inferred=True, at=place)
        turns.stops.confirm(emitter)
        turns.error = self._cut_off_line = None
        step = emitter.begin_step(turn)
        step.response_id, step.model = response, string(row["message"].get("model")) or None
        emitter.tell_continuation(step)
        return step

    def _synthetic(self, row: Row, text: str) -> None:
        if row.get("isApiErrorMessage"):
            self._turns.error = text
            if row.get("apiError") == "max_output_tokens":
                self._cut_off_line = self._cut_off_line or self.emitter.line

    # Rows in the user's role

    def _user(self, row: Row) -> None:
        content = _content_of(required(row, "message", dict))
        self._has_prompt_ids = self._has_prompt_ids or "promptId" in row
        results = [block for block in objects(content) if block.get("type") == "tool_result"]
        for result in results:
            if not self._calls.answer(result, row) and self.damaged:
                self.emitter.note_lost_call()
        parts = texts(content)
        if results:
            if parts and parts[-1].startswith(INTERRUPTED):
                self.emitter.end_turn(e.TurnInterrupted())
        elif not (len(parts) == len(content) and all(part.startswith(_EDITOR_CONTEXT) for part in parts)):
            self._user_text(row, "\n".join(parts))

    def _user_text(self, row: Row, text: str) -> None:
        emitter, turns, turn = self.emitter, self._turns, self.emitter.turn
        if row.get("isCompactSummary"):
            if not self._awaits_summary:
                self._compact(text)
            self._awaits_summary = False
        elif row.get("isMeta"):
            self._meta(row, text)
        elif _is_interrupt_marker(row, text):
            emitter.end_turn(e.TurnInterrupted())
        elif text.startswith(_PROMPT_STOPPED):
            if not _is_fresh(turn):
                turns.start(row, "user")
            turns.reject_prompt(text.removeprefix(_PROMPT_STOPPED).strip())
        elif text.startswith(NOTICES) or row.get("turnOrigin") == "task_notification":
            if not (turn and _is_fresh(turn) and turn.started_by == "task_notification"):
                turns.start(row, "task_notification")
            emitter.emit(e.MailDelivered(text=text))
        elif (command := slash_command(text)) is not None:
            if turn and any(call.name in _COMMAND_TOOLS for call in turn.last_calls):
                return  # the model ran it
            # The row of /compact is written after the boundary, which has opened its turn.
            if not (command == turns.command == "/compact" and turn and turn.compacted and not turn.prompted):
                turns.start(row, "command")
            turns.command = command
            emitter.accept_prompt(text)
        elif not text.startswith(_COMMAND_OUTPUT):
            turns.start(row, "command" if text.startswith("<bash-input>") else "user")
            emitter.accept_prompt(text)

    def _meta(self, row: Row, text: str) -> None:
        emitter = self.emitter
        if text.startswith(FEEDBACK):
            emitter.finish_step()
            self._turns.stops.add_feedback(text, emitter.place, is_goal=bool(row.get("goalNotMet")))
        elif text.startswith("Output token limit hit"):
            self._cut_off_line = self._cut_off_line or emitter.line
        else:
            self._turns.note_meta(row, text)

    def _queue_operation(self, row: Row) -> None:
        self._queue.apply(row, self.emitter.place)
        if row.get("operation") == "dequeue" and not self.emitter.in_session:
            self._turns.opened_at = self._turns.opened_at or string(row.get("timestamp"))

    def _compact(self, summary: str) -> None:
        if self.emitter.turn:
            self.emitter.compact(summary)
        else:
            self._turns.put_off(e.HistoryCompacted(summary=summary))

    # Claude Code's own rows

    def _system(self, row: Row) -> None:
        turns, turn, text = self._turns, self.emitter.turn, string(row.get("content"))
        match row.get("subtype"):
            case "stop_hook_summary":
                self.emitter.finish_step()
                turns.stops.take_summary(row)
            case "turn_duration":
                turns.end(stated=True)
            case "compact_boundary":
                is_manual = mapping(row.get("compactMetadata")).get("trigger") == "manual"
                if is_manual and not (turn and turns.command == "/compact" and not turn.compacted):
                    turns.start(row, "command")
                    turns.command = "/compact"
                self._compact("")
                self._awaits_summary = True
            case _ if text.startswith(_PROMPT_BLOCKED):
                turns.start(row, "user")
                turns.reject_prompt(
                    text.removeprefix(_PROMPT_BLOCKED).partition("\n\nOriginal prompt:")[0].strip()
                )
            case _ if "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP" in text and row.get("subtype") == "informational":
                turns.stops.overrule(text)

    def _attachment(self, row: Row) -> None:
        attachment, emitter, stops = required(row, "attachment", dict), self.emitter, self._turns.stops
        is_stop = string(attachment.get("hookEvent")) in ("Stop", "SubagentStop")
        match required(attachment, "type", str):
            case "queued_command":
                self._queued(attachment)
            case "hook_additional_context":
                content = attachment.get("content")
                for text in map(string, content if type(content) is list else [content]):
                    if is_stop:
                        stops.add_context(text, emitter.place)
                    else:
                        self._add_context(attachment, text)
            case "hook_blocking_error" if is_stop:
                stops.name_hook(mapping(attachment.get("blockingError")))
            case "hook_blocking_error":
                error = mapping(attachment.get("blockingError"))
                self._add_context(
                    attachment, string(error.get("blockingError")), string(error.get("command"))
                )
            case "hook_non_blocking_error" | "hook_cancelled":
                for event in failed_run(attachment, emitter.line):
                    self._tell_of_hook(attachment, event)
            case "hook_stopped_continuation":
                text = string(attachment.get("message"))
                stops.ending = e.TurnCompleted(
                    reason="hook_stopped" if is_stop else "tool_hook_stopped", text=text
                )
            case "goal_status" if attachment.get("met") is False and not attachment.get("sentinel"):
                stops.note_unmet_goal(attachment, emitter.place)
            case "async_hook_response":
                said = mapping(mapping(attachment.get("response")).get("hookSpecificOutput"))
                if emitter.turn and (text := string(said.get("additionalContext"))):
                    emitter.add_cause("async_hook", emitter.line, text)
                    emitter.emit(e.ContextAdded(text=text))

    def _add_context(self, attachment: Row, text: str, hook: str = "") -> None:
        call = string(attachment.get("toolUseID")) if "ToolUse" in string(attachment.get("hookEvent")) else ""
        self._tell_of_hook(attachment, e.ContextAdded(text=text, hook=hook or None, call=call or None))

    def _tell_of_hook(self, attachment: Row, event: e.Event) -> None:
        turn, is_start = self.emitter.turn, attachment.get("hookEvent") == "SessionStart"
        if turn is None or (is_start and turn.steps and not turn.last_calls):
            self._turns.put_off(event)
        else:
            self.emitter.emit(event)

    def _queued(self, attachment: Row) -> None:
        emitter, text = self.emitter, text_of(attachment.get("prompt"))
        self._queue.taken.clear()
        if emitter.turn is None:
            return
        if attachment.get("commandMode") == "task-notification" or text.startswith(NOTICES):
            if not emitter.turn.last_calls:
                emitter.add_cause("subagent", emitter.line, text)
            emitter.emit(e.MailDelivered(text=text))
        else:
            emitter.accept_prompt(text)


def slash_command(text: str) -> str | None:
    """The name of the command, if the prompt is one."""
    found = _COMMAND.match(text)
    return found[1] if found else None


def _is_interrupt_marker(row: Row, text: str) -> bool:
    """Typed text is a plain string, or says where it came from."""
    is_typed = type(row["message"]["content"]) is str or "turnOrigin" in row or "promptSource" in row
    return text.startswith(INTERRUPTED) and text.endswith("]") and not is_typed


def _content_of(message: Row) -> str | list[Any]:
    return content if type(content := message.get("content")) is str else required(message, "content", list)


def _is_fresh(turn: SeenTurn | None) -> bool:
    return turn is not None and not turn.steps


def _usage(counts: Row) -> Usage:
    """Claude Code's `input_tokens` leaves out what was read from the cache or written to it."""
    cached = count(counts.get("cache_read_input_tokens"))
    written, fresh = count(counts.get("cache_creation_input_tokens")), count(counts.get("input_tokens"))
    return Usage(fresh + written + cached, cached, count(counts.get("output_tokens")), written)
