"""A first, quick reading of the files: which of them make up one session, and which turns are copies."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from attrs import Factory, define

from turnflow.errors import InputError, TurnflowError
from turnflow.lifecycle import events as e
from turnflow.places import path_text
from turnflow.sources import open_session
from turnflow.sources.kinds import KINDS
from turnflow.sources.points import Family


@define(eq=False)
class Source:
    """A session file."""

    path: Path
    program: e.Program = "turnflow"
    thread: str = ""
    began: str = ""
    is_recording: bool = False
    holds_inputs: bool = False
    lines: int = 0
    turns: int = 0
    """The file's own turns, without those that it inherited."""
    inherited_turns: int = 0
    copies: set[bytes] = Factory(set)
    """Its turns that are judged in another file."""

    @cached_property
    def name(self) -> str:
        return path_text(self.path)


@define
class Survey:
    sources: list[Source] = Factory(list)
    passed_over: list[str] = Factory(list)
    """What is wrong with each file that cannot be used."""
    family: Family = Factory(Family)

    def sessions(self) -> list[list[Source]]:
        """The files of each session, its subagents' too."""
        by_root: dict[str | Path, list[Source]] = {}
        for source in self.sources:
            if not source.copies or len(source.copies) < source.turns:
                by_root.setdefault(self.family.root_of(source.thread) or source.path, []).append(source)
        return list(by_root.values())


def survey(paths: Iterable[Path], on_file: Callable[[], object]) -> Survey:
    found = Survey()
    fullest: dict[bytes, tuple[tuple[bool, int], Source]] = {}
    for path in paths:
        on_file()
        source = Source(path)
        try:
            turns = dict(_turns(source, found))
        except TurnflowError as error:
            found.passed_over.append(path_text(str(error)))
            continue
        found.sources.append(source)
        source.turns = len(turns)
        for key, size in turns.items():
            # One copy of a turn may stop short of another, and a recording lacks some arguments.
            fullness = not source.is_recording, size
            known, holder = fullest.setdefault(key, (fullness, source))
            if fullness > known:
                holder.copies.add(key)
                fullest[key] = fullness, source
            elif holder is not source:
                source.copies.add(key)
    return found


def turn_key(opening: e.SessionOpened, record: e.Record, start: e.TurnStarted) -> bytes:
    """The same in every copy of a turn."""
    if KINDS[opening.program].copies_keep_times or not opening.session_id:
        scope = record.time
    else:
        # An id that the reader made up stands for all the history before it.
        scope = None if record.inferred else start.agent or opening.forked_from or opening.session_id
    return hashlib.blake2b(repr((scope, start.turn_id)).encode(), digest_size=12).digest()


def _turns(source: Source, found: Survey) -> Iterator[tuple[bytes, int]]:
    """Each turn's key, and how many events it has."""
    if source.path.exists() and not (source.path.is_file() or source.path.is_dir()):
        raise InputError(
            f"{source.path}: not a regular file. Backtest reads a session twice, so save it first."
        )
    key, size = None, 0
    with open_session(source.path) as session:
        source.program, source.is_recording = session.program, session.origin == "recording"
        source.holds_inputs = session.holds_inputs
        for record in session:
            event = record.event
            source.lines = record.line
            size += 1
            if type(event) is e.TurnStarted:
                if key:
                    yield key, size - 1
                key, size = None if event.inherited else turn_key(session.state.opening, record, event), 0
                source.inherited_turns += event.inherited
            elif type(event) is e.SubagentSpawned:
                found.family.agent_types[event.child] = event.agent_type
            elif type(event) is e.SessionOpened:
                source.thread = source.thread or event.session_id
                source.began = source.began or record.time or ""
                if event.parent:
                    found.family.parents[event.session_id] = event.parent
    if key:
        yield key, size
