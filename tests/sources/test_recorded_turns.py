"""A file's turns as data."""

import pytest

from tests.sources.rows import Claude, Codex, save
from tests.support import ROOT
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.sources import open_session
from turnflow.sources.recorded import RecordedAnswer, recorded_turns, stdout_for


def turns_in(path):
    with open_session(path, detail=True) as session:
        return list(recorded_turns(session))


def recorded(folder):
    files = (ROOT / "rollouts" / folder).glob("*.jsonl")
    return turns_in(min(path for path in files if path.name != "hook-stdin.jsonl"))


def said(answers):
    return [(answer.moment, answer.verdict.status, answer.verdict.reason) for answer in answers]


def test_a_turn_is_its_prompt_and_then_a_stretch_for_each_step(tmp_path):
    codex = Codex()
    rows = (
        codex.opening(),
        codex.tool_step(100),
        codex.answer(200),
        codex.stop_block("Again."),
        codex.answer(300),
    )
    [turn] = turns_in(save(tmp_path, *rows, codex.complete()))
    first, calling, blocked, last = turn.stretches
    assert (turn.host, turn.number, turn.ending, turn.lacks) == ("codex", 1, e.TurnCompleted(), {})
    assert first.reply is None and [(each.kind, each.text) for each in first.arrivals] == [
        ("user_input", "Go.")
    ]
    assert [stretch.reply.usage.input for stretch in turn.stretches[1:]] == [100, 200, 300]
    [call] = calling.calls
    assert calling.reply.calls == (call.call,) and (call.call.args, call.result.output) == (
        {"cmd": "ls"},
        "ok",
    )
    assert said(blocked.answers) == [(Moment.BEFORE_STOP, "blocked", "Again.")]
    assert str(blocked.answers[0].hook) == "stop:0:/hooks.json"
    assert [cause.kind for cause in last.causes] == ["stop_hook"] and last.following is None


def test_a_script_holds_the_calls_that_it_made_and_a_wait_those_that_came_while_it_waited():
    [turn] = recorded("recorded/codex-0.177.4/code-mode-block")
    [script] = turn.stretches[1].calls
    assert script.call.route == "script"
    assert [type(call.ending) for call in script.inner] == [e.ToolFinished, e.ToolBlocked]
    assert script.inner[1].answers[0].moment is Moment.BEFORE_TOOL
    waiting = recorded("recorded/codex-0.177.4/code-mode-wait")[1]
    assert [(c.call.name, len(c.inner)) for s in waiting.stretches for c in s.calls] == [
        ("exec", 0),
        ("wait", 2),
    ]


def test_a_reply_that_was_cut_off_is_not_done():
    [turn] = recorded("recorded/claude-2.1.358/max-tokens")
    assert [stretch.reply.done for stretch in turn.stretches[1:]] == [False, True]


def test_what_the_file_lacks_is_listed_with_its_line(tmp_path):
    claude = Claude()
    [turn] = turns_in(save(tmp_path, claude.user(), claude.call(100)))
    assert turn.lacks == {"end": 2, "result": 2} and turn.stretches[1].calls[0].ending is None
    rejected = recorded("recorded/codex-0.177.4/prompt-block")[1]
    assert set(rejected.lacks) == {"prompt", "hook"}


def test_a_log_gives_each_answer_once():
    [turn] = turns_in(ROOT / "rollouts/examples/stop-loop/log.jsonl")
    stops = [[a.verdict.status for a in s.answers if a.moment is Moment.BEFORE_STOP] for s in turn.stretches]
    assert stops[-1] == ["completed"] and ["blocked"] in stops and max(map(len, stops)) == 1


@pytest.mark.parametrize("host", HOSTS.values(), ids=list(HOSTS))
@pytest.mark.parametrize(
    ("moment", "verdict"),
    [
        (Moment.BEFORE_STOP, Verdict(status="blocked", reason="Again.")),
        (Moment.BEFORE_STOP, Verdict(status="stopped", stop_reason="Enough.")),
        (Moment.BEFORE_STOP, Verdict(status="completed")),
        (Moment.PROMPT, Verdict(status="completed", context="Note.")),
        (Moment.BEFORE_TOOL, Verdict(status="blocked", reason="No.")),
        (Moment.APPROVAL, Verdict(status="blocked", reason="No.")),
        (Moment.AFTER_TOOL, Verdict(status="blocked", reason="Look again.")),
    ],
)
def test_each_host_reads_the_output_for_an_answer_as_that_answer(host, moment, verdict):
    stdout = stdout_for(RecordedAnswer(line=1, moment=moment, verdict=verdict), host)
    assert host.interpret(Handler(id="h", event=host.event_at[moment]), 0, stdout, "") == verdict
