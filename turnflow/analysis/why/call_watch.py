"""Follows one agent's tool calls: counts them, charges them with steps, and tells the loops of them."""

from turnflow.analysis.why import accounts, calls
from turnflow.analysis.why.batches import CallBatch
from turnflow.analysis.why.costs import cost_of
from turnflow.analysis.why.hook_records import HookRecord
from turnflow.analysis.why.hook_watch import HookWatch
from turnflow.analysis.why.ledger import Ledger
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.analysis.why.watch import LoopWatch
from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.assembler import Assembler
from turnflow.sources.kinds import KINDS
from turnflow.sources.traces import CallTrace


class CallWatch:
    def __init__(self, watch: LoopWatch, hooks: HookWatch, ledger: Ledger, assembler: Assembler) -> None:
        self.guards: list[HookRecord] = []
        """The hooks that have blocked calls since the last step."""
        self._watch = watch
        self._hooks = hooks
        self._ledger = ledger
        self._assembler = assembler
        self._batch = CallBatch()
        self._judged_calls = 0
        """How many of the last step's calls the loops have heard of."""

    def finish(
        self, turn: ExplainedTurn, record: Record, event: e.ToolFinished, call: CallTrace | None
    ) -> None:
        if call is None:
            return
        if call.outer is None:
            self._ledger.context.enter("result", record.line, call.result_text, call)
        if event.feedback is not None or call.inner:
            self._hooks.finish_call(turn, record.line, event, call)

    def turn_away(
        self, turn: ExplainedTurn, record: Record, event: e.ToolBlocked | e.ToolDenied, call: CallTrace | None
    ) -> None:
        self._ledger.context.enter("result", record.line, event.reason or "", call)
        if isinstance(event, e.ToolBlocked):
            turn.blocked_tools += 1
        elif event.by != "hook":
            return
        hook = self._assembler.identify(event.hook)
        moment = Moment.BEFORE_TOOL if isinstance(event, e.ToolBlocked) else Moment.APPROVAL
        guard = self._hooks.note_block(turn, moment, hook, record.line, event.reason)
        if all(each is not guard for each in self.guards):
            self.guards.append(guard)
        # Of a blocked inner call, a file may keep nothing but the script that made it.
        shown = call and (call if call.made.args else call.outer or call).made
        label = calls.label(shown.name, shown.args) if shown else "a call"
        loop = self._watch.block_call(turn, record.line, label, event.hook, event.reason or "")
        self._hooks.blame(loop, hook)
        self._watch.judge(turn, loop)

    def judge(self, made: list[CallTrace]) -> None:
        digested = KINDS[self._assembler.opening.program].digested_tools
        for call in made[self._judged_calls :]:
            if not call.was_stopped_by_hook:
                is_poll = calls.is_poll(call.made.name, call.made.args)
                is_digest = call.made.name in digested
                seen = self._watch.ran(call, is_poll=is_poll, is_comparable=not is_digest)
                self._batch.add(call, seen, is_poll=is_poll)
        self._judged_calls = len(made)

    def settle(self, turn: ExplainedTurn, made: list[CallTrace], line: int, tokens: int | None) -> CallBatch:
        """Count a reply's calls, and charge them with the step that they caused, if any."""
        self.judge(made)
        batch, self._batch, self._judged_calls = self._batch, CallBatch(), 0
        worked = waited = None
        for call in made:
            name = f"{call.made.name} > {call.inner[0].made.name}" if call.inner else call.made.name
            if batch.polls and calls.is_poll(call.made.name, call.made.args):
                cost = waited = cost_of(turn.costs.polling, name, line)
            else:
                cost = cost_of(turn.costs.by_tool, name, line)
                worked = worked or cost
            cost.times += 1
        if tokens is not None and (payer := worked or waited):
            payer.steps += 1
            payer.tokens += tokens
        return batch

    def accounts_for(self, batch: CallBatch, tokens: int) -> list[str]:
        if batch.is_polling:
            account = accounts.POLLING
        elif batch.has_failed:
            account = accounts.FAILED_CALLS
        elif batch.is_needless:
            account = accounts.REPEATED_CALLS
        else:
            return []
        self._ledger.note_example(account, batch.calls[0], tokens)
        return [account]
