"""Gives the hook runs in a log of `turnflow record` to the points that they belong to."""

from turnflow.analysis.backtest.outcome import Run
from turnflow.analysis.backtest.points import Point
from turnflow.hooks.protocol import HookEvent
from turnflow.lifecycle import events as e

# The runs of these events follow the record that shows their point. All others precede it.
_FOLLOWING = ("PreToolUse", "PostToolUse", "PostCompact", "PostModelRequest")


class RecordedRuns:
    def __init__(self) -> None:
        self._groups: dict[tuple[HookEvent, str | None], list[Run]] = {}
        self._running: dict[int, list[Run]] = {}
        self._waiting: list[Point] = []

    def note(self, event: e.Event) -> None:
        match event:
            case e.HookStarted():
                key = event.event, event.call
                if event.group is None and event.event not in _FOLLOWING:
                    self._groups[key] = []
                self._running[event.run] = self._groups.get(key, [])
            case e.HookCompleted():
                self._running.pop(event.run).append(Run(event.hook, event.verdict))
            case e.HookCancelled():
                del self._running[event.run]
            case e.ModelResponded() | e.TurnStarted():
                while self._waiting:
                    self._waiting.pop().awaits = 0
                self._groups = {key: runs for key, runs in self._groups.items() if key[1] is None}

    def give_to(self, point: Point) -> None:
        key = point.event, point.call.id if point.call else None
        if point.event not in _FOLLOWING:
            point.runs = self._groups.pop(key, [])
            return
        self._groups[key] = point.runs
        if point.call is None:
            point.awaits = 1
            self._waiting.append(point)
