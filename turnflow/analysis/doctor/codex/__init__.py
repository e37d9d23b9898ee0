"""Codex's chain."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from attrs import evolve

from turnflow.analysis.doctor.codex import loading
from turnflow.analysis.doctor.codex.approval import Approvals
from turnflow.analysis.doctor.codex.carrying import carried_over
from turnflow.analysis.doctor.codex.handlers import mcp_findings, recorder_findings, way_round_guards
from turnflow.analysis.doctor.codex.matchers import CodexMatchers
from turnflow.analysis.doctor.codex.spelling import VOCABULARY, ignored_structure
from turnflow.analysis.doctor.commands import command_findings, quoting_note
from turnflow.analysis.doctor.finding import (
    Diagnosis,
    DoctorFinding,
    Site,
    dropped,
    no_hooks_in,
    noticed,
    ordered,
    with_one_error,
)
from turnflow.analysis.doctor.options import blocking_findings, timeout_findings
from turnflow.analysis.doctor.setting import Anchors, Setting, named_setting
from turnflow.config.codex.discovery import hooks_of, is_claude_settings, named_files, survey
from turnflow.config.documents import ConfigError, Document
from turnflow.config.files import HookFile
from turnflow.config.hookset import ListedHook
from turnflow.config.layers import Config, load_config
from turnflow.config.plugins import installed_plugins, plugin_around
from turnflow.config.projects import checkout_root
from turnflow.config.servers import McpServer
from turnflow.hosts import CODEX
from turnflow.hosts.codex.tools import PROVIDED_PROGRAMS
from turnflow.places import codex_home

_ANCHORS = Anchors(
    project=None,
    plugin_prefix="",
    relative_paths_break="when Codex starts in a subfolder or anywhere else",
    provided_programs=PROVIDED_PROGRAMS,
)


def diagnose_folder(cwd: Path, home: Path | None, system: Path | None) -> Diagnosis:
    try:
        config = load_config(cwd, home, system)
    except ConfigError as error:
        return Diagnosis((loading.refused(error),))
    found = survey(config)
    approvals = Approvals(config, found.listed)
    findings = list(loading.side_by_side([file for file in found.files if not file.skipped]))
    findings += loading.misplaced(config)
    findings += [loading.rules_dropped(found.setup.rules_error)] if found.setup.rules_error else []
    for plugin in installed_plugins(config):
        if plugin.enabled and isinstance(plugin.manifest, Document):
            findings += loading.manifest_findings(plugin)
    for file in found.files:
        if file.skipped:
            findings += filter(None, [loading.skipped(file, config, found.files)])
        else:
            findings += filter(None, [loading.unhashable(file)])
            findings += _file_findings(file, required=file.document is config.requirements)
    behind_trust: list[DoctorFinding] = []
    notes: list[DoctorFinding] = []
    for hook in found.listed:
        setting = _discovered_setting(hook.file, config, found.setup.variables)
        own = list(_hook_findings(hook, setting, found.mcp_servers)) if hook.enabled else []
        shown = list(with_one_error(chain(approvals.findings(Site.of_hook(hook), hook), own)))
        findings += shown
        notes += quoting_note(Site.of_hook(hook) / "command", hook.definition, setting)
        behind_trust += (finding for finding in own if finding not in shown)
    if not found.files and not findings:
        findings.append(loading.nothing_declared(config))
    return evolve(_ordered(findings, found.files, found.listed, notes), behind_trust=tuple(behind_trust))


def diagnose_file(path: Path, cwd: Path, home: Path | None, *, on_this_machine: bool = False) -> Diagnosis:
    home = (home or codex_home()).resolve()
    files = named_files(path, home)
    findings: list[DoctorFinding] = []
    if plugin := plugin_around(path.parent.resolve() / path.name, home):
        findings += loading.manifest_findings(plugin)
    if files and is_claude_settings(files[0].document):
        files[0], left_behind = carried_over(files[0])
        findings += left_behind
    for file in files:
        findings += _file_findings(file)
    listed = hooks_of(files).listed
    notes: list[DoctorFinding] = []
    for hook in listed:
        setting = named_setting(CODEX, _ANCHORS, hook.file, cwd, home, on_this_machine=on_this_machine)
        findings += _hook_findings(hook, setting)
        notes += quoting_note(Site.of_hook(hook) / "command", hook.definition, setting)
    if not listed and not findings:
        findings.append(no_hooks_in(path))
    return _ordered(findings, tuple(files), listed, notes)


def _file_findings(file: HookFile, *, required: bool = False) -> Iterator[DoctorFinding]:
    if file.error:
        is_config = file.source == "file" and file.document.is_toml
        yield loading.refused(file.error) if is_config else dropped(CODEX, file, file.error)
    else:
        ending = "Codex refuses to start without it." if required else "It never runs."
        yield from (noticed(file, notice, ending) for notice in file.notices)
        yield from ignored_structure(file)


def _hook_findings(
    hook: ListedHook, setting: Setting, servers: Mapping[str, McpServer] | None = None
) -> Iterator[DoctorFinding]:
    handler, site = hook.definition, Site.of_hook(hook)
    return with_one_error(
        chain(
            CodexMatchers().findings(hook),
            mcp_findings(site, handler, handler.mcp, servers)
            if handler.mcp
            else command_findings(site / "command", handler, setting),
            recorder_findings(site / "command", hook),
            VOCABULARY.ignored_keys(site, hook),
            timeout_findings(site, hook),
            blocking_findings(site, handler, CODEX),
        )
    )


def _discovered_setting(file: HookFile, config: Config, variables: Mapping[str, str]) -> Setting:
    root = file.plugin.root if file.plugin else checkout_root(config.cwd) or config.cwd
    roams, shared = True, bool(file.plugin)
    if file.layer and file.layer.source == "project":
        root = file.layer.document.path.parent.parent
        # Without a project root above it, a session in a subfolder would not load the file at all.
        roams, shared = root != config.cwd or checkout_root(root) is not None, True
    return Setting(
        host=CODEX,
        anchors=_ANCHORS,
        cwd=config.cwd,
        root=root,
        roams=roams,
        shared=shared,
        on_this_machine=True,
        variables=variables,
    )


def _ordered(
    findings: list[DoctorFinding],
    files: tuple[HookFile, ...],
    listed: Sequence[ListedHook],
    notes: list[DoctorFinding],
) -> Diagnosis:
    return Diagnosis(ordered(findings), files, (*way_round_guards(listed), *notes), listed=tuple(listed))
