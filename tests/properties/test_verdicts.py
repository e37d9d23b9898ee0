"""Each kind of output means the same whatever text it carries. The table is Codex's."""

import pytest
from hypothesis import given, settings

from tests.properties.seeded import SEEDED
from turnflow.hooks.handler import Handler
from turnflow.hooks.verdict import Fault
from turnflow.hosts.codex.answers import failed, interpret
from turnflow.hosts.codex.events import EVENTS
from turnflow.testing.answers import OUTPUTS
from turnflow.testing.strategies import texts

STARTS = {"SessionStart", "SubagentStart"}
STOPS = {"Stop", "SubagentStop"}
COMPACTIONS = {"PreCompact", "PostCompact"}
OBSERVERS = {"PreModelRequest", "PostModelRequest", "SessionEnd"}
BLOCKS_WITH_CONTEXT = {"UserPromptSubmit", "PreToolUse", "PostToolUse"}
BLOCKS = BLOCKS_WITH_CONTEXT | STOPS
CONTEXTS = BLOCKS_WITH_CONTEXT | STARTS

# For each output, the events that give each status. With any other event it fails.
STATUSES = {
    "silent": {"completed": set(EVENTS)},
    "text": {"completed": set(EVENTS) - STOPS - {"Interrupt"}},
    "warning": {"completed": set(EVENTS)},
    "context": {"completed": CONTEXTS},
    "long_context": {"completed": CONTEXTS},
    "block": {"blocked": BLOCKS},
    "long_block": {"blocked": BLOCKS},
    "block_with_context": {"blocked": BLOCKS_WITH_CONTEXT},
    "exit_2": {"blocked": BLOCKS | {"PermissionRequest"}},
    "stop": {
        "stopped": STOPS | COMPACTIONS | {"SessionStart", "UserPromptSubmit", "PostToolUse"},
        "completed": {"SubagentStart"},
    },
    "deny_call": {"blocked": {"PreToolUse"}},
    "rewrite": {"completed": {"PreToolUse"}},
    "unfit_rewrite": {"completed": {"PreToolUse"}},
    "allow": {"completed": {"PermissionRequest"}},
    "deny": {"blocked": {"PermissionRequest"}},
}


def status_of(name, event, exit_code):
    if event in OBSERVERS:
        return "failed" if exit_code else "completed"
    return next((status for status, events in STATUSES.get(name, {}).items() if event in events), "failed")


@pytest.mark.parametrize("event", EVENTS)
@settings(SEEDED, max_examples=10)
@given(texts().map("<{}>".format))
def test_an_output_has_its_status_whatever_its_text(event, text):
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
