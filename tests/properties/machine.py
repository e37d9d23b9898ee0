"""A Hypothesis state machine over the pure core, and all that must hold for a session that it makes."""

from collections import Counter
from typing import ClassVar

from hypothesis import note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.properties.audit import audit
from tests.properties.seeded import SEEDED
from turnflow.errors import IllegalMoveError
from turnflow.hosts import MOMENT_OF, new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.invariants import INVARIANTS, Checker
from turnflow.lifecycle.machines import SessionPhase
from turnflow.log.codec import as_logged
from turnflow.log.replay import decide_again
from turnflow.testing.actors import World
from turnflow.testing.simulator import why_stuck
from turnflow.testing.strategies import session_openings, texts, work_rolls

rolls = st.integers(0, 255)


class Lifecycle(RuleBasedStateMachine):
    """In each step some work ends, in any order and any way, and then the user acts."""

    totals: ClassVar = Counter()

    def __init__(self, host):
        super().__init__()
        self.host = host

    @initialize(data=st.data(), text=texts())
    def open(self, data, text):
        self.world = World(data.draw(session_openings(host=self.host)), text)
        self.simulator = self.world.simulator
        self.checker = Checker(INVARIANTS, MOMENT_OF)
        self.checked = 0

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
        assert why_stuck(self.simulator.state, self.simulator.pending) is None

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
        audit(simulator.batches, simulator.state)
        assert_replays(simulator)
        inputs = sum(record.cause is None for record in simulator.records)
        self.totals.update(sessions=1, inputs=inputs, events=len(simulator.records))


class OutsideInputs(Lifecycle):
    @rule(
        work=work_rolls(),
        kind=st.sampled_from(("triggers", "commands", "messages", "full_histories")),
        how=rolls,
    )
    def act_as_only_recorded_sessions_do(self, work, kind, how):
        self.world.work(work)
        self.world.act(kind, how)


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


def run_lifecycle(number, host, *, examples, steps=30, machine=Lifecycle):
    """`number` seeds the run."""
    chosen = settings(SEEDED, max_examples=examples, stateful_step_count=steps)
    run_state_machine_as_test(seed(number)(lambda: machine(host)), settings=chosen)
