"""Checks any stream of events against the lifecycle's invariants."""

import importlib
import importlib.machinery
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from types import ModuleType

from turnflow.errors import InputError, described
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle.events import Event, Record
from turnflow.lifecycle.invariants import INVARIANTS, Checker, Invariant, Violation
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


class OwnChecker(Checker):
    """It holds only a user's invariants, whose mistakes are theirs to mend and no fault of the file."""

    def __init__(self, invariants: Sequence[AnyInvariant]) -> None:
        try:
            super().__init__(invariants, MOMENT_OF)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"an invariant cannot be set up: {described(error)}") from error
        self._names = [invariant.name for invariant in invariants]

    @property
    def not_applied(self) -> list[str]:
        return [name for name in self._names if name not in self.applied]

    def watching(self, records: Iterator[Record]) -> Iterator[Record]:
        return map(self._checked, records) if self._names else records

    def _checked(self, record: Record) -> Record:
        try:
            self.take((record,))
        except Exception as error:
            raise InputError(f"on line {record.line} an invariant raised {described(error)}") from error
        return record


def load_invariants(module: str) -> list[AnyInvariant]:
    """Runs a Python file or imports a module. Gives its `INVARIANTS`, or else each invariant in it."""
    try:
        # What it prints must not end up in the JSON.
        with redirect_stdout(sys.stderr):
            members = vars(_imported(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{module}: cannot load it: {described(error)}") from error
    listed = members.get("INVARIANTS", INVARIANTS)
    if listed is not INVARIANTS:
        if not isinstance(listed, list | tuple):
            raise InputError(f"{module}: INVARIANTS must be a list of invariants, not {listed!r:.80}")
        found = [each for each in listed if each not in INVARIANTS]
    else:
        public = [member for name, member in members.items() if not name.startswith("_")]
        instances = [each for each in public if isinstance(each, Invariant)]
        classes = [each for each in public if isinstance(each, type) and issubclass(each, Invariant)]
        # A class that another builds on, or of which there is an instance, is not meant to stand alone.
        used = {
            Invariant,
            *INVARIANTS,
            *map(type, instances),
            *(b for each in classes for b in each.__bases__),
        }
        found = [*(each for each in dict.fromkeys(classes) if each not in used), *instances]
    if not found:
        raise InputError(f"{module} holds no subclass of turnflow.testing.Invariant, so it checks nothing")
    OwnChecker(found)
    return found


def _imported(module: str) -> ModuleType:
    """As with `python FILE` and `python -m MODULE`, its folder or the current one comes first on the path."""
    is_file = module.endswith(".py") or os.sep in module
    sys.path.insert(0, folder := os.path.abspath(os.path.dirname(module)))
    try:
        if not is_file:
            return importlib.import_module(module)
        loader = importlib.machinery.SourceFileLoader("turnflow_invariants", module)
        loaded = sys.modules[loader.name] = ModuleType(loader.name)
        loaded.__file__ = module
        exec(loader.source_to_code(loader.get_data(module), module), vars(loaded))
        return loaded
    finally:
        sys.path.remove(folder)
