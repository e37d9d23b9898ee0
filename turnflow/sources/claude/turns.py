"""How a transcript's turns start and end. Few files mark either."""

from collections import deque
from typing import Any, get_args

from turnflow.hooks.verdict import PermissionMode, Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Settings, StartedBy
from turnflow.sources.claude.hook_runs import run_events
from turnflow.sources.claude.origins import hook_demand, origin_of, teammate_in
from turnflow.sources.claude.stops import Stops, split_command
from turnflow.sources.emitter import EventEmitter, Place, SeenTurn
from turnflow.sources.rows import Row, mapping, string

_MAX_EARLY_EVENTS = 100


class TranscriptTurns:
    def __init__(self, emitter: EventEmitter) -> None:
        self.stops = Stops()
        self.error: str | None = None
        """The last request's error, which ends the turn unless another step follows."""
        self.is_subagent = False
        self.opened_at: str | None = None
        """When the file's own first prompt left the queue. A fork's copied rows are older."""
        self.command: str | None = None
        """The slash command that opened the turn."""
        self.awaits_call = False
        """The last response said that it ends with a call."""
        self.is_schedule_due = False
        """A row has announced a scheduled prompt."""
        self.nudge: tuple[int, str] | None = None
        """The line and text of Claude Code's own note to a model that had finished."""
        self.put_off_end: Place | None = None
        """Where the file ended the turn, while rows of its last response could still come."""
        self._emitter = emitter
        self._session_id: str | None = None
        self._prompt_id: object = None
        self._wake_up: tuple[Row, str, Place] | None = None
        self._early: deque[list[e.Event]] = deque(maxlen=_MAX_EARLY_EVENTS)

    def start(self, row: Row, started_by: StartedBy, at: Place | None = None) -> SeenTurn:
        emitter = self._emitter
        self.end(at=at)
        self._prompt_id, self._wake_up = row.get("promptId"), None
        self._enter_session(row)
        if self.is_schedule_due and started_by in ("user", "command", "task_notification"):
            started_by = "schedule"
        self.stops, self.error, self.command, self.is_schedule_due = Stops(), None, None, False
        is_older = bool(self.opened_at and "" < string(row.get("timestamp")) < self.opened_at)
        start = e.TurnStarted(
            turn_id=string(row.get("uuid")) or f"{self._session_id}:{emitter.line}",
            started_by="parent" if self.is_subagent and started_by == "user" else started_by,
            inherited=is_older or "forkedFrom" in row,
        )
        turn = emitter.start_turn(start, "turnPosition" not in row, at)
        while self._early:
            for event in self._early.popleft():
                emitter.emit(event, at=at)
        return turn

    def current(self, row: Row) -> SeenTurn:
        """The turn that a new step belongs to, even if its start is not in the file."""
        if self._wake_up:
            meta, text, place = self._wake_up
            origin = origin_of(meta, text)
            self.wake(meta, "task_notification" if origin == "user" else origin, text, place)
        if self.put_off_end and (turn := self._emitter.turn) and turn.last_calls:
            self.put_off_end = self._emitter.place  # The end was written before the last response.
        else:
            self.confirm_end()
        if self._emitter.turn:
            return self._emitter.turn
        turn = self.start(row, "user")
        self._emitter.gap("missing_start")
        return turn

    def wake(self, row: Row, origin: StartedBy, text: str, at: Place | None = None) -> None:
        """Something other than a person sets the model to work. Several messages in a row open one turn."""
        emitter, turn, suspects = self._emitter, self._emitter.turn, self.stops.untimed
        if turn is None or turn.steps or turn.started_by != origin:
            self.start(row, origin, at)
        if origin == "hook" and (demand := hook_demand(text)):
            hook = suspects[0] if demand.event == "Stop" and len(suspects) == 1 else ""
            verdict = Verdict(status="blocked", reason=demand.reason)
            for event in run_events((at or emitter.place)[0], demand.event, hook, verdict, {}):
                emitter.emit(event, inferred=True, at=at)
        emitter.emit(e.MailDelivered(sender=teammate_in(text), text=text), at=at)

    def note_meta(self, row: Row, text: str) -> None:
        """If a step follows, the row has started a turn, as a scheduled prompt does, or continued one."""
        turn, place = self._emitter.turn, self._emitter.place
        is_new = row.get("promptId", self._prompt_id) != self._prompt_id or "turnOrigin" in row
        is_idle = turn is not None and turn.steps > 0 and not turn.last_calls
        if turn is None or (is_idle and (is_new or self.is_schedule_due)):
            self._wake_up = self._wake_up or (row, text, place)
        elif is_idle:
            self.nudge = place[0], text

    def put_off(self, events: list[e.Event]) -> None:
        """They come between turns, and so belong to the next."""
        self._early.append(events)

    def note_first_step(self, row: Row, *, is_copy: bool) -> None:
        """Its row is the first to name the model, and to say who asked for it."""
        emitter = self._emitter
        emitter.amend(e.SessionOpened, model=string(row["message"].get("model")))
        if self.command and emitter.turn and emitter.turn.started_by == "command":
            emitter.amend(e.TurnStarted, started_by="user")
        if is_copy:
            emitter.amend(e.TurnStarted, inherited=True)
        asker = string(row.get("requestSessionId"))
        if asker and asker != row.get("sessionId"):
            emitter.amend(e.TurnStarted, inherited=True)
            emitter.amend(e.SessionOpened, source="fork", forked_from=asker)
        emitter.settle()

    def confirm_end(self) -> None:
        """A row has come that is no part of the last response."""
        if self.put_off_end:
            self.end()

    def end(self, *, stated: bool = False, at: Place | None = None) -> None:
        turn = self._emitter.turn
        if turn is None:
            return
        if self.put_off_end:
            stated, at = True, self.put_off_end
        self.put_off_end = self.nudge = None
        ending: e.TurnEnded
        if self.error is not None:
            ending, stated = e.TurnFailed(error=self.error), True
        elif self.stops.ending:
            ending, stated = self.stops.ending, True
        elif (turn.started_by == "command" or self.command) and not turn.steps:
            ending = e.TurnCompleted(reason="compacted" if turn.compacted else "answered")
        elif stated or (turn.steps and not turn.last_calls and not self.awaits_call):
            ending = e.TurnCompleted()
            self.stops.tell_unheeded(self._emitter, "SubagentStop" if self.is_subagent else "Stop")
        else:
            ending = e.TurnAbandoned()
        self.stops.release_runs(self._emitter)
        self._emitter.end_turn(ending, not stated, at)

    def reject_prompt(self, reason: str) -> None:
        hook, said = split_command(reason)
        self._emitter.emit(e.PromptRejected(hook=hook, reason=said or None))
        hooks = (hook,) if hook else ()
        self._emitter.end_turn(e.TurnCompleted(reason="prompt_rejected", hooks=hooks, text=said or None))

    def _enter_session(self, row: Row) -> None:
        self.is_subagent = row.get("isSidechain") is True
        owner = string(row.get("sessionId"))
        session_id = (self.is_subagent and string(row.get("agentId"))) or owner
        if session_id == self._session_id:
            return
        self._session_id = session_id
        forked_from = string(mapping(row.get("forkedFrom")).get("sessionId")) or None
        mode: Any = next(
            (each for each in get_args(PermissionMode) if each == row.get("permissionMode")), "default"
        )
        asks = mode not in ("bypassPermissions", "dontAsk")
        opening = e.SessionOpened(
            session_id=session_id,
            cwd=string(row.get("cwd")),
            source="fork" if forked_from else "startup",
            settings=Settings(
                approval_policy="on-request" if asks else "never",
                permission_mode=mode,
                max_stop_continuations=None,
            ),
            program="claude-code",
            version=string(row.get("version")) or None,
            parent=owner if self.is_subagent else None,
            forked_from=forked_from,
        )
        self._emitter.open_session(opening)
