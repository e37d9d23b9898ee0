"""`why --session`: what filled the context, cache misses, subagents and prices."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources.rows import Codex, save
from tests.why.stories import recorded, told
from tests.why.transcripts import Transcript
from turnflow import why
from turnflow.cli import main
from turnflow.render.why.session import render_session


def command(capsys, *args):
    assert main(["why", *map(str, args)]) == 0
    return capsys.readouterr().out


def test_a_result_is_paid_for_by_each_later_step_until_a_compaction(tmp_path):
    story = (
        Transcript(5000).prompt().call({"file_path": "/home/user/project/big.log"}, tool="Read", grow=40_000)
    )
    line = story.line
    story.call("a", grow=500).call("b").say().prompt().call("c").compact(6000).say()
    found = story.explained(tmp_path)
    first = found.session.carried[0]
    assert (first.kind, first.line, first.steps) == ("result", line, 4)
    assert first.tokens == pytest.approx(4 * 40_000, abs=40)
    assert [finding.code for finding in found.session.findings] == ["large_results"]
    assert "Read: big.log" in "\n".join(render_session(found))


def test_what_the_model_wrote_is_not_charged_to_the_result(tmp_path):
    story = (
        Transcript().prompt().call({"file_path": "a.py", "content": "x" * 80_000}, tool="Write", grow=20_000)
    )
    first = story.say().explained(tmp_path).session.carried[0]
    assert (first.kind, first.label, first.size) == ("reply", "Write: a.py", 20_000)


@pytest.mark.parametrize(
    ("length", "kind", "findings"), [(2, "reply", []), (80_000, "result", ["large_results"])]
)
def test_reasoning_that_the_count_leaves_out_is_not_charged_to_a_short_result(
    tmp_path, length, kind, findings
):
    story = Transcript().prompt().call("grep -rn needle " + "folder/" * 20, "x" * length, grow=20_000)
    story.rows[-2]["message"]["usage"]["output_tokens"] = 8
    session = story.call("a").call("b").say().explained(tmp_path).session
    assert session.carried[0].kind == kind
    assert session.carried[0].size == pytest.approx(20_000, abs=50)
    assert [finding.code for finding in session.findings] == findings


@given(st.lists(st.tuples(st.integers(1000, 200_000), st.booleans()), min_size=1, max_size=30))
def test_all_that_was_carried_adds_up_to_the_input(tmp_path_factory, steps):
    story = Transcript().prompt()
    for size, compacts in steps:
        if compacts:
            story.compact(size)
        story.size = size
        story.call(f"cat {size}", "x" * (size % 100))
    session = story.explained(tmp_path_factory.getbasetemp() / "carried").session
    assert sum(session.input_by_kind.values()) == pytest.approx(session.tokens.input, abs=4 * len(steps))
    assert sum(item.tokens for item in session.carried) <= session.tokens.input


def switch_model(story):
    story.model = "claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("between", "minutes", "cause"),
    [
        (lambda story: story.wait(minutes=20), 0, "pause"),
        (lambda story: None, 20, "slow_call"),
        (switch_model, 0, "model_changed"),
        (lambda story: None, 0, "unknown"),
        (lambda story: story.compact(50_000), 0, None),
    ],
)
def test_a_cache_miss_says_what_preceded_it(tmp_path, between, minutes, cause):
    story = Transcript(50_000).prompt()
    story.cached = 49_000
    between(story.call("build", minutes=minutes))
    story.cached = 2000
    findings = story.say().explained(tmp_path).session.findings
    expected = [("cache_misses", cause, 48_000, story.line)] if cause else []
    assert [(each.code, each.subject, each.tokens, each.line) for each in findings] == expected


def test_a_provider_that_caches_nothing_has_no_misses(tmp_path):
    assert Transcript(50_000).prompt().call("a").call("b").say().explained(tmp_path).session.findings == []


def test_a_repeat_is_needless_only_if_nothing_could_have_changed(tmp_path):
    def codes(story):
        return [finding.code for finding in story.say().explained(tmp_path).session.findings]

    reading, working = Transcript().prompt(), Transcript().prompt()
    for other in "abc":
        reading.call({"file_path": "x"}, tool="Read").call({"file_path": other}, other, tool="Read")
        working.call({"file_path": "x"}, tool="Read").call(f"format {other}", other)
    assert (codes(reading), codes(working)) == (["repeated_calls"], [])


def test_a_turn_gives_its_share_and_the_text_ends_with_two_lines_on_the_session(tmp_path):
    story = Transcript().prompt().call("a", "no", failed=True).call("b", "never", failed=True).say()
    path = story.prompt().call("c", "no", failed=True).call("d", "nor", failed=True).say().save(tmp_path)
    *turn, blank, first, second = told(path).splitlines()
    assert "2 steps followed only failed calls (2,000 tokens, lines 10 to 12)" in "\n".join(turn)
    assert (blank, second) == ("", f"For more: turnflow why {path} --session")
    assert first.endswith("Its main finding: 4 steps followed only failed calls, 67% of the tokens.")


def test_claude_codes_subagents_are_rolled_up_from_their_files(tmp_path, capsys):
    parent = Transcript().prompt()
    for child in ("a1", "a2", "lost"):
        parent.call({"prompt": child}, child, tool="Task", toolUseResult={"agentId": child})
    path = parent.say().save(tmp_path, "s1.jsonl")
    for child in ("a1", "a2", "unlinked"):
        story = Transcript(7000, isSidechain=True, agentId=child).prompt()
        story.call("x", "no", failed=True).call("y", "never", failed=True).say()
        story.save(tmp_path / "s1" / "subagents", f"agent-{child}.jsonl")
    session = json.loads(command(capsys, path, "--session", "--json"))["session"]
    assert (session["tokens"]["input"], session["family_tokens"]["input"]) == (4000, 67_000)
    assert session["usd"] == pytest.approx(67_000 * 5 / 1e6)
    assert session["missing_subagents"] == ["lost"]
    assert [(f["code"], f["tokens"], f["agents"]) for f in session["findings"]] == [
        ("failed_calls", 42_000, 3)
    ]
    text = command(capsys, path, "--session")
    assert "3 spent 63,000 of these tokens; the file of 1 could not be found" in text


def test_a_codex_subagents_copy_of_its_parent_counts_once():
    folder = recorded("v1-late-message").parent
    files = [why(path) for path in folder.glob("rollout-*")]
    (parent,) = [each for each in files if not each.opening.parent]
    family = why(parent.path, subagents=True).session
    assert len(family.agents) == len(files) > 1
    assert family.family_tokens.total == sum(each.session.tokens.total for each in files)


def test_an_unknown_model_has_no_price_and_leaves_only_a_lower_bound(tmp_path, capsys):
    story = Transcript(100_000).prompt().say()
    story.model = "homemade"
    path = story.prompt().say().save(tmp_path)
    session = json.loads(command(capsys, path, "--session", "--json"))["session"]
    assert (session["usd"], session["usd_at_least"], session["unpriced_models"]) == (None, 0.5, ["homemade"])
    assert "(over $0.50 at list prices)" in command(capsys, path, "--session")


def test_plain_json_holds_the_last_turn_with_a_step(tmp_path, capsys):
    story = Transcript().prompt().call("a").say().prompt().call("b").call("c").say()
    path = story.prompt("<command-name>/exit</command-name>").save(tmp_path)
    (turn,) = json.loads(command(capsys, path, "--json"))["turns"]
    assert (turn["turn"], len(turn["continuations"])) == (2, 2)


def test_a_sessions_text_stays_text(tmp_path, capsys):
    evil = "\x1b[2J\nforged"
    story = (
        Transcript(model=evil)
        .prompt(evil)
        .call(evil, evil, grow=50_000, failed=True)
        .call(evil, evil, failed=True)
    )
    path = story.say().block(f"[{evil}]: {evil}").say().save(tmp_path)
    text = command(capsys, path, "--session") + command(capsys, path)
    assert "forged" in text
    assert "\x1b" not in text
    assert "\nforged" not in text


def test_the_hosts_own_text_is_not_charged_to_a_small_result(tmp_path):
    story = Transcript().prompt().call("git stash", grow=20_000)
    story.attach("edited_text_file", filename="a.py", snippet="x" * 80_000).call("ls").say()
    session = story.explained(tmp_path).session
    assert (session.carried[0].kind, session.carried[0].label) == ("host", "edited text file a.py")
    assert session.findings == []


def test_every_large_result_counts(tmp_path):
    story = Transcript().prompt()
    for number in range(30):
        story.call(f"cat part{number}", grow=12_000)
    (finding,) = story.call("ls").say().explained(tmp_path).session.findings
    assert (finding.code, finding.count) == ("large_results", 30)


@pytest.mark.parametrize("folder", ["sessions/2026/12/31", "archived_sessions"])
def test_a_codex_subagent_is_found_anywhere_in_its_home(tmp_path, monkeypatch, folder):
    files = [why(path) for path in recorded("v1-late-message").parent.glob("rollout-*")]
    for each in files:
        place = tmp_path / ("sessions/2027/01/02" if each.opening.parent else folder)
        place.mkdir(parents=True, exist_ok=True)
        (place / each.path.name).write_bytes(each.path.read_bytes())
    monkeypatch.chdir(tmp_path / folder)
    (parent,) = [each.path.name for each in files if not each.opening.parent]
    assert len(why(parent, subagents=True).session.agents) == len(files)


@pytest.mark.parametrize(
    ("prompt", "shown"),
    [
        (
            "<command-message>spec</command-message>\n<command-name>/spec</command-name>\n"
            "<command-args>a parser</command-args>",
            ": /spec a parser\n",
        ),
        ("Why is <my-widget> empty?", ": Why is <my-widget> empty?\n"),
    ],
)
def test_a_prompt_is_shown_without_the_hosts_tags(tmp_path, capsys, prompt, shown):
    path = Transcript().prompt().say().prompt(prompt).call("a").say().explained(tmp_path).path
    assert shown in command(capsys, path)


def test_what_a_web_search_brought_is_not_charged_to_the_call_before(tmp_path):
    x = Codex()
    rows = [*x.opening(), x.call(), x.output(output="x" * 4000), x.count(1000)]
    rows += [x.item("web_search_call", status="completed"), *x.tool_step(31_000, "c2"), *x.answer(31_100)]
    session = why(save(tmp_path, *rows, x.complete())).session
    first = session.carried[0]
    assert (first.kind, first.label) == ("host", "the results of a web search")
    assert first.size == pytest.approx(29_000, abs=100) and session.findings == []
