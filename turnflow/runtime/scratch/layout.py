"""Decides what a scratch copy holds. Each file keeps its absolute path, below the copy's root."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import Factory, define

from turnflow import places
from turnflow.config.projects import checkout_root
from turnflow.errors import InputError
from turnflow.runtime.scratch import kinds
from turnflow.runtime.scratch.kinds import is_within
from turnflow.runtime.scratch.mirror import Entry, Symlink, Tree, file_entry, listing
from turnflow.runtime.scratch.repository import Repository

MAX_FILES, MAX_BYTES = 500_000, 4 * 2**30
SMALL_FILES, SMALL_BYTES = 20_000, 200 * 2**20
"""The most that is copied of an ignored folder, or of one outside the project."""
_MAX_DEPTH = 100
_SYSTEM_FOLDERS = ("/usr/", "/bin/", "/sbin/", "/lib", "/etc/", "/opt/", "/nix/", "/dev/", "/System/")
_IN_PLACE = "Start in a smaller folder, or let the hooks run in the real one with --in-place or cwd=."


class Places:
    """The user's folders, and what has been learnt about them. It outlasts a layout."""

    def __init__(self, cwd: Path, env: Mapping[str, str], never_copied: Iterable[Path]) -> None:
        self.cwd = str(cwd)
        self.env = env
        self.spelled_home = os.path.abspath(env.get("HOME") or Path.home())
        self.home = os.path.realpath(self.spelled_home)
        self.temporary = os.path.realpath(tempfile.gettempdir())
        agents = (
            places.codex_home(),
            places.claude_home(),
            *(Path(self.home, n) for n in kinds.AGENT_FOLDERS),
        )
        self.agent_homes = {os.path.realpath(path) for path in agents}
        ours = (places.state_folder(), places.cache_folder(), *never_copied)
        self.never_walked = {*self.agent_homes, *map(os.path.realpath, ours)}
        # A home that is a checkout, as with dotfiles, does not make each folder in it part of one project.
        roots = (str(checkout_root(cwd) or cwd), self.cwd)
        self.project = next((root for root in roots if not self.is_crowded(root)), None)
        """None in a home or `/`, which is not copied whole."""
        self._repositories: dict[str, Repository] = {}
        self._is_small: dict[str, bool] = {}

    def is_crowded(self, folder: str) -> bool:
        """Whether a folder holds much that has nothing to do with a script in it, such as logins."""
        shared = (
            f"{self.home}/{name}" for name in (".config", ".local", ".local/share", ".cache", "Library")
        )
        return is_within(self.home, folder) or folder in (*self.agent_homes, *shared, self.temporary)

    def is_in_project(self, path: str) -> bool:
        return self.project is not None and is_within(path, self.project)

    def is_private(self, path: str) -> bool:
        """Whether a path is that of a login or a session file, or lies in a folder of such."""
        folder, name = os.path.split(path)
        if not name or is_within(self.home, path) or path == self.project:
            return False
        if folder in self.agent_homes:
            patterns = kinds.PRIVATE_IN_AN_AGENTS_HOME, kinds.PRIVATE_OUTSIDE_A_PROJECT
            return name in kinds.LOGINS or any(pattern.fullmatch(name) for pattern in patterns)
        return name in kinds.LOGINS or self.is_private(folder)

    def repository(self, checkout: str) -> Repository | None:
        if checkout not in self._repositories:
            self._repositories[checkout] = Repository(checkout, self.env)
        return self._repositories[checkout] if self._repositories[checkout].exists else None

    def is_small(self, path: str) -> bool:
        if path not in self._is_small:
            self._is_small[path] = _is_small(path)
        return self._is_small[path]


@define
class Layout:
    places: Places
    tree: Tree = Factory(dict)
    linked: list[str] = Factory(list)
    """The real folders and programs that the copy links to, so that writes there are real."""
    left_out: list[str] = Factory(list)
    """What hooks may miss in the copy."""
    program_folders: dict[str, None] = Factory(dict)
    """The folders on PATH whose copies must come first."""
    moved_variables: dict[str, str] = Factory(dict)
    """The variables that hooks read, and that hold a path in the home."""
    known_folders: dict[str, list[str]] = Factory(dict)
    """By hook, which of the project and the home it knows the place of."""
    installed: dict[str, str] = Factory(dict)
    """By the root of a plugin's checkout, where the copy has it installed."""
    _added: set[str] = Factory(set)
    _files: int = 0
    _bytes: int = 0

    def resolve(self, path: str) -> str:
        """The real path. The links on the way to it are added, so that `path` leads there in the copy too."""
        real = "/"
        for name in Path(path).parts[1:]:
            spelled = os.path.normpath(os.path.join(real, name))
            real = os.path.realpath(spelled)
            if real != spelled:
                self._put(spelled, Symlink(real, into_mirror=True))
        return real

    def add_empty_folder(self, path: str) -> None:
        self._put(self.resolve(path), {})

    def add_link(self, path: str) -> None:
        if self._put(path, Symlink(path)):
            self.linked.append(path)

    def add_file(self, path: str, *, is_script: bool = False) -> None:
        """`path` is a real one."""
        looks_private = not is_script and kinds.PRIVATE_OUTSIDE_A_PROJECT.fullmatch(os.path.basename(path))
        if looks_private or self.places.is_private(path) or not self.places.is_small(path):
            self.leave_out(path)
        elif os.path.isfile(path):
            self._put(path, file_entry(path, os.stat(path)))

    def add_folder(self, path: str) -> None:
        """`path` is a real one. Outside the project, only a small folder of its own is added."""
        places = self.places
        if any(is_within(path, added) for added in self._added):
            return
        if path != places.project and (
            places.is_crowded(path) or places.is_private(path) or not places.is_small(path)
        ):
            self.leave_out(path)
            return
        self._added.add(path)
        self._put(path, self._walk(path, None))

    def install(self, checkout: str, destination: str) -> None:
        """Puts a plugin that the copy holds where its host would install it, too."""
        entry: Entry | None = self.tree
        for name in Path(checkout).parts[1:]:
            entry = entry.get(name) if isinstance(entry, dict) else None
        if isinstance(entry, dict) and checkout not in self.installed:
            while self.holds(self.resolve(destination)):  # Another plugin has the same name and version.
                destination += "+"
            self._put(self.resolve(destination), _moved(entry, checkout))
            self.installed[checkout] = destination

    def leave_out(self, path: str) -> None:
        if path not in self.left_out:
            self.left_out.append(path)

    def holds(self, path: str) -> bool:
        """Whether the real `path` is in the copy, or lies behind one of its links."""
        entry: Entry | None = self.tree
        for name in Path(path).parts[1:]:
            if not isinstance(entry, dict):
                break
            entry = entry.get(name)
        return entry is not None

    def _put(self, path: str, entry: Entry) -> bool:
        """Whatever stands at a path stays, and folders merge. Returns whether the entry is new."""
        for name in reversed(Path(path).parts[1:]):
            entry = {name: entry}
        return isinstance(entry, dict) and _merge(self.tree, entry)

    def _walk(self, folder: str, repository: Repository | None) -> Tree:
        if folder.count("/") > _MAX_DEPTH:
            raise InputError(f"{folder} is nested more than {_MAX_DEPTH} deep, and cannot be copied.")
        try:
            with listing(folder) as entries:
                return self._tree_of(folder, entries, repository)
        except (PermissionError, FileNotFoundError):
            self.leave_out(folder)
            return {}

    def _tree_of(self, folder: str, entries: list["os.DirEntry[str]"], repository: Repository | None) -> Tree:
        places, tree, linked_before = self.places, Tree(), len(self.linked)
        in_project = places.is_in_project(folder)
        is_checkout = in_project and any(entry.name == ".git" for entry in entries)
        repository = places.repository(folder) if is_checkout else repository
        needs_care = not in_project or folder in places.agent_homes
        ignored = repository.ignored if repository else ()
        for entry in entries:
            name = entry.name
            path = f"{folder}/{name}"
            if name in _NEVER_COPIED:
                continue
            if (needs_care or name in _MAY_BE_PRIVATE or path in places.never_walked) and self._stays_out(
                path, repository
            ):
                continue
            if not entry.is_file(follow_symlinks=False) and _is_dependency(path, repository):
                tree[name] = Symlink(path)
                self.linked.append(path)
            elif entry.is_symlink():
                tree[name] = self._link(path)
            elif path in ignored and not places.is_small(path):
                self.leave_out(path)
            elif entry.is_dir():
                tree[name] = self._walk(path, repository)
            elif entry.is_file():
                try:
                    status = entry.stat()
                except FileNotFoundError:
                    continue
                tree[name] = file_entry(path, status)
                self._count(status.st_size)
        if is_checkout and repository:
            own_links = (path for path in self.linked[linked_before:] if is_within(path, folder))
            tree[".git"] = repository.git_folder(own_links)
        return tree

    def _stays_out(self, path: str, repository: Repository | None) -> bool:
        """Whether it is a login, a session file or turnflow's own. What git tracks is the project's."""
        places, (folder, name) = self.places, os.path.split(path)
        is_agents = os.path.basename(folder) in kinds.AGENT_FOLDERS or folder in places.agent_homes
        if name in kinds.LOGINS or path in places.never_walked or folder in places.agent_homes:
            return not (repository and repository.tracks_any_of(path))
        if is_agents and name in kinds.PRIVATE_IN_AN_AGENT_FOLDER:
            return True
        is_code = os.path.isfile(path) and os.access(path, os.X_OK)
        if not (places.is_in_project(folder) or is_code) and kinds.PRIVATE_OUTSIDE_A_PROJECT.fullmatch(name):
            self.leave_out(path)
            return True
        return False

    def _link(self, path: str) -> Symlink:
        """A link in the copy leads to a copy of its target, unless that belongs to the system."""
        text = os.readlink(path)
        target = os.path.normpath(os.path.join(os.path.dirname(path), text))
        real = os.path.realpath(path)
        is_users = self.places.is_in_project(real) or is_within(real, self.places.home)
        if real.startswith(_SYSTEM_FOLDERS) and not is_users:
            return Symlink(real if not os.path.isabs(text) or not text.startswith(_SYSTEM_FOLDERS) else text)
        if not os.path.exists(path):
            return Symlink(target, into_mirror=True) if os.path.isabs(text) or ".." in text else Symlink(text)
        self.resolve(target)
        if (
            is_users
            and not self.places.is_in_project(real)
            and "/.config/" in real.removeprefix(self.places.home)
        ):
            self.leave_out(real)  # It is another program's, and may hold its login.
        elif os.path.isdir(real):
            self.add_folder(real)
        elif not self.places.is_in_project(real):
            self.add_file(real)
        # git shows a link whose text differs as a change, so it is kept where it cannot climb out.
        stays_inside = not os.path.isabs(text) and text.split("/").count("..") < path.count("/")
        return Symlink(text) if stays_inside else Symlink(target, into_mirror=True)

    def _count(self, size: int) -> None:
        self._files += 1
        self._bytes += size
        if self._files > MAX_FILES or self._bytes > MAX_BYTES:
            raise InputError(
                f"{self.places.project} is too large for a scratch copy, which holds at most {MAX_FILES:,} "
                f"files and {MAX_BYTES // 2**30} GiB. {_IN_PLACE}"
            )


_NEVER_COPIED = frozenset({".git", *kinds.CACHES})
_MAY_BE_PRIVATE = kinds.LOGINS | kinds.PRIVATE_IN_AN_AGENT_FOLDER


def _is_dependency(path: str, repository: Repository | None) -> bool:
    name = path.rpartition("/")[2]
    if name in kinds.DEPENDENCY_FOLDERS_IF_IGNORED:
        return repository is not None and path in repository.ignored
    if name in kinds.DEPENDENCY_FOLDERS or kinds.is_virtual_environment(path):
        return os.path.isdir(path) and not (repository and repository.tracks_any_of(path))
    return False


def _moved(tree: Tree, folder: str) -> Tree:
    """The files of `folder` for another place, from which its links still lead to their targets."""
    moved = Tree()
    for name, entry in tree.items():
        if isinstance(entry, Symlink) and not os.path.isabs(entry.target):
            moved[name] = Symlink(os.path.realpath(f"{folder}/{name}"), into_mirror=True)
        elif name != ".git":
            moved[name] = _moved(entry, f"{folder}/{name}") if isinstance(entry, dict) else entry
    return moved


def _merge(tree: Tree, more: Tree) -> bool:
    grew = False
    for name, entry in more.items():
        known = tree.setdefault(name, entry)
        if known is entry:
            grew = True
        elif isinstance(known, dict) and isinstance(entry, dict):
            grew |= _merge(known, entry)
    return grew


def _is_small(path: str) -> bool:
    files, size = 0, os.path.getsize(path) if os.path.isfile(path) else 0
    for folder, inner, names in os.walk(path):
        inner[:] = set(inner) - _NEVER_COPIED - kinds.DEPENDENCY_FOLDERS
        files += len(names)
        with suppress(OSError):
            size += sum(os.lstat(f"{folder}/{name}").st_size for name in names)
        if files > SMALL_FILES or size > SMALL_BYTES:
            return False
    return size <= SMALL_BYTES
