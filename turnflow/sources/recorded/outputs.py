"""What a hook prints to give a recorded answer again. Both hosts read it alike."""

from typing import Any

import orjson

from turnflow.hooks.moments import Moment
from turnflow.lifecycle.host import Host
from turnflow.sources.recorded.parts import RecordedAnswer


def stdout_for(answer: RecordedAnswer, host: Host) -> str:
    """With exit code 0 it has the answer's effect. A run that failed had none, and prints nothing."""
    verdict, moment = answer.verdict, answer.moment
    output: dict[str, Any] = {}
    specific: dict[str, Any] = {}
    if moment is Moment.APPROVAL:
        if verdict.reason is not None:
            specific["decision"] = {"behavior": "deny", "message": verdict.reason}
        elif verdict.allows:
            specific["decision"] = {"behavior": "allow"}
    elif verdict.reason is not None:
        output |= {"decision": "block", "reason": verdict.reason}
    elif moment is Moment.BEFORE_TOOL and verdict.rewrite is not None:
        specific |= {"permissionDecision": "allow", "updatedInput": verdict.rewrite}
    elif verdict.allows or verdict.asks or verdict.defers:
        specific["permissionDecision"] = "allow" if verdict.allows else "ask" if verdict.asks else "defer"
    if verdict.status == "stopped":
        output["continue"] = False
        if verdict.stop_reason is not None:
            output["stopReason"] = verdict.stop_reason
    if verdict.context is not None:
        specific["additionalContext"] = verdict.context
    if specific:
        output["hookSpecificOutput"] = {"hookEventName": host.event_at[moment], **specific}
    return orjson.dumps(output).decode() if output else ""
