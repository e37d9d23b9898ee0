"""Folds one agent's events into turns, as they stream by."""

from collections import Counter
from collections.abc import Callable, Container, Mapping
from typing import Any

from turnflow.analysis.why import calls
from turnflow.analysis.why.loops import SENDING_BACK, Loop, abridged
from turnflow.analysis.why.turn import (
    CHARGE_ORDER,
    PROMPT,
    UNASKED,
    Chain,
    Continuation,
    ExplainedTurn,
    HookTrouble,
    Mail,
    Subagent,
    Tokens,
    cost_of,
)
from turnflow.analysis.why.watch import LoopWatch
from turnflow.hooks.verdict import Fault
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources import traces
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.traces import CallTrace, HookIdentity, Step, StepCause

_LONGEST_PROMPT = 200
_KEPT_SUBAGENTS = 1000
_KEPT_TROUBLES = 100


class Listener:
    """Hears of a session as it is read, and chooses what its explanation keeps. This one keeps it all."""

    wants_continuations = True
    wants_records = False
    left_out: Container[str] = ()
    """The ids of turns to pass over, like those that a fork inherited."""

    def took(self, record: Record, trace: Trace | None, assembler: Assembler) -> None:
        """With `wants_records`, each record comes here once it has been explained."""

    def started(self, turn: ExplainedTurn) -> None:
        pass

    def continued(self, turn: ExplainedTurn, continuation: Continuation) -> None:
        turn.continuations.append(continuation)

    def ran_away(self, turn: ExplainedTurn, loop: Loop) -> None:
        pass

    def ended(self, turn: ExplainedTurn) -> bool:
        """Whether to keep the turn. The main agent's last one is kept in any case."""
        return True


class Tracker:
    def __init__(self, agent: str | None, listener: Listener, assembler: Assembler) -> None:
        self.kept: list[ExplainedTurn] = []
        self.last: ExplainedTurn | None = None
        self.turn: ExplainedTurn | None = None
        self.copied_turns = 0
        self.runaways: list[Loop] = []
        self.longest_loop: Loop | None = None
        self.tokens = 0
        self._agent = agent
        self._listener = listener
        self._assembler = assembler
        self._watch = LoopWatch(self._ran_away)
        self._chain: Chain | None = None
        self._reply: str | None = None
        self._failed_closed: dict[str, Fault] = {}
        self._traced: traces.Turn | None = None
        self._judged_calls = 0
        """How many of the last step's calls the loops have heard of."""
        self._mail: Record | None = None

    def start_turn(self, traced: traces.Turn) -> None:
        self._finish_turn()
        self._traced, record, event = traced, traced.record, traced.start
        if event.inherited or event.turn_id in self._listener.left_out:
            self.copied_turns += 1
            return
        turn = self.turn = self.last = ExplainedTurn(
            number=traced.number,
            id=event.turn_id,
            agent=self._agent,
            line=record.line,
            time=record.time,
            started_by=event.started_by,
        )
        self._listener.started(turn)
        if event.started_by == "goal":
            loop = self._pursue_goal(turn, record.line, event.objective)
            turn.chain = self._chain = self._chain or Chain(loop, turn)
            turn.chain.last = turn
            turn.chain.turns += 1
        else:
            self._watch.close()
            self._chain = self._reply = None

    def end_turn(self, turn: ExplainedTurn, record: Record, event: e.TurnEnded, trace: Any) -> None:
        turn.end, turn.end_line, turn.end_time = event, record.line, record.time
        turn.end_inferred = record.inferred
        if usage := event.usage:
            turn.tokens = turn.tokens or Tokens()
            turn.tokens.add(usage)
            cost_of(turn.costs.by_cause, "whole_turn", record.line).tokens += usage.input + usage.output
        self._finish_turn()

    def close(self) -> None:
        self._finish_turn()
        self._watch.close()

    def _finish_turn(self) -> None:
        turn, self.turn = self.turn, None
        if turn is None:
            return
        self._settle_calls(turn, self._traced.calls if self._traced else [], turn.line, None)
        self._watch.close_stop_hooks()
        self._mail = None
        self.tokens += turn.costs.tokens
        for loop in turn.loops:
            if loop.kind in SENDING_BACK and loop.count >= (self.longest_loop or loop).count:
                self.longest_loop = loop
        if turn.chain:
            turn.chain.costs.add(turn.costs)
        if self._listener.ended(turn):
            self.kept.append(turn)

    def _ran_away(self, turn: ExplainedTurn, loop: Loop) -> None:
        self.runaways.append(loop)
        self._listener.ran_away(turn, loop)

    # Steps and their causes

    def take_step(self, turn: ExplainedTurn, record: Record, event: e.ModelResponded, step: Step) -> None:
        usage, tokens = event.usage, 0
        if usage is not None:
            tokens = usage.input + usage.output
            turn.tokens = turn.tokens or Tokens()
            turn.tokens.add(usage)
        turn.model_steps += 1
        if turn.model_steps == 1:
            charged = "goal" if turn.chain else PROMPT
            cost_of(turn.costs.by_cause, charged, turn.line).times += 1
        else:
            charged = self._continue(turn, step, tokens)
        cost = turn.costs.by_cause[charged]
        cost.steps += 1
        cost.tokens += tokens
        if self._watch.loops:
            self._watch.spend(tokens, steps=1, asked=charged not in UNASKED)
        self._reply = event.text

    def _continue(self, turn: ExplainedTurn, step: Step, tokens: int) -> str:
        """Returns the kind of cause that the step is charged to."""
        causes = step.causes
        first = causes[0]
        kinds = {first.kind: first} if len(causes) == 1 else {cause.kind: cause for cause in reversed(causes)}
        charged = first.kind if len(kinds) == 1 else min(kinds, key=CHARGE_ORDER.index)
        for kind, cause in kinds.items():
            cost = cost_of(turn.costs.by_cause, kind, cause.line)
            cost.times += 1
            cost.inferred |= cause.inferred
        polling = self._settle_calls(
            turn, step.answered, first.line, tokens if charged == "tool_result" else None
        )
        if self._listener.wants_continuations:
            continuation = Continuation(step.number, step.record.line, causes, charged, polling, step.usage)
            self._listener.continued(turn, continuation)
        if "user_input" in kinds:
            self._watch.pause()
        if "stop_hook" in kinds:
            self._block_stop(turn, [cause for cause in causes if cause.kind == "stop_hook"])
        if "goal" in kinds:
            goal = kinds["goal"]
            self._pursue_goal(turn, goal.line, None).shortfall = goal.text and abridged(goal.text)
        if charged == "subagent" and turn.late_mail is None:
            mail = self._mail.event if self._mail else None
            if isinstance(mail, e.MailDelivered):
                turn.late_mail = Mail(kinds["subagent"].line, mail.sender, abridged(mail.text))
        return charged

    def _block_stop(self, turn: ExplainedTurn, causes: list[StepCause]) -> None:
        self._watch.pause_stop_hooks()
        alike: Counter[HookIdentity | None] = Counter()
        for cause in causes:
            # Hooks that the file does not name are told apart by their order.
            alike[cause.hook] += 1
            loop = self._watch.trigger(
                turn, "stop_hook", (cause.hook, alike[cause.hook]), cause.line, cause.text
            )
            loop.inferred |= cause.inferred
            self._blame(turn, loop, cause.hook)

    def _blame(self, turn: ExplainedTurn, loop: Loop, hook: HookIdentity | None) -> None:
        if hook is not None:
            loop.hook, loop.command, loop.fault = (
                str(hook),
                hook.id and hook.command,
                self._failed_closed.get(str(hook)),
            )
        self._watch.judge(turn, loop)

    def _pursue_goal(self, turn: ExplainedTurn, line: int, objective: str | None) -> Loop:
        loop = self._watch.trigger(turn, "goal", None, line, self._reply)
        if objective:
            loop.subject = abridged(objective)
        self._watch.judge(turn, loop)
        return loop

    def pay_for_summary(
        self, turn: ExplainedTurn, record: Record, event: e.SummaryReceived, trace: Any
    ) -> None:
        if event.usage:
            tokens = event.usage.input + event.usage.output
            cost_of(turn.costs.by_cause, "compaction", record.line).tokens += tokens
            self._watch.spend(tokens, steps=0, asked=True)

    def compact(self, turn: ExplainedTurn, record: Record, event: e.HistoryCompacted, trace: Any) -> None:
        if turn.started_by != "command":
            self._judge_calls(self._traced.calls if self._traced else [])
            self._watch.judge(turn, self._watch.trigger(turn, "compaction", None, record.line, None))

    # Tool calls

    def call_tool(self, turn: ExplainedTurn, record: Record, event: e.ToolCalled, call: CallTrace) -> None:
        turn.tool_calls += event.parent is None

    def block_tool(
        self, turn: ExplainedTurn, record: Record, event: e.ToolBlocked | e.ToolDenied, call: CallTrace | None
    ) -> None:
        if isinstance(event, e.ToolBlocked):
            turn.blocked_tools += 1
        elif event.by != "hook":
            return
        # Of a blocked inner call, a file may keep nothing but the script that made it.
        shown = call and (call if call.made.args else call.outer or call).made
        label = calls.label(shown.name, shown.args) if shown else "a call"
        loop = self._watch.block_call(turn, record.line, label, event.hook, event.reason or "")
        self._blame(turn, loop, self._assembler.identify(event.hook))

    def _judge_calls(self, made: list[CallTrace]) -> None:
        if self._watch.loops:
            self._watch.ran([call.made for call in made[self._judged_calls :] if not call.was_turned_away])
        self._judged_calls = len(made)

    def _settle_calls(
        self, turn: ExplainedTurn, made: list[CallTrace], line: int, tokens: int | None
    ) -> bool:
        """Count a reply's calls, and charge them with the step that they caused, if any.

        Returns whether they did nothing but wait.
        """
        self._judge_calls(made)
        self._judged_calls = 0
        worked = waited = None
        for call in made:
            name = f"{call.made.name} > {call.inner[0].made.name}" if call.inner else call.made.name
            if calls.is_poll(call.made.name, call.made.args):
                cost = waited = cost_of(turn.costs.polling, name, line)
            else:
                cost = cost_of(turn.costs.by_tool, name, line)
                worked = worked or cost
            cost.times += 1
        if tokens is not None and (payer := worked or waited):
            payer.steps += 1
            payer.tokens += tokens
        return waited is not None and worked is None

    # The rest

    def accept_prompt(self, turn: ExplainedTurn, record: Record, event: e.PromptAccepted, trace: Any) -> None:
        if turn.prompt is None and not turn.model_steps:
            turn.prompt = event.text[:_LONGEST_PROMPT]

    def deliver_mail(self, turn: ExplainedTurn, record: Record, event: e.MailDelivered, trace: Any) -> None:
        self._mail = record

    def spawn(self, turn: ExplainedTurn, record: Record, event: e.SubagentSpawned, trace: Any) -> None:
        if len(turn.subagents) < _KEPT_SUBAGENTS:
            turn.subagents += (
                Subagent(event.child, event.agent_type, event.task[:_LONGEST_PROMPT], record.line),
            )

    def complete_hook(self, turn: ExplainedTurn, record: Record, event: e.HookCompleted, trace: Any) -> None:
        fault = event.verdict.fault
        if fault is None:
            self._failed_closed.pop(event.hook, None)
        elif event.verdict.status == "failed":
            self._note_trouble(turn, HookTrouble(event.hook, event.event, fault, record.line))
        else:
            self._failed_closed[event.hook] = fault

    def skip_hook(self, turn: ExplainedTurn, record: Record, event: e.HookSkipped, trace: Any) -> None:
        self._note_trouble(turn, HookTrouble(event.hook, event.event, None, record.line))

    def _note_trouble(self, turn: ExplainedTurn, trouble: HookTrouble) -> None:
        known = next(
            (known for known in turn.troubles if known.hook == trouble.hook and known.event == trouble.event),
            None,
        )
        if known is None and len(turn.troubles) < _KEPT_TROUBLES:
            turn.troubles += (trouble,)
        (known or trouble).count += 1

    def note_gap(self, turn: ExplainedTurn, record: Record, event: e.Gap, trace: Any) -> None:
        turn.gap_line = turn.gap_line or record.line


WITHIN_A_TURN: Mapping[type[e.Event], Callable[[Tracker, ExplainedTurn, Record, Any, Any], None]] = {
    e.ModelResponded: Tracker.take_step,
    e.SummaryReceived: Tracker.pay_for_summary,
    e.HistoryCompacted: Tracker.compact,
    e.ToolCalled: Tracker.call_tool,
    e.ToolBlocked: Tracker.block_tool,
    e.ToolDenied: Tracker.block_tool,
    e.PromptAccepted: Tracker.accept_prompt,
    e.MailDelivered: Tracker.deliver_mail,
    e.SubagentSpawned: Tracker.spawn,
    e.HookCompleted: Tracker.complete_hook,
    e.HookSkipped: Tracker.skip_hook,
    e.Gap: Tracker.note_gap,
    **dict.fromkeys((e.TurnCompleted, e.TurnFailed, e.TurnInterrupted, e.TurnAbandoned), Tracker.end_turn),
}
