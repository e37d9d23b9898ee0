"""The public strategies, and the page that documents them."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings

from tests.properties.oracles.codex.views import SOMETIMES_SENT
from tests.properties.seeded import SEEDED, examples
from turnflow.errors import InputError
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.codex.tools import is_well_formed
from turnflow.lifecycle.invariants import INVARIANTS
from turnflow.testing.strategies import hook_inputs, hook_outputs, tool_calls

PAGE = (Path(__file__).parents[2] / "docs/reference/invariants.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("event", EVENTS)
def test_hook_inputs_have_the_fields_that_codex_sends(event):
    fields = set(EVENTS[event].stdin)

    for stdin in examples(hook_inputs(event), 0, count=10):
        assert fields - SOMETIMES_SENT <= stdin.keys() <= fields
        assert stdin["hook_event_name"] == event


def test_stop_inputs_include_a_null_message_and_both_flags():
    drawn = examples(hook_inputs("Stop"), 0, count=60)

    assert len({(stdin["stop_hook_active"], stdin["last_assistant_message"] is None) for stdin in drawn}) == 4


def test_hook_outputs_include_each_kind_of_exit():
    assert {output.exit_code for output in examples(hook_outputs("Stop"), 0, count=200)} == {0, 1, 2, -9}


def test_a_misspelt_event_is_named():
    with pytest.raises(InputError, match="'stop' is no hook event"):
        hook_outputs("stop")


@settings(SEEDED, max_examples=100)
@given(tool_calls())
def test_every_drawn_call_reaches_the_hooks(call):
    assert is_well_formed(call.name, call.args)


def test_the_page_lists_each_invariant_with_the_evidence_that_it_needs():
    listed = re.findall(r"^\| `([a-z-]+)` \| `([A-Z_]+)` \| ([\w ]+) \|", PAGE, re.MULTILINE)

    titles = {("codex",): "Codex", ("claude",): "Claude Code", ("codex", "claude"): "both"}
    assert listed == [(each.name, each.needs.name, titles[each.hosts]) for each in INVARIANTS]


def test_the_examples_on_the_page_run():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, names)

    assert len(names["violations"]) == 2
    settings(SEEDED)(names["test_it_never_blocks_twice"])()
