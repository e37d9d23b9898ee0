"""The faults that one run of a hook shows."""

import re
from posixpath import basename

import orjson
from attrs import evolve

from turnflow.analysis.doctor.advice import READ_BOTH_EDITS, remedies_for
from turnflow.analysis.why.launchers import is_launch_failure
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALL_GUARDS, STOPS, Moment
from turnflow.hosts.codex.patch import parse_patch
from turnflow.lifecycle.host import Host
from turnflow.render.hooks import after_failure, describe_fault, unset_variable, valid_form
from turnflow.render.text import clip
from turnflow.testing.portable import own_uses
from turnflow.testing.probe.dialects import DIALECTS
from turnflow.testing.probe.inputs import PLAIN_EDIT, PLAIN_READ
from turnflow.testing.probe.intent import remedies_keeping_intent
from turnflow.testing.probe.plans import ANSWER, PLAIN_CALL, PROMPT, Plan, is_call_of
from turnflow.testing.probe.report import Symptom
from turnflow.testing.probe.rewrites import breakage
from turnflow.testing.result import HookRun

GUARDS = CALL_GUARDS | {Moment.PROMPT}

_REFUSES = re.compile(r'"\s*:\s*"(?:deny|block|ask)"|"continue"\s*:\s*false')
_SOUNDS_LIKE_A_BLOCK = re.compile(r"[^\n{]{0,30}\b(?:blocked|blocking|denied|refus)", re.IGNORECASE)
_INFORMS = re.compile(r'"(?:additionalContext|systemMessage)"')
_ERROR_CLASS = re.compile(r"\b\w+(?:Error|Exception)\b")
_ERROR_LINE = re.compile(r"^\w*(?:Error|Exception)\b.*", re.MULTILINE)
_NOT_FOUND = re.compile(
    r"no such file|no files|enoent|not found|not exist|cannot find|can't (?:open|read)", re.I
)
_LOG_TO_STDERR = "Send log lines to stderr, so that stdout holds only the JSON."
_OUTPUT_FIXES = {
    "plain_text": "Send all other text to stderr.",
    "invalid_json": "Print one object, made by a JSON library, and send all other text to stderr.",
}
_TWISTS = {
    "subagent": "a subagent's turn",
    "interrupt": "an interrupt",
    "steer": "steering",
    "error": "a model error",
    "compact": "a manual compaction",
    "auto_compact": "an automatic compaction",
    "resume": "a resumed session",
    "clear": "a cleared session",
}


def fault_of(run: HookRun) -> Symptom | None:
    """Timeouts are judged apart, as telling their cause takes more runs."""
    verdict, handler, host = run.verdict, run.handler, run.host
    if verdict is None or timed_out(run):
        return None
    if handler.is_async:
        return _async_fault(run)
    if (
        run.never_launched
        or run.exit_code in (126, 127)
        or (verdict.fault and verdict.fault.code == "not_started")
    ):
        return broken(run)
    if verdict.fault is None:
        if verdict.ignored_output:
            return _ignored(run)
        return _bad_rewrite(run) or _stops_too_late(run) or _wrong_stream(run) or _json_taken_for_context(run)
    if verdict.fault.code == "missing_script":
        return _taken_for_missing(run)
    form = valid_form(run.event, verdict.fault, host.name)
    if fails_closed(host, handler) and (form is None or _REFUSES.search(run.stdout)):
        return None
    if form:
        advice = _OUTPUT_FIXES.get(verdict.fault.code, "")
        if "ask" in (verdict.fault.subject or "").split('"'):
            advice = f"{host.title} cannot ask from here."
        return Symptom(
            code="deny-not-honoured" if _means_to_refuse(run) else "output-rejected",
            problem=f"{run.problem}: {clip(run.stdout.strip(), 160)}",
            consequence=f"{host.title} rejects the whole output, so {consequence_of_failure(host, handler)}.",
            fix=advice or DIALECTS[host].rewrite_form * ("updatedInput" in run.stdout),
            remedies=remedies_keeping_intent(run),
        )
    return _crash(run)


def remark_on(run: HookRun) -> tuple[str, str] | None:
    """For a run with no fault: the kind and the words of what its author may not expect."""
    if run.problem and run.handler.is_async and not timed_out(run):
        return "async", f"failed in the background: it {_failure(run)}"
    is_plain = any(is_call_of(run, reply) for reply in (PLAIN_CALL, PLAIN_EDIT, PLAIN_READ))
    if run.problem and is_plain and not timed_out(run):
        return "closed", f"failed on an ordinary call, and so blocked it: it {_failure(run)}"
    surprise = DIALECTS[run.host].after_stopping_a_result
    if run.moment is Moment.AFTER_TOOL and run.status == "stopped" and surprise:
        return "stop", f"said continue: false. {surprise}"
    if run.moment in STOPS and run.verdict and run.verdict.ignored_output and not run.handler.is_async:
        return "plain", f"printed text that the model never sees: {clip(run.stdout.strip())}"
    if run.moment in GUARDS and run.status == "completed" and _SOUNDS_LIKE_A_BLOCK.match(run.stderr):
        return "warns", f"exited 0, so it blocked nothing, though it said: {clip(run.stderr.strip())}"
    return None


def identity(run: HookRun, fault: Symptom) -> tuple[object, ...]:
    """Runs that agree in this show the same fault."""
    cause = run.verdict.fault if run.verdict else None
    if cause is None or fault.code == "broken-hook":
        return run.handler.id, fault.code
    if cause.code in ("exit_code", "mcp_error"):
        return run.handler.id, cause.code, run.exit_code, *_ERROR_CLASS.findall(_error_of(run))[:1]
    return run.handler.id, fault.code, cause.code, cause.subject


def blocks_stop(run: HookRun) -> bool:
    """In Claude Code, context sends the model back too."""
    if run.moment not in STOPS or run.verdict is None or run.handler.is_async:
        return False
    return run.host.events[run.event].fold([run.verdict], [0])[0] == "block"


def reason_of(run: HookRun) -> str:
    return (run.verdict and (run.verdict.reason or run.verdict.context)) or ""


def timed_out(run: HookRun) -> bool:
    return bool(run.verdict and run.verdict.fault and run.verdict.fault.code == "timeout")


def fails_closed(host: Host, handler: Handler) -> bool:
    return handler.fails_closed and host.events[handler.event].can_fail_closed


def consequence_of_failure(host: Host, handler: Handler) -> str:
    if fails_closed(host, handler):
        return "it blocks, as onFailure says"
    return after_failure(handler.event, host.name) or "whatever it was to do is left undone"


def broken(run: HookRun) -> Symptom:
    host, stderr = run.host, clip(run.stderr.strip(), 200)
    how = _failure(run) if run.problem and not run.never_launched else f"exited 2: {stderr}"
    consequence = f"{host.title} goes on without it, so {consequence_of_failure(host, run.handler)}."
    if run.status == "blocked":
        words = host.events[run.event].consequences
        effect = f"it {words.always_blocking}" if words else "the turn stops"
        consequence = f"No policy spoke, yet {host.title} takes that for a block: {effect}."
    advice = "Run the command by hand and repair it. `turnflow hooks doctor` checks its paths."
    unset = unset_variable(run.handler, host)
    return Symptom(
        code="broken-hook",
        problem=f"is broken: it {how}",
        consequence=consequence,
        fix=f"{unset} Give it a default in the command." if unset else advice,
    )


def needs_the_real_file(run: HookRun) -> bool:
    """It failed on a file that is missing only because no tool call was executed."""
    if not (run.exit_code and run.call):
        return False
    args, is_after = run.call.called.args, run.moment not in CALL_GUARDS
    if run.call.tool == "apply_patch":
        edits = parse_patch(args["patch"])
        paths = [edit.path for edit in edits if is_after or edit.action != "add"]
        paths += [edit.move_to for edit in edits if edit.move_to and is_after]
    else:
        paths = [args[name] for name in ("file_path", "notebook_path") if name in args]
        paths = paths if is_after or run.call.tool != "Write" else []
    said = run.stdout + run.stderr
    return any(basename(path) in said for path in paths) and _NOT_FOUND.search(said) is not None


def trigger_of(plan: Plan, host: Host) -> str | None:
    """What sets a shrunk plan apart from the plainest one."""
    turn = plan.turns[-1]
    parts = [
        _call(*own_uses(host, call["call"], call["args"])[0], call["result"]["output"])
        for call in turn.calls
        if call not in (PLAIN_CALL, PLAIN_EDIT)
    ]
    parts += ["a long session"] * plan.has_long_work
    if turn.prompt != PROMPT:
        parts.append(_text("prompt", turn.prompt))
    if turn.answer != ANSWER:
        parts.append(_text("last message", turn.answer) if turn.answer else "a null or empty last message")
    parts += [_TWISTS[each.twist] for each in plan.turns if each.twist]
    return " and ".join(parts[:3]) or None


def _call(tool: str, args: dict[str, object], output: str) -> str:
    if len(output) > 200 or not output.isascii():
        return _text("tool result", output) + f" of {tool}" * (tool not in ("exec_command", "Bash"))
    if tool in ("exec_command", "Bash"):
        return _text("command", str(args.get("cmd", args.get("command"))))
    if tool in ("Read", "Write", "Edit"):
        text = str(args.get("content", args.get("new_string", "")))
        with_text = f" with {_text('text', text)}" if len(text) > 20 else ""
        return f"the {tool} of `{clip(str(args['file_path']), 70)}`{with_text}"
    if tool == "apply_patch":
        return _text("patch", str(args["patch"]).removeprefix("*** Begin Patch\n"))
    return f"{_text('call', orjson.dumps(args).decode())} to {tool}"


def _text(kind: str, text: str) -> str:
    if len(text) > 2000:
        return f"a large {kind} ({len(text.encode()) // 1000:,} kB)"
    return f"the {'' if text.isascii() else 'non-ASCII '}{kind} `{clip(text, 70)}`"


def _means_to_refuse(run: HookRun) -> bool:
    return run.moment in GUARDS and _REFUSES.search(run.stdout) is not None


def _after_silence(run: HookRun) -> str:
    return after_failure(run.event, run.host.name) or "it has no effect"


def _error_of(run: HookRun) -> str:
    """Node ends a stack trace with its version, so the last line is not always the error."""
    lines = _ERROR_LINE.findall(run.stderr) or run.stderr.strip().split("\n")
    return clip(lines[-1], 200)


def _failure(run: HookRun) -> str:
    assert run.verdict and run.verdict.fault
    cause = run.verdict.fault
    return describe_fault(
        run.event,
        evolve(cause, subject=_error_of(run)) if cause.code == "exit_code" else cause,
        run.host.name,
    )


def _crash(run: HookRun) -> Symptom:
    can_block = run.host.events[run.event].exit_2_blocks
    fix = "Make it exit 0 on this input."
    if run.exit_code == 2:
        fix = "Write the reason to stderr." if can_block else f"Exit 2 blocks nothing in {run.event}."
    elif run.handler.mcp or run.exit_code is None:
        fix = "Remove that cause."
    elif can_block:
        fix = "Exit 0 to pass, or 2 with a reason on stderr to block. No other code blocks."
    if run.moment in GUARDS and run.exit_code != 2:
        fix += ' With "onFailure": "block", a failure blocks too.'
    if run.call and run.call.tool == "apply_patch" and "file_path" in run.stderr:
        fix = READ_BOTH_EDITS
    is_lost_deny = run.moment in GUARDS and run.exit_code == 2
    return Symptom(
        code="deny-not-honoured" if is_lost_deny else "crash",
        problem=_failure(run),
        consequence=f"A failed run has no effect, so {consequence_of_failure(run.host, run.handler)}.",
        fix=fix,
        remedies=remedies_keeping_intent(run) if run.exit_code == 2 and not can_block else (),
    )


def _ignored(run: HookRun) -> Symptom | None:
    text, rules = run.stdout.strip(), run.host.events[run.event]
    if rules.output is None:
        if not (_REFUSES.search(text) or _INFORMS.search(text)):
            return None
        problem, fix = f"printed {clip(text, 160)}", f"Move it to another event: {run.event} only observes."
    elif text.startswith("{") and text.endswith("}"):
        problem, fix = f"printed what {run.event} has no use for: {clip(text, 160)}", _where_it_belongs(run)
        if re.search(r'"continue"\s*:\s*false', text):
            problem, fix = (
                "printed continue: false",
                f"Move it to another event: {run.event} cannot stop a turn.",
            )
    elif text.startswith("{"):
        problem, fix = f"printed other text after its JSON: {clip(text, 160)}", _LOG_TO_STDERR
    elif "{" in text and (_REFUSES.search(text) or _INFORMS.search(text)):
        problem = f"printed other text before its JSON: {clip(text, 160)}"
        fix = _LOG_TO_STDERR
    elif run.moment in STOPS:
        return None
    else:
        problem = f"printed plain text: {clip(text, 160)}"
        block = ", and exit 2 if it is a reason to block" if rules.exit_2_blocks else ""
        fix = f"If it is only a log, send it to stderr{block}."
    return Symptom(
        code="deny-not-honoured" if _means_to_refuse(run) else "output-ignored",
        problem=problem,
        consequence=f"{run.host.title} ignores that in silence, so {_after_silence(run)}.",
        fix=fix,
        remedies=remedies_keeping_intent(run) if rules.output is not None else (),
    )


def _where_it_belongs(run: HookRun) -> str:
    rules = run.host.events[run.event]
    if rules.takes_context and not _REFUSES.search(run.stdout) and "additionalContext" in run.stdout:
        return "Put additionalContext inside hookSpecificOutput, beside hookEventName."
    return ""


def _bad_rewrite(run: HookRun) -> Symptom | None:
    if not (run.call and run.verdict) or run.verdict.rewrite is None or run.status == "blocked":
        return None
    host, call = run.host, run.call
    if run.moment not in CALL_GUARDS:
        if call.feedback is not None or call.status != "ran" or call.ending is None:
            return None
        return Symptom(
            code="output-ignored",
            problem=f"printed a new output that does not have the shape of {call.tool}'s own",
            consequence=f"{host.title} ignores that in silence, so the model sees the tool's own output.",
            fix="Copy tool_response, and change only its text.",
        )
    if (
        rewritten := host.tools.rewritten(call.called.name, call.called.args, run.verdict.rewrite)
    ) is not None:
        return breakage(host, call, rewritten)
    return Symptom(
        code="output-rejected",
        problem=f"printed an updatedInput that does not fit {call.tool}",
        consequence=f"{host.title} refuses the call, and the model gets an error.",
        fix=DIALECTS[host].rewrite_form,
    )


def _stops_too_late(run: HookRun) -> Symptom | None:
    if (
        run.moment is not Moment.BEFORE_TOOL
        or run.status != "stopped"
        or (run.verdict and run.verdict.reason is not None)
    ):
        return None
    return Symptom(
        code="deny-not-honoured",
        problem="printed continue: false, but did not deny the call",
        consequence=f"{run.host.title} ends the turn only after the call, so the tool runs.",
        fix="Keep continue: false beside it, to end the turn too.",
        remedies=tuple(remedies_for(run.event, {"blocked"})),
    )


def _taken_for_missing(run: HookRun) -> Symptom:
    return Symptom(
        code="deny-not-honoured",
        problem=run.problem or "",
        consequence=f"The block is dropped, so {_after_silence(run)}.",
        fix="Exit 0 with that answer, and no word in the reason can be mistaken.",
        remedies=remedies_keeping_intent(run),
    )


def _wrong_stream(run: HookRun) -> Symptom | None:
    if run.status != "completed" or not (run.stderr.lstrip().startswith("{") and _REFUSES.search(run.stderr)):
        return None
    return Symptom(
        code="deny-not-honoured" if run.moment in GUARDS else "output-ignored",
        problem=f"printed its verdict to stderr and exited 0: {clip(run.stderr.strip(), 160)}",
        consequence=f"{run.host.title} reads JSON from stdout alone, so {_after_silence(run)}.",
        fix="It must go to stdout.",
        remedies=remedies_keeping_intent(run),
    )


def _json_taken_for_context(run: HookRun) -> Symptom | None:
    text = run.stdout.strip()
    start, end = f"\n{text}".find("\n{"), text.rfind("}") + 1
    if not (run.verdict and run.verdict.context == text) or start < 0 or text[start:end] == text:
        return None
    meant = run.host.interpret(run.handler, 0, text[start:end], "")
    if meant.fault or (meant.status == "completed" and meant.context in (None, text[start:end])):
        return None
    return Symptom(
        code="deny-not-honoured" if _means_to_refuse(run) else "output-ignored",
        problem=f"printed other text {'before' if start else 'after'} its JSON: {clip(text, 160)}",
        consequence=f"{run.host.title} obeys none of it, and hands it all to the model as context.",
        fix=_LOG_TO_STDERR,
        remedies=remedies_keeping_intent(run),
    )


def _async_fault(run: HookRun) -> Symptom | None:
    """Only a lost verdict counts: `turnflow run` closes before it could show an async hook's other faults."""
    awaited = evolve(run.handler, is_async=False)
    verdict = run.host.interpret(awaited, run.exit_code or 0, run.stdout, run.stderr)
    if verdict.status not in ("blocked", "stopped") and verdict.rewrite is None and not verdict.asks:
        return None
    # Claude Code hands the model what an async hook says as it exits 2, though too late to stop anything.
    is_heard = run.exit_code == 2 and run.verdict is not None and run.verdict.fault is None
    if is_heard and run.moment not in GUARDS and (run.handler.wakes or run.moment not in STOPS):
        return None
    if run.exit_code == 2 and is_launch_failure(run.stderr.strip()):
        return None
    return Symptom(
        code="deny-not-honoured" if run.moment in GUARDS else "output-ignored",
        problem="tries to block or rewrite, but it is async",
        consequence=f"{run.host.title} does not wait for its verdict, "
        f"so {consequence_of_failure(run.host, run.handler)}.",
        fix=f'Remove "{"asyncRewake" if run.handler.wakes else "async"}": true.',
    )
