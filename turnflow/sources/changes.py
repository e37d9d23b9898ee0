"""Tells which session files may have changed, at next to no cost however many lie still."""

import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import watchfiles

from turnflow.errors import InputError
from turnflow.sources.folders import all_files

_SUFFIX = ".jsonl"
_GATHER_MILLISECONDS = 150
_QUIET_MILLISECONDS = 450
_SWEPT_AT_A_TIME = 25
_UNDECODABLE = "Unable to decode path"
"""The error with which `watchfiles` gives up at a name that is not UTF-8."""


def changed_files(places: Sequence[Path], start: Callable[[], None]) -> Generator[set[Path], None, None]:
    """The files in `places` that are worth a look, at least twice a second. A place need not exist yet.

    `start` is called once, as soon as no change can be missed any more.
    """
    sweep, present = _sweep(places), None
    while True:
        before, present = present, _existing(places)
        with closing(_notices(present)) as notices:
            for number, named in enumerate(notices):
                if number == 0 and before is None:
                    start()
                elif number == 0:
                    named += present
                # A new folder may have got its first files before the system was asked to watch it.
                yield {*growing_files(named), *filter(None, islice(sweep, _SWEPT_AT_A_TIME))}
                if _existing(places) != present:
                    break


def growing_files(places: Sequence[Path]) -> Iterator[Path]:
    """Codex compresses old sessions, and that is no sign of life."""
    return (path for path, _ in all_files(places) if path.suffix == _SUFFIX)


def _existing(places: Sequence[Path]) -> list[Path]:
    return [place for place in places if os.path.exists(place)]


def _notices(places: Sequence[Path]) -> Generator[list[Path], None, None]:
    notices = watchfiles.watch(
        *places,
        watch_filter=None,
        debounce=_GATHER_MILLISECONDS,
        step=_GATHER_MILLISECONDS,
        rust_timeout=_QUIET_MILLISECONDS,
        yield_on_timeout=True,
        force_polling=False,
        ignore_permission_denied=True,
    )
    try:
        with closing(notices):
            for changes in notices:
                yield [
                    Path(name)
                    for change, name in changes
                    if change is watchfiles.Change.added or name.endswith(_SUFFIX)
                ]
                if any((watchfiles.Change.deleted, str(place)) in changes for place in places):
                    return  # A folder that takes its place needs a new watch.
    except UnicodeEncodeError as error:
        raise InputError(f"cannot watch {error.object}: its name is not UTF-8") from None
    except (OSError, RuntimeError) as error:
        if not str(error).startswith(_UNDECODABLE):
            raise InputError(f"cannot watch {', '.join(map(str, places))}: {error}") from None
        # Notices were lost, so every file gets a look. The caller then begins a new watch.
        time.sleep(_QUIET_MILLISECONDS / 1000)
        yield list(places)


def _sweep(places: Sequence[Path]) -> Iterator[Path | None]:
    """All files, round and round. None stands for any other entry, so that each item costs about the same.

    The system reports no write from another machine, and macOS none to a file that is kept open.
    """
    while True:
        for folder, _, names in chain.from_iterable(map(os.walk, places)):
            yield None
            yield from (Path(folder, name) if name.endswith(_SUFFIX) else None for name in names)
        yield from [None] * _SWEPT_AT_A_TIME
