"""A call's trace as recorded data, with the hook answers that its fate shows."""

from attrs import evolve

from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.points import result_moment
from turnflow.lifecycle.values import Call
from turnflow.sources.kinds import SourceKind
from turnflow.sources.recorded.kept import raw_answer_of
from turnflow.sources.recorded.parts import RecordedAnswer, RecordedCall, RecordedTurn
from turnflow.sources.traces import CallTrace, HookIdentity, RunTrace


def recorded_call(trace: CallTrace, turn: RecordedTurn, kind: SourceKind) -> RecordedCall:
    """It notes in `turn` what the file lacks of the call."""
    made, line, end = trace.made, trace.record.line, trace.end_record
    args = None if made.name in kind.digested_tools else made.args
    route = "script" if made.name in kind.script_tools else made.route
    if isinstance(trace.ending, e.ToolRefused) and trace.ending.code == "unknown_tool":
        route = "unknown"
    call = RecordedCall(
        line=line,
        call=Call(id=made.call, name=made.name, args=args, route=route),
        result=trace.result,
        ending=trace.ending,
        end_line=end.line if end else None,
    )
    if trace.is_delegated and trace.inner:
        patch = trace.inner[0]
        call.result = patch.result and evolve(patch.result, call=made.call)
        call.ending = patch.ending and evolve(patch.ending, call=made.call)
    elif trace.inner:
        add_inner_calls(call, list(trace.inner), turn, kind)
    if end and end.inferred and type(call.ending) is e.ToolAborted:
        call.ending = call.end_line = None
    if args is None:
        turn.lacks.setdefault("arguments", line)
    if call.ending is None or (call.result is None and type(call.ending) is e.ToolFinished):
        turn.lacks.setdefault("result", line)
    if trace.rewrite:
        call.rewritten = trace.rewrite.args
    for each in (trace, *trace.inner) if trace.is_delegated else (trace,):
        call.answers += filter(None, map(answer_of, each.runs))
    if not kind.is_log:
        _add_traced_answers(call, trace, turn)
    return call


def add_inner_calls(
    call: RecordedCall, traces: list[CallTrace], turn: RecordedTurn, kind: SourceKind
) -> None:
    for trace in traces:
        if trace.result or trace.is_delegated or isinstance(trace.ending, e.ToolBlocked | e.ToolDenied):
            call.inner.append(recorded_call(trace, turn, kind))
        else:
            turn.lacks.setdefault("inner_call", trace.record.line)


def answer_of(run: RunTrace) -> RecordedAnswer | None:
    raw = raw_answer_of(run)
    verdict = Verdict(status="completed") if raw and run.is_cancelled else run.verdict
    if verdict is None or verdict.is_unknown or run.due.mode != "sync":
        return None
    moment = MOMENT_OF[run.due.event]
    hook = run.hook if str(run.hook) else None
    return RecordedAnswer(
        line=run.record.line, moment=_AS_MAIN_AGENT.get(moment, moment), verdict=verdict, hook=hook, raw=raw
    )


_AS_MAIN_AGENT = {
    Moment.BEFORE_SUBAGENT_STOP: Moment.BEFORE_STOP,
    Moment.SUBAGENT_START: Moment.SESSION_START,
}


def _has_raw_feedback(call: RecordedCall) -> bool:
    return any(each.raw and each.moment is Moment.AFTER_TOOL and each.verdict.reason for each in call.answers)


def _add_traced_answers(call: RecordedCall, trace: CallTrace, turn: RecordedTurn) -> None:
    """Another program's file shows most answers only by their effect."""
    ending, line = call.ending, call.end_line or call.line

    def add(moment: Moment, verdict: Verdict, command: str | None = None, is_placed: bool = True) -> None:
        hook = HookIdentity(command=command) if command else None
        call.answers.append(
            RecordedAnswer(line=line, moment=moment, verdict=verdict, hook=hook, is_placed=is_placed)
        )
        if hook is None:
            turn.lacks.setdefault("hook", line)

    objections = [answer.verdict.reason for answer in call.answers if answer.verdict.reason is not None]
    for context in trace.contexts:
        # The objection of a hook after the tool is told twice: as its run, and as the text that it added.
        if not any(context.text.rstrip().endswith(reason) for reason in objections):
            moment = result_moment(call.result) if call.result else Moment.BEFORE_TOOL
            if moment not in HOSTS[turn.host].event_at:
                moment = Moment.BEFORE_TOOL
            add(moment, Verdict(status="completed", context=context.text), context.hook, is_placed=False)
    if trace.rewrite:
        command = HOSTS[turn.host].tools.command_of(call.call.name, call.rewritten)
        rewrite = call.rewritten if command is None else {"command": command}
        add(Moment.BEFORE_TOOL, Verdict(status="completed", rewrite=rewrite), trace.rewrite.hook)
    has_kept_runs = any(answer.raw for answer in call.answers)
    if isinstance(ending, e.ToolBlocked) and not (ending.hook if has_kept_runs else objections):
        add(Moment.BEFORE_TOOL, Verdict(status="blocked", reason=ending.reason), ending.hook)
    elif isinstance(ending, e.ToolDenied) and ending.by == "hook":
        add(Moment.APPROVAL, Verdict(status="blocked", reason=ending.reason or ""), ending.hook)
    elif isinstance(ending, e.ToolFinished) and ending.feedback is not None and not _has_raw_feedback(call):
        add(Moment.AFTER_TOOL, Verdict(status="blocked", reason=ending.feedback))
