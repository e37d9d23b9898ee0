"""What one hook brought about in a session, in terms that are the same for both hosts."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALLS, OF_SUBAGENTS, STOPS, Moment
from turnflow.hosts import CLAUDE, MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.host import Host
from turnflow.render.hooks import after_failure, valid_form
from turnflow.render.text import clip, plural
from turnflow.testing.probe.plans import CAP
from turnflow.testing.probe.symptoms import GUARDS, needs_the_real_file
from turnflow.testing.probe.trials import Trial
from turnflow.testing.result import HookRun, ToolCall

BLOCKS = "blocks the call"
ASKS = "asks the user"
DEFERS = "puts the call off until the session is resumed"
APPROVES = "runs the call without asking the user"
REWRITES = "rewrites the call"
DROPS = "drops the prompt"
ENDS = "ends the turn"
INFORMS = "gives the model its text"
REPLACES = "replaces the tool's output"
ADDS_REASON = "shows the model the reason beside the tool's output"
NEVER_LETS_GO = "sends the model back without end"


@frozen
class HookEffects:
    deeds: tuple[str, ...]
    """Each is a phrase that follows the host's name."""
    runs: Sequence[HookRun] = ()
    absence: str | None = None
    """Why the hook did not run."""

    @property
    def failure(self) -> HookRun | None:
        return next((run for run in self.runs if run.problem or run.never_launched), None)

    def is_like(self, other: "HookEffects") -> bool:
        return set(self.deeds) == set(other.deeds) and bool(self.failure) == bool(other.failure)

    def __str__(self) -> str:
        if self.absence:
            return f"does not run the hook, as {self.absence}"
        if self.failure:
            and_then = f"and {' and '.join(self.deeds)}" if self.deeds else f"so {_default(self.failure)}"
            return f"{_failure(self.failure)}, {and_then}"
        if self.deeds:
            return " and ".join(self.deeds)
        if ignored := next((run for run in self.runs if run.verdict and run.verdict.ignored_output), None):
            return f"ignores what the hook printed, so {_default(ignored)}"
        if self.runs[0].moment in GUARDS | STOPS:
            return f"gets no objection from the hook, so {_default(self.runs[0])}"
        return "runs the hook, which has nothing to say"


def effects_in(trial: Trial, host: Host, hooks: Sequence[Handler]) -> HookEffects | None:
    """`hooks` are one hook and its copies for related events. None if the trial proves nothing about it."""
    runs = [run for hook in hooks for run in trial.runs_of(hook)]
    if trial.cut or any(run.verdict is None or needs_the_real_file(run) for run in runs):
        return None
    if not runs:
        absence = _absence(trial.result.calls, host, hooks[0])
        return HookEffects((), absence=absence) if absence else None
    deeds = _in_the_background(runs) if hooks[0].is_async else _deeds(trial, runs)
    return HookEffects(tuple(dict.fromkeys(deeds)), runs)


def _absence(calls: Sequence[ToolCall], host: Host, hook: Handler) -> str | None:
    moment = MOMENT_OF[hook.event]
    if moment not in CALLS:
        if hook.condition:
            return '"if" holds only for a tool'
        return "the matcher misses the subagent's type" if hook.matcher and moment in OF_SUBAGENTS else None
    if not calls:
        return None
    if not any(host.matches(hook.matcher, host.tools.hook_names(call.called.name)) for call in calls):
        return f"the matcher misses {calls[0].tool}"
    if hook.condition and moment is not Moment.APPROVAL:
        return f'"if" does not hold: {hook.condition}'
    return "the call failed" if moment is Moment.AFTER_TOOL and calls[0].status == "ran" else None


def _in_the_background(runs: Sequence[HookRun]) -> Iterator[str]:
    """Its results may come after the scenario's end, so its verdicts tell more than the session does."""
    for verdict in (run.verdict for run in runs if run.verdict):
        yield from ["wakes the model with its text"] * (verdict.wake_text is not None)
        yield from [INFORMS] * bool(verdict.context)
        reader = "model" if runs[0].host is CLAUDE else "user"
        yield from [f"shows its systemMessage to the {reader}"] * bool(verdict.warning)


def _deeds(trial: Trial, runs: Sequence[HookRun]) -> Iterator[str]:
    ids, moment = {run.handler.id for run in runs}, runs[0].moment
    verdicts = [run.verdict for run in runs if run.verdict]
    reasons, continuations = {verdict.reason for verdict in verdicts}, 0
    # An allow is the only way to rewrite a call on both hosts, so beside a rewrite it is no difference.
    rewrites = any(verdict.rewrite is not None for verdict in verdicts)
    for event in (record.event for record in trial.result.records):
        is_its = getattr(event, "hook", None) in ids or not ids.isdisjoint(getattr(event, "hooks", ()))
        match event:
            case e.ToolBlocked() | e.ToolDenied() if is_its:
                yield BLOCKS
            case e.PolicyAsked(hooks_say="ask"):
                yield ASKS
            case e.ToolDeferred():
                yield DEFERS
            case e.ToolRewritten():
                yield REWRITES
            case e.ToolRefused(code="bad_rewrite"):
                yield "refuses the call, as the rewrite does not fit the tool"
            case e.ToolStarted(allowed_by="hook") if not rewrites or moment is Moment.APPROVAL:
                yield APPROVES
            case e.PermissionsGranted():
                yield "changes the session's permissions"
            case e.ToolFinished(feedback=str()) if moment in CALLS:
                yield REPLACES
            case e.ContextAdded() if is_its:
                yield ADDS_REASON if event.text in reasons else INFORMS
            case e.OutputSpilled() if any(event.text == verdict.context for verdict in verdicts):
                yield "cuts that text short"
            case e.PromptRejected() if is_its:
                yield DROPS
            case e.SummaryRequested(notes=notes) if notes and moment is Moment.BEFORE_COMPACTION:
                yield "adds its text to the request for a summary"
            case e.CompactionSkipped() if is_its:
                yield "skips the compaction"
            case e.MailQueued() if event.sender in ids:
                yield "starts a turn"
            case e.StopBlocked():
                continuations += 1
            case e.TurnCompleted(reason="cap"):
                overruled = f"sends the model back {event.cap} times, then overrules the hook"
                yield NEVER_LETS_GO if event.cap == CAP else overruled
                return
            case e.TurnCompleted() if is_its and event.reason != "prompt_rejected":
                yield f"keeps the prompt in the history and {ENDS}" if moment is Moment.PROMPT else ENDS
            case e.TurnInterrupted() if is_its or event.by == "compaction_hook":
                yield "interrupts the turn"
    if continuations and moment in STOPS:
        yield f"sends the model back {'once' if continuations == 1 else plural(continuations, 'time')}"


def _failure(run: HookRun) -> str:
    fault = run.verdict.fault if run.verdict else None
    if fault is None or run.never_launched:
        return f"cannot start the hook ({clip(run.stderr.strip(), 120)})"
    if fault.code == "unsupported":
        field = (fault.subject or "").rpartition(".")[2]
        return "rejects " + (field.partition(": ")[2] if field.endswith('"') else field)
    verb = "rejects the answer" if valid_form(run.event, fault, run.host.name) else "counts the run as failed"
    return f"{verb} (the hook {clip(run.problem or '', 160)})"


def _default(run: HookRun) -> str:
    """What happens where the hook has no effect."""
    if run.moment is Moment.BEFORE_TOOL and run.call and run.call.tool == "Bash":
        return "the command runs"
    if run.moment is Moment.APPROVAL:
        return "the user is asked"
    return after_failure(run.event, run.host.name) or "nothing comes of it"
