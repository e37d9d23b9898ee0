"""Reads what `claude -p --output-format stream-json` prints.

A turn runs from an `init` row to a `result` row. While a background task runs, results are put off, and
come in order after the turns that the task has started.
"""

from collections import Counter, deque
from typing import NamedTuple

from attrs import astuple, evolve

from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.values import StartedBy, Usage
from turnflow.sources.problems import Problems
from turnflow.sources.rows import Row, required, string
from turnflow.sources.streams.claude_agent import StreamAgent
from turnflow.sources.streams.claude_rows import hook_attachment, limit_attachment, stated_ending, total_in
from turnflow.sources.streams.claude_subagents import StreamSubagents
from turnflow.sources.streams.holding import HoldingReader
from turnflow.sources.streams.tokens import beyond

PASSED_OVER = {
    *("control_request", "control_response", "control_cancel_request", "keep_alive", "auth_status"),
    *("rate_limit_event", "tool_progress", "tool_use_summary", "prompt_suggestion", "command_lifecycle"),
}
_MAX_AWAITED_RESULTS = 1000


class _EndedTurn(NamedTuple):
    ending: Record
    counted: Usage
    """The tokens that its steps have shown."""


class ClaudeStreamReader(HoldingReader):
    def __init__(self, problems: Problems, unknown_types: Counter[str], *, keeps_whole_texts: bool) -> None:
        super().__init__(problems, unknown_types, keeps_whole_texts=keeps_whole_texts)
        self._main = StreamAgent(problems, unknown_types, {"isSidechain": False})
        self.emitter = self._main.emitter
        self._subagents = StreamSubagents(self._main, unknown_types)
        self._init: Row | None = None
        """The row that announced a turn of which nothing has come yet."""
        self._has_init = False
        self._session_id: str | None = None
        self._has_tasks = False
        self._is_notified = False
        """A task has ended since the model was last given a result."""
        self._counted = Usage()
        self._awaiting_result: deque[_EndedTurn] = deque(maxlen=_MAX_AWAITED_RESULTS)
        self._reviewed = 0

    def take(self, row: Row) -> None:
        self._reviewed = len(self.emitter.ready)
        self._main.facts.setdefault("sessionId", row.get("session_id"))
        try:
            self._take(row, string(row.get("type")))
        finally:
            self._review()

    def lose_line(self) -> None:
        self._main.lose_line()

    def finish(self) -> None:
        self._reviewed = len(self.emitter.ready)
        self._end_run()

    def _take(self, row: Row, kind: str) -> None:
        if kind not in ("system", "assistant", "user", "stream_event", "result"):
            if kind not in PASSED_OVER:
                self.count_unknown(kind or "(no type)")
        elif call := string(row.get("parent_tool_use_id")):
            self._enter_session(row)
            self._subagents.take(call, row)
        elif kind == "result":
            self._take_result(row)
        elif kind == "system":
            self._take_system(row)
        else:
            if kind == "assistant" and self.emitter.turn is None and self._has_init:
                self._start_turn(row)
            self._is_notified &= "tool_use_result" not in row
            self._main.take_streamed(self._subagents.without_reports(row))

    def _take_system(self, row: Row) -> None:
        match row.get("subtype"):
            case "init":
                self._announce_turn(row)
            case "hook_response":
                self._main.attach(hook_attachment(row), row)
            case "task_started" | "task_notification":
                self._has_tasks = True
                self._is_notified |= row["subtype"] == "task_notification"
                self._enter_session(row)
                self._subagents.note_task(row)
            case _:
                self._main.take_streamed(row)

    def _announce_turn(self, init: Row) -> None:
        session, turn = required(init, "session_id", str), self.emitter.turn
        is_idle = turn is None or (turn.steps and not turn.last_calls)
        if session == self._main.facts.get("sessionId") and self._has_tasks and is_idle:
            self._main.finish()
        else:
            self._end_run()
        self._review()
        self._init, self._has_init = init, True
        self._main.facts |= {
            "sessionId": session,
            "cwd": init.get("cwd"),
            "version": init.get("claude_code_version"),
            "permissionMode": init.get("permissionMode"),
        }

    def _enter_session(self, row: Row) -> None:
        """A session opens with its first turn, and a subagent can only be told within one."""
        if self._session_id != string(self._main.facts.get("sessionId")):
            self._start_turn(row)

    def _start_turn(self, row: Row, started_by: StartedBy = "user") -> None:
        is_woken = started_by == "user" and self._is_notified and self.emitter.in_session
        self._main.start_turn(row | (self._init or {}), "task_notification" if is_woken else started_by)

    def _end_run(self) -> None:
        """The program has gone, so a turn that has no result will get none."""
        if self._init:
            self._start_turn(self._init)
        self._subagents.finish()
        self.emitter.end_turn(e.TurnAbandoned(), inferred=True)
        self._review()
        while self._awaiting_result:
            self.let_go(self._awaiting_result.popleft().ending)
        self._has_tasks = self._is_notified = False

    def _take_result(self, result: Row) -> None:
        total = total_in(result)
        if not self._awaiting_result:
            if self._init:
                self._start_turn(result, "command" if "local_command" in result else "user")
            self._main.attach(limit_attachment(result), result)
            self._main.end_turn(result)
            self._review()
        if self._awaiting_result:
            record, counted = self._awaiting_result.popleft()
            if self.is_held(record) and isinstance(record.event, e.TurnEnded):
                rest = beyond(total, counted)
                record.event = evolve(
                    stated_ending(result, record.event), usage=rest if any(astuple(rest)) else None
                )
                record.inferred = False
            self.let_go(record)

    def _review(self) -> None:
        """Follows the main agent's turns in what has been emitted since the last look."""
        ready = self.emitter.ready
        for record in ready[self._reviewed :]:
            if (event := record.event).agent is not None:
                continue
            if isinstance(event, e.SessionOpened):
                self._session_id = event.session_id
                record.event = evolve(event, program="claude-code-stream")
            elif isinstance(event, e.TurnStarted):
                self._init, self._is_notified, self._counted = None, False, Usage()
            elif isinstance(event, e.ModelResponded) and event.usage:
                self._counted += event.usage
            elif isinstance(event, e.TurnEnded):
                self._awaiting_result.append(_EndedTurn(record, self._counted))
                self.hold(record)
        self._reviewed = len(ready)
