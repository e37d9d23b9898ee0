"""Plays a captured stream into the recorder, with no process involved."""

import json
from pathlib import Path

import orjson

from turnflow.runtime.record.recorder import Recorder
from turnflow.sources import open_session

DATA = Path(__file__).parent / "streams"
NAMES = sorted(path.stem for path in DATA.glob("*.jsonl"))


def load(name):
    """Rows of `dir` (`send` is from the client) and `msg`."""
    return [json.loads(line) for line in (DATA / f"{name}.jsonl").read_bytes().splitlines()]


def connections(rows):
    found = []
    for row in rows:
        if not found or (isinstance(row["msg"], dict) and row["msg"].get("method") == "initialize"):
            found.append([])
        found[-1].append(row)
    return found


def play(rows, folder):
    """A `msg` that is bytes goes in as it is."""
    recorder = Recorder(folder)
    for connection in connections(rows):
        with recorder.connection() as tap:
            for row in connection:
                line = row["msg"] if isinstance(row["msg"], bytes) else orjson.dumps(row["msg"])
                (tap.from_client if row["dir"] == "send" else tap.from_server)(line + b"\n")
    return recorder


def events_in(path, *kinds):
    with open_session(path) as session:
        return [record.event for record in session if not kinds or isinstance(record.event, kinds)]
