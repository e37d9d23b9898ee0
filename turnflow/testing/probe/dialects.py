"""What a probe must know of a host besides its rules: how its model works, and what to tell authors."""

from collections.abc import Callable, Mapping
from typing import Literal

from attrs import frozen

from turnflow.hosts import CLAUDE, CODEX
from turnflow.hosts.claude.rules.subagents import DEFAULT_TYPE
from turnflow.lifecycle.host import Host
from turnflow.testing.probe import inputs
from turnflow.testing.replies import Reply

Twist = Literal["subagent", "interrupt", "steer", "error", "compact", "auto_compact", "resume", "clear"]


@frozen(kw_only=True)
class Dialect:
    delegation: Callable[[str, str | None], list[Reply]]
    """The replies that hand a task to a subagent of some type, and await it."""
    default_role: str
    settings: Callable[[bool], dict[str, str]]
    """Those of a scenario, given whether calls are to need approval."""
    own_calls: tuple[Reply, ...]
    """Calls to the tools that only this host has."""
    error_statuses: tuple[int | None, ...]
    edits: str
    """What the report calls changes to files."""
    turn_field: str
    """The field of stdin that tells one turn from the next."""
    rewrite_form: str
    after_stopping_a_result: str | None
    """What its author may not expect of a hook that says `continue: false` after a tool."""


def _spawn_and_wait(task: str, role: str | None) -> list[Reply]:
    return [
        {"call": "spawn_agent", "args": {"message": task, **({"agent_type": role} if role else {})}},
        {"call": "wait_agent", "args": {"targets": ["$subagent"], "timeout_ms": 3_600_000}},
    ]


def _call_agent(task: str, role: str | None) -> list[Reply]:
    args = {"description": "Fix the test", "prompt": task, "subagent_type": role or DEFAULT_TYPE}
    return [{"call": "Agent", "args": {**args, "run_in_background": False}}]


DIALECTS: Mapping[Host, Dialect] = {
    CODEX: Dialect(
        delegation=_spawn_and_wait,
        default_role="default",
        settings=lambda asks: {
            "approval_policy": "untrusted" if asks else "on-request",
            "sandbox": "workspace-write",
        },
        own_calls=inputs.CODEX_CALLS,
        error_statuses=(None,),
        edits="patches",
        turn_field="turn_id",
        rewrite_form='Rewrite with "updatedInput": {"command": "..."}.',
        after_stopping_a_result="In Codex that replaces the tool's output, and the turn goes on",
    ),
    CLAUDE: Dialect(
        delegation=_call_agent,
        default_role=DEFAULT_TYPE,
        settings=lambda _: {"permission_mode": "default"},
        own_calls=inputs.CLAUDE_CALLS,
        error_statuses=(500, 429, 401),
        edits="writes and edits",
        turn_field="prompt_id",
        rewrite_form="updatedInput replaces the whole input, so copy tool_input and change only what must.",
        after_stopping_a_result=None,
    ),
}
