"""What a client of Codex's app-server sees."""

from typing import Any

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import REQUESTS, Moment
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import MOMENT_OF
from turnflow.hosts.codex.tools import command_of, fed_process, hook_names, is_mcp
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import ToolOutput
from turnflow.render.hooks import describe_fault
from turnflow.render.summary.view import STATUSES, ClientView, Entries, Json
from turnflow.sources.traces import CallTrace, RunTrace


class CodexView(ClientView):
    def place_of(self, record: e.Record) -> int:
        """Codex starts the hooks of a cancelled request well ahead of others, and reports them first."""
        run = self._trace
        return (
            run.record.seq if isinstance(run, RunTrace) and _is_after_request(run, "detached") else record.seq
        )

    def step_of(self, name: str, step: int | None) -> int | None:
        """The client is away during a shell step, and learns afterwards what ended meanwhile."""
        away = self._played.shell_steps
        if name == "requests" or step is None or step not in away:
            return step
        return next((n for n in self._played.step_starts.values() if n and n > step and n not in away), None)

    def items_for(self, event: e.Event) -> Entries:
        match event, self._trace:
            case _, RunTrace() as run:
                # That is the one kind of interrupted run that Codex does report.
                is_reported = run.is_cancelled and _is_after_request(run, "sync")
                verdict = Verdict(status="stopped") if is_reported else run.verdict
                handler = self._assembler.handlers[run.due.hook]
                if verdict and not handler.is_async:
                    yield "hook_runs", _run(handler, verdict)
            case e.ModelRequested() | e.SummaryRequested(), _:
                purpose = "turn" if isinstance(event, e.ModelRequested) else "compact"
                yield "requests", {"purpose": purpose, **self._news_for(event.agent)}
            case e.ApprovalAnswered(approver="user", answer=answer), CallTrace() as call:
                yield "approvals", {**_approval(call.made.name, call.args), "answer": answer}
            case e.TurnCompleted() | e.TurnInterrupted() | e.TurnFailed() as end, _:
                yield "turns", {"status": STATUSES[type(end)]}
            case e.AsyncDrained(warning=str(text)), _:
                yield "warnings", {"text": text}

    def _result(self, output: ToolOutput) -> Json:
        return {"exit_code": output.exit_code, "text": output.text}


def _is_after_request(run: RunTrace, mode: e.RunMode) -> bool:
    return MOMENT_OF[run.due.event] is Moment.AFTER_REQUEST and run.due.mode == mode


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
        "type": handler.type,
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
