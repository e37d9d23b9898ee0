"""A player for tests: it gives async hooks time to finish, and leaves no spill file behind."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from turnflow.lifecycle import events as e
from turnflow.runtime.player import Player
from turnflow.runtime.scenario import Step

_POLL_SECONDS = 0.002


class WaitingPlayer(Player):
    """A scripted turn is over in milliseconds, so closing would otherwise kill every async hook."""

    def __init__(self, *args: Any, async_seconds: float, **options: Any) -> None:
        super().__init__(*args, **options)
        self._async_seconds = async_seconds

    async def _play_step(self, number: int, step: Step) -> None:
        await super()._play_step(number, step)
        if self.session.state.async_running:
            await self._unless_stopped(self._await_async_hooks())

    async def _await_async_hooks(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._async_seconds):
                while self.session.state.async_running:
                    await asyncio.sleep(_POLL_SECONDS)


def remove_spills(records: Iterable[e.Record]) -> None:
    for record in records:
        if isinstance(record.event, e.OutputSpilled):
            path = Path(record.event.path)
            path.unlink(missing_ok=True)
            with suppress(OSError):  # the session's other spills are still there
                path.parent.rmdir()
