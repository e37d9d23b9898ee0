"""The scenario format: a session's prompts, the model's replies and the user's answers."""

from typing import Any, Literal

import attrs
from attrs import field, frozen

from turnflow.hooks.verdict import PermissionMode
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import ApprovalPolicy, Sandbox, Settings
from turnflow.runtime.scenario_files import ScenarioSource, read_scenario, require, structured

UserAnswer = Literal["approve", "deny", "cancel"]


@frozen(kw_only=True)
class ScriptedResult:
    output: str = ""
    exit_code: int | None = None
    running: bool = False

    def __attrs_post_init__(self) -> None:
        require(not self.running or self.exit_code is None, 'a command that is "running" has no "exit_code"')


@frozen(kw_only=True)
class ScriptedCall:
    call: str
    args: dict[str, Any] = field(factory=dict)
    result: ScriptedResult | None = None


@frozen(kw_only=True)
class ScriptedReply:
    say: str | None = None
    call: str | None = None
    args: dict[str, Any] | None = None
    result: ScriptedResult | None = None
    calls: tuple[ScriptedCall, ...] = ()
    tokens: int = 0
    error: str | None = None
    status: int | None = None
    done: bool = True
    repeat: int = 1

    def __attrs_post_init__(self) -> None:
        require(self.call or (self.args is None and self.result is None), '"args" and "result" need a "call"')
        require(not (self.call and self.calls), 'a reply has "call" or "calls", not both')
        require(self.error is None or not (self.say or self.call or self.calls), 'an "error" stands alone')
        require(self.status is None or self.error is not None, 'a "status" needs an "error"')
        require(self.status is None or 400 <= self.status < 600, 'a "status" lies between 400 and 599')
        require(self.tokens >= 0, '"tokens" cannot be negative')
        require(self.repeat >= 1, '"repeat" is at least 1')

    @property
    def all_calls(self) -> tuple[ScriptedCall, ...]:
        return (
            (ScriptedCall(call=self.call, args=self.args or {}, result=self.result),)
            if self.call
            else self.calls
        )


@frozen(kw_only=True)
class Trigger:
    at_request: int | None = None
    on_file: str | None = None

    def __attrs_post_init__(self) -> None:
        require((self.at_request is None) != (self.on_file is None), 'give either "at_request" or "on_file"')
        require(self.at_request is None or self.at_request >= 1, '"at_request" counts from 1')


@frozen(kw_only=True)
class Steer(Trigger):
    text: str
    then_touch: str | None = None


@frozen(kw_only=True)
class TimedAnswer:
    """The user answers once a file exists, even if hooks for the approval still run."""

    answer: UserAnswer
    on_file: str


@frozen(kw_only=True)
class ScenarioStep:
    prompt: str | None = None
    compact: bool | str = False
    """A text holds the user's instructions for the summary."""
    resume: bool | Literal["fork"] = False
    clear: bool = False
    shell: str | None = None
    model: tuple[ScriptedReply, ...] = ()
    subagent: tuple[ScriptedReply, ...] = ()
    subagents: tuple[tuple[ScriptedReply, ...], ...] = ()
    approvals: tuple[UserAnswer | TimedAnswer, ...] = ()
    interrupt: Trigger | None = None
    steer: Steer | None = None

    def __attrs_post_init__(self) -> None:
        kinds = [self.prompt is not None, self.compact, self.resume, self.clear, self.shell is not None]
        require(
            sum(map(bool, kinds)) == 1,
            'a step has exactly one of "prompt", "compact", "resume", "clear" and "shell"',
        )
        require(not (self.subagent and self.subagents), 'a step has "subagent" or "subagents", not both')

    @property
    def opening(self) -> str | None:
        """The source of the session that the step opens."""
        return "clear" if self.clear else {True: "resume", "fork": "fork"}.get(self.resume)


@frozen(kw_only=True)
class ScenarioSettings:
    approval_policy: ApprovalPolicy | None = None
    sandbox: Sandbox | None = None
    permission_mode: PermissionMode | None = None
    model: str | None = None
    auto_compact_token_limit: int | None = None
    max_stop_continuations: int | None = 25
    max_steps: int | None = None

    def __attrs_post_init__(self) -> None:
        for name in ("auto_compact_token_limit", "max_stop_continuations"):
            require((getattr(self, name) or 0) >= 0, f'"{name}" cannot be negative')
        require(self.max_steps is None or self.max_steps > 0, '"max_steps" must be at least 1')

    def over(self, configured: Settings, host: Host) -> Settings:
        """The settings of the session, given those of the host's config."""
        settings = attrs.evolve(
            configured, max_stop_continuations=self.max_stop_continuations, max_steps=self.max_steps
        )
        if self.auto_compact_token_limit is not None:
            settings = attrs.evolve(settings, auto_compact_token_limit=self.auto_compact_token_limit)
        elif settings.auto_compact_token_limit is None:
            settings = attrs.evolve(
                settings, auto_compact_token_limit=host.compaction_limit(self.model or "")
            )
        return host.chosen_settings(settings, self.approval_policy, self.sandbox, self.permission_mode)


@frozen(kw_only=True)
class Scenario:
    steps: tuple[ScenarioStep, ...]
    settings: ScenarioSettings = field(factory=ScenarioSettings)
    description: str = ""
    host: HostName | None = None
    """Whose tools it calls. `--host` outranks it."""


def load_scenario(source: ScenarioSource) -> Scenario:
    return structured(*read_scenario(source), Scenario)
