"""`replay --invariants` applies a user's invariants to files of any kind."""

import json

import pytest

from tests.index.asking import mark_densely
from tests.support import ROOT
from turnflow.cli import main

LOG = str(ROOT / "rollouts/examples/blocked-tool/log.jsonl")
ROLLOUT = str(next((ROOT / "rollouts/recorded/codex-0.177.4/multi-turn-tools").glob("rollout-*")))
RULES = """
from turnflow import events
from turnflow.lifecycle.invariants import Evidence
from turnflow.testing import INVARIANTS, Invariant, on

print("loading")

class NoCalls(Invariant):
    @on(events.ToolCalled)
    def look(self, event, record):
        self.fail(f"it sent {event.args}", record)
"""
NEVER_FAILS = RULES.replace("ToolCalled", "CrashNoticed")


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def replay(source, *words, module="rules.py"):
        (tmp_path / "rules.py").write_text(source)
        return main(["replay", *words, "--invariants", module]), *capsys.readouterr()

    return replay


@pytest.mark.parametrize("file", [LOG, ROLLOUT])
@pytest.mark.parametrize("options", [["--quiet"], [], ["--show", "2"]])
def test_a_violation_exits_1_whichever_program_wrote_the_file(replay, file, options):
    assert replay(NEVER_FAILS, file, *options)[0] == 0
    status, out, _ = replay(RULES, file, *options)
    assert status == 1 and "invariant broken: NoCalls" in out and "'cmd'" in out


def test_the_cache_spares_them_no_record(replay, monkeypatch):
    mark_densely(monkeypatch, 100_000)
    runaway = str(next((ROOT / "rollouts/recorded/codex-0.177.4/runaway-stop-500").glob("rollout-*")))
    assert main(["replay", runaway, "--show", "2"]) == 0
    midway = RULES.replace("ToolCalled", "Event").replace("self.f", "record.line // 10 == 150 and self.f")
    status, out, _ = replay(midway.replace("event.args", "record.line"), runaway, "--show", "2")
    assert status == 1 and "it sent 150" in out


def test_each_file_gets_invariants_of_its_own_and_the_json_stays_clean(replay, tmp_path):
    (tmp_path / "house_rules_by_name.py").write_text(RULES)
    status, out, _ = replay("", LOG, LOG, "--quiet", "--json", module="house_rules_by_name")
    first, second = json.loads(out)["files"]
    assert (
        status == 1 and first["violations"] == second["violations"] != [] and "NoCalls" in first["invariants"]
    )


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ("class Child(NoCalls): pass", ["Child"]),
        ("one = NoCalls(); one.name = 'one'", ["one"]),
        ("class Child(NoCalls): pass\nINVARIANTS = [*INVARIANTS, NoCalls, Child]", ["NoCalls", "Child"]),
    ],
)
def test_which_invariants_a_module_gives(replay, more, names):
    [report] = json.loads(replay(RULES + more, LOG, "--quiet", "--json")[1])["files"]
    assert list(dict.fromkeys(each["name"] for each in report["violations"])) == names


def test_one_that_does_not_apply_is_named(replay):
    status, out, _ = replay(RULES + "    needs = Evidence.INPUTS", ROLLOUT, "--quiet")
    assert status == 0 and "Not applied" in out and "NoCalls" in out


@pytest.mark.parametrize(
    ("source", "module", "said"),
    [
        ("", "missing.py", "missing.py: cannot load it"),
        ("", "missing_rules", "No module named"),
        ("def (", "rules.py", "line 1"),
        ("\nraise SystemExit(0)", "rules.py", "(rules.py:2)"),
        ("x = 1", "rules.py", "checks nothing"),
        ("INVARIANTS = 3", "rules.py", "must be a list"),
        ("INVARIANTS = [print]", "rules.py", "no Invariant"),
        (RULES + "    def __init__(self, limit): pass", "rules.py", "cannot be set up"),
        (RULES.replace("event.args", "event.nope"), "rules.py", "an invariant raised AttributeError"),
    ],
)
def test_a_faulty_module_is_named_and_exits_2(replay, source, module, said):
    status, _, err = replay(source, LOG, "--quiet", module=module)
    assert status == 2 and said in err and "Traceback" not in err


def test_subagents_are_refused_as_they_would_go_unjudged(replay):
    status, _, err = replay(RULES, ROLLOUT, "--subagents")
    assert status == 2 and "Name the subagents' files too" in err
