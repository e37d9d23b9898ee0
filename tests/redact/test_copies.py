import asyncio
import io
import json
import re
import shutil

import pytest

import turnflow
from tests.record import streams
from tests.redact.test_no_leaks import FOREIGN, LOGS
from tests.sources.rows import records
from tests.support import ROOT, ListModel, hook_set
from tests.why.stories import Rollout, recorded
from turnflow import InputError, redact, replay, why
from turnflow.analysis.redact import RedactionError

STOP_LOOP = recorded("stop-loop")


def story(path):
    """More than `redact` checks by itself: each event at its line, and whether a looping hook is broken."""
    events = [(record.line, type(record.event), record.inferred) for record in records(path)]
    return events, [(loop.kind, loop.runaway_line, loop.is_broken) for loop in why(path).runaways]


def test_every_recorded_file_keeps_each_event(tmp_path):
    for number, path in enumerate(FOREIGN):
        copy = redact(path, tmp_path / f"{number}.jsonl").output
        assert story(copy) == story(path), path
        assert b"/home/user" not in copy.read_bytes()


def test_a_redacted_log_is_marked_and_holds_its_invariants(tmp_path):
    for name in streams.NAMES:
        streams.play(streams.load(name), tmp_path / "recorded")
    for number, path in enumerate((*LOGS, *sorted((tmp_path / "recorded").rglob("*.jsonl")))):
        copy = redact(path, tmp_path / f"{number}.jsonl").output
        before, after = replay(path), replay(copy)
        assert story(copy) == story(path), path
        assert after.ok and after.is_redacted and not after.decided and not before.is_redacted
        assert after.invariants == before.invariants


def test_replay_says_what_it_checked_and_no_session_resumes_the_copy(cli, tmp_path):
    copy = redact(LOGS[0], tmp_path / "copy.jsonl").output
    done = cli("replay", copy, "--quiet")
    assert done.returncode == 0 and "It is redacted, so nothing was decided again" in done.stdout

    async def resume():
        async with turnflow.Session(model=ListModel(), hooks=hook_set(), log=copy, resume=True):
            pass

    with pytest.raises(InputError, match="is redacted"):
        asyncio.run(resume())


def test_a_loop_of_calls_that_differ_in_a_number_is_still_a_runaway(tmp_path):
    rollout = Rollout().turn()
    for number in range(15):
        rollout.call(f"git log --skip {number * 7} | grep treasure", output="nothing")
    original = rollout.say().end().save(tmp_path / "rollout.jsonl")
    redaction = redact(original, tmp_path / "copy.jsonl")
    assert redaction.keeps_shapes and b"treasure" not in redaction.output.read_bytes()
    assert [loop.kind for loop in why(redaction.output).runaways] == ["call_loop"]
    assert not redact(STOP_LOOP, io.BytesIO()).keeps_shapes


def test_a_hook_that_could_not_start_still_looks_so(tmp_path):
    reason = "python3: can&apos;t open file &apos;/home/ann/check.py&apos;"
    original = Rollout().turn().stop_loop(6, reason).end().save(tmp_path / "rollout.jsonl")
    [loop] = why(redact(original, tmp_path / "copy.jsonl").output).runaways
    assert loop.is_broken and "check.py" not in loop.text and loop.hook.startswith("stop:0:")


@pytest.mark.parametrize(
    ("path", "kept", "gone"),
    [
        (ROOT / "rollouts/examples/stop-cap/log.jsonl", ["sh always-block.sh", "Tests are failing."], []),
        (recorded("stop-two-hooks", "claude-2.1.358"), ["/home/user/hooks/hook.sh"], ["/home/user/project"]),
    ],
)
def test_hooks_are_kept_only_if_asked(path, kept, gone):
    plain, with_hooks = io.BytesIO(), io.BytesIO()
    redact(path, plain)
    redact(path, with_hooks, keep_hooks=True)
    for text in kept:
        assert text.encode() in with_hooks.getvalue() and text.encode() not in plain.getvalue()
    for text in (*gone, "hooks.json", why(path).turns[0].prompt):
        assert text.encode() not in with_hooks.getvalue()


def test_a_kept_reason_does_not_keep_the_command_that_it_blocked(tmp_path):
    original = Rollout().turn().blocked("rm treasure", "No deleting").say().end().save(tmp_path / "r.jsonl")
    copy = redact(original, tmp_path / "copy.jsonl", keep_hooks=True).output.read_bytes()
    assert b"hook: No deleting. Command: " in copy and b"treasure" not in copy


def three_turn_log(folder):
    steps = [{"prompt": "go", "model": [{"say": "one"}, {"say": "two"}]}] * 3
    stop = """grep -q '"stop_hook_active":true' || { echo Again. >&2; exit 2; }"""
    return turnflow.run({"steps": steps}, hooks=hook_set(("Stop", stop)), cwd=folder).log


@pytest.mark.parametrize("kind", ["codex", "claude", "log"])
def test_one_turn_comes_alone(kind, tmp_path):
    path = {
        "codex": lambda: recorded("multi-turn-tools", "codex-0.144.5"),
        "claude": lambda: recorded("tools-multi-turn", "claude-2.1.358"),
        "log": lambda: three_turn_log(tmp_path),
    }[kind]()
    for turn in why(path).turns:
        copy = redact(path, tmp_path / f"{turn.number}.jsonl", turn=turn.number).output
        [alone] = why(copy).turns
        assert (alone.model_steps, alone.tokens, alone.status) == (turn.model_steps, turn.tokens, turn.status)
        assert replay(copy).ok
    with pytest.raises(InputError, match="there is no turn 9"):
        redact(path, io.BytesIO(), turn=9)


def test_a_turn_that_cannot_stand_alone_comes_with_those_before_it(cli):
    done = cli("redact", recorded("resume", "codex-stream-0.177.4"), "--turn", 2, "-o", "copy.jsonl")
    assert done.returncode == 0 and "turns 1 to 2, as turn 2 cannot be read without" in done.stdout


def test_counts_that_were_saved_as_text_still_count(tmp_path):
    original = tmp_path / "rollout.jsonl"
    original.write_text(re.sub(r'(_tokens":)(\d+)', r'\1"\2"', STOP_LOOP.read_text(encoding="utf-8")))
    assert why(redact(original, tmp_path / "copy.jsonl").output).tokens == why(STOP_LOOP).tokens > 0


def test_nothing_is_written_if_the_story_would_change(tmp_path, monkeypatch):
    monkeypatch.setattr("turnflow.analysis.redact.texts.cuts_in", lambda text: [])
    with pytest.raises(RedactionError, match=r"other .*causes.* nothing was written"):
        redact(recorded("stop-block-once", "claude-2.1.358"), tmp_path / "copy.jsonl")
    assert not list(tmp_path.iterdir())


def test_the_copy_is_private_and_replaces_nothing(cli, tmp_path):
    original = shutil.copy(STOP_LOOP, tmp_path / "rollout.jsonl")
    done = cli("redact", original, "-o", "copy.jsonl")
    assert done.returncode == 0 and "What is left:" in done.stdout
    assert (tmp_path / "copy.jsonl").stat().st_mode & 0o777 == 0o600
    (tmp_path / "link").symlink_to("nowhere")
    for taken in (original, "copy.jsonl", "link"):
        done = cli("redact", original, "-o", taken)
        assert done.returncode == 2 and "it exists already" in done.stderr
    assert original.read_bytes() == STOP_LOOP.read_bytes()
    done = cli("redact", original, "-o", "no/folder.jsonl")
    assert done.returncode == 2 and "no/folder.jsonl: cannot be written" in done.stderr


def test_it_takes_stdin_or_an_id_and_can_write_to_stdout(cli, scratch_home):
    resaved = "\ufeff" + STOP_LOOP.read_text(encoding="utf-8").replace("\n", "\r\n")
    done = cli("redact", "-", "-o", "-", input=resaved)
    assert "Wrote a redacted Codex rollout" in done.stderr
    assert json.loads(done.stdout.partition("\n")[0])["type"] == "session_meta"
    (folder := scratch_home / ".codex/sessions").mkdir(parents=True)
    shutil.copy(STOP_LOOP, folder)
    done = cli("redact", why(STOP_LOOP).opening.session_id[:8], "-o", "copy.jsonl", "--json")
    assert json.loads(done.stdout)["file"] == str(folder / STOP_LOOP.name)
