"""`explore`, as its users call it."""

import threading

import pytest

from turnflow import InputError
from turnflow.cli import main
from turnflow.lifecycle import events as e
from turnflow.testing import (
    BadOrderError,
    HookOutput,
    Invariant,
    bash,
    call,
    edit,
    explore,
    hook,
    may,
    on,
    say,
    together,
)

ALONE = {"steers": 0, "interrupts": 0, "closes": 0, "crashes": 0}
BLOCK = {"decision": "block", "reason": "Go on."}
both_hosts = pytest.mark.parametrize("host", ["codex", "claude"])


@pytest.fixture(autouse=True)
def logs_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def guard(**answer):
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}


def rewrite(command):
    return guard(permissionDecision="allow", updatedInput={"command": command})


@both_hosts
def test_a_rewrite_can_lose_a_race_and_replay_opens_that_order(host, capsys):
    hooks = {"PreToolUse": [may(rewrite("safe"), name="mine"), may(None, rewrite("other"), name="theirs")]}
    orders = explore(bash("push"), hooks=hooks, host=host)

    lost = orders.find(lambda now: now.ran and now.rewritten_by != "mine()")

    assert lost.ran == ["other"]
    assert lost.timeline.index("mine()") < lost.timeline.index("theirs()")
    assert type(lost.records[lost.line - 1].event) is e.ToolStarted
    assert orders.find(lambda now: now.ran == "safe")
    assert orders.find(lambda now: now.ran == "push") is None
    assert main(str(lost).rpartition("turnflow ")[2].split()) == 0
    assert "(running)" in capsys.readouterr().out


@both_hosts
def test_a_guard_holds_unless_it_times_out(host):
    deny = guard(permissionDecision="deny", permissionDecisionReason="No.")

    def orders(*answers):
        return explore(bash("ls"), hooks={"PreToolUse": may(*answers)}, host=host)

    firm = orders(deny, HookOutput(2, stderr="No."))
    firm.never(lambda now: now.ran)
    assert firm.find(lambda now: now.blocked == "ls" and now.hook == "may()")
    with pytest.raises(BadOrderError, match=r"may\(\).*time"):
        orders(deny, TimeoutError).never(lambda now: now.ran)


@pytest.mark.parametrize(("host", "can"), [("codex", False), ("claude", True)])
def test_whether_a_guards_allow_spares_a_call_its_approval(host, can):
    hooks = {"PreToolUse": may(None, rewrite("git push"))}
    orders = explore(bash("git push"), hooks=hooks, host=host, approval_policy="untrusted")
    assert bool(orders.find(lambda now: now.ran and now.allowed_by != "user")) == can
    assert orders.find(lambda now: now.asked == "git push", lambda now: now.blocked)


def test_the_hosts_own_policy_rules_unless_rulings_are_given():
    options = {"approval_policy": "never", **ALONE}
    assert not explore(bash("rm -rf x"), **options).find(lambda now: now.ran)
    assert explore(bash("rm -rf x"), rulings=["forbidden", "allowed"], **options).find(lambda now: now.ran)


def test_conditions_are_met_in_their_order():
    first, second = (lambda now: now.ran == "a"), (lambda now: now.ran == "b")
    in_a_row = explore(bash("a"), bash("b"), **ALONE)
    assert in_a_row.find(first, second) and not in_a_row.find(second, first)
    assert explore(together(bash("a"), bash("b")), **ALONE).find(second, first)


@both_hosts
def test_a_failure_is_a_shortest_order_whose_log_verifies(host):
    class NoCallIsAborted(Invariant):
        @on(e.ToolAborted)
        def look(self, event, record):
            self.fail("a call was aborted", record)

    with pytest.raises(BadOrderError) as caught:
        explore(may("Done.", bash("ls")), edit("/a.txt"), invariants=[NoCallIsAborted], host=host)

    order = caught.value.order
    inputs = [type(record.event) for record in order.records if record.cause is None]
    assert inputs[2:] == [e.PromptSubmitted, e.ModelResponded, e.InterruptRequested]
    assert str(caught.value).startswith(f"NoCallIsAborted (line {order.line}): a call was aborted\n")
    assert order.timeline in str(caught.value)
    assert main(["replay", str(order.log)]) == 0


def test_a_stop_hook_that_always_blocks_keeps_an_uncapped_turn_from_ending():
    with pytest.raises(BadOrderError, match="every-turn-can-end"):
        explore(hooks={"Stop": may(BLOCK)}, max_stop_continuations=None, **ALONE)
    orders = explore(hooks={"Stop": may(BLOCK, None)}, max_stop_continuations=None, **ALONE)
    assert orders.cut_short and "past the bound on steps" in repr(orders)


def test_a_function_answers_from_its_stdin_once_for_each():
    seen = []

    async def once(stdin):
        seen.append(stdin["stop_hook_active"])
        return None if stdin["stop_hook_active"] else BLOCK

    orders = explore(hooks={"Stop": once}, steers=0)

    def blocks(now):
        return isinstance(now.event, e.StopBlocked)

    assert orders.find(blocks) and not orders.find(blocks, blocks)
    assert seen == [False, True]


@both_hosts
def test_a_hook_without_given_answers_may_give_any(host):
    orders = explore(bash("ls"), hooks={"PreToolUse": may()}, host=host, **ALONE)
    assert all(orders.find(met) for met in (lambda now: now.blocked, lambda now: now.rewritten_by))


@pytest.mark.parametrize(
    "spawn",
    [
        ("codex", call("spawn_agent", {"message": "Look."})),
        ("claude", call("Agent", {"description": "look", "prompt": "Look."})),
    ],
)
def test_a_subagent_has_its_own_script(spawn):
    orders = explore(spawn[1], subagent=[bash("ls")], host=spawn[0], **ALONE)
    assert orders.find(lambda now: now.ran == "ls").calls[-1].called.agent


@both_hosts
def test_every_bound_lets_its_act_happen(host):
    acts = {
        "steers": e.InputSteered,
        "interrupts": e.InterruptRequested,
        "closes": e.CloseRequested,
        "crashes": e.CrashNoticed,
        "compactions": e.CompactionRequested,
        "late_answers": e.ArrivedLate,
    }
    for bound, kind in acts.items():
        for count in (0, 1):
            orders = explore(bash("ls"), host=host, **ALONE | {bound: count})
            assert bool(orders.find(lambda now, kind=kind: isinstance(now.event, kind))) == count, bound


def test_a_hook_that_no_order_runs_is_named():
    orders = explore(bash("ls"), hooks={"PreToolUse": hook(may(None, name="guard"), matcher="bash")})
    assert orders.never_ran == ["guard()"] and "No order runs guard()." in repr(orders)


class KeepsALock(Invariant):
    def __init__(self):
        self.lock = threading.Lock()

    @on(e.TurnStarted)
    def look(self, event, record):
        self.lock.locked()


class CountsInItsClass(Invariant):
    turns = []  # noqa: RUF012

    @on(e.TurnStarted)
    def look(self, event, record):
        self.turns.append(event.turn_id)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_states": 5}, "not every order was tried"),
        ({"steers": -1}, "steers must be a whole number"),
        ({"host": "cursor"}, "none of codex, claude"),
        ({"approvals": ["yes"]}, "approvals: 'yes' is none of approve"),
        ({"approvals": "approve"}, "must be a list"),
        ({"invariants": KeepsALock}, "must be a list"),
        ({"prompt": "\ud800"}, "a log can hold"),
        ({"subagent": [call("tool", {"a": {1}})]}, "JSON cannot hold"),
        ({"approvals": []}, "could never answer"),
        ({"approval_policy": "always"}, "approval_policy"),
        ({"hooks": {"Stop": "exit 2"}}, "starts no process"),
        ({"hooks": {"Stopp": may(None)}}, "no hook event"),
        ({"hooks": {"Stop": may(2)}}, "not a dict, a text or None"),
        ({"hooks": {"Stop": may(HookOutput("2"))}}, "no int and two texts"),
        ({"hooks": {"Stop": lambda stdin: stdin["nothing"]}}, "raised KeyError"),
        ({"subagent": [may()]}, "needs the replies"),
        ({"subagent": [{"sya": "x"}]}, "sya"),
        ({"subagent": [say("x") | {"repeat": 2}]}, "repeat"),
        ({"invariants": [KeepsALock]}, "cannot be copied"),
        ({"invariants": [CountsInItsClass]}, "CountsInItsClass.turns has changed"),
    ],
)
def test_what_cannot_be_explored_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        explore(**options)


@pytest.mark.parametrize(
    ("replies", "options", "said"),
    [
        ([], {"hooks": {"Stop": may(BLOCK)}}, "past the bound on steps"),
        ([], {"hooks": {"PreToolUse": may(BLOCK)}}, "No order runs may"),
        ([], {"subagent": [bash("rm x")]}, "No order starts a subagent"),
        ([call("Bash", {"cmd": "rm x"})], {"host": "claude"}, "unknown or malformed"),
    ],
)
def test_no_order_comes_with_a_warning_of_what_was_never_tried(replies, options, said):
    with pytest.warns(UserWarning, match=said) as caught:
        explore(*replies, **options, **ALONE).never(lambda now: now.ran)
    assert caught[0].filename == __file__


def test_an_async_condition_is_refused():
    async def condition(now):
        return False

    with pytest.raises(InputError, match="not async"):
        explore(**ALONE).find(condition)


@pytest.mark.parametrize("step", [1, -1])
def test_an_invariant_can_ask_whether_two_events_are_neighbours(step):
    class NothingComesBetween(Invariant):
        asked = None

        @on(e.ModelRequested)
        def ask(self, event, record):
            self.asked = record.seq

        @on(e.ModelResponded)
        def answer(self, event, record):
            if record.seq != self.asked + 1:
                self.fail("something came between", record)

    hooks = {"UserPromptSubmit": [hook(may(None), async_=True), may(None)][::step]}
    with pytest.raises(BadOrderError, match="came between"):
        explore(hooks=hooks, invariants=[NothingComesBetween], **ALONE)
