"""Reads a session once, and gathers what its agents' trackers found."""

from bisect import insort
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from attrs import field

from turnflow.analysis.why.listener import Listener, TurnPlace
from turnflow.analysis.why.loops import Loop
from turnflow.analysis.why.overview import SessionOverview
from turnflow.analysis.why.tracker import WITHIN_A_TURN, Tracker
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.classes import define
from turnflow.errors import InputError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.places import path_text
from turnflow.sources import SessionFile, open_session, traces
from turnflow.sources.assembler import Assembler
from turnflow.sources.index import SessionIndex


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
    cache: bool = True,
) -> Explanation:
    """Explain a session file, by default the newest that there is.

    At the end of the file `follow` is called, and reading goes on for as long as it returns True.
    With `subagents`, the explanation's `session` also covers the subagents that have files of their own.
    With `cache`, a listener that has a `view` hears only of the parts of the file that it needs.
    """
    with open_session(newest() if path is None else path, follow=follow, hook_runs=True) as file:
        explanation = explain_file(file, listener, cache=cache)
    explanation.found_as_newest = path is None
    if subagents:
        from turnflow.analysis.why.family import add_subagents, explain_briefly

        add_subagents(explanation, partial(explain_briefly, cache=cache))
    return explanation


Preview = Callable[[], tuple[Explanation, traces.Turn | None]]
"""The explanation if the file ended here, and the main agent's latest turn. The reading is not disturbed."""


def explain_file(
    file: SessionFile,
    listener: Listener | None,
    *,
    cache: bool = False,
    attach: Callable[[Preview], None] | None = None,
) -> Explanation:
    """`attach` is given a preview, to call while the file is waited for."""
    listener = listener or Listener()
    explainer = _Explainer(listener)
    if attach:
        attach(lambda: explainer.preview(file))
    # Subagents' turns are part of a snapshot, with their continuations if the listener wanted those.
    has_more = listener.wants_continuations and (file.kind.is_log or file.kind.holds_subagents)
    view = (listener.view, has_more, sorted(listener.left_out)) if cache and listener.view else None
    with SessionIndex[tuple[_Explainer, Any], TurnPlace](
        file, view, last_only=not listener.seeks_turns
    ) as index:
        for records in file.parts(ahead=True):
            explainer.take(records)
            index.mark((explainer, listener.memory), lambda: explainer.main.place)  # noqa: B023
            if (last := index.last_label) and (found := index.jump(partial(explainer.can_miss, last=last))):
                later, listener.memory = found
                explainer = later.after(explainer)
    explanation = explainer.close(file.path)
    explanation.note_problems(file)
    return explanation


def explain(
    records: Iterable[Record], path: str | PathLike[str] | None = None, *, listener: Listener | None = None
) -> Explanation:
    """Explain a stream of records. `path` is only for citing."""
    explainer = _Explainer(listener or Listener())
    explainer.take(records)
    return explainer.close(None if path is None else Path(path))


class _Explainer:
    def __init__(self, listener: Listener) -> None:
        self._assembler = Assembler()
        self.main = Tracker(None, listener, self._assembler)
        self._trackers: dict[str | None, Tracker] = {None: self.main}
        self._opening: e.SessionOpened | None = None
        self._last_time: str | None = None

    def take(self, records: Iterable[Record]) -> None:
        assembler, trackers, listener = self._assembler, self._trackers, self.main.listener
        handler_of, assemble = WITHIN_A_TURN.get, assembler.take
        record = None
        for record in records:
            event, trace = record.event, assemble(record)
            if handler := handler_of(type(event)):
                tracker = trackers.get(event.agent)
                if tracker is not None and tracker.turn is not None:
                    handler(tracker, tracker.turn, record, event, trace)
                elif type(event) is e.HookCompleted and isinstance(trace, traces.RunTrace):
                    self.main.hold_for_next_turn(record, event, trace)
            elif isinstance(trace, traces.Turn) and trace.end is None:
                if event.agent not in trackers:
                    trackers[event.agent] = Tracker(event.agent, listener, assembler)
                trackers[event.agent].start_turn(trace)
            elif type(event) is e.SessionOpened:
                self._opening = self._opening or event
            if listener.wants_records:
                listener.took(record, trace, assembler)
        if record:
            self._last_time = record.time

    def can_miss(self, there: TurnPlace, last: TurnPlace) -> bool:
        """A kept turn's loops may go on, and only a snapshot in which they are still open holds them."""
        main, here = self.main, self.main.place
        return main.listener.can_miss(here, there, last) and (
            there.closings == here.closings or main.has_settled
        )

    def after(self, earlier: "_Explainer") -> Self:
        """This one comes from a snapshot, and goes on in the place of the other."""
        for tracker in self._trackers.values():
            tracker.listener = earlier.main.listener
        self.main.take_over(earlier.main)
        return self

    def preview(self, file: SessionFile) -> tuple[Explanation, traces.Turn | None]:
        """A reader holds a step back until the next line shows that it is whole, which may take minutes."""
        from turnflow.sources.index.snapshots import copied

        copy: _Explainer = copied(self)
        for tracker in copy._trackers.values():
            tracker.listener, tracker.expects_a_step = Listener(), True
        copy.take(file.held_back())
        return copy.close(file.path), copy._assembler.turn_of(None)

    def close(self, path: Path | None) -> Explanation:
        main, trackers = self.main, self._trackers.values()
        spent = [tracker.close() for tracker in trackers]
        for each in spent:
            each.path = path
        for turn in (main.last_answered, main.last):
            if turn is not None and not any(kept is turn for kept in reversed(main.kept)):
                insort(main.kept, turn, key=lambda kept: kept.number)
        return Explanation(
            path=path,
            opening=self._opening,
            turns=main.kept,
            subagent_turns=[turn for each in trackers if each is not main for turn in each.kept],
            copied_turns=main.copied_turns,
            runaways=sorted(
                (loop for each in spent for loop in each.runaways), key=lambda loop: -loop.tokens
            ),
            longest_loop=main.longest_loop,
            tokens=sum(each.costs.tokens for each in spent),
            session=SessionOverview(spent),
            last_time=self._last_time or (main.last.time if main.last else None),
        )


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
