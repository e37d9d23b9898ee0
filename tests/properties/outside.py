"""The lifecycle's machine, with the inputs that only recorded sessions give the core."""

from typing import get_args

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from tests.properties.machine import Lifecycle, rolls
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, ToolOutput
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.values import Call, Trigger
from turnflow.lifecycle.work import AskModel, RunTool
from turnflow.testing.repertoire import REPERTOIRES, pick
from turnflow.testing.strategies import work_rolls

INNER_KINDS = ("shell", "patch", "patch_in_shell", "mcp", "malformed")


class OutsideInputs(Lifecycle):
    def feed_if_open(self, input):
        if self.simulator.state.phase is SessionPhase.OPEN:
            self.simulator.feed(input)

    @rule(work=work_rolls(), by=st.sampled_from(get_args(Trigger)), interrupts=st.booleans())
    def trigger(self, work, by, interrupts):
        self.world.work(work)
        self.world.interrupt(0) if interrupts else self.world.settle()
        if None not in self.simulator.state.busy:
            self.feed_if_open(e.TurnTriggered(turn_id=f"turn-{self.simulator.state.seq}", started_by=by))

    @rule(by=st.sampled_from(get_args(Trigger)))
    def trigger_after_a_failure(self, by):
        for work in self.simulator.pending:
            if isinstance(work, AskModel) and work.agent is None:
                self.simulator.feed(e.ModelFailed(request=work.request, error="down"))
        self.trigger(b"", by, interrupts=False)

    @rule(work=work_rolls(), kind=st.sampled_from(("subagent", "async_hook", "goal")), can_wait=st.booleans())
    def mail(self, work, kind, can_wait):
        self.world.work(work)
        self.feed_if_open(e.MailQueued(sender="other", text="news", kind=kind, can_wait=can_wait))

    @rule(work=work_rolls(), ending=st.sampled_from(("completed", "interrupted", "failed")))
    def give_a_command(self, work, ending):
        self.world.work(work)
        for request in self.simulator.pending:
            if ending == "failed" and isinstance(request, AskModel) and request.agent is None:
                self.simulator.feed(e.ModelFailed(request=request.request, error="down"))
        self.world.settle() if ending == "completed" else self.world.interrupt(0)
        if None not in self.simulator.state.busy:
            self.feed_if_open(e.CommandGiven(turn_id=f"turn-{self.simulator.state.seq}"))

    @rule(is_command=st.booleans())
    def resume_without_a_prompt(self, is_command):
        """Chance alone seldom finds a session that has had no turn."""
        self.world.crash()
        self.world.type(0)
        if None not in self.simulator.state.busy:
            turn = {"turn_id": f"turn-{self.simulator.state.seq}"}
            self.simulator.feed(
                e.CommandGiven(**turn) if is_command else e.TurnTriggered(started_by="goal", **turn)
            )

    @rule(work=work_rolls())
    def fill_history(self, work):
        self.world.work(work)
        self.feed_if_open(e.HistoryFilled())

    @precondition(lambda self: self.host == "codex")
    @rule(work=work_rolls(), choices=st.lists(rolls, max_size=3))
    def run_a_script(self, work, choices):
        simulator = self.simulator
        script = Call(id=f"script-{simulator.state.seq}", name="exec", args="", route="script")
        for request in simulator.pending:
            if isinstance(request, AskModel) and request.purpose == "turn":
                simulator.feed(
                    e.ModelResponded(agent=request.agent, request=request.request, calls=(script,))
                )
                simulator.feed(e.PolicyAnswered(agent=request.agent, call=script.id, ruling="allowed"))
                break
        for running in simulator.pending:
            if isinstance(running, RunTool) and running.call.route == "script":
                for choice in choices:
                    name, args = REPERTOIRES["codex"].calls("x", "", "")[pick(INNER_KINDS, choice)]
                    called = {"call": f"inner-{simulator.state.seq}", "name": name, "args": args}
                    simulator.feed(e.ToolCalled(agent=running.agent, parent=running.call.id, **called))
        self.world.work(work)

    def ask_oracles(self, events):
        """The hosts' oracles know none of these inputs."""
        histories = Histories(HOSTS)
        for event in events:
            assert not (isinstance(event, e.HookDue) and (event.call or "").startswith("script"))
            for item in histories.apply(event):
                assert not (isinstance(item, ToolOutput) and item.call.id.startswith("inner"))
