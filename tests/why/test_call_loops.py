"""Loops of calls and futile compactions are runaways, and healthy repetition is none."""

import pytest

from tests.why.stories import told
from tests.why.transcripts import Transcript, recording
from turnflow import why


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("codex-call-loop", "call_loop", "grep -rn LIMIT out`, with the same results"),
        ("claude-call-loop", "call_loop", "cat missing.cfg`, failing each time"),
        ("codex-goal-spin", "goal", "made no progress"),
        ("codex-futile-compactions", "compaction", "104,000 tokens before and 95,000 after"),
    ],
)
def test_recorded_loops(name, kind, words):
    assert [loop.kind for loop in why(recording(name)).runaways] == [kind]
    assert words in told(recording(name))


def test_thirty_different_patches_are_no_loop():
    assert why(recording("codex-thirty-patches")).session.findings == []


def edit(story, old, new):
    story.call({"file_path": "a.py", "old_string": old, "new_string": new}, tool="Edit")


LOOPS = {
    "a cycle": lambda story, n: story.call("git status").call("git diff").call("ls"),
    "a wait time": lambda story, n: story.call(f"curl --max-time {n} localhost", "pending"),
    "a duration in the result": lambda story, n: story.call("go test", f"ok in 0.{n}s"),
    "one call, many errors": lambda story, n: story.call("deploy", f"request {n} failed", failed=True),
    "many calls, one error": lambda story, n: story.call(f"get {'x' * n}", "no login", failed=True),
    "an edit and its undoing": lambda story, n: (edit(story, "a", "b"), edit(story, "b", "a")),
    "a number in a flag": lambda story, n: story.call(f"tail -n{n} log"),
    "fresh ids": lambda story, n: story.call("serve", f"Running in background with ID: b{n}x"),
    "a long result with a time": lambda story, n: story.call("test", "passed\n" * 5000 + f"in {n}.5s"),
    "one call, errors of all kinds": lambda story, n: story.call("deploy", "e" * n, failed=True),
    "with a plan in between": lambda story, n: story.call("ls").call({"todos": "x" * n}, tool="TodoWrite"),
    "endless polling": lambda story, n: story.call(f"sleep {n}", ""),
}
HEALTHY = {
    "edit, test": lambda story, n: (edit(story, str(n), str(n + 1)), story.call("test", "no", failed=True)),
    "shell edits": lambda story, n: story.call(f"sed -i s/x/{n}/ a.py", "").call("test", "no", failed=True),
    "edits by a script": lambda story, n: story.call(f"py \"a.write_text('{n}')\"", "").call("test"),
    "edits by another tool": lambda story, n: story.call(
        {"command": "put", "new_str": f"{n}"}, tool="editor"
    ),
    "other folders": lambda story, n: story.call({"command": "git pull", "workdir": "d" * n}),
    "screenshots": lambda story, n: story.call({}, [{"type": "image", "source": {"data": n}}], tool="shot"),
    "other failures": lambda story, n: story.call(f"checks {n}", f"job {n} failed", failed=True),
    "a benchmark": lambda story, n: story.call(f"bench --threads {n}", f"{900 // n} ms"),
    "numbered files": lambda story, n: story.call(f"touch part{n} logs/{n}.txt", ""),
    "paging": lambda story, n: story.call(f"sed -n {n}p a.py", f"line {n}"),
    "progress": lambda story, n: story.call("status", f"{n} of 30"),
    "searches that find nothing": lambda story, n: story.call(f"grep {'x' * n}", "Exit code 1", failed=True),
    "the user asks each time": lambda story, n: story.call("status").say().prompt("Again."),
}


@pytest.mark.parametrize("name", [*LOOPS, *HEALTHY])
def test_repetition(tmp_path, name):
    story = Transcript().prompt()
    for number in range(1, 30):
        (LOOPS | HEALTHY)[name](story, number)
    found = story.say().explained(tmp_path)
    assert [loop.kind for loop in found.runaways] == ["call_loop"] * (name in LOOPS)


@pytest.mark.parametrize(("tries", "runaways"), [(10, 0), (11, 1)])
def test_a_runaway_takes_ten_repeats_and_its_steps_are_in_no_other_finding(tmp_path, tries, runaways):
    story = Transcript().prompt()
    for _ in range(tries):
        story.call("deploy", "refused", failed=True)
    findings = story.say().explained(tmp_path).session.findings
    expected = ("runaway", 10_000) if runaways else ("failed_calls", 10_000)
    assert [(finding.code, finding.tokens) for finding in findings] == [expected]


@pytest.mark.parametrize(("left", "runaways"), [(95_000, ["compaction"]), (30_000, [])])
def test_compactions_that_free_almost_nothing(tmp_path, left, runaways):
    story = Transcript(left).prompt()
    for part in "abcd":
        story.call(f"cat {part}", part, grow=100_000 - left).call(f"wc {part}", part).compact(left)
    assert [loop.kind for loop in story.say().explained(tmp_path).runaways] == runaways


def test_futile_compactions_in_different_turns_are_a_finding(tmp_path):
    story = Transcript(100_000)
    for _ in range(3):
        story.prompt().call("ls").compact(99_000).say()
    assert [(f.code, f.count) for f in story.explained(tmp_path).session.findings] == [
        ("futile_compactions", 3)
    ]


@pytest.mark.parametrize(
    ("result", "runaways"), [("Item {} is done.", []), ("Nothing to do.", ["stop_hook"])]
)
def test_the_same_call_with_a_new_result_is_progress(tmp_path, result, runaways):
    story = Transcript().prompt().say()
    for number in range(9):
        story.block("Work is left.").call("./process-next", result.format(number)).say()
    assert [loop.kind for loop in story.explained(tmp_path).runaways] == runaways


def test_an_async_hook_that_keeps_the_turn_going_is_a_runaway(tmp_path):
    story = Transcript().prompt().say()
    for _ in range(9):
        story.attach(
            "async_hook_response", response={"hookSpecificOutput": {"additionalContext": "Hm."}}
        ).say()
    assert "because an async hook kept sending the model back" in told(story.save(tmp_path))
