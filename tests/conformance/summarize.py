"""Turns what Codex sent to its client and to the model into the summary a subject prints."""

import html
import json
import re
import shlex

from scripted_model import BASE_INSTRUCTIONS, COMPACT_PROMPT

# Warnings Codex shows that say nothing about a hook.
NOISE = ("--dangerously-bypass-hook-trust", "Long threads and multiple compactions")
ANSWERS = {"accept": "approve", "decline": "deny", "cancel": "cancel"}
HANDLER_TYPES = {"mcpTool": "mcp_tool"}


def summarize(log, model_requests, main_thread):
    summary = {
        "hooks": [],
        "discovery_warnings": [],
        "hook_runs": [],
        "requests": list(_requests(model_requests)),
        "approvals": [],
        "turns": [],
        "warnings": [],
    }
    step, handlers, asked = None, {}, {}
    for record in log:
        message = record["msg"]
        if record["dir"] == "step":
            step = message
            continue
        method, params, result = message.get("method"), message.get("params", {}), message.get("result", {})
        where = {"step": step, "agent": "main" if params.get("threadId") == main_thread else "subagent"}
        if record["dir"] == "send":
            if result:
                asked[message["id"]]["answer"] = ANSWERS[result.get("decision") or result["action"]]
        elif "data" in result:  # the answer to hooks/list
            found = result["data"][0]
            handlers = {hook["displayOrder"]: _handler(hook) for hook in found["hooks"]}
            summary["hooks"] = [_hook(hook) for hook in found["hooks"]]
            summary["discovery_warnings"] = found["warnings"] + [
                error["message"] for error in found["errors"]
            ]
        elif method and "id" in message:
            asked[message["id"]] = {**where, **_approval(method, params)}
            summary["approvals"].append(asked[message["id"]])
        elif method == "hook/completed":
            summary["hook_runs"].append({**where, **_run(params["run"], handlers)})
        elif method == "turn/completed":
            summary["turns"].append({**where, "status": params["turn"]["status"]})
        elif method == "warning" and not any(
            known in params["message"] for known in (*NOISE, *summary["discovery_warnings"])
        ):
            summary["warnings"].append({**where, "text": params["message"]})
    return summary


def _event(name):
    return name[0].upper() + name[1:]


def _handler(hook):
    return hook["command"] if "command" in hook else f"{hook['server']}/{hook['tool']}"


def _hook(hook):
    return {
        "event": _event(hook["eventName"]),
        "matcher": hook["matcher"],
        "type": HANDLER_TYPES.get(hook["handlerType"], hook["handlerType"]),
        "handler": _handler(hook),
        "async": hook.get("async", False),
        "timeout": hook["timeoutSec"],
        "source": hook["source"],
        "enabled": hook["enabled"],
        "trust": hook["trustStatus"],
        "hash": hook["currentHash"],
    }


def _run(run, handlers):
    return {
        "event": _event(run["eventName"]),
        "type": HANDLER_TYPES.get(run["handlerType"], run["handlerType"]),
        "handler": handlers.get(run["displayOrder"]),
        "mode": run["executionMode"],
        "source": run["source"],
        "status": run["status"],
        "entries": run["entries"],
    }


def _approval(method, params):
    if "commandExecution" in method:
        return {"kind": "command", "command": shlex.split(params["command"])[-1]}
    return {"kind": "patch" if "fileChange" in method else "mcp"}


def _requests(model_requests):
    """Each request with only the items its agent's previous request did not have."""
    seen = {"main": [], "subagent": []}
    for request in model_requests:
        agent, items = request["agent"], request["body"]["input"]
        compacting = _text(items[-1]) == COMPACT_PROMPT
        items = items[:-1] if compacting else items
        history = [{key: value for key, value in item.items() if key != "id"} for item in items]
        appended = history[: len(seen[agent])] == seen[agent]
        new = history[len(seen[agent]) :] if appended else history
        seen[agent] = history
        tools = {
            item["call_id"]: _tool_name(item) for item in history if "name" in item and "call_id" in item
        }
        yield {
            "step": request["step"],
            "agent": agent,
            "purpose": "compact" if compacting else "turn",
            "history": "appended" if appended else "replaced",
            "new": [shown for item in new for shown in _items(item, tools)],
        }


def _tool_name(call):
    namespace = call.get("namespace", "")
    return f"{namespace}__{call['name']}" if namespace.startswith("mcp__") else call["name"]


def _text(item, key="content"):
    parts = item.get(key) or []
    return parts if isinstance(parts, str) else "\n".join(part.get("text", "") for part in parts)


def _items(item, tools):
    """What one history item shows the model. The model's own replies are left out."""
    if "output" in item:
        return [_tool_result(tools[item["call_id"]], _text(item, "output"))]
    text = _text(item)
    if item.get("role") not in ("user", "developer") or text == BASE_INSTRUCTIONS:
        return []
    if text.startswith("<subagent_notification>"):  # races with wait_agent, and repeats its result
        return []
    if text.startswith("<turn_aborted>"):
        return [{"kind": "interrupted"}]
    if item["role"] == "developer":
        return [{"kind": "context", "text": text}]
    if prompts := re.findall(r"<hook_prompt [^>]*>(.*?)</hook_prompt>", text, re.S):
        return [{"kind": "hook_prompt", "text": html.unescape(prompt)} for prompt in prompts]
    if text.startswith("Another language model"):
        return [{"kind": "summary", "text": text.partition("\n")[2]}]
    return [{"kind": "user", "text": text}]


def _tool_result(tool, text):
    exit_code = None
    if match := re.match(r"((?:Chunk ID|Exit code|Wall time):.*?)^Output:\n*(.*)", text, re.S | re.M):
        header, text = match.groups()
        if code := re.search(r"(?:exited with code|Exit code:) (-?\d+)", header):
            exit_code = int(code[1])
    if tool.startswith("mcp__") and text.startswith('[{"'):
        text = "\n".join(part["text"] for part in json.loads(text))
    return {"kind": "tool_result", "tool": tool, "exit_code": exit_code, "text": text}
