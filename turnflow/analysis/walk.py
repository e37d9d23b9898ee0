"""Steps through a session: by turn, by event or by a search, and into its subagents' files."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import Factory, define, evolve

from turnflow.analysis.contents import contents_of
from turnflow.analysis.replay import Replay, Seeker
from turnflow.errors import InputError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.invariants.checker import AnyInvariant
from turnflow.sources.assembler import Trace
from turnflow.sources.traces import Turn


class Hit(NamedTuple):
    """A line of a text in which the pattern was found."""

    field: str
    line: str
    start: int
    """Where in the line the first match starts."""


@define
class Entry:
    record: e.Record
    trace: Trace | None
    """The turn, step, call or hook run that the event is about."""
    path: Path
    """The file that holds it, in which `record.seq` counts."""
    subagents: tuple[str, ...]
    """The ids of the subagents through whose files it was reached."""
    turn: int
    """The main agent's turn, as `why` numbers them. It is 0 before the first, and in a copied one."""
    is_chosen: bool = True
    hits: tuple[Hit, ...] = ()

    @property
    def contents(self) -> list[tuple[str, str]]:
        """Each of the event's fields in full."""
        return list(contents_of(self.record.event))


class Walk:
    """Iterate it for the chosen entries. It keeps none, and reads the file again each time."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        until: int | None = None,
        invariants: Sequence[AnyInvariant] = (),
        turn: int | None = None,
        show: int | None = None,
        grep: str | re.Pattern[str] | None = None,
        subagents: bool = False,
        cache: bool = True,
    ) -> None:
        """With `cache`, the parts of the file that hold no chosen entry need not be read again."""
        self._cache = cache
        self.until, self.turn, self.show, self.subagents = until, turn, show, subagents
        try:
            self.pattern = re.compile(grep, re.MULTILINE) if isinstance(grep, str) else grep
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"{grep!r} is no regular expression: {error}") from None
        self._name, self._invariants = path, invariants
        self.replay = self._new_replay(None)
        """That of the session's own file. It has the state and the verdict."""
        self.unread: list[str] = []
        """For each subagent that could not be followed to its end, why not."""
        self.children: list[Replay] = []
        """Those of the subagents' files that have been read."""

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entry in self.entries() if entry.is_chosen)

    def entries(self) -> Iterator[Entry]:
        """Also those of the session's own file that are not chosen, for a view that needs their names.

        Of the parts that it jumps over, it gives only the events that name a session, a turn or an agent.
        """
        seeker = _Seeker(self.turn, self.show)
        replay = self.replay = self._new_replay(seeker if self._cache else None)
        self.unread, self.children = [], []
        family = _Family(self) if self.subagents else None
        bearings, has_shown = seeker.memory, False
        for record in replay:
            if bearings is not seeker.memory:
                bearings = seeker.memory
                yield from (Entry(*each, replay.path, (), 0, False) for each in bearings.landmarks.values())
            turn = bearings.take(record, replay.trace, replay.events)
            entry = Entry(record, replay.trace, replay.path, (), turn)
            is_in_turn = self.turn in (None, turn)
            entry.is_chosen = is_in_turn and self.show in (None, record.seq)
            has_shown |= entry.is_chosen
            yield self._searched(entry)
            if family and is_in_turn and turn:
                yield from map(self._searched, family.below(entry, replay))
        if family and self.turn is None and self.until is None:
            yield from map(self._searched, family.unnamed(replay.path))
        if replay.failure is None:
            self._check_choice(seeker.memory.turns.last, has_shown=has_shown)

    def _new_replay(self, seeker: Seeker | None) -> Replay:
        return Replay(
            self._name,
            until=self.until,
            history=self.until is not None,
            invariants=self._invariants,
            seeker=seeker,
        )

    def _searched(self, entry: Entry) -> Entry:
        if self.pattern and entry.is_chosen:
            texts = contents_of(entry.record.event, texts_only=True)
            entry.hits = tuple(hit for field, text in texts for hit in _hits(self.pattern, field, text))
            entry.is_chosen = bool(entry.hits)
        return entry

    def _check_choice(self, turns: int, *, has_shown: bool) -> None:
        path, bound = self.replay.path, f" up to event {self.until}" if self.until else ""
        if self.turn is not None and not 1 <= self.turn <= turns:
            raise InputError(f"{path}: there is no turn {self.turn}{bound}; it has {turns}")
        if self.show is not None and not has_shown:
            where = f" in turn {self.turn}" if self.turn else bound
            raise InputError(
                f"{path}: there is no event {self.show}{where}. Take a number from the timeline."
            )


def _hits(pattern: re.Pattern[str], field: str, text: str) -> Iterator[Hit]:
    start = 0
    while start <= len(text) and (found := pattern.search(text, start)):
        first = text.rfind("\n", 0, found.start()) + 1
        end = text.find("\n", max(found.start(), found.end() - 1))
        end = len(text) if end < 0 else end
        yield Hit(field, text[first:end], found.start() - first)
        start = end + 1


class _TurnCounter:
    """A subagent's events belong to the turn that spawned it, even if they come after its end."""

    def __init__(self) -> None:
        self.last = 0
        self._current: dict[str | None, int] = {None: 0}

    def of(self, event: e.Event, trace: Trace | None) -> int:
        if event.agent is None and isinstance(event, e.PromptSubmitted):
            return self.last + 1
        if event.agent is None and isinstance(trace, Turn):
            self.last = trace.number
            self._current[None] = 0 if trace.start.inherited else trace.number
        turn = self._current.get(event.agent, self.last)
        if isinstance(event, e.SubagentSpawned):
            self._current[event.child] = turn
        return turn


@define
class _Span:
    """What lies between two marks of the index."""

    turns: dict[int, int] = Factory(dict)
    """For each turn, how many events had come by its last one here."""
    lowest_seq: float = math.inf
    highest_seq: int = 0


@define
class _Bearings:
    turns: _TurnCounter = Factory(_TurnCounter)
    span: _Span = Factory(_Span)
    landmarks: dict[object, tuple[e.Record, Trace | None]] = Factory(dict)
    """The session's opening, each agent's spawning, and the start of its latest turn."""

    def take(self, record: e.Record, trace: Trace | None, events: int) -> int:
        """Returns the record's turn."""
        event, span = record.event, self.span
        turn = self.turns.of(event, trace)
        span.turns[turn] = events
        span.lowest_seq, span.highest_seq = (
            min(span.lowest_seq, record.seq),
            max(span.highest_seq, record.seq),
        )
        if type(event) is e.SubagentSpawned:
            self.landmarks[event.child] = evolve(record, event=evolve(event, task="")), None
        elif type(event) is e.SessionOpened or type(event) is e.TurnStarted:
            self.landmarks[type(event), event.agent] = record, trace
        return turn


class _Seeker:
    def __init__(self, turn: int | None, show: int | None) -> None:
        self.memory = _Bearings()
        self._turn, self._show = turn, show

    def label(self) -> _Span:
        span, self.memory.span = self.memory.span, _Span()
        return span

    def can_pass(self, label: _Span, events: int) -> bool:
        if self._show is not None and not label.lowest_seq <= self._show <= label.highest_seq:
            return True
        return self._turn is not None and label.turns.get(self._turn, 0) <= events


class _Family:
    """Reads each subagent's file once, at the place where its parent spawns it."""

    def __init__(self, walk: Walk) -> None:
        from turnflow.analysis.why.links import SubagentFinder

        self._walk = walk
        self._finder = SubagentFinder()
        self._seen: set[Path] = set()

    def below(self, entry: Entry, parent: Replay) -> Iterator[Entry]:
        event = entry.record.event
        if not isinstance(event, e.SubagentSpawned) or parent.holds_subagents:
            return
        self._seen.add(parent.path.resolve())
        if file := self._finder.find(parent.path, event.child):
            yield from self._read(file, (*entry.subagents, event.child), entry.turn)
        else:
            self._walk.unread.append(f"{parent.path}:{entry.record.line}: no file of subagent {event.child}")

    def unnamed(self, parent: Path) -> Iterator[Entry]:
        """Claude Code also starts agents that no call in the parent's file names."""
        from turnflow.analysis.why.links import subagent_folder_files

        for file in subagent_folder_files(parent):
            yield from self._read(file, (file.name.partition(".")[0].removeprefix("agent-"),), 0)

    def _read(self, file: Path, subagents: tuple[str, ...], turn: int) -> Iterator[Entry]:
        if file.resolve() in self._seen:
            return
        self._seen.add(file.resolve())
        child, turns = Replay(file, history=False), _TurnCounter()
        try:
            for record in child:
                # A child may start with a copy of its parent's history.
                if turns.of(record.event, child.trace):
                    entry = Entry(record, child.trace, file, subagents, turn)
                    yield entry
                    yield from self.below(entry, child)
        except InputError as error:
            self._walk.unread.append(str(error))
            return
        self._walk.children.append(child)
        if child.failure:
            self._walk.unread.append(str(child.failure))
