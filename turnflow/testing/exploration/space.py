"""The orders that a search goes through: what can happen, and how much of it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from attrs import define, field, frozen

from turnflow.hosts import new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import State
from turnflow.lifecycle.step import Batch
from turnflow.lifecycle.work import AskModel, RunHook, Work
from turnflow.testing.actors import ACTS, answerable_late
from turnflow.testing.repertoire import Repertoire
from turnflow.testing.simulator import ended_work

LATE, SURPRISE = "late_answers", "surprises"
_RECENT_WORK = 2
"""A late answer is for one of the last pieces of work that have ended."""


class NextInput(NamedTuple):
    input: e.Input
    bound: str | None = None
    """The one that it counts against."""

    @property
    def is_work(self) -> bool:
        return self.bound in (None, SURPRISE)


@define
class Position:
    """All that decides what can happen next."""

    state: State = field(factory=new_state)
    spent: dict[str, int] = field(factory=dict)
    replies: dict[str | None, int] = field(factory=dict)
    past: tuple[Work, ...] = ()


@frozen
class Space:
    opening: e.SessionOpened
    repertoire: Repertoire
    bounds: Mapping[str, int]
    """How often each of `ACTS` and a late answer may come. `surprises` bounds the answers that are not the
    first of their work's, which are otherwise free."""
    steps: int
    """How many replies the models give, in all agents together."""
    prompt: str | None = None

    def choices(self, at: Position, pending: Sequence[Work]) -> list[NextInput]:
        """Always in the same order, so that a path of indexes leads to the same state again."""
        held_back = self.held_back(at, pending)
        choices = [choice for work in pending if work not in held_back for choice in self.endings(at, work)]
        for bound in self.bounds:
            if bound in ACTS and self._has_left(at, bound):
                name = f"{bound.removesuffix('s')}-{at.spent.get(bound, 0) + 1}"
                words = (
                    self.prompt if self.prompt is not None and bound == "prompts" else name.replace("-", " ")
                )
                choices += [NextInput(input, bound) for input in ACTS[bound](at.state, name, words)]
        for work in answerable_late(at.past, pending) if at.past else ():
            choices.append(NextInput(next(self.endings(at, work)).input, LATE))
        return choices

    def held_back(self, at: Position, pending: Sequence[Work]) -> list[Work]:
        """The requests that get no reply, as the bound on steps has been reached."""
        if sum(at.replies.values()) < self.steps:
            return []
        return [work for work in pending if isinstance(work, AskModel) and work.purpose == "turn"]

    def endings(self, at: Position, work: Work) -> Iterator[NextInput]:
        step = at.replies.get(work.agent, 0)
        words = _words_for(work, step)
        for index, answer in enumerate(dict.fromkeys(self.repertoire.answers(work, step))):
            bound = SURPRISE if index and SURPRISE in self.bounds else None
            if bound and not self._has_left(at, bound):
                return
            yield NextInput(answer(at.state, work, words), bound)

    def count(self, at: Position, choice: NextInput, batch: Batch) -> None:
        """`batch` has just followed from `choice`."""
        if choice.bound:
            at.spent = dict(sorted({**at.spent, choice.bound: at.spent.get(choice.bound, 0) + 1}.items()))
        if isinstance(reply := batch.events[0], e.ModelResponded):
            at.replies[reply.agent] = at.replies.get(reply.agent, 0) + 1

    def remember(self, at: Position, before: Sequence[Work], batch: Batch, after: Sequence[Work]) -> None:
        is_wanted = self._has_left(at, LATE)
        at.past = (*at.past, *ended_work(before, batch, after))[-_RECENT_WORK:] if is_wanted else ()

    def _has_left(self, at: Position, bound: str) -> bool:
        return at.spent.get(bound, 0) < self.bounds.get(bound, 0)


def _words_for(work: Work, step: int) -> str:
    """They tell who speaks, and are the same in every order."""
    if isinstance(work, RunHook):
        return work.handler.label
    return f"reply{step + 1}" if isinstance(work, AskModel) else "result"
