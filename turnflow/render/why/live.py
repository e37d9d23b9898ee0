"""The lines of `why --follow`."""

from collections import deque
from collections.abc import Callable, Iterable

from turnflow.analysis.why import Continuation, ExplainedTurn, Listener, Loop
from turnflow.analysis.why.calls import shown_name
from turnflow.analysis.why.costs import UNPROMPTED
from turnflow.analysis.why.listeners import Choice
from turnflow.analysis.why.loops import SENDING_BACK
from turnflow.hooks.moments import Moment
from turnflow.hosts.codex.events import EVENT_AT
from turnflow.render.text import clip, paint, plural
from turnflow.render.why import loops
from turnflow.render.why.ending import how_it_ended
from turnflow.render.why.words import CAUSE_NAMES, excerpt, named_hook
from turnflow.sources.traces import StepCause

_BACKLOG = 200


class Commentary(Listener):
    """Tells of each continuation and each runaway. Of what the file already holds, only the latest.

    A runaway's steps would push its warning out of sight, so they get a line only as their count doubles.
    """

    def __init__(self, say: Callable[[Iterable[str]], None], choice: Choice | None = None) -> None:
        self._choice = choice or Choice()
        self._say = say
        self._backlog: deque[str] | None = deque(maxlen=_BACKLOG)
        self._told = 0
        self._warnings: deque[tuple[int, list[str]]] = deque(maxlen=_BACKLOG)
        self._runaways: deque[tuple[ExplainedTurn, Loop]] = deque(maxlen=_BACKLOG)
        self._counts_told: dict[Loop, int] = {}
        """Of the runaways that may still go on."""

    @property
    def pinned(self) -> list[str]:
        """Each warning as it is now."""
        return [warning_lines(turn, loop)[0] for turn, loop in self._runaways]

    def started(self, turn: ExplainedTurn) -> None:
        if turn.started_by not in UNPROMPTED:
            self._counts_told = {loop: n for loop, n in self._counts_told.items() if loop.agent != turn.agent}
        self._tell_unless_looping(turn, started_line(turn))
        self._choice.started(turn)

    def continued(self, turn: ExplainedTurn, continuation: Continuation) -> None:
        self._tell_unless_looping(turn, continued_line(turn, continuation))
        if self._choice.wants_continuations:
            self._choice.continued(turn, continuation)

    def ran_away(self, turn: ExplainedTurn, loop: Loop) -> None:
        self._counts_told[loop] = loop.count
        if any(outer.is_runaway and loops.blocked_inside(outer) is loop for outer in turn.loops):
            return  # That warning has told of it.
        lines = warning_lines(turn, loop)
        self._warnings.append((self._told, lines))
        self._runaways.append((turn, loop))
        self._tell(lines)

    def ended(self, turn: ExplainedTurn) -> bool:
        if turn.status == "completed" and turn.chain and turn.chain.loop.is_runaway:
            self._tell_unless_looping(turn, ended_line(turn))
        elif turn.status != "unfinished":
            self._tell([ended_line(turn)])
        return self._choice.ended(turn)

    def catch_up(self) -> None:
        """The end of the file is reached, so from here on everything is told at once."""
        backlog, self._backlog = self._backlog, None
        if backlog is None:
            return
        if dropped := self._told - len(backlog):
            self._say(line for place, lines in self._warnings if place < dropped for line in lines)
            self._say([paint(f"({plural(dropped, 'earlier line')} left out)", "faint")])
        self._say(backlog)

    def _tell_unless_looping(self, turn: ExplainedTurn, line: str) -> None:
        looping = (loop for loop in self._counts_told if loop.agent == turn.agent and _goes_on(loop))
        if (loop := next(looping, None)) is None:
            self._tell([line])
        elif loop.count >= 2 * self._counts_told[loop]:
            self._counts_told[loop] = loop.count
            self._tell([paint(f"{_place(turn, loop.last_line)} goes on: {_so_far(loop)}", "bad")])

    def _tell(self, lines: list[str]) -> None:
        self._told += len(lines)
        if self._backlog is None:
            self._say(lines)
        else:
            self._backlog += lines


def started_line(turn: ExplainedTurn) -> str:
    by = turn.started_by.replace("_", " ")
    return f"{_place(turn, turn.line)} started ({by})"


def continued_line(turn: ExplainedTurn, step: Continuation) -> str:
    causes = "; ".join(dict.fromkeys(map(_cause, step.causes))) + (" (polling)" if step.polling else "")
    return f"{_place(turn, step.line)} continued, step {step.step}: {causes}"


def ended_line(turn: ExplainedTurn) -> str:
    spent = f"{plural(turn.model_steps, 'step')}, {plural(turn.costs.tokens, 'token')}"
    return f"{_place(turn, turn.end_line or turn.line)} ended: {how_it_ended(turn)} ({spent})"


def warning_lines(turn: ExplainedTurn, loop: Loop) -> list[str]:
    warning = f"{_place(turn, loop.runaway_line or loop.last_line)} {alarm(loop)}"
    return [paint(warning, "bad"), *(f"  {line}" for line in loops.remedy(loop))]


def alarm(loop: Loop) -> str:
    return f"RUNAWAY: {_so_far(loop)}"


def _so_far(loop: Loop) -> str:
    spent = f", {loop.tokens:,} tokens so far" if loop.tokens else ""
    return f"{loops.in_brief(loop)} (from line {loop.first_line}{spent})"


def _goes_on(loop: Loop) -> bool:
    return loop.round is not None and (loop.kind in SENDING_BACK or not loop.round.new_calls)


def _place(turn: ExplainedTurn, line: int) -> str:
    subagent = f"subagent {clip(turn.agent, 9)} " if turn.agent else ""
    return f"line {line}: {subagent}turn {turn.number}"


def _cause(cause: StepCause) -> str:
    words = CAUSE_NAMES[cause.kind]
    if cause.kind == "stop_hook":
        words = named_hook(EVENT_AT[Moment.BEFORE_STOP], str(cause.hook) if cause.hook else None)
        words += f": {excerpt(cause.text, 80)}" if cause.text else ""
    elif cause.tool:
        words += f" from {clip(shown_name(cause.tool), 40)}"
    return f"{words} (inferred)" if cause.inferred else words
