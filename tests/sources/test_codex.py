"""Shapes that real rollouts have and the recordings lack."""

import pytest

from tests.sources.rows import THREAD, TIME, Codex, events, records, save, turns
from turnflow.lifecycle import events as e
from turnflow.sources import open_session

EARLIER, LATER = "01a2d5d7-1000-7000-8000-000000000000", "01a2d5d7-9000-7000-8000-000000000000"
PARENT = "01a2d5d7-0500-7000-8000-000000000000"
HOOK_LABEL = {
    "internal_chat_message_metadata_passthrough": {"content_item_kinds": ["hooks.additional_context"]}
}
x = Codex()

SHAPES = {
    "tool search is a call": (
        lambda: [
            x.item("tool_search_call", call_id="s", execution="client", arguments={"query": "q"}),
            x.item("tool_search_output", call_id="s", tools=[]),
            x.count(1),
            x.answer(2),
            x.complete(),
        ],
        ["user: 1 <tool_result> 2 answered"],
    ),
    "web search and commentary stay inside a step": (
        lambda: [
            x.message("assistant", "Looking.", phase="commentary"),
            x.item("web_search_call", status="completed"),
            x.answer(1),
            x.complete(),
        ],
        ["user: 1 answered"],
    ),
    "a steer follows a final answer": (
        lambda: [x.answer(1), x.typed("More."), x.answer(2), x.complete()],
        ["user: 1 <user_input> 2 answered"],
    ),
    "a steer cancels a request that had begun": (
        lambda: [x.tool_step(1), x.item("reasoning"), x.typed("No."), x.answer(2), x.complete()],
        ["user: 1 <tool_result+user_input> 2 answered"],
    ),
    "a typed hook tag is a steer": (
        lambda: [
            x.answer(1),
            x.typed('<hook_prompt hook_run_id="stop:0:x">Hi</hook_prompt>'),
            x.answer(2),
            x.complete(),
        ],
        ["user: 1 <user_input> 2 answered"],
    ),
    "a hook's demand comes just before a steer": (
        lambda: [x.answer(1), x.stop_block(), x.typed("More."), x.answer(2), x.complete()],
        ["user: 1 <stop_hook+user_input> 2 answered"],
    ),
    "a plan needs no last message": (
        lambda: [x.tool_step(1), x.shown("Plan", id="p"), x.complete(answer=None)],
        ["user: 1 answered"],
    ),
    "a prompt without a step failed": (lambda: [x.complete(answer=None)], ["user: failed"]),
    "aborted reasoning is no step": (
        lambda: [x.tool_step(1), x.item("reasoning"), x.count(1, repeat=True), x.event("turn_aborted")],
        ["user: 1 interrupted"],
    ),
    "usage follows a null count": (
        lambda: [x.event("token_count", info=None), x.answer(1), x.complete()],
        ["user: 1 answered"],
    ),
    "a turn starts inside another": (
        lambda: [x.call(), x.started("t2"), x.typed(), x.complete("t1"), x.answer(2), x.complete("t2")],
        ["user: step abandoned", "user: 2 answered"],
    ),
    "server-side compaction follows a real step": (
        lambda: [x.answer(1), x.row("compacted", message=""), x.count(0), x.answer(2), x.complete()],
        ["user: 1 <compaction> 2 answered"],
    ),
    "mail cuts reasoning whose usage is not recorded": (
        lambda: [x.item("reasoning"), x.item("agent_message", author="/root/a"), x.answer(2), x.complete()],
        ["user: step <subagent> 2 answered"],
    ),
    "unlabelled context follows an answer": (
        lambda: [x.answer(1), x.message("developer", "Lint: 2 warnings."), x.answer(2), x.complete()],
        ["user: 1 <async_hook> 2 answered"],
    ),
    "a steer's own context causes nothing": (
        lambda: [x.answer(1), x.typed(), x.message("developer", "On main."), x.answer(2), x.complete()],
        ["user: 1 <user_input> 2 answered"],
    ),
    "a change of settings is no evidence": (
        lambda: [x.answer(1), x.message("developer", "<model_switch>\nNew."), x.answer(2), x.complete()],
        ["user: 1 <unknown> 2 answered"],
    ),
    "a shell escape is a command": (
        lambda: [
            *(x.answer(1), x.complete(), x.started("t2")),
            x.message("user", "<user_shell_command>\nls\n</user_shell_command>"),
            x.complete("t2", None),
        ],
        ["user: 1 answered", "command: answered"],
    ),
    "labelled context follows the outputs": (
        lambda: [x.tool_step(1), x.message("developer", "Lint.", **HOOK_LABEL), x.answer(2), x.complete()],
        ["user: 1 <tool_result+async_hook> 2 answered"],
    ),
    "a silent end is a failure where errors are not stated": (
        lambda: [x.tool_step(1), x.complete(answer=None)],
        ["user: 1 failed"],
    ),
    "and a hook's doing where they are": (
        lambda: [x.call(), x.row("token_usage_record", usage={}), x.output(), x.complete(answer=None)],
        ["user: 0 prompt_rejected"],
    ),
    "a command alone has no attribution": (
        lambda: [
            *(x.answer(1), x.complete(), x.event("task_started", turn_id="t2", turn_attribution={"a": 1})),
            *(x.complete("t2", None), x.started("t3"), x.event("turn_aborted")),
        ],
        ["user: 1 answered", "user: prompt_rejected", "command: interrupted"],
    ),
    "records follow their turn's end": (
        lambda: [x.call(), x.event("turn_aborted", turn_id="t1"), x.output(), x.count(1)],
        ["user: step interrupted"],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(tmp_path, shape):
    rows, expected = SHAPES[shape]
    assert turns(save(tmp_path, x.opening(), *rows())) == expected


def test_bare_file(tmp_path):
    items = [
        x.message("user", "<user_instructions>\nBe brief.</user_instructions>"),
        x.message("user", "<environment_context>\n</environment_context>"),
        x.message("user", "<div> is misaligned"),
        *(x.item("reasoning"), x.call(name="shell", args={"command": ["bash", "-lc", "ls"]}), x.output()),
        x.message("assistant", "Done."),
        x.message("user", "Again."),
        x.call("c2"),
    ]
    header = {"id": "b1", "timestamp": TIME, "instructions": None}
    path = save(tmp_path, header, *([{"record_type": "state"}, item["payload"]] for item in items))
    assert turns(path) == ["user: step <tool_result> step answered", "user: step abandoned"]
    assert events(path, e.SessionOpened)[0].session_id == "b1"
    assert all(record.inferred for record in records(path) if isinstance(record.event, e.PromptAccepted))


def test_concatenated_threads_restart_totals_and_repeat_no_turn(tmp_path):
    def thread(name, turn):
        return [x.header(name), x.started(turn), *x.typed(), *x.answer(1), x.complete(turn)]

    path = save(tmp_path, thread("a", "t1"), thread("b", "t2"), thread("a", "t1"))
    assert turns(path) == ["user: 1 answered", "user: 1 answered", "copied user: 1 answered"]
    assert [opening.session_id for opening in events(path, e.SessionOpened)] == ["a", "b", "a"]
    assert len(events(path, e.SessionClosed)) == 2


def test_fork_of_a_fork_is_one_thread(tmp_path):
    headers = [x.header(forked_from_id=PARENT), x.header(PARENT, forked_from_id="first"), x.header("first")]
    copied = [x.started(EARLIER), *x.typed(), *x.answer(1), x.complete(EARLIER)]
    path = save(tmp_path, headers, copied, x.started(LATER), x.typed(), x.answer(2), x.complete(LATER))
    assert turns(path) == ["copied user: 1 answered", "user: 2 answered"]
    assert [(o.session_id, o.forked_from) for o in events(path, e.SessionOpened)] == [(THREAD, PARENT)]


def test_total_that_a_fork_inherits_is_no_step(tmp_path):
    header = x.header(forked_from_id=PARENT, history_base={"thread_id": PARENT})
    path = save(tmp_path, header, x.started(LATER), x.typed(), x.count(7), x.answer(2), x.complete(LATER))
    assert turns(path) == ["user: 2 answered"]


def test_turns_without_ids_get_the_same_ones_in_a_copy(tmp_path):
    history = [x.header(PARENT), *x.typed(), *x.answer(1), *x.typed(), *x.answer(2)]
    original = save(tmp_path, history, name="original")
    fork = save(tmp_path, x.header(forked_from_id=PARENT), history, name="fork")
    ids = [[start.turn_id for start in events(path, e.TurnStarted)] for path in (original, fork)]
    assert ids[0] == ids[1]
    assert len(set(ids[0])) == 2


def test_goal_turn_carries_its_objective(tmp_path):
    goal = x.event("thread_goal_updated", goal={"objective": "Pass the tests."})
    nudge = x.message("user", '<codex_internal_context source="goal">\nGo on.</codex_internal_context>')
    path = save(tmp_path, x.header(), goal, x.started(), nudge, x.answer(1), x.complete())
    assert events(path, e.TurnStarted) == [
        e.TurnStarted(turn_id="t1", started_by="goal", objective="Pass the tests.")
    ]


def test_opening_takes_its_settings_from_the_first_turn(tmp_path):
    context = x.row("turn_context", model="gpt-x", approval_policy="untrusted")
    [opening] = events(save(tmp_path, x.header(), x.started(), context, x.typed()), e.SessionOpened)
    assert (opening.program, opening.version, opening.cwd) == ("codex", "0.144.5", "/work")
    assert (opening.model, opening.settings.approval_policy) == ("gpt-x", "untrusted")


def test_causes_point_at_their_lines(tmp_path):
    calls = [x.call("a"), x.call("b", "apply_patch"), x.output("b"), x.output("a")]
    path = save(tmp_path, x.opening(), calls, x.count(1), x.answer(2), x.stop_block("a &lt; b"), x.answer(3))
    tools, stop = events(path, e.TurnContinued)
    assert [(cause.tool, cause.seq) for cause in tools.causes] == [("exec_command", 8), ("apply_patch", 7)]
    assert [(c.hook, c.text, c.seq) for c in stop.causes] == [("stop:0:/hooks.json", "a < b", 12)]


def test_summary_keeps_its_usage(tmp_path):
    compacted = x.row("compacted", message="So far: all is well.")
    path = save(tmp_path, x.opening(), x.tool_step(1), x.answer(5, "all is well."), compacted, x.answer(2))
    assert turns(path) == ["user: 1 <tool_result+compaction> 2 abandoned"]
    assert [summary.usage.input for summary in events(path, e.SummaryReceived)] == [5]


def test_unknown_types_are_counted(tmp_path):
    path = save(tmp_path, x.opening(), x.row("novelty"), x.event("novelty"), x.event("novelty"), x.answer(1))
    with open_session(path) as session:
        list(session)
        assert session.unknown_types == {"novelty": 1, "event_msg/novelty": 2}
        assert session.problems == []


@pytest.mark.parametrize(("version", "ending"), [("0.144.5", "failed"), ("0.177.4", "prompt_rejected")])
def test_a_prompt_without_a_step_failed_only_where_errors_are_not_stated(version, ending, tmp_path):
    x = Codex()
    rows = [x.header(cli_version=version), x.started(), *x.typed(), x.complete(answer=None)]
    assert turns(save(tmp_path, rows)) == [f"user: {ending}"]
