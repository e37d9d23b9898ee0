"""A transcript's tool calls and their results, which can come in either order."""

import re

from turnflow.lifecycle import events as e
from turnflow.sources.claude.stops import split_command
from turnflow.sources.emitter import EventEmitter, SeenCall, SeenTurn
from turnflow.sources.rows import Row, mapping, media_in, required, string, text_of, texts

INTERRUPTED = "[Request interrupted by user"
_MAX_EARLY_RESULTS = 64
BLOCKED = re.compile(
    r"PreToolUse:\S+ hook (?:blocking )?error: |\S+ operation blocked by hook:\n|(?=Hook PreToolUse:)"
)
REJECTED = "The user doesn't want to "
USER_SAID = "the user said:\n"
HOSTS_NOTES = ("Tool loaded.", "<system-reminder>", INTERRUPTED)
FORBIDDEN = re.compile(r"Permission to use \S+ .*has been denied|Claude requested permissions to ")
EXIT_CODE = re.compile(r"Exit code (\d{1,10})(?:\n|\Z)")


class TranscriptCalls:
    def __init__(self, emitter: EventEmitter, *, keeps_responses: bool) -> None:
        self._emitter = emitter
        self._keeps_responses = keeps_responses
        self._early: dict[str, tuple[Row, Row]] = {}

    def open(self, turn: SeenTurn, block: Row) -> None:
        call_id = required(block, "id", str)
        self._emitter.open_call(turn, call_id, string(block.get("name")), block.get("input"))
        if early := self._early.pop(call_id, None):
            self.answer(*early)

    def answer(self, result: Row, row: Row) -> bool:
        """Whether its call has been seen."""
        call_id = required(result, "tool_use_id", str)
        call = self._emitter.answer_call(call_id)
        if call is None:
            self._early[call_id] = result, row
            if len(self._early) > _MAX_EARLY_RESULTS:
                del self._early[next(iter(self._early))]
            return False
        ending = (
            _early_ending(call_id, text_of(result.get("content")), row) if result.get("is_error") else None
        )
        if ending is None:
            self._tell_result(call, result, row.get("toolUseResult"))
        self._emitter.emit(ending or e.ToolFinished(call=call_id, comment=_typed_beside(row)))
        return True

    def _tell_result(self, call: SeenCall, result: Row, response: object) -> None:
        child = string(mapping(response).get("agentId"))
        if child and call.name != "SendMessage":
            args = mapping(call.args)
            agent_type = string(args.get("subagent_type")) or "default"
            self._emitter.emit(
                e.SubagentSpawned(
                    child=child, agent_type=agent_type, task=string(args.get("prompt")), call=call.id
                )
            )
        output, failed = text_of(result.get("content")), bool(result.get("is_error"))
        if exited := failed and EXIT_CODE.match(output):
            returned = e.ToolReturned(call=call.id, output=output[exited.end() :], exit_code=int(exited[1]))
        else:
            returned = e.ToolReturned(
                call=call.id,
                output=output,
                is_error=failed,
                media=media_in(result.get("content")),
                response=response if self._keeps_responses and not failed else None,
            )
        self._emitter.emit(returned)


def _typed_beside(row: Row) -> str | None:
    """What the user typed at an approval is a text in the row of the call's result."""
    parts = texts(mapping(row.get("message")).get("content"))
    if not parts:
        return None
    return "\n".join(part for part in parts if not part.startswith(HOSTS_NOTES)) or None


def _early_ending(call: str, error: str, row: Row) -> e.ToolEnded | None:
    """The ending of a call that did not run to its end."""
    decision = mapping(row.get("permissionDecision"))
    rejected = decision.get("decision") == "reject"
    lead = BLOCKED.match(error)
    if lead or (rejected and decision.get("source") == "hook"):
        hook, reason = split_command(error[lead.end() :] if lead else error)
        return e.ToolBlocked(call=call, reason=reason, hook=hook)
    ended = row.get("toolCallEnded")
    if ended in ("end_unknown", "stopped_during_run") or INTERRUPTED in error[-80:]:
        return e.ToolAborted(call=call, outcome_unknown=ended == "end_unknown")
    if error.startswith(REJECTED) or (rejected and string(decision.get("source")).startswith("user")):
        comment = error.partition(USER_SAID)[2] or _typed_beside(row)
        return e.ToolDenied(call=call, by="user", reason=error, comment=comment)
    if rejected or FORBIDDEN.match(error):
        return e.ToolDenied(call=call, by="policy", reason=error)
    return None
