"""The environment that the host gives to hooks and commands."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

# Where `rg` lies, seen from the folder of Codex's own program and from that of its npm launcher.
_BUNDLED = (
    "../codex-path",
    "../node_modules/@openai/codex-*/vendor/*/codex-path",
    "../../codex-*/vendor/*/codex-path",
)


class Environment:
    def __init__(
        self, inherited: Mapping[str, str] | None, added: Mapping[str, str], programs: Sequence[str]
    ) -> None:
        """`inherited` stands in for the process's own variables. Close it when nothing is left to run."""
        self.variables = {**(os.environ if inherited is None else inherited), **added}
        self.env_files: list[Path] = []
        """Scripts in which hooks set variables for later commands."""
        self._programs = programs
        self._temporary: TemporaryDirectory[str] | None = None
        self._numbers = count(1)

    @cached_property
    def with_programs(self) -> Mapping[str, str]:
        """The variables, with the programs that the host provides on the path."""
        if not self._programs:
            return self.variables
        folder = self.new_path()
        folder.mkdir()
        # With -P, no module of the project that is being patched can stand in for one of ours.
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m turnflow.runtime.patch_program "$@"\n'
        for name in self._programs:
            (folder / name).write_text(script)
            (folder / name).chmod(0o700)
        path = self.variables.get("PATH", os.defpath)
        return {**self.variables, "PATH": os.pathsep.join((str(folder), *_bundled_folders(path), path))}

    def new_path(self) -> Path:
        """A free name in a private folder that lasts as long as the session."""
        self._temporary = self._temporary or TemporaryDirectory(prefix="turnflow-programs-")
        return Path(self._temporary.name, str(next(self._numbers)))

    def new_env_file(self) -> Path:
        self.env_files.append(self.new_path())
        return self.env_files[-1]

    def close(self) -> None:
        if self._temporary:
            self._temporary.cleanup()


def _bundled_folders(path: str) -> list[str]:
    """turnflow has no `rg` of its own, so it borrows that of an installed Codex."""
    codex = shutil.which("codex", path=path)
    folder = Path(codex).resolve().parent if codex else None
    return [str(found.resolve()) for pattern in _BUNDLED if folder for found in folder.glob(pattern)]
