"""Every token and every call that a file holds is counted, once."""

import pytest

from tests.sources.rows import Claude, save, turns
from tests.why.transcripts import recording
from turnflow import why

c = Claude()


def reply(response, output, call=None):
    row = c.call(1000, call, response=response) if call else c.reply(1000, response=response)
    row["message"]["usage"]["output_tokens"] = output
    return row


def test_an_advisors_tokens_count_and_cost_what_the_file_itself_says():
    session = why(recording("claude-advisor")).session
    assert session.tokens.total == 174_020
    assert session.usd == pytest.approx(0.6882)


def test_codex_0_40_gives_each_turn_its_tokens():
    found = [(t.tokens.total, t.tool_calls, t.status) for t in why(recording("codex-0.40")).turns]
    assert found == [(1010, 1, "interrupted"), (1010, 0, "completed"), (1010, 0, "completed")]


def test_the_last_row_of_an_interleaved_response_counts_for_its_own_step(tmp_path):
    rows = [c.user(), reply("a", 2), reply("b", 5), reply("a", 4000, "c1"), c.result(), reply("d", 10)]
    (turn,) = why(save(tmp_path, rows)).turns
    assert turn.tokens.output == 4015
    assert [step.usage.output for step in turn.continuations] == [5, 10]


@pytest.mark.parametrize(
    "between",
    [
        [reply("b", 0), reply("d", 0)],
        [c.attachment("queued_command", prompt="Also this.")],
        [c.system("turn_duration")],
        [c.user("Next.")],
    ],
    ids=["two responses", "queued input", "the turn's end", "the next prompt"],
)
def test_a_late_row_loses_neither_its_tokens_nor_its_call(tmp_path, between):
    rows = [c.user(), reply("a", 2), *between, reply("a", 4000, "c1"), c.result(), reply("z", 10)]
    found = why(save(tmp_path, rows))
    assert (found.session.tokens.output, found.session.main.tool_calls, found.problems) == (4010, 1, [])


def test_many_responses_can_interleave(tmp_path):
    rows = [c.user(), *(reply(name, output) for output in (1, 7) for name in "abcdefgh")]
    (turn,) = why(save(tmp_path, rows)).turns
    assert (turn.model_steps, turn.tokens.input, turn.tokens.output) == (8, 8000, 56)


def test_a_response_that_is_written_after_the_turns_end_belongs_to_the_turn(tmp_path):
    rows = [c.user(), c.call(1), c.result(), c.system("turn_duration"), c.reply(2), c.user(), c.reply(3)]
    assert turns(save(tmp_path, rows)) == ["user: 1 <tool_result> 2 answered", "user: 3 answered"]
