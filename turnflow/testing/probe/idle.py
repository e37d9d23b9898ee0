"""Hooks that do nothing: on this host alone, for want of some state, or after a failure that they hide."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from attrs import evolve

from turnflow.analysis.doctor.advice import advice_on_input
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALL_GUARDS, CALLS, STOPS
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.hosts.codex.patch import parse_patch
from turnflow.lifecycle.host import Host
from turnflow.render.text import clip
from turnflow.testing.files import Files
from turnflow.testing.probe import inputs
from turnflow.testing.probe.generate import Generator
from turnflow.testing.probe.outcomes import CHANGED_FILES, GIT_INDEX, IDLE, PASSED, WARNED, outcome_of
from turnflow.testing.probe.plans import Plan, is_call_of
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.shrink import guesses_for
from turnflow.testing.probe.symptoms import GUARDS, trigger_of
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.probe.wants import Wants
from turnflow.testing.result import HookRun

TOPIC = "the other host's payloads"

_EDIT_TOOLS = ("apply_patch", "Write", "Edit")
_LOAD_FAILURE = re.compile(r".*(?:No module named|cannot import name|Cannot find (?:module|package)).*")
_CAN_REFUSE = re.compile(r"""exit\W{1,2}2\b|["'](?:deny|block)\\?["']""")
_MADE_UP_VARIABLE = re.compile(r"CLAUDE_(?:TOOL|FILE)_\w+|(?:CODEX_)?TOOL_(?:INPUT|NAME|OUTPUT|RESULT)\w*")
_READS_STDIN = re.compile(r"stdin|STDIN|\$\(cat\b|\bjq\b|readFileSync\(0|\bread -")
_UNIQUE_PART = re.compile(r"[\w-]*\d[\w-]*")


class IdleHooks:
    def __init__(
        self, runner: TrialRunner, report: ProbeReport, sources: Mapping[str, str], wants: Mapping[str, Wants]
    ) -> None:
        """`sources` and `wants` are by a hook's id."""
        self._trials = runner
        self._report = report
        self._sources = sources
        self._wants = wants
        self._other = next(host for host in HOSTS.values() if host is not runner.host)
        self.first_runs: dict[str, tuple[Plan, HookRun]] = {}
        self._acted_on: set[tuple[str, bool]] = set()
        """A hook's id, and whether the input was an edit."""
        self._failures: dict[str, HookRun] = {}
        """Those of a hook that was played alone, on a harmless input."""
        self._tried: set[str] = set()
        self._load_failures: Counter[str] = Counter()
        self.changes: defaultdict[str, set[str]] = defaultdict(set)
        """By a hook's id, the files that it changed."""

    def observe(self, trial: Trial) -> None:
        for run in trial.result.hook_runs:
            if run.verdict:
                self.first_runs.setdefault(run.handler.id, (trial.plan, run))
            if _acts(run):
                self._acted_on.add((run.handler.id, _is_edit(run)))
            self._load_failures[run.handler.id] += _load_failure(run) is not None

    def has_stepped_in(self, handler: Handler) -> bool:
        done = self._trials.outcomes[handler.id].keys() - IDLE
        if self._load_failures[handler.id]:
            done -= {WARNED}
        done |= {CHANGED_FILES} if self.changes[handler.id] else set()
        # A gate that only logs or waves things through has not shown what it is there for.
        is_gate = MOMENT_OF[handler.event] in CALL_GUARDS | STOPS and _CAN_REFUSE.search(
            self._sources[handler.id]
        )
        return bool(done - {CHANGED_FILES, WARNED, "allowed"} if is_gate else done)

    async def examine(self, handler: Handler, generator: Generator) -> bool:
        """Plays the hook alone on each kind of input that it has let be. Returns whether there was any."""
        if handler.id in self._tried or self._report.has(handler, "broken-hook"):
            return False
        # A hook that a guard has kept from running so far gets its input here all the same.
        seen, _ = self.first_runs.get(handler.id, (None, None))
        samples = [
            (plan, is_edit)
            for plan, is_edit in generator.samples_for(handler, seen)
            if (handler.id, is_edit) not in self._acted_on
        ]
        self._tried |= {handler.id} if seen or samples else set()
        for plan, is_edit in samples:
            await self._compare(handler, plan, is_edit=is_edit)
        return bool(samples)

    async def _compare(self, handler: Handler, plan: Plan, *, is_edit: bool) -> None:
        runner, files = self._trials, _files_after(plan, handler)
        advice = self._advice_on_input(handler, is_edit=is_edit)
        can_differ = advice and not self._report.has(handler, "wrong-payload")
        if (
            not can_differ
            and handler.id in self.first_runs
            and (runner.is_in_place or self.has_stepped_in(handler))
        ):
            return
        own = await runner.play(plan, [handler], files=files)
        self.changes[handler.id] |= own.changed
        self.observe(own)
        if failed := next((run for run in own.runs_of(handler)[:1] if run.problem), None):
            self._failures.setdefault(handler.id, failed)
        if not (advice and can_differ) or own.cut or any(map(_acts, own.runs_of(handler))):
            return
        seen = []
        for _ in range(2):  # A hook may go by the clock or by chance.
            seen.append(_contrast(own, await self._play_abroad(plan, handler, files), files, runner))
            if seen[-1] is None:
                return
        if found := seen[-1]:
            deed, plan = found
            fault = _dead_here(runner.host, self._other, deed, advice)
            trigger = trigger_of(plan, runner.host) if len(plan.turns[0].calls) <= 1 else None
            self._report.findings.append(
                ProbeFinding(fault=fault, handler=handler, plan=plan, trigger=trigger)
            )

    async def explained(self, crash: Symptom, run: HookRun, plan: Plan) -> Symptom:
        """The crash with its cause, if that is the payload of this host."""
        advice = self._advice_on_input(run.handler, is_edit=_is_edit(run))
        if not advice or not plan.is_portable:
            return crash
        runs = (await self._play_abroad(plan, run.handler)).result.hook_runs
        if not runs or any(each.problem or each.verdict is None for each in runs):
            return crash
        given = "transcript" if "transcripts" in advice else "payload"
        problem = f"{crash.problem.rstrip('.')}. It fails on {run.host.title}'s {given}"
        problem += f", and not on {self._other.title}'s"
        return evolve(crash, problem=problem, fix=advice)

    def _advice_on_input(self, handler: Handler, *, is_edit: bool) -> str | None:
        """None if nothing in its code suggests that it was written for the other host."""
        if handler.event not in self._other.events:
            return None
        return advice_on_input(handler.event, self._sources[handler.id], self._other, is_edit=is_edit)

    async def _play_abroad(self, plan: Plan, handler: Handler, files: Files | None = None) -> Trial:
        """The matcher has had its say on this host, and the other one names its tools differently."""
        guest = evolve(handler, matcher=None, condition=None)
        return await self._trials.on_host(self._other.name).play(plan, [guest], files=files)

    def conclude(self, handler: Handler) -> None:
        """For a hook that has run."""
        runner, report = self._trials, self._report
        if (failed := self._failures.get(handler.id)) and all(
            one.handler != handler for one in report.findings
        ):
            report.note(handler, f"{clip(failed.problem or '', 200)}, when it was played alone")
        if self.has_stepped_in(handler) or handler.id not in self.first_runs:
            return
        outcomes, wants = runner.outcomes[handler.id], self._wants[handler.id]
        plan, run = self.first_runs[handler.id]
        fault = _hidden_failure(run) or _made_up_input(run, wants, self._sources[handler.id])
        if fault and not report.has(handler, "broken-hook", "wrong-payload"):
            report.findings.append(ProbeFinding(fault=fault, handler=handler, plan=guesses_for(plan, run)[0]))
        is_explained = any(note.handler == handler for note in report.notes) and not outcomes[PASSED]
        if is_explained or (report.has(handler, "broken-hook") and outcomes["failed"]):
            return
        if report.has(
            handler, "wrong-payload", "deny-not-honoured", "output-ignored", "output-rejected", "crash"
        ):
            return
        did = "never objected" if self.changes[handler.id] or outcomes["allowed"] else "never stepped in"
        unseen = "In place, changes to files are not watched." * runner.is_in_place
        advice = (
            "--setup CMD prepares the state that it needs"
            if wants.files or not wants.variables
            else "Set what it needs in the environment"
        )
        report.note(
            handler, " ".join(filter(None, (f"{did}, so it was not tested.", str(wants), unseen, advice)))
        )


def _acts(run: HookRun) -> bool:
    """A warning may be no more than a complaint about the input."""
    return outcome_of(run) not in IDLE | {WARNED}


def _is_edit(run: HookRun) -> bool:
    return run.call is not None and run.call.tool in _EDIT_TOOLS


def _files_after(plan: Plan, handler: Handler) -> Files:
    """A hook that runs after an edit expects to find the file."""
    calls = (call for turn in plan.turns for call in turn.calls if call["call"] == "apply_patch")
    edits = (edit for call in calls for edit in parse_patch(call["args"]["patch"]))
    paths = (edit.path for edit in edits if not edit.path.startswith(("/", "..", "~")))
    return {} if MOMENT_OF[handler.event] in CALL_GUARDS else dict.fromkeys(paths, inputs.UNTIDY)


def _contrast(own: Trial, foreign: Trial, files: Files, runner: TrialRunner) -> tuple[str, Plan] | None:
    """What the hook did only on the other host, and a plan in which it fails to do that here."""
    ours, theirs = own.result.hook_runs, foreign.result.hook_runs
    if not ours or not theirs:
        return None
    logs, work = _changed_only_there(own, foreign, files) if all(map(_lets_be, ours)) else ([], [])
    if work:
        return _change(work[-1], runner), own.plan
    # A guard that cannot read a payload may refuse it, though the first inputs are harmless.
    refuses_all = theirs[0].moment in GUARDS and all(
        run.status == "blocked" for run in theirs[: len(inputs.NEW_FILES)]
    )
    for run in filter(_acts, theirs) if not refuses_all else ():
        plan = guesses_for(own.plan, run)[0] if run.moment not in STOPS else own.plan
        alike = [each for each in ours if _has_the_same_input(own.plan, each, run)]
        if alike and all(
            _lets_be(each) and (each.exit_code, each.stdout) != (run.exit_code, run.stdout) for each in alike
        ):
            return outcome_of(run), plan
    return (_change(logs[0], runner), own.plan) if logs else None


def _changed_only_there(own: Trial, foreign: Trial, files: Files) -> tuple[list[str], list[str]]:
    """Any files, if the hook changed none here. And the edited ones or git's index, as it may log on both."""
    here = {_UNIQUE_PART.sub("", path) for path in own.changed}
    only_there = sorted(path for path in foreign.changed if _UNIQUE_PART.sub("", path) not in here)
    work = [
        path for name in (*reversed(list(files)), GIT_INDEX) for path in only_there if path.endswith(name)
    ]
    return [] if here else only_there, work


def _change(path: str, runner: TrialRunner) -> str:
    near = path.removeprefix(f"{runner.cwd}/").replace(os.path.expanduser("~/"), "~/", 1)
    return "staged files in git" if path.endswith(GIT_INDEX) else f"changed {clip(near, 80)}"


def _lets_be(run: HookRun) -> bool:
    return outcome_of(run) in (PASSED, WARNED)


def _has_the_same_input(plan: Plan, ours: HookRun, theirs: HookRun) -> bool:
    if ours.moment not in CALLS:
        return ours.turn == theirs.turn
    return any(is_call_of(ours, call) and is_call_of(theirs, call) for call in plan.turn_of(ours).calls)


def _dead_here(host: Host, other: Host, deed: str, advice: str) -> Symptom:
    return Symptom(
        code="wrong-payload",
        problem=f"{deed} when given {other.title}'s payload, but does nothing with {host.title}'s",
        consequence=f"In {host.title} that is never done, and nobody is told.",
        fix=advice,
    )


def _load_failure(run: HookRun) -> str | None:
    said = f"{run.verdict.warning or ''}\n{run.stderr}"[-2000:] if run.verdict and run.exit_code == 0 else ""
    found = _LOAD_FAILURE.search(said)
    return found[0] if found else None


def _hidden_failure(run: HookRun) -> Symptom | None:
    if (failure := _load_failure(run)) is None:
        return None
    installed = " A plugin runs from a folder that is named after its version, with nothing beside it."
    return Symptom(
        code="broken-hook",
        problem=f"cannot load its code, yet exits 0: {clip(failure, 160)}",
        consequence=f"{run.host.title} takes that for a pass, so the hook never does its work.",
        fix="Repair the import." + installed * bool(run.handler.plugin_root),
    )


def _made_up_input(run: HookRun, wants: Wants, source: str) -> Symptom | None:
    names = list(filter(_MADE_UP_VARIABLE.fullmatch, wants.variables))
    if not names or _READS_STDIN.search(source):
        return None
    return Symptom(
        code="wrong-payload",
        problem=f"takes its input from {' and '.join(names)}, which {run.host.title} does not set",
        consequence="It never sees the call, and does nothing.",
        fix="Read the JSON on stdin: it has tool_name and tool_input.",
    )
