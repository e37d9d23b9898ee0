"""Adds to a layout what hooks need from outside the project: their scripts, plugins and tools."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from turnflow.config.hookset import HookSet
from turnflow.config.scripts import SCRIPT_SUFFIXES, named_by
from turnflow.hooks.handler import Handler
from turnflow.runtime.scratch import kinds, mentions
from turnflow.runtime.scratch.code import line_of, variables_of
from turnflow.runtime.scratch.kinds import is_within
from turnflow.runtime.scratch.layout import Layout
from turnflow.runtime.scratch.mentions import FOLDER_VARIABLES

_READ_BYTES = 2**18
_PACKAGE_MARKS = ("package.json", "pyproject.toml")


class Needs:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._places = layout.places
        self._seen: set[tuple[str, bool]] = set()
        self._texts: list[str] = []
        """The command that is being added, and each script that it leads to."""
        self._env = self._places.env
        """The variables with which that command starts."""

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
        for handler in (handler for handler in hooks.handlers if not handler.function):
            for folder in filter(None, (handler.plugin_root, handler.plugin_data)):
                if os.path.isdir(folder):
                    self._layout.add_folder(self._layout.resolve(folder))
            self._add_command(handler, variables_of(handler, hooks, Path(self._places.cwd), self._places.env))
            self._layout.known_folders[handler.id] = self._folders_known_to(handler)
        for plugin in (hook.file.plugin for hook in hooks.listed):
            if plugin and plugin.is_checkout:
                self._layout.install(str(plugin.root), str(plugin.installed_root))
        for server in hooks.mcp_servers.values():
            if server.command:
                command = shlex.join([server.command, *server.args])
                line = f"cd {shlex.quote(server.cwd)} && {command}" if server.cwd else command
                self._add_command(
                    Handler(id=server.name, event="", command=line), {**self._places.env, **server.env}
                )

    def _add_command(self, handler: Handler, env: Mapping[str, str]) -> None:
        places = self._places
        self._seen, self._texts, self._env = set(), [], env
        for named in named_by(handler, Path(places.cwd), env):
            if named.kind == "program":
                self._add_program(shutil.which(named.path, path=named.search_path))
            elif named.kind != "argument" and (named.relative or self._is_moved(named.path)):
                self._add(named.path, is_script=named.kind == "script")
            elif named.kind == "script":
                self._read(_text_of(named.path) or "")
        self._read(re.sub(rf"(?<![\w./-]){re.escape(places.spelled_home)}(?=/)", "~", line_of(handler)))

    def _add_program(self, path: str | None) -> None:
        """A script of the user's that is found on PATH is found in the copy first."""
        home, layout = self._places.spelled_home, self._layout
        if path and is_within(path, home) and not any(is_within(path, linked) for linked in layout.linked):
            self._add(path, is_script=True)
            layout.program_folders[os.path.dirname(path)] = None

    def _folders_known_to(self, handler: Handler) -> list[str]:
        """A hook that asks where the home or the project is gets the copy's, and compares paths with that."""
        places, text = self._places, "\n".join(self._texts)
        asked = {
            places.spelled_home: mentions.ASKS_FOR_HOME,
            places.project or places.cwd: mentions.ASKS_FOR_PROJECT,
        }
        return [
            folder for folder, asks in asked.items() if asks.search(text) or f"{folder}/" in line_of(handler)
        ]

    def _is_moved(self, path: str) -> bool:
        places = self._places
        roots = (places.spelled_home, places.home, places.project, *map(places.env.get, FOLDER_VARIABLES))
        return any(root and is_within(path, root) for root in roots) or self._layout.holds(path)

    def _read(self, text: str) -> None:
        """Add what a command or a script names under the home."""
        self._texts.append(text)
        env, home = self._env, self._places.spelled_home
        variables = (mentions.words_in(text) & env.keys()) - {"HOME", "PATH", "PWD", *FOLDER_VARIABLES}
        named = {name: env[name] for name in variables if is_within(env[name], home) and ":" not in env[name]}
        self._layout.moved_variables.update(named.items() & self._places.env.items())
        for path in (*mentions.paths_in(text, env), *named.values()):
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
        elif own := next((up for up in (Path(spelled), *Path(spelled).parents) if _holds_hooks(up)), None):
            layout.add_folder(layout.resolve(str(own)))
        elif not layout.holds(path):
            if os.path.exists(path) and not self._places.is_private(path):
                layout.leave_out(path)
            layout.add_empty_folder(next(filter(os.path.isdir, (path, *map(str, Path(path).parents)))))

    def _add_script(self, path: str) -> None:
        layout, places, text = self._layout, self._places, _text_of(path)
        if text is None:
            if not layout.holds(path):
                layout.add_link(path)  # A compiled program finds its libraries beside its real path.
            return
        if not layout.holds(path) or not places.is_in_project(path):
            layout.add_file(path, is_script=True)
            own = os.path.dirname(path)
            folders = [str(folder) for folder in Path(path).parents if not places.is_crowded(str(folder))]
            packages = (f for f in folders if any(os.path.exists(f"{f}/{mark}") for mark in _PACKAGE_MARKS))
            whole = next((f for f in (*packages, own) if f in folders and places.is_small(f)), None)
            if whole and not places.is_in_project(whole):
                layout.add_folder(whole)
            if whole == own and mentions.LOOKS_UPWARDS.search(text):
                self._add_neighbours(os.path.dirname(own), text)
        self._add_neighbours(os.path.dirname(path), text)
        self._read(text)

    def _add_neighbours(self, folder: str, text: str) -> None:
        """Take what a script names in a folder, as a file or a module, and follow the scripts among that."""
        layout, words = self._layout, mentions.words_in(text)
        for entry in os.scandir(folder):
            stem, suffix = os.path.splitext(entry.name)
            is_script = suffix in SCRIPT_SUFFIXES
            if entry.name == "node_modules" or (is_script and stem in words):
                self._add(entry.path, is_script=True)
            elif entry.name in words and not (
                layout.holds(entry.path) or self._may_hold_logins(entry.name, folder)
            ):
                (layout.add_folder if entry.is_dir() else layout.add_file)(layout.resolve(entry.path))

    def _may_hold_logins(self, name: str, folder: str) -> bool:
        """What is hidden in a home, or lies in its folders of settings, is other programs' data."""
        is_hidden = "/." in f"{folder}/{name}".removeprefix(self._places.home)
        is_shared = self._places.is_crowded(folder) and folder not in self._places.agent_homes
        return (is_hidden and is_shared) or kinds.PRIVATE_OUTSIDE_A_PROJECT.fullmatch(name) is not None


def _holds_hooks(folder: Path) -> bool:
    return folder.name in ("hooks", ".hooks") and folder.is_dir()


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
