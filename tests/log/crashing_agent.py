"""An agent whose log meets trouble at its nth write or fsync. As a script, the trouble is SIGKILL."""

import asyncio
import os
import signal
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from tests.support import ListModel, calls, hook_set
from turnflow import Session, ToolResult
from turnflow.log import writer


def note(path, text):
    with path.open("a") as file:
        print(text, file=file)


class Tools:
    def __init__(self, folder):
        self.folder = folder

    async def knows(self, call):
        return True

    async def run(self, call):
        note(self.folder / "ran", call.id)
        return ToolResult("worked")


async def converse(folder, *replies, resume=False):
    hooks = hook_set(("PostToolUse", "true"))
    options = {"tools": Tools(folder), "approval_policy": "never", "resume": resume, "state_folder": folder}
    session = Session(ListModel(*replies), hooks=hooks, cwd=folder, log=folder / "log.jsonl", **options)
    session.subscribe(lambda record: note(folder / "acknowledged", record.seq))
    async with session:
        await session.submit("go")
    return session


def play_with_trouble(folder, point, trouble):
    """Each write has two points: before it, and half way. Returns if the run has fewer points than that."""
    points = count(1)

    def reach():
        if next(points) == point:
            trouble()

    def write(descriptor, data):
        reach()
        half = os.write(descriptor, data[: len(data) // 2])
        reach()
        return half + os.write(descriptor, data[half:])

    def fsync(descriptor):
        reach()
        os.fsync(descriptor)
        note(folder / "synced", (folder / "log.jsonl").read_bytes().count(b"\n"))

    folder.mkdir()
    with patch.object(writer, "os", SimpleNamespace(**vars(os) | {"write": write, "fsync": fsync})):
        asyncio.run(converse(folder, calls(call_id="first"), calls(call_id="second"), "done"))


if __name__ == "__main__":
    for point in count(1):
        if (child := os.fork()) == 0:
            play_with_trouble(
                Path(sys.argv[1], str(point)), point, lambda: os.kill(os.getpid(), signal.SIGKILL)
            )
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
