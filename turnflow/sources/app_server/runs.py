"""Pairs `hook/started` with `hook/completed`, and folds the runs of one event."""

from collections.abc import Container
from typing import NamedTuple

from attrs import Factory, define

from turnflow.hooks.fold import Effect, fold
from turnflow.hooks.names import TOOL_EVENTS
from turnflow.hooks.protocol import HookEvent
from turnflow.lifecycle import events as e
from turnflow.sources.app_server.journal import Journal
from turnflow.sources.app_server.verdicts import id_of, verdict_of
from turnflow.sources.rows import Row

_DETACHED = ("Interrupt", "SessionEnd")


def call_of(event: HookEvent | None, run: Row) -> str | None:
    """A tool hook's run id ends in the id of its call."""
    if event is None or event not in TOOL_EVENTS:
        return None
    call: str = run["id"].removeprefix(id_of(event, run))[1:]
    return call.removesuffix(":retry") or None


class Outcome(NamedTuple):
    effect: Effect
    deciders: list[e.HookCompleted]
    results: list[e.HookCompleted]


@define
class _Group:
    first: int
    running: dict[str, int] = Factory(dict)
    """The runs by their hook."""
    results: list[e.HookCompleted] = Factory(list)


class Runs:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._groups: dict[tuple[HookEvent, str], _Group] = {}

    def start(self, event: HookEvent, run: Row, call: str | None) -> None:
        hook, key = id_of(event, run), _key(event, run)
        if (group := self._groups.get(key)) and hook in group.running:
            self._cancel(key)
            group = None
        seq = self._journal.next_seq
        self._journal.emit(
            e.HookStarted(
                run=seq,
                hook=hook,
                event=event,
                mode="detached" if event in _DETACHED else "sync",
                group=group.first if group else None,
                call=call,
            )
        )
        self._groups.setdefault(key, _Group(seq)).running[hook] = seq

    def complete(self, event: HookEvent, run: Row, call: str | None) -> Outcome | None:
        """What the group came to, once this is its last run."""
        hook, key, verdict = id_of(event, run), _key(event, run), verdict_of(run)
        if key not in self._groups or hook not in self._groups[key].running:
            self.start(event, run, call)
        group = self._groups[key]
        result = e.HookCompleted(run=group.running[hook], hook=hook, event=event, verdict=verdict)
        self._journal.emit(result)
        del group.running[hook]
        group.results.append(result)
        if group.running:
            return None
        del self._groups[key]
        effect, deciders = fold(event, [each.verdict for each in group.results], ())
        return Outcome(effect, [group.results[index] for index in deciders], group.results)

    def cancel(self, sparing: Container[HookEvent] = ()) -> None:
        """Codex says nothing more of a run that it has killed."""
        for key in [key for key in self._groups if key[0] not in sparing]:
            self._cancel(key)

    def _cancel(self, key: tuple[HookEvent, str]) -> None:
        for hook, run in self._groups.pop(key).running.items():
            self._journal.emit(e.HookCancelled(run=run, hook=hook, event=key[0]))


def _key(event: HookEvent, run: Row) -> tuple[HookEvent, str]:
    """Run ids recur in each round, but what follows the hook's id tells concurrent groups apart."""
    return event, run["id"].removeprefix(id_of(event, run))
