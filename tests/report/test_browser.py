"""The page in headless Chromium."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

from tests.bench.inputs import write_session
from tests.report.sessions import example, rollout
from tests.support import hook_set, one_turn, shell
from turnflow import report, run, why
from turnflow.render.why import render_why

MARKUP = "</script><img src=canary.png onerror=document.title=1><!--<script>{{7*7}}&amp;"
CHOSEN = ".mark[aria-current]"


def boxes(page, selector):
    script = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"
    return page.locator(f".score {selector}").evaluate_all(script)


def style_of(locator, name):
    return locator.evaluate("(node, name) => getComputedStyle(node)[name]", name)


def test_the_answer_is_that_of_why_and_needs_no_script(show):
    session = rollout("stop-demands-denied-tool")
    page = show(session, java_script_enabled=False)
    paragraphs = "\n".join(render_why(why(session))).split("\n\n")[:-1]
    said = [word for paragraph in paragraphs if "  steps  " not in paragraph for word in paragraph.split()]
    assert page.locator("#answer").inner_text().split() == [word.replace("`", "") for word in said]
    expect(page.locator("#cost tr.by-stop_hook td").nth(1)).to_have_text("12")


def test_the_runaway_reads_in_one_screen_and_unfolds(show):
    page = show(rollout("runaway-stop-500"))
    assert page.locator(".row").count() == 1
    assert max(box["bottom"] for box in boxes(page, ".mark")) < 768
    page.locator(".mark.fold", has_text="498 more rounds").click()
    page.get_by_role("button", name="Unfold").click()
    expect(page.locator(".mark.step")).to_have_count(501)
    page.keyboard.press("Escape")
    expect(page.locator(".mark.step")).to_have_count(3)


def test_the_keyboard_reaches_everything(show):
    page = show(example("stop-loop"))
    title = page.locator("#inspector h3")
    for _ in ("findings", "search", "theme", "where", "ended", "heading", "timeline"):
        page.keyboard.press("Tab")
    moves = [
        *(("Home", "prompt"), ("ArrowRight", "step 1"), ("n", "Stop"), ("ArrowRight", "step 2")),
        *(("c", "Stop"), ("End", "completed"), ("p", "Stop"), ("ArrowLeft", "step 3")),
        *(
            ("ArrowDown", "exec_commandfailed"),
            ("Home", "prompt"),
            ("ArrowDown", "step 1"),
            ("ArrowUp", "prompt"),
        ),
    ]
    for key, arrival in moves:
        page.keyboard.press(key)
        expect(title).to_have_text(arrival)
        expect(page.locator(CHOSEN)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#inspector")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(CHOSEN)).to_be_focused()


def test_a_step_leads_to_its_hook_with_stdin_output_verdict_and_duration(show):
    page = show(example("stop-loop"))
    page.locator(".mark.step", has_text="step 4").click()
    page.locator("#inspector .link.by-stop_hook").click()
    for text in ('"stop_hook_active": true', "The tests have not passed yet.", "verdictblocked", " ms"):
        expect(page.locator("#inspector")).to_contain_text(text)


def test_concurrent_hooks_stand_one_above_the_other(show):
    slow, quick = boxes(show(example("racing-rewrites")), ".hook")
    assert slow["left"] == quick["left"] < quick["right"] < slow["right"]
    assert slow["bottom"] < quick["top"]


@pytest.mark.parametrize("width", [390, 1366])
def test_nothing_overlaps_or_overflows(show, width):
    for session in (example("subagent"), rollout("goal-ending-tool-blocked")):
        page = show(session, width=width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for one, other in combinations(boxes(page, ".mark"), 2):
            beside = one["right"] <= other["left"] or other["right"] <= one["left"]
            assert beside or one["bottom"] <= other["top"] or other["bottom"] <= one["top"]


def test_inferred_and_unknown_facts_look_different(show):
    page = show(rollout("code-mode-block"))
    inferred = page.locator(".score .call.inferred")
    assert style_of(inferred, "borderTopStyle") == "dashed"
    assert style_of(inferred, "borderTopColor") != style_of(page.locator(".turn"), "backgroundColor")
    assert style_of(page.locator(".score .call").first, "borderTopStyle") == "solid"
    page.locator(".score .hook").click()
    expect(page.locator("#inspector h4", has_text="stdin")).to_contain_text("not in the file")
    assert "gradient" in style_of(show(example("crash")).locator(".score .hook"), "backgroundImage")


def test_light_and_dark_follow_the_system_and_the_switch(show):
    page = show(example("stop-loop"), color_scheme="dark")

    def is_dark():
        ink, paper = (style_of(page.locator("body"), name) for name in ("color", "backgroundColor"))
        return int(paper[4:].split(",")[0]) < int(ink[4:].split(",")[0])

    assert is_dark()
    page.emulate_media(color_scheme="light")
    assert not is_dark()
    page.locator("#theme").press("Enter")
    assert is_dark()


def test_a_long_session_draws_a_turn_when_it_is_chosen(show, tmp_path):
    write_session("claude-code", tmp_path / "long.jsonl", 2)
    page = show(tmp_path / "long.jsonl")
    assert page.locator(".score").count() == 0
    page.locator("#overview a[href='#turn-2']").click()
    expect(page.locator(f"#turn-2 {CHOSEN}")).to_be_focused()
    page.locator("#turn-1 summary").press("Enter")
    expect(page.locator("#turn-1 .mark.start")).to_be_visible()


def test_text_from_the_session_stays_text(show, tmp_path):
    hooks = hook_set(("PreToolUse", f"echo '{MARKUP}' >&2; exit 2"))
    scenario = one_turn(shell(MARKUP), {"call": MARKUP, "result": {"output": MARKUP}}, MARKUP + "\u202e\x1b")
    scenario["steps"][0]["prompt"] = MARKUP
    page = show(run(scenario, hooks=hooks, cwd=tmp_path, log=tmp_path / "<img src=canary.png>.jsonl").log)
    expect(page.locator("#answer")).to_contain_text(MARKUP)
    for mark in page.locator(".score .mark:is(.start, .call, .hook)").all():
        mark.click()
        expect(page.locator("#inspector")).to_contain_text(MARKUP)
    page.locator(".mark.step").last.click()
    expect(page.locator("#inspector pre")).to_have_text(MARKUP + "\\u202e\\u001b")
    assert page.locator("img").count() == 0
    assert page.title() == "<img src=canary.png>.jsonl · turnflow"


def test_the_policy_runs_no_other_script(browser, tmp_path):
    html = report(example("crash")).html.replace("</body>", "<script>document.title = 'ran'</script></body>")
    (tmp_path / "page.html").write_text(html, encoding="utf-8")
    with browser.new_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        assert page.title() == "log.jsonl · turnflow"


def test_the_page_works_in_the_frame_of_a_notebook(browser):
    with browser.new_page() as page:
        page.set_content(report(example("stop-cap"))._repr_html_())
        frame = page.frame_locator("iframe")
        frame.locator(".mark.step").first.click()
        expect(frame.locator("#inspector h3")).to_have_text("step 1")
