"""The part of a host that says how a turn goes on. `decide` hands each input and each folded group to it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from attrs import frozen

from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e

if TYPE_CHECKING:
    from turnflow.lifecycle.rules.dispatch import Events, FoldedRuns
    from turnflow.lifecycle.state import Agent, OpenCall, State


@frozen(kw_only=True)
class TurnLoop:
    on_input: Mapping[type[e.Event], Callable[["State", "Agent", Any], "Events"]]
    """An input that has no rule here is only logged."""
    after_hooks: Mapping[Moment, Callable[["State", "Agent", "FoldedRuns"], "Events"]]
    """Where a turn goes on once the hooks that it waits for have ended."""
    after_call_hooks: Mapping[Moment, Callable[["State", "Agent", "OpenCall", "FoldedRuns"], "Events"]]
    after_async_run: Callable[["State", e.HookCompleted], "Events"]
    after_turn: Callable[["State", "Agent"], "Events"]
    settle: Callable[["State", "Agent"], "Events"]
    """Moves on the calls that an input has freed."""
    own_tools: Callable[["Agent"], frozenset[str]]
    """The tools for subagents, whose calls these rules answer themselves."""
    timeout_of: Callable[["Agent", "OpenCall"], tuple[float, e.ToolReturned] | None]
    """How long such a call waits at most, and its result then."""
    keeps_queued_input: bool
    """Whether input that waits outlives a turn that fails or is interrupted."""
    folds_as_runs_end: bool
    """Whether the results of hooks count in the order in which they ended, and not in that of the config."""
    skips_empty_usage: bool = False
    """Whether the earlier count of tokens stands after a reply that reports none."""
    tells_only_main: bool = False
    """Whether what a subagent's async hooks say goes to the main agent."""
    restarts_compacted_subagents: bool = False
    """Whether the hooks for a session's start also run after a subagent's compaction."""
