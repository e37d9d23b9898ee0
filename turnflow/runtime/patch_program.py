"""The `apply_patch` program, which Codex puts on the path of each command that it runs."""

import shlex
import sys
from pathlib import Path

from turnflow.hosts.codex.patch import PatchError
from turnflow.runtime.patching import apply_patch


def install(folder: Path) -> None:
    """Put the program into `folder`, under both of its names."""
    for name in ("apply_patch", "applypatch"):
        # With -P, no module of the project that is being patched can stand in for one of ours.
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m {__name__} "$@"\n')
        (folder / name).chmod(0o700)


def main(arguments: list[str]) -> int:
    if len(arguments) > 1:
        print("apply_patch takes one patch, as its argument or on stdin.", file=sys.stderr)
        return 2
    try:
        sys.stdout.write(apply_patch(arguments[0] if arguments else sys.stdin.read(), Path.cwd()))
    except (PatchError, UnicodeError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
