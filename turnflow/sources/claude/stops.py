"""What Stop hooks said after a step. It proves a continuation only if another step follows."""

import re

from attrs import Factory, define

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Block
from turnflow.sources.emitter import LOOK_AHEAD, EventEmitter, Place
from turnflow.sources.rows import Row, objects, string

FEEDBACK = "Stop hook feedback:"
_FROM_COMMAND = re.compile(r"(?:- )?\[(.*?)\]: (.*)", re.DOTALL)
_CAP = re.compile(r"(\d{1,9}) consecutive times")


def split_command(text: str) -> tuple[str | None, str]:
    """A hook that exits 2 is quoted as `[command]: stderr`; a JSON block is the bare reason."""
    found = _FROM_COMMAND.match(text)
    return (found[1], found[2].rstrip()) if found else (None, text)


@define
class _Demand:
    place: Place
    text: str
    hook: str | None
    reason: str
    is_goal: bool = False

    def attribute(self, command: str) -> None:
        quoted = self.text.removeprefix(f"[{command}]: ")
        self.hook, self.reason = command, quoted if quoted == self.text else quoted.rstrip()


@define
class Stops:
    _demands: list[_Demand] = Factory(list)
    ending: e.TurnCompleted | None = None
    """Set when a hook or the cap has ended the turn."""

    def add_feedback(self, text: str, place: Place, *, is_goal: bool) -> None:
        text = text.removeprefix(FEEDBACK).removeprefix("\n")
        self._add(_Demand(place, text, *split_command(text), is_goal))

    def add_context(self, text: str, place: Place) -> None:
        self._add(_Demand(place, text, None, text))

    def _add(self, demand: _Demand) -> None:
        if len(self._demands) < LOOK_AHEAD:
            self._demands.append(demand)

    def name_hook(self, error: Row) -> None:
        command = string(error.get("command"))
        if command and self._demands and self._demands[-1].text == error.get("blockingError"):
            self._demands[-1].attribute(command)

    def note_unmet_goal(self, status: Row, place: Place) -> None:
        condition = string(status.get("condition"))
        for demand in reversed(self._demands):
            if demand.is_goal or demand.text.startswith(f"[{condition}]"):
                demand.is_goal = True
                return
        self._add(_Demand(place, "", condition, string(status.get("reason")), is_goal=True))

    def take_summary(self, summary: Row) -> None:
        commands = [string(info.get("command")) for info in objects(summary.get("hookInfos"))]
        for demand in self._demands:
            quoted = [command for command in commands if demand.text.startswith(f"[{command}]: ")]
            if quoted or (len(commands) == 1 and commands[0] and demand.hook is None):
                demand.attribute((quoted or commands)[0])
        if summary.get("preventedContinuation"):
            hooks = tuple(commands) if len(commands) == 1 else ()
            text = string(summary.get("stopReason")) or None
            self.ending = e.TurnCompleted(reason="hook_stopped", hooks=hooks, text=text)

    def overrule(self, notice: str) -> None:
        blocks = _CAP.search(notice)
        self.ending = e.TurnCompleted(
            reason="cap",
            hooks=tuple(demand.hook for demand in self._demands if demand.hook),
            text=self._demands[0].reason if self._demands else None,
            cap=int(blocks[1]) - 1 if blocks else None,
        )

    def confirm(self, emitter: EventEmitter) -> None:
        """A step follows."""
        if self._demands:
            hooks = [demand for demand in self._demands if not demand.is_goal]
            if hooks:
                emitter.block_stop([Block(hook=d.hook, reason=d.reason) for d in hooks], hooks[0].place)
            for goal in (demand for demand in self._demands if demand.is_goal):
                emitter.add_cause("goal", goal.place[0], goal.reason)
            self._demands.clear()
        self.ending = None
