"""How a transcript's turns start and end. Few files mark either."""

from collections import deque

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Settings, StartedBy
from turnflow.sources.claude.stops import Stops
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
        self._emitter = emitter
        self._session_id: str | None = None
        self._prompt_id: object = None
        self._wake_up: tuple[Row, str, Place] | None = None
        self._early: deque[e.Event] = deque(maxlen=_MAX_EARLY_EVENTS)

    def start(self, row: Row, started_by: StartedBy, at: Place | None = None) -> SeenTurn:
        emitter = self._emitter
        self.end(at=at)
        self._prompt_id, self._wake_up = row.get("promptId"), None
        self._enter_session(row)
        self.stops, self.error, self.command = Stops(), None, None
        is_older = bool(self.opened_at and "" < string(row.get("timestamp")) < self.opened_at)
        start = e.TurnStarted(
            turn_id=string(row.get("uuid")) or f"{self._session_id}:{emitter.line}",
            started_by="parent" if self.is_subagent and started_by == "user" else started_by,
            inherited=is_older or "forkedFrom" in row,
        )
        turn = emitter.start_turn(start, "turnPosition" not in row, at)
        while self._early:
            emitter.emit(self._early.popleft(), at=at)
        return turn

    def current(self, row: Row) -> SeenTurn:
        """The turn that a new step belongs to, even if its start is not in the file."""
        if self._wake_up:
            meta, text, place = self._wake_up
            self.start(meta, "task_notification", place)
            self._emitter.emit(e.MailDelivered(text=text), at=place)
        if self._emitter.turn:
            return self._emitter.turn
        turn = self.start(row, "user")
        self._emitter.gap("missing_start")
        return turn

    def note_meta(self, row: Row, text: str) -> None:
        """A scheduled prompt is such a row, under a new prompt id. It starts a turn if a step follows."""
        turn = self._emitter.turn
        is_new = row.get("promptId", self._prompt_id) != self._prompt_id
        if turn is None or (is_new and turn.steps and not turn.last_calls):
            self._wake_up = self._wake_up or (row, text, self._emitter.place)

    def put_off(self, event: e.Event) -> None:
        """It comes between turns, and so belongs to the next."""
        self._early.append(event)

    def note_first_step(self, row: Row, *, is_copy: bool) -> None:
        """Its row is the first to name the model, and to say who asked for it."""
        emitter = self._emitter
        emitter.amend(e.SessionOpened, model=string(row["message"].get("model")))
        if self.command:
            emitter.amend(e.TurnStarted, started_by="user")
        if is_copy:
            emitter.amend(e.TurnStarted, inherited=True)
        asker = string(row.get("requestSessionId"))
        if asker and asker != row.get("sessionId"):
            emitter.amend(e.TurnStarted, inherited=True)
            emitter.amend(e.SessionOpened, source="fork", forked_from=asker)
        emitter.settle()

    def end(self, *, stated: bool = False, at: Place | None = None) -> None:
        turn = self._emitter.turn
        if turn is None:
            return
        ending: e.TurnEnded
        if self.error is not None:
            ending, stated = e.TurnFailed(error=self.error), True
        elif self.stops.ending:
            ending, stated = self.stops.ending, True
        elif turn.started_by == "command" and not turn.steps:
            ending = e.TurnCompleted(reason="compacted" if turn.compacted else "answered")
        elif stated or (turn.steps and not turn.last_calls):
            ending = e.TurnCompleted()
        else:
            ending = e.TurnAbandoned()
        self._emitter.end_turn(ending, not stated, at)

    def reject_prompt(self, reason: str) -> None:
        hook_said = reason or None
        self._emitter.emit(e.PromptRejected(reason=hook_said))
        self._emitter.end_turn(e.TurnCompleted(reason="prompt_rejected", text=hook_said))

    def _enter_session(self, row: Row) -> None:
        self.is_subagent = row.get("isSidechain") is True
        owner = string(row.get("sessionId"))
        session_id = (self.is_subagent and string(row.get("agentId"))) or owner
        if session_id == self._session_id:
            return
        self._session_id = session_id
        forked_from = string(mapping(row.get("forkedFrom")).get("sessionId")) or None
        asks = row.get("permissionMode") not in ("bypassPermissions", "dontAsk")
        opening = e.SessionOpened(
            session_id=session_id,
            cwd=string(row.get("cwd")),
            source="fork" if forked_from else "startup",
            settings=Settings(approval_policy="on-request" if asks else "never", max_stop_continuations=None),
            program="claude-code",
            version=string(row.get("version")) or None,
            parent=owner if self.is_subagent else None,
            forked_from=forked_from,
        )
        self._emitter.open_session(opening)
