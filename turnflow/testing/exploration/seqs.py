"""Renumbers seqs, so that states which differ only in when their events came are equal.

A seq is an int of its own type here, and so is known wherever the core or an invariant keeps it. Nearly
all seqs serve only as names. The type notices any other use, and the search then starts again with a key
that holds what was used: the order of some kinds of event, or else the numbers themselves.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from turnflow.lifecycle import events as e

Kinds = Mapping[int, type[e.Event]]
"""For each seq that a state holds, the type of the event that it numbers."""

_ORDERINGS = ("lt", "le", "gt", "ge")
_ARITHMETIC = ("sub", "mul", "mod", "floordiv", "truediv", "divmod", "and", "or", "xor", "lshift", "rshift")


class CoarseKeyError(Exception):
    """Something has depended on more than the key holds, and the key now holds that too."""


class Numbering:
    def __init__(self) -> None:
        self.is_exact = False
        """Whether seqs are plain ints, which the key holds as they are."""
        self._ordered: set[type[e.Event]] = set()
        self._last = 0
        self._compared: list[tuple[int, int]] = []
        self._is_measured = False
        self.is_exposed = False
        """Whether a seq has become text, or the last one has had 1 added. The core only makes ids and new
        seqs so, and its uses are taken back."""
        self.seq_type = self._new_type()

    def first(self) -> int:
        return 0 if self.is_exact else self.seq_type(0)

    def watch_after(self, last: int) -> None:
        """Later seqs are new, and compare alike from all equal states."""
        self._last, self._is_measured = int.__index__(last), False
        self._compared.clear()

    def learn(self, kinds: Kinds) -> None:
        """Raises CoarseKeyError if the use of seqs since `watch_after` could tell equal states apart."""
        if self._is_measured or self.is_exposed:
            self._become_exact()
        used = {kinds[seq] for pair in self._compared if max(pair) <= self._last for seq in pair}
        if not used <= self._ordered:
            self._ordered |= used
            raise CoarseKeyError

    def renumbered(self, seqs: Sequence[int], kinds: Kinds, new: Iterable[e.Record]) -> tuple[Any, Kinds]:
        """Which of a state's seqs are equal and how those compare that matter, and the kinds of them all."""
        places: dict[int, int] = {}
        equal = [places.setdefault(seq, len(places)) for seq in seqs]
        known = {**kinds, **{int.__index__(record.seq): type(record.event) for record in new}}
        try:
            kinds = {seq: known[seq] for seq in places}
        except KeyError:
            self._become_exact()  # It is the seq of an event that is yet to come.
        return (equal, [places[seq] for seq in sorted(places) if kinds[seq] in self._ordered]), kinds

    def _become_exact(self) -> None:
        self.is_exact = True
        raise CoarseKeyError

    def _new_type(self) -> type[int]:
        plain: Callable[[Any], int] = int.__index__

        def ordering(compare: Any) -> Callable[[int, Any], Any]:
            def method(seq: int, other: Any) -> Any:
                if type(other) is not seq_type:
                    self._is_measured = True
                elif plain(seq) != plain(other):
                    self._compared.append((plain(seq), plain(other)))
                return compare(seq, other)

            return method

        def measuring(compute: Any) -> Callable[..., Any]:
            def method(seq: int, *others: Any) -> Any:
                self._is_measured = True
                return compute(seq, *others)

            return method

        def add(seq: int, other: Any) -> Any:
            if other == 1 and type(other) is int and plain(seq) >= self._last:
                # In an equal state, other events may have come since.
                self.is_exposed |= plain(seq) == self._last
                return seq_type(plain(seq) + 1)
            self._is_measured = True
            return plain(seq) + other

        def printing(show: Any) -> Callable[..., Any]:
            def method(seq: int, *spec: str) -> Any:
                self.is_exposed = True
                return show(plain(seq), *spec)

            return method

        def equals(seq: int, other: Any) -> Any:
            if type(other) is int and other > 0:
                self._is_measured = True
            return plain(seq) == (plain(other) if isinstance(other, int) else other)

        measures = (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "radd", "neg", "int", "float")
        methods: dict[str, Any] = {
            f"__{name}__": ordering(getattr(int, f"__{name}__")) for name in _ORDERINGS
        }
        methods |= {f"__{name}__": measuring(getattr(int, f"__{name}__")) for name in measures}
        methods |= {"__repr__": printing(repr), "__format__": printing(format), "__add__": add}
        methods |= {
            "__eq__": equals,
            "__ne__": lambda seq, other: not equals(seq, other),
            "__hash__": int.__hash__,
        }
        seq_type = type("Seq", (int,), {**methods, "__slots__": ()})
        return seq_type
