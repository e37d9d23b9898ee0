"""`--host both`: one diagnosis from two, with one finding for each hook that the hosts treat differently."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import cast

from attrs import evolve, frozen

from turnflow.analysis.doctor.advice import JOIN_ARGUMENTS
from turnflow.analysis.doctor.contrasts import contrasts_between
from turnflow.analysis.doctor.finding import Contrast, Diagnosis, DoctorFinding, Severity, Site, ordered
from turnflow.analysis.doctor.pairs import HookOnHost, loaded_files, pairs, where
from turnflow.analysis.doctor.setting import GIT_ROOT
from turnflow.analysis.doctor.twins import TWICE
from turnflow.config.breaker import is_breaker
from turnflow.config.hookset import ListedHook
from turnflow.config.lines import Place
from turnflow.hosts import CLAUDE, CODEX, HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.host import Host

# What is set up on this machine says nothing of how the hook is written.
_ABOUT_THE_SET_UP = frozenset(
    {"hook-untrusted", "hook-modified", "trust-shifted", "plugin-changed", "script-changed", "pins-damaged"}
    | {"project-untrusted", "feature-off", "managed-only", "worktree-copy", "plugins-off", "hooks-disabled"}
    | {"mcp-server-missing", "url-not-allowed", "program-missing"}
)
# A contrast in a key says all that these findings at that key say.
_ABOUT_ONE_HOST = frozenset(
    {"unknown-key", "setting-ignored", "timeout-clamped", "bash-syntax"}
    | {"matcher-misses-subagents", "matcher-partly-dead"}
)
_AS_A_COMMAND = 'Write it as a "command" hook: both hosts run that.'
_FIXES_FOR_BOTH = {
    "not-carried-over": _AS_A_COMMAND,
    "invalid-matcher": "Write names joined by |, or a regex without flags, look-around and backreferences.",
    "matcher-never-matches": 'Join the names of both hosts with | alone, as in "Read|Bash" or "Edit|Write".',
    "if-never-holds": 'Remove "if", and test the call in the script.',
    "args-without-shell": JOIN_ARGUMENTS,
    "unknown-event": "",
}

_ByPlace = Mapping[tuple[str, Place], list[DoctorFinding]]
_Difference = tuple[DoctorFinding, list[DoctorFinding]]
"""A `hosts-differ` finding, and the findings of one host that it replaces."""


@frozen
class _HostReading:
    host: Host
    hook: ListedHook | None
    findings: Sequence[DoctorFinding]

    @property
    def fault(self) -> DoctorFinding | None:
        """What keeps the hook from working. A variable that this host does not set counts in any place."""
        errors = (finding for finding in self.findings if finding.severity == "error")
        return next(errors, None) or next(
            (one for one in self.findings if one.code == "unset-variable"), None
        )

    @property
    def always_blocks(self) -> bool:
        rules = self.host.events.get(self.hook.definition.event) if self.hook else None
        words = rules and rules.consequences
        return bool(self.fault and words and words.always_blocking in self.fault.message)


def compared(*, claude: Diagnosis, codex: Diagnosis) -> Diagnosis:
    paired = list(pairs(claude, codex))
    differences = [*_file_differences(claude, codex), *_hook_differences(paired, claude, codex)]
    replaced = {(cause, cause.place) for _, causes in differences for cause in causes}
    parts = {CLAUDE.name: claude, CODEX.name: codex}
    kept = by_host((claude, codex), without=replaced)
    return Diagnosis(
        ordered([*kept, *(finding for finding, _ in differences), *_not_compared(paired, claude, codex)]),
        tuple({file.document.path: file for file in (*codex.files, *claude.files)}.values()),
        tuple(evolve(note, host=name) for name, part in parts.items() for note in part.notes),
        host="both",
        untested=claude.untested,
        behind_trust=tuple(evolve(finding, host=CODEX.name) for finding in codex.behind_trust),
        parts=(claude, codex),
        is_comparison=True,
    )


def by_host(
    parts: Sequence[Diagnosis], without: Collection[tuple[DoctorFinding, Place]] = ()
) -> list[DoctorFinding]:
    """The findings of each host's diagnosis. One that not all hosts share is marked with its host."""
    shared = set.intersection(*(set(map(_neutral, part.findings)) for part in parts))
    return [
        _neutral(finding) if _neutral(finding) in shared else evolve(finding, host=cast(HostName, part.host))
        for part in parts
        for finding in part.findings
        if (finding, finding.place) not in without
    ]


def _neutral(finding: DoctorFinding) -> DoctorFinding:
    """It equals the other host's finding if the two differ only in the host's name."""
    message = finding.message
    for host in HOSTS.values():
        message = f". {message}".replace(f". {host.title} ", ". Each host ").removeprefix(". ")
    return evolve(finding, message=message)


def _file_differences(claude: Diagnosis, codex: Diagnosis) -> Iterator[_Difference]:
    """A file that only one host drops gets one finding, and not one for each of its hooks."""
    for host, part, other in ((CLAUDE, claude, codex), (CODEX, codex, claude)):
        loaded = {str(hook.file.document.path) for hook in other.listed}
        for finding in part.findings:
            if finding.code == "file-dropped" and finding.file in loaded:
                outcomes = {CLAUDE.name: "loads the file", CODEX.name: "loads the file"}
                outcomes[host.name] = finding.message
                whole = evolve(finding, code="hosts-differ", message="The whole file")
                yield evolve(whole, outcomes=tuple(outcomes.items())), [finding]


def _not_compared(
    paired: Sequence[tuple[HookOnHost, HookOnHost]], claude: Diagnosis, codex: Diagnosis
) -> Iterator[DoctorFinding]:
    seen = {where(each.hook) for pair in paired for each in pair if each.hook}
    for host, part, other in ((CLAUDE, claude, codex), (CODEX, codex, claude)):
        dropped = {file.document.path for file in other.files} - loaded_files(other)
        own = (hook for hook in part.listed if not is_breaker(hook.definition.command))
        alone = Counter(hook.file.document.path for hook in own if where(hook) not in seen)
        for path, count in alone.items():
            if path not in dropped:
                hooks = "1 hook here, so it was" if count == 1 else f"{count} hooks here, so they were"
                message = f"Only {host.title} loads {hooks} not compared."
                fix = "To check them as if both hosts had them, name this file with --hooks."
                yield Site.of(path).finding("note", "not-compared", message, fix)


def _hook_differences(
    paired: Sequence[tuple[HookOnHost, HookOnHost]], claude: Diagnosis, codex: Diagnosis
) -> Iterator[_Difference]:
    in_claude, in_codex = _by_place(claude), _by_place(codex)
    first_lines: dict[object, int] = {}
    for here, there in paired:
        sides = _side(CLAUDE, here, in_claude), _side(CODEX, there, in_codex)
        if sides[0].fault or sides[1].fault:
            contrasts = list(_in_faults(*sides))
        elif here.hook and there.hook and here.hook.is_modelled:
            contrasts = list(contrasts_between(here.hook.definition, there.hook.definition))
            contrasts += _in_copies(here.hook, first_lines) if where(here.hook) == where(there.hook) else ()
        else:
            continue
        if contrasts and (hook := here.hook or there.hook):
            yield _difference(hook, contrasts[0], sides)


def _difference(hook: ListedHook, contrast: Contrast, sides: Sequence[_HostReading]) -> _Difference:
    causes = [
        each
        for side in sides
        for each in side.findings
        if each is side.fault
        or (each.place[-1:] == (contrast.about,) and each.code in _ABOUT_ONE_HOST)
        or each.code == contrast.about == TWICE
    ]
    severity: Severity = "error" if any(each.severity == "error" for each in causes) else "warning"
    message = f"{hook.definition.event} hook {hook.label}" + f", on {contrast.on}" * bool(contrast.on)
    shared = "".join(
        f"{side.host.name} {side.fault.code} {side.fault.cause}"
        for side in sides
        if side.fault and side.fault.cause
    )
    finding = Site.of_hook(hook).finding(severity, "hosts-differ", message, contrast.fix, shared)
    return evolve(finding, outcomes=contrast.outcomes), causes


def _by_place(diagnosis: Diagnosis) -> _ByPlace:
    """A finding within a handler stands under the handler's own place, which ends in "hooks" and a number."""
    found = defaultdict(list)
    for finding in (*diagnosis.findings, *diagnosis.behind_trust):
        place = finding.place
        ends = [
            at + 2 for at in range(3, len(place)) if place[at] == "hooks" and isinstance(place[at - 1], int)
        ]
        if finding.code not in _ABOUT_THE_SET_UP:
            found[finding.file, place[: ends[0]] if ends else place].append(finding)
    return found


def _side(host: Host, seen: HookOnHost, found: _ByPlace) -> _HostReading:
    """With the findings about the hook's event, its group, its group's matcher and itself."""
    path, hook = str(seen.site.document.path), seen.site.place
    places = (hook[:-3], hook[:-2], (*hook[:-2], "matcher"), hook)
    return _HostReading(host, seen.hook, [each for place in places for each in found.get((path, place), ())])


def _in_copies(hook: ListedHook, first_lines: dict[object, int]) -> Iterator[Contrast]:
    key = (hook.file.document.path, *hook.summary().values())
    if key in first_lines:
        once = f"runs it once, as line {first_lines[key]} declares the same"
        yield Contrast(claude=once, codex="runs it twice", fix="Remove one of the two.", about=TWICE)
    first_lines.setdefault(key, hook.line)


def _in_faults(claude: _HostReading, codex: _HostReading) -> Iterator[Contrast]:
    """A hook that is broken on both hosts differs only if it blocks on one of them."""
    fault, sides = codex.fault or claude.fault, (claude, codex)
    is_alike = claude.fault and codex.fault and claude.always_blocks == codex.always_blocks
    if fault and not is_alike and all(side.hook or side.fault for side in sides):
        here, there = (
            side.fault.message.removeprefix(f"{side.host.title} ") if side.fault else "runs it"
            for side in sides
        )
        yield Contrast(claude=here, codex=there, fix=_fix_for_both(fault, claude.hook or codex.hook))


def _fix_for_both(error: DoctorFinding, hook: ListedHook | None) -> str:
    if hook and hook.type != "command" and error.code == "handler-skipped":
        return _AS_A_COMMAND
    if error.code == "unset-variable" and "$CLAUDE_PROJECT_DIR" in error.fix:
        return f'Write "${{CLAUDE_PROJECT_DIR:-{GIT_ROOT[1:-1]}}}" in place of $CLAUDE_PROJECT_DIR.'
    # Codex sets a plugin's variables under both names, and both hosts can ask Git.
    portable = error.fix.replace("${PLUGIN_", "${CLAUDE_PLUGIN_").replace('"${CLAUDE_PROJECT_DIR}"', GIT_ROOT)
    return _FIXES_FOR_BOTH.get(error.code, portable)
