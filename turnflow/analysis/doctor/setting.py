"""Where a hook's command runs, and under which host."""

from collections.abc import Mapping
from pathlib import Path

from attrs import field, frozen

from turnflow.config.files import HookFile
from turnflow.config.projects import checkout_root
from turnflow.hooks.handler import Handler
from turnflow.lifecycle.host import Host, Launch
from turnflow.places import claude_home

GIT_ROOT = '"$(git rev-parse --show-toplevel)"'


@frozen(kw_only=True)
class Anchors:
    """How a command names its folders on one host."""

    project: str | None
    """None if the host has no variable for it, so that Git must be asked."""
    plugin_prefix: str
    relative_paths_break: str
    """It follows "so it is missing"."""
    provided_programs: tuple[str, ...] = ()

    def of_plugin(self, folder: str = "ROOT") -> str:
        return f"${{{self.plugin_prefix}PLUGIN_{folder}}}"


@frozen(kw_only=True)
class Setting:
    """Where a hook runs, and who else runs it."""

    host: Host
    anchors: Anchors
    cwd: Path
    root: Path
    """The folder that relative paths were likely written for."""
    roams: bool
    """Whether the hook also runs in other folders."""
    shared: bool
    """Whether other people get the same file."""
    on_this_machine: bool
    """False for a file checked alone, which may be meant for a machine with other programs."""
    is_checkout: bool = False
    """Whether `root` is that of a plugin which will run from another folder once it is installed."""
    variables: Mapping[str, str] = field(factory=dict, repr=False)
    """What the host's config adds to the environment."""

    def launch(self, hook: Handler) -> Launch:
        return self.host.launch(hook, {"session_id": "session", "hook_event_name": hook.event}, str(self.cwd))


def named_setting(
    host: Host, anchors: Anchors, file: HookFile, cwd: Path, home: Path, *, on_this_machine: bool
) -> Setting:
    """That of a file that is checked alone."""
    folder = file.document.path.parent
    is_personal = folder in (home, claude_home())
    in_project = folder.name in (".codex", ".claude") and not is_personal
    cwd = folder.parent if in_project else cwd
    checkout = checkout_root(cwd)
    return Setting(
        host=host,
        anchors=anchors,
        cwd=cwd,
        root=file.plugin.root if file.plugin else cwd if in_project else checkout or cwd,
        roams=is_personal or in_project or bool(checkout or file.plugin),
        shared=not is_personal and ".local." not in file.document.path.name,
        on_this_machine=on_this_machine,
        is_checkout=bool(file.plugin and file.plugin.is_checkout),
    )
