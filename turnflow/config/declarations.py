"""The hooks that one file declares, and what Codex refuses, skips or corrects among them."""

import json
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

from attrs import evolve, field, frozen

from turnflow.config.documents import ShapeError
from turnflow.config.lines import Place
from turnflow.config.shapes import COUNT, FLAG, LIST, TABLE, TEXT, Kind, one_of, record
from turnflow.config.wrapper import unwrap_command
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import DEFAULT_TEXT_LIMIT, McpTarget
from turnflow.hooks.moments import Moment
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.codex.matcher import matcher_problem

_MCP_CONTEXT_LIMIT = 10_000
_ANYTHING = Kind("anything", lambda _: True)
_TYPE = {"type": Kind('"command" or "mcp_tool"', one_of("command", "mcp_tool", "prompt", "agent").accepts)}
_SHARED = {
    **_TYPE,
    "timeout": COUNT.or_null,
    "statusMessage": TEXT.or_null,
    "onFailure": one_of("continue", "block").or_null,
    "additionalContextLimit": COUNT.or_null,
}
FILE_FIELDS = {"description": TEXT.or_null, "hooks": _ANYTHING}
GROUP_FIELDS = {"matcher": TEXT.or_null, "hooks": LIST}
HANDLER_FIELDS: Mapping[str, Mapping[str, Kind]] = {
    "command": {
        **_SHARED,
        "command": TEXT,
        "commandWindows": TEXT.or_null,
        "command_windows": TEXT.or_null,
        "async": FLAG,
    },
    "mcp_tool": {**_SHARED, "server": TEXT, "tool": TEXT, "input": TABLE},
    "prompt": _TYPE,
    "agent": _TYPE,
}


@frozen
class Notice:
    """Something that the host skips or corrects."""

    code: Literal["invalid-matcher", "handler-skipped", "timeout-clamped", "setting-ignored", "unknown-event"]
    place: Place
    message: str
    fix: str

    @property
    def skips(self) -> bool:
        return self.code in ("invalid-matcher", "handler-skipped")


@frozen(kw_only=True)
class Declaration:
    """A handler that the host accepts. `timeout`, `is_async` and `context_limit` are as Codex takes them."""

    event: HookEvent
    matcher: str | None
    """None for an event that ignores matchers."""
    place: Place
    """Ends in: event, group index, "hooks", handler index."""
    stored: Mapping[str, Any] = field(hash=False)
    """The handler as the file has it. Only trust and edits go by this."""

    @cached_property
    def written(self) -> Mapping[str, Any]:
        """The handler as its author wrote it. So nothing that turnflow runs ever reaches the recorder."""
        command = self.stored.get("command")
        while isinstance(command, str) and (inner := unwrap_command(command)) is not None:
            command = inner
        return self.stored if command is self.stored.get("command") else {**self.stored, "command": command}

    @property
    def is_wrapped(self) -> bool:
        return self.written is not self.stored

    @property
    def command(self) -> str | None:
        return _command_of(self.written)

    @property
    def stored_command(self) -> str | None:
        return _command_of(self.stored)

    @property
    def unwrapped(self) -> "Declaration":
        return evolve(self, stored=self.written)

    def with_command(self, command: str) -> "Declaration":
        return evolve(self, stored={**self.stored, "command": command})

    @property
    def mcp_target(self) -> McpTarget | None:
        if self.written["type"] != "mcp_tool":
            return None
        # Through JSON, to leave plain values that the log can hold.
        arguments = json.loads(json.dumps(self.written.get("input", {}), default=str), parse_constant=str)
        return McpTarget(server=self.written["server"], tool=self.written["tool"], input=arguments)

    @property
    def timeout(self) -> float:
        rules, given = EVENTS[self.event], self.written.get("timeout")
        seconds: float = rules.default_timeout if given is None else max(given, 1)
        return min(seconds, rules.max_timeout or seconds)

    @property
    def declared_async(self) -> bool:
        return self.command is not None and self.written.get("async") is True

    @property
    def is_async(self) -> bool:
        return self.declared_async and EVENTS[self.event].moment is not Moment.SESSION_END

    @property
    def fails_closed(self) -> bool:
        return self.written.get("onFailure") == "block"

    @property
    def context_limit(self) -> int:
        given: int | None = self.written.get("additionalContextLimit")
        if given is None or not EVENTS[self.event].takes_context:
            return DEFAULT_TEXT_LIMIT
        return min(given or _MCP_CONTEXT_LIMIT, _MCP_CONTEXT_LIMIT) if self.command is None else given


def _command_of(handler: Mapping[str, Any]) -> str | None:
    if handler["type"] != "command":
        return None
    keys = ("commandWindows", "command_windows", "command") if os.name == "nt" else ("command",)
    return next(str(handler[key]) for key in keys if handler.get(key) is not None)


def events_of_file(data: Any, place: Place = ()) -> Any:
    """The `hooks` value of a hooks.json, or of such an object in a plugin's manifest."""
    top = record(data, place, FILE_FIELDS)
    if unknown := [key for key in top if key not in FILE_FIELDS]:
        names = ", ".join(f'"{key}"' for key in unknown[:10])
        cause = f'Codex takes only "hooks" and "description" at the top level, not {names}'
        fix = 'Move the events into "hooks": {...}.' if unknown[0] in EVENTS else f"Remove {names}."
        if "steps" in unknown and "hooks" not in top:
            fix = "This looks like a scenario, and not like a file of hooks."
        raise ShapeError((*place, unknown[0]), cause, fix)
    return top.get("hooks", {})


def declare(events: Any, place: Place) -> tuple[tuple[Declaration, ...], tuple[Notice, ...]]:
    """The handlers under `hooks`, in Codex's order. Raises ShapeError if Codex takes none of them."""
    table = record(events, place, dict.fromkeys(EVENTS, LIST))
    declarations: list[Declaration] = []
    notices: list[Notice] = []
    for event in EVENTS:
        for index, group in enumerate(table.get(event, ())):
            for item in _read_group(event, group, (*place, event, index)):
                if isinstance(item, Notice):
                    notices.append(item)
                else:
                    declarations.append(item)
    return tuple(declarations), tuple(notices)


def _read_group(event: HookEvent, value: Any, place: Place) -> Iterator[Declaration | Notice]:
    group = record(value, place, GROUP_FIELDS)
    matcher = group.get("matcher") if EVENTS[event].matches_on else None
    handlers = [
        Declaration(event=event, matcher=matcher, place=at, stored=checked_handler(written, at))
        for index, written in enumerate(group.get("hooks", ()))
        for at in [(*place, "hooks", index)]
    ]
    if matcher is not None and (problem := matcher_problem(matcher)):
        message = f'the {event} matcher "{matcher}" is no valid regex ({problem}), so its group is skipped'
        fix = "Write names joined by |, or a Rust regex: it has no look-around and no backreferences."
        yield Notice("invalid-matcher", (*place, "matcher"), message, fix)
        return
    for handler in handlers:
        if refusal := _refusal(handler):
            message = f"this {event} hook is skipped: {refusal[0]}"
            yield Notice("handler-skipped", handler.place, message, refusal[1])
        else:
            yield from _corrections(handler)
            yield handler


def checked_handler(value: Any, place: Place) -> Mapping[str, Any]:
    """Raises ShapeError for a handler that costs Codex the whole file."""
    kind = record(value, place, _TYPE, "type")["type"]
    written = record(value, place, HANDLER_FIELDS[kind], "command", "server", "tool")
    if kind == "command" and {"commandWindows", "command_windows"} <= written.keys():
        raise ShapeError(place, "commandWindows is given twice, once as command_windows", "Keep one.")
    if kind == "mcp_tool" and _holds_null(written.get("input", {})):
        raise ShapeError((*place, "input"), "an MCP hook's input holds a null", "Leave that value out.")
    return written


def _holds_null(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_holds_null, items))


def _refusal(handler: Declaration) -> tuple[str, str] | None:
    """Why Codex skips the handler, and the fix."""
    written, event = handler.written, handler.event
    if written["type"] in ("prompt", "agent"):
        return f'Codex runs no hooks of type "{written["type"]}"', 'Rewrite it as a "command" hook.'
    if handler.fails_closed and not EVENTS[event].can_fail_closed:
        return f'{event} cannot block, so it takes no onFailure: "block"', "Remove onFailure."
    if handler.fails_closed and handler.declared_async:
        return 'an async hook cannot block, so it takes no onFailure: "block"', "Remove one of the two."
    if handler.command is not None:
        return None if handler.command.strip() else ("its command is blank", "Give it a command.")
    if EVENTS[event].moment is Moment.SESSION_END:
        return f"MCP servers are closed before {event}", 'Rewrite it as a "command" hook.'
    if not (written["server"].strip() and written["tool"].strip()):
        return "its server or its tool is blank", "Name both."
    return None


def _corrections(handler: Declaration) -> Iterator[Notice]:
    event, place = handler.event, handler.place
    timeout, limit = handler.written.get("timeout"), handler.written.get("additionalContextLimit")
    if timeout is not None and timeout > handler.timeout:
        message = (
            f"this {event} hook is killed after {handler.timeout} s, not {timeout}: Codex allows no more"
        )
        fix = f"Set timeout to {handler.timeout}, and hand slow work to a detached process."
        yield Notice("timeout-clamped", (*place, "timeout"), message, fix)
    if handler.declared_async and not handler.is_async:
        message = f"async is ignored: Codex waits for a {event} hook"
        yield Notice("setting-ignored", (*place, "async"), message, "Remove async.")
    at = (*place, "additionalContextLimit")
    if limit is not None and not EVENTS[event].takes_context:
        message = f"additionalContextLimit is ignored: a {event} hook cannot add context"
        yield Notice("setting-ignored", at, message, "Remove additionalContextLimit.")
    elif limit is not None and limit != handler.context_limit:
        message = f"additionalContextLimit is {handler.context_limit}, not {limit}: an MCP hook gets no more"
        yield Notice("setting-ignored", at, message, f"Set it to {handler.context_limit}.")
