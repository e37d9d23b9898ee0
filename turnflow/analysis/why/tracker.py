"""Folds one agent's events into turns, as they stream by."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any, cast

from turnflow.analysis.why.batches import CallBatch
from turnflow.analysis.why.bookkeeper import Bookkeeper
from turnflow.analysis.why.breaker import with_noted_ending
from turnflow.analysis.why.call_watch import CallWatch
from turnflow.analysis.why.costs import CHARGE_ORDER, PROMPT, UNPROMPTED, cost_of
from turnflow.analysis.why.hook_watch import HookWatch
from turnflow.analysis.why.ledger import AgentCosts, Ledger
from turnflow.analysis.why.listener import Listener, TurnPlace
from turnflow.analysis.why.loops import SENDING_BACK, Loop, LoopKind, abridged, outermost
from turnflow.analysis.why.turn import Chain, Continuation, ExplainedTurn, LastReply, Mail, Subagent
from turnflow.analysis.why.watch import LoopWatch
from turnflow.hooks.moments import STOPS, Moment
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources import traces
from turnflow.sources.assembler import Assembler
from turnflow.sources.traces import CallTrace, HookIdentity, Line, RunTrace, Step, StepCause

_KEPT_EARLY_RUNS = 256
_ASKING_AGAIN = ("unknown", "nudge", "async_hook", "model_not_done", "max_tokens")
_LONGEST_PROMPT = 200
_KEPT_SUBAGENTS = 1000


class Tracker:
    def __init__(self, agent: str | None, listener: Listener, assembler: Assembler) -> None:
        self.kept: list[ExplainedTurn] = []
        self.last: ExplainedTurn | None = None
        self.last_answered: ExplainedTurn | None = None
        """The last turn that had a model step."""
        self.turn: ExplainedTurn | None = None
        self.copied_turns = 0
        self.longest_loop: Loop | None = None
        self.expects_a_step = False
        """The file is still being written, so what has sent the model back counts before its reply does."""
        self._agent = agent
        self.listener = listener
        self._assembler = assembler
        self._runaways: list[Loop] = []
        self._watch = LoopWatch(self._ran_away)
        self._hooks = HookWatch(assembler)
        self._ledger = Ledger(agent)
        self._calls = CallWatch(self._watch, self._hooks, self._ledger, assembler)
        self._books = Bookkeeper(self._watch, self._ledger)
        self._chains: dict[str, Chain] = {}
        """By what starts their turns. They may alternate, and only a person's turn ends them."""
        self._reply: str | None = None
        self._traced: traces.Turn | None = None
        self._mail: Record | None = None
        self._unanswered_blocks: list[StepCause] = []
        self._early_runs: deque[tuple[Record, e.HookCompleted, RunTrace]] = deque(maxlen=_KEPT_EARLY_RUNS)

    # Resuming

    def __getstate__(self) -> dict[str, Any]:
        """A snapshot serves any listener, so it holds none, nor the main agent's turns that one chose."""
        return vars(self) | {"listener": None, "kept": self.kept if self._agent else []}

    @property
    def place(self) -> TurnPlace:
        answered = self.turn if self.turn and self.turn.model_steps else self.last_answered
        return TurnPlace(
            self.last.number if self.last else 0, answered.number if answered else 0, self._watch.closings
        )

    @property
    def has_settled(self) -> bool:
        """Whether no later record can change the turns that it has kept."""
        chains, loops = self._chains.values(), self._watch.loops.values()
        return not any(
            turn.chain in chains or any(each in loops for each in _with_inner(turn.loops))
            for turn in self.kept
        )

    def take_over(self, earlier: "Tracker") -> None:
        """After a jump, the turns that were kept get their loops and chains as those are now."""
        chains = {chain.loop.serial: chain for chain in self._chains.values()}
        now = [*self._watch.loops.values(), *(chain.loop for chain in chains.values())]
        loops = {loop.serial: loop for loop in _with_inner(now)}
        for turn in earlier.kept:
            turn.chain = turn.chain and chains.get(turn.chain.loop.serial, turn.chain)
            for listed in (turn.loops, *(loop.inside for loop in turn.loops)):
                listed[:] = [loops.get(loop.serial, loop) for loop in listed]
        held = {turn.number: turn for turn in earlier.kept}
        for turn in filter(None, (self.last_answered, self.last)):
            if turn is not self.turn and (turn.number in held or self.listener.would_keep(turn)):
                held[turn.number] = turn
        self.kept = sorted(held.values(), key=lambda turn: turn.number)

    # Turns

    def start_turn(self, traced: traces.Turn) -> None:
        self._finish_turn()
        self._traced, record, event = traced, traced.record, traced.start
        if event.inherited or event.turn_id in self.listener.left_out:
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
        self.listener.started(turn)
        self._books.start_turn(turn)
        if not self._books.is_unprompted:
            self._watch.close()
            self._reply, self._chains = None, {}
        elif event.started_by == "goal":
            self._join_chain(turn, self._pursue_goal(turn, record.line, event.objective))
        while self._early_runs:
            self.complete_hook(turn, *self._early_runs.popleft())

    def hold_for_next_turn(self, record: Record, event: e.HookCompleted, run: RunTrace) -> None:
        """A run that ends between turns belongs to the next if it starts the session or wakes the model."""
        if MOMENT_OF[event.event] is Moment.SESSION_START or event.verdict.wake_text is not None:
            self._early_runs.append((record, event, run))

    def _join_chain(self, turn: ExplainedTurn, loop: Loop) -> None:
        turn.chain = self._chains.setdefault(loop.kind, Chain(loop, turn))
        turn.chain.last = turn
        turn.chain.turns += 1

    def _wake(self, turn: ExplainedTurn) -> None:
        """By its first step, all is known of what started the turn."""
        if not self._books.is_unprompted or turn.started_by == "goal":
            return
        mail = self._mail.event if self._mail else None
        message = mail.text if isinstance(mail, e.MailDelivered) else turn.prompt or ""
        waker = self._hooks.take_waker(turn) if turn.started_by == "hook" else None
        self._books.blockers += [waker] if waker else []
        hook = self._books.blockers[-1] if self._books.blockers else None
        if hook:
            message = turn.prompt = hook.reason or message
        kind = cast(LoopKind, turn.started_by)
        loop = self._watch.trigger(turn, kind, None, turn.line, message)
        if hook:
            loop.identity, loop.event, loop.inferred = hook.identity, hook.event, waker is None
        elif loop.round and kind != "hook":
            loop.round.has_news = self._watch.is_new_message(message) and loop.count > 1
        self._join_chain(turn, loop)
        self._watch.judge(turn, loop)

    def end_turn(self, turn: ExplainedTurn, record: Record, event: e.TurnEnded, trace: Any) -> None:
        turn.end = with_noted_ending(event, turn.id, record.time)
        turn.end_line, turn.end_time = record.line, record.time
        turn.end_inferred = record.inferred
        if event.usage:
            self._books.book_whole_turn(turn, record, event.usage, self._assembler.opening.model)
        self._finish_turn()

    def close(self) -> AgentCosts:
        self._finish_turn()
        self._watch.close()
        self._watch.detach()
        return self._ledger.close(outermost(self._runaways))

    def _finish_turn(self) -> None:
        turn, self.turn = self.turn, None
        if turn is None or self._traced is None:
            return
        batch = self._calls.settle(turn, self._traced.calls, turn.line, None)
        if self.expects_a_step and (turn.end is None or turn.end_inferred):
            self._trigger_ahead(turn, self._traced, batch)
        self._watch.close_turn()
        self._mail, self._calls.guards, self._unanswered_blocks = None, [], []
        if step := self._traced.step:
            turn.last_reply, self.last_answered = _kind_of_reply(step), turn
        for loop in turn.loops:
            if loop.kind in SENDING_BACK and loop.count >= (self.longest_loop or loop).count:
                self.longest_loop = loop
        self._books.close_turn(turn)
        if self.listener.ended(turn):
            self.kept.append(turn)

    def _trigger_ahead(self, turn: ExplainedTurn, traced: traces.Turn, batch: CallBatch) -> None:
        """Tell the loops what the next step will."""
        if traced.step is None:
            self._wake(turn)
        elif blocks := self._unanswered_blocks or _blocking_runs(traced.step):
            self._block_stop(turn, blocks)
        elif not any(isinstance(call.ending, e.ToolAborted | None) for call in traced.calls):
            self._watch.take_batch(turn, batch)

    def _ran_away(self, turn: ExplainedTurn, loop: Loop) -> None:
        self._runaways.append(loop)
        self.listener.ran_away(turn, loop)

    # Steps and their causes

    def take_step(self, turn: ExplainedTurn, record: Record, event: e.ModelResponded, step: Step) -> None:
        turn.model_steps += 1
        cause, call_accounts = self._begin(turn) if turn.model_steps == 1 else self._continue(turn, step)
        guards, self._calls.guards = self._calls.guards, []
        self._books.book_step(turn, step, cause, call_accounts, guards)
        self._reply, self._unanswered_blocks = event.text, []

    def note_blocks(self, turn: ExplainedTurn, record: Record, event: e.StopBlocked, trace: Any) -> None:
        self._unanswered_blocks = [
            StepCause("stop_hook", Line(record.line), block.reason, self._assembler.identify(block.hook))
            for block in event.blocks
        ]

    def _begin(self, turn: ExplainedTurn) -> tuple[str, list[str]]:
        self._wake(turn)
        charged = UNPROMPTED.get(turn.started_by, PROMPT)
        cost_of(turn.costs.by_cause, charged, turn.line).times += 1
        return charged, []

    def _continue(self, turn: ExplainedTurn, step: Step) -> tuple[str, list[str]]:
        """Returns the cause that the step is charged to, and the accounts that its calls put it in."""
        causes = step.causes
        first = causes[0]
        kinds = {first.kind: first} if len(causes) == 1 else {cause.kind: cause for cause in reversed(causes)}
        charged = first.kind if len(kinds) == 1 else min(kinds, key=CHARGE_ORDER.index)
        for kind, cause in kinds.items():
            cost = cost_of(turn.costs.by_cause, kind, cause.line)
            cost.times += 1
            cost.inferred |= cause.inferred
        tokens = step.usage.input + step.usage.output if step.usage else 0
        is_for_calls = charged == "tool_result"
        batch = self._calls.settle(turn, step.answered, first.line, tokens if is_for_calls else None)
        if self.listener.wants_continuations:
            line = step.record.line
            self.listener.continued(
                turn, Continuation(step.number, line, causes, charged, batch.is_polling, step.usage)
            )
        self._watch.take_batch(turn, batch)
        if len(kinds) > 1 or not is_for_calls:
            self._follow_causes(turn, causes, kinds, charged)
        return charged, self._calls.accounts_for(batch, tokens) if is_for_calls else []

    def _follow_causes(
        self, turn: ExplainedTurn, causes: tuple[StepCause, ...], kinds: Mapping[Any, StepCause], charged: str
    ) -> None:
        if "user_input" in kinds:
            self._watch.pause()
            self._books.note_user_input()
        if "stop_hook" in kinds:
            self._block_stop(turn, [cause for cause in causes if cause.kind == "stop_hook"])
        if "goal" in kinds:
            goal = kinds["goal"]
            self._pursue_goal(turn, goal.line, None).shortfall = goal.text and abridged(goal.text)
        if charged in _ASKING_AGAIN:
            loop = self._watch.trigger(turn, "asked_again", None, kinds[charged].line, self._reply)
            loop.subject = charged
            if loop.round and charged == "max_tokens":
                loop.round.has_news = self._watch.is_new_message(self._reply or "")
            self._watch.judge(turn, loop)
        turn.nudge = turn.nudge or kinds.get("nudge")
        if charged == "subagent" and turn.late_mail is None:
            mail = self._mail.event if self._mail else None
            if isinstance(mail, e.MailDelivered):
                turn.late_mail = Mail(kinds["subagent"].line, mail.sender, abridged(mail.text))

    def _block_stop(self, turn: ExplainedTurn, causes: list[StepCause]) -> None:
        self._watch.pause_stop_hooks()
        self._books.blockers = []
        is_subagent = self._agent is not None or self._assembler.opening.parent is not None
        moment = Moment.BEFORE_SUBAGENT_STOP if is_subagent else Moment.BEFORE_STOP
        alike: Counter[HookIdentity | None] = Counter()
        for cause in causes:
            self._books.blockers.append(
                self._hooks.note_block(turn, moment, cause.hook, cause.line, cause.text)
            )
            self._ledger.context.enter("hook", cause.line, cause.text or "")
            # Hooks that the file does not name are told apart by their order.
            alike[cause.hook] += 1
            identity = cause.hook, alike[cause.hook]
            loop = self._watch.trigger(turn, "stop_hook", identity, cause.line, cause.text)
            loop.inferred |= cause.inferred
            loop.event = self._books.blockers[-1].event
            self._hooks.blame(loop, cause.hook)
            self._watch.judge(turn, loop)

    def _pursue_goal(self, turn: ExplainedTurn, line: int, objective: str | None) -> Loop:
        loop = self._watch.trigger(turn, "goal", None, line, self._reply)
        if objective:
            loop.subject = abridged(objective)
        self._watch.judge(turn, loop)
        return loop

    # Compaction

    def pay_for_summary(
        self, turn: ExplainedTurn, record: Record, event: e.SummaryReceived, trace: Any
    ) -> None:
        if event.usage:
            self._books.book_summary(turn, record, event.usage, self._assembler.opening.model)

    def compact(self, turn: ExplainedTurn, record: Record, event: e.HistoryCompacted, trace: Any) -> None:
        self._calls.judge(self._traced.calls if self._traced else [])
        self._ledger.compact()
        self._watch.memory.note_change()
        if turn.started_by != "command":
            self._watch.judge(turn, self._watch.trigger(turn, "compaction", None, record.line, None))

    # Tool calls

    def call_tool(self, turn: ExplainedTurn, record: Record, event: e.ToolCalled, call: CallTrace) -> None:
        turn.tool_calls += event.parent is None

    def end_call(
        self, turn: ExplainedTurn, record: Record, event: e.ToolEnded, call: CallTrace | None
    ) -> None:
        if isinstance(event, e.ToolFinished):
            self._calls.finish(turn, record, event, call)
        elif isinstance(event, e.ToolBlocked | e.ToolDenied):
            self._calls.turn_away(turn, record, event, call)

    # Input and hooks

    def accept_prompt(self, turn: ExplainedTurn, record: Record, event: e.PromptAccepted, trace: Any) -> None:
        self._ledger.context.enter("prompt", record.line, event.text)
        if turn.prompt is None and not turn.model_steps:
            turn.prompt = event.text[:_LONGEST_PROMPT]

    def reject_prompt(self, turn: ExplainedTurn, record: Record, event: e.PromptRejected, trace: Any) -> None:
        self._hooks.reject_prompt(turn, record, event)

    def add_context(self, turn: ExplainedTurn, record: Record, event: e.ContextAdded, trace: Any) -> None:
        self._ledger.context.enter("hook", record.line, event.text)

    def add_host_text(self, turn: ExplainedTurn, record: Record, event: e.HostTextAdded, trace: Any) -> None:
        if event.characters is None:
            self._ledger.context.enter_unmeasured(record.line, event.label)
        else:
            self._ledger.context.enter("host", record.line, event.label, characters=event.characters)

    def deliver_mail(self, turn: ExplainedTurn, record: Record, event: e.MailDelivered, trace: Any) -> None:
        self._mail = record
        self._ledger.context.enter("message", record.line, event.text)
        if self._books.is_unprompted and turn.prompt is None and not turn.model_steps:
            turn.prompt, turn.sender = event.text[:_LONGEST_PROMPT], event.sender

    def spawn(self, turn: ExplainedTurn, record: Record, event: e.SubagentSpawned, trace: Any) -> None:
        if len(turn.subagents) < _KEPT_SUBAGENTS:
            turn.subagents += (
                Subagent(event.child, event.agent_type, event.task[:_LONGEST_PROMPT], record.line),
            )

    def complete_hook(
        self, turn: ExplainedTurn, record: Record, event: e.HookCompleted, run: RunTrace | None
    ) -> None:
        if run is None:
            return
        hook = self._hooks.complete(turn, event, run)
        if turn.started_by == "hook" and not turn.model_steps and event.verdict.status == "blocked":
            self._books.blockers.append(hook)

    def cancel_hook(
        self, turn: ExplainedTurn, record: Record, event: e.HookCancelled, run: RunTrace | None
    ) -> None:
        if run:
            self._hooks.cancel(turn, run)

    def skip_hook(self, turn: ExplainedTurn, record: Record, event: e.HookSkipped, trace: Any) -> None:
        self._hooks.skip(turn, record, event)

    def note_gap(self, turn: ExplainedTurn, record: Record, event: e.Gap, trace: Any) -> None:
        turn.gap_line = turn.gap_line or record.line


def _with_inner(loops: list[Loop]) -> list[Loop]:
    return [*loops, *(inner for loop in loops for inner in loop.inside)]


def _blocking_runs(step: Step) -> list[StepCause]:
    """Until a step follows, a transcript of Claude Code's tells of a block only as a run."""
    return [
        StepCause("stop_hook", Line(run.record.line), run.verdict.reason, run.hook if run.due.hook else None)
        for run in step.runs
        if run.verdict and run.verdict.status == "blocked" and MOMENT_OF[run.due.event] in STOPS
    ]


def _kind_of_reply(step: Step) -> LastReply:
    if step.calls:
        return "calls"
    return step.reply.no_answer or ("answer" if (step.reply.text or "").strip() else "empty")


WITHIN_A_TURN: Mapping[type[e.Event], Callable[[Tracker, ExplainedTurn, Record, Any, Any], None]] = e.by_type(
    {
        e.ModelResponded: Tracker.take_step,
        e.StopBlocked: Tracker.note_blocks,
        e.SummaryReceived: Tracker.pay_for_summary,
        e.HistoryCompacted: Tracker.compact,
        e.ToolCalled: Tracker.call_tool,
        e.ToolEnded: Tracker.end_call,
        e.PromptAccepted: Tracker.accept_prompt,
        e.PromptRejected: Tracker.reject_prompt,
        e.ContextAdded: Tracker.add_context,
        e.HostTextAdded: Tracker.add_host_text,
        e.MailDelivered: Tracker.deliver_mail,
        e.SubagentSpawned: Tracker.spawn,
        e.HookCompleted: Tracker.complete_hook,
        e.HookCancelled: Tracker.cancel_hook,
        e.HookSkipped: Tracker.skip_hook,
        e.Gap: Tracker.note_gap,
        e.TurnEnded: Tracker.end_turn,
    }
)
