"""The world around a simulated session: work that finishes, and a user who acts at any moment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve

from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import CallPhase, SessionPhase
from turnflow.lifecycle.state import State
from turnflow.lifecycle.work import Work
from turnflow.testing.answers import CALL_KINDS
from turnflow.testing.repertoire import REPERTOIRES, pick
from turnflow.testing.simulator import Simulator, mode_of

_MAX_SETTLING_INPUTS = 10_000
_Act = Callable[[State, str, str], Sequence[e.Input]]


def _idle(state: State) -> list[str | None]:
    agents = state.agents.values() if state.phase is SessionPhase.OPEN else ()
    return [agent.id for agent in agents if not (agent.closed or agent.id in state.busy)]


def _busy(state: State) -> list[str | None]:
    return [agent for agent in state.agents if agent in state.busy]


def _starting(kind: Any, **fields: Any) -> _Act:
    """An input that starts a turn of the main agent."""
    return lambda state, name, _: [kind(turn_id=f"turn-{name}", **fields)] if None in _idle(state) else []


def _while(phases: Iterable[SessionPhase], *inputs: e.Input) -> _Act:
    return lambda state, name, words: inputs if state.phase in phases else ()


def _inner_calls(state: State, name: str, words: str) -> list[e.Input]:
    uses = CALL_KINDS["codex"](words, "", "")
    return [
        e.ToolCalled(agent=agent.id, parent=call.id, call=f"inner-{name}", name=tool, args=args)
        for agent in state.busy.values()
        for call in agent.turn.calls.values()
        if call.route == "script" and call.phase is CallPhase.RUNNING
        for tool, args in (uses[kind] for kind in ("shell", "patch", "patch_in_shell", "mcp", "malformed"))
    ]


ACTS: Mapping[str, _Act] = {
    "prompts": lambda state, name, words: [
        e.PromptSubmitted(agent=agent, turn_id=f"turn-{name}", text=words) for agent in _idle(state)
    ],
    "steers": lambda state, name, words: [e.InputSteered(agent=agent, text=words) for agent in _busy(state)],
    "interrupts": lambda state, name, words: [e.InterruptRequested(agent=agent) for agent in _busy(state)],
    "compactions": _starting(e.CompactionRequested),
    "closes": _while([SessionPhase.OPEN], e.CloseRequested()),
    "crashes": _while([SessionPhase.OPEN, SessionPhase.CLOSING], e.CrashNoticed()),
    "resumes": lambda state, name, words: [
        evolve(state.opening, source=source)
        for source in state.host.openings
        if state.phase is SessionPhase.CLOSED and source != "startup"
    ],
    # Only recorded sessions give the core these.
    "triggers": _starting(e.TurnTriggered, started_by="goal"),
    "commands": _starting(e.CommandGiven),
    "inner_calls": _inner_calls,
    "full_histories": _while([SessionPhase.OPEN], e.HistoryFilled()),
    "messages": _while(
        [SessionPhase.OPEN],
        *(e.MailQueued(sender="other", text="news", can_wait=can_wait) for can_wait in (False, True)),
    ),
}
"""What can come although no work asks for it. From the state, a new name and some words, each gives the
inputs that are possible now, the main agent's first."""


def answerable_late(past: Iterable[Work], pending: Iterable[Work]) -> list[Work]:
    """An answer about a call tells little of its question, and would count for one that is put again."""
    open_again = set(filter(None, map(_question_of, pending)))
    return [work for work in past if _question_of(work) not in open_again]


def _question_of(work: Work) -> tuple[object, ...] | None:
    call = getattr(work, "call", None)
    return call and (type(work), call.id, getattr(work, "approver", None))


class World:
    """One session, in which rolls of a byte make each choice. 0 is the plainest.

    Hypothesis draws and shrinks bytes far faster than it does nested strategies. Each method is allowed in
    every state.
    """

    def __init__(self, opening: e.SessionOpened, text: str = "") -> None:
        """`text` goes into every prompt, reply and hook output."""
        self.simulator = Simulator()
        self.simulator.feed(opening)
        self._repertoire = REPERTOIRES[opening.host]
        self._text = text
        self._state = self.simulator.state

    def work(self, rolls: bytes) -> None:
        """Each pair of rolls says which work ends next, and how. If there is none, the user prompts."""
        for which, how in zip(rolls[::2], rolls[1::2], strict=False):
            pending = self.simulator.pending
            # Async hooks mostly lag behind, so that they pile up and outlive turns.
            awaited = [work for work in pending if mode_of(self._state, work) in ("sync", "detached")]
            if candidates := pending if which >= 192 else awaited:
                self._answer(pick(candidates, which), how)
            else:
                self.type(0)

    def act(self, kind: str, roll: int = 0) -> None:
        """One of `ACTS`, if it is possible now."""
        self._feed_one(self._possible(kind), roll)

    def type(self, roll: int) -> None:
        """A steer if the agent is in a turn, or else a prompt. A closed session is opened again."""
        self._feed_one(
            [*self._possible("steers"), *self._possible("prompts"), *self._possible("resumes")], roll
        )

    def answer_late(self, roll: int) -> None:
        """Answer work that was cancelled, or that has been answered already."""
        if past := answerable_late(self.simulator.past, self.simulator.pending):
            self._answer(pick(past, -1 - roll), roll)

    def settle(self) -> None:
        """End all work in the plainest way, until none is left."""
        for _ in range(_MAX_SETTLING_INPUTS):
            if not (pending := self.simulator.pending):
                return
            self._answer(pending[0], 0)
        raise AssertionError("the session goes on although every hook is silent and the model is done")

    def _answer(self, work: Work, roll: int) -> None:
        self.simulator.feed(pick(self._repertoire.answers(work), roll)(self._state, work, self._words()))

    def _possible(self, kind: str) -> Sequence[e.Input]:
        return ACTS[kind](self._state, str(self._state.seq + 1), self._words())

    def _feed_one(self, inputs: Sequence[e.Input], roll: int) -> None:
        """Mostly one for the main agent."""
        if inputs := [input for input in inputs if input.agent is None or roll >= 128]:
            self.simulator.feed(pick(inputs, roll))

    def _words(self) -> str:
        """Each text is unique."""
        return f"#{self._state.seq + 1}{self._text}"
