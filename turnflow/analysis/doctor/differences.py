"""`--host both`: one diagnosis from two, with one finding for each hook that the hosts treat differently."""

from collections.abc import Iterator

from attrs import evolve, frozen

from turnflow.analysis.doctor.contrasts import Contrast, contrast_between
from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding, Severity, Site, ordered
from turnflow.analysis.doctor.setting import GIT_ROOT
from turnflow.config.hookset import ListedHook
from turnflow.config.lines import Place
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName

# What is set up on this machine says nothing of how the hook is written.
_ABOUT_THE_SET_UP = frozenset(
    {"hook-untrusted", "hook-modified", "trust-shifted", "plugin-changed", "script-changed", "pins-damaged"}
    | {"project-untrusted", "feature-off", "managed-only", "worktree-copy", "plugins-off", "hooks-disabled"}
    | {"mcp-server-missing", "url-not-allowed"}
)
_AS_A_COMMAND = 'Write it as a "command" hook: both hosts run that.'
_FIXES_FOR_BOTH = {
    "not-carried-over": _AS_A_COMMAND,
    "invalid-matcher": "Write names joined by |, or a regex without flags, look-around and backreferences.",
    "matcher-never-matches": 'Join the names of both hosts with | alone, such as "Bash" or "Edit|Write".',
    "if-never-holds": 'Remove "if", and test the call in the script.',
    "args-without-shell": "Put the arguments into command, and remove args.",
    "unknown-event": "",
}


@frozen
class _Side:
    """A hook as one host sees it."""

    diagnosis: Diagnosis
    site: Site
    hook: ListedHook | None
    """None if the host does not load it."""

    @property
    def findings(self) -> list[DoctorFinding]:
        path = str(self.site.document.path)
        return [
            finding
            for finding in self.diagnosis.findings
            if finding.file == path
            and finding.code not in _ABOUT_THE_SET_UP
            and _covers(finding.place, self.site.place)
        ]

    @property
    def error(self) -> DoctorFinding | None:
        return next((finding for finding in self.findings if finding.severity == "error"), None)


def compared(*, claude: Diagnosis, codex: Diagnosis) -> Diagnosis:
    differences, replaced = [], []
    for finding, causes in (*_file_differences(claude, codex), *_hook_differences(claude, codex)):
        differences.append(finding)
        replaced += causes
    gone = {(finding, finding.place) for finding in replaced}
    shared = set(map(_neutral, claude.findings)) & set(map(_neutral, codex.findings))
    kept = [
        _neutral(finding) if _neutral(finding) in shared else evolve(finding, host=name)
        for name, part in _by_host(claude, codex)
        for finding in part.findings
        if (finding, finding.place) not in gone
    ]
    return Diagnosis(
        ordered([*kept, *differences]),
        tuple({file.document.path: file for file in (*codex.files, *claude.files)}.values()),
        tuple(evolve(note, host=name) for name, part in _by_host(claude, codex) for note in part.notes),
        host="both",
        untested=claude.untested,
        parts=(claude, codex),
    )


def _by_host(claude: Diagnosis, codex: Diagnosis) -> tuple[tuple[HostName, Diagnosis], ...]:
    return ("claude", claude), ("codex", codex)


def _neutral(finding: DoctorFinding) -> DoctorFinding:
    message = finding.message
    for host in HOSTS.values():
        message = message.replace(f". {host.title} ", ". Each host ").replace(
            host.title, "Each host", message.startswith(host.title)
        )
    return evolve(finding, message=message)


def _file_differences(
    claude: Diagnosis, codex: Diagnosis
) -> Iterator[tuple[DoctorFinding, list[DoctorFinding]]]:
    """A file that only one host drops gets one finding, and not one for each of its hooks."""
    for (name, part), (other_name, other) in (_by_host(claude, codex), _by_host(claude, codex)[::-1]):
        loaded = {str(hook.file.document.path) for hook in other.listed}
        for finding in part.findings:
            if finding.code in ("file-dropped", "plugin-broken") and finding.file in loaded:
                outcomes = tuple(sorted({name: finding.message, other_name: "loads the file"}.items()))
                yield (
                    evolve(finding, code="hosts-differ", message="The whole file", outcomes=outcomes),
                    [finding],
                )


def _hook_differences(
    claude: Diagnosis, codex: Diagnosis
) -> Iterator[tuple[DoctorFinding, list[DoctorFinding]]]:
    for ours, theirs in _pairs(claude, codex):
        hook = ours.hook or theirs.hook
        assert hook is not None
        contrast = _contrast_in_errors(ours, theirs)
        if (
            not (ours.error or theirs.error)
            and ours.hook
            and theirs.hook
            and ours.hook not in claude.untested
        ):
            contrast = contrast_between(ours.hook, theirs.hook, claude.listed)
        if contrast:
            causes = [
                each
                for side in (ours, theirs)
                for each in side.findings
                if each is side.error or contrast.explains(each)
            ]
            severity: Severity = "error" if any(each.severity == "error" for each in causes) else "warning"
            message = f"{hook.definition.event} hook {hook.label}{f', on {contrast.on}' * bool(contrast.on)}"
            finding = ours.site.finding(severity, "hosts-differ", message, contrast.fix)
            yield evolve(finding, outcomes=(("claude", contrast.claude), ("codex", contrast.codex))), causes


def _pairs(claude: Diagnosis, codex: Diagnosis) -> Iterator[tuple[_Side, _Side]]:
    """Two hooks are one if they stand at one place, or in two files with one event and one command."""
    unpaired = {_where(hook): hook for hook in codex.listed}
    read_by_codex = {file.document.path for file in codex.files if not (file.error or file.skipped)}
    for hook in claude.listed:
        side = _Side(claude, Site.of_hook(hook), hook)
        if side.site.document.path in read_by_codex:
            yield side, _Side(codex, side.site, unpaired.pop(_where(hook), None))
        elif twin := _twin(hook, list(unpaired.values())):
            yield side, _Side(codex, Site.of_hook(twin), unpaired.pop(_where(twin)))
    read_by_claude = {file.document.path for file in claude.files if not (file.error or file.skipped)}
    for hook in unpaired.values():
        if hook.file.document.path in read_by_claude:
            yield _Side(claude, Site.of_hook(hook), None), _Side(codex, Site.of_hook(hook), hook)


def _where(hook: ListedHook) -> tuple[object, Place]:
    return hook.file.document.path, hook.declaration.place


def _twin(hook: ListedHook, others: list[ListedHook]) -> ListedHook | None:
    event, label = hook.definition.event, hook.label
    alike = [other for other in others if (other.definition.event, other.label) == (event, label)]
    return min(alike, key=lambda other: other.definition.matcher != hook.definition.matcher, default=None)


def _covers(found: Place, hook: Place) -> bool:
    """Whether a finding is about the hook, its group's matcher, or its event."""
    return found[: len(hook)] == hook or found in ((*hook[:-2], "matcher"), hook[:-2], hook[:-3])


def _contrast_in_errors(claude: _Side, codex: _Side) -> Contrast | None:
    errors = [side.error for side in (claude, codex) if side.error]
    # Where both fail, only the last sentence, which has the consequence, must differ.
    if not errors or (len(errors) == 2 and len({_consequence(error) for error in errors}) == 1):
        return None
    if (claude.hook is None and not claude.error) or (codex.hook is None and not codex.error):
        return None
    ours, theirs = (side.error.message if side.error else "runs it" for side in (claude, codex))
    return Contrast(claude=ours, codex=theirs, fix=_fix_for_both(errors[-1], claude.hook or codex.hook))


def _consequence(error: DoctorFinding) -> str:
    last = error.message.rstrip(".").rpartition(". ")[2].rpartition(" hook ")[2]
    return next((word for word in ("never run", "blocks", "fails") if word in last), last)


def _fix_for_both(error: DoctorFinding, hook: ListedHook | None) -> str:
    if hook and hook.type in ("prompt", "agent") and error.code == "handler-skipped":
        return _AS_A_COMMAND
    if error.code == "unset-variable" and "$CLAUDE_PROJECT_DIR" in error.fix:
        return f'Write "${{CLAUDE_PROJECT_DIR:-{GIT_ROOT[1:-1]}}}" in place of $CLAUDE_PROJECT_DIR.'
    # Codex sets a plugin's variables under both names, and both hosts can ask Git.
    portable = error.fix.replace("${PLUGIN_", "${CLAUDE_PLUGIN_").replace('"${CLAUDE_PROJECT_DIR}"', GIT_ROOT)
    return _FIXES_FOR_BOTH.get(error.code, portable)
