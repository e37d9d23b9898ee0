"""The JSON summary of a played scenario: what a client of Codex, and its model, would have seen."""

from operator import itemgetter
from typing import Any

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import REQUESTS, Moment
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.hosts.codex.tools import command_of, fed_process, hook_names, is_mcp
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, HookPrompt, Item, Message, ToolOutput
from turnflow.render.hooks import describe_fault
from turnflow.runtime.player import Played
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.traces import CallTrace, RunTrace

Json = dict[str, Any]
_LISTED_KEPT_PROMPTS = 20
_STATUSES = {e.TurnCompleted: "completed", e.TurnInterrupted: "interrupted", e.TurnFailed: "failed"}


def summarize(played: Played) -> Json:
    lists: dict[str, list[tuple[int, Json]]] = {
        name: [] for name in ("hook_runs", "requests", "approvals", "turns", "warnings")
    }
    view = _View()
    step = None
    for record in played.records:
        step = played.step_starts.get(record.seq, step)
        if found := view.item_for(record):
            name, item = found
            seen_in = step if name == "requests" else _next_heard(played, step)
            item = {"step": seen_in, "agent": "subagent" if record.event.agent else "main", **item}
            lists[name].append((view.place_of(record), item))
    return {
        "hooks": [hook.summary() for hook in played.hooks.listed],
        "discovery_warnings": list(played.hooks.warnings),
        **{name: [item for _, item in sorted(items, key=itemgetter(0))] for name, items in lists.items()},
        "log": str(played.log.absolute()),
    }


def _next_heard(played: Played, step: int | None) -> int | None:
    """The client is away during a shell step, and learns afterwards what ended meanwhile."""
    if step is None or step not in played.shell_steps:
        return step
    later = (n for n in played.step_starts.values() if n and n > step and n not in played.shell_steps)
    return next(later, None)


class _View:
    def __init__(self) -> None:
        self._assembler = Assembler()
        self._histories = Histories(HOSTS)
        self._sent: dict[str | None, tuple[list[Item], int]] = {}
        self._trace: Trace | None = None

    def place_of(self, record: e.Record) -> int:
        """Codex starts the hooks of a cancelled request well ahead of others, and reports them first."""
        run = self._trace
        return (
            run.record.seq if isinstance(run, RunTrace) and _is_after_request(run, "detached") else record.seq
        )

    def item_for(self, record: e.Record) -> tuple[str, Json] | None:
        event, self._trace = record.event, self._assembler.take(record)
        self._histories.apply(event)
        if isinstance(run := self._trace, RunTrace):
            # That is the one kind of interrupted run that Codex does report.
            is_reported = run.is_cancelled and _is_after_request(run, "sync")
            verdict = Verdict(status="stopped") if is_reported else run.verdict
            handler = self._assembler.handlers[run.due.hook]
            return ("hook_runs", _run(handler, verdict)) if verdict and not handler.is_async else None
        match event:
            case e.ModelRequested() | e.SummaryRequested():
                return "requests", self._request(event)
            case e.ApprovalAnswered(approver="user") if isinstance(call := self._trace, CallTrace):
                return "approvals", {**_approval(call.made.name, call.args), "answer": event.answer}
            case e.TurnEnded() if type(event) in _STATUSES:
                return "turns", {"status": _STATUSES[type(event)]}
            case e.AsyncDrained(warning=str(text)):
                return "warnings", {"text": text}
        return None

    def _request(self, event: e.Event) -> Json:
        items = self._histories[event.agent].items
        before, length = self._sent.get(event.agent, (items, 0))
        appended = items is before or items[:length] == before[:length]
        self._sent[event.agent] = items, len(items)
        request: Json = {
            "purpose": "turn" if isinstance(event, e.ModelRequested) else "compact",
            "history": "appended" if appended else "replaced",
        }
        if not appended:
            # Every compaction keeps the earlier prompts, so listing them all each time would be quadratic.
            kept = next(at for at, item in enumerate(items) if not _is_prompt(item))
            if length := max(kept - _LISTED_KEPT_PROMPTS, 0):
                request["omitted_prompts"] = length
        return {**request, "new": [shown for item in items[length:] for shown in _shown(item)]}


def _is_after_request(run: RunTrace, mode: e.RunMode) -> bool:
    return MOMENT_OF[run.due.event] is Moment.AFTER_REQUEST and run.due.mode == mode


def _is_prompt(item: Item) -> bool:
    return isinstance(item, Message) and item.kind == "user"


def _run(handler: Handler, verdict: Verdict) -> Json:
    fault = verdict.fault
    # For the model-request pair, Codex reports an exit only by what it wrote to stderr.
    silent = (
        fault and fault.code == "exit_code" and not fault.subject and MOMENT_OF[handler.event] in REQUESTS
    )
    entries = {
        "warning": verdict.warning,
        "context": verdict.context,
        "error": f"hook {describe_fault(handler.event, fault)}" if fault and not silent else None,
        "stop": verdict.stop_reason,
        "feedback": verdict.reason if verdict.status == "blocked" else None,
    }
    return {
        "event": handler.event,
        "type": "mcp_tool" if handler.mcp else "command",
        "handler": handler.shell_line or handler.label,
        "mode": "sync",
        "source": handler.source,
        "status": verdict.status,
        "entries": [{"kind": kind, "text": text} for kind, text in entries.items() if text is not None],
    }


def _approval(tool: str, args: Any) -> Json:
    if hook_names(tool) == ("Bash",):
        return {"kind": "command", "command": command_of(tool, args)}
    if fed_process(tool, args) is not None:
        return {"kind": "command", "command": args.get("chars")}
    return {"kind": "mcp" if is_mcp(tool) else "patch"}


def _shown(item: Item) -> list[Json]:
    match item:
        case Message(kind="user" | "context" | "summary"):
            return [{"kind": item.kind, "text": item.text}]
        case Message(kind="interrupted"):
            return [{"kind": item.kind}]
        case HookPrompt():
            return [{"kind": "hook_prompt", "text": block.reason} for block in item.blocks]
        case ToolOutput():
            return [
                {
                    "kind": "tool_result",
                    "tool": item.call.name,
                    "exit_code": item.exit_code,
                    "text": item.text,
                }
            ]
    return []
