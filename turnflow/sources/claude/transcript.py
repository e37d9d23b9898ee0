"""Reads a Claude Code transcript, in the order of the file: its parent links branch and restart."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.claude.attachments import TranscriptAttachments
from turnflow.sources.claude.calls import INTERRUPTED, TranscriptCalls
from turnflow.sources.claude.origins import REMINDER, REMINDER_END, origin_of
from turnflow.sources.claude.queue import Queue
from turnflow.sources.claude.responses import ResponseTokens
from turnflow.sources.claude.stops import FEEDBACK
from turnflow.sources.claude.turns import TranscriptTurns
from turnflow.sources.emitter import OpenResponse, SeenTurn
from turnflow.sources.problems import Problems
from turnflow.sources.reader import Reader
from turnflow.sources.recent import Recent
from turnflow.sources.rows import Row, blocks_in, mapping, required, string, text_of, texts

PASSED_OVER = {
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape", "cost-state"),
    *("agent-color", "agent-name", "agent-setting", "ai-title", "custom-title", "summary", "tag"),
    *("attribution-snapshot", "file-history-delta", "file-history-snapshot", "content-replacement"),
    *("atis-latch", "bridge-session", "mode", "permission-mode", "pr-link", "worktree-state"),
    *("call-started", "last-prompt", "progress", "tools-used"),
}
COMMAND = re.compile(r"(?:<command-message>[^<]*</command-message>\s*)?<command-name>([^<]*)<")
COMMAND_OUTPUT = ("<local-command-", "<bash-stdout>", "<bash-stderr>")
PROMPT_STOPPED = "Operation stopped by hook:"
PROMPT_BLOCKED = "UserPromptSubmit operation blocked by hook:"
EDITOR_CONTEXT = ("<ide_opened_file>", "<ide_selection>")
TOKEN_LIMIT = "Output token limit hit"
SHELL_INPUT = "<bash-input>"
ORIGINAL_PROMPT = "\n\nOriginal prompt:"
CAP_VARIABLE = "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"
_COMMAND_TOOLS = ("Skill", "SlashCommand")
_MAX_HELD_EVENTS = 100
NO_CONTENT = "(no content)"
NO_ANSWERS: dict[str, e.NoAnswer] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refusal",
}


class TranscriptReader(Reader):
    def __init__(self, problems: Problems, unknown_types: Counter[str], *, keeps_whole_texts: bool) -> None:
        super().__init__(problems, unknown_types, keeps_whole_texts=keeps_whole_texts)
        self._turns = TranscriptTurns(self.emitter)
        self._calls = TranscriptCalls(self.emitter, keeps_responses=keeps_whole_texts)
        self._queue = Queue()
        self._rows = Recent()
        self._responses = Recent()
        self._tokens = ResponseTokens(self.emitter)
        self._attachments = TranscriptAttachments(self.emitter, self._turns, self._queue)
        self._may_go_on = False
        """The last row of the open response did not say that it was the last."""
        self._has_main_rows = False
        self._has_prompt_ids = False
        self._cut_off_line: int | None = None
        self._awaits_summary: Record | list[e.Event] | None = None
        """The compaction whose summary is to come in a row of its own."""

    def take(self, row: Row) -> None:
        kind = string(row.get("type"))
        handler = _HANDLERS.get(kind)
        if handler is None:
            if kind not in PASSED_OVER:
                self.count_unknown(kind or "(no type)")
        elif row.get("isSidechain") and self._has_main_rows:
            self.count_unknown("sidechain")  # 1.0 mixes a subagent's rows into its parent's file
        elif not ((uuid := string(row.get("uuid"))) and self._rows.repeats(uuid)):
            self._has_main_rows = self._has_main_rows or row.get("isSidechain") is False
            handler(self, row)

    def finish(self) -> None:
        self._turns.end()

    # Steps

    def _assistant(self, row: Row) -> None:
        emitter, message = self.emitter, required(row, "message", dict)
        if message.get("model") == "<synthetic>":
            self._synthetic(row, text_of(message.get("content")))
            return
        content = _content_of(message)
        calls = blocks_in(content, "tool_use")
        response = string(message.get("id") or row.get("requestId")) or None
        key = f"{row.get('sessionId')} {response}"
        step = self._step_of(row, response, key, has_calls=bool(calls))
        if counts := mapping(message.get("usage")):
            self._tokens.take(key, counts)
        if step:
            if (text := text_of(content)) and text != NO_CONTENT:
                step.text = text
            stop_reason = message.get("stop_reason")
            self._may_go_on = stop_reason is None
            step.no_answer = NO_ANSWERS.get(string(stop_reason))
            self._turns.awaits_call = stop_reason == "tool_use"
            if stop_reason == "max_tokens":
                self._cut_off_line = emitter.line
        if calls and emitter.turn:
            self._turns.put_off_end = None
            for block in calls:
                self._calls.open(emitter.turn, block)

    def _step_of(self, row: Row, response: str | None, key: str, *, has_calls: bool) -> OpenResponse | None:
        """None for a late row of an earlier response, which can only add its calls and its tokens."""
        step, turn = self.emitter.step, self.emitter.turn
        if response is None:  # Some proxies give no ids.
            is_answered = turn and any(call.id not in turn.open_calls for call in turn.last_calls)
            if step and not step.response_id and not is_answered and key in self._tokens:
                return step
            self._tokens.forget(key)
            return self._begin_step(row, None, key)
        if not self._tokens.is_late(key):
            return self._begin_step(row, response, key, is_copy=self._responses.repeats(key))
        if step and step.response_id == response:
            return step
        # A call needs a step, and its own belongs to a turn that is over.
        return self._begin_step(row, response, key) if has_calls and not (turn and turn.steps) else None

    def _begin_step(self, row: Row, response: str | None, key: str, *, is_copy: bool = False) -> OpenResponse:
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
        if turns.nudge and not (turn.causes or turn.last_calls):
            emitter.add_cause("nudge", *turns.nudge)
        turns.error = turns.nudge = self._cut_off_line = None
        earlier = emitter.step
        is_interleaved = self._may_go_on and (bool(turn.open_calls) or not turn.last_calls)
        step = emitter.begin_step(turn)
        if earlier and earlier.record and is_interleaved and len(emitter.ready) < _MAX_HELD_EVENTS:
            emitter.unsettled.append(earlier.record)
        step.response_id, step.model = response, string(row["message"].get("model")) or None
        self._tokens.begin(key, step)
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
        results = blocks_in(content, "tool_result")
        for result in results:
            if not self._calls.answer(result, row) and self.damaged:
                self.emitter.note_lost_call()
        parts = texts(content)
        if results:
            if parts and parts[-1].startswith(INTERRUPTED):
                self.emitter.end_turn(e.TurnInterrupted())
        elif not (len(parts) == len(content) and all(part.startswith(EDITOR_CONTEXT) for part in parts)):
            self._user_text(row, "\n".join(parts))

    def _user_text(self, row: Row, text: str) -> None:
        emitter, turns = self.emitter, self._turns
        turns.confirm_end()
        turn = emitter.turn
        if row.get("isCompactSummary"):
            self._take_summary(text)
        elif row.get("isMeta") or _is_reminder(row, text):
            self._meta(row, text)
        elif _is_interrupt_marker(row, text):
            emitter.end_turn(e.TurnInterrupted())
        elif text.startswith(PROMPT_STOPPED):
            if not _is_fresh(turn):
                turns.start(row, "user")
            turns.reject_prompt(text.removeprefix(PROMPT_STOPPED).strip())
        elif (origin := origin_of(row, text)) != "user":
            turns.wake(row, origin, text)
        elif (command := slash_command(text)) is not None:
            if turn and any(call.name in _COMMAND_TOOLS for call in turn.last_calls):
                return  # the model ran it
            # The row of /compact is written after the boundary, which has opened its turn.
            if not (command == turns.command == "/compact" and turn and turn.compacted and not turn.prompted):
                turns.start(row, "command")
            turns.command = command
            emitter.accept_prompt(text)
        elif not text.startswith(COMMAND_OUTPUT):
            turns.start(row, "command" if text.startswith(SHELL_INPUT) else "user")
            emitter.accept_prompt(text)

    def _meta(self, row: Row, text: str) -> None:
        emitter = self.emitter
        if text.startswith(FEEDBACK):
            emitter.finish_step()
            self._turns.stops.add_feedback(text, emitter.place, is_goal=bool(row.get("goalNotMet")))
        elif text.startswith(TOKEN_LIMIT):
            self._cut_off_line = self._cut_off_line or emitter.line
        else:
            self._turns.note_meta(row, text)
            emitter.add_host_text(text[:200].strip().partition("\n")[0], len(text))

    def _attachment(self, row: Row) -> None:
        self._attachments.take(row)

    def _queue_operation(self, row: Row) -> None:
        self._queue.apply(row, self.emitter.place)
        if row.get("operation") == "dequeue" and not self.emitter.in_session:
            self._turns.opened_at = self._turns.opened_at or string(row.get("timestamp"))

    def _compact(self) -> Record | list[e.Event]:
        if self.emitter.turn:
            record = self.emitter.compact("")
            self.emitter.unsettled.append(record)
            return record
        events: list[e.Event] = [e.HistoryCompacted()]
        self._turns.put_off(events)
        return events

    def _take_summary(self, summary: str) -> None:
        held, self._awaits_summary = self._awaits_summary or self._compact(), None
        unsettled, compacted = self.emitter.unsettled, e.HistoryCompacted(summary=summary)
        if isinstance(held, list):
            held[0] = compacted
        elif any(record is held for record in unsettled):
            held.event = compacted
            unsettled[:] = [record for record in unsettled if record is not held]

    # Claude Code's own rows

    def _system(self, row: Row) -> None:
        self._turns.confirm_end()
        turns, turn, text = self._turns, self.emitter.turn, string(row.get("content"))
        match row.get("subtype"):
            case "stop_hook_summary":
                self.emitter.finish_step()
                event = "SubagentStop" if turns.is_subagent else "Stop"
                self._attachments.tell_of_hook(turns.stops.take_summary(row, self.emitter.line, event))
            case "turn_duration" if turn and (turn.last_calls or (self._may_go_on and self.emitter.step)):
                turns.put_off_end = self.emitter.place
            case "turn_duration":
                turns.end(stated=True)
            case "scheduled_task_fire":
                turns.is_schedule_due = True
            case "compact_boundary":
                is_manual = mapping(row.get("compactMetadata")).get("trigger") == "manual"
                if is_manual and not (turn and turns.command == "/compact" and not turn.compacted):
                    turns.start(row, "command")
                    turns.command = "/compact"
                self._awaits_summary = self._compact()
            case _ if text.startswith(PROMPT_BLOCKED):
                turns.start(row, "user")
                turns.reject_prompt(text.removeprefix(PROMPT_BLOCKED).partition(ORIGINAL_PROMPT)[0].strip())
            case _ if CAP_VARIABLE in text and row.get("subtype") == "informational":
                turns.stops.overrule(text)


# Bound methods would make each reader a cycle, which keeps its rows until the next search for garbage.
_HANDLERS: dict[str, Callable[[TranscriptReader, Row], None]] = {
    "user": TranscriptReader._user,
    "assistant": TranscriptReader._assistant,
    "attachment": TranscriptReader._attachment,
    "system": TranscriptReader._system,
    "queue-operation": TranscriptReader._queue_operation,
}


def slash_command(text: str) -> str | None:
    """The name of the command, if the prompt is one."""
    found = COMMAND.match(text)
    return found[1] if found else None


def typed_prompt(text: str) -> str:
    """A slash command as the user typed it. Any other prompt stays as it is."""
    if (command := slash_command(text)) is None:
        return text
    return f"{command} {text.partition('<command-args>')[2].rpartition('</command-args>')[0]}".strip()


def _is_interrupt_marker(row: Row, text: str) -> bool:
    """Typed text is a plain string, or says where it came from."""
    is_typed = type(row["message"]["content"]) is str or "turnOrigin" in row or "promptSource" in row
    return text.startswith(INTERRUPTED) and text.endswith("]") and not is_typed


def _content_of(message: Row) -> str | list[Any]:
    return content if type(content := message.get("content")) is str else required(message, "content", list)


def _is_fresh(turn: SeenTurn | None) -> bool:
    return turn is not None and not turn.steps


def _is_reminder(row: Row, text: str) -> bool:
    """Whether the row holds nothing but context from Claude Code."""
    if not text.startswith(REMINDER) or "turnOrigin" in row:
        return False
    *reminders, rest = text.split(REMINDER_END)
    return not rest.strip() and all(each.lstrip().startswith(REMINDER) for each in reminders)
