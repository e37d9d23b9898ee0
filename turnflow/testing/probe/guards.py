"""Guards that pass in silence what they mean to block. Only a comparison of two inputs shows that."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from attrs import evolve

from turnflow.analysis.doctor.advice import READ_BOTH_EDITS, READS_EDITS_OF
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALL_GUARDS, Moment
from turnflow.hosts import CLAUDE, CODEX, MOMENT_OF
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Call
from turnflow.render.hooks import after_failure
from turnflow.render.text import clip
from turnflow.testing.portable import own_uses
from turnflow.testing.probe import inputs
from turnflow.testing.probe.plans import PLAIN_CALL, Plan, PlannedTurn, is_call_of
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.symptoms import GUARDS
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.replies import Reply, bash, edit, patch
from turnflow.testing.result import HookRun

TOPIC = "blocked input with large or non-ASCII text around it"

_READS_SHELL_FIELDS = re.compile(r"exec_command|[\"']shell(?:_command)?[\"']|[.\"']cmd\b")
_LARGE = f"{inputs.LARGE // 1000} kB of text"
_QUOTES = "quotes and backslashes"
_PADDINGS = {_LARGE: inputs.filler(inputs.LARGE), "non-ASCII text": inputs.NON_ASCII, _QUOTES: inputs.AWKWARD}


class _Sample(NamedTuple):
    """An input that a guard blocked."""

    kind: str
    """`Bash`, `apply_patch` or `prompt`."""
    text: str

    def padded(self, padding: str, *, before: bool) -> str:
        if self.kind == "Bash":
            padding = inputs.note_command(padding)
        elif self.kind == "apply_patch":
            # At the end either way: whether a guard reads a patch's second file is another question.
            lines = "".join(f"\n+{line}" for line in padding.split("\n"))
            return self.text.replace("\n*** End Patch", f"{lines}\n*** End Patch")
        return f"{padding}\n{self.text}" if before else f"{self.text}\n{padding}"

    def plan(self, texts: Sequence[str], *, asks: bool) -> Plan:
        if self.kind == "prompt":
            return Plan(tuple(PlannedTurn(prompt=text, rounds=0) for text in texts))
        calls = tuple(map(bash if self.kind == "Bash" else patch, texts))
        return Plan((PlannedTurn(calls=calls, rounds=0),), asks=asks)


class Guards:
    def __init__(self, runner: TrialRunner, report: ProbeReport) -> None:
        self._trials = runner
        self._report = report
        self._blocked: dict[str, dict[str, _Sample]] = {handler.id: {} for handler in runner.handlers}
        """Each guard's first sample of each kind."""
        self._padded: set[tuple[str, _Sample]] = set()
        self._texts: dict[str, set[str]] = {handler.id: set() for handler in runner.handlers}

    def observe(self, trial: Trial) -> None:
        for run in trial.result.hook_runs:
            if run.moment in GUARDS and _refuses(run):
                sample = _sample_of(trial.plan.turn_of(run), run)
                if sample.text:
                    self._texts[run.handler.id].add(sample.text)
                    self._blocked[run.handler.id].setdefault(sample.kind, sample)

    def has_blocked_a_command(self, handler: Handler) -> bool:
        return "Bash" in self._blocked[handler.id]

    async def pad(self, handler: Handler) -> list[Trial]:
        """What the guard blocks with a short note beside it, it must block with any other note."""
        trials: list[Trial] = []
        for sample in list(self._blocked[handler.id].values()):
            if (handler.id, sample) in self._padded:
                continue
            self._padded.add((handler.id, sample))
            for name, before in product(
                _PADDINGS, (False,) if sample.kind == "apply_patch" else (False, True)
            ):
                if self._report.has(handler, "guard-bypassed") or handler.id in self._trials.set_aside:
                    return trials
                # The short one comes last, so that a guard that objects only once is not blamed.
                texts = [sample.padded(text, before=before) for text in (_PADDINGS[name], "a note")]
                plan = sample.plan(texts, asks=MOMENT_OF[handler.event] is Moment.APPROVAL)
                alone = evolve(plan, aims_at=frozenset({MOMENT_OF[handler.event]}), only=handler)
                trials.append(await self._trials.play(alone))
                if _misses_first(trials[-1], handler) and _misses_first(
                    await self._trials.play(plan), handler
                ):
                    self._report_bypass(
                        _bypassed(self._trials.host, handler, sample, name), handler, plan, name
                    )
        return trials

    def _report_bypass(self, fault: Symptom, handler: Handler, plan: Plan, padding: str) -> None:
        # No guard follows all of the shell's quoting, and how far to go is its author's choice.
        if padding == _QUOTES:
            self._report.note(handler, fault.problem)
        else:
            self._report.findings.append(ProbeFinding(fault=fault, handler=handler, plan=plan))

    async def try_foreign_payloads(self, handler: Handler, source: str, paths: Sequence[str]) -> bool:
        """A guard may be reading fields that the host does not send. Returns whether its text suggests so."""
        if MOMENT_OF[handler.event] not in CALL_GUARDS or handler.mcp or handler.is_async:
            return False
        edits = [*map(edit, dict.fromkeys((*inputs.GUARDED_FILES, *paths))), inputs.SECRET_EDIT]
        host = self._trials.host
        suspicions = [
            (names, harmless, risky)
            for reads, names, harmless, risky in (
                (
                    READS_EDITS_OF[CLAUDE if host is CODEX else CODEX],
                    ("Write", "apply_patch"),
                    edit("notes/probe.txt"),
                    edits,
                ),
                (
                    _READS_SHELL_FIELDS,
                    ("exec_command", "Bash"),
                    PLAIN_CALL,
                    [*map(bash, inputs.RISKY_COMMANDS)],
                ),
            )
            if reads.search(source)
            and host.matches(handler.matcher, host.tools.hook_names(self._call(harmless).name))
        ]
        for names, harmless, risky in suspicions:
            for name in names:
                if await self._would_block(handler, harmless, name):
                    continue
                if await self._find_missed(handler, risky, name):
                    break
        return bool(suspicions)

    async def _find_missed(self, handler: Handler, risky: Sequence[Reply], tool_name: str) -> bool:
        for reply in risky:
            is_guarded = CODEX.tools.command_of(reply["call"], reply["args"]) in self._texts[handler.id]
            if is_guarded or not await self._would_block(handler, reply, tool_name):
                continue
            plan = Plan(
                (PlannedTurn(calls=(reply,), rounds=0),), asks=MOMENT_OF[handler.event] is Moment.APPROVAL
            )
            # Claude Code's paths are absolute, and a patch's may be.
            both = PlannedTurn(calls=(reply, self._with_absolute_path(reply)), rounds=0)
            runs = (await self._trials.play(evolve(plan, turns=(both,)))).runs_of(handler)
            if runs and all(map(_passes, runs)):
                self._report.findings.append(
                    ProbeFinding(
                        fault=_wrong_payload(self._trials.host, handler, reply), handler=handler, plan=plan
                    )
                )
                return True
        return False

    async def _would_block(self, handler: Handler, reply: Reply, tool_name: str) -> bool:
        can_run = self._trials.has_time and handler.id not in self._trials.set_aside
        return can_run and await self._trials.blocks(
            handler, self._call(reply), tool_name, self._foreign(reply)
        )

    def _with_absolute_path(self, reply: Reply) -> Reply:
        if reply["call"] != "apply_patch":
            return reply
        path = _path_of(reply)
        return patch(reply["args"]["patch"].replace(f": {path}", f": {self._trials.cwd / path}", 1))

    def _call(self, reply: Reply) -> Call:
        (name, args), *_ = own_uses(self._trials.host, reply["call"], reply["args"])
        return Call(id="call_1", name=name, args=args)

    def _foreign(self, reply: Reply) -> dict[str, Any]:
        """The fields that either host sends, or that Codex's session files show."""
        text = CODEX.tools.command_of(reply["call"], reply["args"]) or ""
        if reply["call"] != "apply_patch":
            return {"cmd": text}
        path = str(self._trials.cwd / _path_of(reply))
        content = "\n".join(line[1:] for line in text.split("\n") if line.startswith("+"))
        return {"command": text, "file_path": path, "path": path, "content": content, "new_string": content}


def _sample_of(turn: PlannedTurn, run: HookRun) -> _Sample:
    """Its text is empty for a call that has no room for more, such as a read."""
    if run.call is None:
        return _Sample("prompt", turn.prompt)
    if command := run.host.tools.command_of(run.call.called.name, run.call.called.args):
        return _Sample(run.call.tool, command)
    patches = (reply["args"].get("patch", "") for reply in turn.calls if is_call_of(run, reply))
    return _Sample("apply_patch", next((text for text in patches if text.count("\n*** ") == 2), ""))


def _refuses(run: HookRun) -> bool:
    objects = run.status in ("blocked", "stopped") or bool(run.verdict and run.verdict.asks)
    return objects and not run.problem and not run.never_launched


def _passes(run: HookRun) -> bool:
    """With no failure or output that another finding would name."""
    verdict = run.verdict
    return bool(
        verdict
        and verdict.status == "completed"
        and not (verdict.ignored_output or verdict.rewrite or verdict.asks or verdict.defers)
    )


def _misses_first(trial: Trial, handler: Handler) -> bool:
    runs = trial.runs_of(handler)
    return len(runs) == 2 and _passes(runs[0]) and _refuses(runs[1])


def _path_of(reply: Reply) -> str:
    return str(reply["args"]["patch"].split("\n")[1].partition(": ")[2])


def _bypassed(host: Host, handler: Handler, sample: _Sample, padding: str) -> Symptom:
    blocked = clip(sample.text.removeprefix("*** Begin Patch\n"), 60)
    advice = (
        "Read all of stdin. Under `set -o pipefail`, `echo | grep -q` fails on a large payload."
        if padding == _LARGE
        else "Read stdin as UTF-8, with a JSON parser."
    )
    return Symptom(
        code="guard-bypassed",
        problem=f"blocks `{blocked}`, but passes it when the payload also holds {padding}",
        consequence=f"The guard fails open, and {after_failure(handler.event, host.name)}.",
        fix=f"{advice} Block when the input cannot be read.",
    )


def _wrong_payload(host: Host, handler: Handler, reply: Reply) -> Symptom:
    if reply["call"] == "apply_patch" and host is CLAUDE:
        problem = (
            f"would block a write to {_path_of(reply)} given as Codex's patch, which Claude Code never sends"
        )
        fix = READ_BOTH_EDITS
    elif reply["call"] == "apply_patch":
        problem = f"would block a write to {_path_of(reply)} given as Claude Code's file_path and content"
        problem += ", but Codex's apply_patch sends neither"
        fix = READ_BOTH_EDITS
    else:
        problem = (
            f"would block `{reply['args']['cmd']}` given as exec_command or as cmd, which hooks never see"
        )
        fix = 'A shell call has the tool_name "Bash", and its text in tool_input.command.'
    return Symptom(
        code="wrong-payload",
        problem=problem,
        consequence=f"The guard fails open, and {after_failure(handler.event, host.name)}.",
        fix=fix,
    )
