"""Search, addresses, phones and paper, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.report.sessions import example, rollout, transcript, use
from tests.sources.rows import Claude, save
from turnflow import report
from turnflow.render.report import Budget

c = Claude()
CHOSEN = ".mark[aria-current]"
OUTPUT = "filler line\n" * 3000 + "the Needle (a+b)\n" + "filler line\n" * 3000 + "the very end"
HEBREW = "תקן את הבדיקה!"


@pytest.fixture
def session(tmp_path):
    """Six turns. The first holds a long output, and the second an edit."""
    edit = use(
        c, 3, "c2", "Edit", file_path="a.py", old_string='keep\nsay("old")\n', new_string="keep\nneedle\n"
    )
    first = c.user(HEBREW), c.call(1), c.result(content=OUTPUT), c.reply(2)
    others = [row for number in range(5, 9) for row in (c.user(), c.reply(number))]
    return save(tmp_path, *first, c.user("Edit it."), edit, c.result("c2"), c.reply(4), others)


def title(page):
    return page.locator("#inspector h3")


def test_search_finds_the_middle_of_a_long_output_in_a_closed_turn(show, session):
    page = show(session)
    page.keyboard.press("/")
    page.keyboard.type("needle (A+")
    expect(page.locator("#found h2")).to_have_text("1 item: “needle (A+”")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(title(page)).to_have_text("Bash")
    expect(page.locator("#inspector mark")).to_have_text("Needle (a+")
    expect(page.locator("#inspector mark")).to_be_in_viewport()
    expect(page.locator(CHOSEN)).to_be_in_viewport()


def test_the_details_step_through_the_hits_and_back_leads_to_the_list(show, session):
    page = show(session, address="#q=needle")
    expect(page.locator("#search")).to_have_value("needle")
    page.locator("#found li a").first.click()
    page.get_by_label("The next item found").click()
    expect(title(page)).to_have_text("Edit")
    expect(page.locator(".stepper")).to_contain_text("2 of 2")
    page.go_back()
    expect(page.locator("#found li").first).to_be_in_viewport()
    expect(page.locator("#inspector")).to_be_hidden()


def test_search_says_what_it_cannot_see(show, session):
    page = show(session, address="#q=Needle+(a", budget=Budget(text_bytes=20_000))
    expect(page.locator("#found h2")).to_contain_text("No items")
    expect(page.locator("#found .notice")).to_contain_text("in the middle of 1 long text")


def test_search_reaches_a_subagents_file(show):
    page = show(transcript("subagent-stop-block"), address="#q=echo+sub")
    page.locator("#found li a").click()
    assert page.url.endswith("#subagent-a62a77bb224c37712/line-14.2&q=echo+sub")
    expect(page.locator(f".agent {CHOSEN}")).to_contain_text("echo sub")


def test_an_address_survives_reload_back_and_forward(show, session):
    page = show(session, address="#turn-2")
    page.locator("#turn-2 .mark.call").click()
    assert page.url.endswith("#line-6.2")
    page.locator("#turn-2 .mark.step").last.click()
    page.keyboard.press("Home")
    for move, arrival in ((page.reload, "prompt"), (page.go_back, "Edit"), (page.go_forward, "prompt")):
        move()
        expect(title(page)).to_contain_text(arrival)
        expect(page.locator(f"#turn-2 {CHOSEN}")).to_be_in_viewport()


@pytest.mark.parametrize(
    "path", [example("subagent"), transcript("subagent-stop-block"), rollout("stop-demands-denied-tool")]
)
def test_every_item_has_an_address_of_its_own(show, path):
    page = show(path)
    labels = {}
    for mark in page.locator(".score .mark:not(.resumed)").all():
        mark.click()
        labels[page.url] = mark.get_attribute("aria-label")
    assert len(labels) == page.locator(".score .mark:not(.resumed)").count()
    for url, label in labels.items():
        page.goto(url)
        expect(page.locator(CHOSEN)).to_have_attribute("aria-label", label)


def test_an_address_opens_the_fold_around_it(show):
    page = show(rollout("goal-chain-30"), address="#turn-17")
    expect(title(page)).to_have_text("goal, turn 17")
    expect(page.locator(CHOSEN)).to_be_in_viewport()


@pytest.mark.parametrize("address", ["#turn-99", "#subagent-x/line-1", "#list=constructor", "#%", "#q=%"])
def test_an_address_that_leads_nowhere_does_no_harm(show, session, address):
    page = show(session, address=address)
    page.locator("#turn-1 summary").click()
    expect(page.locator("#turn-1 .mark.call")).to_be_visible()


def test_a_finding_and_the_chart_lead_to_their_items(show):
    page = show(transcript("stop-block-3-with-tools"))
    page.locator(".finding .place a").first.click()
    expect(page.locator("#inspector")).to_contain_text("verdictblocked")
    expect(page.locator(".stepper")).to_contain_text("1 of 3")
    page.locator("#context .growth a").nth(2).click()
    expect(title(page)).to_have_text("step 3")


def test_an_edit_reads_as_its_difference(show, session):
    page = show(session, address="#line-7")
    expect(page.locator("#inspector del")).to_have_text(['say("old")'])
    expect(page.locator("#inspector ins")).to_have_text(["needle"])


def test_right_to_left_text_starts_at_the_right(show, session):
    page = show(session, address="#line-1")
    edges = """node => [0, node.textContent.length - 1].map((at) => {
        const range = new Range(), text = document.createTreeWalker(node, NodeFilter.SHOW_TEXT).nextNode();
        range.setStart(text, at);
        range.setEnd(text, at + 1);
        return range.getBoundingClientRect().left;
    })"""
    for selector in ("#inspector pre", "#turn-1 q", "#turn-1 .mark.start span"):
        first, last = page.locator(selector).evaluate(f"node => ({edges})(node)")
        middle = page.locator(selector).evaluate("node => node.getBoundingClientRect().left")
        assert first > last >= middle, selector
    box = page.locator("#inspector pre").bounding_box()
    assert page.locator("#inspector pre").evaluate(edges)[1] > box["x"] + box["width"] / 2


@pytest.mark.parametrize("width", [390, 900, 1366])
def test_nothing_lies_over_the_focus(show, width):
    page = show(rollout("stop-demands-denied-tool"), width=width, address="#line-18")
    is_on_top = """() => {
        const node = document.activeElement, { left, top, bottom } = node.getClientRects()[0] ?? {};
        const [x, y] = [left + 4, Math.min(bottom - 4, top + 20)];
        return node === document.body || node.contains(document.elementFromPoint(x, y));
    }"""
    for key in ["ArrowRight"] * 14 + ["Tab"] * 25 + ["Shift+Tab"] * 25:
        page.keyboard.press(key)
        assert page.evaluate(is_on_top), (key, page.evaluate("document.activeElement.outerHTML"))


def test_the_details_open_and_close_on_a_phone(show):
    page = show(example("stop-loop"), width=390, has_touch=True)
    details = page.locator("#inspector")
    expect(details).to_be_hidden()
    for close in (page.get_by_role("button", name="Close").tap, lambda: page.keyboard.press("Escape")):
        page.locator(".score .mark.hook").first.tap()
        expect(details).to_be_in_viewport()
        close()
        expect(details).to_be_hidden()
        expect(page.locator(CHOSEN)).to_be_focused()


def test_a_long_session_fits_a_phone(show, session):
    page = show(session, width=360, address="#turn-1&q=filler")
    expect(page.locator("#turn-1 .costs")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("width", [390, 1366])
def test_print_shows_the_chosen_item_whole(show, session, width):
    page = show(session, width=width, address="#line-3")
    page.emulate_media(media="print")
    details = page.locator("#inspector")
    expect(details).to_contain_text("the very end")
    assert details.evaluate("node => node.scrollHeight - node.clientHeight") == 0
    assert details.evaluate("node => getComputedStyle(node).position") == "static"


def test_search_and_links_work_in_the_frame_of_a_notebook(browser, session):
    with browser.new_page() as page:
        page.set_content(report(session)._repr_html_())
        frame = page.frame_locator("iframe")
        frame.locator("#search").fill("say(")
        frame.locator("#found li a").click()
        expect(frame.locator("#inspector h3")).to_have_text("Edit")
