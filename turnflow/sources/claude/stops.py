"""What Stop hooks said after a step. It proves a continuation only if another step follows."""

import re

from attrs import Factory, define

from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Block
from turnflow.sources.claude.hook_runs import FAILED, failure, run_events
from turnflow.sources.emitter import LOOK_AHEAD, EventEmitter, Place
from turnflow.sources.rows import Row, objects, string

FEEDBACK = "Stop hook feedback:"
FROM_COMMAND = re.compile(r"(?:- )?\[(.*?)\]: (.*)", re.DOTALL)
CAP = re.compile(r"(\d{1,9}) consecutive times")


def split_command(text: str) -> tuple[str | None, str]:
    """A hook that exits 2 is quoted as `[command]: stderr`; a JSON block is the bare reason."""
    found = FROM_COMMAND.match(text)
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
    _held_runs: list[tuple[e.Event, Place]] = Factory(list)
    """Runs whose rows came after a demand. They wait with it, so that events keep the file's order."""
    ending: e.TurnCompleted | None = None
    """Set when a hook or the cap has ended the turn."""
    told: list[tuple[str, bool]] = Factory(list)
    """The hooks whose runs had rows of their own since the last summary, and whether each failed."""
    untimed: list[str] = Factory(list)
    """The hooks of the last summary that it gives no time for: those that blocked or are async."""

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

    @property
    def has_demands(self) -> bool:
        return bool(self._demands)

    def hold_runs(self, events: list[e.Event], place: Place) -> None:
        if len(self._held_runs) < LOOK_AHEAD:
            self._held_runs += [(event, place) for event in events]

    def release_runs(self, emitter: EventEmitter) -> None:
        for event, place in self._held_runs:
            emitter.emit(event, at=place)
        self._held_runs.clear()

    def tell_unheeded(self, emitter: EventEmitter, event: str) -> None:
        """The turn is over, and nothing in the file overruled these demands."""
        for demand in self._demands:
            verdict = Verdict(status="blocked", reason=demand.reason)
            for each in run_events(demand.place[0], event, demand.hook or "", verdict, {}):
                emitter.emit(each, at=demand.place)
        self._demands.clear()

    def take_summary(self, summary: Row, line: int, event: str) -> list[e.Event]:
        """Returns the runs that only the summary tells of."""
        infos = objects(summary.get("hookInfos"))
        commands = [string(info.get("command")) for info in infos]
        self.untimed = [string(info.get("command")) for info in infos if "durationMs" not in info]
        self._name_blockers(commands)
        if summary.get("preventedContinuation"):
            hooks = tuple(commands) if len(commands) == 1 else ()
            text = string(summary.get("stopReason")) or None
            self.ending = e.TurnCompleted(reason="hook_stopped", hooks=hooks, text=text)
        runs, self.told = self._untold_runs(summary, infos, line, event), []
        return runs

    def _name_blockers(self, commands: list[str]) -> None:
        for demand in self._demands:
            if quoted := [command for command in commands if demand.text.startswith(f"[{command}]: ")]:
                demand.attribute(quoted[0])
        unnamed = [demand for demand in self._demands if demand.hook is None]
        named = {demand.hook for demand in self._demands}
        suspects = commands if len(commands) == 1 else [each for each in self.untimed if each not in named]
        if len(suspects) == 1 and suspects[0] and (len(unnamed) == 1 or len(commands) == 1):
            for demand in unnamed:
                demand.attribute(suspects[0])

    def _untold_runs(self, summary: Row, infos: list[Row], line: int, event: str) -> list[e.Event]:
        errors = summary.get("hookErrors")
        crashes = [each for each in errors if string(each).startswith(FAILED)] if type(errors) is list else []
        crashes = crashes[sum(has_failed for _, has_failed in self.told) :]
        told = {command for command, _ in self.told}
        runs = []
        for info in infos:
            command = string(info.get("command"))
            if command in told:
                continue
            if crashes and len(infos) == 1:
                runs += run_events(line, event, command, failure(crashes.pop()), {})
            elif "durationMs" in info:
                runs += run_events(line, event, command, Verdict(status="completed"), info)
        for crash in crashes:
            runs += run_events(line, event, "", failure(crash), {})
        for text in self._blocks_without_feedback(summary):
            hook, reason = split_command(text)
            runs += run_events(line, event, hook or "", Verdict(status="blocked", reason=reason), {})
        return runs

    def _blocks_without_feedback(self, summary: Row) -> list[str]:
        """Only a summary that marks its failures shows that the other errors are blocks."""
        errors, failed = summary.get("hookErrors"), summary.get("failedHookErrorIndexes")
        if (
            type(errors) is not list
            or type(failed) is not list
            or len(errors) - len(failed) <= len(self._demands)
        ):
            return []
        given = {demand.text for demand in self._demands}
        blocks = (string(error) for index, error in enumerate(errors[:LOOK_AHEAD]) if index not in failed)
        return [text for text in blocks if text not in given]

    def overrule(self, notice: str) -> None:
        blocks = CAP.search(notice)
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
            self.release_runs(emitter)
        self.ending = None
