"""What the page says of one call, hook run, start or ending."""

import pytest

from tests.report.sessions import drawn, example, marks_of, outline_of, rollout, transcript, use
from tests.sources.rows import Claude, Codex, save
from tests.support import hook_set, one_turn, shell
from tests.why.transcripts import recording
from turnflow import run
from turnflow.analysis.report.folds import find_folds
from turnflow.analysis.report.texts import Text, texts_of, texts_of_output

c, x = Claude(), Codex()


def texts(item):
    return {name: text for name, text, _ in item["texts"]}


@pytest.mark.parametrize(("code", "status"), [(0, None), (1, "failed")])
def test_a_non_zero_exit_is_a_failure_in_both_programs(tmp_path, code, status):
    output = x.output(output=f"Wall time: 1 seconds\nProcess exited with code {code}\nOutput:\nno")
    result = c.result(content=f"Exit code {code}\nno", is_error=code > 0)
    for rows in ([x.opening(), x.call(), output, x.answer(1)], [c.user(), c.call(1), result, c.reply(2)]):
        [call] = drawn(save(tmp_path, *rows), "call")
        assert call.get("status") == status


@pytest.mark.parametrize(("varying", "folds"), [(None, 1), ("new_string", 0), ("result", 0)])
def test_edits_of_one_file_fold_only_if_they_and_their_results_are_identical(tmp_path, varying, folds):
    rows = []
    for n in range(1, 9):
        new, result = (str(n) if varying == part else "same" for part in ("new_string", "result"))
        rows += [use(c, n, f"c{n}", "Edit", file_path="a.py", new_string=new), c.result(f"c{n}", result)]
    [section] = outline_of(save(tmp_path, c.user(), rows, c.reply(9))).main.sections
    assert len(find_folds(section)) == folds


def test_a_rewrite_that_lost_the_race_says_so():
    slow, quick = drawn(example("racing-rewrites"), "hook")
    assert (slow["status"], quick["status"]) == ("changed", "overruled")
    assert quick["story"] == [
        "Its rewrite was not used: PreToolUse hook `sh slow.sh` finished later, and the last rewrite wins."
    ]
    [call] = drawn(example("racing-rewrites"), "call")
    assert (texts(call)["cmd"], texts(call)["rewritten cmd"]) == ("pytest", "uv run pytest")


def test_a_rewrite_that_lost_to_a_block_says_so(tmp_path):
    answer = '{"hookEventName":"PreToolUse","permissionDecision":"allow","updatedInput":{"command":"pwd"}}'
    rewrite = f"echo '{{\"hookSpecificOutput\":{answer}}}'"
    hooks = hook_set(("PreToolUse", rewrite), ("PreToolUse", "echo no >&2; exit 2"))
    log = run(one_turn(shell("ls"), "done"), hooks=hooks, cwd=tmp_path, log=tmp_path / "log.jsonl").log
    rewriter, _ = drawn(log, "hook")
    assert rewriter["story"][0].endswith("`echo no >&2; exit 2` blocked the call.")


def test_what_the_user_typed_in_rejecting_a_call_is_whole(tmp_path):
    typed = "Use the other branch. " * 20
    rejection = f"The user doesn't want to proceed. To tell you how to proceed, the user said:\n{typed}"
    [call] = drawn(save(tmp_path, c.user(), c.call(1), c.result(content=rejection, is_error=True)), "call")
    assert (call["status"], texts(call)["the user said"]) == ("blocked", typed)


def test_a_transcripts_run_has_its_time_and_output_and_the_context_that_it_added():
    context, block = drawn(transcript("posttooluse-feedback"), "hook")
    assert (context["status"], texts(context)["context"]) == ("changed", "File was reformatted.")
    assert "additionalContext" in texts(context)["stdout"] and context["took"].endswith("ms")
    assert (block["status"], texts(block)["reason"]) == ("blocked", "Formatting is off.")
    for hook in (context, block):
        assert [name for name, text in texts(hook).items() if text is None] == ["stdin"]


def test_a_block_is_not_laid_on_a_run_that_passed():
    hooks = marks_of(outline_of(transcript("stop-two-hooks")), "hook")
    told = [(hook.hook.hook.split()[1], hook.status) for hook in hooks]
    assert told[:2] == [("h0", "blocked"), ("h1", "blocked")]
    assert told[2:] == [("h1", "blocked"), ("h0", "ok"), ("h0", "ok"), ("h1", "ok")]


def test_a_block_and_the_timed_run_that_follows_it_are_one_item(tmp_path):
    block = c.user("Stop hook feedback:\n[check.sh]: Again.", isMeta=True)
    summary = c.system("stop_hook_summary", hookInfos=[{"command": "check.sh", "durationMs": 1500}])
    [hook] = drawn(save(tmp_path, c.user(), c.reply(1), block, summary, c.reply(2)), "hook")
    assert (hook["status"], hook["took"]) == ("blocked", "1.5 s")
    assert texts(hook) == {"hook": "Stop hook `check.sh`", "reason": "Again.", "stdin": None}


def test_a_long_text_of_the_host_is_an_item_for_the_context_to_cite(tmp_path):
    skill = c.user("Base directory for this skill: x\n" + "y" * 5000, isMeta=True)
    [added] = drawn(save(tmp_path, c.user(), c.call(1), c.result(), skill, c.reply(2)), "notice")
    assert (added["lines"], added["title"], texts(added)["characters"]) == ([4], "added by the host", "5,033")


def test_a_compaction_shows_its_summary(tmp_path):
    rows = c.system("compact_boundary"), c.user("So far: a plan.", isCompactSummary=True)
    [compaction] = drawn(save(tmp_path, c.user(), c.reply(1), *rows, c.reply(2)), "compaction")
    assert texts(compaction) == {"summary": "So far: a plan."}


@pytest.mark.parametrize(
    ("path", "title", "story"),
    [
        (recording("claude-max-turns"), "ended at the limit", "max turns"),
        (recording("codex-commentary-only"), "no answer", "only commentary"),
        (recording("codex-hook-abort"), "interrupted", "compaction hook"),
        (rollout("stop-loop"), "completed", "The model gave its answer."),
    ],
)
def test_endings_are_true(path, title, story):
    ending = drawn(path, "ending")[-1]
    assert ending["title"] == title and story in ending["story"][0]


@pytest.mark.parametrize(
    ("name", "starter"), [("claude-schedule", "a schedule"), ("claude-rewake", "a hook")]
)
def test_a_start_says_who_started_the_turn(name, starter):
    assert texts(drawn(recording(name), "start")[-1])["started by"] == starter


def test_the_hosts_note_is_an_item_that_causes_its_step():
    items = {item["id"]: item for item in drawn(recording("claude-empty-reply"))}
    [step] = [item for item in items.values() if item.get("cause") == "nudge"]
    note = items[step["causes"][0][0]]
    assert note["title"] == "host's note" and texts(note)["note"]


def test_each_turn_of_a_goal_has_its_own_tokens():
    first, second, *_ = (
        start for start in drawn(rollout("goal-chain-30"), "start") if "goal" in start["title"]
    )
    assert texts(first)["tokens"].endswith(" goal") and texts(first)["tokens"] != texts(second)["tokens"]


def test_arguments_are_taken_apart():
    edits = [{"new_string": "b\n", "old_string": 'a "x"\n'}, {"new_string": "d", "old_string": "c"}]
    assert texts_of("arguments", {"edits": edits, "file_path": "a.py", "all": False}) == [
        Text("arguments", "file_path: a.py\nall: false"),
        Text("edits[0].old_string", 'a "x"\n', "old"),
        Text("edits[0].new_string", "b\n", "new"),
        Text("edits[1].old_string", "c", "old"),
        Text("edits[1].new_string", "d", "new"),
    ]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ('{"code":1,"log":"a\\nb"}', [("output", "code: 1"), ("output: log", "a\nb")]),
        ('{\n"log": "a\\nb"\n}', [("output", '{\n"log": "a\\nb"\n}')]),
        ("[warn] a\\nb", [("output", "[warn] a\\nb")]),
    ],
)
def test_only_one_line_of_json_with_escaped_text_is_unfolded(output, expected):
    assert [text[:2] for text in texts_of_output("output", output)] == expected
