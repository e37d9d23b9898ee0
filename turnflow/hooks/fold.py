"""The ways in which the verdicts of hooks that ran together fold into one effect. A host picks among them."""

from collections.abc import Callable, Sequence
from typing import Literal

from turnflow.hooks.verdict import Verdict

Effect = Literal["none", "block", "stop", "rewrite", "allow", "ask", "defer", "feedback"]

Fold = Callable[[Sequence[Verdict], Sequence[int]], tuple[Effect, list[int]]]
"""From the verdicts in configured order, and the order in which each ended, to the effect and the indexes of
the verdicts that bring it about."""


def first_objection_blocks(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    """Without an objection, the rewrite that ended last wins, and else the first allow."""
    if objectors := _objectors(verdicts):
        return "block", objectors[:1]
    if rewriters := [index for index, verdict in enumerate(verdicts) if verdict.rewrite is not None]:
        return "rewrite", [max(rewriters, key=finished.__getitem__)]
    allowers = [index for index, verdict in enumerate(verdicts) if verdict.allows]
    return ("allow", allowers[:1]) if allowers else ("none", [])


def first_objection_stops(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    objectors = _objectors(verdicts)
    return ("stop", objectors[:1]) if objectors else ("none", [])


def objections_are_feedback(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    objectors = _objectors(verdicts)
    return ("feedback", objectors) if objectors else ("none", [])


def a_stop_beats_blocks(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    objectors = _objectors(verdicts)
    if stoppers := [index for index in objectors if verdicts[index].status == "stopped"]:
        return "stop", stoppers[:1]
    return ("block", objectors) if objectors else ("none", [])


def blocks_are_feedback(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    effect, deciders = a_stop_beats_blocks(verdicts, finished)
    return "feedback" if effect == "block" else effect, deciders


def strictest_decision_wins(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    """Of equally strict decisions, the one that ended last counts. A rewrite needs no decision."""
    tests: tuple[tuple[Effect, Callable[[Verdict], bool]], ...] = (
        ("block", lambda verdict: verdict.reason is not None),
        ("defer", lambda verdict: verdict.defers),
        ("ask", lambda verdict: verdict.asks),
        ("allow", lambda verdict: verdict.allows),
        ("rewrite", lambda verdict: verdict.rewrite is not None),
    )
    for effect, holds in tests:
        if deciders := [index for index, verdict in enumerate(verdicts) if holds(verdict)]:
            return effect, [max(deciders, key=finished.__getitem__)]
    return "none", []


def first_decision_wins(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    """Even an allow wins over a later denial."""
    deciders = [
        index for index, verdict in enumerate(verdicts) if verdict.allows or verdict.status == "blocked"
    ]
    first = min(deciders, key=finished.__getitem__, default=None)
    return ("none", []) if first is None else ("allow" if verdicts[first].allows else "block", [first])


def first_block_wins(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    """The objection that ended first counts, be it a block or a stop."""
    first = min(_objectors(verdicts), key=finished.__getitem__, default=None)
    return (
        ("none", [])
        if first is None
        else ("stop" if verdicts[first].status == "stopped" else "block", [first])
    )


def context_blocks_too(verdicts: Sequence[Verdict], finished: Sequence[int]) -> tuple[Effect, list[int]]:
    """Like `a_stop_beats_blocks`, but context also sends the model back."""
    effect, deciders = a_stop_beats_blocks(verdicts, finished)
    if effect == "stop":
        return effect, deciders
    speakers = [index for index, verdict in enumerate(verdicts) if index in deciders or verdict.context]
    return ("block", speakers) if speakers else ("none", [])


def _objectors(verdicts: Sequence[Verdict]) -> list[int]:
    return [index for index, verdict in enumerate(verdicts) if verdict.status in ("blocked", "stopped")]
