"""Checks any stream of events against the lifecycle's invariants."""

from collections.abc import Iterable

from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle.events import Event, Record
from turnflow.lifecycle.invariants import INVARIANTS, Checker, Violation
from turnflow.lifecycle.invariants.checker import AnyInvariant


def check_invariants(
    events_or_records: Iterable[Event | Record], *, extra: Iterable[AnyInvariant] = ()
) -> list[Violation]:
    """The first hundred violations of our invariants and of `extra`, which are classes or instances.

    A stream may stop anywhere: what is still open at its end breaks nothing.
    """
    checker = Checker((*INVARIANTS, *extra), MOMENT_OF)
    checker.take(
        item if isinstance(item, Record) else Record(number, number, None, item)
        for number, item in enumerate(events_or_records, 1)
    )
    return checker.violations
