"""Reads a session once, and gathers what its agents' trackers found."""

from bisect import insort
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from attrs import define, field

from turnflow.analysis.why.listener import Listener
from turnflow.analysis.why.loops import Loop
from turnflow.analysis.why.overview import SessionOverview
from turnflow.analysis.why.tracker import WITHIN_A_TURN, Tracker
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.errors import InputError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.places import path_text
from turnflow.sources import SessionFile, open_session, traces
from turnflow.sources.assembler import Assembler


@define(kw_only=True, repr=False)
class Explanation:
    path: Path | None = None
    found_as_newest: bool = False
    opening: e.SessionOpened | None = None
    turns: list[ExplainedTurn] = field(factory=list)
    """The main agent's own turns: all, unless a `Listener` chose among them."""
    subagent_turns: list[ExplainedTurn] = field(factory=list)
    """Only our own logs hold these. Other programs give each subagent a file."""
    copied_turns: int = 0
    """Turns of another session's history, which are passed over."""
    runaways: list[Loop] = field(factory=list)
    """The costliest first. Of loops within one another, only one is listed."""
    longest_loop: Loop | None = None
    """The Stop hook or goal that sent the main agent back most often, runaway or not."""
    tokens: int = 0
    """Input and output of the whole session, summary requests included."""
    session: SessionOverview = field(factory=SessionOverview)
    """The whole file's costs and findings."""
    last_time: str | None = None
    problems: list[tuple[int, str]] = field(factory=list)
    """The first damaged lines, each with its number."""
    problem_count: int = 0
    unknown_types: Mapping[str, int] = field(factory=dict)

    @property
    def turn_count(self) -> int:
        return self.turns[-1].number if self.turns else 0

    @property
    def cwd(self) -> str:
        return self.opening.cwd if self.opening else ""

    def note_problems(self, file: SessionFile) -> None:
        """Once the file has been read."""
        self.problems, self.problem_count = list(file.problems), file.problem_count
        self.unknown_types = file.unknown_types

    def rows(self) -> list[dict[str, Any]]:
        """One flat row for each turn, subagents' too."""
        return [turn.row() for turn in (*self.turns, *self.subagent_turns)]

    def to_json(self) -> dict[str, Any]:
        return {"turns": [turn.to_json() for turn in self.turns], **self.summary_json()}

    def summary_json(self) -> dict[str, Any]:
        """All but the main agent's turns."""
        facts = ("session_id", "program", "version", "parent", "forked_from")
        return {
            "file": self.path and path_text(self.path),
            **{name: getattr(self.opening, name, None) for name in facts},
            "turn_count": self.turn_count,
            "copied_turns": self.copied_turns,
            "runaways": [loop.to_json() for loop in self.runaways],
            "subagent_turns": [turn.to_json() for turn in self.subagent_turns],
            "problems": [{"line": line, "message": message} for line, message in self.problems],
            "problem_count": self.problem_count,
            "unknown_types": dict(self.unknown_types),
        }

    def __repr__(self) -> str:
        return f"<Explanation of {self.path}: turns={self.turn_count}, runaways={len(self.runaways)}>"


def why(
    path: str | PathLike[str] | None = None,
    *,
    listener: Listener | None = None,
    follow: Callable[[], bool] | None = None,
    subagents: bool = False,
) -> Explanation:
    """Explain a session file, by default the newest that there is.

    At the end of the file `follow` is called, and reading goes on for as long as it returns True.
    With `subagents`, the explanation's `session` also covers the subagents that have files of their own.
    """
    with open_session(newest() if path is None else path, follow=follow) as file:
        explanation = explain_file(file, listener)
    explanation.found_as_newest = path is None
    if subagents:
        from turnflow.analysis.why.family import add_subagents

        add_subagents(explanation)
    return explanation


def explain_file(file: SessionFile, listener: Listener | None) -> Explanation:
    explanation = explain(file.read_ahead(), file.path, listener=listener)
    explanation.note_problems(file)
    return explanation


def explain(
    records: Iterable[Record], path: str | PathLike[str] | None = None, *, listener: Listener | None = None
) -> Explanation:
    """Explain a stream of records. `path` is only for citing."""
    listener = listener or Listener()
    explanation = Explanation(path=None if path is None else Path(path))
    assembler = Assembler()
    main = Tracker(None, listener, assembler)
    trackers: dict[str | None, Tracker] = {None: main}
    handler_of, assemble = WITHIN_A_TURN.get, assembler.take
    record = None
    for record in records:
        event, trace = record.event, assemble(record)
        if handler := handler_of(type(event)):
            tracker = trackers.get(event.agent)
            if tracker is not None and tracker.turn is not None:
                handler(tracker, tracker.turn, record, event, trace)
            elif type(event) is e.HookCompleted and isinstance(trace, traces.RunTrace):
                main.hold_for_next_turn(record, event, trace)
        elif isinstance(trace, traces.Turn) and trace.end is None:
            if event.agent not in trackers:
                trackers[event.agent] = Tracker(event.agent, listener, assembler)
            trackers[event.agent].start_turn(trace)
        elif type(event) is e.SessionOpened:
            explanation.opening = explanation.opening or event
        if listener.wants_records:
            listener.took(record, trace, assembler)
    spent = [tracker.close() for tracker in trackers.values()]
    for each in spent:
        each.path = explanation.path
    explanation.session = SessionOverview(spent)
    explanation.turns = main.kept
    for turn in (main.last_answered, main.last):
        if turn is not None and not any(kept is turn for kept in reversed(main.kept)):
            insort(explanation.turns, turn, key=lambda kept: kept.number)
    explanation.subagent_turns = [
        turn for each in trackers.values() if each is not main for turn in each.kept
    ]
    explanation.copied_turns = main.copied_turns
    explanation.longest_loop = main.longest_loop
    explanation.tokens = sum(each.costs.tokens for each in spent)
    explanation.last_time = (record.time if record else None) or (main.last.time if main.last else None)
    runaways = (loop for each in spent for loop in each.runaways)
    explanation.runaways = sorted(runaways, key=lambda loop: -loop.tokens)
    return explanation


def newest() -> Path:
    from turnflow.sources.folders import newest_session

    path = newest_session()
    if path is None:
        raise InputError(f"{no_sessions_found()}. Name a session file, or try `turnflow demo`.")
    return path


def no_sessions_found() -> str:
    from turnflow import places

    folders = places.codex_home(), places.claude_home(), places.log_folder()
    return "no session was found in {}, {} or {}".format(*folders)
