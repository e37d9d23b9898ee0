"""Lines that stay at the bottom of a terminal while others scroll by above them."""

from collections.abc import Iterable, Sequence
from typing import Self, TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text


class Footer:
    """Where the stream is no terminal that can redraw, it only prints. All lines must be `safe`."""

    def __init__(self, stream: TextIO, *, pins: bool = True) -> None:
        self._stream = stream
        self._console = Console(file=stream, force_terminal=stream.isatty())
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._shown: object = None
        self.can_pin = pins and self._console.is_terminal and not self._console.is_dumb_terminal

    def __enter__(self) -> Self:
        if self.can_pin:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, lines: Iterable[str]) -> None:
        for line in lines:
            if self.can_pin:
                self._console.print(Text.from_ansi(line), soft_wrap=True)
            else:
                print(line, file=self._stream, flush=True)

    def pin(self, warnings: Sequence[str], rows: Sequence[str] = ()) -> None:
        """The latest `warnings` get up to half of the screen, and are wrapped. `rows` are cut to fit."""
        if not self.can_pin or (warnings, rows, size := self._console.size) == self._shown:
            return
        self._shown = warnings, rows, size
        lines: list[Text] = []
        for left, warning in reversed(list(enumerate(warnings, 1))):
            wrapped = Text.from_ansi(warning).wrap(self._console, size.width)
            if lines and len(lines) + len(wrapped) >= size.height // 2:
                lines.insert(0, Text(f"({left:,} more above)", "dim"))
                break
            lines[:0] = wrapped
        room = max(size.height - len(lines) - 1, 1)
        if len(rows) > room:
            rows = [*rows[: room - 1], f"  and {len(rows) - room + 1:,} more"]
        lines += map(Text.from_ansi, rows)
        self._live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)
