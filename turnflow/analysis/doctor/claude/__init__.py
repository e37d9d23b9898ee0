"""Claude Code's chain."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from attrs import evolve

from turnflow.analysis.doctor.claude import loading
from turnflow.analysis.doctor.claude.handlers import handler_findings, option_findings
from turnflow.analysis.doctor.claude.matchers import ClaudeMatchers, condition_findings
from turnflow.analysis.doctor.claude.spelling import VOCABULARY, ignored_structure
from turnflow.analysis.doctor.commands import quoting_note
from turnflow.analysis.doctor.finding import (
    Diagnosis,
    DoctorFinding,
    Site,
    dropped,
    no_hooks_in,
    ordered,
    with_one_error,
)
from turnflow.analysis.doctor.options import blocking_findings, timeout_findings
from turnflow.analysis.doctor.setting import Anchors, Setting, named_setting
from turnflow.config.claude.discovery import named_files, named_hooks, survey
from turnflow.config.claude.layers import ClaudeConfig, bare_config, load_config
from turnflow.config.claude.plugins import installed_plugins, plugin_around
from turnflow.config.documents import ConfigError
from turnflow.config.files import HookFile
from turnflow.config.hookset import HookSet, ListedHook
from turnflow.config.servers import McpServer
from turnflow.hosts import CLAUDE

_ANCHORS = Anchors(
    project='"${CLAUDE_PROJECT_DIR}"',
    plugin_prefix="CLAUDE_",
    relative_paths_break="once a Bash call has changed that folder with cd",
)


def diagnose_folder(cwd: Path, home: Path | None, system: Path | None) -> Diagnosis:
    config = load_config(cwd, home, system)
    # A hook is checked as it will run once its folder is trusted.
    found = survey(evolve(config, trusted=True))
    findings = [*loading.file_findings(found, config), *loading.untrusted(survey(config), config)]
    findings += [*loading.misplaced(config), *loading.not_installed(config), *loading.in_frontmatter(config)]
    findings += [*loading.paths_outside(installed_plugins(config)), *loading.damaged(config)]
    notes: list[DoctorFinding] = []
    for hook in _to_check(found):
        setting = Setting(
            host=CLAUDE,
            anchors=_ANCHORS,
            cwd=cwd,
            root=hook.file.plugin.root if hook.file.plugin else cwd,
            roams=True,
            shared=hook.file.source in ("project", "plugin"),
            on_this_machine=True,
            variables=found.setup.variables,
        )
        findings += _hook_findings(hook, setting, found.mcp_servers)
        notes += quoting_note(Site.of_hook(hook) / "command", hook.definition, setting)
    return _diagnosis(findings, notes, found, config, loading.nothing_declared(config))


def diagnose_file(path: Path, cwd: Path, home: Path | None, *, on_this_machine: bool = False) -> Diagnosis:
    config = bare_config(cwd, home)
    try:
        files = named_files(path, config.home)
    except ConfigError as error:
        file = HookFile(document=Site.of(path).document, source="file", key=str(path), error=error)
        return Diagnosis((dropped(CLAUDE, file, error),), (file,), host="claude")
    found = named_hooks(files, config, with_config=False)
    own = evolve(config, layers=tuple(file for file in files if not file.plugin))
    findings = [*loading.file_findings(found, own), *loading.never_read(files)]
    findings += loading.paths_outside([plugin_around(path.resolve(), config.home)])
    notes: list[DoctorFinding] = []
    for hook in _to_check(found):
        setting = named_setting(
            CLAUDE, _ANCHORS, hook.file, cwd, config.home, on_this_machine=on_this_machine
        )
        findings += _hook_findings(hook, evolve(setting, variables=found.setup.variables), None)
        notes += quoting_note(Site.of_hook(hook) / "command", hook.definition, setting)
    return _diagnosis(findings, notes, found, own, no_hooks_in(path))


def _to_check(found: HookSet) -> list[ListedHook]:
    return [hook for hook in found.listed if hook.enabled and hook.is_modelled]


def _diagnosis(
    findings: list[DoctorFinding],
    notes: list[DoctorFinding],
    found: HookSet,
    config: ClaudeConfig,
    if_empty: DoctorFinding,
) -> Diagnosis:
    # Settings whose events all stand outside `hooks` declare nothing, so they are not among the files found.
    files = (*found.files, *(file for file in config.layers if not (file.events or file.notices)))
    findings += (
        each for file in files if not (file.error or file.skipped) for each in ignored_structure(file)
    )
    return Diagnosis(
        ordered(findings or ([] if found.listed else [if_empty])),
        found.files,
        tuple(notes),
        host="claude",
        listed=found.listed,
        untested=found.untested,
    )


def _hook_findings(
    hook: ListedHook, setting: Setting, servers: Mapping[str, McpServer] | None
) -> Iterator[DoctorFinding]:
    handler, site = hook.definition, Site.of_hook(hook)
    return with_one_error(
        chain(
            ClaudeMatchers().findings(hook),
            condition_findings(site / "if", handler),
            handler_findings(site, hook, setting, servers),
            VOCABULARY.ignored_keys(site, hook),
            option_findings(site, hook),
            # Claude Code enforces no timeout on an async hook.
            () if handler.is_async else timeout_findings(site, hook),
            blocking_findings(site, handler, CLAUDE),
        )
    )
