"""Our own logs, opened like any session."""

import pytest

from tests.sources.rows import problems, records
from turnflow.errors import LogDamagedError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import SessionPhase
from turnflow.log.line import FORMAT_VERSION
from turnflow.log.writer import LogWriter
from turnflow.sources import open_session

EVENTS = [e.LogStarted(format=FORMAT_VERSION, rules=1, origin="scenario"), e.SessionOpened(session_id="s")]


@pytest.fixture
def log(tmp_path):
    writer = LogWriter.create(tmp_path / "log")
    for event in EVENTS:
        writer.append([event])
    writer.close()
    return writer.path


def test_log(log):
    with open_session(log) as session:
        assert (session.program, session.origin) == ("turnflow", "scenario")
        assert [record.event for record in session] == EVENTS
        assert (session.state.phase, session.log.seq, session.problems) == (SessionPhase.OPEN, 2, [])


def test_torn_tail_and_saving_again_are_problems(log):
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n") + b'{"seq":3,')
    assert [number for number, _ in problems(log)] == [1, 3]


def test_damaged_first_line_is_damage_to_a_log(log):
    log.write_bytes(log.read_bytes()[5:])
    with pytest.raises(LogDamagedError, match="log:1:"):
        records(log)
