"""One agent's whole session in a few sums, gathered as its turns go by."""

from pathlib import Path

from attrs import Factory

from turnflow.analysis.why import accounts, calls
from turnflow.analysis.why.bill import Bill, BillLine, Charge
from turnflow.analysis.why.cache_misses import CacheWatch
from turnflow.analysis.why.context import ContextLedger, ContextUse
from turnflow.analysis.why.costs import WHOLE_TURN, Cost, Costs, Tokens, cost_of
from turnflow.analysis.why.hook_records import HookRecords, add_records
from turnflow.analysis.why.loops import Loop
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.classes import define
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.values import Usage
from turnflow.sources.traces import CallTrace, Step

_KEPT_EXAMPLES = 200
_LONGEST_EXAMPLE = 120


@define
class AgentCosts:
    """What the main agent or one subagent spent in a session."""

    agent: str | None = None
    """A subagent's id; None for the main agent."""
    path: Path | None = None
    turns: int = 0
    answered_turns: int = 0
    """Those with a model step."""
    model_steps: int = 0
    tool_calls: int = 0
    compactions: int = 0
    tokens: Tokens = Factory(Tokens)
    summary_tokens: Tokens = Factory(Tokens)
    """Those of compactions' summary requests, which are no steps."""
    costs: Costs = Factory(Costs)
    hooks: HookRecords = Factory(dict)
    examples: dict[str, dict[str, Cost]] = Factory(dict)
    """By account, the calls or errors that it was charged for."""
    context: ContextUse = Factory(ContextUse)
    bill: list[BillLine] = Factory(list)
    runaways: list[Loop] = Factory(list)
    endings: dict[str, Cost] = Factory(dict)
    """The turns that did not end well, by status or reason. `line` is where the first of them ended."""
    children: list[str] = Factory(list)
    """The ids of the subagents that it spawned."""


class Ledger:
    def __init__(self, agent: str | None) -> None:
        self.context = ContextLedger()
        self.totals = AgentCosts(agent, context=self.context.use)
        self._bill = Bill()
        self._cache = CacheWatch()
        self._charge: Charge | None = None
        """That of the last step."""

    def take_step(
        self, turn: ExplainedTurn, step: Step, usage: Usage, cause: str, hook: str | None, *, is_counted: bool
    ) -> None:
        """`is_counted` says that the step is in an account already."""
        time, line, parts = step.record.time, step.record.line, step.reply.parts
        charge = self._charge = Charge(step.model or None, step.reply.tier, cause, hook)
        if parts:
            self._bill.add(time, charge, parts[0].usage)
            for part in parts[1:]:
                self._bill.add(time, Charge(part.model, None, cause, hook), part.usage, steps=0)
            # The input of several requests together is no measure of the context.
            self._cache.reset()
            if self.context.size:
                self.context.carry_on()
            else:
                self.context.take_step(step, turn.number, parts[0].usage.input)
            return
        self._bill.add(time, charge, usage)
        if not usage.input:
            return
        self.context.take_step(step, turn.number, usage.input)
        if miss := self._cache.take_step(step, usage):
            cost_of(turn.costs.accounts, accounts.CACHE_MISS + miss.cause, line).charge(line, miss.tokens)
            if not is_counted:
                cost_of(turn.costs.accounts, accounts.ANY, line).charge(line, miss.tokens)

    def take_summary(self, record: Record, usage: Usage, first_model: str) -> None:
        self.totals.summary_tokens.add(usage)
        charge = self._charge_apart("compaction", first_model)._replace(is_summary=True)
        self._bill.add(record.time, charge, usage, steps=0)

    def take_whole_turn(self, turn: ExplainedTurn, record: Record, usage: Usage, first_model: str) -> None:
        """The requests' sizes are unknown, so they are priced as if they had been alike."""
        charge = self._charge_apart(WHOLE_TURN, first_model)
        self._bill.add(record.time, charge, usage, steps=0, requests=max(turn.model_steps, 1))

    def _charge_apart(self, cause: str, first_model: str) -> Charge:
        """Tokens that belong to no step are taken to have the rates of the last one."""
        last = self._charge
        return Charge(last.model, last.tier, cause) if last else Charge(first_model or None, None, cause)

    def compact(self) -> None:
        self.totals.compactions += 1
        self.context.is_compacted = True
        self._cache.reset()

    def note_example(self, account: str, call: CallTrace, tokens: int) -> None:
        """A tool's own error says more than its arguments. A command's output rarely does."""
        has_own_error = account == accounts.FAILED_CALLS and not (call.result and call.result.exit_code)
        if has_own_error and not call.inner and call.result_text:
            example = f"{calls.shown_name(call.made.name)}: {call.result_text[:_LONGEST_EXAMPLE]}"
        elif account == accounts.POLLING and not calls.shell_command(call.args):
            example = calls.shown_name((call.inner[0] if call.inner else call).made.name)
        else:
            example = calls.label(call.made.name, call.args)
        known = self.totals.examples.setdefault(account, {})
        if example not in known and len(known) == _KEPT_EXAMPLES:
            known.popitem()
        cost_of(known, example, call.record.line).charge(call.record.line, tokens)

    def add_turn(self, turn: ExplainedTurn) -> None:
        totals = self.totals
        totals.turns += 1
        totals.answered_turns += turn.model_steps > 0
        totals.model_steps += turn.model_steps
        totals.tool_calls += turn.tool_calls
        totals.costs.add(turn.costs)
        totals.children += [child.id for child in turn.subagents]
        add_records(totals.hooks, turn.hooks)
        ending = turn.reason if turn.status == "completed" else turn.status
        if ending not in ("answered", "compacted", None):
            cost_of(totals.endings, str(ending), turn.end_line or turn.line).times += 1
        if turn.tokens:
            totals.tokens.add(turn.tokens)

    def close(self, runaways: list[Loop]) -> AgentCosts:
        self.context.settle()
        self.totals.bill, self.totals.runaways = self._bill.lines, runaways
        return self.totals
