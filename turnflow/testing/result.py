"""What a played session came to, in a shape that is easy to assert on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from attrs import define, field

from turnflow.analysis.why import explain
from turnflow.analysis.why.launchers import is_launch_failure
from turnflow.hooks.handler import Handler
from turnflow.hooks.protocol import HookEvent
from turnflow.hooks.tools import command_of, hook_names
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import History, HookPrompt, Item, Message, ToolOutput
from turnflow.render.hooks import describe_fault
from turnflow.render.timeline import Timeline
from turnflow.render.why import render_why

CallStatus = Literal["ran", "blocked", "denied", "refused", "aborted"]
TurnStatus = Literal["completed", "interrupted", "failed"]

_CALL_STATUSES: dict[type, CallStatus] = {
    e.ToolFinished: "ran",
    e.ToolBlocked: "blocked",
    e.ToolDenied: "denied",
    e.ToolRefused: "refused",
    e.ToolAborted: "aborted",
}


@define(kw_only=True)
class ToolCall:
    tool: str
    """As hooks see it: `Bash`, `apply_patch`, `mcp__SERVER__TOOL`."""
    command: str | None = None
    """The command or the patch, after any rewrite."""
    status: CallStatus = "aborted"
    """`ran` means that nothing stood in its way. It was not executed."""
    reason: str | None = None
    """Why it was blocked or denied."""
    args: Any = field(default=None, repr=False)
    """After any rewrite."""
    rewritten: bool = field(default=False, repr=False)
    feedback: str | None = field(default=None, repr=False)
    """What PostToolUse hooks put in place of its output."""
    hook: str | None = field(default=None, repr=False)
    """The id of the hook that blocked or denied it."""
    called: e.ToolCalled = field(repr=False)
    """As the model made it."""


@define(kw_only=True, repr=False)
class HookRun:
    handler: Handler
    turn: int
    """Counts the main agent's turns from 1."""
    call: ToolCall | None = None
    verdict: Verdict | None = None
    """None if the run was cancelled."""
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    seconds: float = 0

    @property
    def event(self) -> HookEvent:
        return self.handler.event

    @property
    def command(self) -> str:
        return self.handler.label

    @property
    def status(self) -> Literal["completed", "failed", "blocked", "stopped", "cancelled"]:
        return self.verdict.status if self.verdict else "cancelled"

    @property
    def problem(self) -> str | None:
        """Why Codex counts the run as failed, even if `onFailure` made a block of that."""
        return describe_fault(self.event, self.verdict.fault) if self.verdict and self.verdict.fault else None

    @property
    def never_launched(self) -> bool:
        """It blocked only because its launcher exits 2, as `python3 missing.py` does."""
        return self.exit_code == 2 and self.status == "blocked" and is_launch_failure(self.stderr.strip())

    def __repr__(self) -> str:
        return f"<{self.event} hook {self.command!r}: {self.problem or self.status}>"


class Result:
    def __init__(self, records: Sequence[e.Record], log: Path | None = None) -> None:
        self.records = records
        self.log = log
        self.calls: list[ToolCall] = []
        self.hook_runs: list[HookRun] = []
        """In the order in which they began."""
        self.endings: list[e.TurnEnded] = []
        """Of the main agent's turns."""
        self._gather()

    @property
    def status(self) -> TurnStatus:
        """Of the last turn, as Codex reports it."""
        if isinstance(self.endings[-1], e.TurnCompleted):
            return "completed"
        return "interrupted" if isinstance(self.endings[-1], e.TurnInterrupted) else "failed"

    @property
    def ending(self) -> e.CompletionReason | TurnStatus:
        """Why the last turn ended."""
        last = self.endings[-1]
        return last.reason if isinstance(last, e.TurnCompleted) else self.status

    @property
    def ran(self) -> list[str]:
        """The command, or else the tool, of each call that got to run."""
        return self._named("ran")

    @property
    def blocked(self) -> list[str]:
        """Likewise, of each call that was blocked or denied."""
        return self._named("blocked", "denied")

    @property
    def continuations(self) -> list[str]:
        """The reason of each Stop or SubagentStop block that sent the model back to work."""
        events = (record.event for record in self.records)
        return [
            block.reason for event in events if isinstance(event, e.StopBlocked) for block in event.blocks
        ]

    @property
    def contexts(self) -> list[str]:
        return [record.event.text for record in self.records if isinstance(record.event, e.ContextAdded)]

    @property
    def warnings(self) -> list[str]:
        """Each `systemMessage`."""
        return [run.verdict.warning for run in self.hook_runs if run.verdict and run.verdict.warning]

    @property
    def failed_runs(self) -> list[HookRun]:
        return [run for run in self.hook_runs if run.problem]

    def runs_of(self, event: HookEvent) -> list[HookRun]:
        return [run for run in self.hook_runs if run.event == event]

    @property
    def history(self) -> list[Item]:
        """What the main agent's model sees at the end, its own replies included."""
        history = History()
        for record in self.records:
            if record.event.agent is None:
                history.apply(record.event)
        return history.items

    @property
    def model_saw(self) -> list[str]:
        """The texts in `history` that came from others: prompts, contexts, tool results, Stop reasons."""
        texts = []
        for item in self.history:
            if isinstance(item, HookPrompt):
                texts += [block.reason for block in item.blocks]
            elif isinstance(item, ToolOutput) or (isinstance(item, Message) and item.kind != "assistant"):
                texts.append(item.text)
        return texts

    @property
    def timeline(self) -> str:
        return "\n".join(Timeline().lines(self.records))

    @property
    def why(self) -> str:
        return "\n".join(render_why(explain(self.records, self.log), every=len(self.endings) > 1))

    def __repr__(self) -> str:
        return f"<Result: {self.ending if self.endings else 'no turn'}>"

    def _named(self, *statuses: CallStatus) -> list[str]:
        return [
            call.tool if call.command is None else call.command
            for call in self.calls
            if call.status in statuses
        ]

    def _gather(self) -> None:
        handlers: dict[str, Handler] = {}
        calls: dict[tuple[str | None, str | None], ToolCall] = {}
        runs: dict[int, HookRun] = {}
        turn = 0
        for record in self.records:
            event = record.event
            match event:
                case e.SessionOpened():
                    handlers = {handler.id: handler for handler in event.handlers}
                case e.TurnStarted(agent=None):
                    turn += 1
                case e.TurnEnded(agent=None):
                    self.endings.append(event)
                case e.ToolCalled():
                    calls[event.agent, event.call] = ToolCall(
                        tool=hook_names(event.name)[0],
                        command=command_of(event.name, event.args),
                        args=event.args,
                        called=event,
                    )
                case e.ToolRewritten() | e.ToolEnded():
                    _update_call(calls[event.agent, event.call], event)
                case e.HookDue():
                    call = calls.get((event.agent, event.call))
                    runs.setdefault(event.run, HookRun(handler=handlers[event.hook], turn=turn, call=call))
                case e.RunEvent():
                    _update_run(runs[event.run], event)
        # A shell call that held a patch is no call of its own: it ends as the patch does.
        wrappers = {(call.called.agent, call.called.parent) for call in calls.values()}
        self.calls = [call for key, call in calls.items() if key not in wrappers]
        self.hook_runs = list(runs.values())


def _update_call(call: ToolCall, event: e.ToolRewritten | e.ToolEnded) -> None:
    if isinstance(event, e.ToolRewritten):
        call.args, call.command, call.rewritten = event.args, command_of(call.called.name, event.args), True
        return
    call.status = _CALL_STATUSES[type(event)]
    if isinstance(event, e.ToolBlocked | e.ToolDenied):
        call.reason, call.hook = event.reason, event.hook
    elif isinstance(event, e.ToolFinished):
        call.feedback = event.feedback


def _update_run(run: HookRun, event: e.RunEvent) -> None:
    if isinstance(event, e.HookExited | e.HookErrored):
        run.seconds = event.duration_ms / 1000
    if isinstance(event, e.HookExited):
        run.exit_code, run.stdout, run.stderr = event.exit_code, event.stdout, event.stderr
    elif isinstance(event, e.HookCompleted):
        run.verdict = event.verdict
