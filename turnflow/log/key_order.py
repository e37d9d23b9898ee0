"""The order of the keys in a call's arguments, and in other JSON that is not ours, kept as data.

A guard that greps its stdin depends on that order. A log's own keys are sorted, and `jq` or an editor may
sort or shuffle them again, so the line cannot hold it by position.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from turnflow.lifecycle import events as e

_FREE_VALUES: Mapping[type[e.Event], Callable[[Any], Iterable[Any]]] = {
    **dict.fromkeys(
        (e.SessionOpened, e.HooksListed),
        lambda event: [handler.mcp.input for handler in event.handlers if handler.mcp],
    ),
    e.ModelResponded: lambda event: [*(call.args for call in event.calls), *event.provider_items],
    e.ToolCalled: lambda event: [event.args],
    e.ToolRewritten: lambda event: [event.args],
    e.ToolReturned: lambda event: [event.response],
    e.HookCompleted: lambda event: [event.verdict.rewrite],
}


def key_order(event: e.Event) -> list[list[str]] | None:
    """The keys of each object that has several. None if all of them are in alphabetical order."""
    if type(event) not in _FREE_VALUES:
        return None
    order = [list(each) for each in _objects(_FREE_VALUES[type(event)](event))]
    return order if any(keys != sorted(keys) for keys in order) else None


def restore_key_order(event: e.Event, order: list[list[str]]) -> None:
    """Raises ValueError if `order` is not that of these objects."""
    values = _FREE_VALUES[type(event)](event) if type(event) in _FREE_VALUES else ()
    for each, keys in zip(_objects(values), order, strict=True):
        if sorted(keys) != sorted(each):
            raise ValueError("key_order names other keys than the event has")
        for key in keys:
            each[key] = each.pop(key)


def _objects(values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Depth first and by sorted key, which is the same walk whatever order the keys are in."""
    for value in values:
        if isinstance(value, dict):
            if len(value) > 1:
                yield value
            yield from _objects([value[key] for key in sorted(value)])
        elif isinstance(value, list | tuple):
            yield from _objects(value)
