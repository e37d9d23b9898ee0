"""Hypothesis strategies for hooks, tool calls, events and whole sessions. Nothing that they draw is run."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import attrs
from hypothesis import strategies as st

from turnflow.hooks.event_rules import EventRules, HookEvent
from turnflow.hooks.handler import Handler, Withheld, hook_id
from turnflow.hooks.moments import CALL_GUARDS, CALLS, COMPACTIONS, OF_SUBAGENTS, STOPS, Moment
from turnflow.hosts import MOMENT_OF, host_named
from turnflow.lifecycle import events as e
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.state import EndedCall, RequestOutcome
from turnflow.lifecycle.values import ApprovalPolicy, Call, Settings, Usage
from turnflow.testing.actors import World
from turnflow.testing.answers import FULL_HISTORY, OUTPUTS, HookOutput, patch_adding

__all__ = [
    "events",
    "hook_inputs",
    "hook_outputs",
    "json_values",
    "session_openings",
    "sessions",
    "texts",
    "tool_calls",
]

_AWKWARD = (
    *("", " ", "\n", "a\r\nb", "\u2028", "\x00", "\x1b[2J", "\ufeff", "é漢🙂", '"', "\\", "{", "null"),
    *("</hook_prompt>", "&amp; <b>", "$(true) `true`", "${x}", "%s {0}"),
)
_MATCHERS: Mapping[str | None, Sequence[str]] = {
    "source": ("startup|resume", "compact"),
    "trigger": ("auto", "manual"),
    "agent_type": ("reviewer",),
    "reason": ("other", "logout"),
}
_TOOL_MATCHERS = {
    "codex": ("*", "Bash", "Edit|Agent", "^mcp__", "bash"),
    "claude": ("*", "Bash", "Write, Task", "^mcp__", "bash"),
}
_STANDINGS = {
    "codex": (
        *("trusted",) * 6,
        *("async",) * 3,
        "fails_closed",
        "modified_plugin",
        "untrusted",
        "modified",
        "disabled",
    ),
    "claude": (
        *("trusted",) * 8,
        "async",
        "async",
        "wakes",
        "fails_closed",
        "conditional",
        "twin",
        "untrusted",
        "disabled",
    ),
}
"""How a hook can be declared and trusted."""
_NEVER_IN_SUBAGENTS = (Moment.SESSION_START, Moment.SESSION_END, Moment.BEFORE_STOP, Moment.INTERRUPT)
_REQUEST_OUTCOMES: Sequence[RequestOutcome] = (
    e.ModelResponded(usage=Usage(1200, 1000, 50), response_id="response"),
    e.ModelFailed(request=1, error="stream disconnected"),
    e.RequestCancelled(request=1),
)
_ROLL = st.integers(0, 255)


def texts() -> st.SearchStrategy[str]:
    """Any text that UTF-8 can hold, with more than its share of quotes, markup and control characters."""
    return st.text() | st.sampled_from(_AWKWARD)


@cache
def json_values() -> st.SearchStrategy[Any]:
    scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | texts()
    return st.recursive(
        scalars | st.floats(allow_nan=False, allow_infinity=False),
        lambda values: st.lists(values, max_size=3) | st.dictionaries(texts(), values, max_size=3),
        max_leaves=6,
    )


def hook_outputs(event: HookEvent, *, host: e.HostName = "codex") -> st.SearchStrategy[HookOutput]:
    """Exit code, stdout and stderr of an `event` hook: what the host accepts, rejects and ignores."""
    event = host_named(host).event_named(event)
    return st.builds(lambda name, text: OUTPUTS[name](event, text), st.sampled_from(list(OUTPUTS)), texts())


@st.composite
def hook_inputs(
    draw: st.DrawFn,
    event: HookEvent,
    *,
    calls: st.SearchStrategy[Call] | None = None,
    host: e.HostName = "codex",
) -> dict[str, Any]:
    """The JSON object that the host sends to an `event` hook. A tool hook's is about one of `calls`."""
    rules = host_named(host)
    moment, calls = MOMENT_OF[rules.event_named(event)], tool_calls(host=host) if calls is None else calls
    settings = rules.chosen_settings(Settings(), draw(st.sampled_from(get_args(ApprovalPolicy))), None, None)
    opening = e.SessionOpened(
        session_id="session", cwd="/project", model="model", settings=settings, host=host
    )
    point = HookPoint(moment, opening, turn_id="turn", prompt_id="turn", request=1)

    def result_of(call: Call) -> e.ToolReturned:
        return rules.tools.made_up(call, draw(texts()), int(moment is Moment.TOOL_FAILED), opening.cwd)

    if moment in OF_SUBAGENTS or (moment not in _NEVER_IN_SUBAGENTS and draw(st.booleans())):
        point.agent = "child"
    if moment in CALLS:
        point.call = draw(calls)
        point.result = None if moment in CALL_GUARDS else result_of(point.call)
    elif moment is Moment.AFTER_BATCH:
        made = draw(st.lists(calls, min_size=1, max_size=3))
        point.batch = tuple(EndedCall(call, result_of(call), e.ToolFinished(call=call.id)) for call in made)
    elif moment in STOPS:
        point.stop_hook_active = draw(st.booleans())
        point.last_message = draw(st.none() | texts().filter(str.strip))
    elif moment in COMPACTIONS:
        point.trigger = draw(st.sampled_from(("auto", "manual")))
        point.summary = draw(texts()) if moment is Moment.AFTER_COMPACTION else None
    elif moment is Moment.TURN_FAILED:
        point.ending = e.TurnFailed(error=draw(texts()), status=draw(st.sampled_from((500, 429, 401))))
    elif moment is Moment.PROMPT:
        point.prompt = draw(texts())
    elif moment is Moment.SESSION_START:
        point.source = draw(st.sampled_from(("startup", "resume", "clear", "compact", "fork")))
    elif moment is Moment.AFTER_REQUEST:
        point.request_outcome = draw(st.sampled_from(_REQUEST_OUTCOMES))
    return rules.stdin(point)


def tool_calls(
    commands: st.SearchStrategy[str] | None = None, *, host: e.HostName = "codex"
) -> st.SearchStrategy[Call]:
    """Shell, file and MCP calls as the host's model makes them. `commands` is what shell calls ask for."""
    ids = st.integers(1, 999).map("call-{}".format)

    def calls(name: str, **args: st.SearchStrategy[Any]) -> st.SearchStrategy[Call]:
        return st.builds(Call, id=ids, name=st.just(name), args=st.fixed_dictionaries(args))

    command, path = texts() if commands is None else commands, st.just("/project/note.txt")
    own = {
        "codex": [calls("exec_command", cmd=command), calls("apply_patch", patch=texts().map(patch_adding))],
        "claude": [
            calls("Bash", command=command),
            calls("Write", file_path=path, content=texts()),
            calls("Edit", file_path=path, old_string=texts(), new_string=texts()),
            calls("Read", file_path=path),
        ],
    }
    return st.one_of(*own[host_named(host).name], calls("mcp__notes__add", note=json_values()))


@st.composite
def session_openings(draw: st.DrawFn, *, host: e.HostName = "codex") -> e.SessionOpened:
    """Settings, and up to three hooks for each event: awaited, async, failing closed and withheld ones."""
    hooks: list[Handler | Withheld] = []
    for event, rules in host_named(host).events.items():
        own = _TOOL_MATCHERS[host] if rules.moment in CALLS else _MATCHERS.get(rules.matches_on, ())
        for _ in range(draw(st.sampled_from((0, 1, 2, 0, 3)))):
            standing = draw(st.sampled_from(_STANDINGS[host]))
            hooks.append(
                _hook(event, rules, len(hooks), draw(st.sampled_from((None, None, *own, None))), standing)
            )
    own_cap = host_named(host).default_settings.host_stop_cap
    settings = Settings(
        approval_policy=draw(st.sampled_from(get_args(ApprovalPolicy))),
        auto_compact_token_limit=draw(st.sampled_from((None, FULL_HISTORY))),
        max_stop_continuations=draw(st.sampled_from((25, None, 0, 1, 2))),
        host_stop_cap=own_cap and draw(st.sampled_from((own_cap, None, 1, 2))),
        max_retries=draw(st.sampled_from((4, 0, 1))),
        review=draw(st.sampled_from(("off", "on", "strict"))),
    )
    return e.SessionOpened(
        session_id="session",
        cwd="/project",
        model="model",
        settings=settings,
        handlers=tuple(hook for hook in hooks if isinstance(hook, Handler)),
        withheld=tuple(hook for hook in hooks if isinstance(hook, Withheld)),
        transcript_folder="/transcripts",
        spill_folder="/spills",
        host=host,
    )


def _hook(
    event: HookEvent, rules: EventRules, order: int, matcher: str | None, standing: Any
) -> Handler | Withheld:
    named: dict[str, Any] = {"id": hook_id(event, order, "/hooks.json"), "event": event, "matcher": matcher}
    if standing in ("untrusted", "modified", "disabled"):
        return Withheld(label=f"hook-{order}", reason=standing, **named)
    # Codex loads an async SessionEnd hook as a sync one.
    can_be_async = rules.moment is not Moment.SESSION_END or rules is not host_named("codex").events[event]
    return Handler(
        command=f"hook-{order - 1 if standing == 'twin' else order}",
        condition="Bash(touch *)" if standing == "conditional" else None,
        is_async=standing in ("async", "wakes") and can_be_async,
        wakes=standing == "wakes" and can_be_async,
        fails_closed=standing == "fails_closed" and rules.can_fail_closed,
        modified=standing == "modified_plugin",
        **named,
    )


_ACTS: Sequence[Callable[[World, int], None]] = (
    *(lambda world, roll: None,) * 4,
    *(World.type,) * 2,
    *(lambda world, roll: world.act("interrupts", roll),) * 2,
    World.answer_late,
    lambda world, roll: world.act("compactions", roll),
    lambda world, roll: world.act("crashes" if roll % 2 else "closes"),
)


@st.composite
def sessions(
    draw: st.DrawFn,
    openings: st.SearchStrategy[e.SessionOpened] | None = None,
    *,
    text: st.SearchStrategy[str] | None = None,
    max_rounds: int = 20,
    host: e.HostName = "codex",
) -> list[e.Record]:
    """The records of a whole, closed session, as the core decides it.

    In each round some work ends, in any order and any way, and then the user may act. What `text` gives is
    put into every prompt, reply and hook output. `openings` name their own host.
    """
    opening = draw(session_openings(host=host) if openings is None else openings)
    world = World(opening, draw(texts() if text is None else text))
    for _ in range(draw(st.integers(0, max_rounds))):
        world.work(draw(work_rolls()))
        draw(st.sampled_from(_ACTS))(world, draw(_ROLL))
    world.settle()
    world.act("closes")
    world.settle()
    return world.simulator.records


def work_rolls() -> st.SearchStrategy[bytes]:
    """The rolls that `World.work` takes."""
    return st.binary(max_size=8) | st.binary(min_size=16, max_size=40)


def events(*kinds: type[e.Event]) -> st.SearchStrategy[e.Event]:
    """Single events of these types, or of every type, with any values that their fields allow."""
    chosen: list[Any] = [kind for kind in e.EVENT_TYPES.values() if issubclass(kind, kinds or e.Event)]
    return st.one_of([_of_type(kind) for kind in chosen])


@cache
def _of_type(kind: Any) -> st.SearchStrategy[Any]:
    origin, args = get_origin(kind), get_args(kind)
    if kind is e.ArrivedLate:
        late = events(e.HookExited, e.ModelResponded, e.ToolReturned, e.InputSteered, e.InterruptRequested)
        return st.builds(kind, input=late)
    if kind == HookEvent:
        return st.sampled_from(list(MOMENT_OF))
    if attrs.has(kind):
        return st.builds(kind, **{field.name: _of_type(field.type) for field in attrs.fields(kind)})
    if origin is Literal:
        return st.sampled_from(args)
    if origin is tuple:
        return st.lists(_of_type(args[0]), max_size=2).map(tuple)
    if origin is dict:
        return st.dictionaries(texts(), json_values(), max_size=2)
    if args:
        return st.one_of([_of_type(each) for each in args])
    plain: dict[Any, st.SearchStrategy[Any]] = {
        NoneType: st.none(),
        bool: st.booleans(),
        int: st.integers(-(2**63), 2**63 - 1),
        float: st.floats(allow_nan=False, allow_infinity=False),
        str: texts(),
        Any: json_values(),
    }
    return plain[kind]
