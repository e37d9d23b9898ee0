"""Every order within small bounds keeps every rule, and the search can be trusted to say so."""

import re

import pytest

from tests.properties.profiles import PROFILES, search_with_oracles
from tests.properties.spaces import hook, space
from turnflow.hosts import HOSTS, new_state
from turnflow.hosts.codex import tools
from turnflow.hosts.codex.rules import calls
from turnflow.lifecycle import events as e
from turnflow.lifecycle.invariants import Invariant, on
from turnflow.lifecycle.step import step
from turnflow.testing import BadOrderError, bash, explore
from turnflow.testing.exploration.orders import bad_order
from turnflow.testing.exploration.search import search


@pytest.mark.parametrize("name", PROFILES)
def test_every_order_keeps_every_rule(name, tmp_path):
    searched = search_with_oracles(name)
    if searched.stop:
        raise bad_order(PROFILES[name], searched.stop, tmp_path)
    assert searched.cut_short == 0


def test_the_hang_of_a_malformed_patch_in_a_shell_call_is_found(monkeypatch, tmp_path):
    malformed = bash("apply_patch <<'EOF'\nnonsense\nEOF")
    explore(malformed)
    monkeypatch.setattr(tools, "misuses_patch", lambda tool, args: False)
    monkeypatch.setattr(calls, "_end", lambda agent, call, end: [end])

    with pytest.raises(BadOrderError, match="no-state-is-stuck") as caught:
        explore(malformed, log_folder=tmp_path)

    inputs = [type(record.event) for record in caught.value.order.records if record.cause is None]
    assert inputs[2:] == [e.PromptSubmitted, e.ModelResponded]


def test_a_turn_that_goes_round_in_the_same_states_cannot_end(monkeypatch):
    """With this fault the user is asked again and again, and no count tells the rounds apart."""
    asking = space("codex", script=["shell"], settings={"review": "strict"})
    assert search(asking).stop is None
    monkeypatch.setattr(calls, "meaning_of", lambda state, call, event: "ask_user")

    searched = search(asking)

    assert (searched.stop.check, searched.cut_short) == ("every-turn-can-end", 0)


def test_an_error_of_the_core_is_a_failure_with_its_order(monkeypatch, tmp_path):
    monkeypatch.setattr(tools, "misuses_patch", lambda tool, args: 1 / 0)
    with pytest.raises(BadOrderError, match=r"core-takes-every-input.*ModelResponded.*ZeroDivisionError"):
        explore(bash("ls"), log_folder=tmp_path)


def batches_seen(explored, *, merge):
    """Every batch, with no number and no id in it."""
    seen = set()

    def note(batches, state, is_last):
        seen.add(re.sub(r"[0-9a-f-]{36}|\b(run|group|input|seq|grace_of)=\d+", "", repr(batches[-1].events)))

    return search(explored, merge=merge, audit=note).states, seen


@pytest.mark.parametrize("host", HOSTS)
def test_merging_loses_nothing_that_the_whole_tree_has(host):
    rewrite = "rewrite" if host == "codex" else "bare_rewrite"
    racing = space(host, *[hook("PreToolUse", f"silent {rewrite}")] * 2, script=["shell"], steers=1)
    lagging = space(
        host,
        hook("UserPromptSubmit", "context", is_async=True),
        hook("UserPromptSubmit", "silent block"),
        prompts=2,
    )
    for explored in (racing, lagging, PROFILES[f"{host}: a subagent"]):
        (few, merged), (many, whole) = (batches_seen(explored, merge=merge) for merge in (True, False))
        assert merged == whole and few < many


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("name", ["a subagent", "async hooks", "compaction within a turn"])
def test_a_state_that_was_copied_goes_on_as_the_original_would(host, name):
    def play_again(batches, state, is_last):
        plain = new_state()
        assert [step(plain, batch.events[0]) for batch in batches] == list(batches)
        assert plain == state

    assert search(PROFILES[f"{host}: {name}"], audit=play_again).stop is None


# Two silent async hooks lead to the same state of the core in either order. Each invariant below tells those
# orders apart in a way of its own, and fails only later.


class RemembersTheLast(Invariant):
    def __init__(self, wanted):
        self.wanted, self.kept, self.exits = wanted, {}, 0

    def keep(self, event, record):
        return {"last": self.scene.due(event.run).hook}

    def last(self):
        return int(self.kept["last"].split(":")[1])

    @on(e.HookExited)
    def exit(self, event, record):
        self.exits += 1
        self.kept = dict(sorted((self.kept | self.keep(event, record)).items()))

    @on(e.TurnCompleted)
    def end(self, event, record):
        if self.exits == 2 and self.last() == self.wanted:
            self.fail("that hook was the last", record)


class ComparesSeqs(RemembersTheLast):
    def keep(self, event, record):
        return {self.scene.due(event.run).hook: record.seq}

    def last(self):
        first, second = self.kept.values()
        return int(second > first)


class SubtractsSeqs(ComparesSeqs):
    def last(self):
        first, second = self.kept.values()
        return int(second - first > 0)


class PrintsSeqs(ComparesSeqs):
    def last(self):
        first, second = (f"{seq:09}" for seq in self.kept.values())
        return int(second > first)


class KnowsALine(ComparesSeqs):
    def last(self):
        first_exit = 10
        return int(next(iter(self.kept.values())) == first_exit)


@pytest.mark.parametrize("kind", [RemembersTheLast, ComparesSeqs, SubtractsSeqs, PrintsSeqs, KnowsALine])
@pytest.mark.parametrize("wanted", [0, 1])
def test_states_that_an_invariant_can_tell_apart_stay_apart(kind, wanted):
    both = space("codex", *[hook("UserPromptSubmit", is_async=True)] * 2)
    assert search(both, [kind(wanted)]).stop.message == "that hook was the last"
