"""What each kind of output means to Codex."""

from turnflow.hosts.codex.events import EVENTS
from turnflow.lifecycle import events as e
from turnflow.testing.answers import OUTPUTS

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


def runs_have_their_status(events):
    """It knows the outputs of a search, in which each hook's words are its own name."""
    handlers, results = {}, {}
    for event in events:
        match event:
            case e.SessionOpened():
                handlers = {each.id: each for each in event.handlers}
            case e.HookExited() | e.HookErrored():
                results[event.run] = event
            case e.HookCompleted() if not (handler := handlers[event.hook]).is_async:
                status, result = "failed", results[event.run]
                if type(result) is e.HookExited:
                    output = result.exit_code, result.stdout, result.stderr
                    name = next(
                        name for name in OUTPUTS if OUTPUTS[name](event.event, handler.label) == output
                    )
                    status = status_of(name, event.event, result.exit_code)
                assert event.verdict.status == (
                    "blocked" if status == "failed" and handler.fails_closed else status
                )
