"""Named checks over an event stream.

They keep their own state and import no rule, so that they can catch the mistakes of `decide` and `evolve`.
"""

from turnflow.lifecycle.invariants import calls, hooks, prompts, turns
from turnflow.lifecycle.invariants.base import Evidence, Invariant, Scene, Violation, on
from turnflow.lifecycle.invariants.checker import Checker

__all__ = ["INVARIANTS", "Checker", "Evidence", "Invariant", "Scene", "Violation", "on"]

INVARIANTS: tuple[type[Invariant], ...] = (
    turns.TurnEndsOnce,
    turns.EndedTurnStaysEnded,
    turns.StepHasCause,
    turns.StopHookActive,
    turns.StopCapHolds,
    turns.HaltEndsTheTurn,
    calls.CallEndsOnce,
    calls.BlockedCallNeverRuns,
    calls.BlockVoidsRewrite,
    calls.DenyBeatsAllow,
    calls.FirstDecisionWins,
    prompts.RejectedPromptStaysOut,
    prompts.InputConsumedOnce,
    hooks.HookRunEndsOnce,
    hooks.UnawaitedResultChangesNothing,
    hooks.SubagentFiresNoSessionHook,
    hooks.SessionEndComesLast,
    hooks.WithheldHookNeverRuns,
)
