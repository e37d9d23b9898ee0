"""Where a project starts, which checkout a linked worktree belongs to, and what git tracks."""

import os
from collections.abc import Sequence
from pathlib import Path


def project_root(cwd: Path, markers: Sequence[str]) -> Path:
    """The nearest folder with one of `markers`, or else `cwd`."""
    marked = (folder for folder in (cwd, *cwd.parents) if any(_is_marked(folder, name) for name in markers))
    return next(marked, cwd)


def checkout_root(cwd: Path) -> Path | None:
    """What `git rev-parse --show-toplevel` would print."""
    root = project_root(cwd, [".git"])
    return root if _is_marked(root, ".git") else None


def main_checkout(checkout: Path) -> Path | None:
    """`checkout` itself, or the one that it is a linked worktree of. None for a submodule."""
    link = checkout / ".git"
    if link.is_dir():
        return checkout
    entry = _pointed_at(link)
    # The repository must point back, or any folder could claim a trusted project's standing.
    if entry is None or entry.parent.name != "worktrees" or _pointed_at(entry / "gitdir") != link:
        return None
    return entry.parent.parent.parent


def is_tracked(file: Path) -> bool:
    """Whether git tracks the file that `file` leads to. In a checkout that git will not read, it may."""
    import subprocess

    real = Path(os.path.realpath(file))
    if not real.is_file() or checkout_root(real.parent) is None:
        return False
    command = ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false", "ls-files", "--", real.name]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        listing = subprocess.run(command, cwd=real.parent, env=variables, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return True
    return bool(listing.returncode or listing.stdout)


def _is_marked(folder: Path, name: str) -> bool:
    marker = folder / name
    return os.path.exists(marker / "HEAD" if name == ".git" and os.path.isdir(marker) else marker)


def _pointed_at(file: Path) -> Path | None:
    if not os.path.isfile(file):
        return None
    try:
        with file.open("rb") as pointer:
            target = os.fsdecode(pointer.readline(8192)).removeprefix("gitdir:").strip()
        return Path(os.path.realpath(file.parent / target))
    except (OSError, ValueError):
        return None
