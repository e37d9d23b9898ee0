"""Removes from a result what differs from run to run: paths, ids, and how agents interleave."""

import json

# Fields of a hook's stdin whose values become <kind 1>, <kind 2>, ... in order of appearance.
# Equal values get equal numbers, so "same turn" and "new turn" are still checked.
ID_KINDS = {
    "session_id": "thread",
    "thread_id": "thread",
    "agent_id": "thread",
    "turn_id": "turn",
    "tool_use_id": "call",
    "request_id": "request",
    "response_id": "response",
    "transcript_path": "transcript",
    "agent_transcript_path": "transcript",
    "model": "model",
}
PER_AGENT = ("hook_runs", "requests", "approvals", "turns", "warnings")


def normalize(result, root):
    text = json.dumps(result)
    for name in ("home", "project"):
        text = text.replace(str(root / name), "{{" + name + "}}")
    result = json.loads(text)
    for key in PER_AGENT:
        if isinstance(result.get(key), list):
            result[key].sort(key=lambda item: isinstance(item, dict) and item.get("agent") == "subagent")
    _number_ids(result["files"])
    return result


def _number_ids(files):
    seen = {kind: [] for kind in ID_KINDS.values()}
    payloads = [
        p for content in files.values() if isinstance(content, list) for p in content if isinstance(p, dict)
    ]
    for payload in payloads:
        for field, kind in ID_KINDS.items():
            value = payload.get(field)
            if isinstance(value, str) and value:
                if value not in seen[kind]:
                    seen[kind].append(value)
                payload[field] = f"<{kind} {seen[kind].index(value) + 1}>"
