"""The environment that the host gives to hooks and commands."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from turnflow.hosts.codex.tools import PATCH_PROGRAMS

# Where `rg` lies, seen from the folder of Codex's own program and from that of its npm launcher.
_BUNDLED = (
    "../codex-path",
    "../node_modules/@openai/codex-*/vendor/*/codex-path",
    "../../codex-*/vendor/*/codex-path",
)


class Environment:
    def __init__(self, inherited: Mapping[str, str] | None, added: Mapping[str, str]) -> None:
        """`inherited` stands in for the process's own variables. Close it when nothing is left to run."""
        self.variables = {**(os.environ if inherited is None else inherited), **added}
        self._programs: TemporaryDirectory[str] | None = None

    @cached_property
    def with_programs(self) -> Mapping[str, str]:
        """The variables, with the programs that Codex provides on the path."""
        self._programs = TemporaryDirectory(prefix="turnflow-programs-")
        # With -P, no module of the project that is being patched can stand in for one of ours.
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m turnflow.runtime.patch_program "$@"\n'
        for name in PATCH_PROGRAMS:
            program = Path(self._programs.name, name)
            program.write_text(script)
            program.chmod(0o700)
        path = self.variables.get("PATH", os.defpath)
        return {
            **self.variables,
            "PATH": os.pathsep.join((self._programs.name, *_bundled_folders(path), path)),
        }

    def close(self) -> None:
        if self._programs:
            self._programs.cleanup()


def _bundled_folders(path: str) -> list[str]:
    """turnflow has no `rg` of its own, so it borrows that of an installed Codex."""
    codex = shutil.which("codex", path=path)
    folder = Path(codex).resolve().parent if codex else None
    return [str(found.resolve()) for pattern in _BUNDLED if folder for found in folder.glob(pattern)]
