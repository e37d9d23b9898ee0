"""Events to JSON objects and back, through one strict `cattrs` converter."""

import math
from collections.abc import Callable
from functools import cache
from types import NoneType
from typing import Any, get_args

import cattrs
import orjson
from cattrs.literals import is_literal

from turnflow.lifecycle.events import EVENT_TYPES, ArrivedLate, Event

Json = dict[str, Any]
_Hook = Callable[[Any, Any], Any]

_converter = cattrs.Converter(
    omit_if_default=True,
    forbid_extra_keys=True,
    detailed_validation=False,
    unstruct_collection_overrides={tuple: list},
)


def _exactly(value: Any, kind: type) -> Any:
    # cattrs would turn "false" into True and None into "None".
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


for _primitive in (str, int, bool):
    _converter.register_structure_hook(_primitive, _exactly)


# cattrs' own hooks for these three inspect the type again for each value.


def _optional_hook(kind: Any) -> _Hook:
    [member] = set(get_args(kind)) - {NoneType}
    hook = _converter.get_structure_hook(member)
    return lambda value, _: None if value is None else hook(value, member)


def _tuple_hook(kind: Any) -> _Hook:
    member = get_args(kind)[0]
    hook = _converter.get_structure_hook(member)
    return lambda values, _: tuple([hook(value, member) for value in _exactly(values, list)])


def _literal_hook(kind: Any) -> _Hook:
    words = {word: word for word in get_args(kind)}

    def structure(value: Any, _: Any) -> Any:
        if value not in words:
            raise ValueError(f"{value!r} is not one of {', '.join(words)}")
        return words[value]

    return structure


_converter.register_structure_hook_factory(is_literal, _literal_hook)
_converter.register_structure_hook_factory(lambda kind: NoneType in get_args(kind), _optional_hook)
_converter.register_structure_hook_factory(lambda kind: get_args(kind)[1:] == (...,), _tuple_hook)

# The one event that holds another keeps it as a tagged object.
_converter.register_unstructure_hook(
    ArrivedLate, lambda late: {"input": {"type": type(late.input).__name__, **to_fields(late.input)}}
)
_converter.register_structure_hook(
    ArrivedLate,
    lambda fields, _: ArrivedLate(input=from_fields(fields["input"].pop("type"), fields["input"])),
)


def to_fields(event: Event) -> Json:
    """The event's fields, without those that have their default."""
    return _unstructure_hook(type(event).__name__)(event)


def from_fields(name: str, fields: Json) -> Event:
    """Raises ValueError if they make no event."""
    try:
        hook, kind = _structure_hook(name)
        event: Event = hook(fields, kind)
        return event
    except Exception as error:  # a field of the wrong shape can fail in many ways
        problem = f"no {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"not a valid {name} event ({problem})") from None


def as_logged(event: Event) -> Event:
    """The event as its replay will see it, so that a live run decides on the same values."""
    fields = to_fields(event)
    try:
        text = orjson.dumps(fields)
    except orjson.JSONEncodeError:
        text = orjson.dumps(_representable(fields))
    return from_fields(type(event).__name__, orjson.loads(text))


def _representable(value: Any) -> Any:
    """JSON, as orjson writes it, has no lone surrogates, no huge integers and only string keys."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_representable(str(key)): _representable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_representable(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return float(value) if value.bit_length() < 1024 else math.inf
    return value


# Hooks are made on first use: a short command meets few of the event types.


@cache
def _unstructure_hook(name: str) -> Callable[[Event], Json]:
    return _converter.get_unstructure_hook(EVENT_TYPES[name])


@cache
def _structure_hook(name: str) -> tuple[_Hook, type[Event]]:
    return _converter.get_structure_hook(EVENT_TYPES[name]), EVENT_TYPES[name]
