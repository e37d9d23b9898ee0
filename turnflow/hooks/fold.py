"""Folds the verdicts of the hooks that ran together into one effect."""

from collections.abc import Sequence
from typing import Literal

from turnflow.hooks.names import STOP_EVENTS
from turnflow.hooks.protocol import HookEvent
from turnflow.hooks.verdict import Verdict

Effect = Literal["none", "block", "stop", "rewrite", "allow", "feedback"]


def fold(
    event: HookEvent, verdicts: Sequence[Verdict], finished: Sequence[float]
) -> tuple[Effect, list[int]]:
    """The effect, and the indexes of the verdicts that bring it about.

    `verdicts` are in configured order. `finished` says when each ended, which only rewrites depend on.
    """
    objectors = [index for index, verdict in enumerate(verdicts) if verdict.status in ("blocked", "stopped")]
    if objectors:
        if event == "PostToolUse":
            return "feedback", objectors
        if event in STOP_EVENTS:
            stoppers = [index for index in objectors if verdicts[index].status == "stopped"]
            return ("stop", stoppers[:1]) if stoppers else ("block", objectors)
        blocks = event in ("PreToolUse", "PermissionRequest", "UserPromptSubmit")
        return "block" if blocks else "stop", objectors[:1]
    if rewriters := [index for index, verdict in enumerate(verdicts) if verdict.rewrite is not None]:
        return "rewrite", [max(rewriters, key=finished.__getitem__)]
    if allowers := [index for index, verdict in enumerate(verdicts) if verdict.allows]:
        return "allow", allowers[:1]
    return "none", []
