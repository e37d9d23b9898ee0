"""Stands in for Codex. As `app-server` it plays the server's half of a stream; as the UI, the client's.

Without FAKE_STREAM the server echoes its input, and the UI sends the bytes of FAKE_FRAME.
"""

import json
import os
import sys
import time
from pathlib import Path


def note(name, value):
    Path(f"{name}.part").write_text(json.dumps(value))
    os.rename(f"{name}.part", f"{name}.json")


def play(side, send, receive):
    for line in Path(os.environ["FAKE_STREAM"]).read_bytes().splitlines():
        row = json.loads(line)
        if row["dir"] == side:
            send(json.dumps(row["msg"]))
        else:
            assert json.loads(receive()) == row["msg"]


def server():
    note("server", {"argv": sys.argv[1:], "pid": os.getpid()})
    print("the server's own words", file=sys.stderr)
    if "FAKE_CRASH" in os.environ:
        sys.exit(3)
    if "FAKE_STREAM" in os.environ:
        play("recv", lambda text: print(text, flush=True), sys.stdin.buffer.readline)
    while chunk := sys.stdin.buffer.read1():
        sys.stdout.buffer.write(chunk)
        sys.stdout.flush()


def ui():
    from websockets.sync.client import unix_connect

    socket = Path(sys.argv[2].removeprefix("unix://"))
    with unix_connect(str(socket), max_size=None) as connection:
        if "FAKE_STREAM" in os.environ:
            play("send", connection.send, connection.recv)
        else:
            connection.send(Path(os.environ["FAKE_FRAME"]).read_text())
            Path("echo").write_text(connection.recv())
        note("ui", {"argv": sys.argv[1:], "mode": socket.parent.stat().st_mode & 0o777})
        if "FAKE_WAIT" in os.environ:
            time.sleep(60)


ui() if sys.argv[1] == "--remote" else server()
sys.exit(int(os.environ.get("FAKE_STATUS", 0)))
