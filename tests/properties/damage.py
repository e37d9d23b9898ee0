"""Damages real documents in small ways. Wholly random input would never get past the first check."""

from copy import deepcopy

from hypothesis import strategies as st

from turnflow.testing.strategies import json_values

DELETED = object()
_WRONG = (
    None,
    True,
    0,
    -1,
    1.5,
    2**63,
    "",
    "x",
    "{",
    [],
    [None],
    [[]],
    ["x"],
    [{}],
    {},
    {"type": []},
    DELETED,
)

places = st.integers(0, 2**16)
changes = st.lists(
    st.tuples(places, st.sampled_from(_WRONG) | json_values()),
    min_size=1,
    max_size=4,
)


def slots(value):
    """Each container within `value`, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def changed(document, wanted):
    """A copy in which some values, at any depth, are replaced or deleted."""
    document = deepcopy(document)
    for place, value in wanted:
        if found := list(slots(document)):
            container, key = found[place % len(found)]
            if value is DELETED:
                del container[key]
            else:
                container[key] = deepcopy(value)
    return document
