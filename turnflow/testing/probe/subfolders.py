"""A repository's hooks also run below its root, where a relative path leads nowhere."""

from pathlib import Path

from attrs import evolve

from turnflow.config.projects import checkout_root
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts import CLAUDE, CODEX, split_hook_id
from turnflow.testing.probe.plans import Plan
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.shrink import guesses_for
from turnflow.testing.probe.symptoms import fault_of
from turnflow.testing.probe.trials import TrialRunner
from turnflow.testing.result import HookRun

_WHEN = {CODEX: "Codex starts in a subfolder", CLAUDE: "a Bash call has run `cd` into a subfolder"}
_ROOT = {CODEX: '"$(git rev-parse --show-toplevel)"', CLAUDE: '"$CLAUDE_PROJECT_DIR"'}


async def try_from_a_subfolder(runner: TrialRunner, report: ProbeReport, seen: Plan, run: HookRun) -> None:
    """`run` was made at the root, in `seen`."""
    hook, parts = run.handler, split_hook_id(run.handler.id)
    folder = runner.cwd / Path(parts[2]).parent if parts else None
    if (
        folder not in (runner.cwd / ".codex", runner.cwd / ".claude")
        or checkout_root(runner.cwd) != runner.cwd
    ):
        return
    if folder is None or hook.command is None or hook.args is not None or fault_of(run):
        return
    if runner.host is CLAUDE and run.moment is Moment.SESSION_START:
        return  # It reads the shared settings only when it starts at the root.
    # The folder that declares the hook is the one subfolder that is sure to exist.
    moved = evolve(hook, command=f"cd {folder.name} || exit 0\n{hook.command}")
    plan = guesses_for(seen, run)[0]

    async def failure_of(handler: Handler) -> Symptom | None:
        faults = map(fault_of, (await runner.play(plan, [handler])).result.hook_runs)
        return next((fault for fault in faults if fault and fault.code in ("broken-hook", "crash")), None)

    if (fault := await failure_of(moved)) and not await failure_of(hook) and runner.has_time:
        fault = evolve(
            fault,
            code="broken-hook",
            problem=f"works at the repository's root, but once {_WHEN[runner.host]} it {fault.problem}",
            fix=f"Start its paths from {_ROOT[runner.host]}.",
        )
        report.findings.append(ProbeFinding(fault=fault, handler=hook, plan=plan))
