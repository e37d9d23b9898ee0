"""Says where hooks run, and what they can still reach from there."""

from collections.abc import Iterator, Sequence

from turnflow.render.text import safe
from turnflow.runtime.scratch import Layout, Venue

_PATHS_SHOWN = 6


def venue_lines(venue: Venue) -> Iterator[str]:
    if venue.layout is None:
        yield f"They run in place, in {safe(venue.cwd)} and with your home."
        yield "This is no sandbox: whatever a hook writes or sends will happen."
        return
    layout, project = venue.layout, venue.layout.places.project
    yield f"They run in a scratch copy of {safe(project or venue.cwd)}, with a scratch home."
    if layout.linked:
        yield f"Dependency folders are linked, so writes there are real: {_some(layout.linked)}."
    yield from missing_lines(layout)
    yield "This is no sandbox: a hook can reach the network, and any real path that a script spells out."


def missing_lines(layout: Layout | None) -> Iterator[str]:
    """What the hooks would find in the real folders, and do not find in the copy."""
    if layout and layout.places.project is None:
        yield (
            f"{safe(layout.places.cwd)} is a home or a shared folder, so it is not copied whole: "
            "the copy has only the hooks' scripts."
        )
    if layout and layout.left_out:
        yield f"Left out of the copy, as large, private or outside the project: {_some(layout.left_out)}."


def _some(paths: Sequence[str]) -> str:
    more = len(paths) - _PATHS_SHOWN
    return ", ".join(map(safe, paths[:_PATHS_SHOWN])) + (f" and {more:,} more" if more > 0 else "")
