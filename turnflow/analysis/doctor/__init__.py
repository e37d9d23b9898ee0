"""`hooks doctor`: follows each declared hook down the chain that must hold for it to run.

File loads, feature on, project trusted, hook trusted and enabled, matcher can match, command resolves,
timeout as meant. A hook gets one error, for its first broken link. Nothing is executed or written.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from operator import getitem
from pathlib import Path

from attrs import evolve

from turnflow.analysis.doctor import loading
from turnflow.analysis.doctor.approval import Approvals
from turnflow.analysis.doctor.claude import carried_over, is_claude_settings
from turnflow.analysis.doctor.commands import Setting, command_findings
from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding, Site
from turnflow.analysis.doctor.matchers import matcher_findings
from turnflow.analysis.doctor.options import (
    blocking_findings,
    mcp_findings,
    timeout_findings,
    way_round_guards,
)
from turnflow.analysis.doctor.spelling import ignored_keys, ignored_structure
from turnflow.config.codex.discovery import hooks_of, named_files, survey
from turnflow.config.documents import ConfigError, Document
from turnflow.config.files import HookFile
from turnflow.config.hookset import ListedHook
from turnflow.config.layers import SYSTEM, Config, load_config
from turnflow.config.plugins import installed_plugins, plugin_around
from turnflow.config.projects import checkout_root
from turnflow.config.servers import McpServer
from turnflow.errors import InputError
from turnflow.places import claude_home, codex_home

__all__ = ["Diagnosis", "DoctorFinding", "diagnose"]


def diagnose(
    cwd: str | Path = ".", *, hooks: str | Path | None = None, home: Path | None = None, system: Path = SYSTEM
) -> Diagnosis:
    """Check the hooks of a Codex session in `cwd`; or the file `hooks` alone, with trust left aside."""
    if hooks is not None:
        return _diagnose_file(Path(cwd, hooks), Path(cwd).resolve(), (home or codex_home()).resolve())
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
    for hook in found.listed:
        setting = evolve(_discovered_setting(hook.file, config), variables=found.setup.variables)
        findings += _hook_findings(hook, setting, approvals, found.mcp_servers)
    if not found.files and not findings:
        findings.append(loading.nothing_declared(config.user, config))
    return _ordered(findings, found.files, found.listed)


def _diagnose_file(path: Path, cwd: Path, home: Path) -> Diagnosis:
    if path.is_dir():
        raise InputError(f"{path}: it is a folder; name the hooks file in it")
    if not path.exists():
        raise InputError(f"{path}: there is no such file")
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
    for hook in listed:
        findings += _hook_findings(hook, _named_setting(hook.file, cwd, home))
    if not listed and not findings:
        findings.append(loading.nothing_declared(Document(path), None))
    return _ordered(findings, tuple(files), listed)


def _file_findings(file: HookFile, *, required: bool = False) -> Iterator[DoctorFinding]:
    if file.error:
        is_config = file.source == "file" and file.document.is_toml
        yield loading.refused(file.error) if is_config else loading.dropped(file, file.error)
    else:
        yield from loading.notices(file, required=required)
        yield from ignored_structure(file)


def _hook_findings(
    hook: ListedHook,
    setting: Setting,
    approvals: Approvals | None = None,
    servers: Mapping[str, McpServer] | None = None,
) -> Iterator[DoctorFinding]:
    declaration, handler = hook.declaration, hook.definition
    site, group = (
        Site(hook.file.document, declaration.place),
        Site(hook.file.document, declaration.place[:-2]),
    )
    standing = approvals.findings(site, hook) if approvals else ()
    if not hook.enabled:
        yield from standing
        return
    broken = False
    for finding in chain(
        standing,
        matcher_findings(group / "matcher", handler.event, _written_matcher(group)),
        mcp_findings(site, handler, handler.mcp, servers)
        if handler.mcp
        else command_findings(site / "command", handler, setting),
        ignored_keys(site, declaration),
        timeout_findings(site, declaration),
        blocking_findings(site, handler),
    ):
        if not (broken and finding.severity == "error"):
            yield finding
        broken |= finding.severity == "error"


def _written_matcher(group: Site) -> str | None:
    matcher: str | None = reduce(getitem, group.place, group.document.data).get("matcher")
    return matcher


def _discovered_setting(file: HookFile, config: Config) -> Setting:
    layer = file.layer
    if layer and layer.source == "project":
        root = layer.document.path.parent.parent
        # Without a project root above it, a session in a subfolder would not load the file at all.
        roams = root != config.cwd or checkout_root(root) is not None
        return Setting(cwd=config.cwd, root=root, roams=roams, shared=True, on_this_machine=True)
    root = file.plugin.root if file.plugin else checkout_root(config.cwd) or config.cwd
    return Setting(cwd=config.cwd, root=root, roams=True, shared=bool(file.plugin), on_this_machine=True)


def _named_setting(file: HookFile, cwd: Path, home: Path) -> Setting:
    folder = file.document.path.parent
    is_personal = folder in (home, claude_home())
    in_project = folder.name in (".codex", ".claude") and not is_personal
    cwd = folder.parent if in_project else cwd
    checkout = checkout_root(cwd)
    return Setting(
        cwd=cwd,
        root=file.plugin.root if file.plugin else cwd if in_project else checkout or cwd,
        roams=is_personal or in_project or bool(checkout or file.plugin),
        shared=not is_personal and ".local." not in file.document.path.name,
        on_this_machine=False,
    )


def _ordered(
    findings: list[DoctorFinding], files: tuple[HookFile, ...], listed: Sequence[ListedHook]
) -> Diagnosis:
    """By file and line. The hooks of one group share what is wrong with its matcher."""
    order = {path: at for at, path in enumerate(dict.fromkeys(finding.file for finding in findings))}
    return Diagnosis(
        tuple(sorted(dict.fromkeys(findings), key=lambda one: (order[one.file], one.line))),
        files,
        tuple(way_round_guards(listed)),
    )
