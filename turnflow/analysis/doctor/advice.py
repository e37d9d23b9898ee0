"""The advice that `doctor` and `probe` share: how to say what a hook means, and how to read each host."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.moments import CALL_GUARDS, STOPS, Moment
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import CLAUDE, CODEX, HOSTS, MOMENT_OF
from turnflow.lifecycle.host import Host

Deed = Literal["stopped", "blocked", "asked", "deferred", "allowed", "rewrote", "added context"]

JOIN_ARGUMENTS = "Put the arguments into command, and remove args."
READ_BOTH_EDITS = (
    "Read tool_input.file_path, which Claude Code sends. Where it is absent, read Codex's patch in "
    "tool_input.command: its paths follow `*** Add File: `, `*** Update File: `, `*** Delete File: ` "
    "and `*** Move to: `."
)
READS_EDITS_OF = {
    CLAUDE: re.compile(r"(?i:file_?path|new_string|[.\"'](?:content|path)\b)|\b(?:Edit|Write)\b"),
    CODEX: re.compile(r"apply_patch|(?:Add|Update|Delete)\W{0,4}File"),
}
_READS_A_ROLLOUT = re.compile(r"response_item|event_msg|function_call")
_REFUSALS: frozenset[Deed] = frozenset({"stopped", "blocked", "asked", "deferred"})
_TEXT = "..."


class Remedy(NamedTuple):
    advice: str
    """A sentence without its full stop, if it has an answer."""
    answer: str | None = None
    """What the hook is to print with exit 0."""
    deeds: tuple[Deed, ...] = ()
    """The advice holds only on a host that does just this with the answer."""


def deeds_of(verdict: Verdict) -> tuple[Deed, ...]:
    deeds: dict[Deed, bool] = {
        "stopped": verdict.status == "stopped",
        "blocked": verdict.status == "blocked",
        "asked": verdict.asks,
        "deferred": verdict.defers,
        # A rewrite says more than the allow that Codex wants beside it.
        "allowed": verdict.allows and verdict.rewrite is None,
        "rewrote": verdict.rewrite is not None,
        "added context": bool(verdict.context),
    }
    return tuple(deed for deed, holds in deeds.items() if holds)


def remedies_for(event: HookEvent, meant: Collection[Deed]) -> Iterator[Remedy]:
    """Answers that may do what was meant, the closest first. With nothing meant, the hook lets things be."""
    moment = MOMENT_OF[event]

    def specific(**fields: object) -> str:
        return json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}})

    block = json.dumps({"decision": "block", "reason": _TEXT})
    halt = json.dumps({"continue": False, "stopReason": _TEXT})
    inform = Remedy(
        "Give the text as additionalContext", specific(additionalContext=_TEXT), ("added context",)
    )
    if "stopped" in meant and moment not in CALL_GUARDS:
        yield Remedy("Stop with continue: false", halt, ("stopped",))
    if moment in STOPS:
        if {"blocked", "added context"} & set(meant) and "stopped" not in meant:
            yield Remedy("Block with a reason, only while stop_hook_active is false", block, ("blocked",))
        elif "stopped" not in meant:
            yield Remedy("To let the turn end, print nothing and exit 0", "")
    elif not _REFUSALS.isdisjoint(meant):
        if moment is Moment.BEFORE_TOOL:
            denial = specific(permissionDecision="deny", permissionDecisionReason=_TEXT)
            yield Remedy("Deny with a reason", denial, ("blocked",))
        elif moment is Moment.APPROVAL:
            denial = specific(decision={"behavior": "deny", "message": _TEXT})
            yield Remedy("Deny with a reason", denial, ("blocked",))
        else:
            yield Remedy("Block with a reason and nothing else", block, ("blocked",))
            yield Remedy("Stop with continue: false", halt, ("stopped",))
    elif "rewrote" in meant and moment is Moment.BEFORE_TOOL:
        rewrite = specific(permissionDecision="allow", updatedInput={"command": _TEXT})
        yield Remedy("Allow the call with the rewrite, so that nobody is asked", rewrite, ("rewrote",))
    elif "allowed" in meant and moment is Moment.APPROVAL:
        yield Remedy(
            "Allow the call and change nothing", specific(decision={"behavior": "allow"}), ("allowed",)
        )
    elif "added context" in meant:
        yield inform
        yield Remedy("Show the text to the user as systemMessage", json.dumps({"systemMessage": _TEXT}))
    elif "allowed" in meant and moment is Moment.BEFORE_TOOL:
        yield Remedy(
            "To let the call through, print nothing and exit 0. "
            f"To skip the prompt, allow it from a {CODEX.event_at[Moment.APPROVAL]} hook",
            "",
        )
    elif "rewrote" not in meant:
        yield Remedy("To let it pass, print nothing and exit 0", "")


def advice_on_input(event: HookEvent, source: str, written_for: Host, *, is_edit: bool) -> str | None:
    """For a hook whose code reads something as only that host gives it. None if it shows no sign of that."""
    if is_edit and READS_EDITS_OF[written_for].search(source):
        return READ_BOTH_EDITS
    if "tool_response" in source:
        return "Accept both forms of tool_response: an object from Claude Code, and a string from Codex."
    others = [host for host in HOSTS.values() if host is not written_for and event in host.events]
    common = {field for host in others for field in host.events[event].stdin}
    fields = (field for field in written_for.events[event].stdin if field not in common and "_" in field)
    if own := [field for field in fields if field in source]:
        return f"Only {written_for.title} sends {' and '.join(own)}. Fall back where it is absent."
    if "transcript_path" in source and bool(_READS_A_ROLLOUT.search(source)) == (written_for is CODEX):
        return "The two transcripts have different formats. Read both, or use the fields on stdin."
    if "CLAUDE_PROJECT_DIR" in source and written_for is CLAUDE:
        return "Codex does not set CLAUDE_PROJECT_DIR. Use cwd on stdin."
    return None
