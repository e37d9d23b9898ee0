"""Named checks over an event stream.

They keep their own state and import no rule, so that they can catch the mistakes of `decide` and `evolve`.
"""

from collections.abc import Iterable

from turnflow.lifecycle.events import Event, Record
from turnflow.lifecycle.invariants import calls, hooks, prompts, turns
from turnflow.lifecycle.invariants.base import Evidence, Invariant, Scene, Violation, on
from turnflow.lifecycle.invariants.checker import AnyInvariant, Checker

__all__ = ["INVARIANTS", "Checker", "Evidence", "Invariant", "Scene", "Violation", "check_invariants", "on"]

INVARIANTS: tuple[type[Invariant], ...] = (
    turns.TurnEndsOnce,
    turns.EndedTurnStaysEnded,
    turns.StepHasCause,
    turns.StopHookActive,
    turns.StopCapHolds,
    calls.CallEndsOnce,
    calls.BlockedCallNeverRuns,
    calls.BlockVoidsRewrite,
    calls.DenyBeatsAllow,
    prompts.RejectedPromptStaysOut,
    prompts.InputConsumedOnce,
    hooks.HookRunEndsOnce,
    hooks.UnawaitedResultChangesNothing,
    hooks.SubagentFiresNoSessionHook,
    hooks.SessionEndComesLast,
    hooks.WithheldHookNeverRuns,
)


def check_invariants(
    events_or_records: Iterable[Event | Record], *, extra: Iterable[AnyInvariant] = ()
) -> list[Violation]:
    """The first hundred violations of our invariants and of `extra`, which are classes or instances.

    A stream may stop anywhere: what is still open at its end breaks nothing.
    """
    checker = Checker((*INVARIANTS, *extra))
    checker.take(
        item if isinstance(item, Record) else Record(number, number, None, item)
        for number, item in enumerate(events_or_records, 1)
    )
    return checker.violations
