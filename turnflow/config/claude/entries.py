"""The hooks under one `hooks` key, and the entries that Claude Code skips or cannot forgive."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from turnflow.config.declarations import Declaration, Notice
from turnflow.config.documents import ShapeError
from turnflow.config.lines import Place
from turnflow.config.shapes import (
    FLAG,
    LIST,
    POSITIVE,
    TABLE,
    TEXT,
    TEXT_TABLE,
    TEXTS,
    Kind,
    expect,
    fields,
    name_of,
    one_of,
)
from turnflow.hooks.moments import CALL_GUARDS
from turnflow.hosts.claude.events import EVENTS, UNMODELLED_EVENTS

ALL_EVENTS = (*EVENTS, *UNMODELLED_EVENTS)
GUARD_EVENTS = tuple(event for event, rules in EVENTS.items() if rules.moment in CALL_GUARDS)
"""Claude Code would rather drop a whole file than run it with one of these hooks missing."""
MODEL_TYPES = ("prompt", "agent")


def _is_url(value: Any) -> bool:
    try:
        parts = urlsplit(value if isinstance(value, str) else "")
        return bool(parts.scheme and (parts.port or parts.hostname))
    except ValueError:
        return False


_SHARED = {
    "if": TEXT,
    "timeout": POSITIVE,
    "statusMessage": TEXT,
    "onFailure": one_of("continue", "block"),
    "once": FLAG,
}
_ASKS_A_MODEL = {**_SHARED, "prompt": TEXT, "model": TEXT}
GROUP_FIELDS = {"matcher": TEXT, "hooks": LIST}
HANDLER_FIELDS: Mapping[str, Mapping[str, Kind]] = {
    "command": {
        **_SHARED,
        "command": TEXT,
        "args": TEXTS,
        "shell": one_of("bash", "powershell"),
        "async": FLAG,
        "asyncRewake": FLAG,
        **dict.fromkeys(
            ("rewakeMessage", "rewakeSummary"),
            Kind("a string that is not empty", lambda value: TEXT.accepts(value) and value != ""),
        ),
    },
    "http": {**_SHARED, "url": Kind("a URL", _is_url), "headers": TEXT_TABLE, "allowedEnvVars": TEXTS},
    "mcp_tool": {**_SHARED, "server": TEXT, "tool": TEXT, "input": TABLE},
    "prompt": {**_ASKS_A_MODEL, "continueOnBlock": FLAG},
    "agent": _ASKS_A_MODEL,
}
_PARKED_FIX = 'Move them to their event in "hooks", or out of this file.'
_REQUIRED = ("command", "url", "server", "tool", "prompt")


def declare(events: Any, place: Place) -> tuple[tuple[Declaration, ...], tuple[Notice, ...]]:
    """The handlers under `hooks`, as written. Raises ShapeError if Claude Code takes none of them."""
    try:
        table = expect(events, place, TABLE)
    except ShapeError as error:
        if isinstance(events, list) and events:
            raise ShapeError(place, error.cause, 'Make it an object by event: {"EVENT": [...]}.') from None
        return (), (Notice("setting-ignored", place, f"{error.cause}, and is ignored", error.fix),)
    items = [item for event, groups in table.items() for item in _read_event(event, groups, (*place, event))]
    return (
        tuple(item for item in items if isinstance(item, Declaration)),
        tuple(item for item in items if isinstance(item, Notice)),
    )


def _read_event(event: str, groups: Any, place: Place) -> Iterator[Declaration | Notice]:
    if event not in ALL_EVENTS:
        if not isinstance(groups, list):
            refuse_stray_guards(groups, place)
        message = f'Claude Code has no event "{event}", so its hooks are skipped'
        yield Notice("unknown-event", place, message, "Rename or remove it.")
        return
    if groups is None and event in GUARD_EVENTS:
        return
    try:
        expect(groups, place, LIST)
    except ShapeError as error:
        yield _skipped(event, error)
        return
    for index, group in enumerate(groups):
        yield from _read_group(event, group, (*place, index))


def _read_group(event: str, value: Any, place: Place) -> Iterator[Declaration | Notice]:
    try:
        if isinstance(value, dict) and "hooks" not in value and "type" in value:
            raise ShapeError(place, "a handler stands outside a group", 'Wrap it in {"hooks": [...]}.')
        group = fields(value, place, GROUP_FIELDS, "hooks")
    except ShapeError as error:
        yield _skipped(event, error)
        return
    refuse_stray_guards({key: group[key] for key in GUARD_EVENTS if key in group}, place)
    for index, handler in enumerate(group["hooks"]):
        at = (*place, "hooks", index)
        try:
            kind = fields(handler, at, {"type": one_of(*HANDLER_FIELDS)}, "type")["type"]
            written = fields(handler, at, HANDLER_FIELDS[kind], *_REQUIRED)
        except ShapeError as error:
            yield _skipped(event, error)
        else:
            yield Declaration(event=event, matcher=group.get("matcher") or None, place=at, stored=written)


def refuse_stray_guards(value: Any, place: Place) -> None:
    """Raises ShapeError for what may be a guard and stands where none is read, as under "_disabled_hooks"."""
    if isinstance(value, dict) and isinstance(value.get("hooks"), list) and value["hooks"]:
        raise ShapeError(place, f"{name_of(place)} holds hooks, but stands under no event", _PARKED_FIX)
    for key, item in (
        value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    ):
        if key in GUARD_EVENTS and item:
            cause = f'{name_of((*place, key))} holds {key} hooks, but does not stand directly in "hooks"'
            raise ShapeError((*place, key), cause, _PARKED_FIX)
        if key not in ALL_EVENTS:
            refuse_stray_guards(item, (*place, key))


def _skipped(event: str, error: ShapeError) -> Notice:
    if event in GUARD_EVENTS:
        raise error
    return Notice("handler-skipped", error.place, f"this {event} entry is skipped: {error.cause}", error.fix)
