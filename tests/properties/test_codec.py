import io

import attrs
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.properties.seeded import SEEDED
from turnflow.lifecycle import events as e
from turnflow.log.codec import as_logged, to_fields
from turnflow.log.line import FIRST_CHECKSUM, FORMAT_VERSION, encode_body, seal
from turnflow.log.reader import LogReader
from turnflow.testing.strategies import events

FIRST = e.LogStarted(format=FORMAT_VERSION, rules=1, origin="agent")


def exactly(event):
    """Unlike `==`, this tells 1 from True and from 1.0, and one order of keys from another."""
    return orjson.dumps(attrs.asdict(event))


def through_a_log(event):
    checksum, data = FIRST_CHECKSUM, b""
    for seq, each in enumerate([FIRST, event], 1):
        body = encode_body(seq, type(each).__name__, "2000-01-01T00:00:00Z", None, to_fields(each), True)
        end, checksum = seal(body, checksum)
        data += body + end
    assert data.count(b"\n") == 2
    return list(LogReader("log", io.BytesIO(data)))[1].event


@pytest.mark.parametrize("kind", e.EVENT_TYPES.values(), ids=e.EVENT_TYPES)
@settings(SEEDED, max_examples=15)
@given(data=st.data())
def test_an_event_survives_the_log(kind, data):
    event = data.draw(events(kind))
    assert through_a_log(event) == as_logged(event) == event
    assert exactly(through_a_log(event)) == exactly(event)


unwritable = st.text(st.characters() | st.characters(categories=["Cs"]))
awkward_values = st.recursive(
    unwritable,
    lambda values: st.lists(values, max_size=2) | st.dictionaries(unwritable, values, max_size=2),
    max_leaves=4,
)


@settings(SEEDED, max_examples=150)
@given(unwritable, awkward_values)
def test_a_live_run_and_its_replay_agree_on_text_that_utf8_cannot_hold(text, value):
    live = as_logged(e.ToolReturned(call="call", output=text, response=value))

    assert exactly(through_a_log(live)) == exactly(live)
    if not any("\ud800" <= char <= "\udfff" for char in text):
        assert attrs.evolve(live, response=None) == e.ToolReturned(call="call", output=text)
