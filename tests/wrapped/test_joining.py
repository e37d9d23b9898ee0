"""The runs that the recorder kept, joined to rollouts of real Codex."""

import json
import os
import subprocess
from collections import Counter
from itertools import count

import pytest

import turnflow
from tests.index.asking import answer, insist_on_snapshots, mark_densely, skipped_bytes
from tests.support import write_json
from tests.wrapped.kept import BLOCK, RECORDINGS, case_of, edit_roster, edit_runs, with_runs
from turnflow.analysis.replay import Replay
from turnflow.analysis.report import Budget, outline
from turnflow.config.roster import save_roster
from turnflow.config.wrapping import wrap_hooks
from turnflow.lifecycle import events as e
from turnflow.places import codex_home, hook_run_folder
from turnflow.sources import open_session


@pytest.fixture
def mixed(tmp_path):
    return with_runs("mixed", tmp_path)


def events(path, **options):
    with open_session(path, hook_runs=True, **options) as session:
        return [(record.line, record.event) for record in session]


def tally(path):
    """Counts the turns from raw answers, partly so and diverged. Then come the reasons for unchecked ones."""
    verdicts = turnflow.replay(path).verdicts
    return verdicts.from_runs, verdicts.partly_from_runs, verdicts.diverged, *verdicts.reasons


def changing(command, **changes):
    return lambda run: run | changes if command in run["command"] else run


@pytest.mark.parametrize("name", RECORDINGS)
def test_each_run_has_the_status_that_codex_reported_and_each_turn_is_verified(name, tmp_path):
    statuses = Counter()
    for path in with_runs(name, tmp_path).parent.glob("rollout*"):
        replay = Replay(path)
        for record in replay:
            if isinstance(record.event, e.HookCompleted) and replay.trace.due.mode != "async":
                statuses[record.event.event, replay.trace.hook.command, record.event.verdict.status] += 1
        verdicts = replay.verdicts
        assert (verdicts.verified, verdicts.partly_from_runs) == (replay.turns, 0)
        assert (replay.problems, replay.notes) == ([], [])
    reported = case_of(name)["expected"]["hook_runs"]
    assert statuses == Counter((run["event"], run["handler"], run["status"]) for run in reported)


def test_why_names_the_guard_the_failures_and_the_hook_that_ended_the_turn(mixed):
    _, text, _ = answer("why", mixed)
    lines = [" ".join(line.split()) for line in text.splitlines()]
    for start in (
        "hook sh guard.sh, a PreToolUse hook",
        "failed PreToolUse hook `sh audit.sh` exited 1: ModuleNotFoundError",
        "stderr Traceback (most recent call last):",
        "failed PostToolUse hook `echo linting >&2; sleep 9` timed out",
        "stderr linting",
        "command sh limit.sh",
        "reason HOOK_ENOUGH",
    ):
        assert any(line.startswith(start) for line in lines), start
    [turn] = json.loads(answer("why", mixed, "--json")[1])["turns"]
    troubles = [(each["line"], each["count"], each["stderr"].count("\n")) for each in turn["hook_troubles"]]
    assert troubles == [(11, 2, 2), (16, 1, 0)]


def test_a_run_that_an_interrupt_killed_is_shown_and_is_no_failure(tmp_path):
    path = with_runs("interrupt.during-stop-hook", tmp_path)
    assert "was killed before it had answered" in answer("why", path, "--turn", 1)[1]
    assert " is killed" in answer("replay", path)[1]
    assert turnflow.why(path).turns[0].troubles == []


def test_blocks_that_a_script_caught_are_found(tmp_path):
    path = with_runs("code-mode", tmp_path)
    assert turnflow.why(path).turns[0].blocked_tools == 3
    edit_runs(lambda run: None)
    assert turnflow.why(path).turns[0].blocked_tools == 1


@pytest.mark.parametrize("has_runs", [True, False])
def test_a_denied_patch_is_no_feedback(tmp_path, has_runs):
    path = with_runs("apply-patch.permission-deny", tmp_path)
    edit_runs(lambda run: has_runs and run)
    endings = [event for _, event in events(path) if isinstance(event, e.ToolEnded)]
    assert [(type(each), each.reason, bool(each.hook)) for each in endings] == [
        (e.ToolDenied, "HOOK_REASON", has_runs)
    ]


def test_the_report_holds_the_streams(mixed):
    marks = outline(mixed, lambda: lambda event: "", Budget()).main.marks
    hooks = [{text.name: text.text for text in mark.texts} for mark in marks if mark.kind == "hook"]
    assert len(hooks) == 14
    assert all(json.loads(hook["stdin"])["session_id"] for hook in hooks)
    assert {hook.get("stderr") for hook in hooks} >= {"linting\n", "HOOK_NO pushes\n"}


def test_an_extracted_scenario_holds_answers_that_left_no_trace(mixed):
    [turn] = turnflow.extract(mixed).steps
    crash, block = turn.model[0].calls[0].answers
    assert ("yaml" in crash.failure, block.hook.split(":")[1]) == (True, "1")
    assert turn.model[-1].answers[-1].output == {"continue": False, "stopReason": "HOOK_ENOUGH"}


@pytest.mark.parametrize("is_guard_wrapped", [True, False])
def test_a_prompt_that_codex_kept_out_of_the_rollout_stays_in_the_record(tmp_path, is_guard_wrapped):
    path = with_runs("user-prompt-submit.steer-blocked", tmp_path)
    if not is_guard_wrapped:
        edit_runs(lambda run: run | {"exit_code": 0, "stdout": "", "stderr": ""})
    assert "also this" in "".join(file.read_text() for file in hook_run_folder().iterdir())
    shown = repr(events(path)) + answer("extract", path)[1] + answer("report", path, "-o", "-")[1]
    assert "also this" not in shown
    prompts = [json.loads(run.stdin).get("prompt") for _, run in events(path) if type(run) is e.HookStarted]
    assert [*filter(None, prompts)] == ["first", "[left out by turnflow]"]


def test_a_redacted_copy_gets_no_runs(mixed, tmp_path):
    copy = turnflow.redact(mixed, tmp_path / "copy.jsonl").output
    assert not any(isinstance(event, e.RunEvent) for _, event in events(copy))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("mixed", changing("guard", exit_code=0)),
        ("mixed", changing("guard", stderr="Another reason")),
        ("mixed", changing("audit", exit_code=2)),
        ("mixed", changing("limit", stdout="")),
        ("mixed", changing("limit", stdout='{"continue": false}')),
        ("mixed", changing("HOOK_AGAIN", exit_code=0)),
        ("mixed", changing("HOOK_AGAIN", stderr="Another reason")),
        ("mixed", changing("linting", killed=False, exit_code=0, stdout=BLOCK)),
        (
            "apply-patch.through-shell",
            lambda run: run | {"stdout": BLOCK} if "parent_tool_use_id" in run else run,
        ),
        (
            "pre-tool-use.rewrite-last-completed-first-configured",
            lambda run: run | {"end": run["start"] + ("b.sh" in run["command"])},
        ),
    ],
)
def test_an_answer_that_does_not_fit_the_rollout_diverges(name, change, tmp_path):
    path = with_runs(name, tmp_path)
    assert tally(path) == (1, 0, 0)
    edit_runs(change)
    assert tally(path) == (0, 0, 1)


@pytest.mark.parametrize("lost", range(1, 13))
def test_a_lost_record_weakens_the_verdict_and_blames_nobody(mixed, lost):
    numbers = count()
    edit_runs(lambda run: run if next(numbers) != lost else None)
    assert tally(mixed) == (0, 1, 0)


@pytest.mark.parametrize("lost", [6, 8, 10, 12])
def test_the_last_runs_keep_their_places_when_the_first_are_pruned(mixed, lost):
    numbers = count()
    edit_runs(lambda run: run if next(numbers) >= lost else None)
    assert tally(mixed) == (0, 1, 0)


@pytest.mark.parametrize(("command", "expected"), [("guard", (0, 1, 0)), ("limit", (0, 0, 0, "no_run"))])
def test_a_hook_that_is_not_wrapped_is_not_taken_to_have_passed(mixed, command, expected):
    edit_runs(lambda run: None if command in run["command"] else run)
    edit_roster(
        lambda roster: {"unwrapped": [h["id"] for h in roster["handlers"] if command in h["command"]]}
    )
    assert tally(mixed) == expected


def test_an_answer_that_was_cut_is_not_judged(mixed):
    edit_runs(changing("guard", stdout='{"a": "', exit_code=0, cut={"stdout": 2**21}))
    assert tally(mixed) == (0, 1, 0)
    assert "guard" not in str(turnflow.why(mixed).turns[0].troubles)


@pytest.mark.parametrize("name", ["mixed", "on-failure.pre-tool-use-timeout"])
def test_without_the_list_of_hooks_nothing_is_blamed(name, tmp_path):
    path = with_runs(name, tmp_path)
    next(hook_run_folder().glob("*.hooks.json")).unlink()
    assert tally(path) == (0, 1, 0)
    edit_runs(changing("", killed=False, exit_code=2, stderr="As if it were async"))
    assert tally(path) in ((0, 1, 0), (0, 0, 0, "hook_settings"))


@pytest.mark.parametrize("hours", [-5, 5])
def test_ids_and_order_place_the_runs_when_the_clocks_disagree(mixed, hours):
    before = events(mixed)
    edit_runs(lambda run: run | {name: run[name] + hours * 3600 for name in ("start", "end")})
    assert [(line, type(event)) for line, event in events(mixed)] == [
        (line, type(each)) for line, each in before
    ]


def test_a_follower_sees_runs_that_come_after_it_started(mixed):
    whole, expected = mixed.read_bytes().splitlines(True), events(mixed)
    [file] = hook_run_folder().glob("*.jsonl")
    runs, lines = file.read_bytes(), iter(whole[5:])
    file.unlink()
    mixed.write_bytes(b"".join(whole[:5]))

    def grow():
        file.write_bytes(runs)
        with mixed.open("ab") as rollout:
            return bool(rollout.write(next(lines, b"")))

    # The hooks are listed with the first run that it sees.
    assert events(mixed, follow=grow)[3:] == expected[3:]


@pytest.mark.parametrize(
    "damage",
    [
        b'{"format":1,"start":17',
        b"\xff\xfe",
        b"[]",
        b'{"format":2}',
        b'{"format":1,"hook_event_name":"New","command":""}',
    ],
)
def test_a_damaged_record_is_named_and_the_others_count(mixed, damage):
    [file] = hook_run_folder().glob("*.jsonl")
    file.write_bytes(b"\xef\xbb\xbf" + damage + file.read_bytes().replace(b"\n", b"\r\n"))
    [(_, problem)] = turnflow.why(mixed).problems
    assert f"{file}:1: " in problem
    assert tally(mixed) == (1, 0, 0)


@pytest.mark.parametrize("value", [None, "x", [], {}, {"base64": "!"}, -1, 1e300, True])
def test_no_field_of_a_record_can_break_a_reading(mixed, value):
    [file] = hook_run_folder().glob("*.jsonl")
    runs = [json.loads(line) for line in file.read_bytes().splitlines() if line]
    for number, name in enumerate(runs[1]):
        changed = [
            run | {name: value} if index == number % len(runs) else run for index, run in enumerate(runs)
        ]
        file.write_text("\n".join(map(json.dumps, changed)))
        assert turnflow.why(mixed).turns[0].model_steps == 6


def test_no_cached_answer_outlives_a_change_of_the_runs(tmp_path, monkeypatch):
    mark_densely(monkeypatch, 2000)
    insist_on_snapshots(monkeypatch)
    path = with_runs("session-end.once-per-close", tmp_path)
    mixed = with_runs("mixed", tmp_path)
    mixed.write_bytes(mixed.read_bytes() + b"".join(path.read_bytes().splitlines(True)[1:]))
    [file] = hook_run_folder().glob("*.jsonl")
    runs, told = file.read_bytes(), set()
    for number, content in enumerate((None, runs[: runs.index(b"\n\n", 3000) + 1], runs, None)):
        file.unlink(missing_ok=True)
        if content:
            file.write_bytes(content)
            os.utime(file, (number, number))
        for question in (["why", "--session"], ["replay", "--turn", 2], ["extract", "--turn", 2]):
            skipped_bytes(*question, mixed)
            assert skipped_bytes(*question, mixed) > 0
        told.add(answer("why", "--session", mixed))
    assert len(told) == 3


@pytest.mark.skipif(os.name != "posix", reason="hooks are wrapped only for sh, bash and zsh")
def test_from_wrapping_to_replay(mixed, tmp_path, monkeypatch):
    """This plays Codex's part: it gives the wrapped hooks the stdin that they got in the recording."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.executable", str(tmp_path / "gone"))
    [file] = hook_run_folder().glob("*.jsonl")
    runs = [json.loads(line) for line in file.read_bytes().splitlines() if b"PreToolUse" in line]
    for each in hook_run_folder().iterdir():
        each.unlink()
    guard = "if grep -q 'git push'; then echo 'HOOK_NO pushes' >&2; exit 2; fi"
    hooks = [{"type": "command", "command": guard}, {"type": "command", "command": "exit 2", "async": True}]
    config = write_json(codex_home() / "hooks.json", {"hooks": {"PreToolUse": [{"hooks": hooks}]}})
    wrap_hooks()
    for stdin in dict.fromkeys(run["stdin"] for run in runs):
        for hook in json.loads(config.read_bytes())["hooks"]["PreToolUse"][0]["hooks"]:
            subprocess.run(["sh", "-c", hook["command"]], input=stdin.encode(), capture_output=True)

    def seen():
        [turn] = turnflow.why(mixed).turns
        return {hook.command: (hook.blocks, hook.failures) for hook in turn.hooks.values() if hook.command}

    assert seen() == {guard: (1, 0), "exit 2": (0, 2)}
    save_roster(os.getcwd(), str(next(hook_run_folder().glob("*.hooks.json"))))
    config.unlink()
    assert seen() == {guard: (1, 0), "exit 2": (0, 2)}
