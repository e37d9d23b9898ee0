"""`scan --by`, `--until` and `--fail-on`."""

import json
import subprocess
import sys
import time

import pytest
from genai_prices.data import providers
from genai_prices.types import TieredPrices

from tests.sources.rows import Codex, save
from tests.why.stories import RECORDED
from tests.why.transcripts import Transcript, recording
from turnflow import scan
from turnflow.analysis.why.bill import RATE_THRESHOLDS
from turnflow.cli import main


@pytest.fixture
def zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    set_zone("UTC")
    yield set_zone
    monkeypatch.undo()
    time.tzset()


def groups(capsys, *args):
    assert main(["scan", "--json", *map(str, args)]) == 0
    return json.loads(capsys.readouterr().out)["groups"]


def over_midnight(folder):
    return Transcript(start="2026-06-01T23:50:00").prompt().call("a", minutes=20).call("b").say().save(folder)


def test_a_step_counts_on_its_own_local_day(tmp_path, capsys, zone):
    def days(*args):
        return {each["day"]: each["tokens"]["input"] for each in groups(capsys, path, "--by", "day", *args)}

    path = over_midnight(tmp_path)
    time.sleep(0.05)  # A file is cached only once it has settled.
    assert days() == {"2026-06-01": 1000, "2026-06-02": 2000}
    assert days("--until", "2026-06-01") == {"2026-06-01": 1000}
    assert days("--since", "2026-06-02") == {"2026-06-02": 2000}
    assert days("--until", "2026-05-31") == {}
    zone("JST-9")
    assert days() == {"2026-06-02": 3000}


@pytest.mark.parametrize("by", ["project", "day,model", "cause", "hook", "hook,cause,model,day,project"])
def test_groups_add_up_to_the_totals(by):
    result = scan([RECORDED, recording("claude-advisor")], by=by, jobs=1)
    assert all(list(group.keys) == by.split(",") for group in result.groups)
    assert sum(group.tokens.total for group in result.groups) == result.totals.tokens.total
    assert sum(group.all_tokens.total for group in result.groups) == result.totals.costs.tokens


def test_a_hook_is_charged_with_the_work_that_it_set_off(tmp_path, capsys):
    path = Transcript().prompt().say().block("[./test.sh]: Red.").call("fix").say().save(tmp_path)
    found = {
        (each["hook"], each["cause"]): each["model_steps"]
        for each in groups(capsys, path, "--by", "hook,cause")
    }
    assert found == {(None, "prompt"): 1, ("./test.sh", "stop_hook"): 1, ("./test.sh", "tool_result"): 1}


def test_reads_writes_and_output_have_their_own_rates(tmp_path):
    usage = {
        "input_tokens": 1000,
        "cache_read_input_tokens": 100_000,
        "cache_creation_input_tokens": 30_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 10_000},
        "output_tokens": 2000,
    }
    (group,) = scan(Transcript().prompt().say(**usage).save(tmp_path), by="model").groups
    assert group.usd == pytest.approx(
        (1000 * 5 + 100_000 * 0.5 + 20_000 * 6.25 + 10_000 * 10 + 2000 * 25) / 1e6
    )


def test_each_step_has_the_rates_of_its_own_size(tmp_path):
    story = Transcript(150_000, model="claude-sonnet-4-5").prompt().call("a").call("b", grow=100_000).say()
    (group,) = scan(story.save(tmp_path), by="model").groups
    assert group.usd == pytest.approx((2 * 150_000 * 3 + 250_000 * 6) / 1e6)


def test_a_dearer_level_of_service_has_its_own_rates(tmp_path):
    def usd(tier):
        x = Codex()
        settings = x.event("thread_settings_applied", thread_settings={"service_tier": tier})
        rows = [*x.opening(), settings, x.row("turn_context", model="gpt-5"), *x.answer(100_000)]
        return scan(save(tmp_path, rows), by="model", cache=False).groups[0].usd

    assert (usd("default"), usd("priority")) == (0.125, 0.25)


def test_no_line_of_a_bill_spans_a_change_of_rates():
    starts = {
        tier.start
        for provider in providers
        if provider.id in ("anthropic", "openai")
        for model in provider.models
        for each in (model.prices if isinstance(model.prices, list) else [model])
        for rate in vars(each.prices).values()
        if isinstance(rate, TieredPrices)
        for tier in rate.tiers
    }
    assert {200_000} <= starts <= set(RATE_THRESHOLDS)


def test_an_unknown_model_has_no_price(tmp_path, capsys):
    path = Transcript(model="homemade").prompt().say().save(tmp_path)
    assert [each["usd"] for each in groups(capsys, path, "--by", "model")] == [None]
    main(["scan", str(path), "--by", "model"])
    text = capsys.readouterr().out
    assert "no price" in text
    assert "$" not in text


def test_only_the_commands_that_show_prices_load_them():
    script = (
        "import sys, turnflow.cli as cli; cli.main(sys.argv[1:]); sys.exit('genai_prices' in sys.modules)"
    )
    path = str(recording("claude-rewake"))
    loads = [
        subprocess.run(
            [sys.executable, "-c", script, *args, path], capture_output=True, check=False
        ).returncode
        for args in (["why"], ["scan"], ["why", "--session"])
    ]
    assert loads == [0, 0, 1]


def test_sessions_are_ranked_by_the_cost_of_their_findings(tmp_path):
    Transcript(90_000, sessionId="large").prompt().call("a").say().save(tmp_path, "large.jsonl")
    failing = (
        Transcript(sessionId="failing").prompt().call("a", "no", failed=True).call("b", "nor", failed=True)
    )
    failing.say().save(tmp_path, "failing.jsonl")
    assert [(s.id, s.finding_tokens) for s in scan(tmp_path).sessions] == [("failing", 2000), ("large", 0)]


def test_fail_on_runaway_passes_only_what_it_has_read(tmp_path, capsys):
    def code(*paths):
        return main(["scan", "--fail-on", "runaway", *map(str, paths)])

    (tmp_path / "empty").mkdir()
    (tmp_path / "broken.jsonl").write_text("no session\n")
    healthy = recording("codex-thirty-patches")
    assert (code(healthy), code(healthy, recording("codex-call-loop"))) == (0, 1)
    assert (code(tmp_path / "empty"), code(healthy, tmp_path / "broken.jsonl")) == (2, 2)
    assert "a runaway cannot be ruled out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--by", "day,week"], "cannot group by 'week'"),
        (["--since", "2026-06-02", "--until", "2026-06-01"], "ends"),
    ],
)
def test_bad_options_are_refused(capsys, args, message):
    assert main(["scan", *args]) == 2
    assert message in capsys.readouterr().err


def test_a_loop_whose_cause_a_stream_hides_still_fails_the_check(capsys):
    assert main(["scan", "--fail-on", "runaway", str(RECORDED / "codex-stream-0.177.4/stop-loop")]) == 1
    assert "something that the file does not show sent the model back 11 times" in capsys.readouterr().out


def test_a_stream_beside_its_sessions_own_file_is_a_copy(tmp_path):
    stream = RECORDED / "codex-stream-0.177.4/tools/stream.jsonl"
    (alone,) = scan(stream).sessions
    x = Codex()
    rollout = save(tmp_path, x.header(alone.id), x.started(), x.typed(), x.answer(7), x.complete())
    both = scan([stream, rollout])
    assert (both.totals.tokens.total, [(each.path, each.code) for each in both.skipped]) == (
        7,
        [(stream, "copy")],
    )


def test_a_subagent_that_was_not_named_is_told_of_and_fails_the_check(tmp_path, capsys):
    parent = Transcript().prompt().call({}, tool="Task", toolUseResult={"agentId": "a1"}).say()
    path = str(parent.save(tmp_path, "s1.jsonl"))
    child = Transcript(isSidechain=True, agentId="a1").prompt()
    for _ in range(12):
        child.call("ls")
    child.say().save(tmp_path / "s1" / "subagents", "agent-a1.jsonl")
    assert (main(["scan", path]), main(["why", path])) == (0, 0)
    text = capsys.readouterr().out
    assert "Left out: 1 subagent whose file was not read." in text
    assert "without its 1 subagent" in text
    assert main(["scan", path, "--fail-on", "runaway"]) == 1
