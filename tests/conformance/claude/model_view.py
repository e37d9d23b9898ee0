"""The summary's `requests`: what each request told the model that it had not been told before."""

import re
from collections.abc import Iterator

from messages_api import Json, blocks, is_compaction

MARK = re.compile(r"\b(?:HOOK|AGENT)_[A-Z0-9_]+")
REMINDER = re.compile(r"<system-reminder>(.*?)</system-reminder>", re.S)
# Short signs by which Claude Code's own messages are told apart.
CONTINUATION = re.compile(r"^Stop hook feedback:\n(.*)", re.M | re.S)
REPEATED_BLOCK = re.compile(r"\s*(?:Subagent)?Stop hook blocking error from command: ")
INTERRUPTION = "[Request interrupted"
QUEUED_INPUT = re.compile(r"while you were working:\n(.*)")
LOCAL_COMMAND = re.compile(r"<(?:local-)?command-")
FILLER = re.compile(r"Continue from where|\(no content\)")
SUMMARY = re.compile(r"^Summary:\n(.*)", re.M)
UNTAGGED_SUMMARY = re.compile(r"^This session is being continued.*\s+(.*)", re.M)


def requests(model_requests: list[Json]) -> Iterator[Json]:
    seen: dict[str, list[Json]] = {"main": [], "subagent": []}
    for request in model_requests:
        agent, body = request["agent"], request["body"]
        where = {"step": request["step"], "agent": agent}
        if agent == "evaluator":
            yield {**where, "agent": "main", "purpose": "hook"}
        elif is_compaction(body):
            instructions = blocks(body["messages"][-1])[-1]["text"]
            yield {**where, "purpose": "compact", "new": _contexts(instructions)}
        else:
            history = list(_history(body["messages"]))
            appended = history[: len(seen[agent])] == seen[agent]
            new = history[len(seen[agent]) :] if appended else history
            seen[agent] = history
            yield {**where, "purpose": "turn", "history": "appended" if appended else "replaced", "new": new}


def _history(messages: list[Json]) -> Iterator[Json]:
    """Everything that a person, a tool or a hook said. The model's own replies are left out."""
    tools: dict[str, str] = {}
    for message in messages:
        for block in blocks(message):
            if block["type"] == "tool_use":
                tools[block["id"]] = block["name"]
            elif block["type"] == "tool_result":
                yield from _tool_result(tools[block["tool_use_id"]], block)
            elif message["role"] == "user":
                yield from _text(block["text"])
            elif message["role"] == "system":
                yield from _reminder(block["text"])


def _tool_result(tool: str, block: Json) -> list[Json]:
    text = "\n".join(part.get("text", "") for part in blocks(block))
    result = {"kind": "tool_result", "tool": tool, "is_error": block.get("is_error", False)}
    own_text = REMINDER.sub("", text).strip()
    return [
        {**result, "text": own_text},
        *(item for inner in REMINDER.findall(text) for item in _reminder(inner)),
    ]


def _text(text: str) -> list[Json]:
    if summary := SUMMARY.search(text) or UNTAGGED_SUMMARY.search(text):
        return [{"kind": "summary", "text": summary[1]}]
    items = [item for inner in REMINDER.findall(text) for item in _reminder(inner)]
    rest = REMINDER.sub("", text).strip()
    if rest.startswith(INTERRUPTION):
        items.append({"kind": "interrupted"})
    elif queued := QUEUED_INPUT.search(rest):  # Some models get it outside a reminder.
        items.append({"kind": "user", "text": queued[1]})
    elif LOCAL_COMMAND.match(rest):
        items += _contexts(rest)
    elif rest and not FILLER.match(rest):
        items.append({"kind": "user", "text": rest})
    return items


def _reminder(text: str) -> list[Json]:
    if queued := QUEUED_INPUT.search(text):
        return [{"kind": "user", "text": queued[1]}]
    if reason := CONTINUATION.search(text):
        return [{"kind": "hook_prompt", "text": reason[1].strip()}]
    return [] if REPEATED_BLOCK.match(text) else _contexts(text)


def _contexts(text: str) -> list[Json]:
    """One item for each line with a hook's words, since several hooks can share one message."""
    return [{"kind": "context", "text": line} for line in text.splitlines() if MARK.search(line)]
