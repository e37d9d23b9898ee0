"""A session as one line for each event that a person cares about."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from turnflow.hooks.moments import CALL_GUARDS, Moment
from turnflow.hosts import CODEX, HOSTS, MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Cause, Usage
from turnflow.render.hooks import after_failure, describe_fault, hook_name, valid_form
from turnflow.render.text import Tone, clip, fit, paint, plural, safe
from turnflow.sources.kinds import KINDS
from turnflow.sources.traces import Turn

_CAUSES = {
    "tool_result": "a tool result",
    "stop_hook": "a Stop hook's block",
    "user_input": "the user's input",
    "compaction": "compaction",
    "goal": "an unmet goal",
    "max_tokens": "a cut-off reply",
    "async_hook": "an async hook's context",
    "subagent": "a subagent's message",
    "model_not_done": "a model that was not done",
    "nudge": "the host's own note to the model",
    "unknown": "an unknown cause",
}
_COMPLETIONS = {
    "answered": "completed",
    "compacted": "completed",
    "hook_stopped": "completed: {hooks} said continue: false",
    "cap": "completed at the cap on Stop continuations, though {hooks} still blocked",
    "prompt_rejected": "blocked: a hook rejected the input",
    "start_stopped": "blocked: {hooks} said continue: false",
    "tool_hook_stopped": "blocked: a hook ended it after a tool",
    "tool_deferred": "ended, as a hook put a call off until the session is resumed",
    "budget": "ended as its budget was used up",
    "max_steps": "ended at the limit on model steps (max_steps)",
    "turn_limit": "ended at the limit on model steps",
}
_INTERRUPTERS = {
    "user": "the user",
    "approval": "a cancelled approval",
    "approval_hook": "a hook that denied a call",
    "compaction_hook": "a compaction hook",
    "parent": "its parent",
    "close": "the closing session",
    "new_task": "a new task",
    "cap": "the cap on Stop continuations",
    "unknown": "a hook or the host: the marks of a user's interrupt are missing",
}
_REFUSALS = {
    "unknown_tool": "no such tool, so no hook fired (a scenario can give it a result)",
    "bad_arguments": "its arguments or patch do not parse, so no hook fired",
    "bad_patch": "its patch does not parse, or was sent as the command itself",
    "inexact_arguments": "its arguments cannot be passed on exactly",
    "bad_rewrite": "the hook's updatedInput does not fit the tool",
    "bad_call": "it does not fit the file, so no hook fired",
}
_SHELL_REFUSALS = {
    ("Bash", "unknown_tool"): 'only hooks call it that, so none fired (call exec_command with {"cmd": ...})',
    (
        "exec_command",
        "unknown_tool",
    ): 'that is Codex\'s tool, so no hook fired (call Bash with {"command": ...})',
    ("exec_command", "bad_arguments"): 'its arguments do not parse, so no hook fired (it takes {"cmd": ...})',
}
_OPENINGS = {"startup": "opened", "resume": "resumed", "clear": "cleared and opened", "fork": "forked"}
_SKIPS = {
    "blocked": "a hook blocked it",
    "too_little": "the history is too short",
    "failed": "its request failed",
}
_LEAST_ROOM = 12

Shorten = Callable[..., str]
"""It takes a text and, as `clip` does, a width, and gives a safe line."""


class Row(NamedTuple):
    lane: str
    text: str
    """Safe for a terminal."""
    tone: Tone | None = None


class Timeline:
    """Give it a session's records in order. It remembers the names that later lines need."""

    def __init__(self, *, whole: bool = False, columns: int | None = None) -> None:
        """Long texts are abridged, unless they are wanted `whole`. No line is wider than `columns`."""
        self._columns = columns
        self._host = CODEX
        self._cut: Shorten = (lambda text, _=0: safe(text[:columns])) if whole else clip
        self._labels: dict[str, str] = {}
        self._statuses: dict[str, str | None] = {}
        self._withheld: dict[str, str] = {}
        self._agents: dict[str, int] = {}
        self._turns: Counter[str | None] = Counter()
        self._turn_names: dict[str | None, str] = {}
        self._calls: dict[tuple[str | None, str], str] = {}
        self._let_go: dict[int, str] = {}
        """How each run goes on that no turn waits for."""

    def lines(self, records: Iterable[e.Record]) -> Iterator[str]:
        for record in records:
            if (line := self.line(record)) is not None:
                yield line

    def pass_over(self, event: e.Event, trace: object) -> None:
        """Takes note of an event that is not to be shown. The turns before it may have been left out."""
        if isinstance(event, e.TurnStarted) and isinstance(trace, Turn):
            self._turns[event.agent] = trace.number - (not event.inherited)
        if isinstance(event, e.SessionOpened | e.TurnStarted | e.SubagentSpawned):
            self.row(event)

    def line(self, record: e.Record, indent: str = "") -> str | None:
        row = self.row(record.event)
        if row is None:
            return None
        agent = record.event.agent
        scope = f"[subagent {self._agents.setdefault(agent, len(self._agents) + 1)}] " if agent else ""
        number, lead, text = f"{record.seq:>5}", f"  {indent + row.lane:<17} {scope}", row.text
        note = " (inferred)" if record.inferred else ""
        if self._columns:
            tokens = _tokens(record.event.usage) if isinstance(record.event, e.ModelResponded) else ""
            room = self._columns - len(number + lead + note + tokens)
            if room < _LEAST_ROOM:
                return fit(number + lead + text, self._columns)
            text = fit(text.removesuffix(tokens), room) + tokens
        return f"{paint(number, 'faint')}{lead}{paint(text, row.tone)}{note and paint(note, 'faint')}"

    def row(self, event: e.Event) -> Row | None:
        if isinstance(event, e.RunEvent | e.HookSkipped):
            return self._hook_row(event)
        if isinstance(event, e.CallEvent):
            return self._call_row(event)
        return self._turn_row(event) if isinstance(event, e.TurnEvent) else self._session_row(event)

    def _session_row(self, event: e.Event) -> Row | None:
        match event:
            case e.SessionOpened():
                self._host = HOSTS[event.host]
                self._labels = {hook.id: hook.label for hook in event.handlers}
                self._labels |= {hook.id: hook.label for hook in event.withheld}
                self._statuses = {hook.id: hook.status_message for hook in event.handlers}
                self._withheld = {hook.id: hook.reason for hook in event.withheld}
                if not KINDS[event.program].is_log:
                    return Row("session", safe(f"{event.program} {event.version or ''}".strip()))
                held = f", {len(event.withheld)} withheld" if event.withheld else ""
                hooks = f"{plural(len(event.handlers), 'hook')}{held}"
                return Row(
                    "session", f"{_OPENINGS[event.source]} with {hooks}, by {self._host.title}'s rules"
                )
            case e.HooksListed():
                self._labels = {hook.id: hook.label for hook in event.handlers}
            case e.PermissionsGranted():
                grants = (grant.mode or f"{grant.behavior} {grant.rule}" for grant in event.grants)
                return Row("permissions", f"from now on: {self._cut(', '.join(grants))}", "warn")
            case e.CrashNoticed():
                return Row("session", "had crashed", "bad")
            case e.SessionClosed():
                return Row("session", "closed")
            case e.SubagentSpawned():
                number = self._agents.setdefault(event.child, len(self._agents) + 1)
                return Row(
                    "subagent", f"{number} spawned" + (f": {self._cut(event.task)}" if event.task else "")
                )
            case e.OutputSpilled():
                return Row("spill", f"too long for the model; saved whole to {safe(event.path)}", "warn")
            case e.ArrivedLate():
                return Row(
                    "late", f"{type(event.input).__name__} came too late, and changed nothing", "faint"
                )
            case e.Gap():
                return Row("gap", event.code.replace("_", " "), "warn")
        return None

    def _turn_row(self, event: e.TurnEvent) -> Row | None:
        if isinstance(event, e.TurnStarted):
            # As in `why`, a turn that was copied from another session has no number.
            self._turns[event.agent] += not event.inherited
            self._turn_names[event.agent] = (
                "copied turn" if event.inherited else f"turn {self._turns[event.agent]}"
            )
        turn = self._turn_names.get(event.agent, "turn 0")
        match event:
            case e.TurnStarted():
                how = "copied from the parent" if event.inherited else f"started by {event.started_by}"
                return Row(turn, how.replace("_", " "), "strong")
            case e.InputSteered():
                return Row("user", f"steers: {self._cut(event.text)}")
            case e.PromptAccepted():
                return Row("prompt", self._cut(event.text))
            case e.PromptRejected():
                return Row("prompt", "rejected; the model never sees it", "warn")
            case e.ContextAdded() if event.input is not None or event.hook is None:
                return Row("context", self._cut(event.text))
            case e.AsyncDrained(warning=str(warning)):
                return Row("warning", self._cut(warning), "warn")
            case e.MailDelivered():
                return Row("subagent", f"reports: {self._cut(event.text)}")
            case e.InputDropped():
                return Row("input", f"from event {event.input} is dropped", "faint")
            case e.ModelResponded() if event.text or not event.calls:
                return Row(
                    "model", (self._cut(event.text) if event.text else "(no text)") + _tokens(event.usage)
                )
            case e.ModelFailed():
                return Row("model", f"failed: {self._cut(event.error)}", "bad")
            case e.RequestCancelled():
                return Row("model", "request cancelled", "warn")
            case e.StopBlocked() if not any(block.hook in self._labels for block in event.blocks):
                return Row(
                    self._host.event_at[Moment.BEFORE_STOP],
                    "blocked: " + "; ".join(self._cut(block.reason) for block in event.blocks),
                    "warn",
                )
            case e.TurnContinued() if any(cause.kind != "tool_result" for cause in event.causes):
                return Row(turn, f"continues after {_causes(event.causes)}", "warn")
            case e.HistoryCompacted():
                return Row(
                    "compaction", f"history replaced: {self._cut(event.summary, 70)}".removesuffix(": ")
                )
            case e.CompactionSkipped():
                return Row("compaction", f"is skipped, as {_SKIPS[event.code]}", "warn")
            case e.TurnReopened():
                return Row(turn, "reopens for input that came as it was ending")
            case e.TurnEnded():
                return Row(turn, *self._ending(event))
        return None

    def _ending(self, event: e.TurnEnded) -> tuple[str, Tone]:
        match event:
            case e.TurnCompleted():
                hooks = " and ".join(map(self._label, event.hooks)) or "a hook"
                text = _COMPLETIONS[event.reason].format(hooks=hooks)
                if event.cap is not None:
                    text = text.replace(" on ", f" of {event.cap} ", 1)
                return text, "good" if text == "completed" else "warn"
            case e.TurnFailed():
                return f"failed: {self._cut(event.error or '')}".removesuffix(": "), "bad"
            case e.TurnInterrupted():
                return f"interrupted by {_INTERRUPTERS[event.by]}", "warn"
        return "unfinished: it has no end on record", "bad"

    def _call_row(self, event: e.CallEvent) -> Row | None:
        key = (event.agent, event.call)
        if isinstance(event, e.ToolCalled):
            self._calls[key] = safe(event.name)
            lane = "inner call" if event.parent else "model"
            return Row(lane, f"calls {self._calls[key]}{self._arguments(event.name, event.args)}")
        name = self._calls.pop(key, "") if isinstance(event, e.ToolEnded) else self._calls.get(key, "")
        match event:
            case e.ToolRewritten():
                return Row("tool", f"{name} rewritten to{self._arguments(name, event.args)}", "warn")
            case e.ApprovalAnswered():
                return Row(event.approver, f"answers {event.answer} for {name}")
            case e.ToolReturned():
                return Row("tool", f"{name} {_result(event, self._cut)}", "bad" if event.is_error else None)
            case e.ToolFinished(feedback=str(feedback)):
                return Row(
                    "tool",
                    f"{name}: the model sees this in place of the output: {self._cut(feedback)}",
                    "warn",
                )
            case e.ToolBlocked():
                reason = "" if event.hook in self._labels else f": {self._cut(event.reason)}"
                return Row("tool", f"{name} does not run, as a hook blocked it{reason}", "warn")
            case e.ToolDenied():
                reason = (
                    f": {self._cut(event.reason)}" if event.reason and event.hook not in self._labels else ""
                )
                return Row("tool", f"{name} does not run, as the {event.by} denied it{reason}", "warn")
            case e.ToolRefused():
                why = _SHELL_REFUSALS.get((name, event.code), _REFUSALS[event.code])
                problem = f": {self._cut(event.problem)}" if event.problem else ""
                return Row("tool", f"{name} does not run: {why}{problem}", "bad")
            case e.ToolDeferred():
                return Row("tool", f"{name} does not run until the session is resumed", "warn")
            case e.ToolAborted():
                return Row(
                    "tool",
                    f"{name} {'has an unknown outcome' if event.outcome_unknown else 'aborted'}",
                    "warn",
                )
        return None

    def _hook_row(self, event: e.RunEvent | e.HookSkipped) -> Row | None:
        match event:
            case e.HookSkipped():
                reason = self._withheld.get(event.hook, "withheld")
                return Row(event.event, f"{self._label(event.hook)} is skipped: it is {reason}", "warn")
            case e.HookDue():
                if event.mode == "async":
                    self._let_go[event.run] = "async"
                    what = (
                        "waits for a free slot"
                        if isinstance(event, e.HookQueued)
                        else "starts in the background"
                    )
                    return Row(event.event, f"{self._label(event.hook)} {what}", "faint")
                if status := self._statuses.get(event.hook):
                    return Row(event.event, f"{self._label(event.hook)} runs: {self._cut(status)}", "faint")
            case e.HookBackgrounded() | e.HookReleased():
                self._let_go[event.run] = "released" if isinstance(event, e.HookReleased) else "async"
            case e.HookErrored(code="killed"):
                self._let_go[event.run] = "killed"
            case e.HookCancelled():
                fate = "is killed" if self._let_go.pop(event.run, None) == "killed" else "is cancelled"
                return Row(event.event, f"{self._label(event.hook)} {fate}", "warn")
            case e.HookCompleted():
                mode = self._let_go.pop(event.run, None)
                text, tone = describe_run(event, host=self._host, is_async=mode is not None, cut=self._cut)
                if mode == "released":
                    text, tone = f"ended too late to count: {text}", "warn"
                return Row(event.event, f"{self._label(event.hook)} {text}", tone)
        return None

    def _arguments(self, name: str, args: Any) -> str:
        command = self._host.tools.command_of(name, args)
        return f": {self._cut(orjson.dumps(args).decode() if command is None else command)}" if args else ""

    def _label(self, hook: str) -> str:
        return (clip if self._columns else self._cut)(self._labels.get(hook) or hook_name(hook or None), 60)


def describe_run(
    run: e.HookCompleted, *, host: Host = CODEX, is_async: bool = False, cut: Shorten = clip
) -> tuple[str, Tone | None]:
    """What a hook did, as a phrase that follows its name."""
    verdict, parts = run.verdict, []
    tone: Tone | None = None
    if verdict.fault:
        tone = "bad"
        consequence = None if is_async else after_failure(run.event, host.name)
        if verdict.status == "blocked":
            consequence = "it blocks, as onFailure says"
        parts.append(f"failed: it {cut(describe_fault(run.event, verdict.fault), 300)}")
        parts[-1] += f", so {consequence}" if consequence else ""
        if form := valid_form(run.event, verdict.fault, host.name):
            parts.append(f"a valid output is {form}")
    elif verdict.is_unknown:
        parts.append("gave an answer that was too long to keep")
    elif verdict.status != "completed":
        tone = "warn"
        words = verdict.reason if verdict.status == "blocked" else verdict.stop_reason
        parts.append(verdict.status + (f": {cut(words)}" if words else ""))
    elif verdict.ignored_output:
        tone = "warn"
        why = "an async hook cannot block or rewrite" if is_async else f"{host.title} ignores what it printed"
        fails_open = MOMENT_OF[run.event] in CALL_GUARDS and not is_async
        parts.append(
            f"passed, but {why}" + (f", so {after_failure(run.event, host.name)}" if fails_open else "")
        )
    else:
        rewritten = "the output" if MOMENT_OF[run.event] is Moment.AFTER_TOOL else "the call"
        acts = {
            "allowed it": verdict.allows,
            "wants the user asked": verdict.asks,
            "put the call off": verdict.defers,
            f"rewrote {rewritten}": verdict.rewrite is not None,
            "gave the first prompt": verdict.first_prompt,
            "woke the model": verdict.wake_text is not None,
        }
        parts += (act for act, is_done in acts.items() if is_done)
    if verdict.context is not None:
        parts.append(f"added context: {cut(verdict.context)}")
    if verdict.warning is not None:
        parts.append(f"warned: {cut(verdict.warning)}")
    return "; ".join(parts) or "passed", tone


def _causes(causes: Iterable[Cause]) -> str:
    return " and ".join(dict.fromkeys(_CAUSES[cause.kind] for cause in causes))


def _tokens(usage: Usage | None) -> str:
    return (
        f"  ({plural(usage.input + usage.output, 'token')})"
        if usage and (usage.input or usage.output)
        else ""
    )


def _result(event: e.ToolReturned, cut: Shorten) -> str:
    output = f": {cut(event.output.strip(), 80)}" if event.output.strip() else ""
    if event.process is not None:
        return f"leaves its command running as session {event.process}{output}"
    if not event.executed:
        status = f", exit {event.exit_code}" if event.exit_code else ""
        return f"would run now (not executed{status}){output}"
    if event.is_error:
        return f"failed{output}"
    return f"returned{output}" if event.exit_code is None else f"exited {event.exit_code}{output}"
