"""Hooks that time out or keep the host waiting, and which of the two usual causes it is."""

from attrs import evolve

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import NOTIFICATIONS, Moment
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle.host import Host
from turnflow.testing.probe.generate import LARGE_INPUT, ORDINARY
from turnflow.testing.probe.plans import Plan
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.shrink import guesses_for, shrink
from turnflow.testing.probe.symptoms import consequence_of_failure, fails_closed, timed_out, trigger_of
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.result import HookRun

NOTICEABLE_SECONDS = 1.5
_HANG_SECONDS = 15


async def judge_timeout(runner: TrialRunner, report: ProbeReport, seen: Trial, run: HookRun) -> None:
    """The hook timed out before it held the search up. If it does so again, it is set aside."""
    handler = run.handler
    if fails_closed(runner.host, handler) or handler.is_async:
        runner.set_aside.add(handler.id)
        report.note(handler, f"timed out after {handler.timeout} s, and was left out from there on")
        return
    trial = await shrink(
        runner,
        seen,
        lambda trial: any(map(timed_out, trial.runs_of(handler))),
        guesses_for(seen.plan, run),
        cut_texts=False,
    )
    if trial is None:
        report.note(handler, f"timed out once after {handler.timeout} s, but not in a new session")
        return
    runner.set_aside.add(handler.id)
    is_held = await _child_holds_output(runner, trial.plan, handler, handler.timeout)
    _add(
        runner,
        report,
        _held(runner.host, handler) if is_held else _timeout(runner.host, handler),
        handler,
        trial.plan,
    )


async def judge_wait(runner: TrialRunner, report: ProbeReport, seen: Trial, run: HookRun) -> str | None:
    """The hook was slow. Give it all the time that is left. If that shows no fault, returns how slow."""
    handler = run.handler
    waited = run.seconds or seen.waited[handler.id]
    for plan in guesses_for(seen.plan, run):
        is_held = await _child_holds_output(runner, plan, handler, waited)
        trial = await runner.play(plan, _with(runner, handler), patient=True)
        longest = max([trial.waited.get(handler.id, 0), *(each.seconds for each in trial.runs_of(handler))])
        if longest >= NOTICEABLE_SECONDS or trial.cut:
            break
    has_timed_out = any(map(timed_out, trial.runs_of(handler)))
    # A guard may well run the tests before a commit, but it has no such reason to dwell on these inputs.
    has_no_excuse = MOMENT_OF[handler.event] in (Moment.BEFORE_TOOL, Moment.PROMPT) and plan.topic in (
        ORDINARY,
        LARGE_INPUT,
    )
    if is_held and (longest >= NOTICEABLE_SECONDS or trial.cut):
        runner.set_aside.add(handler.id)
        _add(runner, report, _held(runner.host, handler), handler, plan)
    elif has_timed_out and not fails_closed(runner.host, handler):
        _add(runner, report, _timeout(runner.host, handler), handler, plan)
    elif handler.id in trial.waited and longest >= _HANG_SECONDS and has_no_excuse:
        _add(runner, report, _hang(runner.host, handler), handler, plan)
    else:
        state = "was still running after" if trial.cut else "took"
        return f"{state} {max(longest, waited):.0f} s of its {handler.timeout} s timeout"
    return None


async def _child_holds_output(runner: TrialRunner, plan: Plan, handler: Handler, waited: float) -> bool:
    """Whether the hook is soon done if its children cannot hold the pipes of a host that waits for them."""
    if handler.command is None or runner.host.launch(handler, {"session_id": ""}, "").pipe_grace:
        return False
    # The hook has a process group of its own, and `kill 0` ends those children with it.
    unpiped = evolve(
        handler,
        command=f"(\n{handler.command}\n) >/dev/null 2>&1; kill -KILL 0",
        timeout=1,
        fails_closed=False,
    )
    runs = (await runner.play(plan, _with(runner, unpiped), patient=True, until=runner.share(0.15))).runs_of(
        handler
    )
    return bool(runs) and all(run.exit_code is not None and run.seconds < 0.6 * waited for run in runs)


def _with(runner: TrialRunner, handler: Handler) -> list[Handler]:
    return [
        handler if other.id == handler.id else other
        for other in runner.handlers
        if other.id == handler.id or other.id not in runner.set_aside
    ]


def _add(runner: TrialRunner, report: ProbeReport, fault: Symptom, handler: Handler, plan: Plan) -> None:
    report.findings.append(
        ProbeFinding(fault=fault, handler=handler, plan=plan, trigger=trigger_of(plan, runner.host))
    )


def _held(host: Host, handler: Handler) -> Symptom:
    return Symptom(
        code="stdout-held",
        problem="exits, but leaves a background child that holds its stdout or stderr",
        consequence=f"{host.title} waits for that child. If that takes {handler.timeout} s, "
        f"the hook has timed out and {consequence_of_failure(host, handler)}.",
        fix="Detach the child from both: `child >/dev/null 2>&1 &`.",
    )


def _timeout(host: Host, handler: Handler) -> Symptom:
    problem = f"timed out after {handler.timeout} s"
    if MOMENT_OF[handler.event] in NOTIFICATIONS:
        most = host.events[handler.event].max_timeout
        limit = (
            f"{host.title} allows {handler.event} at most {most} s. Hand"
            if most
            else "Raise its timeout, or hand"
        )
        return Symptom(
            code="slow-notification",
            problem=problem,
            consequence=f"{host.title} kills it, so the notification or clean-up is lost.",
            fix=f"{limit} slow work to a detached process: `work >/dev/null 2>&1 &`.",
        )
    closed = (
        ' With "onFailure": "block", a timeout blocks.'
        if MOMENT_OF[handler.event] is Moment.BEFORE_TOOL
        else ""
    )
    return Symptom(
        code="timeout",
        problem=problem,
        consequence=f"{host.title} kills it, and {consequence_of_failure(host, handler)}.",
        fix=f"Make it faster, or raise its timeout, which is in seconds.{closed}",
    )


def _hang(host: Host, handler: Handler) -> Symptom:
    return Symptom(
        code="hang",
        problem=f"had not answered after {_HANG_SECONDS} s",
        consequence=f"{host.title} waits up to its timeout of {handler.timeout} s. "
        f"Then {consequence_of_failure(host, handler)}.",
        fix="Find what it waits for, and give it a short timeout.",
    )
