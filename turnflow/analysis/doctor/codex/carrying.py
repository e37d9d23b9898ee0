"""A Claude Code settings.json, read as what its hooks would be in Codex."""

from typing import Any

from attrs import evolve

from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.config.declarations import FILE_FIELDS, checked_handler
from turnflow.config.documents import Document, ShapeError
from turnflow.config.files import HookFile, declared_in
from turnflow.hosts.codex.events import EVENTS


def carried_over(file: HookFile) -> tuple[HookFile, list[DoctorFinding]]:
    """The file with only what Codex could load, and a finding for each thing that is left behind."""
    settings = file.document
    events = settings.data.get("hooks", {})
    unloadable = {}
    for event in EVENTS:
        for index, group in enumerate(_list_at(events, event)):
            handlers = _list_at(group, "hooks")
            for position, handler in enumerate(handlers):
                place = ("hooks", event, index, "hooks", position)
                try:
                    checked_handler(handler, place)
                except ShapeError as error:
                    message = (
                        f"{error.cause}. This hook does not carry over, and Codex would drop the whole file."
                    )
                    site = Site(settings, error.place)
                    unloadable[place] = site.finding("error", "not-carried-over", message, error.fix)
                    handlers[position] = {"type": "prompt"}  # skipped, and its neighbours keep their places
    file = declared_in(evolve(file, document=evolve(settings, data={"hooks": events}), error=None))
    file = evolve(file, notices=tuple(notice for notice in file.notices if notice.place not in unloadable))
    return file, [_not_read(settings), *unloadable.values()]


def _list_at(value: Any, key: str) -> list[Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []


def _not_read(settings: Document) -> DoctorFinding:
    message = "Codex does not read Claude Code's settings, so these hooks are checked as if they were copied."
    if others := [key for key in settings.data if key not in FILE_FIELDS]:
        message += f" The other keys do not carry over, and would void the copy: {', '.join(others)}."
    fix = 'Copy "hooks" alone into .codex/hooks.json.'
    return Site(settings, ("hooks",)).finding("note", "claude-settings", message, fix)
