"""Input typed while a turn ran. Through 2.1.49 only the queue's own rows show that it was taken in."""

from collections import deque

from turnflow.sources.claude.origins import origin_of
from turnflow.sources.emitter import Place
from turnflow.sources.rows import Row, text_of

QUEUED_TASK = '{"task_id"'
_MAX_QUEUED = 100


class Queue:
    def __init__(self) -> None:
        self._waiting: deque[str] = deque(maxlen=_MAX_QUEUED)
        self.taken: deque[tuple[str, Place]] = deque(maxlen=_MAX_QUEUED)
        """Typed text that left the queue in the middle of a turn."""

    def apply(self, row: Row, place: Place) -> None:
        operation, text = row.get("operation"), text_of(row.get("content"))
        if operation == "enqueue":
            self._waiting.append(text)
        elif operation == "popAll":
            self._waiting.clear()
        elif operation in ("dequeue", "remove"):
            if text and text in self._waiting:
                self._waiting.remove(text)
            elif self._waiting and not text:
                text = self._waiting.popleft()
            if operation == "remove" and text and _is_typed(text):
                self.taken.append((text, place))


def _is_typed(text: str) -> bool:
    return origin_of({}, text) == "user" and not text.startswith(QUEUED_TASK)
