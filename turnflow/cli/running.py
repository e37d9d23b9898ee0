"""What the commands that run hooks share: the platform, the user's consent, and an orderly stop."""

import os
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from turnflow.cli.common import confirm
from turnflow.errors import InputError
from turnflow.render.text import plural, safe

if TYPE_CHECKING:
    from turnflow.hooks.handler import Handler

T = TypeVar("T")


def require_posix() -> None:
    if os.name != "posix":
        raise InputError("running hooks needs Linux or macOS; on Windows, use WSL")


def run_until_stopped(work: Callable[[], Awaitable[T]], stop: Callable[[], object]) -> T:
    """Ctrl-C, a kill or a closed terminal calls `stop`, so that `work` can end its hooks and its log."""
    import asyncio

    async def run() -> T:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        return await work()

    return asyncio.run(run())


def ask_to_run(handlers: Sequence["Handler"], cwd: str | os.PathLike[str], *, yes: bool) -> None:
    """Hooks have side effects: show what will run and where. Raises InputError unless the user agrees."""
    width = max((len(handler.event) for handler in handlers), default=0)
    lines = [
        f"{plural(len(handlers), 'hook')} will run many times, for real, in {safe(os.path.abspath(cwd))}:",
        *(f"  {handler.event:<{width}}  {safe(_what_runs(handler))}" for handler in handlers),
        "Whatever a hook writes or sends will happen. No tool call is executed.",
    ]
    print("\n".join(lines), file=sys.stderr, flush=True)
    confirm("Go ahead?", yes=yes)


def _what_runs(handler: "Handler") -> str:
    return f"the MCP tool {handler.label}" if handler.mcp else handler.shell_line
