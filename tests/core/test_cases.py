"""Each file in cases/ is a conversation with the core: an input after `>`, and then the batch it must give.

To add a case, write its comment and inputs, run `TURNFLOW_REWRITE=1 pytest tests/core`, and read the diff.
"""

import json
import os
from pathlib import Path

import attrs
import pytest

from turnflow.errors import IllegalMoveError
from turnflow.hosts import new_state
from turnflow.lifecycle.step import step
from turnflow.log.codec import from_fields, to_fields

CASES = sorted(Path(__file__).with_name("cases").glob("*.txt"))
SHOWN_OF_WORK = ("run", "request", "purpose", "delay_seconds", "approver", "seconds")


def batch_lines(state, input):
    first = state.seq + 1
    try:
        batch = step(state, input)
    except IllegalMoveError as error:
        yield f"refused: {error}"
        return
    for seq, event in enumerate(batch.events, first):
        if event is not input:
            yield f"{seq} {type(event).__name__} {json.dumps(to_fields(event))}".removesuffix(" {}")
    if batch.points:
        yield "points " + " ".join(point.moment.name for point in batch.points)
    if batch.must_sync:
        yield "sync"
    for work in batch.start:
        fields = {name: value for name, value in attrs.asdict(work).items() if name in SHOWN_OF_WORK}
        yield f"start {work.id} {type(work).__name__} {json.dumps(fields)}".removesuffix(" {}")
    yield from (f"cancel {work_id}" for work_id in batch.cancel)


def conversation(text):
    state = new_state()
    for line in text.splitlines():
        if line.startswith("#"):
            yield line
        elif line.startswith(">"):
            name, _, fields = line.removeprefix("> ").partition(" ")
            yield from ("", line)
            yield from (
                f"  {said}" for said in batch_lines(state, from_fields(name, json.loads(fields or "{}")))
            )


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    found = "".join(f"{line}\n" for line in conversation(path.read_text()))
    if os.environ.get("TURNFLOW_REWRITE"):
        path.write_text(found)
    assert found == path.read_text()
