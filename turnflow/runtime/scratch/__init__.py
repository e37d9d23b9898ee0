"""Throwaway copies of a project and of a home, in which hooks can do no harm by accident.

It is no sandbox: a script that spells out a real path still reaches it.
"""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

from attrs import evolve

from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.runtime.scratch.kinds import is_virtual_environment
from turnflow.runtime.scratch.layout import Layout, Places
from turnflow.runtime.scratch.mentions import FOLDER_VARIABLES, outside_an_agent
from turnflow.runtime.scratch.mirror import Mirror, remove
from turnflow.runtime.scratch.needs import Needs
from turnflow.runtime.scratch.repository import LOCATING_VARIABLES
from turnflow.runtime.scratch.workspace import Workspace

__all__ = ["FOLDER_VARIABLES", "Layout", "Scratch", "Venue", "Workspace", "outside_an_agent"]


class Scratch:
    """Lends copies of the project that holds `cwd`. Each is made once, and put back in order for each use."""

    def __init__(self, cwd: Path, *, never_copied: Iterable[Path] = ()) -> None:
        self._cwd = cwd
        self._folder = os.path.realpath(tempfile.mkdtemp(prefix="turnflow-"))
        self._never_copied = (Path(self._folder), *never_copied)
        self._places: Places | None = None
        self._idle: list[Mirror] = []
        self._numbers = count(1)
        self._remove = weakref.finalize(self, _discard, self._folder, os.getpid())

    def close(self) -> None:
        self._remove()

    def survey(self, hooks: HookSet, env: Mapping[str, str] = os.environ) -> Layout:
        """What a copy for these hooks holds, as the real files are now. It copies nothing yet."""
        if self._places is None or self._places.env.get("HOME") != env.get("HOME"):
            self._places = Places(self._cwd, env, self._never_copied)
        places = self._places
        places.env = outside_an_agent(env)
        layout = Layout(places)
        if places.project:
            layout.add_folder(places.project)
        for folder in (places.cwd, places.spelled_home, places.temporary):
            layout.add_empty_folder(folder)
        needs = Needs(layout)
        needs.add_tools()
        needs.add_hooks(hooks)
        return layout

    @contextmanager
    def lend(self, layout: Layout) -> Iterator[Workspace]:
        """A copy that is just as `layout` says, whatever hooks did to it before."""
        try:
            mirror = self._idle.pop()
        except IndexError:
            mirror = Mirror(f"{self._folder}/{next(self._numbers)}")
        try:
            mirror.match(layout.tree)
        except OSError as error:
            raise InputError(f"cannot make the scratch copy of {self._cwd}: {error}") from None
        try:
            yield _workspace(mirror.root, layout, self._never_copied)
        finally:
            self._idle.append(mirror)


class Venue:
    """Where a command that repeats sessions runs one set of hooks: in scratch copies, or in place."""

    def __init__(
        self, cwd: Path, hooks: HookSet, *, in_place: bool, never_copied: Iterable[Path] = ()
    ) -> None:
        self.cwd = cwd
        self._never_copied = tuple(never_copied)
        self._scratch = None if in_place else Scratch(cwd, never_copied=self._never_copied)
        self.layout = self._scratch.survey(hooks) if self._scratch else None
        """None in place."""

    def refit(self, cwd: Path, hooks: HookSet) -> None:
        """Make later copies fit hooks that are known only now, and that run in `cwd`."""
        if self._scratch and self.layout:
            if cwd.is_dir() and not self.layout.places.is_in_project(str(cwd)):
                self._scratch.close()
                self.cwd, self._scratch = cwd, Scratch(cwd, never_copied=self._never_copied)
            self.layout = self._scratch.survey(hooks)

    def lend(self) -> AbstractContextManager[Workspace]:
        if self._scratch and self.layout:
            return self._scratch.lend(self.layout)
        return nullcontext(Workspace(cwd=self.cwd))

    def close(self) -> None:
        if self._scratch:
            self._scratch.close()


def _workspace(root: str, layout: Layout, never_copied: Iterable[Path]) -> Workspace:
    places = layout.places
    folders = (places.spelled_home, places.home, places.project, *map(places.env.get, FOLDER_VARIABLES))
    workspace = Workspace(
        cwd=Path(root + places.cwd),
        root=root,
        moved=tuple(filter(None, folders)),
        # A test tells its hooks where to leave things for it, and that may lie in the home.
        staying=(places.temporary, *map(str, never_copied)),
        project=places.project,
        known_folders=layout.known_folders,
        installed=layout.installed,
    )
    env = workspace.with_project_moved(
        {name: value for name, value in places.env.items() if not LOCATING_VARIABLES.fullmatch(name)}
    )
    env |= {name: root + os.path.abspath(path) for name in FOLDER_VARIABLES if (path := places.env.get(name))}
    env |= {name: workspace.relocated(path) for name, path in layout.moved_variables.items()}
    env |= {"HOME": root + places.spelled_home, "PWD": root + places.cwd, "TMPDIR": root + places.temporary}
    env["PATH"] = os.pathsep.join(
        [*(root + folder for folder in layout.program_folders), env.get("PATH", os.defpath)]
    )
    # git must not find a repository above the copy, and mise trusts a project's config by its path.
    env |= {"GIT_CEILING_DIRECTORIES": root, "MISE_TRUSTED_CONFIG_PATHS": root}
    if any(places.is_in_project(linked) and is_virtual_environment(linked) for linked in layout.linked):
        # uv would install the copy into the real environment, which then breaks when the copy goes.
        env["UV_NO_SYNC"] = "1"
    return evolve(workspace, env=env)


def _discard(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):  # A process that a hook detached may still be writing there.
            remove(folder)
