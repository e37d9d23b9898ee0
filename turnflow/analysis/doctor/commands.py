"""Does the command resolve? It is read, never run."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from attrs import evolve

from turnflow.analysis.doctor.consequences import consequence
from turnflow.analysis.doctor.finding import DoctorFinding, Severity, Site
from turnflow.analysis.doctor.setting import GIT_ROOT, Setting
from turnflow.analysis.doctor.shebangs import shebang_findings
from turnflow.config.projects import checkout_root
from turnflow.config.scripts import Named, is_common_runtime, named_by
from turnflow.config.shell import SPACE
from turnflow.hooks.handler import Handler

_NEVER_SET = re.compile(r"(?:CLAUDE_|CODEX_|CURSOR_|GEMINI_|FACTORY_)(?:PROJECT|PLUGIN|WORKSPACE)_\w+")
_INPUT_VARIABLE = re.compile(
    r"\$\{?(CLAUDE_(?:TOOL_(?:INPUT|OUTPUT|NAME|RESULT)\w*|FILE_PATHS?))\b(?!:?[-=])"
)
_HOME_PATH = re.compile(
    r"""(?<![\w.}/)~-])(?<![\w})]["'])"""
    r"""(?:/(?:Users|home)/(?!Shared/|linuxbrew/)[^/\s"'$*]+|/root|[A-Z]:[\\/]+Users[\\/]+[^\\/"'%$]+)(?=[\\/])"""
)
_ABOVE_THE_PLUGIN = re.compile(r"""PLUGIN_ROOT\}?["']?(?:/[\w.-]+)*?/\.\./""")
_EXIT_IF_MISSING: dict[str | None, int] = {
    **dict.fromkeys(("python", "perl", "dash", "uv"), 2),
    **dict.fromkeys((None, "bash", "zsh", "ksh"), 127),
    **dict.fromkeys(("pwsh", "powershell"), 64),
}


def command_findings(site: Site, hook: Handler, setting: Setting) -> Iterator[DoctorFinding]:
    environment = _environment(hook, setting)
    named = list(dict.fromkeys(named_by(_as_started(hook, setting), setting.cwd, environment, _is_never_set)))
    scripts = [item for item in named if item.kind == "script"]
    present = [item for item in scripts if os.path.exists(item.path)]
    missing = [
        item
        for item in named
        if item.kind in ("script", "folder") and not os.path.exists(item.path)
        # Where another script is there, the one that is not may be a first choice with a fallback.
        if (item.certain and item.decides) or (not present and (item.certain or item.unset))
    ]
    if cut := next((item for item in named if item.splits and os.path.exists(item.path)), None):
        yield _unquoted(site, hook, cut, cut.path, setting)
    elif missing:
        yield _missing(site, hook, missing[0], setting)
    elif emptied := next(
        (one for one in named if one.kind == "argument" and one.unset and one.certain), None
    ):
        yield _unset(site, hook, emptied, "warning", "", setting)
    for item in present:
        yield from _unusable(site, hook, item, setting)
    for item in named:
        is_provided = item.path in setting.anchors.provided_programs
        if (
            item.kind == "program"
            and item.certain
            and not is_provided
            and not shutil.which(item.path, path=item.search_path)
        ):
            yield _not_on_path(site, hook, item, setting)
            break
    yield from _left_behind(site, hook, present, setting)
    if relative := _needed_and_relative(named, hook):
        yield _relative(site, hook, relative, setting)
    yield from _personal(site, hook, setting)
    for name in _INPUT_VARIABLE.findall(hook.label)[:1]:
        if name not in environment and f"{name}=" not in hook.label:
            message = f"{setting.host.title} does not set ${name}, so it is always empty."
            fix = "Read the call from the JSON on stdin, as with `jq -r .tool_input`."
            yield site.finding("warning", "input-not-in-variable", message, fix, name)


def quoting_note(site: Site, hook: Handler, setting: Setting) -> Iterator[DoctorFinding]:
    """A path that holds together here may not on the machine of someone who shares the file."""
    if setting.shared and hook.command and hook.args is None:
        environment, unfilled = _environment(hook, setting), evolve(hook, plugin_root=None)
        if any(one.splits for one in named_by(unfilled, setting.cwd, environment, supposes_spaces=True)):
            message = (
                f"This {hook.event} hook builds a path without quotes, "
                "so it fails for anyone whose folder has a space in its name."
            )
            yield site.finding("note", "unquoted-path", message, "Put each such path in double quotes.")


def _environment(hook: Handler, setting: Setting) -> dict[str, str]:
    # The doctor may itself be run by an agent that sets what this host does not.
    inherited = {name: value for name, value in os.environ.items() if not _is_never_set(name)}
    return {**inherited, **setting.variables, **setting.launch(hook).variables}


def _as_started(hook: Handler, setting: Setting) -> Handler:
    """With only those of a plugin's placeholders filled in that this host has."""
    command = hook.command or ""
    for name in hook.plugin_variables.keys() & setting.launch(hook).variables.keys():
        command = command.replace(f"${{{name}}}", hook.plugin_variables[name].replace(" ", SPACE))
    return evolve(hook, command=command, plugin_root=None)


def _is_never_set(name: str) -> bool:
    return name in ("PLUGIN_ROOT", "PLUGIN_DATA") or _NEVER_SET.fullmatch(name) is not None


def _missing(site: Site, hook: Handler, script: Named, setting: Setting) -> DoctorFinding:
    outcome = _outcome(setting, hook, script, _exit_if_missing(script.runner))
    if script.unset:
        return _unset(site, hook, script, "error" if script.certain else "warning", f" {outcome}", setting)
    if whole := _with_its_spaces(script.path, hook):
        return _unquoted(site, hook, script, whole, setting)
    severity: Severity = "error" if script.decides else "warning"
    relative = os.path.relpath(script.path, setting.cwd) if script.relative else None
    if relative and os.path.exists(setting.root / relative):
        message = (
            f"{relative} is relative to {setting.root}, but hooks run in the session's folder, "
            f"where {script.path} is missing. {outcome}"
        )
        return site.finding(
            severity, "relative-path", message, _anchored(hook, relative, setting), str(site.document.path)
        )
    message = f"{script.path} is missing. {outcome}"
    return site.finding(severity, "script-missing", message, "Create it, or correct the path.", script.path)


def _with_its_spaces(path: str, hook: Handler) -> str | None:
    """The file that `path` is the start of, if the words after it in the command complete it."""
    folder, name = os.path.split(path)
    command = hook.command or ""
    _, found, rest = command.partition(f"{name} ")
    words = rest.split(" ", 8)[:8] if found and hook.args is None else []
    longer = (f"{folder}/{name} {' '.join(words[: count + 1]).rstrip(';')}" for count in range(len(words)))
    return next(filter(os.path.exists, longer), None)


def _unquoted(site: Site, hook: Handler, item: Named, path: str, setting: Setting) -> DoctorFinding:
    outcome = _outcome(setting, hook, item, _exit_if_missing(item.runner))
    message = f"{path} is there, but without quotes the shell splits its path at the space. {outcome}"
    severity: Severity = "error" if item.certain and item.decides else "warning"
    spaced = path[: path.rindex(" ")] if " " in path else path
    return site.finding(severity, "unquoted-path", message, "Put the whole path in double quotes.", spaced)


def _left_behind(
    site: Site, hook: Handler, scripts: list[Named], setting: Setting
) -> Iterator[DoctorFinding]:
    """What lies beside a plugin's checkout is not installed with it."""
    if setting.is_checkout and _ABOVE_THE_PLUGIN.search(hook.label):
        for script in (one for one in scripts if one.certain and not one.relative):
            if not Path(script.path).is_relative_to(setting.root) and not is_common_runtime(script.path):
                outcome = _outcome(setting, hook, script, _exit_if_missing(script.runner))
                message = f"{script.path} lies outside the plugin, and is not installed with it. {outcome}"
                severity: Severity = "error" if script.decides else "warning"
                yield site.finding(
                    severity, "outside-plugin", message, "Move it into the plugin.", script.path
                )


def _needed_and_relative(named: list[Named], hook: Handler) -> Named | None:
    """What the command would not find from a subfolder, unless it has a fallback for that."""
    scripts = [item for item in named if item.kind == "script"]
    there = [item for item in named if item.relative and item.kind != "folder" and os.path.exists(item.path)]
    for item in there:
        if item.certain and (item.decides or len(scripts) == 1):
            return item
    # Behind a test such as `[ -f x ] &&` it is skipped in silence. A substitution may be the fallback.
    if len({item.path for item in scripts}) == 1 and not re.search(r"[$`]|\bcd\b", hook.label):
        return next((item for item in there if item.kind == "script" and item.runner != "unknown"), None)
    return None


def _unset(
    site: Site, hook: Handler, item: Named, severity: Severity, outcome: str, setting: Setting
) -> DoctorFinding:
    name, in_plugin, anchors = item.unset[0], hook.plugin_root is not None, setting.anchors
    scope = " outside a plugin" if "PLUGIN" in name and not in_plugin else ""
    instead = anchors.project or GIT_ROOT
    if in_plugin and "PLUGIN" in name:
        instead = anchors.of_plugin("DATA" if name.endswith("DATA") else "ROOT")
    fix = f"Write {instead} in place of ${name}."
    path = item.path or "nothing"
    message = f"{setting.host.title} does not set ${name}{scope}, so the path expands to {path}.{outcome}"
    return site.finding(severity, "unset-variable", message, fix, f"{name} {instead}")


def _unusable(site: Site, hook: Handler, script: Named, setting: Setting) -> Iterator[DoctorFinding]:
    if script.runner is not None or not script.certain:
        return
    path = shlex.quote(script.path)
    if not os.path.isfile(script.path) or not os.access(script.path, os.X_OK):
        message = f"{script.path} is not executable. {_outcome(setting, hook, script, 126)}"
        fix = f"chmod +x {path}" if os.path.isfile(script.path) else "Name a script, not a folder."
        yield site.finding("error", "script-not-executable", message, fix, script.path)
    elif os.access(script.path, os.R_OK):
        yield from shebang_findings(site, script, setting, _outcome(setting, hook, script, 127))


def _not_on_path(site: Site, hook: Handler, program: Named, setting: Setting) -> DoctorFinding:
    severity: Severity = "error" if setting.on_this_machine else "warning"
    if not program.decides or (not setting.on_this_machine and is_common_runtime(program.path)):
        severity = "note"
    message = f"{program.path} is not on this machine's PATH. {_outcome(setting, hook, program, 127)}"
    is_beside = os.path.isfile(setting.root / program.path)
    fix = _anchored(hook, program.path, setting) if is_beside else "Install it, or give its full path."
    return site.finding("error" if is_beside else severity, "program-missing", message, fix, program.path)


def _relative(site: Site, hook: Handler, script: Named, setting: Setting) -> DoctorFinding:
    relative = os.path.relpath(script.path, setting.cwd)
    outcome = _outcome(setting, hook, script, _exit_if_missing(script.runner))
    is_the_plugins = hook.plugin_root is not None and setting.root == setting.cwd and setting.is_checkout
    when = (
        "in every project that installs the plugin"
        if is_the_plugins
        else setting.anchors.relative_paths_break
    )
    message = f"{relative} is relative to the session's folder, so it is missing {when}."
    message += f" {outcome}" * (script.kind == "script")
    severity: Severity = "warning" if setting.roams else "note"
    if is_the_plugins and script.kind == "script" and script.decides and script.certain:
        severity = "error"
    # The fix must name the script that runs today, which need not lie where the config does.
    anchored = relative if hook.plugin_root else os.path.relpath(script.path, setting.root)
    return site.finding(
        severity, "relative-path", message, _anchored(hook, anchored, setting), str(site.document.path)
    )


def _anchored(hook: Handler, relative: str, setting: Setting) -> str:
    """No shell reads a handler's `args`, so quotes would stay in the path."""
    fix = _anchored_for_a_shell(hook, relative, setting)
    return fix if hook.args is None else fix.replace('"', "")


def _anchored_for_a_shell(hook: Handler, relative: str, setting: Setting) -> str:
    if hook.plugin_root:
        return f'Write "{setting.anchors.of_plugin()}"/{shlex.quote(relative)}.'
    if setting.anchors.project and setting.shared:
        in_project = os.path.relpath(setting.root / relative, setting.cwd)
        return f"Write {setting.anchors.project}/{shlex.quote(in_project)}."
    checkout = checkout_root(setting.root)
    if checkout and setting.shared:
        return f"Write {GIT_ROOT}/{shlex.quote(os.path.relpath(setting.root / relative, checkout))}."
    return f"Write {shlex.quote(os.path.normpath(setting.root / relative))}."


def _personal(site: Site, hook: Handler, setting: Setting) -> Iterator[DoctorFinding]:
    command, own = hook.command or "", str(Path.home())
    found = _HOME_PATH.search(command)
    home = found[0] if found else own if f"{own}/" in command else None
    if home and setting.shared:
        message = f"The command names one person's folder, {home}, so it fails for everyone else."
        start = setting.anchors.of_plugin() if hook.plugin_root else setting.anchors.project or GIT_ROOT
        yield site.finding(
            "warning", "personal-path", message, f'Start the path from {start} or "$HOME".', home
        )


def _outcome(setting: Setting, hook: Handler, item: Named, exit_code: int) -> str:
    if not (item.decides and item.certain):
        return f"That part of this {hook.event} hook never runs, though the command goes on."
    if hook.args is not None and item.runner is None:
        return f"The command cannot start. {consequence(setting.host, hook)}"
    complaint = (
        ""
        if item.quiet
        else "No such file"
        if item.runner in _EXIT_IF_MISSING and item.runner
        else "not found"
    )
    exit_code = item.exit_code or exit_code
    return f"The command exits {exit_code}. {consequence(setting.host, hook, exit_code, complaint)}"


def _exit_if_missing(runner: str | None) -> int:
    if runner == "sh":  # dash on Debian and Ubuntu, bash on macOS and most others
        return 2 if os.path.realpath(shutil.which("sh") or "sh").endswith(("dash", "busybox")) else 127
    return _EXIT_IF_MISSING.get(runner, 1)
