"""Pairs `hook/started` with `hook/completed`, and folds the runs of one event."""

from collections.abc import Container

from attrs import Factory, define

from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.moments import CALLS, NOTIFICATIONS
from turnflow.hosts import CODEX, MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.rules.dispatch import FoldedRuns
from turnflow.sources.app_server.thread_log import CheckedLog
from turnflow.sources.app_server.verdicts import id_of, verdict_of
from turnflow.sources.rows import Row


def call_of(event: HookEvent | None, run: Row) -> str | None:
    """A tool hook's run id ends in the id of its call."""
    if event is None or MOMENT_OF[event] not in CALLS:
        return None
    call: str = run["id"].removeprefix(id_of(event, run))[1:]
    return call.removesuffix(":retry") or None


@define
class _Group:
    first: int
    running: dict[str, int] = Factory(dict)
    """The runs by their hook."""
    results: list[e.HookCompleted] = Factory(list)


class StreamRuns:
    def __init__(self, log: CheckedLog) -> None:
        self._log = log
        self._groups: dict[tuple[HookEvent, str], _Group] = {}

    def start(self, event: HookEvent, run: Row, call: str | None) -> None:
        hook, key = id_of(event, run), _key(event, run)
        if (group := self._groups.get(key)) and hook in group.running:
            self._cancel(key)
            group = None
        seq = self._log.next_seq
        self._log.emit(
            e.HookStarted(
                run=seq,
                hook=hook,
                event=event,
                mode="detached" if MOMENT_OF[event] in NOTIFICATIONS else "sync",
                group=group.first if group else None,
                call=call,
            )
        )
        self._groups.setdefault(key, _Group(seq)).running[hook] = seq

    def complete(self, event: HookEvent, run: Row, call: str | None) -> FoldedRuns | None:
        """What the group came to, once this is its last run."""
        hook, key, verdict = id_of(event, run), _key(event, run), verdict_of(run)
        if key not in self._groups or hook not in self._groups[key].running:
            self.start(event, run, call)
        group = self._groups[key]
        result = e.HookCompleted(run=group.running[hook], hook=hook, event=event, verdict=verdict)
        self._log.emit(result)
        del group.running[hook]
        group.results.append(result)
        if group.running:
            return None
        del self._groups[key]
        effect, deciders = CODEX.events[event].fold([each.verdict for each in group.results], ())
        return FoldedRuns(effect, [group.results[index] for index in deciders], group.results)

    def cancel(self, sparing: Container[HookEvent] = ()) -> None:
        """Codex says nothing more of a run that it has killed."""
        for key in [key for key in self._groups if key[0] not in sparing]:
            self._cancel(key)

    def _cancel(self, key: tuple[HookEvent, str]) -> None:
        for hook, run in self._groups.pop(key).running.items():
            self._log.emit(e.HookCancelled(run=run, hook=hook, event=key[0]))


def _key(event: HookEvent, run: Row) -> tuple[HookEvent, str]:
    """Run ids recur in each round, but what follows the hook's id tells concurrent groups apart."""
    return event, run["id"].removeprefix(id_of(event, run))
