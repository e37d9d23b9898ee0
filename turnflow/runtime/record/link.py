"""The way between a client and its server. With a cap, it interrupts a turn that Stop hooks keep going."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count

import orjson

from turnflow.runtime.record.children import Server, write_all
from turnflow.runtime.record.recorder import LineSplitter, Tap
from turnflow.sources.app_server.stream import CAP_REQUEST
from turnflow.sources.rows import Row, mapping, salvage, string

_OF_INTEREST = (b'"hookPrompt"', CAP_REQUEST.encode())


class ServerLink:
    """The cap works on the bytes themselves, so it holds even if the log is late or has been given up."""

    def __init__(self, server: Server, tap: Tap, cap: int | None, problems: list[str]) -> None:
        self.server = server
        self._tap = tap
        self._cap = cap
        self._problems = problems
        self._blocks: Counter[tuple[str, str]] = Counter()
        """By thread and turn."""
        self._request_numbers = count(1)
        self._sending = threading.Lock()

    def pass_requests(self, chunks: Iterable[bytes]) -> None:
        """Until they end or the server takes no more. The server then sees the end of its input."""
        with suppress(OSError):
            # An interrupt may go between any two pieces.
            for piece in chunks if self._cap is None else _whole_lines(chunks):
                self._send(piece)
        with self._sending:
            self.server.stdin.close()

    def replies(self) -> Iterator[bytes]:
        """All that the server says, but for its answers to the interrupts."""
        chunks = self.server.chunks(self.server.stdout.fileno())
        for piece in chunks if self._cap is None else _whole_lines(chunks):
            self._tap.from_server(piece)
            if self._cap is not None and any(word in piece for word in _OF_INTEREST):
                row = next(iter(salvage(piece)[0]), {})
                if string(row.get("id")).startswith(CAP_REQUEST):
                    self._note_answer(row)
                    continue
                self._count_block(row, self._cap)
            yield piece

    def _send(self, piece: bytes) -> None:
        with self._sending:
            if not self.server.stdin.closed:
                # Noted first, so that the recorder has a request before its response.
                self._tap.from_client(piece)
                write_all(self.server.stdin.fileno(), piece)

    def _count_block(self, row: Row, cap: int) -> None:
        """Codex sends one such item each time that hooks send the model back, however many blocked."""
        params = mapping(row.get("params"))
        if (row.get("method"), mapping(params.get("item")).get("type")) != ("item/completed", "hookPrompt"):
            return
        turn = string(params.get("threadId")), string(params.get("turnId"))
        self._blocks[turn] += 1
        if self._blocks[turn] > cap:
            # The server may not read before its own output has been read, so this thread must not wait.
            threading.Thread(target=self._interrupt, args=turn, daemon=True).start()

    def _interrupt(self, thread: str, turn: str) -> None:
        request = {
            "id": f"{CAP_REQUEST}{next(self._request_numbers)}",
            "method": "turn/interrupt",
            "params": {"threadId": thread, "turnId": turn},
        }
        with suppress(OSError):
            self._send(orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE))

    def _note_answer(self, row: Row) -> None:
        if "error" in row:
            problem = f"Codex refused an interrupt at the cap: {string(mapping(row['error']).get('message'))}"
            if problem not in self._problems:
                self._problems.append(problem)


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, a line at a time."""
    lines = LineSplitter()
    for chunk in chunks:
        yield from (line + b"\n" for line in lines.add(chunk))
    if lines.rest:
        yield bytes(lines.rest)
