"""Reads from a trial which Stop hooks blocked in each round, and how the turn came to end."""

from turnflow.lifecycle import events as e
from turnflow.testing.probe.plans import CAP
from turnflow.testing.probe.symptoms import blocks_stop
from turnflow.testing.probe.trials import Trial
from turnflow.testing.result import HookRun


def turns_in(trial: Trial) -> list[tuple[list[set[str]], e.TurnCompleted | None]]:
    """The hooks that blocked in each round of each turn, counting a capped round, and how the turn ended."""
    running: dict[str | None, list[set[str]]] = {}
    turns: list[tuple[list[set[str]], e.TurnCompleted | None]] = []
    for event in (record.event for record in trial.result.records):
        if isinstance(event, e.TurnStarted):
            running[event.agent] = []
        elif isinstance(event, e.StopBlocked):
            running[event.agent].append({block.hook or "" for block in event.blocks})
        elif isinstance(event, e.TurnCompleted):
            turns.append((running.pop(event.agent) + [set(event.hooks)] * (event.reason == "cap"), event))
        elif isinstance(event, e.TurnEnded):
            del running[event.agent]
    return turns + [(rounds, None) for rounds in running.values()]


def open_rounds(trial: Trial) -> list[set[str]]:
    """Those of the longest turn that was still being blocked as we ended it."""
    unended = (rounds for rounds, end in turns_in(trial) if end is None or _is_our_cap(trial, end))
    return max(unended, key=len, default=[])


def blockers_in(trial: Trial) -> list[HookRun]:
    """The last block of each hook that kept that turn going: alone if it could, or else with the others."""
    recent = open_rounds(trial)[-CAP:]
    hooks = set.intersection(*recent) or set.union(*recent) if recent else set()
    return list(
        {
            run.handler.id: run
            for run in trial.result.hook_runs
            if run.handler.id in hooks and blocks_stop(run)
        }.values()
    )


def _is_our_cap(trial: Trial, end: e.TurnCompleted) -> bool:
    """The host's own cap is a real end."""
    return end.reason == "cap" and end.cap == max(CAP, *(turn.rounds for turn in trial.plan.turns))


def hit_our_cap(trial: Trial) -> bool:
    return any(end and _is_our_cap(trial, end) for _, end in turns_in(trial))
