"""All that differs between the programs that run hooks. The rules ask the session's host, and name none."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from attrs import frozen

from turnflow.errors import InputError
from turnflow.hooks.event_rules import EventRules, HookEvent
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Fault, Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.policy import HostPolicy
from turnflow.lifecycle.values import Call, Settings

if TYPE_CHECKING:
    from turnflow.lifecycle.history import Item
    from turnflow.lifecycle.points import HookPoint


class TranscriptWriter(Protocol):
    def lines(self, record: e.Record, added: Sequence["Item"]) -> Iterator[bytes]:
        """The lines that an event adds to the file. `added` is what it added to the model's history."""


@frozen(kw_only=True)
class ToolRules:
    """Each function takes the tool's name as the model knows it, and then the call's arguments."""

    is_well_formed: Callable[[str, Any], bool]
    """Any other call is refused before hooks see it."""
    rewritten: Callable[[str, Any, Any], Any]
    """The arguments after a hook's rewrite, or None if that does not fit the tool."""
    misuses_patch: Callable[[str, Any], bool]
    """Such a call is refused after its hooks have seen it."""
    inner_call: Callable[[str, Any], tuple[str, Any] | None]
    """The tool and the arguments of a call that is made in this one's place."""
    runs_alone: Callable[[str, Settings], bool]
    cancelling_ends_the_turn: Callable[[str], bool]
    """Otherwise a user who cancels at the prompt only denies the call."""
    fed_process: Callable[[str, Any], int | None]
    """The running command to which the call writes. No guard sees such a call."""
    result_text: Callable[[Call, e.ToolEnded], str]
    """What the model is told of a call that has no output of its own to show."""


@frozen(kw_only=True, slots=False, eq=False)
class Host:
    name: e.HostName
    title: str
    version: str
    events: Mapping[HookEvent, EventRules]
    """In the order in which the host lists the hooks of one file."""
    names: Callable[["HookPoint"], tuple[str, ...]]
    """What matchers are tried on. With no names, matchers are ignored."""
    matches: Callable[[str | None, tuple[str, ...]], bool]
    stdin: Callable[["HookPoint"], dict[str, Any]]
    interpret: Callable[[Handler, int, str, str], Verdict]
    """Reads the exit code, stdout and stderr of a run that ended by itself."""
    failed: Callable[[Handler, Fault], Verdict]
    """The verdict of a run that was killed or never started."""
    spill_preview: Callable[[str, int, str], str]
    """What the model sees of a text that is over a limit of tokens, and was saved whole at a path."""
    tools: ToolRules
    default_settings: Settings
    """Those of an ordinary user, whose config says nothing about them. So is `default_policy`."""
    default_policy: HostPolicy
    transcript: Callable[[e.SessionOpened, e.SubagentSpawned | None], TranscriptWriter]
    max_async_runs: int
    """Each agent has this many slots for async hooks."""
    seconds_before_attempt: Callable[[int], float]

    @cached_property
    def event_at(self) -> Mapping[Moment, HookEvent]:
        """A moment for which the host has no event is missing, and passes without hooks."""
        return {rules.moment: event for event, rules in self.events.items()}

    def event_named(self, name: str) -> HookEvent:
        """Checks a name that a user gave."""
        if name not in self.events:
            raise InputError(f"{name!r} is no hook event. {self.title} has {', '.join(self.events)}.")
        return name

    def verdict_of(self, handler: Handler, result: e.HookExited | e.HookErrored) -> Verdict:
        if isinstance(result, e.HookExited):
            return self.interpret(handler, result.exit_code, result.stdout, result.stderr)
        return self.failed(handler, Fault(result.code, result.subject))


Hosts = Mapping[e.HostName, Host]
