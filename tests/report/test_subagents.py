"""Subagents inside their parent's page."""

import pytest

from tests.report.sessions import drawn, example, marks_of, outline_of, rollout, text_of, transcript, use
from tests.sources.rows import Claude, Codex, save
from turnflow import report

c, x = Claude(), Codex()


def at(second):
    return {"timestamp": f"2027-01-02T10:00:{second:02}.000Z"}


def spawning(call, task):
    return use(c, 1, call, "Agent", prompt=task)


def save_child(folder, agent, task, end=5, reply="Found."):
    own = {"isSidechain": True, "agentId": agent}
    subagents = folder / "session" / "subagents"
    subagents.mkdir(parents=True, exist_ok=True)
    rows = c.user(task, **own, **at(1)), c.reply(7, {"type": "text", "text": reply}, **own, **at(end))
    return save(subagents, *rows, name=f"agent-{agent}.jsonl")


def callers(found):
    marks = {mark.id: mark for mark in marks_of(found)}
    return {spawn.child: marks[spawn.causes[0].mark] for spawn in marks_of(found, "subagent")}


def test_subagents_that_run_at_once_start_with_their_own_calls(tmp_path):
    results = [c.result(f"c{n}", toolUseResult={"agentId": f"a{n}"}) for n in (2, 1, 3)]
    path = save(tmp_path, c.user(), [spawning(f"c{n}", f"Task {n}.") for n in (1, 2, 3)], results, c.reply(2))
    found = outline_of(path)
    assert {child: call.line for child, call in callers(found).items()} == {"a1": 2, "a2": 3, "a3": 4}
    one, two, three = marks_of(found, "subagent")
    assert [spawn.line for spawn in (one, two, three)] == [2, 3, 4]
    assert one.id < two.id < three.id < two.end < one.end < three.end
    assert drawn(path, "subagent")[0]["story"][0].startswith("Its own file was not found")


def test_codex_subagents_hang_from_their_own_calls(tmp_path):
    calls = [x.call(f"c{n}", "spawn_agent", {"message": f"Task {n}."}) for n in (1, 2)]
    ends = [x.event("collab_agent_spawn_end", call_id=f"c{n}", new_thread_id=f"t{n}") for n in (1, 2)]
    found = outline_of(save(tmp_path, x.opening(), calls, ends, x.output("c1"), x.output("c2"), x.answer(1)))
    assert {child: call.subject for child, call in callers(found).items()} == {
        "t1": "message=Task 1.",
        "t2": "message=Task 2.",
    }


@pytest.mark.parametrize(
    "path", [transcript("subagent-stop-block"), rollout("v2-subagent-stop"), example("subagent")]
)
def test_a_subagent_is_on_its_parents_page_with_its_subagent_stop_hook(path):
    blocks = [hook for hook in drawn(path, "hook") if hook.get("status") == "blocked"]
    assert {hook["title"] for hook in blocks} == {"SubagentStop"}
    assert blocks[0]["texts"][0][1].startswith("SubagentStop hook")
    assert " Stop hook 1" not in text_of(report(path).html)


def test_a_background_subagent_reaches_as_far_as_it_ran(tmp_path):
    save_child(tmp_path, "a1", "Look.", end=5)
    launched = c.result(toolUseResult={"agentId": "a1"}, **at(1))
    work = c.call(2, "c2", **at(2)), c.result("c2", **at(3)), c.reply(3, **at(9))
    found = outline_of(save(tmp_path, c.user(), spawning("c1", "Look."), launched, *work))
    [spawn], (_, meanwhile) = marks_of(found, "subagent"), marks_of(found, "call")
    assert meanwhile.end < spawn.end < marks_of(found, "step")[-1].id


def test_a_subagent_whose_call_never_returned_is_found_by_its_task(tmp_path):
    save_child(tmp_path, "a1", "Second.")
    save_child(tmp_path, "a2", "Nobody asked.")
    found = outline_of(save(tmp_path, c.user(), spawning("c1", "First."), spawning("c2", "Second.")))
    assert {child: call.line for child, call in callers(found).items()} == {"a1": 3}
    assert [child.home for child in found.subagents] == found.main.sections * 2


def test_a_subagents_unreadable_file_is_a_problem_of_the_page(tmp_path):
    save_child(tmp_path, "a1", "Look.").write_text("hello\n")
    page = text_of(report(save(tmp_path, c.user(), c.reply(1))).html)
    assert "agent-a1.jsonl: not a session file" in page


def test_a_subagents_texts_give_way_before_the_sessions(tmp_path):
    save_child(tmp_path, "a1", "Look.", reply="x" * 3000)
    path = save(tmp_path, c.user("y" * 3000), c.reply(1), c.user(), c.reply(2))
    found = outline_of(path, text_bytes=4000)
    assert all(mark.texts is not None for mark in found.main.marks)
    assert any(mark.texts is None for mark in found.subagents[0].marks)
