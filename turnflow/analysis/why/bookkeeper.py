"""Books a turn's tokens: to their cause, to the accounts behind findings, to open loops and to the ledger."""

from turnflow.analysis.why import accounts
from turnflow.analysis.why.costs import UNASKED, UNPROMPTED, WHOLE_TURN, Tokens, cost_of
from turnflow.analysis.why.hook_records import UNNAMED_HOOK, HookRecord
from turnflow.analysis.why.ledger import Ledger
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.analysis.why.watch import LoopWatch
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.values import Usage
from turnflow.sources.traces import Step

_STARTERS_OF_NEW_WORK = ("schedule", "teammate")
"""Their whole turns are a finding. A goal or a background task only resumes work that a person asked for."""
_SMALLEST_FULL_CONTEXT = 10_000
_LEFT_BY_A_FUTILE_COMPACTION = 0.8


class Bookkeeper:
    def __init__(self, watch: LoopWatch, ledger: Ledger) -> None:
        self.is_unprompted = False
        """No person started the turn, and none has typed since."""
        self.blockers: list[HookRecord] = []
        """The hooks whose blocks set off the work in hand."""
        self._watch = watch
        self._ledger = ledger

    def start_turn(self, turn: ExplainedTurn) -> None:
        self.is_unprompted, self.blockers = turn.started_by in UNPROMPTED, []

    def note_user_input(self) -> None:
        self.is_unprompted, self.blockers = False, []

    def book_step(
        self, turn: ExplainedTurn, step: Step, cause: str, call_accounts: list[str], guards: list[HookRecord]
    ) -> None:
        """`guards` are the hooks that blocked calls of the step before."""
        usage, line = step.usage, step.record.line
        tokens = _add_tokens(turn, usage) if usage else 0
        cost = turn.costs.by_cause[cause]
        cost.steps += 1
        cost.tokens += tokens
        hooks = self.blockers
        if guards and all(call.was_stopped_by_hook for call in step.answered):
            hooks = [*hooks, *guards]
        is_asked = not self.is_unprompted and cause not in UNASKED
        names = list(call_accounts)
        if hooks or not is_asked:
            names += self._unasked_accounts(turn, cause, hooks)
            turn.costs.unasked_tokens += 0 if is_asked else tokens
        if usage and self._follows_futile_compaction(turn, usage.input):
            names.append(accounts.FUTILE_COMPACTIONS)
        if names:
            names.append(accounts.ANY)
            for account in names:
                cost_of(turn.costs.accounts, account, line).charge(line, tokens)
        if usage:
            hook = _joined_names(hooks) if hooks else None
            self._ledger.take_step(turn, step, usage, cause, hook, is_counted=bool(names))
        if self._watch.loops:
            self._watch.spend(line, tokens, names, steps=1, asked=is_asked)

    def book_summary(self, turn: ExplainedTurn, record: Record, usage: Usage, first_model: str) -> None:
        tokens = usage.input + usage.output
        cost_of(turn.costs.by_cause, "compaction", record.line).tokens += tokens
        turn.costs.unasked_tokens += tokens * self.is_unprompted
        self._watch.spend(record.line, tokens, (), steps=0, asked=not self.is_unprompted)
        self._ledger.take_summary(record, usage, first_model)

    def book_whole_turn(self, turn: ExplainedTurn, record: Record, usage: Usage, first_model: str) -> None:
        tokens = _add_tokens(turn, usage)
        cost_of(turn.costs.by_cause, WHOLE_TURN, record.line).tokens += tokens
        turn.costs.unasked_tokens += tokens * self.is_unprompted
        self._ledger.take_whole_turn(turn, record, usage, first_model)

    def close_turn(self, turn: ExplainedTurn) -> None:
        """Call this once the turn's loops are closed."""
        for loop in turn.loops:
            if loop.is_runaway and not loop.tokens and (whole := turn.costs.by_cause.get(WHOLE_TURN)):
                # The file gives no tokens by step, so each of the loop's steps gets an even share.
                loop.spent.tokens = whole.tokens * loop.spent.steps // max(turn.model_steps, 1)
                loop.spent.asked_tokens = 0 if self.is_unprompted else loop.spent.tokens
            if loop.kind == "stop_hook" and not loop.spent.calls:
                for hook in turn.hooks.values():
                    hook.idle_turns |= hook.blocks > 0 and (hook.event, hook.hook) == (loop.event, loop.hook)
        if turn.chain:
            turn.chain.costs.add(turn.costs)
        self._ledger.add_turn(turn)

    def _unasked_accounts(self, turn: ExplainedTurn, cause: str, hooks: list[HookRecord]) -> list[str]:
        names = list(dict.fromkeys(hook.account for hook in hooks))
        if self.is_unprompted and turn.started_by in _STARTERS_OF_NEW_WORK:
            names.append(accounts.UNPROMPTED_TURNS + turn.started_by)
            cost_of(turn.costs.accounts, names[-1], turn.line).times = 1
        elif not hooks and (cause in UNASKED or turn.model_steps == 1):
            names.append(accounts.UNASKED_STEPS + cause)
        return names

    def _follows_futile_compaction(self, turn: ExplainedTurn, size: int) -> bool:
        context = self._ledger.context
        was_full = context.is_compacted and context.size >= _SMALLEST_FULL_CONTEXT
        if is_futile := was_full and size >= context.size * _LEFT_BY_A_FUTILE_COMPACTION:
            self._watch.note_futile_compaction(turn, context.size, size)
        return is_futile


def _add_tokens(turn: ExplainedTurn, usage: Usage) -> int:
    """Returns the input and output together."""
    turn.tokens = turn.tokens or Tokens()
    turn.tokens.add(usage)
    return usage.input + usage.output


def _joined_names(hooks: list[HookRecord]) -> str:
    return " + ".join(dict.fromkeys(each.command or each.hook or UNNAMED_HOOK for each in hooks))
