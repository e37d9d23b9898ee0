"""What Claude Code's settings say of a session besides its hooks: the mode, the rules and the environment."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from attrs import evolve

from turnflow.config.claude.layers import ClaudeConfig
from turnflow.config.claude.schema import MODES
from turnflow.config.hookset import Setup
from turnflow.hosts.claude.policy import (
    BUILT_IN_AGENT_TYPES,
    COMPACTION_RESERVE,
    DEFAULT_SETTINGS,
    STOP_CAP,
    ClaudePolicy,
)
from turnflow.lifecycle.values import McpSource

_SMALLEST_WINDOW = 100_000


def read_setup(
    config: ClaudeConfig, mcp_sources: Iterable[McpSource] = (), agent_types: Iterable[str] = ()
) -> Setup:
    modes = [mode for _, mode in config.given("permissions", "defaultMode")]
    cap, window = (
        _number(config, "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"),
        _number(config, "CLAUDE_CODE_AUTO_COMPACT_WINDOW"),
    )
    settings = evolve(
        DEFAULT_SETTINGS,
        permission_mode=MODES[modes[-1]] if modes else "default",
        host_stop_cap=STOP_CAP if cap is None else cap or None,
        auto_compact_token_limit=max(window, _SMALLEST_WINDOW) - COMPACTION_RESERVE if window else None,
        home=str(Path.home()),
        mcp_sources=tuple(mcp_sources),
        agent_types=tuple(dict.fromkeys((*BUILT_IN_AGENT_TYPES, *agent_types))),
    )
    return Setup(settings=settings, policy=_policy(config), variables=config.variables)


def _policy(config: ClaudeConfig) -> ClaudePolicy:
    """A project's `ask` and `deny` can only keep things from running, so they need no trust."""
    if config.managed("allowManagedPermissionRulesOnly"):
        config = evolve(config, layers=tuple(file for file in config.layers if file.is_managed))
    widening = evolve(
        config,
        layers=tuple(file for file in config.layers if file.source != "project" or config.trusted_by_name),
    )
    folders = widening.texts("permissions", "additionalDirectories") or ()
    return ClaudePolicy(
        allow=widening.texts("permissions", "allow") or (),
        ask=config.texts("permissions", "ask", even_untrusted=True) or (),
        deny=config.texts("permissions", "deny", even_untrusted=True) or (),
        additional_folders=tuple(
            os.path.normpath(config.cwd / re.sub("^~(?=/|$)", lambda _: str(Path.home()), folder))
            for folder in folders
        ),
    )


def _number(config: ClaudeConfig, variable: str) -> int | None:
    found = re.match(r"\s*([0-9]{1,15})", config.environment.get(variable, ""))
    return int(found[1]) if found else None
