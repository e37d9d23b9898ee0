"""Hooks that a program gives as a mapping from events to commands and Python functions.

They go through the host's own reader of hook files, so that every option means what it does there.
"""

import json
import tempfile
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.config.discovery import load_hooks
from turnflow.config.documents import ConfigError
from turnflow.config.hookset import HookFunction, HookSet
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler
from turnflow.hosts import CLAUDE, MOMENT_OF
from turnflow.hosts.claude.events import UNMODELLED_EVENTS
from turnflow.lifecycle.host import Host

Group = dict[str, Any]
InlineHook = str | HookFunction | Group
InlineHooks = Mapping[str, InlineHook | Sequence[InlineHook]]

_FUNCTION = "python-function:"
"""The reader sees a function as a command that begins so."""


def hook(command: str | HookFunction, *, matcher: str | None = None, **fields: Any) -> Group:
    """A command or a function with options of hooks.json, such as `timeout`. Write `async` as `async_`."""
    handler = {name.removesuffix("_"): value for name, value in fields.items()}
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **handler}]}


def inline_hooks(hooks: InlineHooks, host: Host, cwd: Path, *, is_shared: bool = False) -> HookSet:
    """Raises InputError for a hook that the host would skip. No config of the user's is read.

    Hooks that are shared between the hosts may have events that this one lacks, and passes over.
    """
    if not isinstance(hooks, Mapping):
        raise InputError(
            f"hooks must be a mapping from events to hooks, or a HookSet, not {hooks!r:.80}. "
            "load_hooks(path) reads a file."
        )
    functions = _Functions()
    try:
        text = json.dumps({"hooks": _declared(hooks, host, is_shared)}, default=functions.command_for)
    except (TypeError, ValueError) as error:
        raise InputError(f"hooks: {error}") from None
    with tempfile.TemporaryDirectory(prefix="turnflow-") as folder:
        path = Path(folder, "hooks.json").resolve()
        path.write_text(text)
        try:
            loaded = load_hooks(path, host=host.name, cwd=cwd, home=path.parent / "home", with_config=False)
        except ConfigError as error:
            raise InputError(f"hooks: {error.cause}. {error.fix}") from None
    for notice in (notice for file in loaded.files for notice in file.notices if notice.skips):
        raise InputError(f"hooks: {notice.message}. {notice.fix}")

    def lasting_id(id: str) -> str:
        return id.replace(str(path), "inline")

    def restored(handler: Handler) -> Handler:
        name = (handler.command or "").removeprefix(_FUNCTION)
        if name != handler.command and name in functions.by_name:
            handler = evolve(handler, command=None, function=name)
        return evolve(handler, id=lasting_id(handler.id))

    return evolve(
        loaded,
        handlers=tuple(map(restored, loaded.handlers)),
        listed=tuple(evolve(each, definition=restored(each.definition)) for each in loaded.listed),
        http_headers={lasting_id(id): headers for id, headers in loaded.http_headers.items()},
        functions=functions.by_name,
    )


class _Functions:
    """Each gets a name of its own, as Claude Code runs only one of two hooks that are alike."""

    def __init__(self) -> None:
        self.by_name: dict[str, HookFunction] = {}

    def command_for(self, function: Any) -> str:
        if not callable(function):
            raise TypeError(f"{function!r:.80} is neither a function nor a value that JSON can hold")
        named = getattr(function, "func", function)
        plain = f"{getattr(named, '__name__', type(named).__name__)}()"
        names = chain([plain], (f"{plain} #{number}" for number in count(2)))
        return _FUNCTION + next(name for name in names if self.by_name.setdefault(name, function) == function)


def _declared(hooks: Mapping[str, Any], host: Host, is_shared: bool) -> dict[str, list[Group]]:
    """The events of a hooks.json. `hooks` may be the whole of such a file, too."""
    declared: dict[str, list[Group]] = {}
    for event, given in hooks.get("hooks", hooks).items():
        is_known = event in host.events or (host is CLAUDE and event in UNMODELLED_EVENTS)
        if not is_known and is_shared and event in (*MOMENT_OF, *UNMODELLED_EVENTS):
            continue
        groups = given if isinstance(given, list | tuple) else [given]
        declared[event if is_known else host.event_named(event)] = [
            {
                key: value
                for key, value in (group if isinstance(group, Mapping) else hook(group)).items()
                if value is not None
            }
            for group in groups
        ]
    return declared
