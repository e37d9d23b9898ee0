"""Folds one agent's events into turns, as they stream by."""

from collections import Counter
from collections.abc import Callable, Container, Mapping
from typing import Any

from attrs import evolve

from turnflow.analysis.why import calls
from turnflow.analysis.why.loops import SENDING_BACK, Loop, abridged
from turnflow.analysis.why.turn import (
    CHARGE_ORDER,
    PROMPT,
    UNASKED,
    Chain,
    Continuation,
    HookTrouble,
    Mail,
    Subagent,
    Tokens,
    Turn,
    cost_of,
)
from turnflow.analysis.why.watch import Watch
from turnflow.hooks.verdict import Fault
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.values import Cause
from turnflow.sources.positions import LineIndex

_LONGEST_PROMPT = 200
_KEPT_SUBAGENTS = 1000
_KEPT_TROUBLES = 100


class Listener:
    """Hears of a session as it is read, and chooses what its explanation keeps. This one keeps it all."""

    wants_continuations = True
    left_out: Container[str] = ()
    """The ids of turns to pass over, like those that a fork inherited."""

    def started(self, turn: Turn) -> None:
        pass

    def continued(self, turn: Turn, continuation: Continuation) -> None:
        turn.continuations.append(continuation)

    def ran_away(self, turn: Turn, loop: Loop) -> None:
        pass

    def ended(self, turn: Turn) -> bool:
        """Whether to keep the turn. The main agent's last one is kept in any case."""
        return True


class Tracker:
    def __init__(
        self, agent: str | None, listener: Listener, commands: Mapping[str, str], lines: LineIndex
    ) -> None:
        self._lines = lines
        self.kept: list[Turn] = []
        self.last: Turn | None = None
        self.turn: Turn | None = None
        self.copied_turns = 0
        self.runaways: list[Loop] = []
        self.longest_loop: Loop | None = None
        self.tokens = 0
        self._number = 0
        self._agent = agent
        self._listener = listener
        self._commands = commands
        self._watch = Watch(self._ran_away)
        self._chain: Chain | None = None
        self._reply: str | None = None
        self._failed_closed: dict[str, Fault] = {}
        # Since the last step:
        self._continued: Record | None = None
        self._calls: dict[str, e.ToolCalled] = {}
        self._inner_calls: dict[str, e.ToolCalled] = {}
        self._first_inner: dict[str, str] = {}
        """By script, the first tool that it called."""
        self._blocked: set[str] = set()
        self._unjudged: list[e.ToolCalled] = []
        self._mail: Record | None = None

    def start_turn(self, record: Record, event: e.TurnStarted) -> None:
        self._finish_turn()
        self._number += not event.inherited
        if event.inherited or event.turn_id in self._listener.left_out:
            self.copied_turns += 1
            return
        turn = self.turn = self.last = Turn(
            number=self._number,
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

    def end_turn(self, turn: Turn, record: Record, event: e.TurnEnded) -> None:
        turn.end, turn.end_line, turn.end_time = event, record.line, record.time
        turn.end_inferred = record.inferred
        self._finish_turn()

    def close(self) -> None:
        self._finish_turn()
        self._watch.close()

    def _finish_turn(self) -> None:
        turn, self.turn = self.turn, None
        if turn is None:
            return
        self._settle_calls(turn, turn.line, None)
        self._watch.close_stop_hooks()
        self._continued = self._mail = None
        self.tokens += turn.costs.tokens
        for loop in turn.loops:
            if loop.kind in SENDING_BACK and loop.count >= (self.longest_loop or loop).count:
                self.longest_loop = loop
        if turn.chain:
            turn.chain.costs.add(turn.costs)
        if self._listener.ended(turn):
            self.kept.append(turn)

    def _ran_away(self, turn: Turn, loop: Loop) -> None:
        self.runaways.append(loop)
        self._listener.ran_away(turn, loop)

    # Steps and their causes

    def note_continuation(self, turn: Turn, record: Record, event: e.TurnContinued) -> None:
        # It counts only once a step follows: its request may yet be cancelled, or fail.
        self._continued = record

    def take_step(self, turn: Turn, record: Record, event: e.ModelResponded) -> None:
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
            charged = self._continue(turn, record, event, tokens)
        cost = turn.costs.by_cause[charged]
        cost.steps += 1
        cost.tokens += tokens
        if self._watch.loops:
            self._watch.spend(tokens, steps=1, asked=charged not in UNASKED)
        self._reply = event.text

    def _continue(self, turn: Turn, record: Record, event: e.ModelResponded, tokens: int) -> str:
        """Returns the kind of cause that the step is charged to."""
        causes = self._take_causes(record)
        first = causes[0]
        kinds = {first.kind: first} if len(causes) == 1 else {cause.kind: cause for cause in reversed(causes)}
        charged = first.kind if len(kinds) == 1 else min(kinds, key=CHARGE_ORDER.index)
        for kind, cause in kinds.items():
            cost = cost_of(turn.costs.by_cause, kind, cause.seq)
            cost.times += 1
            cost.inferred |= cause.inferred
        polling = self._settle_calls(turn, first.seq, tokens if charged == "tool_result" else None)
        if self._listener.wants_continuations:
            step = Continuation(turn.model_steps, record.line, causes, charged, polling, event.usage)
            self._listener.continued(turn, step)
        if "user_input" in kinds:
            self._watch.pause()
        if "stop_hook" in kinds:
            self._block_stop(turn, [cause for cause in causes if cause.kind == "stop_hook"])
        if "goal" in kinds:
            goal = kinds["goal"]
            self._pursue_goal(turn, goal.seq, None).shortfall = goal.text and abridged(goal.text)
        if charged == "subagent" and turn.late_mail is None:
            mail = self._mail.event if self._mail else None
            if isinstance(mail, e.MailDelivered):
                turn.late_mail = Mail(kinds["subagent"].seq, mail.sender, abridged(mail.text))
        return charged

    def _take_causes(self, step: Record) -> tuple[Cause, ...]:
        continued, self._continued = self._continued, None
        if (
            continued is None
            or not isinstance(continued.event, e.TurnContinued)
            or not continued.event.causes
        ):
            return (Cause(kind="unknown", seq=step.line),)
        if continued.line != continued.seq:
            return tuple(
                evolve(cause, seq=self._lines.line_of(cause.seq)) for cause in continued.event.causes
            )
        return continued.event.causes

    def _block_stop(self, turn: Turn, causes: list[Cause]) -> None:
        self._watch.pause_stop_hooks()
        alike: Counter[str | None] = Counter()
        for cause in causes:
            # Hooks that the file does not name are told apart by their order.
            alike[cause.hook] += 1
            loop = self._watch.trigger(
                turn, "stop_hook", (cause.hook, alike[cause.hook]), cause.seq, cause.text
            )
            loop.inferred |= cause.inferred
            self._blame(turn, loop, cause.hook)

    def _blame(self, turn: Turn, loop: Loop, hook: str | None) -> None:
        if hook is not None:
            loop.hook, loop.command, loop.fault = (
                hook,
                self._commands.get(hook),
                self._failed_closed.get(hook),
            )
        self._watch.judge(turn, loop)

    def _pursue_goal(self, turn: Turn, line: int, objective: str | None) -> Loop:
        loop = self._watch.trigger(turn, "goal", None, line, self._reply)
        if objective:
            loop.subject = abridged(objective)
        self._watch.judge(turn, loop)
        return loop

    def pay_for_summary(self, turn: Turn, record: Record, event: e.SummaryReceived) -> None:
        if event.usage:
            tokens = event.usage.input + event.usage.output
            cost_of(turn.costs.by_cause, "compaction", record.line).tokens += tokens
            self._watch.spend(tokens, steps=0, asked=True)

    def compact(self, turn: Turn, record: Record, event: e.HistoryCompacted) -> None:
        if turn.started_by != "command":
            self._judge_calls()
            self._watch.judge(turn, self._watch.trigger(turn, "compaction", None, record.line, None))

    # Tool calls

    def call_tool(self, turn: Turn, record: Record, event: e.ToolCalled) -> None:
        if event.parent is not None:
            self._inner_calls[event.call] = event
            self._first_inner.setdefault(event.parent, event.name)
            return
        turn.tool_calls += 1
        self._calls[event.call] = event
        self._unjudged.append(event)

    def block_tool(self, turn: Turn, record: Record, event: e.ToolBlocked | e.ToolDenied) -> None:
        call = self._calls.get(event.call) or self._inner_calls.get(event.call)
        outer = self._calls.get(call.parent or call.call) if call else None
        self._blocked.add(outer.call if outer else event.call)
        if isinstance(event, e.ToolBlocked):
            turn.blocked_tools += 1
        elif event.by != "hook":
            return
        # Of a blocked inner call, a file may keep nothing but the script that made it.
        shown = call if call and call.args else outer or call
        label = calls.label(shown.name, shown.args) if shown else "a call"
        loop = self._watch.block_call(turn, record.line, label, event.hook, event.reason or "")
        self._blame(turn, loop, event.hook)

    def _judge_calls(self) -> None:
        if self._watch.loops:
            self._watch.ran([call for call in self._unjudged if call.call not in self._blocked])
        self._unjudged.clear()

    def _settle_calls(self, turn: Turn, line: int, tokens: int | None) -> bool:
        """Count the last reply's calls, and charge them with the step that they caused, if any.

        Returns whether they did nothing but wait.
        """
        if not (self._calls or self._inner_calls):
            return False
        self._judge_calls()
        scripts = self._first_inner
        worked = waited = None
        for call in self._calls.values():
            name = f"{call.name} > {scripts[call.call]}" if call.call in scripts else call.name
            if calls.is_poll(call.name, call.args):
                cost = waited = cost_of(turn.costs.polling, name, line)
            else:
                cost = cost_of(turn.costs.by_tool, name, line)
                worked = worked or cost
            cost.times += 1
        if tokens is not None and (payer := worked or waited):
            payer.steps += 1
            payer.tokens += tokens
        self._calls.clear()
        self._inner_calls.clear()
        scripts.clear()
        self._blocked.clear()
        return waited is not None and worked is None

    # The rest

    def accept_prompt(self, turn: Turn, record: Record, event: e.PromptAccepted) -> None:
        if turn.prompt is None and not turn.model_steps:
            turn.prompt = event.text[:_LONGEST_PROMPT]

    def deliver_mail(self, turn: Turn, record: Record, event: e.MailDelivered) -> None:
        self._mail = record

    def spawn(self, turn: Turn, record: Record, event: e.SubagentSpawned) -> None:
        if len(turn.subagents) < _KEPT_SUBAGENTS:
            turn.subagents += (
                Subagent(event.child, event.agent_type, event.task[:_LONGEST_PROMPT], record.line),
            )

    def complete_hook(self, turn: Turn, record: Record, event: e.HookCompleted) -> None:
        fault = event.verdict.fault
        if fault is None:
            self._failed_closed.pop(event.hook, None)
        elif event.verdict.status == "failed":
            self._note_trouble(turn, HookTrouble(event.hook, event.event, fault, record.line))
        else:
            self._failed_closed[event.hook] = fault

    def skip_hook(self, turn: Turn, record: Record, event: e.HookSkipped) -> None:
        self._note_trouble(turn, HookTrouble(event.hook, event.event, None, record.line))

    def _note_trouble(self, turn: Turn, trouble: HookTrouble) -> None:
        known = next(
            (known for known in turn.troubles if known.hook == trouble.hook and known.event == trouble.event),
            None,
        )
        if known is None and len(turn.troubles) < _KEPT_TROUBLES:
            turn.troubles += (trouble,)
        (known or trouble).count += 1

    def note_gap(self, turn: Turn, record: Record, event: e.Gap) -> None:
        turn.gap_line = turn.gap_line or record.line


WITHIN_A_TURN: Mapping[type[e.Event], Callable[[Tracker, Turn, Record, Any], None]] = {
    e.TurnContinued: Tracker.note_continuation,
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
