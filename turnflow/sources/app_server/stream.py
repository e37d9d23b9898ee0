"""Sorts one connection's messages by thread.

Only the messages named here are read, and only single fields of them, so that logins, config and the
environment cannot reach a log.
"""

from typing import Any

from attrs import evolve

from turnflow.hooks.handler import Handler
from turnflow.lifecycle import events as e
from turnflow.log.codec import as_logged
from turnflow.sources.app_server import approvals, items
from turnflow.sources.app_server.thread import NOTIFICATIONS, REQUESTS, USAGE, StreamThread
from turnflow.sources.app_server.thread_log import CheckedLog, OpenSink, StreamMessage
from turnflow.sources.app_server.verdicts import handlers_in
from turnflow.sources.codex.threads import settings_with
from turnflow.sources.rows import Row, mapping, salvage, string

_OPENINGS = {"thread/start": "startup", "thread/resume": "resume", "thread/fork": "fork"}
_AWAITED = frozenset({*_OPENINGS, "hooks/list", "thread/unsubscribe"})
_CLOSINGS = frozenset({"thread/closed", "thread/archived", "thread/deleted"})
_MAX_PROBLEMS = 10
CAP_REQUEST = "turnflow-stop-cap-"
"""The start of the id of an interrupt that the recorder itself sends."""


class StreamReader:
    def __init__(self, open_sink: OpenSink, problems: list[str]) -> None:
        self._open_sink = open_sink
        self._problems = problems
        self._threads: dict[str, StreamThread] = {}
        self._passed_over: set[str] = set()
        self._parents: dict[str, e.SessionOpened] = {}
        """The opening that a subagent gets when its first message comes."""
        self._strangers: dict[str, list[StreamMessage]] = {}
        """A subagent may start before its parent's item names it."""
        self._requests: dict[Any, StreamMessage] = {}
        self._questions: dict[Any, StreamMessage] = {}
        self._handlers: dict[str, tuple[Handler, ...]] = {}
        """The hooks of each folder, if the client has asked for them."""

    def read(self, line: bytes, time: float, *, from_server: bool) -> None:
        """Take one line of either direction."""
        rows, damage = salvage(line)
        if damage and not rows and from_server:
            for thread in self._threads.values():
                thread.lose_a_message(time)
        for row in rows:
            message = StreamMessage(string(row.get("method")), mapping(row.get("params")), time)
            try:
                if from_server:
                    self._from_server(row, message)
                else:
                    self._from_client(row, message)
            except Exception as error:  # a message in a shape that we do not know costs only itself
                self._note_fault(message.method or "response", error)

    def close(self, time: float, *, cut_short: bool = False) -> None:
        for thread_id in list(self._strangers):
            self._open(e.SessionOpened(session_id=thread_id))
        for thread_id, thread in list(self._threads.items()):
            if cut_short:
                thread.lose_a_message(time)
            self._close(thread_id, time)

    def _note_fault(self, method: str, error: Exception) -> None:
        # The error's own text may quote the message.
        problem = f"a message was not understood, and is left out ({method}: {type(error).__name__})"
        if problem not in self._problems and len(self._problems) < _MAX_PROBLEMS:
            self._problems.append(problem)

    def _from_client(self, row: Row, message: StreamMessage) -> None:
        if message.method in _AWAITED:
            self._requests[row["id"]] = message
        elif message.method in REQUESTS:
            if thread := self._threads.get(message.params["threadId"]):
                thread.take(
                    message._replace(params={"is_cap": string(row.get("id")).startswith(CAP_REQUEST)})
                )
        elif not message.method and row.get("id") in self._questions:
            request = self._questions.pop(row["id"])
            for each in approvals.reply(request, mapping(row.get("result")), message.time):
                self._pass(request.params["threadId"], each)

    def _from_server(self, row: Row, message: StreamMessage) -> None:
        method, params, time = message
        if method in NOTIFICATIONS:
            self._pass(params["threadId"], message)
            if method == "item/completed":
                self._adopt(params["threadId"], params["item"])
        elif method in _CLOSINGS:
            self._close(params["threadId"], time)
        elif method in approvals.QUESTIONS and (asked := approvals.question(message)):
            self._questions[row["id"]] = message
            for each in asked:
                self._pass(params["threadId"], each)
        elif method in approvals.REVIEWS and (review := approvals.review(message)):
            self._pass(params["threadId"], review)
        elif not method and (request := self._requests.pop(row.get("id"), None)) and "result" in row:
            self._take_response(request, row["result"], time)

    def _take_response(self, request: StreamMessage, result: Row, time: float) -> None:
        if request.method == "hooks/list":
            for entry in result["data"]:
                self._take_hooks(entry["cwd"], handlers_in(entry["hooks"]))
        elif request.method == "thread/unsubscribe":
            self._close(request.params["threadId"], time)
        elif result["thread"].get("ephemeral") and result["thread"].get("threadSource") == "thread_title":
            self._passed_over.add(result["thread"]["id"])
        elif result["thread"]["id"] not in self._threads:
            self._open(self._opening(request, result))

    # Threads

    def _opening(self, request: StreamMessage, result: Row) -> e.SessionOpened:
        thread, asked = result["thread"], request.params
        source: Any = "clear" if asked.get("sessionStartSource") == "clear" else _OPENINGS[request.method]
        cwd = string(result.get("cwd") or thread.get("cwd"))
        return e.SessionOpened(
            session_id=string(thread["id"]),
            cwd=cwd,
            model=string(result.get("model")),
            source=source,
            settings=settings_with(result.get("approvalPolicy")),
            handlers=self._handlers.get(cwd, ()),
            version=string(thread.get("cliVersion")) or None,
            parent=string(thread.get("parentThreadId")) or None,
            forked_from=string(thread.get("forkedFromId")) or None,
        )

    def _take_hooks(self, cwd: str, handlers: tuple[Handler, ...]) -> None:
        as_logged(e.SessionOpened(session_id="", handlers=handlers))  # raises for a field of the wrong type
        self._handlers[cwd] = handlers
        for log in (thread.log for thread in self._threads.values()):
            if log.opening.cwd == cwd and not log.opening.handlers:
                log.opening = evolve(log.opening, handlers=handlers)

    def _adopt(self, parent_id: str, item: Row) -> None:
        if parent := self._threads.get(parent_id):
            opening = parent.log.opening
            for child in map(string, items.agents_of(item)):
                own: Row = {"session_id": child, "model": string(item.get("model")), "forked_from": None}
                self._parents[child] = evolve(opening, source="startup", parent=parent_id, **own)
                if child in self._strangers:
                    self._open(self._parents[child])

    def _open(self, opening: e.SessionOpened) -> None:
        early = self._strangers.pop(opening.session_id, [])
        opening = evolve(opening, program="codex", settings=settings_with(opening.settings.approval_policy))
        self._threads[opening.session_id] = StreamThread(
            CheckedLog(opening, self._open_sink), self._note_fault
        )
        for message in early:
            self._pass(opening.session_id, message)

    def _pass(self, thread_id: str, message: StreamMessage) -> None:
        if type(thread_id) is not str:
            raise TypeError(thread_id)
        if thread_id in self._parents and thread_id not in self._threads:
            self._open(self._parents[thread_id])
        if thread := self._threads.get(thread_id):
            thread.take(message)
        elif thread_id not in self._passed_over:
            early = self._strangers.setdefault(thread_id, [])
            early.append(message)
            if message.method == "turn/completed" or (message.method == USAGE and len(early) > 1):
                self._open(e.SessionOpened(session_id=thread_id))

    def _close(self, thread_id: str, time: float) -> None:
        if thread := self._threads.pop(thread_id, None):
            thread.close(time)
