"""The `apply_patch` program, which Codex puts on the path of each hook and command."""

import sys
from pathlib import Path

from turnflow.hosts.codex.patch import PatchError
from turnflow.runtime.patching import apply_patch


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
