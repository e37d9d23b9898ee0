"""The page holds all that `why --session` shows, and links it to the items."""

import re

import pytest

from tests.report.sessions import drawn, outline_of, rollout, text_of, transcript
from tests.sources.rows import Claude, save
from tests.why.transcripts import RECORDINGS, recording
from turnflow import report, why
from turnflow.analysis.report.growth import ContextGrowth, ContextPoint
from turnflow.render.why import findings
from turnflow.render.why.session import item_words, session_facts, session_headline

c = Claude()
SESSIONS = [*sorted(RECORDINGS.glob("*.jsonl")), transcript("subagent-stop-block")]


def step(number, *, fresh=0, cached=0, model="claude-sonnet-4-5", call=None):
    row = c.call(number, call) if call else c.reply(number)
    row["message"] |= {"model": model, "usage": {"input_tokens": fresh, "cache_read_input_tokens": cached}}
    return row


@pytest.mark.parametrize("path", SESSIONS, ids=lambda path: path.stem)
def test_the_page_says_what_why_says_of_the_session(path):
    explanation, page = why(path, subagents=True), text_of(report(path).html).replace("`", "").lower()
    session, cwd = explanation.session, explanation.cwd
    said = [session_headline(session), *(fact for _, fact in session_facts(explanation))]
    for finding in session.findings:
        said += [findings.statement(finding), findings.advice(finding), findings.lines_of(finding)]
        said.append(findings.evidence(finding, cwd) or "")
    said += map(findings.hook_title, session.hooks.values())
    said += [item_words(agent, item, cwd) for agent, item in session.carried_by_agent]
    assert [words for words in said if " ".join(words.replace("`", "").lower().split()) not in page] == []


def test_a_finding_lists_exactly_its_steps(tmp_path):
    rows = []
    for number, fails in enumerate([True, False, True, False], 1):
        rows += [c.call(number, f"c{number}", f"Tool{number}"), c.result(f"c{number}", is_error=fails)]
    path = save(tmp_path, c.user(), rows, c.reply(5))
    assert 'href="#line-4&amp;list=finding-1"' in report(path).html
    assert [item["title"] for item in drawn(path) if "finding-1" in item.get("lists", ())] == [
        "step 2",
        "step 4",
    ]


def test_the_chart_marks_cache_misses_and_compactions(tmp_path):
    cached = [step(1, fresh=50_000), c.user(), step(2, cached=50_000), c.user()]
    rows = step(3, fresh=51_000), c.system("compact_boundary"), step(4, fresh=9000)
    path = save(tmp_path, c.user(), cached, *rows)
    points = outline_of(path).main.growth.points
    assert [(point.size, point.miss_line, point.compaction_line) for point in points] == [
        (50_000, None, None),
        (50_000, None, None),
        (51_000, 6, None),
        (9000, None, 7),
    ]
    markers = re.findall(r'class="(miss|compaction)" href="#(line-\d+)"', report(path).html)
    assert markers == [("miss", "line-6"), ("compaction", "line-7")]


def test_a_long_chart_keeps_its_peak_and_its_marks():
    growth = ContextGrowth(10)
    for number in range(1, 1001):
        if number == 700:
            growth.note_compaction(7000)
        growth.add(ContextPoint(number, 1, number, 9999 if number == 333 else number, 0))
    assert (len(growth.points), growth.steps_a_point) == (8, 128)
    assert max(growth.points, key=lambda point: point.size).step == 333
    assert [point.compaction_line for point in growth.points if point.compaction_line] == [7000]


def test_a_model_without_a_price_has_none_and_not_zero(tmp_path):
    def page(model):
        rows = step(1, fresh=100_000, call="c1"), c.result(), step(2, fresh=100_000, model=model)
        return text_of(report(save(tmp_path, c.user(), *rows)).html)

    assert "($0.60 at list prices)" in page("claude-sonnet-4-5")
    mixed = page("home-made")
    assert "(over $0.30 at list prices)" in mixed and "tool result 1 100,000 50% no price" in mixed
    assert "$0.00" not in mixed


def test_each_turn_has_its_own_tokens_by_cause(tmp_path):
    path = save(tmp_path, c.user(), c.reply(100), c.user(), c.call(200), c.result(), c.reply(600))
    first, second = map(text_of, report(path).html.split('<details class="turn')[1:])
    assert "prompt 1 100 100%" in first
    assert "tool result 1 600 75%" in second and "prompt 1 200 25%" in second


def test_the_page_leads_with_the_session_unless_a_turn_is_asked_for():
    path = rollout("multi-turn-tools")
    assert "<h1>The session spent" in report(path).html
    assert "<h1>The turn" in report(path, turn=1).html


@pytest.mark.parametrize("name", ["codex-heartbeats", "claude-rewake", "claude-call-loop"])
def test_each_turn_of_a_runaway_is_flagged(name):
    [loop] = why(recording(name)).runaways
    cards = report(recording(name)).html.split('<details class="turn card" id="turn-')[1:]
    flagged = sorted(int(card.partition('"')[0]) for card in cards if '"badge">runaway' in card)
    assert flagged == list(range(loop.first_turn, loop.last_turn + 1))
