"""The driver, with stand-ins for turnflow and the real program."""

import itertools
import json
import sys

import pytest

from tests.differential import __main__ as cli
from tests.differential.comparison import signature
from tests.differential.conformance import case_files, differences
from tests.differential.drawing import draw_plan, drawn_once
from tests.differential.excuses import EXCUSES, Excuse
from tests.differential.search import Search
from tests.differential.shrinking import shrink
from tests.differential.stand_ins import faithful, planted
from tests.differential.strategies import HOSTS
from tests.differential.subject import Failure, Subject

SESSIONS = 50
KIND = "hook_runs[Stop].status"


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.differential.search.draw_plan", drawn_once)

    def run(reference=faithful, candidate=planted, host="codex", jobs=1, **options):
        options = {"seed": 1, "output": tmp_path, "shrink_budget": 200, **options}
        return Search(host=HOSTS[host], reference=reference, candidate=candidate, **options).run(
            SESSIONS, jobs
        )

    return run


@pytest.mark.parametrize("host", HOSTS)
def test_a_planted_difference_is_found_shrunk_and_saved_once(host, search, tmp_path):
    tally = search(host=host, jobs=2)

    assert (tally.sessions, list(tally.kinds), tally.races) == (SESSIONS, [KIND], {})
    assert tally.differences > 1
    assert list(tmp_path.iterdir()) == [tally.kinds[KIND].path]
    saved = case_files.load(tally.kinds[KIND].path)
    assert list(differences(saved["expected"], faithful(saved))) == []
    assert len(list(differences(saved["expected"], planted(saved)))) == 1
    [step] = saved["scenario"]["steps"]
    assert all(reply.keys() == {"say"} for reply in step["model"])
    assert json.dumps(saved["files"]).count('"type": "command"') == 1
    assert f"{SESSIONS} sessions, {tally.differences} differences of 1 kinds" in tally.summary()


def test_subjects_that_agree_leave_nothing(search, tmp_path):
    tally = search(candidate=lambda case: faithful(case))

    assert (tally.sessions, tally.kinds, tally.races, list(tmp_path.iterdir())) == (SESSIONS, {}, {}, [])


@pytest.mark.parametrize("steady_runs", [1, 2])
def test_a_flaky_reference_is_a_race_and_is_not_saved(steady_runs, search, tmp_path):
    """With two steady runs it passes the first check, and is caught only before saving."""
    runs = {}

    def flaky(case):
        number = next(runs.setdefault(repr(case), itertools.count()))
        return planted(case) if number < steady_runs else faithful(case)

    tally = search(reference=flaky, candidate=faithful, shrink_budget=0)

    assert tally.races
    assert (tally.kinds, list(tmp_path.iterdir())) == ({}, [])


@pytest.mark.parametrize(
    ("change", "excused"),
    [({}, True), ({"host": "claude"}, False), ({"case": "absent words"}, False), ({"line": "^turns"}, False)],
)
def test_an_excuse_covers_only_what_it_names(change, excused, search):
    fields = {"host": "codex", "page": "hooks.md", "quote": "", "case": "onFailure", "line": r"\.status: "}

    tally = search(excuses=(Excuse(**fields | change),), shrink_budget=0)

    assert (tally.excused > 0, tally.differences == 0) == (excused, excused)


def test_an_excuse_must_quote_the_manual():
    fields = {"host": "codex", "page": "hooks.md", "case": "", "line": ""}

    assert Excuse(quote="Where turnflow differs", **fields).is_documented()
    assert not Excuse(quote="words that no page has", **fields).is_documented()
    assert [excuse for excuse in EXCUSES if not excuse.is_documented()] == []


def test_a_crash_is_a_difference_unless_the_reference_fails_too(search):
    def crashing(case):
        return Failure("the subject exited with 1")

    assert list(search(candidate=crashing).kinds) == ["only the candidate fails: the subject exited with N"]
    both = search(reference=crashing, candidate=crashing)
    assert (both.kinds, len(both.refused)) == ({}, SESSIONS)


def test_shrinking_keeps_to_its_budget():
    host, tried = HOSTS["codex"], []
    plan = draw_plan(host.plans, 1, 1)

    assert host.build(shrink(plan, host.build, tried.append, budget=7)) == host.build(plan)
    assert len(tried) == 7


def test_a_signature_names_items_and_not_their_places():
    reference = {"files": {"h12.stdin": [{}, {"hook_event_name": "Stop"}]}}

    assert (
        signature("files.h12.stdin[1].cwd: missing, expected 1", reference)
        == "files.h.stdin[Stop].cwd missing"
    )


def test_a_subject_runs_in_the_case_s_own_folder():
    case = HOSTS["codex"].build(draw_plan(HOSTS["codex"].plans, 1, 1))
    report = "import json, os; print(json.dumps({'places': [os.getcwd(), os.environ['CODEX_HOME']]}))"

    assert Subject((sys.executable, "-c", report))(case)["places"] == ["{{project}}", "{{home}}"]
    assert Subject(("false",))(case) == Failure("the subject exited with 1")


def test_the_command_refuses_to_run_with_a_network(monkeypatch, capsys):
    monkeypatch.setattr(cli, "is_offline", lambda: False)

    with pytest.raises(SystemExit, match="2"):
        cli.main(["--binary", "true"])

    assert "loopback-only" in capsys.readouterr().err
