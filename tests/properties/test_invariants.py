"""Each invariant fails where it should, and only there."""

import ast
from pathlib import Path

import pytest

from turnflow.analysis.invariants import check_invariants
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler, Withheld
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle import invariants
from turnflow.lifecycle.invariants import INVARIANTS, Evidence, Invariant, Violation, on
from turnflow.lifecycle.values import Block, Call, Cause, Settings

LOG = e.LogStarted(format=1, rules=1, origin="agent")
OPEN = e.SessionOpened(session_id="s")
START, END, STEP = e.TurnStarted(turn_id="t"), e.TurnCompleted(), e.ModelResponded()
CALL, RUN, RESULT = e.ToolCalled(call="c", name="shell"), e.ToolStarted(call="c"), e.ToolFinished(call="c")
BLOCK = e.StopBlocked(blocks=(Block(hook="h", reason="more"),))
PROMPT = e.PromptSubmitted(turn_id="t", text="go")
LATE = e.ArrivedLate(input=e.ModelResponded())


def started(event, run=1, **fields):
    return e.HookStarted(run=run, hook="h", event=event, **fields)


def ran(event, status="completed", run=1, allows=False, **fields):
    verdict = Verdict(status=status, allows=allows)
    return started(event, run, **fields), e.HookCompleted(run=run, hook="h", event=event, verdict=verdict)


def accepted(input=None):
    return e.PromptAccepted(input=input, text="go")


def opened(**fields):
    return e.SessionOpened(session_id="s", **fields)


DISABLED = opened(withheld=(Withheld(id="h", event="Stop", label="x", reason="disabled"),))
MODIFIED = opened(handlers=(Handler(id="h", event="Stop", command="x", modified=True),))
CAPPED = opened(settings=Settings(max_stop_continuations=1))
CLAUDE = opened(host="claude", settings=Settings(host_stop_cap=1))
GUARD = ran("PreToolUse", "blocked", call="c")
DENY, ALLOW = ran("PermissionRequest", "blocked", call="c"), ran("PermissionRequest", run=2, allows=True)

# By invariant: streams whose last event breaks it, each with the lines to blame.
BROKEN = {
    "turn-ends-once": [
        ([START, END, e.TurnFailed()], (2, 3)),
        ([START, START], (1, 2)),
        ([OPEN, START, e.SessionClosed()], (2, 3)),
    ],
    "ended-turn-stays-ended": [([START, e.TurnInterrupted(), e.ModelRequested(request=2)], (3,))],
    "step-has-cause": [
        ([START, STEP, STEP], (2, 3)),
        ([START, STEP, e.TurnContinued(causes=())], (3,)),
        ([LOG, START, STEP, e.TurnContinued(causes=(Cause(kind="unknown", seq=3),))], (4,)),
    ],
    "stop-hook-active": [
        ([START, BLOCK, e.StopRequested(stop_hook_active=False)], (2, 3)),
        ([START, BLOCK, e.TurnReopened(), e.StopRequested(stop_hook_active=True)], (4,)),
    ],
    "stop-cap-holds": [
        ([LOG, CAPPED, START, BLOCK, BLOCK], (5,)),
        ([LOG, CAPPED, START, e.TurnCompleted(reason="cap")], (4,)),
        ([LOG, CLAUDE, START, BLOCK, e.ModelResponded(calls=(Call(id="c", name="x"),)), BLOCK, BLOCK], (7,)),
    ],
    "halt-ends-the-turn": [
        ([CLAUDE, START, *ran("PostToolUse", "stopped"), e.ModelRequested(request=2)], (4, 5)),
        (
            [
                CLAUDE,
                START,
                *ran("PreToolUse", "stopped", call="c"),
                e.SubagentSpawned(child="a", call="c"),
                e.TurnStarted(agent="a", turn_id="u", started_by="parent"),
                e.TurnCompleted(agent="a"),
                e.ModelRequested(request=2),
            ],
            (4, 8),
        ),
    ],
    "call-ends-once": [
        ([START, CALL, CALL], (2, 3)),
        ([START, RUN], (2,)),
        ([START, CALL, RUN, RUN], (3, 4)),
        ([START, CALL, RESULT, RESULT], (4,)),
        ([START, CALL, END], (2, 3)),
    ],
    "blocked-call-never-runs": [
        ([START, CALL, *GUARD, RUN], (4, 5)),
        ([START, CALL, e.PolicyAnswered(call="c", ruling="forbidden"), RUN], (3, 4)),
        ([START, CALL, e.ApprovalAnswered(call="c", approver="user", answer="deny"), RUN], (3, 4)),
        ([START, CALL, e.ToolBlocked(call="c", reason="no"), e.ToolReturned(call="c")], (3, 4)),
    ],
    "block-voids-rewrite": [([START, CALL, *GUARD, e.ToolRewritten(call="c", args={})], (4, 5))],
    "deny-beats-allow": [([START, CALL, *DENY, *ALLOW, RUN], (4, 7))],
    "first-decision-wins": [
        ([CLAUDE, START, CALL, *DENY, RUN], (5, 6)),
        (
            [CLAUDE, START, CALL, *DENY, e.ApprovalAnswered(call="c", approver="user", answer="approve")],
            (5, 6),
        ),
        (
            [
                CLAUDE,
                START,
                CALL,
                *ran("PermissionRequest", allows=True, call="c"),
                e.ToolDenied(call="c", by="hook"),
            ],
            (5, 6),
        ),
    ],
    "rejected-prompt-stays-out": [
        ([START, *ran("UserPromptSubmit", "stopped"), accepted()], (3, 4)),
    ],
    "input-consumed-once": [
        ([PROMPT, START, accepted(1), accepted(1)], (3, 4)),
        ([PROMPT, START, e.PromptRejected(input=1), accepted(1)], (3, 4)),
        ([START, accepted(7)], (2,)),
        ([LOG, PROMPT, START, END], (2, 4)),
        ([LOG, CLAUDE, START, e.InputSteered(text="more"), END, START, END], (4, 7)),
    ],
    "hook-run-ends-once": [
        ([started("Stop"), started("Stop")], (1, 2)),
        ([*ran("Stop"), e.HookCancelled(run=1, hook="h", event="Stop")], (3,)),
        ([OPEN, started("Stop"), e.SessionClosed()], (2, 3)),
    ],
    "unawaited-result-changes-nothing": [
        ([START, *ran("Stop", "blocked", mode="async"), BLOCK], (2, 4)),
        (
            [START, CALL, *ran("PreToolUse", mode="async"), e.ToolRewritten(call="c", args=1, hook="h")],
            (3, 5),
        ),
        ([START, *ran("Interrupt"), e.TurnCompleted(reason="hook_stopped", hooks=("h",))], (2, 4)),
        ([LOG, START, LATE, CALL], (3, 4)),
    ],
    "subagent-fires-no-session-hook": [
        ([started("Interrupt", agent="child")], (1,)),
        ([opened(parent="root"), started("SessionEnd")], (2,)),
    ],
    "session-end-comes-last": [
        ([OPEN, START, started("SessionEnd")], (2, 3)),
        ([OPEN, *ran("SessionEnd"), started("Stop")], (2, 4)),
        ([OPEN, *ran("SessionEnd"), START], (2, 4)),
        ([OPEN, e.SessionClosed(), started("SessionEnd")], (2, 3)),
    ],
    "withheld-hook-never-runs": [
        ([DISABLED, started("Stop")], (1, 2)),
        ([MODIFIED, started("Stop"), e.HookExited(run=1, exit_code=0)], (1, 3)),
    ],
}


@pytest.mark.parametrize("name", [invariant.name for invariant in INVARIANTS])
def test_each_invariant_fails_at_the_event_that_breaks_it(name):
    for events, lines in BROKEN[name]:
        assert check_invariants(events[:-1]) == []
        assert [(found.name, found.lines) for found in check_invariants(events)] == [(name, lines)]


def test_a_scripts_call_after_a_late_input_is_an_input_of_its_own():
    inner = e.ToolCalled(call="inner", name="shell", parent="c")
    assert check_invariants([LOG, START, CALL, RUN, LATE, inner]) == []


@pytest.mark.parametrize(
    "events",
    [
        [PROMPT, START, accepted(), STEP, CALL, RESULT, END],
        [START, CALL, e.ToolBlocked(call="c", reason="no"), CALL, RUN],
        [START, CALL, *ran("PreToolUse", "blocked", call="c", mode="async"), RUN],
        [START, *ran("UserPromptSubmit", "blocked"), e.PromptRejected(), accepted()],
        [START, STEP, e.TurnContinued(causes=(Cause(kind="unknown", seq=2),)), STEP],
        [OPEN, *ran("SessionEnd"), e.SessionClosed(), OPEN, START],
        [opened(program="claude-code"), START, e.StopRequested(stop_hook_active=True)],
    ],
    ids=["few events", "call id reused", "async block", "next prompt", "no mark", "reopened", "no evidence"],
)
def test_what_may_look_odd_breaks_nothing(events):
    assert check_invariants(events) == []


def test_only_a_turn_with_a_gap_is_passed_over():
    faulty = [START, STEP, STEP]
    gap = e.Gap(code="damaged_line")

    found = check_invariants([*faulty, END, *faulty, gap, STEP, *faulty])

    assert [violation.lines for violation in found] == [(2, 3), (11, 12)]


def test_a_turn_whose_start_was_lost_is_passed_over():
    events = [e.Gap(code="missing_start"), START, STEP, STEP, END, START, STEP, STEP]
    records = [e.Record(line, line, None, event, inferred=True) for line, event in enumerate(events, 1)]

    assert [violation.lines for violation in check_invariants(records)] == [(7, 8)]


def test_a_gap_may_hide_the_end_of_a_run():
    events = [OPEN, START, started("Stop"), e.Gap(code="damaged_line"), END, START, END, e.SessionClosed()]

    assert check_invariants(events) == []


def test_at_most_a_hundred_violations_are_kept():
    assert len(check_invariants([END] * 500)) == 100


class FewCalls(Invariant):
    def __init__(self, limit=1):
        self.left = limit

    @on(e.CallEvent)
    def count(self, event, record):
        self.left -= isinstance(event, e.ToolCalled)
        if self.left < 0:
            self.fail("too many", record)


class FewCallsInALog(FewCalls):
    name = "few-calls"
    needs = Evidence.INPUTS


def test_users_add_their_own_as_classes_or_as_instances_that_can_be_used_again():
    events, two = [START, CALL, RESULT, CALL], FewCalls(limit=2)

    assert check_invariants(events, extra=[FewCalls]) == [Violation("FewCalls", (4,), "too many")]
    assert check_invariants(events, extra=[two]) == check_invariants(events, extra=[two]) == []
    assert check_invariants(events, extra=[FewCallsInALog]) == []
    assert str(*check_invariants([LOG, *events], extra=[FewCallsInALog])) == "few-calls (line 5): too many"


def test_a_check_that_could_never_fail_is_refused():
    with pytest.raises(InputError, match="checks nothing"):
        check_invariants([], extra=[type("Idle", (Invariant,), {})])
    with pytest.raises(InputError, match="dict is none"):
        check_invariants([{"type": "TurnStarted"}])


def test_invariants_share_no_code_with_the_rules():
    trees = [ast.parse(path.read_text()) for path in Path(invariants.__file__).parent.glob("*.py")]
    imports = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    names = {f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    allowed = ("turnflow.errors", "turnflow.lifecycle.events", "turnflow.lifecycle.invariants")
    allowed += ("turnflow.hooks.moments", "turnflow.hooks.event_rules.HookEvent")

    assert [name for name in names if name.startswith("turnflow") and not name.startswith(allowed)] == []
