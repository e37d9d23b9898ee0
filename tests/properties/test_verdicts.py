"""Each kind of output means the same whatever text it carries. There is a table for each host."""

import pytest
from hypothesis import given, settings

from tests.properties.oracles.codex.verdicts import STOPS, status_of
from tests.properties.seeded import SEEDED
from turnflow.hooks.handler import Handler
from turnflow.hooks.verdict import Fault
from turnflow.hosts import CLAUDE
from turnflow.hosts.codex.answers import failed, interpret
from turnflow.hosts.codex.events import EVENTS
from turnflow.testing.answers import OUTPUTS
from turnflow.testing.strategies import texts


@pytest.mark.parametrize("event", EVENTS)
@settings(SEEDED, max_examples=10)
@given(texts().map("<{}>".format))
def test_an_output_has_its_status_on_codex_whatever_its_text(event, text):
    plain = Handler(id="hook", event=event, command="hook")
    closed = Handler(id="hook", event=event, command="hook", fails_closed=True)
    for name, make in OUTPUTS.items():
        output = make(event, text)
        status = status_of(name, event, output.exit_code)
        verdict = interpret(plain, *output)

        assert verdict.status == status, name
        assert status != "blocked" or text in verdict.reason
        assert interpret(closed, *output).status == ("blocked" if status == "failed" else status)
    assert [failed(each, Fault("timeout")).status for each in (plain, closed)] == ["failed", "blocked"]


CLAUDE_STOPS = {"UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolBatch", *STOPS}
CLAUDE_BLOCKS = {*CLAUDE_STOPS, "PostToolUseFailure", "PreCompact"}
CLAUDE_HAS_NO_OWN_FIELDS = {"PreCompact", "PostCompact", "StopFailure", "Interrupt", "SessionEnd"}
# For each output that can object, the events on which it does. On any other it completes.
CLAUDE_OBJECTIONS = {
    **dict.fromkeys(
        ("block", "long_block", "block_with_context", "blank_block", "unknown_field"),
        ("blocked", CLAUDE_BLOCKS),
    ),
    "stop": ("stopped", CLAUDE_STOPS),
    "deny_call": ("blocked", {"PreToolUse"}),
    **dict.fromkeys(("deny", "deny_and_interrupt"), ("blocked", {"PermissionRequest"})),
}


@pytest.mark.parametrize("event", CLAUDE.events)
@settings(SEEDED, max_examples=10)
@given(texts().map("<{}>".format))
def test_an_output_has_its_status_on_claude_whatever_its_text(event, text):
    for name, make in OUTPUTS.items():
        output = make(event, text)
        objection, where = CLAUDE_OBJECTIONS.get(name, (None, ()))
        if output.exit_code:
            status = "blocked" if output.exit_code == 2 and event in CLAUDE_BLOCKS else "failed"
        elif "hookEventName" in output.stdout and (
            event in CLAUDE_HAS_NO_OWN_FIELDS
            or (event == "PermissionRequest" and "behavior" not in output.stdout)
        ):
            status = "failed"
        else:
            status = objection if event in where else "completed"
        assert CLAUDE.interpret(Handler(id="hook", event=event, command="hook"), *output).status == status, (
            name
        )
