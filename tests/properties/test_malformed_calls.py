"""No call, however malformed, leaves a session with nothing pending and no end."""

import json

import attrs
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.properties.seeded import SEEDED
from tests.support import hook_set
from turnflow import Call
from turnflow.analysis.invariants import check_invariants
from turnflow.hosts import CODEX
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import History, ToolOutput
from turnflow.testing.actors import World
from turnflow.testing.strategies import json_values, texts

PIECES = [
    *("apply_patch <<'EOF'", "cd a && applypatch <<-EOF", "cat <<EOF", "EOF", "apply_patch '", "'"),
    *("*** Begin Patch", "*** End Patch", "*** Add File: a", "*** Update File: a", "*** Move to: b"),
    *("*** Delete File: a", "*** End of File", "@@", "+x", "-x", " x", ""),
]
lines = st.lists(st.sampled_from(PIECES) | texts(), max_size=6).map("\n".join)
patches = lines | lines.map("*** Begin Patch\n{}\n*** End Patch".format)
commands = patches | patches.map("apply_patch <<'EOF'\n{}\nEOF".format)
KEYS = ["cmd", "command", "patch", "workdir", "message", "agent_type", "targets", "target", "timeout_ms"]
arguments = st.one_of(
    json_values(),
    st.dictionaries(st.sampled_from(KEYS), commands | json_values(), max_size=3),
    commands.map(lambda text: {"cmd": text, "command": text, "patch": text}),
)
TOOLS = [
    "exec_command",
    "shell_command",
    "apply_patch",
    "mcp__a__b",
    "spawn_agent",
    "wait_agent",
    "close_agent",
]
OPENING = e.SessionOpened(session_id="s", handlers=hook_set(("PreToolUse", "hook")).handlers)


@settings(SEEDED, max_examples=400)
@given(st.lists(st.tuples(st.sampled_from(TOOLS), arguments), min_size=1, max_size=3), st.none() | arguments)
@example([("exec_command", {"cmd": "apply_patch <<'EOF'\nnonsense\nEOF"})], None)
def test_every_call_gets_a_result_and_the_turn_ends(made, rewrite):
    world = World(OPENING)
    simulator = world.simulator
    calls = [Call(id=f"call-{number}", name=name, args=args) for number, (name, args) in enumerate(made)]
    calls = [attrs.evolve(c, route="subagents") if c.name.endswith("_agent") else c for c in calls]
    world.type(0)
    simulator.feed(e.ModelResponded(request=1, calls=tuple(calls)))
    if rewrite is not None and isinstance(run := simulator.pending[0], e.HookStarted):
        answer = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": rewrite}
        simulator.feed(
            e.HookExited(run=run.run, exit_code=0, stdout=json.dumps({"hookSpecificOutput": answer}))
        )
    world.settle()

    assert not simulator.state.busy
    assert check_invariants(simulator.records) == []
    history = History(CODEX)
    for record in simulator.records:
        if record.event.agent is None:
            history.apply(record.event)
    assert [item.call for item in history.items if isinstance(item, ToolOutput)] == calls
