"""Redacts one of our logs. The types of the events' fields say what is structure, so a new field is safe."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import cache
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import attrs

from turnflow.analysis.redact.excerpt import Excerpt
from turnflow.analysis.redact.values import ValueRedactor
from turnflow.analysis.redact.vocabulary import PAYLOAD, FieldKind
from turnflow.hooks.event_rules import HookEvent
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.log.codec import to_fields
from turnflow.log.line import FIRST_CHECKSUM, FORMAT_VERSION, encode_body, seal

# These are plain strings, which stay only if the allow-list knows the very word.
_STRING_KINDS: Mapping[str, FieldKind] = {
    "name": "tool",
    "tool": "tool",
    "model": "model",
    "version": "version",
    "source": "word",
    "tier": "word",
}
_HOLDING_A_SEQ = ("seq", "run", "group", "input", "grace_of")


class _FieldType(NamedTuple):
    name: str
    words: frozenset[str]
    """The strings that its type lists."""
    is_free: bool
    """It holds JSON that is not ours."""


def redacted_log(
    batches: Iterable[list[e.Record]], redactor: ValueRedactor, excerpt: Excerpt
) -> Iterator[bytes]:
    events, checksum = _EventRedactor(redactor), FIRST_CHECKSUM
    for batch in batches:
        first, last = batch[0], batch[-1]
        if first.line > excerpt.last:
            return
        if last.line < excerpt.first and first.seq > 1 and not first.line <= excerpt.opening <= last.line:
            events.leave_out(first.seq, last.seq)
            continue
        for record in batch:
            event = events.redact(record.event)
            if isinstance(event, e.LogStarted):
                event = attrs.evolve(event, format=FORMAT_VERSION, redacted=True)
            seq, time = events.renumbered(record.seq), redactor.value(record.time, {}, "time")
            cause = events.renumbered(record.cause) if type(record.cause) is int else None
            body = encode_body(seq, type(event).__name__, time, cause, to_fields(event), record is last)
            end, checksum = seal(body, checksum)
            yield body + end


class _EventRedactor:
    def __init__(self, redactor: ValueRedactor) -> None:
        self._redactor = redactor
        self._left_out: list[range] = []

    def leave_out(self, first: int, last: int) -> None:
        if self._left_out and self._left_out[-1].stop == first:
            first = self._left_out.pop().start
        self._left_out.append(range(first, last + 1))

    def renumbered(self, seq: int) -> int:
        """An event that was left out gets the number of the last one before it."""
        return seq - sum(len(range(gap.start, min(gap.stop, seq + 1))) for gap in self._left_out)

    def redact(self, value: Any) -> Any:
        """An event, or a value of ours that one holds."""
        if isinstance(value, e.ModelResponded):
            # Nothing reads them, and the allow-list knows nothing of a provider's keys.
            value = attrs.evolve(value, provider_items=())
        kind: type = type(value)
        fields = {each.name: self._field(getattr(value, each.name), each) for each in _field_types(kind)}
        if getattr(value, "name", None) == "exec" and type(getattr(value, "args", None)) is str:
            fields["args"] = self._redactor.script(value.args)
        return kind(**fields)

    def _field(self, value: Any, field: _FieldType) -> Any:
        if value is None or isinstance(value, bool | Enum):
            return value
        if attrs.has(type(value)):
            return self.redact(value)
        if type(value) is tuple:
            return tuple(self._field(item, field) for item in value)
        if field.is_free or not isinstance(value, str | int | float):
            return self._redactor.value(value, PAYLOAD)
        if isinstance(value, str):
            kind = _STRING_KINDS.get(field.name, "text")
            return value if value in field.words else self._redactor.string(value, kind)
        return self.renumbered(int(value)) if field.name in _HOLDING_A_SEQ else value


@cache
def _field_types(kind: type) -> list[_FieldType]:
    hints, found = get_type_hints(kind, include_extras=True), []
    for field in attrs.fields(kind):
        parts = list(_parts_of(hints[field.name]))
        words = {word for part in parts if get_origin(part) is Literal for word in get_args(part)}
        words |= MOMENT_OF.keys() if HookEvent in parts else set()
        found.append(_FieldType(field.name, frozenset(words), Any in parts or object in parts))
    return found


def _parts_of(hint: Any) -> Iterator[Any]:
    yield hint
    for member in get_args(hint):
        yield from _parts_of(member)
