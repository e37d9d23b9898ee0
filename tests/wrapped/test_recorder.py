"""A wrapped hook behaves as it does alone, and leaves a record."""

import os
import shutil
import signal
import stat
import subprocess
import time
from base64 import b64decode

import orjson
import pytest

from turnflow.config import recorder
from turnflow.config.wrapper import install_recorder, unwrap_command, wrap_command
from turnflow.places import hook_run_folder, recorder_folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="hooks are wrapped only for sh, bash and zsh")

SHELLS = [path for name in ("bash", "dash", "zsh") if (path := shutil.which(name))]
STDIN = b'{"session_id":"thread-1","turn_id":"t","hook_event_name":"Stop","text":"\xc3\xa9"}'
GUARD = "cat; echo no >&2; exit 2"


@pytest.fixture(autouse=True)
def installed(scratch_home, tmp_path, monkeypatch):
    """No process lists the hooks in the background, as when turnflow's environment is gone."""
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", str(tmp_path / "gone"))
        install_recorder()


def start(command, shell=SHELLS[0], **options):
    """As Codex starts a hook."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([shell, "-c", command], start_new_session=True, **pipes, **options)


def run(command, shell=SHELLS[0], stdin=STDIN, **options):
    with start(command, shell, **options) as process:
        return *process.communicate(stdin, timeout=60), process.returncode


def records(thread="thread-1"):
    return [
        orjson.loads(line)
        for line in (hook_run_folder() / f"{thread}.jsonl").read_bytes().split(b"\n")
        if line
    ]


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    "command",
    [
        GUARD,
        r"printf 'a\0\377\r\n'; printf '\376' >&2",
        "kill -TERM $$",
        "kill -KILL $$",
        "exit 143",
        "no-such-program",
        "if then",
        "env | sort",
        "/usr/bin/env",
        'echo "$0" "$#" "$-" "$?" \'it\'"\'"\'s\' $(umask) "$PWD" # a comment',
        "echo one\necho $LINENO \\",
        "yes | head -n 1",
        "(sleep 0.05; echo late) & exit 3",
        "exec <&- >&-; echo closed >&2",
        "grep '^Sig[BI]' /proc/self/status; ls /proc/self/fd",
        "read -r pid _ _ _ group session _ </proc/$$/stat; echo $((pid == group)) $((pid == session))",
    ],
)
def test_the_hook_cannot_tell(shell, command):
    env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "PYTHONHOME": "/nowhere", "ODD": "a\n'b"}
    wrapped, alone = run(wrap_command(command), shell, env=env), run(command, shell, env=env)
    if command == "/usr/bin/env":
        wrapped, alone = (sorted(each[0].splitlines()) for each in (wrapped, alone))
    assert wrapped == alone
    assert [record["command"] for record in records()] == [command]
    assert unwrap_command(wrap_command(wrap_command(command))) == command


def test_a_record_holds_the_whole_run_and_is_private():
    before = time.time()
    run(wrap_command(r"cat >/dev/null; printf 'a\377'; echo no >&2; exit 2"), umask=0)
    [record] = records()
    assert record["stdin"].encode() == STDIN
    assert (b64decode(record["stdout"]["base64"]), record["stderr"]) == (b"a\xff", "no\n")
    assert (record["exit_code"], record["killed"]) == (2, False)
    assert before < record["start"] < record["end"] < time.time()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in hook_run_folder().iterdir()}
    assert (modes, stat.S_IMODE(hook_run_folder().stat().st_mode)) == ({0o600}, 0o700)


@pytest.mark.parametrize("command", ["cat", "true"])
def test_long_streams_pass_whole_and_are_kept_by_their_ends(command):
    stdin = STDIN[:-2] + b"x" * 3 * recorder.MAX_STREAM + b'END"}'
    assert run(wrap_command(command), stdin=stdin) == (stdin * (command == "cat"), b"", 0)
    [record] = records()
    assert record["stdin"].encode() == stdin[: 2**19] + stdin[-(2**19) :]
    assert (record["cut"]["stdin"], record["turn_id"]) == (len(stdin), "t")


def test_a_kill_reaches_the_hook_and_its_children_and_is_recorded():
    os.mkfifo("alive")
    with start(wrap_command("exec 3>alive; sleep 60 & echo so far; wait")) as process, open("alive") as alive:
        process.stdin.write(STDIN)
        process.stdin.close()
        assert process.stdout.readline() == b"so far\n"
        os.killpg(process.pid, signal.SIGKILL)
        assert (alive.read(), process.stdout.read()) == ("", b"")
    [record] = records()
    assert (record["killed"], record["exit_code"], record["stdout"]) == (True, None, "so far\n")


LATE_FRONT = """
front = os.getpid()
os.register_at_fork(after_in_parent=lambda: os.getpid() == front and time.sleep(0.3))
"""
"""On a busy machine, the hook can be at work before the process that forked it runs again."""


@pytest.mark.parametrize("addition", ["", LATE_FRONT], ids=["at once", "busy machine"])
def test_a_signal_that_can_be_caught_is_handed_on(addition):
    with (recorder_folder() / "turnflow_recorder.py").open("a") as program:
        program.write(addition)
    with start(
        wrap_command("trap 'echo caught; exit 7' TERM; echo ready; while :; do sleep 0.01; done")
    ) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGTERM)
        assert (process.communicate(STDIN)[0], process.returncode) == (b"caught\n", 7)


def test_a_child_that_let_go_of_the_streams_outlives_the_run():
    os.mkfifo("go")
    assert run(wrap_command("(read -r word <go; echo $word >go) </dev/null >/dev/null 2>&1 &"))[2] == 0
    with open("go", "w") as go:
        go.write("here\n")
    with open("go") as go:
        assert go.read() == "here\n"


def lose_python():
    launcher = recorder_folder() / "turnflow-record.sh"
    launcher.write_text(launcher.read_text().replace("/bin/python", "/bin/gone"))


def break_program():
    shutil.rmtree(recorder_folder() / "__pycache__")
    (recorder_folder() / "turnflow_recorder.py").write_text("def (")


def block_folder():
    hook_run_folder().rmdir()
    hook_run_folder().touch()


@pytest.mark.parametrize(
    "mishap",
    [
        lambda: shutil.rmtree(recorder_folder().parent),
        lose_python,
        break_program,
        block_folder,
        lambda: (hook_run_folder() / "thread-1.jsonl").symlink_to("/dev/full"),
    ],
    ids=["no recorder", "no Python", "broken recorder", "no folder", "full disk"],
)
def test_the_answer_counts_when_nothing_can_be_recorded(mishap):
    mishap()
    assert run(wrap_command(GUARD)) == (STDIN, b"no\n", 2)
    assert not (hook_run_folder() / "thread-1.jsonl").is_file()


@pytest.mark.parametrize("stdin", [b"", b"not JSON", b"[]", b'{"session_id":"../../out"}'])
def test_stdin_cannot_choose_where_a_record_goes(stdin):
    assert run(wrap_command("cat"), stdin=stdin) == (stdin, b"", 0)
    assert len(records("unknown")) == 1


def test_parallel_runs_keep_their_records_apart():
    processes = [start(wrap_command(f"yes {number} | head -c 200000")) for number in range(6)]
    for process in processes:
        process.communicate(STDIN)
    assert sorted(record["stdout"] for record in records()) == [f"{n}\n" * 100_000 for n in range(6)]


def test_a_full_file_is_set_aside_in_place_of_the_one_before():
    older, newer = (hook_run_folder() / f"thread-1{suffix}" for suffix in recorder.SUFFIXES)
    older.write_text("old")
    newer.touch()
    os.truncate(newer, recorder.MAX_PART - 1)
    run(wrap_command("true"))
    run(wrap_command("false"))
    assert older.stat().st_size > recorder.MAX_PART
    assert [record["command"] for record in records()] == ["false"]


def aged(name, days, size=0):
    path = hook_run_folder() / name
    path.touch()
    os.truncate(path, size)
    os.utime(path, (time.time() - days * 86_400,) * 2)
    return path


def test_the_old_and_the_oldest_beyond_the_limit_are_deleted():
    half = recorder.MAX_TOTAL // 2
    kept = {aged("new.jsonl", 1, half), aged("next.jsonl", 2, half), aged("notes.txt", 99)}
    aged("beyond.jsonl", 3, 1)
    recorder.prune(str(hook_run_folder()))
    assert set(hook_run_folder().iterdir()) == kept


def test_a_new_session_prunes():
    old, young = aged("old.jsonl", recorder.MAX_DAYS + 1), aged("young.jsonl", recorder.MAX_DAYS - 1)
    run(wrap_command("true"))
    deadline = time.monotonic() + 30
    while old.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (old.exists(), young.exists()) == (False, True)
