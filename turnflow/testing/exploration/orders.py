"""One order out of a search, as a result, a timeline and a log."""

import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from secrets import token_hex

from turnflow.errors import InputError
from turnflow.lifecycle import events as e
from turnflow.log.writer import LogWriter
from turnflow.runtime.player import PathLike
from turnflow.testing.exploration.search import Stop, play
from turnflow.testing.exploration.space import Space
from turnflow.testing.result import Result


class Order(Result):
    """A session up to the input with which something has happened."""

    log: Path

    def __init__(self, records: Sequence[e.Record], log: Path, line: int) -> None:
        super().__init__(records, log)
        self.line = line
        """The line of the log at which it has happened."""

    def __repr__(self) -> str:
        command = shlex.join(["turnflow", "replay", str(self.log), "--until", str(self.line)])
        return f"{self.timeline}\nTo look into it: {command}"


class BadOrderError(AssertionError):
    """A check fails, and `order` is a shortest way to that."""

    def __init__(self, check: str, message: str, order: Order) -> None:
        super().__init__(check, message, order)
        self.check, self.message, self.order = check, message, order

    def __str__(self) -> str:
        return f"{self.check} (line {self.order.line}): {self.message}\n{self.order}"


def new_log(log_folder: PathLike | None) -> Path:
    folder = Path(log_folder or tempfile.gettempdir())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot put the log there: {error.strerror}") from None
    return folder / f"turnflow-order-{token_hex(4)}.jsonl"


def order_of(space: Space, stop: Stop, log_folder: PathLike | None) -> Order:
    session, log = play(space, stop.path), new_log(log_folder)
    writer = LogWriter.create(log, durable=False)
    try:
        records = [record for batch in session.batches for record in writer.append(batch.events)]
    finally:
        writer.close()
    return Order(records, log, stop.line or len(records))


def bad_order(space: Space, stop: Stop, log_folder: PathLike | None) -> BadOrderError:
    return BadOrderError(stop.check, stop.message, order_of(space, stop, log_folder))
