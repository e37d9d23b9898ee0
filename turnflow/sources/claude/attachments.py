"""A transcript's attachments: what hooks did, queued input, a goal's state and the limit on steps."""

from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.sources.claude.hook_runs import run_events, verdict_in
from turnflow.sources.claude.origins import hook_demand, origin_of, teammate_in
from turnflow.sources.claude.queue import Queue
from turnflow.sources.claude.stops import split_command
from turnflow.sources.claude.turns import TranscriptTurns
from turnflow.sources.emitter import LOOK_AHEAD, EventEmitter
from turnflow.sources.rows import Row, count, mapping, required, string, text_of

_STOP_EVENTS = ("Stop", "SubagentStop")
_HALTS: dict[str, e.CompletionReason] = {
    **dict.fromkeys(_STOP_EVENTS, "hook_stopped"),
    **dict.fromkeys(("SessionStart", "SubagentStart", "PreCompact", "PostCompact"), "start_stopped"),
    "UserPromptSubmit": "prompt_rejected",
}
HOST_TEXTS = {
    *("edited_text_file", "file", "directory", "nested_memory", "diagnostics", "plan_file_reference"),
    *("invoked_skills", "skill_listing", "agent_listing_delta", "mcp_instructions_delta"),
}


class TranscriptAttachments:
    def __init__(self, emitter: EventEmitter, turns: TranscriptTurns, queue: Queue) -> None:
        self._emitter = emitter
        self._turns = turns
        self._queue = queue

    def take(self, row: Row) -> None:
        self._turns.confirm_end()
        attachment, emitter, stops = required(row, "attachment", dict), self._emitter, self._turns.stops
        is_stop = string(attachment.get("hookEvent")) in _STOP_EVENTS
        match required(attachment, "type", str):
            case "queued_command":
                self._take_queued(attachment)
            case "hook_additional_context":
                content = attachment.get("content")
                for text in map(string, content if type(content) is list else [content]):
                    if is_stop:
                        stops.add_context(text, emitter.place)
                    else:
                        self._add_context(attachment, text)
            case "hook_blocking_error" if is_stop:
                stops.name_hook(mapping(attachment.get("blockingError")))
            case "hook_blocking_error":
                error = mapping(attachment.get("blockingError"))
                text, hook = string(error.get("blockingError")), string(error.get("command"))
                self._tell_run(attachment, hook, Verdict(status="blocked", reason=split_command(text)[1]))
                self._add_context(attachment, text, hook)
            case "hook_success" | "hook_non_blocking_error" | "hook_cancelled":
                if verdict := verdict_in(attachment):
                    hook = string(attachment.get("command"))
                    self._tell_run(attachment, hook, verdict)
                    if is_stop and len(stops.told) < LOOK_AHEAD:
                        stops.told.append((hook, attachment["type"] == "hook_non_blocking_error"))
            case "hook_stopped_continuation":
                reason = _HALTS.get(string(attachment.get("hookEvent")), "tool_hook_stopped")
                stops.ending = e.TurnCompleted(reason=reason, text=string(attachment.get("message")))
            case kind if kind in HOST_TEXTS:
                name = string(attachment.get("filename") or attachment.get("path"))
                emitter.add_host_text(f"{kind.replace('_', ' ')} {name}".rstrip(), len(str(attachment)))
            case "max_turns_reached":
                stops.ending = e.TurnCompleted(
                    reason="turn_limit", cap=count(attachment.get("maxTurns")) or None
                )
                self._turns.end()
            case "goal_status" if attachment.get("met") is False and not attachment.get("sentinel"):
                stops.note_unmet_goal(attachment, emitter.place)
            case "async_hook_response":
                said = mapping(mapping(attachment.get("response")).get("hookSpecificOutput"))
                if emitter.turn and (text := string(said.get("additionalContext"))):
                    emitter.add_cause("async_hook", emitter.line, text)
                    emitter.emit(e.ContextAdded(text=text))

    def tell_of_hook(self, events: list[e.Event], *, at_session_start: bool = False) -> None:
        turn = self._emitter.turn
        if turn is None or (at_session_start and turn.steps and not turn.last_calls):
            self._turns.put_off(events)
        elif self._turns.stops.has_demands:
            self._turns.stops.hold_runs(events, self._emitter.place)
        else:
            for event in events:
                self._emitter.emit(event)

    def _tell_run(self, attachment: Row, hook: str, verdict: Verdict) -> None:
        name = string(attachment.get("hookEvent"))
        events = run_events(self._emitter.line, name, hook, verdict, attachment, _call_in(attachment))
        self.tell_of_hook(events, at_session_start=name == "SessionStart")

    def _add_context(self, attachment: Row, text: str, hook: str = "") -> None:
        event = e.ContextAdded(text=text, hook=hook or None, call=_call_in(attachment))
        self.tell_of_hook([event], at_session_start=attachment.get("hookEvent") == "SessionStart")

    def _take_queued(self, attachment: Row) -> None:
        emitter, text = self._emitter, text_of(attachment.get("prompt"))
        self._queue.taken.clear()
        if emitter.turn is None:
            return
        if origin_of(attachment, text) == "user":
            emitter.accept_prompt(text)
            return
        if demand := hook_demand(text):
            emitter.add_cause("async_hook", emitter.line, demand.reason)
        elif not emitter.turn.last_calls:
            emitter.add_cause("subagent", emitter.line, text)
        emitter.emit(e.MailDelivered(sender=teammate_in(text), text=text))


def _call_in(attachment: Row) -> str | None:
    is_tool_hook = "ToolUse" in string(attachment.get("hookEvent"))
    return string(attachment.get("toolUseID")) or None if is_tool_hook else None
