"""The command as a user runs it, around a fake Codex."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.record.streams import connections, load
from turnflow import InputError, places, replay, why
from turnflow.runtime.record.children import passing_signals
from turnflow.runtime.record.command import CodexCommand


@pytest.fixture
def start(tmp_path):
    fake = tmp_path / "codex"
    fake.write_text(f"#!{sys.executable}\n" + Path(__file__).with_name("fake_codex.py").read_text())
    fake.chmod(0o755)
    started = []

    def start(*words, options=(), preexec_fn=None, **variables):
        command = [sys.executable, "-m", "turnflow", "record", *options, "--", fake, *words]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {**os.environ, **{f"FAKE_{name.upper()}": str(value) for name, value in variables.items()}}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, preexec_fn=preexec_fn, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def noted(tmp_path):
    def noted(name):
        deadline = time.monotonic() + 60
        while not (path := tmp_path / f"{name}.json").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return json.loads(path.read_text())

    return noted


def first_connection(name, tmp_path):
    rows = connections(load(name))[0]
    (tmp_path / "stream").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def converse(proxy, rows):
    for row in rows:
        line = json.dumps(row["msg"]).encode() + b"\n"
        if row["dir"] == "send":
            proxy.stdin.write(line)
            proxy.stdin.flush()
        else:
            assert proxy.stdout.readline() == line
    rest, said = proxy.communicate(timeout=60)
    assert (rest, proxy.returncode) == (b"", 0)
    return said.decode()


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def test_the_proxy_logs_each_thread_privately_and_says_where(start, tmp_path):
    rows = first_connection("proxy", tmp_path)
    said = converse(start("app-server", stream="stream"), rows)
    logs = list(places.log_folder().iterdir())
    assert len(logs) == 2
    for log in logs:
        assert str(log) in said
        assert log.stat().st_mode & 0o777 == 0o600
        assert replay(log).ok
    assert "the server's own words" in said


def test_any_bytes_pass_unchanged_and_so_does_the_status(start):
    data = (
        b"not json\r\n\n\xff\xfe\0\n" + b'"%b"\n' % (b"x" * 20_000_000) + random.Random(1).randbytes(99_999)
    )
    proxy = start("app-server", status=7)
    assert proxy.communicate(data, timeout=60)[0] == data
    assert proxy.returncode == 7
    assert not places.log_folder().exists()


def test_a_folder_that_cannot_be_made_leaves_the_session_alone(start, tmp_path):
    rows = first_connection("proxy", tmp_path)
    said = converse(start("app-server", options=("--log-folder", "codex/logs"), stream="stream"), rows)
    assert "is not a folder" in said
    assert "recorded" not in said


def test_a_log_that_fills_its_disk_stays_readable_and_the_session_goes_on(start, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    rows = first_connection("proxy", tmp_path)
    proxy = start("app-server", options=("--log-folder", "logs"), preexec_fn=limit, stream="stream")
    assert converse(proxy, rows).count("cannot write the log") == 1
    replays = [replay(log) for log in (tmp_path / "logs").iterdir()]
    assert sorted((each.ok, each.unfinished) for each in replays) == [(True, False), (True, True)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_server_and_we_die_as_it_did(start, noted, number):
    proxy = start("app-server")
    proxy.stdin.write(b"ready\n")
    proxy.stdin.flush()
    assert proxy.stdout.readline() == b"ready\n"
    proxy.send_signal(number)
    assert proxy.wait(60) == -number
    assert is_gone(noted("server")["pid"])


def test_a_signal_that_comes_while_codex_starts_is_kept_for_it():
    with passing_signals() as pass_to, subprocess.Popen(["sleep", "60"]) as process:
        signal.raise_signal(signal.SIGTERM)
        pass_to(process)
    assert process.returncode == -signal.SIGTERM


def test_codex_inherits_that_a_signal_is_ignored(tmp_path):
    command = ["nohup", sys.executable, "-m", "turnflow", "record", "--", "sh", "login"]
    (tmp_path / "login").write_text("kill -HUP $$; echo alive")
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60).stdout == b"alive\n"


def test_the_proxy_ends_with_its_server_though_stdin_is_open(start):
    assert start("app-server", crash=1).wait(60) == 3


def test_the_ui_is_bridged_and_leaves_nothing_behind(start, noted, tmp_path):
    first_connection("terminal-ui", tmp_path)
    process = start("-m", "app-server", "-c", "a=1", "--enable=b", "a prompt", stream="stream", status=5)
    printed, said = process.communicate(timeout=60)
    assert (printed, process.returncode) == (b"", 5)
    ui, server = noted("ui"), noted("server")
    assert server["argv"] == ["app-server", "-c", "a=1", "--enable", "b"]
    assert ui["argv"][2:] == ["-m", "app-server", "-c", "a=1", "--enable=b", "a prompt"]
    assert ui["mode"] == 0o700
    assert not Path(ui["argv"][1].removeprefix("unix://")).parent.exists()
    assert is_gone(server["pid"])
    assert sorted(replay(log).turns for log in places.log_folder().iterdir()) == [1, 3]
    assert b"turnflow record -- codex resume" in said


def test_a_frame_of_any_size_is_one_line_and_a_signal_ends_both(start, noted, tmp_path):
    (tmp_path / "frame").write_text('{\n"text": "' + "x" * 20_000_000 + '"}')
    process = start(frame="frame", wait=1)
    socket = Path(noted("ui")["argv"][1].removeprefix("unix://"))
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    assert json.loads((tmp_path / "echo").read_text()) == {"text": "x" * 20_000_000}
    assert is_gone(noted("server")["pid"])
    assert not socket.parent.exists()
    assert b"the server's own words" not in process.stderr.read()


def test_a_server_that_fails_behind_the_ui_is_quoted(start):
    said = start(frame="codex", crash=1).communicate(timeout=60)[1]
    assert b"app-server ended with status 3: the server's own words" in said


def test_the_cap_interrupts_the_turn_unseen_by_the_client(start, tmp_path):
    rows = first_connection("proxy", tmp_path)
    blocks = [
        at
        for at, row in enumerate(rows)
        if '"item/completed"' in (text := json.dumps(row)) and "hookPrompt" in text
    ]
    seen, turn = (
        rows[: blocks[1] + 1],
        {key: rows[blocks[1]]["msg"]["params"][key] for key in ("threadId", "turnId")},
    )
    ended = {"threadId": turn["threadId"], "turn": {"id": turn["turnId"], "status": "interrupted"}}
    ending = {"dir": "recv", "msg": {"method": "turn/completed", "params": ended}}
    unseen = [
        {"dir": "send", "msg": {"id": "turnflow-stop-cap-1", "method": "turn/interrupt", "params": turn}},
        {"dir": "recv", "msg": {"id": "turnflow-stop-cap-1", "result": {}}},
    ]
    (tmp_path / "stream").write_text("".join(json.dumps(row) + "\n" for row in (*seen, *unseen, ending)))
    proxy = start("app-server", options=("--max-stop-continuations", "1"), stream="stream")
    assert "interrupted 1 turn at --max-stop-continuations" in converse(proxy, [*seen, ending])
    [log] = places.log_folder().iterdir()
    assert (why(log).turns[0].end.by, replay(log).ok) == ("cap", True)


def test_a_subcommand_without_turns_runs_as_it_would_without_us(start, noted):
    process = start("login", "status", status=4)
    assert process.communicate(b"input", timeout=60) == (b"input", b"the server's own words\n")
    assert (process.returncode, noted("server")["argv"]) == (4, ["login", "status"])


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        *((line, True) for line in ("--version", "-p work mcp list", "exec --help", "help app-server")),
        *((line, True) for line in ("app-server generate-ts --out x", "later-command status")),
        *((line, False) for line in ("", "hello", "-m login", "-- login", "resume id go", "-i a b go")),
    ],
)
def test_only_what_runs_no_turn_is_passed_through(line, passes):
    assert CodexCommand.parse(["env", "codex", *line.split()]).runs_no_turn is passes


def test_codex_exec_is_pointed_to_the_wrapper():
    with pytest.raises(InputError, match="turnflow hooks wrap"):
        CodexCommand.parse(["env", "codex", "exec", "hi"])


def test_a_missing_codex_is_a_usage_error(cli):
    done = cli("record", "--", "./codex")
    assert (done.returncode, done.stdout) == (2, "")
    assert "./codex: no such program" in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "--worktree",
        "--add-dir=x",
        "resume -pwork",
        "--remote unix://",
        "-c a=1 exec hi",
        "exec app-server",
        "app-server --listen off",
    ],
)
def test_what_cannot_be_recorded_is_refused(line):
    with pytest.raises(InputError, match="cannot be recorded"):
        CodexCommand.parse(["env", "codex", *line.split()])


@pytest.mark.parametrize(
    ("line", "server"),
    [
        ("env A=/x/codex @openai/codex resume -cx=1", "env A=/x/codex @openai/codex app-server -c x=1"),
        ("env codex -- --worktree exec", "env codex app-server"),
        ("env codex -c a=1 app-server --listen stdio://", "env codex -c a=1 app-server --listen stdio://"),
        ("env wrapper app-server", "env wrapper app-server"),
    ],
)
def test_the_server_keeps_the_launcher_and_the_config(line, server):
    assert CodexCommand.parse(line.split()).server() == server.split()
