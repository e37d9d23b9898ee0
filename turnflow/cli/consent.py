"""Hooks have side effects, so a command that runs them many times says so first, and asks."""

import os
import sys
from collections.abc import Sequence

from turnflow.cli.common import confirm
from turnflow.hooks.handler import Handler
from turnflow.render.text import plural, safe


def ask_to_run(handlers: Sequence[Handler], cwd: str | os.PathLike[str], *, yes: bool) -> None:
    """Show on stderr what will run and where. Raises InputError unless the user agrees."""
    width = max((len(handler.event) for handler in handlers), default=0)
    lines = [
        f"{plural(len(handlers), 'hook')} will run many times, for real, in {safe(os.path.abspath(cwd))}:",
        *(f"  {handler.event:<{width}}  {safe(_what_runs(handler))}" for handler in handlers),
        "Whatever a hook writes or sends will happen. No tool call is executed.",
    ]
    print("\n".join(lines), file=sys.stderr, flush=True)
    confirm("Go ahead?", yes=yes)


def _what_runs(handler: Handler) -> str:
    return f"the MCP tool {handler.label}" if handler.mcp else handler.shell_line
