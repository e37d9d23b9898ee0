"""A git repository for a copy of a checkout: the same history, branch and index, and no remotes.

It borrows the real repository's objects, and writes its own elsewhere. The real one is only read.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from turnflow.runtime.scratch.mirror import Tree, file_entry
from turnflow.stamps import Version, version_of

LOCATING_VARIABLES = re.compile(
    "GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|NAMESPACE|CONFIG_GLOBAL|.*OBJECT_DIRECTOR(Y|IES))"
)
"""git sets these for its own hooks, and they would lead back to the real repository."""
# No other setting is copied, as it may hold a login, name a remote or run a program.
_KEPT_SETTINGS = re.compile(
    r"user\.(name|email)|extensions\.objectformat|filter\.lfs\.\w+"
    r"|core\.(autocrlf|eol|filemode|ignorecase|symlinks|precomposeunicode|quotepath|sparsecheckout(cone)?)"
)
_OWN_SETTINGS = {
    "core.repositoryformatversion": "1",
    # The copied index then still fits the copied files, and git need not read them all again.
    "core.checkstat": "minimal",
    "core.trustctime": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_MORE_STATE = ("sharedindex.*", "MERGE_HEAD", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "ORIG_HEAD")
_STAND_IN_AUTHOR = {"user.name": "turnflow", "user.email": "turnflow@example.invalid"}


class Repository:
    def __init__(self, checkout: str, env: Mapping[str, str]) -> None:
        self._checkout = checkout
        self._env = {name: value for name, value in env.items() if not LOCATING_VARIABLES.fullmatch(name)}
        found = self._git(
            "rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-toplevel"
        ).splitlines()
        self.exists = len(found) == 3 and os.path.samefile(found[2], checkout)
        """False if git is missing, or does not take the folder for a checkout."""
        self._own, self._common = (Path(checkout, path) for path in found[:2] or ("", ""))
        self._tracked: dict[str, bool] = {}
        self._generated: tuple[list[Version], Tree] = ([], {})

    @cached_property
    def ignored(self) -> frozenset[str]:
        """The absolute paths of the files, and of the outermost folders, that git ignores."""
        listed = self._git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return frozenset(f"{self._checkout}/{path.rstrip('/')}" for path in listed.split("\0") if path)

    def tracks_any_of(self, folder: str) -> bool:
        if folder not in self._tracked:
            self._tracked[folder] = bool(self._git("--literal-pathspecs", "ls-files", "--", folder))
        return self._tracked[folder]

    def git_folder(self, linked: Iterable[str]) -> Tree:
        """`linked` are folders that are links in the copy, which a pattern such as `.venv/` would miss."""
        patterns = [re.sub(r"[\\*?\[ ]", r"\\\g<0>", path.removeprefix(self._checkout)) for path in linked]
        info: Tree = {"exclude": os.fsencode("\n".join([self._excluded, *patterns, ""]))}
        tree: Tree = {**self._history(), "info": info}
        copied = [(tree, self._own / "index"), (tree, self._common / "shallow")]
        copied += [(info, self._own / "info/sparse-checkout"), (info, self._common / "info/attributes")]
        copied += [(tree, path) for pattern in _MORE_STATE for path in self._own.glob(pattern)]
        for folder, path in copied:
            with suppress(FileNotFoundError):
                folder[path.name] = file_entry(str(path), path.stat())
        return tree

    def _history(self) -> Tree:
        """git is asked again only when the branches may have moved."""
        watched = [self._own / "HEAD", self._own / "logs/HEAD"]
        watched += [self._common / name for name in ("packed-refs", "refs/heads", "refs/tags", "reftable")]
        stamps = [version_of(path.stat()) for path in watched if path.exists()]
        if stamps != self._generated[0]:
            branch = self._git("symbolic-ref", "--quiet", "HEAD")
            kinds = ("refs/heads", "refs/tags", "refs/remotes")
            tree: Tree = {
                "HEAD": os.fsencode(f"ref: {branch}" if branch else self._git("rev-parse", "HEAD")),
                "packed-refs": os.fsencode(
                    self._git("for-each-ref", "--format=%(objectname) %(refname)", *kinds)
                ),
                "config": os.fsencode(self._config()),
                "refs": {"heads": {}, "tags": {}},
                "objects": {"info": {"alternates": os.fsencode(f"{self._common / 'objects'}\n")}},
            }
            self._generated = stamps, tree
        return self._generated[1]

    @cached_property
    def _settings(self) -> dict[str, str]:
        listed = (item.partition("\n") for item in self._git("config", "--list", "-z").split("\0"))
        return {key: value if has_value else "true" for key, has_value, value in listed}

    def _config(self) -> str:
        kept = {key: value for key, value in self._settings.items() if _KEPT_SETTINGS.fullmatch(key)}
        for key, remote in self._settings.items():
            # A branch follows the copy's own tracking branch, so that `@{u}` works without a remote.
            branch = key.removesuffix(".remote")
            if key.startswith("branch.") and (merge := self._settings.get(f"{branch}.merge")):
                tracked = merge.replace("refs/heads/", f"refs/remotes/{remote}/", 1)
                kept |= {key: ".", f"{branch}.merge": merge if remote == "." else tracked}
        lines = []
        for key, value in (_STAND_IN_AUTHOR | kept | _OWN_SETTINGS).items():
            section, _, name = key.rpartition(".")
            section, _, subsection = section.partition(".")
            heading = f"{section} {_quoted(subsection)}" if subsection else section
            lines.append(f"[{heading}]\n\t{name} = {_quoted(value)}\n")
        return "".join(lines)

    @cached_property
    def _excluded(self) -> str:
        """The patterns that the user keeps outside the checkout."""
        home = self._env.get("HOME", "")
        usual = Path(self._env.get("XDG_CONFIG_HOME") or f"{home}/.config", "git/ignore")
        named = self._git("config", "--path", "core.excludesfile").rstrip("\n")
        files = (Path(self._checkout, named or usual), self._common / "info/exclude")
        return "\n".join(os.fsdecode(path.read_bytes()) for path in files if os.path.isfile(path))

    def _git(self, *words: str) -> str:
        """What it prints; nothing if it fails."""
        command = ["git", "-C", self._checkout, "-c", "core.fsmonitor=false", *words]
        try:
            done = subprocess.run(command, env=self._env, stdin=subprocess.DEVNULL, capture_output=True)
        except FileNotFoundError:
            return ""
        return "" if done.returncode else os.fsdecode(done.stdout)


def _quoted(text: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n"))
