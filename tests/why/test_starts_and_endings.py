"""Who started a turn, why it went on, and how it really ended."""

import pytest

from tests.sources.rows import Claude, Codex, save, turns
from tests.why.stories import told
from tests.why.transcripts import Transcript, recording
from turnflow import scan, why

TEAMMATE = '<teammate-message teammate_id="worker">\n{}\n</teammate-message>'


@pytest.mark.parametrize(
    ("name", "starter", "count"),
    [("codex-heartbeats", "schedule", 12), ("claude-schedule", "schedule", 2), ("claude-rewake", "hook", 8)],
)
def test_turns_that_no_person_started_are_named_and_unasked(name, starter, count):
    first, *rest = why(recording(name)).turns
    assert [first.started_by, *(turn.started_by for turn in rest)] == ["user", *[starter] * count]
    (session,) = scan(recording(name), cache=False).sessions
    assert session.unasked_tokens == sum(turn.tokens.total for turn in rest)


def test_a_teammates_turn_is_unasked_until_the_user_types(tmp_path):
    story = Transcript().prompt().say().prompt(TEAMMATE.format("Look.")).call("ls").call("pwd")
    story.attach("queued_command", prompt="Stop there.").say()
    turn = story.explained(tmp_path).turns[-1]
    assert (turn.started_by, turn.sender, turn.costs.unasked_tokens) == ("teammate", "worker", 2000)


def test_a_person_who_quotes_a_teammate_is_still_a_person(tmp_path):
    story = Transcript().prompt(TEAMMATE.format("Hi"), origin={"kind": "human"}).say()
    assert story.explained(tmp_path).turns[0].started_by == "user"


def test_a_task_that_quotes_a_hook_is_still_a_task(tmp_path):
    quote = '<system-reminder>\nStop hook blocking error from command "Stop": No.</system-reminder>'
    story = Transcript().prompt().say().prompt(f"<task-notification>{quote}</task-notification>").say()
    assert story.explained(tmp_path).turns[-1].started_by == "task_notification"


def test_a_heartbeat_is_known_by_its_text_where_the_turn_has_no_trigger(tmp_path):
    x = Codex()
    beat = x.typed("<heartbeat>\n  <automation_id>a</automation_id></heartbeat>")
    assert turns(save(tmp_path, x.header(), x.started(), beat, x.answer(1), x.complete())) == [
        "schedule: 1 answered"
    ]


def test_a_hook_that_wakes_the_model_again_and_again_is_a_runaway():
    (loop,) = why(recording("claude-rewake")).runaways
    assert (loop.kind, loop.event, loop.hook, loop.count) == ("hook", "Stop", "sh review.sh", 8)
    assert "Review: the changelog has no entry." in told(recording("claude-rewake"))


@pytest.mark.parametrize(
    ("message", "runaways"),
    [('{{"idle_since": "2026-06-01T12:00:{:02}Z"}}', ["teammate"]), ("Part {1} is done.", [])],
)
def test_a_chain_of_teammates_turns_runs_away_only_without_news(tmp_path, message, runaways):
    story = Transcript().prompt().say()
    for number in range(15):
        story.prompt(TEAMMATE.format(message.format(number, "abcdefghijklmno"[number]))).say()
    assert [loop.kind for loop in story.explained(tmp_path).runaways] == runaways


@pytest.mark.parametrize(("result", "runaways"), [("pending", ["schedule"]), ("{} rows done", [])])
def test_a_schedule_that_watches_something_change_is_no_runaway(tmp_path, result, runaways):
    story = Transcript().prompt().say()
    for number in range(15):
        story.prompt("Check.", isMeta=True, turnOrigin="scheduled").call(
            "status", result.format(number)
        ).say()
    assert [loop.kind for loop in story.explained(tmp_path).runaways] == runaways


def test_the_hosts_note_after_an_empty_reply_is_the_cause():
    (cause,) = why(recording("claude-empty-reply")).turns[0].continuations[-1].causes
    assert (cause.kind, cause.line) == ("nudge", 19)


@pytest.mark.parametrize(
    ("name", "reason", "words"),
    [
        ("codex-reasoning-only", "no_answer", "the last reply has no text"),
        ("codex-commentary-only", "no_answer", "only commentary"),
        ("claude-empty-reply", "no_answer", "the last reply has no text"),
        ("claude-max-turns", "turn_limit", "the limit of 3 model steps"),
        ("codex-thirty-patches", "answered", "the model gave its answer"),
    ],
)
def test_endings_are_true(name, reason, words):
    assert why(recording(name)).turns[-1].to_json()["ending"]["reason"] == reason
    text = told(recording(name))
    assert words in text
    assert ("gave its answer" in text) == (reason == "answered")


@pytest.mark.parametrize(("name", "by"), [("codex-hook-abort", "unknown"), ("codex-escape", "user")])
def test_an_abort_is_the_users_only_if_the_file_marks_it_so(name, by):
    assert why(recording(name)).turns[-1].end.by == by
    assert ("compaction hook" in told(recording(name))) == (by == "unknown")


def test_a_refused_prompt_is_not_called_later_input(tmp_path):
    path = Transcript().prompt("hello").prompt("Operation stopped by hook: Busy.").save(tmp_path)
    assert told(path).startswith("The turn had no model step: a hook refused the prompt.")


def test_the_last_turn_with_a_step_is_explained_and_a_later_refusal_is_told(tmp_path):
    story = Transcript().prompt().call("ls").say().prompt("<command-name>/exit</command-name>")
    assert "1 of 2, from line 1" in (text := told(story.save(tmp_path)))
    assert "Turn 2" not in text
    text = told(story.prompt("again").prompt("Operation stopped by hook: Busy.").save(tmp_path))
    assert "Turn 3, the last, had no model step: a hook refused the prompt (Busy.)." in text


@pytest.mark.parametrize("marks_turns", [True, False])
def test_context_before_the_first_turn_is_no_turn_whatever_its_text(tmp_path, marks_turns):
    x = Codex()
    context = [x.header(), x.message("user", "Use tabs."), x.message("developer", "Be brief.")]
    turn = [*[x.started()] * marks_turns, *x.typed(), *x.answer(5), *[x.complete()] * marks_turns]
    assert turns(save(tmp_path, context, turn)) == ["user: 5 answered"]
    assert turns(save(tmp_path, context)) == []


def test_a_reminder_before_the_first_prompt_is_no_turn(tmp_path):
    c = Claude()
    rows = [c.user("<system-reminder>Use tabs.</system-reminder>"), c.user(), c.reply(5)]
    assert turns(save(tmp_path, rows)) == ["user: 5 answered"]


@pytest.mark.parametrize(
    ("reason", "words"),
    [("budget_limited", "it had used up its budget"), ("replaced", "a new task replaced it")],
)
def test_an_abort_that_states_its_reason_is_told_so(tmp_path, reason, words):
    x = Codex()
    assert words in told(save(tmp_path, x.opening(), x.tool_step(1), x.event("turn_aborted", reason=reason)))


def test_a_turn_of_another_unasked_kind_does_not_end_a_chain(tmp_path):
    story = Transcript().prompt().say()
    for number in range(12):
        story.prompt("Check.", isMeta=True, turnOrigin="scheduled").say()
        story.prompt(f"<task-notification>{'x' * number}</task-notification>").say()
    path = story.save(tmp_path)
    assert [loop.kind for loop in why(path).runaways] == ["schedule"]
    assert told(path, every=True).count("A schedule started 12 turns, most") == 1


def test_a_scheduled_command_is_the_schedules(tmp_path):
    c = Claude()
    rows = [c.system("scheduled_task_fire"), c.user("<command-name>/check</command-name>"), c.reply(5)]
    assert turns(save(tmp_path, rows)) == ["schedule: 5 answered"]


@pytest.mark.parametrize(
    ("stop_reason", "words"),
    [("max_tokens", "was cut off"), ("refusal", "the model refused"), ("tool_use", "no end on record")],
)
def test_a_reply_that_is_not_whole_is_no_answer(tmp_path, stop_reason, words):
    c = Claude()
    assert words in told(save(tmp_path, c.user(), c.reply(5, stop_reason=stop_reason))).splitlines()[0]
