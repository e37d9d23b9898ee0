"""A Hypothesis state machine over the pure core, and all that must hold for a session that it makes."""

from collections import Counter
from typing import ClassVar

import attrs
from hypothesis import note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.properties.oracles import claude, codex
from tests.properties.seeded import SEEDED
from turnflow.errors import IllegalMoveError
from turnflow.hosts import MOMENT_OF, new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.invariants import INVARIANTS, Checker
from turnflow.lifecycle.machines import SessionPhase, TurnPhase
from turnflow.lifecycle.work import AskModel, RunHook, RunTool, Wait
from turnflow.log.codec import as_logged
from turnflow.log.replay import decide_again
from turnflow.testing.actors import World
from turnflow.testing.strategies import session_openings, texts, work_rolls

ORACLES_OF = {"codex": codex, "claude": claude}

rolls = st.integers(0, 255)


class Lifecycle(RuleBasedStateMachine):
    """In each step some work ends, in any order and any way, and then the user acts."""

    totals: ClassVar = Counter()

    def __init__(self, host, hooked):
        super().__init__()
        self.host, self.hooked = host, hooked

    @initialize(data=st.data(), text=texts())
    def open(self, data, text):
        opening = data.draw(session_openings(host=self.host))
        handlers = tuple(handler for handler in opening.handlers if handler.event in self.hooked)
        self.world = World(attrs.evolve(opening, handlers=handlers), text)
        self.simulator = self.world.simulator
        self.checker = Checker(INVARIANTS, MOMENT_OF)
        self.checked = self.followed = 0
        self.under_way = {}

    @rule(work=work_rolls())
    def wait(self, work):
        self.world.work(work)

    @rule(work=work_rolls(), whom=rolls)
    def prompt_or_steer(self, work, whom):
        self.world.work(work)
        self.world.type(whom)

    @rule(work=work_rolls(), whom=rolls)
    def interrupt(self, work, whom):
        self.world.work(work)
        self.world.act("interrupts", whom)

    @rule(work=work_rolls(), whom=rolls)
    def steer_and_interrupt(self, work, whom):
        self.prompt_or_steer(work, whom)
        self.world.act("interrupts", whom)

    @rule(work=st.binary(min_size=40, max_size=40))
    def steer_during_a_stop_loop(self, work):
        """Chance alone seldom hits this moment."""
        for at in range(0, len(work), 2):
            self.world.work(work[at : at + 2])
            turn = self.simulator.state.main.turn
            if turn.phase is TurnPhase.STOP_HOOKS and turn.stop_continuations:
                self.world.type(0)
                return

    @rule(work=work_rolls(), how=rolls)
    def answer_late(self, work, how):
        self.world.work(work)
        before = len(self.simulator.records)
        self.world.answer_late(how)
        assert [type(record.event) for record in self.simulator.records[before:]] in ([], [e.ArrivedLate])

    @rule(work=work_rolls())
    def compact(self, work):
        self.world.work(work)
        self.world.act("compactions")

    @rule(work=work_rolls(), endings=st.sampled_from([["closes"], ["crashes"], ["closes", "crashes"]]))
    def close_or_crash(self, work, endings):
        self.world.work(work)
        for ending in endings:
            self.world.act(ending)

    @invariant()
    def invariants_hold(self):
        self.checker.take(self.simulator.records[self.checked :])
        self.checked = len(self.simulator.records)
        assert not self.checker.violations

    @invariant()
    def no_turn_is_stuck(self):
        self.totals["steps"] += 1
        state = self.simulator.state
        working = {work.agent for work in self.simulator.pending if self.simulator.mode_of(work) == "sync"}
        # A subagent began after the agent that waits for it.
        for agent in reversed(state.busy.values()):
            if any(call.child in working - {None} for call in agent.turn.calls.values()):
                working.add(agent.id)
        # A host may run the hooks of a session's start before any turn.
        assert state.busy.keys() <= working <= {*state.busy, *[None] * bool(state.main.start_sources)}
        if self.host == "claude" and state.phase is SessionPhase.OPEN and None not in working:
            assert all(item.can_wait for item in state.main.inbox), "input waits, and no turn comes for it"

    @invariant()
    def batches_add_up_to_what_is_pending(self):
        """A runtime that follows the batches has just the work under way that the state waits for."""
        for batch in self.simulator.batches[self.followed :]:
            answered = [work.id for work in self.under_way.values() if ends(batch.events[0], work)]
            assert len(answered) <= 1
            self.under_way |= {work.id: work for work in batch.start}
            for work_id in {*answered, *batch.cancel}:
                del self.under_way[work_id]
            acts = any(isinstance(work, RunTool) for work in batch.start)
            assert batch.must_sync or not (acts or isinstance(batch.events[-1], e.TurnEnded))
        self.followed = len(self.simulator.batches)
        assert tuple(self.under_way.values()) == self.simulator.pending

    def teardown(self):
        if not hasattr(self, "world"):
            return
        try:
            self.finish()
        except (AssertionError, IllegalMoveError):
            note("\n".join(f"{record.seq} {record.event!r:.300}" for record in self.simulator.records))
            raise

    def finish(self):
        world, simulator = self.world, self.simulator
        world.settle()
        assert not simulator.state.busy
        world.act("closes")
        world.settle()
        assert simulator.state.phase is SessionPhase.CLOSED
        self.invariants_hold()
        events = [record.event for record in simulator.records]
        self.ask_oracles(events)
        assert_replays(simulator)
        inputs = sum(record.cause is None for record in simulator.records)
        self.totals.update(sessions=1, inputs=inputs, events=len(events))

    def ask_oracles(self, events):
        oracles = ORACLES_OF[self.host]
        for oracle in oracles.ORACLES:
            oracle(events)
        started = [work for batch in self.simulator.batches for work in batch.start]
        oracles.hooks_read_the_facts(events, {w.run: w.stdin for w in started if isinstance(w, RunHook)})


def ends(input, work):
    if isinstance(work, RunHook):
        return getattr(input, "run", None) == work.run and type(input) is not e.HookBackgrounded
    if isinstance(work, AskModel):
        return (input.agent, getattr(input, "request", None)) == (work.agent, work.request)
    call = getattr(work.then, "call", None) if isinstance(work, Wait) else work.call.id
    return call is not None and (input.agent, getattr(input, "call", None)) == (work.agent, call)


def assert_replays(simulator):
    """Through the codec, deciding again gives the same events and state, as does `evolve` alone."""
    batches, decided, evolved = [], new_state(), new_state()
    for record in simulator.records:
        if record.cause is None:
            batches.append([])
        batches[-1].append(e.Record(record.seq, record.line, None, as_logged(record.event)))
    for record in decide_again(batches, decided):
        evolve(evolved, record.event)
    assert decided == evolved == simulator.state


def run_lifecycle(number, host, *, examples, steps=30, hooked=MOMENT_OF, machine=Lifecycle):
    """`number` seeds the run. With few events `hooked`, each of them comes round more often."""
    chosen = settings(SEEDED, max_examples=examples, stateful_step_count=steps)
    run_state_machine_as_test(seed(number)(lambda: machine(host, hooked)), settings=chosen)
