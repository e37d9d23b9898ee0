"""Events to JSON objects and back, through one strict `cattrs` converter."""

from collections.abc import Callable
from functools import cache
from types import NoneType
from typing import Any, TypeVar, cast, get_args

import cattrs
import orjson
from cattrs.literals import is_literal

from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.values import encodable, map_texts
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle.events import EVENT_TYPES, ArrivedLate, Event
from turnflow.log.key_order import key_order, restore_key_order

Json = dict[str, Any]
_E = TypeVar("_E", bound=Event)
_Hook = Callable[[Any, Any], Any]


class UnknownNameError(ValueError):
    """A type, a field or a word that this release does not know."""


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


@_converter.register_structure_hook
def _number(value: Any, _: Any) -> float:
    return value if type(value) is int else _exactly(value, float)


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
        if _exactly(value, str) not in words:
            raise UnknownNameError(f"the word {value!r:.80}")
        return words[value]

    return structure


def _hook_event(value: Any, _: Any) -> HookEvent:
    if _exactly(value, str) not in MOMENT_OF:
        raise UnknownNameError(f"the hook event {value!r:.80}")
    return str(value)


_converter.register_structure_hook_func(lambda kind: kind == HookEvent, _hook_event)
_converter.register_structure_hook_factory(is_literal, _literal_hook)
_converter.register_structure_hook_factory(lambda kind: NoneType in get_args(kind), _optional_hook)
_converter.register_structure_hook_factory(lambda kind: get_args(kind)[1:] == (...,), _tuple_hook)

# The one event that holds another keeps it as a tagged object.
_converter.register_unstructure_hook(
    ArrivedLate, lambda late: {"input": {"type": type(late.input).__name__, **to_fields(late.input)}}
)


@_converter.register_structure_hook
def _late_input(fields: Json, _: Any) -> ArrivedLate:
    if unknown := fields.keys() - {"input"}:
        raise UnknownNameError(f"the field {min(unknown)!r:.80}")
    return ArrivedLate(input=from_fields(fields["input"].pop("type"), fields["input"]))


def to_fields(event: Event) -> Json:
    """The event's fields, without those that have their default."""
    fields = _unstructure_hook(type(event).__name__)(event)
    if order := key_order(event):
        fields["key_order"] = order
    return fields


def from_fields(name: str, fields: Json) -> Event:
    """Raises ValueError if they make no event: an UnknownNameError, if a later release may know them."""
    if type(name) is str and name not in EVENT_TYPES:
        raise UnknownNameError(f"the event type {name!r:.80}")
    try:
        hook, kind = _structure_hook(name)
        order = fields.pop("key_order", None)
        event: Event = hook(fields, kind)
        if order is not None:
            restore_key_order(event, order)
        return event
    except UnknownNameError:
        raise
    except cattrs.ForbiddenExtraKeysError as error:
        raise UnknownNameError(f"the field {min(error.extra_fields)!r:.80}") from None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        problem = f"no {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"not a valid {name} event ({problem})") from None


def encode(event: Event) -> bytes:
    """The event's fields as JSON, with U+FFFD for each lone surrogate."""
    fields = _unstructure_hook(type(event).__name__)(event)
    try:
        return orjson.dumps(fields)
    except orjson.JSONEncodeError:
        return orjson.dumps(map_texts(fields, encodable))


def decode(kind: type[_E], fields: bytes) -> _E:
    return cast(_E, from_fields(kind.__name__, orjson.loads(fields)))


def as_logged(event: _E) -> _E:
    """The event as its replay will see it, so that a live run decides on the same values."""
    return decode(type(event), encode(event))


# Hooks are made on first use: a short command meets few of the event types.


@cache
def _unstructure_hook(name: str) -> Callable[[Event], Json]:
    return _converter.get_unstructure_hook(EVENT_TYPES[name])


@cache
def _structure_hook(name: str) -> tuple[_Hook, type[Event]]:
    return _converter.get_structure_hook(EVENT_TYPES[name]), EVENT_TYPES[name]
