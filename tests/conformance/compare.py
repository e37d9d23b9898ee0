"""Decides what a subject is held to, and lists where it differs.

An expected value is a literal or one of four patterns:
    {"$any": true}         Codex's own wording: any value will do.
    {"$mentions": [...]}   Codex's wording around hook text: exactly these marks, in this order.
    {"$sha256": "..."}     a literal too long to keep.
    {"$includes": {...}}   an object with these keys, and any others (Claude Code's cases only).
A mark is a word such as HOOK_REASON or AGENT_DONE, the form all hook and subagent text takes
in cases where Codex may wrap it. Keys that a subject adds to the summary are ignored; the
files in out/ and the payloads in them must match key for key.
"""

import copy
import hashlib
import json
import re

MARK = re.compile(r"\b(?:HOOK|AGENT)_[A-Z0-9_]+")
ANY = {"$any": True}


def to_expected(result, bypass_hook_trust):
    """Replace Codex's own wording in a normalised result with patterns."""
    expected = copy.deepcopy(result)
    for hook in expected["hooks"]:
        # A wrong hash should fail the trust cases, not every case. A plugin's hash is held
        # to trust-hash-vectors.json instead.
        if bypass_hook_trust or hook["source"] == "plugin":
            hook["hash"] = ANY
    expected["discovery_warnings"] = [ANY for _ in expected["discovery_warnings"]]
    for warning in expected["warnings"]:
        warning["text"] = warning["text"] if _only_marks(warning["text"]) else ANY
    for run in expected["hook_runs"]:
        for entry in run["entries"]:
            if entry["kind"] == "error":
                entry["text"] = ANY
            elif entry["kind"] in ("feedback", "stop") and not MARK.search(entry["text"]):
                entry["text"] = wrapped(entry["text"])  # Codex's default for a missing reason
    # Codex wraps a PermissionRequest denial for some tools and not for others; either will do.
    denied = any(
        (run["event"], run["status"]) == ("PermissionRequest", "blocked") for run in expected["hook_runs"]
    )
    for request in expected["requests"]:
        for item in request["new"]:
            if _has_codex_wording(item) or (denied and item["kind"] == "tool_result"):
                item["text"] = wrapped(item["text"])
    for content in expected["files"].values():
        for payload in content if isinstance(content, list) else []:
            if payload.get("tool_name") == "apply_patch" and "tool_response" in payload:
                payload["tool_response"] = ANY
    return digest_long_text(expected)


def _has_codex_wording(item):
    if item["kind"] == "hook_prompt" and not MARK.search(item["text"]):
        return True
    if item["kind"] in ("context", "hook_prompt"):
        return "Full hook output saved to" in item["text"]
    if item["kind"] != "tool_result":
        return False
    from_shell = item["tool"] == "exec_command" and item["exit_code"] is not None
    from_mcp_server = item["text"].startswith("mcp says")
    return not (from_shell or from_mcp_server or _only_marks(item["text"]))


def _only_marks(text):
    return bool(text) and not MARK.sub("", text).strip()


def wrapped(text):
    return {"$mentions": MARK.findall(text)}


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def digest_long_text(value):
    if isinstance(value, dict):
        return {key: digest_long_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [digest_long_text(item) for item in value]
    return {"$sha256": _sha256(value)} if isinstance(value, str) and len(value) > 1000 else value


def differences(expected, actual, path=""):
    """Yield one line for each place where `actual` does not meet `expected`."""
    if expected == ANY:
        return
    if isinstance(expected, dict) and "$mentions" in expected:
        matches = isinstance(actual, str) and MARK.findall(actual) == expected["$mentions"]
    elif isinstance(expected, dict) and "$sha256" in expected:
        matches = isinstance(actual, str) and _sha256(actual) == expected["$sha256"]
    elif isinstance(expected, dict) and "$includes" in expected:
        matches = isinstance(actual, dict) and not any(differences(expected["$includes"], actual))
    elif isinstance(expected, dict) and isinstance(actual, dict):
        yield from _object_differences(expected, actual, path)
        return
    elif isinstance(expected, list) and isinstance(actual, list):
        yield from _list_differences(expected, actual, path)
        return
    else:
        matches = type(expected) is type(actual) and expected == actual
    if not matches:
        yield f"{path}: expected {_show(expected)}, got {_show(actual)}"


def _object_differences(expected, actual, path):
    prefix = f"{path}." if path else ""
    for key, value in expected.items():
        if key in actual:
            yield from differences(value, actual[key], prefix + key)
        else:
            yield f"{prefix}{key}: missing, expected {_show(value)}"
    if path.startswith("files"):
        for key in actual:
            if key not in expected:
                yield f"{prefix}{key}: unexpected {_show(actual[key])}"


def _list_differences(expected, actual, path):
    for index in range(max(len(expected), len(actual))):
        if index >= len(actual):
            yield f"{path}[{index}]: missing, expected {_show(expected[index])}"
        elif index >= len(expected):
            yield f"{path}[{index}]: unexpected {_show(actual[index])}"
        else:
            yield from differences(expected[index], actual[index], f"{path}[{index}]")


def _show(value):
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 160 else text[:157] + "..."
