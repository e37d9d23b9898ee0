"""Reads a Codex rollout: hands each record to the part that understands it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Block
from turnflow.sources.codex.calls import RolloutCalls
from turnflow.sources.codex.messages import RoleMessage
from turnflow.sources.codex.threads import RolloutThread, settings_with
from turnflow.sources.codex.turns import RolloutTurns
from turnflow.sources.codex.vocabulary import PASSED_OVER
from turnflow.sources.emitter import OpenResponse
from turnflow.sources.problems import Problems
from turnflow.sources.reader import Reader
from turnflow.sources.recent import Recent
from turnflow.sources.recognise import is_bare_header
from turnflow.sources.rows import MalformedRowError, Row, mapping, objects, required, string, text_of

_TOOL_ITEMS = ("CommandExecution", "FileChange", "McpToolCall", "CollabAgentToolCall")


class RolloutReader(Reader):
    def __init__(self, problems: Problems, unknown_types: Counter[str], *, keeps_whole_texts: bool) -> None:
        super().__init__(problems, unknown_types, keeps_whole_texts=keeps_whole_texts)
        self._calls = RolloutCalls(self.emitter)
        self._turn_ids = Recent()
        self._turns = RolloutTurns(self.emitter, RolloutThread.from_header({}), self._calls, self._turn_ids)
        self._ordinal = -1
        self._last_payload: Any = None
        self._has_input_events = False
        self._input_event_lost = False
        self._unclaimed: RoleMessage | None = None
        """A message in the user's role. Only the next record tells whether a person typed it."""
        self._handlers: dict[Any, Callable[[Row], object]] = {
            "session_meta": self._header,
            "turn_context": self._turn_context,
            "compacted": self._compacted,
            "token_usage_record": self._usage_record,
            "token_count": self._token_count,
            "message": self._message,
            "agent_message": self._agent_message,
            **dict.fromkeys(("reasoning", "image_generation_call"), self._model_item),
            "web_search_call": self._web_search,
            **dict.fromkeys(("function_call", "custom_tool_call", "local_shell_call"), self._call),
            "tool_search_call": self._tool_search,
            **dict.fromkeys(("function_call_output", "custom_tool_call_output"), self._output),
            "tool_search_output": self._output,
            **dict.fromkeys(("task_started", "turn_started"), self._start_turn),
            **dict.fromkeys(("task_complete", "turn_complete"), self._complete_turn),
            "turn_aborted": self._abort_turn,
            "user_message": self._user_message,
            "item_completed": self._item,
            "thread_goal_updated": self._goal,
            "thread_settings_applied": self._settings,
            "error": self._error,
            "entered_review_mode": self._enter_review,
            "exec_command_end": self._calls.note_command_end,
            "mcp_tool_call_end": self._calls.note_mcp_end,
            "sub_agent_activity": self._calls.note_activity,
            "collab_agent_spawn_end": self._calls.note_spawn_end,
        }

    def take(self, row: Row) -> None:
        if row.get("payload") is None:
            self._take_bare(row)
            return
        ordinal, kind, payload = (
            row.get("ordinal"),
            required(row, "type", str),
            required(row, "payload", dict),
        )
        if type(ordinal) is int:
            if ordinal <= self._ordinal and self._is_repeat(row, ordinal):
                return
            self._ordinal, self._last_payload = ordinal, payload
        if kind == "response_item" or kind == "event_msg":
            kind = required(payload, "type", str)
        if handler := self._handlers.get(kind):
            handler(payload)
        elif kind not in PASSED_OVER:
            self.count_unknown(kind if kind == row["type"] else f"{row['type']}/{kind}")

    def _take_bare(self, row: Row) -> None:
        kind = string(row.get("type")) or None
        if kind is None and "record_type" in row:
            return
        if kind is None and is_bare_header(row):
            self._header(row)
        elif kind in ("response_item", "event_msg", "session_meta"):
            raise MalformedRowError("payload is missing")
        elif handler := self._handlers.get(kind):
            handler(row)
        elif kind not in PASSED_OVER:
            self.count_unknown(kind or "(no type)")

    def _is_repeat(self, row: Row, ordinal: int) -> bool:
        """A record with a used ordinal is left out only if it is the last one over again."""
        if row["type"] == "session_meta":
            return False
        is_repeat = ordinal == self._ordinal and bool(row["payload"] == self._last_payload)
        outcome = "is a copy of the one before and was passed over" if is_repeat else "was read all the same"
        self.problems.add(self.emitter.line, f"ordinal {ordinal} is repeated; the record {outcome}")
        return is_repeat

    def lose_line(self) -> None:
        super().lose_line()
        self._turns.steps.lost_line = True
        self._input_event_lost = self._unclaimed is not None

    def finish(self) -> None:
        self._resolve()
        self._turns.leave()

    # Threads and turns

    def _header(self, meta: Row) -> None:
        thread = RolloutThread.from_header(meta)
        if self.emitter.in_session and self._turns.thread.absorbs(thread):
            return
        self.finish()
        self.emitter.open_session(thread.opening)
        self._turns = RolloutTurns(self.emitter, thread, self._calls, self._turn_ids)
        self._has_input_events = False
        self._calls.runs_are_recorded = False

    def _turn_context(self, context: Row) -> None:
        steps = self._turns.steps
        steps.sealed, steps.model = True, string(context.get("model")) or steps.model
        if self.damaged and self.emitter.turn is None and "turn_id" in context:
            self._turns.start(context)  # in place of a lost `task_started`
        if self.emitter.unsettled and type(self.emitter.unsettled[0].event) is e.SessionOpened:
            settings = settings_with(context.get("approval_policy"))
            cwd = self._turns.thread.opening.cwd or string(context.get("cwd"))
            self.emitter.amend(
                e.SessionOpened, cwd=cwd, model=string(context.get("model")), settings=settings
            )

    def _start_turn(self, event: Row) -> None:
        self._resolve()
        self._turns.start(event)

    def _complete_turn(self, event: Row) -> None:
        self._resolve()
        self._turns.complete(event)

    def _abort_turn(self, event: Row) -> None:
        self._resolve()
        self._turns.abort(event)

    def _enter_review(self, event: Row) -> None:
        self._turns.started_by("command")

    def _goal(self, event: Row) -> None:
        self._turns.objective = string(mapping(event.get("goal")).get("objective")) or None

    def _settings(self, event: Row) -> None:
        tier = string(mapping(event.get("thread_settings")).get("service_tier"))
        self._turns.steps.tier = None if tier in ("", "default") else tier

    def _error(self, event: Row) -> None:
        self._turns.error = string(event.get("message")) or None

    def _compacted(self, compacted: Row) -> None:
        self._resolve()
        self._turns.steps.take_summary(compacted)
        if self.emitter.turn:
            self.emitter.compact(string(compacted.get("message")))

    # Input

    def _message(self, item: Row) -> None:
        role = required(item, "role", str)
        if role == "assistant":
            step = self._model_item(item)
            step.text = text_of(item.get("content")) or step.text
            self._turns.steps.answered |= item.get("phase") != "commentary"
            step.no_answer = None if self._turns.steps.answered else "commentary"
            return
        message = RoleMessage.from_item(item, self.emitter.place)
        if not self._turns.has_begun and (role != "user" or message.is_injected):
            return
        self._resolve()
        if role == "user":
            self._unclaimed, self._input_event_lost = message, False
        else:
            self._turns.take_developer(message)

    def _user_message(self, event: Row) -> None:
        self._user_input(string(event.get("message")))

    def _user_input(self, text: str) -> None:
        self._has_input_events = True
        if self._unclaimed and self._unclaimed.is_injected and text.strip() not in self._unclaimed.text:
            self._resolve()
        self._unclaimed = None
        self._turns.prompt(text)

    def _resolve(self, *, is_answered: bool = False) -> None:
        """No input event followed the message. The oldest files have none, nor has a subagent's copy."""
        message, self._unclaimed = self._unclaimed, None
        if message is None:
            return
        turns, turn = self._turns, self.emitter.turn
        if message.is_injected:
            turns.take_injected(message)
            return
        awaits_prompt = bool(turn and not turn.prompted and not turn.steps)
        # Before the first turn, only a reply tells a prompt from context.
        is_bare = not turns.marked and not self._has_input_events and (is_answered or turns.has_begun)
        if is_bare or awaits_prompt or self._input_event_lost or "user.text" in message.labels:
            turns.prompt(message.text, inferred=True, at=message.place)

    def _agent_message(self, item: Row) -> None:
        if "author" in item:  # the event of the same name is a display copy of the model's answer
            self._resolve()
            self._turns.mail(string(item["author"]), text_of(item.get("content")), self.emitter.place)

    def _item(self, event: Row) -> None:
        item = required(event, "item", dict)
        kind = required(item, "type", str)
        if kind in _TOOL_ITEMS:
            self._calls.note_item(item)
        elif kind == "UserMessage":
            self._calls.runs_are_recorded = True
            self._user_input(text_of(item.get("content")))
        elif kind == "HookPrompt":
            self._hook_prompt(item)
        elif kind == "SubAgentActivity":
            self._calls.note_activity(item)
        elif kind == "Plan":
            self._turns.planned = True
            if step := self.emitter.step:
                step.text, step.no_answer = step.text or string(item.get("text")) or None, None
        elif kind == "EnteredReviewMode":
            self._turns.started_by("command")

    def _hook_prompt(self, item: Row) -> None:
        """It repeats the message before it, and so can stand in for a lost one."""
        if self._unclaimed:
            self._resolve()
        elif self.damaged and self.emitter.turn and not self.emitter.turn.causes:
            blocks = [
                Block(hook=string(part.get("hookRunId")), reason=string(part.get("text")))
                for part in objects(item.get("fragments"))
            ]
            self.emitter.block_stop(blocks, self.emitter.place)

    # Steps and calls

    def _model_item(self, item: Row) -> OpenResponse:
        if self._unclaimed:
            self._resolve(is_answered=True)
        turns, step = self._turns, self.emitter.step
        turns.error = None
        if step is None or turns.steps.sealed:
            return turns.steps.begin(self.emitter.turn or turns.current())
        return step

    def _web_search(self, item: Row) -> None:
        self._model_item(item).has_searched = True

    def _call(self, item: Row) -> None:
        self._model_item(item)
        self._calls.open(self.emitter.turn or self._turns.current(), item)

    def _tool_search(self, item: Row) -> None:
        if item.get("execution") == "server":
            self._model_item(item)
        else:
            self._call(item)

    def _output(self, item: Row) -> None:
        if item.get("name") == "exec" and not text_of(item.get("output")).startswith("Script "):
            return  # A script's `notify()` adds an output that is not its result.
        steps = self._turns.steps
        if call := self.emitter.answer_call(string(item.get("call_id"))):
            steps.sealed = not steps.usage_came_first
            self._calls.answer(call, item.get("output"), notes_processes=self.has_hook_runs)
        elif item.get("name") == "goal_objective":
            self._turns.objective = text_of(item.get("output"))
        elif self.damaged and "call_id" in item and self.emitter.turn:
            steps.take_stray_output(self.emitter.turn)

    def _usage_record(self, record: Row) -> None:
        if self._unclaimed:
            self._resolve(is_answered=True)
        if turn := self.emitter.turn:
            self._turns.steps.take_record(turn, record)

    def _token_count(self, event: Row) -> None:
        turns = self._turns
        usage = turns.steps.new_usage(mapping(event.get("info")) or None, marks_turns=turns.marked)
        if usage is None:
            return
        if self._unclaimed:
            self._resolve(is_answered=True)
        if turn := self.emitter.turn:
            turns.steps.take_count(turn, usage, marks_turns=turns.marked)
