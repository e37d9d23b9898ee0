"""The subagents whose rows are mixed into Claude Code's stream, each marked with the call that started it."""

from collections import Counter

from attrs import define, evolve

from turnflow.lifecycle import events as e
from turnflow.sources.recent import Recent
from turnflow.sources.rows import Row, mapping, objects, string
from turnflow.sources.streams.claude_agent import StreamAgent

_MAX_RUNNING = 200


@define
class _Running:
    id: str
    reader: StreamAgent
    is_in_background: bool = False


class StreamSubagents:
    def __init__(self, main: StreamAgent, unknown_types: Counter[str]) -> None:
        self._main = main
        self._unknown_types = unknown_types
        self._by_call: dict[str, _Running] = {}
        self._spawned = Recent()

    def take(self, call: str, row: Row) -> None:
        child = self._by_call.get(call) or self._spawn(call, string(row.get("agent_id")), row)
        reader = self._reader_of(child)
        if row["type"] == "assistant" and reader.emitter.turn is None:
            reader.start_turn(row, "parent")
        reader.take_streamed(self.without_reports(row))
        self._pass_on(child)

    def note_task(self, row: Row) -> None:
        call = string(row.get("tool_use_id"))
        if row.get("subtype") == "task_started" and row.get("task_type") == "local_agent":
            if call and call not in self._by_call:
                child = self._spawn(call, string(row.get("task_id")), row)
                child.is_in_background = row.get("is_backgrounded") is True
        elif row.get("subtype") == "task_notification":
            running = self._by_call.get(call)
            if running and running.is_in_background:
                self._end(call, row, has_completed=row.get("status") == "completed")

    def without_reports(self, row: Row) -> Row:
        """Ends the subagents whose results the row holds. What is left of it spawns none of them again."""
        report = mapping(row.get("tool_use_result"))
        for result in objects(mapping(row.get("message")).get("content")):
            if child := self._by_call.get(call := string(result.get("tool_use_id"))):
                row = row | {"tool_use_result": None}
                if report.get("isAsync") or child.is_in_background:
                    child.is_in_background = True
                else:
                    self._take_answer(child, report, row)
                    self._end(call, row, has_completed=not result.get("is_error"))
        return row

    def finish(self) -> None:
        for call in list(self._by_call):
            self._end(call, {}, has_completed=False)
        self._spawned = Recent()

    def _spawn(self, call: str, agent: str, row: Row) -> _Running:
        if len(self._by_call) >= _MAX_RUNNING:
            self._end(next(iter(self._by_call)), row, has_completed=False)
        agent, main = agent or call, self._main
        for earlier in [earlier for earlier, child in self._by_call.items() if child.id == agent]:
            self._end(earlier, row, has_completed=False)
        callers = {None: main} | {child.id: child.reader for child in self._by_call.values()}
        parent, args = next(
            (
                (name, mapping(turn.open_calls[call].args))
                for name, caller in callers.items()
                if (turn := caller.emitter.turn) and call in turn.open_calls
            ),
            (None, {}),
        )
        if not self._spawned.repeats(agent):
            agent_type = string(args.get("subagent_type") or row.get("subagent_type")) or "default"
            task = string(args.get("prompt"))
            main.emitter.emit(
                e.SubagentSpawned(agent=parent, child=agent, agent_type=agent_type, task=task, call=call)
            )
        facts = main.facts | {"isSidechain": True, "agentId": agent}
        self._by_call[call] = _Running(agent, StreamAgent(main.problems, self._unknown_types, facts))
        return self._by_call[call]

    def _take_answer(self, child: _Running, report: Row, row: Row) -> None:
        """A subagent in the foreground gives its last reply only as the result of its call."""
        reader = self._reader_of(child)
        turn = reader.emitter.turn
        if type(report.get("content")) is list and not (turn and turn.steps and not turn.last_calls):
            if turn is None:
                reader.start_turn(row, "parent")
            message = {
                "id": f"report of {child.id}",
                "model": report.get("resolvedModel"),
                "content": report["content"],
                "usage": report.get("usage"),
            }
            reader.take_streamed({"type": "assistant", "message": message, "timestamp": row.get("timestamp")})

    def _end(self, call: str, row: Row, *, has_completed: bool) -> None:
        child = self._by_call.pop(call)
        reader = self._reader_of(child)
        if has_completed:
            reader.end_turn(row)
        else:
            reader.finish()
        self._pass_on(child)

    def _reader_of(self, child: _Running) -> StreamAgent:
        child.reader.emitter.line = self._main.emitter.line
        return child.reader

    def _pass_on(self, child: _Running) -> None:
        own = child.reader.emitter
        if not own.unsettled:
            for record in own.ready:
                if not isinstance(record.event, e.SessionOpened | e.SessionClosed):
                    event = evolve(record.event, agent=child.id)
                    self._main.emitter.emit(event, record.inferred, (record.line, record.time))
            own.ready.clear()
