"""The scenario format: a session's prompts, the model's replies and the user's answers."""

import difflib
import json
import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

import attrs
import cattrs
import cattrs.cols
import cattrs.gen
from attrs import field, frozen

from turnflow.errors import InputError
from turnflow.hooks.values import MAX_NESTING, nesting, parse_exactly
from turnflow.hooks.verdict import PermissionMode
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import ApprovalPolicy, Sandbox, Settings

MAX_SIZE = 256 * 2**20
MAX_NUMBER = 10**15

UserAnswer = Literal["approve", "deny", "cancel"]


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@frozen(kw_only=True)
class ScriptedResult:
    output: str = ""
    exit_code: int | None = None
    running: bool = False

    def __attrs_post_init__(self) -> None:
        _require(not self.running or self.exit_code is None, 'a command that is "running" has no "exit_code"')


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
        _require(
            self.call or (self.args is None and self.result is None), '"args" and "result" need a "call"'
        )
        _require(not (self.call and self.calls), 'a reply has "call" or "calls", not both')
        _require(self.error is None or not (self.say or self.call or self.calls), 'an "error" stands alone')
        _require(self.status is None or self.error is not None, 'a "status" needs an "error"')
        _require(self.status is None or 400 <= self.status < 600, 'a "status" lies between 400 and 599')
        _require(self.tokens >= 0, '"tokens" cannot be negative')
        _require(self.repeat >= 1, '"repeat" is at least 1')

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
        _require((self.at_request is None) != (self.on_file is None), 'give either "at_request" or "on_file"')
        _require(self.at_request is None or self.at_request >= 1, '"at_request" counts from 1')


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
        _require(
            sum(map(bool, kinds)) == 1,
            'a step has exactly one of "prompt", "compact", "resume", "clear" and "shell"',
        )
        _require(not (self.subagent and self.subagents), 'a step has "subagent" or "subagents", not both')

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

    def __attrs_post_init__(self) -> None:
        for name in ("auto_compact_token_limit", "max_stop_continuations"):
            _require((getattr(self, name) or 0) >= 0, f'"{name}" cannot be negative')

    def over(self, configured: Settings, host: Host) -> Settings:
        """The settings of the session, given those of the host's config."""
        settings = attrs.evolve(configured, max_stop_continuations=self.max_stop_continuations)
        if self.auto_compact_token_limit is not None:
            settings = attrs.evolve(settings, auto_compact_token_limit=self.auto_compact_token_limit)
        return host.chosen_settings(settings, self.approval_policy, self.sandbox, self.permission_mode)


@frozen(kw_only=True)
class Scenario:
    steps: tuple[ScenarioStep, ...]
    settings: ScenarioSettings = field(factory=ScenarioSettings)
    description: str = ""


def load_scenario(source: str | os.PathLike[str] | Mapping[str, Any]) -> Scenario:
    """From a file, or from the same data in memory."""
    name, data = (
        ("scenario", source) if isinstance(source, Mapping) else (os.fspath(source), _read(Path(source)))
    )
    if nesting(data) > MAX_NESTING:
        raise InputError(f"{name}: it is nested more than {MAX_NESTING} deep")
    if isinstance(data, Mapping):
        if "hooks" in data:
            raise InputError(f"{name}: $.hooks: a scenario holds no hooks. Give their file with --hooks.")
        data = {key: value for key, value in data.items() if key != "$schema"}
    try:
        return _converter().structure(data, Scenario)
    except (cattrs.BaseValidationError, TypeError) as error:
        first, *more = cattrs.transform_error(error, format_exception=_explain)
        problem, _, path = first.rpartition(" @ ")
        raise InputError(
            f"{name}: {path}: {problem}" + (f" (and {len(more)} more)" if more else "")
        ) from None


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SIZE + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the scenario: {error.strerror}") from None
    if len(data) > MAX_SIZE:
        raise InputError(f"{path}: a scenario is at most {MAX_SIZE // 2**20} MiB")
    try:
        return parse_exactly(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: it is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: it is nested more than {MAX_NESTING} deep") from None
    except ValueError:
        raise InputError(f"{path}: a number in it has thousands of digits") from None


_KINDS = {str: "a string", int: "a whole number", bool: "true or false", dict: "an object", list: "a list"}


def _expect(value: Any, kind: type) -> Any:
    if type(value) is not kind and not (kind is list and isinstance(value, tuple)):
        raise TypeError(
            f"expected {_KINDS[kind]}, found {json.dumps(value, default=repr, ensure_ascii=False)[:40]}"
        )
    _require(not isinstance(value, int) or abs(value) < MAX_NUMBER, "the number is too large")
    return value


@cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(forbid_extra_keys=True)
    for primitive in (str, int, bool):
        converter.register_structure_hook(primitive, _expect)
    converter.register_structure_hook_func(
        lambda kind: kind == dict[str, Any], lambda value, _: _expect(value, dict)
    )

    # cattrs would take a string for a list of letters, and words its own errors for programmers.
    def guarded(container: type, hook: Any) -> Any:
        return lambda value, kind: hook(_expect(value, container), kind)

    converter.register_structure_hook_factory(
        attrs.has, lambda kind: guarded(dict, cattrs.gen.make_dict_structure_fn(kind, converter))
    )
    converter.register_structure_hook_factory(
        lambda kind: getattr(kind, "__origin__", None) is tuple,
        lambda kind: guarded(list, cattrs.cols.homogenous_tuple_structure_factory(kind, converter)),
    )
    converter.register_structure_hook_func(
        lambda kind: kind in (UserAnswer, ApprovalPolicy, Sandbox, PermissionMode), _one_of
    )
    unions: dict[Any, Callable[[Any], Any]] = {
        bool | str: lambda value: str if isinstance(value, str) else bool,
        bool | Literal["fork"]: lambda value: str if value == "fork" else bool,
        UserAnswer | TimedAnswer: lambda value: TimedAnswer if isinstance(value, dict) else UserAnswer,
    }
    converter.register_structure_hook_func(
        lambda kind: kind in unions, lambda value, kind: converter.structure(value, unions[kind](value))
    )
    return converter


def _one_of(value: Any, words: Any) -> Any:
    _require(value in get_args(words), f"{value!r} is not one of {', '.join(get_args(words))}")
    return value


def _explain(error: BaseException, kind: type | None) -> str:
    if isinstance(error, KeyError):
        return "this key is missing"
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        key, known = min(map(str, error.extra_fields)), list(attrs.fields_dict(error.cl))
        close = difflib.get_close_matches(key, known, n=1)
        return f'unknown key "{key}"; ' + (
            f'did you mean "{close[0]}"?' if close else f"known: {', '.join(known)}"
        )
    return str(error)
