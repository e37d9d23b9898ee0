"""Shapes that real transcripts have and the recordings lack."""

import pytest

from tests.sources.rows import Claude, events, records, save, turns
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Block, Usage

c = Claude()
NOTICE = "<task-notification>\nDone.</task-notification>"
MANUAL = c.system("compact_boundary", compactMetadata={"trigger": "manual"})


def text(words):
    return [{"type": "text", "text": words}]


SHAPES = {
    "results fall between the rows of one response": (
        [c.call(1, "a"), c.result("a"), c.call(1, "b"), c.result("b"), c.reply(2)],
        ["user: 1 <tool_result+tool_result> 2 answered"],
    ),
    "the last row has the usage": (
        [c.reply(1, response="m"), c.reply(9, response="m")],
        ["user: 9 answered"],
    ),
    "a cut reply needs no note": (
        [c.reply(1, stop_reason="max_tokens"), c.reply(2)],
        ["user: 1 <max_tokens> 2 answered"],
    ),
    "a queued notice is no user input": (
        [
            *(c.call(1), c.result()),
            c.attachment("queued_command", prompt="Done.", commandMode="task-notification"),
            c.reply(2),
        ],
        ["user: 1 <tool_result> 2 answered"],
    ),
    "only the queue shows a steer": (
        [c.call(1), c.queue("enqueue", content="Also this."), c.result(), c.queue("remove"), c.reply(2)],
        ["user: 1 <tool_result+user_input> 2 answered"],
    ),
    "notices share that queue": (
        [c.call(1), c.queue("enqueue", content=NOTICE), c.result(), c.queue("remove"), c.reply(2)],
        ["user: 1 <tool_result> 2 answered"],
    ),
    "notices in a row open one turn": (
        [c.reply(1), c.user(NOTICE), c.user(NOTICE), c.reply(2)],
        ["user: 1 answered", "task_notification: 2 answered"],
    ),
    "a scheduled prompt opens a turn": (
        [c.reply(1), c.user("Check the build.", isMeta=True, promptId="p2"), c.reply(2)],
        ["user: 1 answered", "task_notification: 2 answered"],
    ),
    "a shell escape is one command": (
        [c.reply(1), c.user("<bash-input>ls</bash-input>"), c.user("<bash-stdout>a</bash-stdout>")],
        ["user: 1 answered", "command: answered"],
    ),
    "the editor's context opens no turn": (
        [c.reply(1), c.user(text("<ide_opened_file>a.py</ide_opened_file>")), c.user(), c.reply(2)],
        ["user: 1 answered", "user: 2 answered"],
    ),
    "a skill that the model runs opens no turn": (
        [c.call(1, name="Skill"), c.result(), c.user("<command-name>lint</command-name>"), c.reply(2)],
        ["user: 1 <tool_result> 2 answered"],
    ),
    "a later row says that the prompt was blocked": (
        [c.user("Operation stopped by hook: No."), c.user(), c.reply(1)],
        ["user: prompt_rejected", "user: 1 answered"],
    ),
    "/compact follows its boundary": (
        [c.reply(1), MANUAL, c.user("So far", isCompactSummary=True), c.user("<command-name>/compact<")],
        ["user: 1 answered", "command: compacted"],
    ),
    "compaction comes between turns": (
        [c.reply(1), c.system("turn_duration"), c.system("compact_boundary"), c.user(), c.reply(2)],
        ["user: 1 answered", "user: 2 answered"],
    ),
    "a prompt follows a result": (
        [c.call(1), c.result(), c.user(), c.reply(2)],
        ["user: 1 abandoned", "user: 2 answered"],
    ),
    "two responses interleave": (
        [c.reply(1), c.reply(2), c.call(1, "a"), c.result("a"), c.reply(3)],
        ["user: 1 <unknown> 2 <tool_result> 3 answered"],
    ),
    "a subagent's rows are not the parent's steps": (
        [
            *(c.call(1), c.user(isSidechain=True), c.reply(7, isSidechain=True)),
            *(c.row("progress", data={"type": "agent_progress"}), c.result(), c.reply(2)),
        ],
        ["user: 1 <tool_result> 2 answered"],
    ),
    "an async hook's context arrives": (
        [
            c.reply(1),
            c.attachment("async_hook_response", response={"hookSpecificOutput": {"additionalContext": "Hi"}}),
            c.reply(2),
        ],
        ["user: 1 <async_hook> 2 answered"],
    ),
    "a goal is known by its status row": (
        [
            *(c.reply(1), c.user("Stop hook feedback:\n[pass]: Not yet.", isMeta=True)),
            *(c.attachment("goal_status", met=False, condition="pass"), c.reply(2)),
        ],
        ["user: 1 <goal> 2 answered"],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(tmp_path, shape):
    rows, expected = SHAPES[shape]
    assert turns(save(tmp_path, c.user(), rows)) == expected


def test_file_starts_mid_turn(tmp_path):
    path = save(tmp_path, {"type": "summary", "leafUuid": "u"}, c.call(1), c.result(), c.reply(2))
    assert turns(path) == ["user: 1 <tool_result> 2 answered"]
    assert events(path, e.Gap) == [e.Gap(code="missing_start")]


def test_result_before_its_call(tmp_path):
    path = save(tmp_path, c.user(), c.reply(1), c.result(), c.call(1), c.reply(2))
    assert events(path, e.ToolEnded) == [e.ToolFinished(call="c1")]


def test_rows_without_response_ids_are_grouped_by_order(tmp_path):
    replies = [c.reply(1), c.call(1), c.reply(2)]
    for reply in replies:
        del reply["message"]["id"]
    path = save(tmp_path, c.user(), replies[:2], c.result(), replies[2])
    assert turns(path) == ["user: 1 <tool_result> 2 answered"]


def test_history_that_is_written_again_counts_once(tmp_path):
    def history():
        return [row for tokens in range(1, 7) for row in (c.user(), c.reply(tokens))]

    first = history()
    assert len(turns(save(tmp_path, first, first))) == 6
    assert turns(save(tmp_path, first, history()))[6:] == [f"copied user: {n} answered" for n in range(1, 7)]


def test_fork_is_known_by_rows_older_than_its_first_prompt(tmp_path):
    copied = [c.user(timestamp="2027-01-01T00:00:00.000Z"), c.reply(1)]
    path = save(tmp_path, c.queue("dequeue"), copied, c.user(), c.reply(2))
    assert turns(path) == ["copied user: 1 answered", "user: 2 answered"]


def test_input_includes_the_cache(tmp_path):
    reply = c.reply(1)
    reply["message"]["usage"] |= {"cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    assert events(save(tmp_path, c.user(), reply), e.ModelResponded)[0].usage == Usage(321, 20, 0, 300)


def test_steer_from_the_queue_is_marked_inferred(tmp_path):
    path = save(tmp_path, c.user(), SHAPES["only the queue shows a steer"][0])
    prompts = [(r.event.text, r.inferred) for r in records(path) if isinstance(r.event, e.PromptAccepted)]
    assert prompts == [("Go.", False), ("Also this.", True)]


def test_reason_in_brackets_is_not_taken_for_a_command(tmp_path):
    error = {"blockingError": "[lint]: 2 errors", "command": "check.sh"}
    feedback = c.user("Stop hook feedback:\n[lint]: 2 errors", isMeta=True)
    named = c.attachment("hook_blocking_error", hookEvent="Stop", blockingError=error)
    [blocked] = events(save(tmp_path, c.user(), c.reply(1), feedback, named, c.reply(2)), e.StopBlocked)
    assert blocked.blocks == (Block(hook="check.sh", reason="[lint]: 2 errors"),)


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        ("PreToolUse:Bash hook error: [g.sh]: No.\n", e.ToolBlocked(call="c1", reason="No.", hook="g.sh")),
        (
            "Bash operation blocked by hook:\n- [g.sh]: No.",
            e.ToolBlocked(call="c1", reason="No.", hook="g.sh"),
        ),
        ("Exit code 1\nPreToolUse:Bash hook error: quoted", e.ToolFinished(call="c1")),
        (
            "The user doesn't want to go",
            e.ToolDenied(call="c1", by="user", reason="The user doesn't want to go"),
        ),
    ],
)
def test_endings(tmp_path, error, ending):
    path = save(tmp_path, c.user(), c.call(1), c.result(content=error, is_error=True))
    assert events(path, e.ToolEnded) == [ending]


def test_detail_gives_output_and_exit_code(tmp_path):
    path = save(tmp_path, c.user(), c.call(1), c.result(content="Exit code 2\nno such file", is_error=True))
    assert events(path, e.ToolReturned, detail=True) == [
        e.ToolReturned(call="c1", output="no such file", exit_code=2)
    ]


def test_what_the_user_typed_at_an_approval_is_kept(tmp_path):
    rejection = "The user doesn't want to proceed. To tell you how to proceed, the user said:\nUse git."
    approved, loaded = c.result("c2"), c.result("c3")
    approved["message"]["content"].append({"type": "text", "text": "And log it."})
    loaded["message"]["content"].append({"type": "text", "text": "Tool loaded."})
    rejected = c.result(content=rejection, is_error=True)
    path = save(tmp_path, c.user(), c.call(1), rejected, c.call(2, "c2"), approved, c.call(3, "c3"), loaded)
    assert [ending.comment for ending in events(path, e.ToolEnded)] == ["Use git.", "And log it.", None]


@pytest.mark.parametrize("before", [[], [c.system("turn_duration")]], ids=["in a turn", "between turns"])
def test_a_compaction_has_the_summary_of_the_next_row(tmp_path, before):
    summary = c.user("So far: a plan.", isCompactSummary=True)
    path = save(tmp_path, c.user(), c.reply(1), before, c.system("compact_boundary"), summary, c.user())
    assert events(path, e.HistoryCompacted) == [e.HistoryCompacted(summary="So far: a plan.")]


def test_a_subagents_summary_of_hooks_is_of_subagent_stop(tmp_path):
    own = {"isSidechain": True, "agentId": "a1"}
    summary = c.system("stop_hook_summary", hookInfos=[{"command": "cite.sh", "durationMs": 5}], **own)
    path = save(tmp_path, c.user(**own), c.reply(1, **own), summary)
    assert [run.event for run in events(path, e.HookCompleted)] == ["SubagentStop"]
