"""The world around a simulated session: work that finishes, and a user who acts at any moment."""

from attrs import evolve

from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.work import Work
from turnflow.testing.answers import answer
from turnflow.testing.repertoire import pick
from turnflow.testing.simulator import Simulator

_MAX_SETTLING_INPUTS = 10_000


class World:
    """Each method takes rolls, as `answers` does, and is allowed in every state."""

    def __init__(self, opening: e.SessionOpened, text: str = "") -> None:
        """`text` goes into every prompt, reply and hook output."""
        self.simulator = Simulator()
        self.simulator.feed(opening)
        self._opening = opening
        self._text = text
        self._state = self.simulator.state

    def work(self, rolls: bytes) -> None:
        """Each pair of rolls says which work ends next, and how. If there is none, the user prompts."""
        for which, how in zip(rolls[::2], rolls[1::2], strict=False):
            pending = self.simulator.pending
            # Async hooks mostly lag behind, so that they pile up and outlive turns.
            awaited = [work for work in pending if self.simulator.mode_of(work) in ("sync", "detached")]
            if candidates := pending if which >= 192 else awaited:
                self.simulator.feed(answer(self.simulator, pick(candidates, which), how, self._text))
            else:
                self.type(0)

    def type(self, roll: int) -> None:
        """A steer if the agent is in a turn, or else a prompt."""
        agent = self._agent(roll)
        if self._state.phase is SessionPhase.CLOSED:
            later = [source for source in self._state.host.openings if source != "startup"]
            self.simulator.feed(evolve(self._opening, source=pick(later, roll)))
        elif agent in self._state.busy or self._state.phase is SessionPhase.CLOSING:
            self.simulator.feed(e.InputSteered(agent=agent, text=self._words()))
        else:
            self.simulator.feed(e.PromptSubmitted(agent=agent, turn_id=self._turn_id(), text=self._words()))

    def interrupt(self, roll: int) -> None:
        self.simulator.feed(e.InterruptRequested(agent=self._agent(roll)))

    def compact(self) -> None:
        if self._state.phase is SessionPhase.OPEN and None not in self._state.busy:
            self.simulator.feed(e.CompactionRequested(turn_id=self._turn_id()))

    def answer_late(self, roll: int) -> None:
        """Answer work that was cancelled, or that has been answered already."""
        open_again = set(filter(None, map(_question_of, self.simulator.pending)))
        if past := [work for work in self.simulator.past if _question_of(work) not in open_again]:
            work = pick(past, -1 - roll)
            self.simulator.feed(answer(self.simulator, work, roll, self._text))

    def close(self) -> None:
        if self._state.phase is SessionPhase.OPEN:
            self.simulator.feed(e.CloseRequested())

    def crash(self) -> None:
        if self._state.phase is not SessionPhase.CLOSED:
            self.simulator.feed(e.CrashNoticed())

    def settle(self) -> None:
        """End all work in the plainest way, until none is left."""
        for _ in range(_MAX_SETTLING_INPUTS):
            if not (pending := self.simulator.pending):
                return
            self.simulator.feed(answer(self.simulator, pending[0], 0, self._text))
        raise AssertionError("the session goes on although every hook is silent and the model is done")

    def _agent(self, roll: int) -> str | None:
        """Mostly the main agent."""
        agents = [agent.id for agent in self._state.agents.values() if not agent.closed]
        return pick(agents, roll) if roll >= 128 else None

    def _words(self) -> str:
        return f"#{self._state.seq + 1}{self._text}"

    def _turn_id(self) -> str:
        return f"turn-{self._state.seq + 1}"


def _question_of(work: Work) -> tuple[object, ...] | None:
    """All that an answer about a call tells of its question, which can be put twice."""
    call = getattr(work, "call", None)
    return call and (type(work), call.id, getattr(work, "approver", None))
