"""Visits every state of a space, the nearest first, and checks each."""

import marshal
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from random import Random
from traceback import format_exception
from typing import Any, NamedTuple

from attrs import Factory, define

from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.invariants import INVARIANTS, Checker
from turnflow.lifecycle.invariants.checker import AnyInvariant
from turnflow.lifecycle.state import State, TurnState
from turnflow.lifecycle.step import Batch, step
from turnflow.lifecycle.work import Work, pending
from turnflow.testing.exploration.memory import Memory
from turnflow.testing.exploration.seqs import CoarseKeyError, Kinds, Numbering
from turnflow.testing.exploration.snapshots import Snapshot, Snapshots
from turnflow.testing.exploration.space import LATE, NextInput, Position, Space
from turnflow.testing.simulator import LOG_START, Simulator, records_of, why_stuck

INPUTS_PAST_THE_BOUND = 2000

Audit = Callable[[Sequence[Batch], State, bool], None]
"""It asserts something of an order, given its batches, their state, and whether no longer order follows."""


class Stop(NamedTuple):
    """The shortest order in which a check fails."""

    path: list[int]
    """The index of each choice."""
    check: str
    message: str
    line: int | None = None
    """Where an invariant has failed. Any other check fails at the order's end."""


@define
class Searched:
    states: int = 0
    transitions: int = 0
    depth: int = 0
    """How many inputs lead to the farthest state."""
    cut_short: int = 0
    """The states in which a model would reply, but for the bound on steps."""
    is_unfinished: bool = False
    """It has stopped at `max_states`."""
    stop: Stop | None = None
    hooks_run: set[str] = Factory(set)
    kinds: set[type[e.Event]] = Factory(set)
    """Of the events in any order."""


class _Node(NamedTuple):
    number: int
    depth: int
    snapshot: Snapshot
    seq: int
    kinds: Kinds
    choices: list[NextInput]
    pending: Sequence[Work]
    """It is kept only while a late answer may come."""
    batches: tuple[Batch, ...]
    """They are kept only for an audit."""


class _StopError(Exception):
    pass


def search(
    space: Space,
    invariants: Iterable[AnyInvariant] = (),
    *,
    max_states: int | None = None,
    merge: bool = True,
    audit: Audit | None = None,
    progress: Callable[[Searched], None] | None = None,
) -> Searched:
    """`audit` sees every transition in at least one order. Unlike an invariant it keeps no states apart."""
    numbering, invariants = Numbering(), (*INVARIANTS, *invariants)
    numbering.is_exact = not merge
    while True:
        attempt = _Search(space, Checker(invariants, MOMENT_OF), numbering, merge, audit)
        try:
            attempt.run(max_states, progress)
        except CoarseKeyError:
            continue
        except _StopError as error:
            attempt.searched.stop = error.args[0]
        return attempt.searched


def play(space: Space, path: Iterable[int]) -> Simulator:
    """The session of one order, with plain seqs."""
    simulator = Simulator()
    at = Position(simulator.state)
    for index in (None, *path):
        before = simulator.pending
        choice = NextInput(space.opening) if index is None else space.choices(at, before)[index]
        batch = simulator.feed(choice.input)
        space.count(at, choice, batch)
        space.remember(at, before, batch, simulator.pending)
    return simulator


class _Search:
    def __init__(
        self, space: Space, checker: Checker, numbering: Numbering, merge: bool, audit: Audit | None
    ) -> None:
        self.searched = Searched()
        self._space, self._checker, self._numbering = space, checker, numbering
        self._merge, self._audit = merge, audit
        self._snapshots = Snapshots(numbering.seq_type, [checker, checker.scene, *checker.invariants])
        self._memory = Memory(checker)
        self._numbers: dict[bytes, int] = {}
        self._queue: deque[_Node] = deque()
        self._parents, self._indexes = array("l"), array("l")
        self._can_end = bytearray()
        """For each state, whether work alone is known to end its oldest turn. Every turn gets to be that."""
        self._work_edges = array("l")

    def run(self, max_states: int | None, progress: Callable[[Searched], None] | None) -> None:
        self._open()
        searched, queue, depth = self.searched, self._queue, 0
        while queue:
            if max_states is not None and searched.states > max_states:
                searched.is_unfinished = True
                break
            if progress and queue[0].depth > depth:
                depth = queue[0].depth
                progress(searched)
            self._expand(queue.popleft())
        self._memory.check_classes()
        for node in queue:
            self._can_end[node.number] = True  # Nothing is known against it.
        self._check_that_turns_can_end()

    def _open(self) -> None:
        at = Position()
        at.state.seq = self._numbering.first()
        self._numbering.watch_after(0)
        first = at.state.seq + 1
        records = records_of(batch := step(at.state, LOG_START), first)
        self._checker.take(records)
        batches = (batch,) if self._audit else ()
        start = _Node(-1, -1, Snapshot(b"", []), at.state.seq, {1: e.LogStarted}, [], (), batches)
        self._follow(start, at, 0, NextInput(self._space.opening))

    def _expand(self, node: _Node) -> None:
        restore, can_end = self._snapshots.restorer(node.snapshot), self._can_end
        for index, choice in enumerate(node.choices):
            at, *memory = restore()
            self._memory.put(memory)
            at.state.seq = node.seq
            number, ends_a_turn = self._follow(node, at, index, choice)
            if choice.is_work and not can_end[node.number]:
                if ends_a_turn or can_end[number]:
                    can_end[node.number] = True
                else:
                    self._work_edges.extend((node.number, number))

    def _follow(self, node: _Node, at: Position, index: int, choice: NextInput) -> tuple[int, bool]:
        """Makes one choice. Returns the number of the next state, and whether the oldest turn has ended."""
        state, searched, numbering = at.state, self.searched, self._numbering

        def stop(check: str, message: str, line: int | None = None) -> _StopError:
            path = [*self._path_to(node.number), index] if node.number >= 0 else []
            return _StopError(Stop(path, check, message, line))

        searched.transitions += 1
        oldest = _oldest_turn(state)
        numbering.watch_after(node.seq)
        try:
            batch = step(state, choice.input)
        except Exception as error:
            problem = f"{choice.input!r:.300} comes next, and raises {type(error).__name__}: {error}"
            raise _StopError(Stop(self._path_to(node.number), "core-takes-every-input", problem)) from None
        records = records_of(batch, node.seq + 1)
        numbering.is_exposed = False
        self._checker.take(records)
        for violation in self._checker.violations:
            raise stop(violation.name, violation.message, int(violation.lines[-1]))
        if choice.bound == LATE and type(batch.events[0]) is not e.ArrivedLate:
            raise stop("late-answer-changes-nothing", "an answer was taken for work that had ended")
        numbering.learn(node.kinds)
        self._space.count(at, choice, batch)
        if LATE in self._space.bounds:
            self._space.remember(at, node.pending, batch, pending(state))
        searched.kinds.update(map(type, batch.events))
        searched.hooks_run.update(event.hook for event in batch.events if isinstance(event, e.HookDue))

        seq, has_ended = state.seq, bool(oldest and oldest.ended)
        snapshot, key, kinds = self._pack(at, node.kinds, records)
        number = self._numbers.setdefault(key, searched.states) if self._merge else searched.states
        batches = (*node.batches, batch) if self._audit else ()
        works: Sequence[Work] = ()
        choices: list[NextInput] = []
        if is_new := number == searched.states:
            searched.states, searched.depth = number + 1, node.depth + 1
            self._parents.append(node.number)
            self._indexes.append(index)
            self._can_end.append(not state.busy)
            if reason := why_stuck(state, works := pending(state)):
                raise stop("no-state-is-stuck", reason)
            choices = self._space.choices(at, works)
        if self._audit:
            try:
                self._audit(batches, state, not choices)
            except Exception as error:
                raise stop("audit", "".join(format_exception(error, limit=-2))) from None
        if choices:
            kept = works if LATE in self._space.bounds else ()
            self._queue.append(_Node(number, node.depth + 1, snapshot, seq, kinds, choices, kept, batches))
        if is_new and self._space.held_back(at, works):
            searched.cut_short += 1
            if not self._ends_past_the_bound(at):
                tried = f"{INPUTS_PAST_THE_BOUND:,} more inputs in a random order did not end it"
                raise stop("every-turn-can-end", f"the turn has reached the bound on steps, and {tried}")
            self._can_end[number] = True
        return number, has_ended

    def _pack(self, at: Position, kinds: Kinds, records: list[e.Record]) -> tuple[Snapshot, bytes, Kinds]:
        state, is_exact = at.state, self._numbering.is_exact
        seq, state.seq = state.seq, 0
        snapshot = self._snapshots.take(
            [at, *self._memory.get()], derived=(state.hosts, state.handlers, state.declared)
        )
        state.seq, shape = seq, snapshot.shape
        seqs: Any = seq
        if not is_exact:
            seqs, kinds = self._numbering.renumbered(snapshot.seqs, kinds, records)
            for number, name in enumerate(_ids_from_seqs(state)):
                shape = shape.replace(name.encode(), b"\xff%d\xff" % number)
        return snapshot, blake2b(shape + marshal.dumps(seqs, 2), digest_size=16).digest(), kinds

    def _ends_past_the_bound(self, at: Position) -> bool:
        """Whether the oldest turn ends in one random order. It uses the position up."""
        turn, random = _oldest_turn(at.state), Random(0)
        assert turn is not None
        for _ in range(INPUTS_PAST_THE_BOUND):
            if turn.ended or not (works := pending(at.state)):
                break
            choice = random.choice(list(self._space.endings(at, random.choice(works))))
            self._space.count(at, choice, step(at.state, choice.input))
        return turn.ended is not None

    def _check_that_turns_can_end(self) -> None:
        can_end, edges, has_grown = self._can_end, self._work_edges, True
        while has_grown:
            has_grown = False
            for at in range(len(edges) - 2, -1, -2):
                if can_end[edges[at + 1]] and not can_end[edges[at]]:
                    can_end[edges[at]] = has_grown = True
        if (number := can_end.find(False)) >= 0:
            message = "from here no order of the work's answers ends the turn"
            raise _StopError(Stop(self._path_to(number), "every-turn-can-end", message))

    def _path_to(self, number: int) -> list[int]:
        path = []
        while number > 0:
            path.append(self._indexes[number])
            number = self._parents[number]
        return path[::-1]


def _oldest_turn(state: State) -> TurnState | None:
    return next((agent.turn for agent in state.busy.values()), None)


def _ids_from_seqs(state: State) -> Iterator[str]:
    """The core makes these from seqs, and they are only names too."""
    for agent in state.agents.values():
        inner = (call.id for call in agent.turn.calls.values() if call.parent)
        is_derived = not agent.turn.id.startswith("turn-")
        yield from filter(None, (*inner, agent.id, is_derived and agent.turn.id))
