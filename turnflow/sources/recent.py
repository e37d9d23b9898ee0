"""A set that forgets, so that memory does not grow with the file."""

from array import array
from typing import Any

from xxhash import xxh3_64_intdigest

_GENERATION = 20_000
_PAGE = 1000


def digest_of(text: str) -> int:
    """Unlike `hash`, it is the same in every process, so a snapshot can hold it."""
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


class Recent:
    """Remembers at least the last 20,000 keys."""

    def __init__(self) -> None:
        self._new: set[int] = set()
        self._old: set[int] = set()
        self._in_order = array("Q")
        """The old ones, and then the new."""

    def repeats(self, key: str) -> bool:
        """Whether `key` came before. It is remembered either way."""
        digest = digest_of(key)
        if digest in self._new:
            return True
        if len(self._new) >= _GENERATION:
            del self._in_order[: len(self._old)]
            self._old, self._new = self._new, set()
        self._new.add(digest)
        self._in_order.append(digest)
        return digest in self._old

    def __getstate__(self) -> tuple[int, list[Any]]:
        """Most pages are the same from one snapshot to the next, and the cache stores those once."""
        from pickle import PickleBuffer

        starts = range(0, len(self._in_order), _PAGE)
        return len(self._old), [PickleBuffer(self._in_order[at : at + _PAGE].tobytes()) for at in starts]

    def __setstate__(self, state: tuple[int, list[bytes]]) -> None:
        old, self._in_order = state[0], array("Q", b"".join(state[1]))
        self._old, self._new = set(self._in_order[:old]), set(self._in_order[old:])
