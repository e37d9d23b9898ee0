"""Test hooks and agents: a pytest plugin, Hypothesis strategies, the invariants, `explore` and `probe`.

pytest imports this package in every run, so each name is imported on first use.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from turnflow.analysis.invariants import check_invariants
    from turnflow.config.inline import hook
    from turnflow.lifecycle.invariants import INVARIANTS, Invariant, Violation, on
    from turnflow.testing.agents import AgentCheck, check_agent
    from turnflow.testing.answers import HookOutput
    from turnflow.testing.exploration import BadOrderError, Exploration, Happening, Order, explore, may
    from turnflow.testing.harness import Harness
    from turnflow.testing.replies import bash, call, edit, patch, read, say, together, write_stdin
    from turnflow.testing.result import HookRun, Result, ToolCall

_EXPORTS = {
    "lifecycle.invariants": ("INVARIANTS", "Invariant", "Violation", "on"),
    "config.inline": ("hook",),
    "analysis.invariants": ("check_invariants",),
    "testing.agents": ("AgentCheck", "check_agent"),
    "testing.answers": ("HookOutput",),
    "testing.exploration": ("BadOrderError", "Exploration", "Happening", "Order", "explore", "may"),
    "testing.harness": ("Harness",),
    "testing.replies": ("bash", "call", "edit", "patch", "read", "say", "together", "write_stdin"),
    "testing.result": ("HookRun", "Result", "ToolCall"),
}

__all__ = [
    "INVARIANTS",
    "AgentCheck",
    "BadOrderError",
    "Exploration",
    "Happening",
    "Harness",
    "HookOutput",
    "HookRun",
    "Invariant",
    "Order",
    "Result",
    "ToolCall",
    "Violation",
    "bash",
    "call",
    "check_agent",
    "check_invariants",
    "edit",
    "explore",
    "hook",
    "may",
    "on",
    "patch",
    "read",
    "say",
    "together",
    "write_stdin",
]


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"turnflow.{module}"), name)
    raise AttributeError(f"module 'turnflow.testing' has no attribute {name!r}")
