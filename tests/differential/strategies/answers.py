"""What hooks answer. A host adds the fields that each of its events understands."""

import json

from tests.differential.plan import Answer

# Fields whose names start with `h.` go into hookSpecificOutput, and MARK becomes a word of the hook's own.
CONTEXT = {"h.additionalContext": "MARK_CONTEXT"}
BLOCK = {"decision": "block", "reason": "MARK_REASON"}
STOP = {"continue": False, "stopReason": "MARK_STOP"}
MESSAGE = {"systemMessage": "MARK_MESSAGE"}
DENY = {"h.permissionDecision": "deny", "h.permissionDecisionReason": "MARK_DENIED"}
ALLOW = {"h.permissionDecision": "allow"}
ASK = {"h.permissionDecision": "ask", "h.permissionDecisionReason": "MARK_ASKED"}
REWRITE = {"h.updatedInput": {"command": "echo rewritten"}}
GRANT = {"h.decision": {"behavior": "allow"}}
REFUSE = {"h.decision": {"behavior": "deny", "message": "MARK_REFUSED"}}
HARMLESS = (CONTEXT, MESSAGE)
ODD_FIELDS = (
    *(CONTEXT, BLOCK, STOP, MESSAGE, DENY, ALLOW, ASK, GRANT),
    *({"continue": value} for value in (True, False, None, "false")),
    *({"decision": value} for value in ("block", "approve", "deny", None)),
    *({"reason": value} for value in ("MARK_REASON", "", " ", 7)),
    *({"h.additionalContext": value} for value in ("", None, ["MARK_LIST"], "MARK_A <b>&\"é'\nMARK_B")),
    *({"h.hookEventName": value} for value in ("Stop", "PreToolUse", "Unknown", None)),
    *({"suppressOutput": value} for value in (True, False)),
    {"h.additionalContext": "MARK_LONG " + "word " * 2200},
    {"h.permissionDecision": "deny"},
    {"h.decision": {"behavior": "deny"}},
    {"h.decision": {"behavior": "ask"}},
    {"hookSpecificOutput": {}},
    {"additionalContext": "MARK_MISPLACED"},
    {"stopReason": "MARK_STOP"},
    {"systemMessage": ""},
    {"unknown": 1},
    {"h.unknown": 1},
)
TEXTS = ("MARK_TEXT", "  MARK_TEXT  \n", "[note] MARK_TEXT", "{MARK_TEXT}", '{"MARK_TEXT":', "{}", " ")
# The recorder of Claude Code cannot see such a text move earlier messages, as it can on a prompt.
UNMARKED_TEXTS = ("[]", "null")
WRAPPINGS = ("log line\nJSON", "JSON\nlog line", "\n  JSON  \n", "JSON\nJSON", "[JSON]", "\ufeffJSON")
STDERRS = ("MARK_STDERR", "MARK_STDERR", " MARK_STDERR.\n", "", "MARK_STDERR: No such file")


def answer(dice, event, mark, fitting):
    """One answer. `fitting` holds the sets of fields that mean something to this event."""
    form = dice.weighted({"fitting": 10, "odd": 4, "silent": 2, "text": 2, "exit 2": 2, "failure": 1})
    stdout, stderr, exit_code, harmless = "", "", 0, form == "silent"
    if form == "fitting":
        fields = dice.one(fitting)
        stdout, harmless = _as_json(fields, event), fields in HARMLESS
    elif form == "odd":
        stdout = _as_json(dice.one([{}, *fitting]) | dice.one(ODD_FIELDS), event)
        stdout = (dice.maybe(20, WRAPPINGS) or "JSON").replace("JSON", stdout)
    elif form == "text":
        stdout = dice.one(TEXTS if event == "UserPromptSubmit" else TEXTS + UNMARKED_TEXTS)
    elif form != "silent":
        stderr = dice.one(STDERRS)
        exit_code = 2 if form == "exit 2" else dice.one((1, 1, 3, 126, 127, -9))
        stdout = _as_json(dice.one(fitting), event) if dice.chance(30) else ""
    return Answer(stdout.replace("MARK", mark), stderr.replace("MARK", mark), exit_code, harmless)


def _as_json(fields, event):
    outer = {key: value for key, value in fields.items() if not key.startswith("h.")}
    if inner := {key[2:]: value for key, value in fields.items() if key.startswith("h.")}:
        outer["hookSpecificOutput"] = {"hookEventName": event, **inner}
    return json.dumps(outer, ensure_ascii=False)


def answers(dice, name, event, fitting):
    """A hook's answers. Those before a session's work often pass, or little else would be reached."""
    gate = event in ("SessionStart", "UserPromptSubmit", "SubagentStart")
    return [
        Answer(harmless=True)
        if dice.chance(45 if gate else 10)
        else answer(dice, event, f"HOOK_{name.upper()}_{run + 1}", fitting)
        for run in dice.times(1, 4)
    ]
