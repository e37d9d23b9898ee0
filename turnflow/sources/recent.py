"""A set that forgets, so that memory does not grow with the file."""

_GENERATION = 20_000


class Recent:
    """Remembers at least the last 20,000 keys."""

    def __init__(self) -> None:
        self._new: set[int] = set()
        self._old: set[int] = set()

    def repeats(self, key: str) -> bool:
        """Whether `key` came before. It is remembered either way."""
        digest = hash(key)
        if digest in self._new:
            return True
        if len(self._new) >= _GENERATION:
            self._old, self._new = self._new, set()
        self._new.add(digest)
        return digest in self._old
