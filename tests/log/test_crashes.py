"""Whatever happens to a write, nothing acknowledged is lost and no tool runs twice."""

import asyncio
import errno
import os
import subprocess
import sys
from itertools import count

from tests.log.crashing_agent import converse, play_with_trouble
from tests.support import ROOT, of_type
from turnflow import LogWriteError, events, replay
from turnflow.log.reader import LogReader


def noted(path):
    return path.read_text().split() if path.exists() else []


def records_of(folder):
    with open(folder / "log.jsonl", "rb") as lines:
        return list(LogReader("log", lines))


def check_and_resume(folder):
    """Returns the calls whose outcome the crash left unknown."""
    before, ran = records_of(folder), noted(folder / "ran")
    assert len(noted(folder / "acknowledged")) <= len(before)
    on_disk = max(map(int, noted(folder / "synced")), default=0)
    assert set(ran) <= {start.call for start in of_type(before[:on_disk], events.ToolStarted)}

    asyncio.run(converse(folder, "resumed", resume=True))

    after = records_of(folder)
    assert after[: len(before)] == before and replay(folder / "log.jsonl").ok
    assert noted(folder / "ran") == ran and len(set(ran)) == len(ran)
    unknown = {end.call for end in of_type(after, events.ToolAborted) if end.outcome_unknown}
    assert set(ran) - {end.call for end in of_type(before, events.ToolFinished)} <= unknown
    return unknown


def test_each_write_and_fsync_fails_in_turn(tmp_path):
    def disk_full():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    unknown = set()
    for point in count(1):
        folder = tmp_path / str(point)
        try:
            play_with_trouble(folder, point, disk_full)
        except LogWriteError as error:
            assert str(error) == f"{folder}/log.jsonl: cannot write the log: No space left on device"
            unknown |= check_and_resume(folder)
        else:
            break
    assert unknown == {"first", "second"} and noted(folder / "ran") == ["first", "second"]
    # The run that met no trouble synced the end of its turn.
    [end] = [record.seq for record in records_of(folder) if isinstance(record.event, events.TurnEnded)]
    assert str(end) in noted(folder / "synced")


def test_sigkill_at_each_write_and_fsync(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "tests.log.crashing_agent", tmp_path], cwd=ROOT, check=True, timeout=200
    )
    folders = list(tmp_path.iterdir())
    assert set().union(*map(check_and_resume, folders)) == {"first", "second"}
    assert len(folders) > 30
