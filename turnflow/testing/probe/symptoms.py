"""The faults that one run of a hook shows."""

import re
from posixpath import basename

import orjson
from attrs import evolve

from turnflow.analysis.why.launchers import is_launch_failure
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALL_GUARDS, Moment
from turnflow.hosts.codex.answers import interpret
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.codex.patch import parse_patch
from turnflow.hosts.codex.tools import rewritten
from turnflow.render.hooks import after_failure, describe_fault, valid_form
from turnflow.render.text import clip
from turnflow.testing.probe.inputs import PLAIN_EDIT
from turnflow.testing.probe.plans import ANSWER, PLAIN_CALL, PROMPT, Plan
from turnflow.testing.probe.report import Symptom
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
_LOG_TO_STDERR = "Send log lines to stderr, so that stdout starts with {."
_OUTPUT_FIXES = {
    "allow_without_rewrite": "To let a call through, print nothing and exit 0.",
    'decision: "approve"': "To let a call through, print nothing and exit 0.",
    "plain_text": "Send all other text to stderr.",
    "invalid_json": "Print one object, made by a JSON library, and send all other text to stderr.",
    "unknown_field": "Leave that field out.",
}
_TWISTS = {
    "subagent": "a subagent's turn",
    "interrupt": "an interrupt",
    "steer": "steering",
    "error": "a model error",
    "compact": "a manual compaction",
    "auto_compact": "an automatic compaction",
    "resume": "a resumed session",
}


def fault_of(run: HookRun) -> Symptom | None:
    """Timeouts are judged apart, as telling their cause takes more runs."""
    verdict, handler = run.verdict, run.handler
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
        return _bad_rewrite(run) or _wrong_stream(run) or _json_taken_for_context(run)
    form = valid_form(run.event, verdict.fault)
    if handler.fails_closed and (form is None or _REFUSES.search(run.stdout)):
        return None
    if run.exit_code == 0:
        advice = _OUTPUT_FIXES.get(verdict.fault.code) or _OUTPUT_FIXES.get(verdict.fault.subject or "", "")
        if "ask" in (verdict.fault.subject or "").split('"'):
            advice = "Codex cannot ask from here, so deny."
        return Symptom(
            code="deny-not-honoured" if _means_to_refuse(run) else "output-rejected",
            problem=f"{run.problem}: {clip(run.stdout.strip(), 160)}",
            consequence=f"Codex rejects the whole output, so {consequence_of_failure(handler)}.",
            fix=f"{advice} A valid output is {form}".strip(),
        )
    return _crash(run)


def remark_on(run: HookRun) -> tuple[str, str] | None:
    """For a run with no fault: the kind and the words of what its author may not expect."""
    if run.problem and run.handler.is_async and not timed_out(run):
        return "async", f"failed in the background: it {_failure(run)}"
    is_plain = run.call is not None and run.call.called.args in (PLAIN_CALL["args"], PLAIN_EDIT["args"])
    if run.problem and is_plain and not timed_out(run):
        return "closed", f"failed on an ordinary call, and so blocked it: it {_failure(run)}"
    if run.moment is Moment.AFTER_TOOL and run.status == "stopped":
        return "stop", "said continue: false. In Codex that replaces the tool's output, and the turn goes on"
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


def timed_out(run: HookRun) -> bool:
    return bool(run.verdict and run.verdict.fault and run.verdict.fault.code == "timeout")


def consequence_of_failure(handler: Handler) -> str:
    if handler.fails_closed:
        return "it blocks, as onFailure says"
    return after_failure(handler.event) or "whatever it was to do is left undone"


def broken(run: HookRun) -> Symptom:
    how = _failure(run) if run.problem else f"exited 2: {clip(run.stderr.strip(), 200)}"
    consequence = f"Codex goes on without it, so {consequence_of_failure(run.handler)}."
    if run.status == "blocked":
        effect = (
            f"it {words.always_blocking}" if (words := EVENTS[run.event].consequences) else "the turn stops"
        )
        consequence = f"No policy spoke, yet Codex takes that for a block: {effect}."
    return Symptom(
        code="broken-hook",
        problem=f"is broken: it {how}",
        consequence=consequence,
        fix="Run the command by hand and repair it. `turnflow hooks doctor` checks its paths.",
    )


def needs_the_real_file(run: HookRun) -> bool:
    """It failed on a file that is missing only because no patch was applied."""
    if not (run.exit_code and run.call and run.call.tool == "apply_patch"):
        return False
    said = run.stdout + run.stderr
    edits = parse_patch(run.call.called.args["patch"])
    paths = [edit.path for edit in edits if run.moment is Moment.AFTER_TOOL or edit.action != "add"]
    paths += [edit.move_to for edit in edits if edit.move_to and run.moment is Moment.AFTER_TOOL]
    return any(basename(path) in said for path in paths) and _NOT_FOUND.search(said) is not None


def trigger_of(plan: Plan) -> str | None:
    """What sets a shrunk plan apart from the plainest one."""
    turn = plan.turns[-1]
    parts = [
        _call(call["call"], call["args"], call["result"]["output"])
        for call in turn.calls
        if call not in (PLAIN_CALL, PLAIN_EDIT)
    ]
    if turn.prompt != PROMPT:
        parts.append(_text("prompt", turn.prompt))
    if turn.answer != ANSWER:
        parts.append(_text("last message", turn.answer) if turn.answer else "a null or empty last message")
    parts += [_TWISTS[each.twist] for each in plan.turns if each.twist]
    return " and ".join(parts[:3]) or None


def _call(tool: str, args: dict[str, object], output: str) -> str:
    if len(output) > 200 or not output.isascii():
        return _text("tool result", output)
    if tool == "exec_command":
        return _text("command", str(args["cmd"]))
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
    return after_failure(run.event) or "it has no effect"


def _error_of(run: HookRun) -> str:
    """Node ends a stack trace with its version, so the last line is not always the error."""
    lines = _ERROR_LINE.findall(run.stderr) or run.stderr.strip().split("\n")
    return clip(lines[-1], 200)


def _failure(run: HookRun) -> str:
    assert run.verdict and run.verdict.fault
    cause = run.verdict.fault
    return describe_fault(
        run.event, evolve(cause, subject=_error_of(run)) if cause.code == "exit_code" else cause
    )


def _crash(run: HookRun) -> Symptom:
    can_block = EVENTS[run.event].exit_2_blocks
    fix = "Make it exit 0 on this input."
    if run.exit_code == 2:
        fix = "Write the reason to stderr." if can_block else f"Exit 0: exit 2 blocks nothing in {run.event}."
    elif run.handler.mcp or run.exit_code is None:
        fix = "Remove that cause."
    elif can_block:
        fix = "Exit 0 to pass, or 2 with a reason on stderr to block. No other code blocks."
    if run.moment in GUARDS and run.exit_code != 2:
        fix += ' With "onFailure": "block", a failure blocks too.'
    if run.call and run.call.tool == "apply_patch" and "file_path" in run.stderr:
        fix = "apply_patch sends no file_path: read the paths from the patch in tool_input.command."
    is_lost_deny = run.moment in GUARDS and run.exit_code == 2
    return Symptom(
        code="deny-not-honoured" if is_lost_deny else "crash",
        problem=_failure(run),
        consequence=f"A failed run has no effect, so {consequence_of_failure(run.handler)}.",
        fix=fix,
    )


def _ignored(run: HookRun) -> Symptom | None:
    text, rules = run.stdout.strip(), EVENTS[run.event]
    if rules.output is None:
        if not (_REFUSES.search(text) or _INFORMS.search(text)):
            return None
        problem, fix = f"printed {clip(text, 160)}", f"Move it to another event: {run.event} only observes."
    elif text.startswith("{"):
        problem, fix = "printed continue: false", f"Move it to another event: {run.event} cannot stop a turn."
    elif "{" in text and (_REFUSES.search(text) or _INFORMS.search(text)):
        problem = f"printed other text before its JSON: {clip(text, 160)}"
        fix = _LOG_TO_STDERR
    else:
        problem = f"printed plain text: {clip(text, 160)}"
        block = ", and exit 2 if it is a reason to block" if rules.exit_2_blocks else ""
        inform = " For the model to see it, print it as hookSpecificOutput.additionalContext."
        fix = f"Send it to stderr{block}.{inform if rules.takes_context else ''}"
    return Symptom(
        code="deny-not-honoured" if _means_to_refuse(run) else "output-ignored",
        problem=problem,
        consequence=f"Codex ignores that in silence, so {_after_silence(run)}.",
        fix=fix,
    )


def _bad_rewrite(run: HookRun) -> Symptom | None:
    if not (run.call and run.verdict) or run.verdict.rewrite is None:
        return None
    if rewritten(run.call.called.name, run.call.called.args, run.verdict.rewrite) is not None:
        return None
    return Symptom(
        code="output-rejected",
        problem='printed an updatedInput that has no string "command"',
        consequence="Codex refuses the call, and the model gets an error.",
        fix='Rewrite with "updatedInput": {"command": "..."}.',
    )


def _wrong_stream(run: HookRun) -> Symptom | None:
    if run.status != "completed" or not (run.stderr.lstrip().startswith("{") and _REFUSES.search(run.stderr)):
        return None
    return Symptom(
        code="deny-not-honoured" if run.moment in GUARDS else "output-ignored",
        problem=f"printed its verdict to stderr and exited 0: {clip(run.stderr.strip(), 160)}",
        consequence=f"Codex reads JSON from stdout alone, so {_after_silence(run)}.",
        fix="Print it to stdout.",
    )


def _json_taken_for_context(run: HookRun) -> Symptom | None:
    text = run.stdout.strip()
    if EVENTS[run.event].plain_text != "context" or text.startswith("{") or "\n{" not in text:
        return None
    meant = interpret(run.handler, 0, text[text.index("\n{") :], "")
    if meant.fault or (meant.status == "completed" and not meant.context):
        return None
    return Symptom(
        code="deny-not-honoured" if _means_to_refuse(run) else "output-ignored",
        problem=f"printed other text before its JSON: {clip(text, 160)}",
        consequence="Codex obeys none of it, and hands it all to the model as context.",
        fix=_LOG_TO_STDERR,
    )


def _async_fault(run: HookRun) -> Symptom | None:
    """Only a lost verdict counts: `turnflow run` closes before it could show an async hook's other faults."""
    awaited = evolve(run.handler, is_async=False)
    verdict = interpret(awaited, run.exit_code or 0, run.stdout, run.stderr)
    if verdict.status not in ("blocked", "stopped") and verdict.rewrite is None:
        return None
    if run.exit_code == 2 and is_launch_failure(run.stderr.strip()):
        return None
    return Symptom(
        code="deny-not-honoured" if run.moment in GUARDS else "output-ignored",
        problem="tries to block or rewrite, but it is async",
        consequence=f"Codex does not wait for its verdict, so {consequence_of_failure(run.handler)}.",
        fix='Remove "async": true.',
    )
