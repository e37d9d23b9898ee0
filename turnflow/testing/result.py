"""What a played session came to, in a shape that is easy to assert on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from attrs import frozen

from turnflow.analysis.rerun import Departure, Rerun
from turnflow.analysis.untested import Untested
from turnflow.analysis.why import explain
from turnflow.analysis.why.launchers import is_launch_failure
from turnflow.errors import InputError
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import CODEX, HOSTS, MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, HookPrompt, Item, Message, ToolOutput
from turnflow.lifecycle.host import Host
from turnflow.render.hooks import describe_fault
from turnflow.render.timeline import Timeline
from turnflow.render.why import render_why
from turnflow.sources.assembler import Assembler
from turnflow.sources.traces import CallTrace, RunTrace

CallStatus = Literal["ran", "blocked", "denied", "refused", "deferred", "aborted"]
TurnStatus = Literal["completed", "interrupted", "failed"]

_CALL_STATUSES: dict[type, CallStatus] = {
    e.ToolBlocked: "blocked",
    e.ToolDenied: "denied",
    e.ToolRefused: "refused",
    e.ToolDeferred: "deferred",
}


@frozen(repr=False)
class ToolCall:
    _trace: CallTrace
    _host: Host

    @property
    def called(self) -> e.ToolCalled:
        """The call as the model made it."""
        return self._trace.made

    @property
    def tool(self) -> str:
        """As hooks see it: `Bash`, `apply_patch`, `Edit`, `mcp__SERVER__TOOL`."""
        return self._host.tools.hook_names(self.called.name)[0]

    @property
    def args(self) -> Any:
        """After any rewrite, as is `command`."""
        return self._trace.args

    @property
    def command(self) -> str | None:
        return self._host.tools.command_of(self.called.name, self.args)

    @property
    def status(self) -> CallStatus:
        """`ran` means that nothing stood in its way, whatever came after. No command is executed."""
        return "ran" if self._trace.has_run else _CALL_STATUSES.get(type(self._trace.ending), "aborted")

    @property
    def ending(self) -> e.ToolEnded | None:
        return self._trace.ending

    @property
    def rewritten(self) -> bool:
        return self._trace.rewrite is not None

    @property
    def reason(self) -> str | None:
        """Why it was blocked or denied."""
        return getattr(self._trace.ending, "reason", None)

    @property
    def hook(self) -> str | None:
        """The id of the hook that blocked or denied it."""
        return getattr(self._trace.ending, "hook", None)

    @property
    def feedback(self) -> str | None:
        """What hooks put in place of its output."""
        return getattr(self._trace.ending, "feedback", None)

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in ("tool", "command", "status", "reason"))
        return f"ToolCall({', '.join(shown)})"


@frozen(repr=False)
class HookRun:
    _trace: RunTrace
    handler: Handler
    turn: int
    """Counts the main agent's turns from 1."""
    host: Host
    stdin: Mapping[str, Any] | None = None
    """The JSON object that it was sent. None if it never started."""

    @property
    def id(self) -> int:
        """`run` in the session's events."""
        return self._trace.due.run

    @property
    def call(self) -> ToolCall | None:
        return ToolCall(self._trace.call, self.host) if self._trace.call else None

    @property
    def verdict(self) -> Verdict | None:
        """None if the run was cancelled."""
        return self._trace.verdict

    @property
    def exit_code(self) -> int | None:
        return getattr(self._trace.result, "exit_code", None)

    @property
    def stdout(self) -> str:
        return getattr(self._trace.result, "stdout", "")

    @property
    def stderr(self) -> str:
        return getattr(self._trace.result, "stderr", "")

    @property
    def seconds(self) -> float:
        return (self._trace.duration_ms or 0) / 1000

    @property
    def moment(self) -> Moment:
        return MOMENT_OF[self.event]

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
        """Why the host counts the run as failed, even if `onFailure` made a block of that."""
        return (
            describe_fault(self.event, self.verdict.fault, self.host.name)
            if self.verdict and self.verdict.fault
            else None
        )

    @property
    def never_launched(self) -> bool:
        """Its launcher exits 2, as `python3 missing.py` does, and that is why it blocked or was forgiven."""
        fault = self.verdict.fault if self.verdict else None
        counts = self.status == "blocked" or (fault is not None and fault.code == "missing_script")
        return self.exit_code == 2 and counts and is_launch_failure(self.stderr.strip())

    def __repr__(self) -> str:
        return f"<{self.event} hook {self.command!r}: {self.problem or self.status}>"


class Result:
    def __init__(
        self,
        records: Sequence[e.Record],
        log: Path | None = None,
        untested: Sequence[Untested] = (),
        rerun: Rerun | None = None,
        *,
        cwd: Path | None = None,
        stdins: Mapping[int, Mapping[str, Any]] | None = None,
    ) -> None:
        self._cwd = cwd
        self.records = records
        self.rerun = rerun
        """For a recorded session, how this one compares with it."""
        openings = (record.event for record in records if isinstance(record.event, e.SessionOpened))
        self.host = next((opening.host for opening in openings), CODEX.name)
        """Whose rules applied."""
        self.untested = list(rerun.untested if rerun else untested)
        """The hooks that turnflow cannot run. Nothing in this result speaks for them."""
        self.log = log
        self.calls: list[ToolCall] = []
        self.hook_runs: list[HookRun] = []
        """In the order in which they began."""
        self.endings: list[e.TurnEnded] = []
        """How each of the main agent's turns ended."""
        self.unmade_edits: list[str] = []
        """Why each edit that got to run did not fit its file."""
        self._gather(stdins or {})

    @property
    def cwd(self) -> Path:
        """The folder in which the hooks ran, as the turn left it."""
        if self._cwd is None:
            raise InputError("this result's scratch copy is gone. Look at it before playing many more turns.")
        return self._cwd

    def forget_copy(self) -> None:
        self._cwd = None

    @property
    def departure(self) -> Departure | None:
        """Where it first departs from the recording."""
        return self.rerun.departure if self.rerun else None

    @property
    def reproduced(self) -> bool | None:
        """Whether the hooks blocked where the recorded ones did. None if those never did."""
        return self.rerun.reproduced if self.rerun else None

    @property
    def steps_saved(self) -> int:
        return self.rerun.steps_saved if self.rerun else 0

    @property
    def tokens_saved(self) -> int:
        return self.rerun.tokens_saved if self.rerun else 0

    @property
    def status(self) -> TurnStatus:
        """The last turn's status, as the host reports it."""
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
    def asked(self) -> list[str]:
        """Likewise, of each call about which a hook had the user asked."""
        runs = (run for run in self.hook_runs if run.verdict and run.verdict.asks)
        asked = [run.call for run in runs]
        return [_name_of(call) for call in self.calls if call in asked and call.status != "blocked"]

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
        histories = Histories(HOSTS)
        for record in self.records:
            histories.apply(record.event)
        return histories[None].readable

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
        return [_name_of(call) for call in self.calls if call.status in statuses]

    def _gather(self, stdins: Mapping[int, Mapping[str, Any]]) -> None:
        assembler, calls, host = Assembler(), [], HOSTS[self.host]
        for record in self.records:
            trace = assembler.take(record)
            if isinstance(trace, CallTrace) and trace.record is record:
                calls.append(trace)
            elif isinstance(trace, RunTrace) and trace.record is record:
                turn = assembler.turn_of(None)
                handler, stdin = assembler.handlers[trace.due.hook], stdins.get(trace.due.run)
                self.hook_runs.append(HookRun(trace, handler, turn.number if turn else 0, host, stdin))
            elif isinstance(record.event, e.TurnEnded) and record.event.agent is None:
                self.endings.append(record.event)
        # A shell call that held a patch is no call of its own: it ends as the patch does.
        self.calls = [ToolCall(call, host) for call in calls if not call.is_delegated]


def _name_of(call: ToolCall) -> str:
    return call.tool if call.command is None else call.command
