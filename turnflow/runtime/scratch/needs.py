"""Adds to a layout what hooks need from outside the project: their scripts, plugins and tools."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from turnflow.config.hookset import HookSet
from turnflow.config.scripts import SCRIPT_SUFFIXES, named_by
from turnflow.hooks.handler import Handler
from turnflow.runtime.scratch import kinds
from turnflow.runtime.scratch.kinds import is_within
from turnflow.runtime.scratch.layout import Layout

FOLDER_VARIABLES = (
    *("CODEX_HOME", "CLAUDE_CONFIG_DIR"),
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"),
)
_READ_BYTES = 2**18
_MENTION = re.compile(
    rf"""(?:~|\$\{{?(?P<variable>HOME|{"|".join(FOLDER_VARIABLES)})\b\}}?"?)(?P<rest>/[^\s"'`:;|&<>(){{}}$*]+)"""
)
_WORD = re.compile(r"[\w.-]+")
_PACKAGE_MARKS = ("package.json", "pyproject.toml", ".git")


class Needs:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._places = layout.places
        self._seen: set[tuple[str, bool]] = set()

    def add_tools(self) -> None:
        layout, places = self._layout, self._places
        for name in kinds.TOOL_FOLDERS:
            if os.path.isdir(path := f"{places.home}/{name}"):
                layout.add_link(layout.resolve(path))
        above = {places.home, *map(str, Path(places.project or places.cwd).parents)}
        versions = (os.path.join(folder, name) for folder in above for name in kinds.VERSION_FILES)
        for path in filter(os.path.isfile, (*versions, f"{places.home}/{kinds.MISE_CONFIG}")):
            layout.add_file(layout.resolve(path))

    def add_hooks(self, hooks: HookSet) -> None:
        for handler in hooks.handlers:
            for folder in filter(None, (handler.plugin_root, handler.plugin_data)):
                if os.path.isdir(folder):
                    self._layout.add_folder(self._layout.resolve(folder))
            self._add_command(handler)
        for server in hooks.mcp_servers.values():
            if server.command:
                command = shlex.join([server.command, *server.args])
                line = f"cd {shlex.quote(server.cwd)} && {command}" if server.cwd else command
                self._add_command(Handler(id=server.name, event="", command=line))

    def _add_command(self, handler: Handler) -> None:
        places = self._places
        for named in named_by(handler, Path(places.cwd), places.env):
            if named.kind == "program":
                # It is found on PATH where it is, and may in turn name something under the home.
                path = shutil.which(named.path, path=named.search_path)
                if path and is_within(path, places.spelled_home):
                    self._add_mentions(_text_of(path) or "")
            elif named.kind != "argument" and (named.relative or self._is_moved(named.path)):
                self._add(named.path, is_script=named.kind == "script")
            elif named.kind == "script":
                self._add_mentions(_text_of(named.path) or "")
        line = handler.shell_line
        self._add_mentions(re.sub(rf"(?<![\w./-]){re.escape(places.spelled_home)}(?=/)", "~", line))

    def _is_moved(self, path: str) -> bool:
        places = self._places
        roots = (places.spelled_home, places.home, places.project, *map(places.env.get, FOLDER_VARIABLES))
        return any(root and is_within(path, root) for root in roots) or self._layout.holds(path)

    def _add_mentions(self, text: str) -> None:
        for found in _MENTION.finditer(text):
            if folder := self._places.env.get(found["variable"] or "HOME"):
                path = os.path.normpath(folder + found["rest"])
                is_program = os.path.isfile(path) and os.access(path, os.X_OK)
                self._add(path, is_script=is_program or path.endswith(SCRIPT_SUFFIXES))

    def _add(self, spelled: str, *, is_script: bool) -> None:
        """Of anything but a script only the folder is made, as a guard names the very logins it guards."""
        layout = self._layout
        if (spelled, is_script) in self._seen or "\0" in spelled:
            return
        self._seen.add((spelled, is_script))
        if dependency := next(_dependencies_above(spelled), None):
            if not layout.holds(real := layout.resolve(dependency)):
                layout.add_link(real)
            return
        path = layout.resolve(spelled)
        if is_script and os.path.isfile(path):
            self._add_script(path)
        elif not layout.holds(path):
            if os.path.exists(path) and not self._places.is_private(path):
                layout.leave_out(path)
            if os.path.isdir(folder := path if os.path.isdir(path) else os.path.dirname(path)):
                layout.add_empty_folder(folder)

    def _add_script(self, path: str) -> None:
        layout, places, text = self._layout, self._places, _text_of(path)
        if text is None:
            if not layout.holds(path):
                layout.add_link(path)  # A compiled program finds its libraries beside its real path.
            return
        if not layout.holds(path) or not places.is_in_project(path):
            layout.add_file(path)
            own = os.path.dirname(path)
            folders = [str(folder) for folder in Path(path).parents if not places.is_crowded(str(folder))]
            packages = (f for f in folders if any(os.path.exists(f"{f}/{mark}") for mark in _PACKAGE_MARKS))
            whole = next((f for f in (*packages, own) if f in folders and places.is_small(f)), None)
            if whole and not places.is_in_project(whole):
                layout.add_folder(whole)
            else:
                self._add_neighbours(own, text)
            if whole == own and "../" in text:
                self._add_neighbours(os.path.dirname(own), text)
        self._add_mentions(text)

    def _add_neighbours(self, folder: str, text: str) -> None:
        """Of a folder that cannot be copied whole, take what the script names, as a file or a module."""
        layout, words = self._layout, set(_WORD.findall(text))
        words |= {word.partition(".")[0] for word in words}
        for entry in os.scandir(folder):
            stem, suffix = os.path.splitext(entry.name)
            is_script = suffix in SCRIPT_SUFFIXES
            if entry.name == "node_modules" or (is_script and stem in words):
                self._add(entry.path, is_script=True)
            elif entry.name in words and not self._may_hold_logins(entry.name, folder):
                (layout.add_folder if entry.is_dir() else layout.add_file)(layout.resolve(entry.path))

    def _may_hold_logins(self, name: str, folder: str) -> bool:
        """What is hidden in a home, or lies in its folders of settings, is other programs' data."""
        is_hidden = "/." in f"{folder}/{name}".removeprefix(self._places.home)
        is_shared = self._places.is_crowded(folder) and folder not in self._places.agent_homes
        return (is_hidden and is_shared) or kinds.PRIVATE_OUTSIDE_A_PROJECT.fullmatch(name) is not None


def _dependencies_above(path: str) -> Iterator[str]:
    for folder in (*reversed(Path(path).parents), Path(path)):
        if (folder.name == "node_modules" and folder.is_dir()) or kinds.is_virtual_environment(str(folder)):
            yield str(folder)


def _text_of(path: str) -> str | None:
    """The start of a script. None for a compiled program."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with open(path, "rb") as file:
        start = file.read(_READ_BYTES)
    return None if b"\0" in start and os.access(path, os.X_OK) and start[:2] != b"#!" else os.fsdecode(start)
