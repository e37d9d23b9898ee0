"""All that differs between the programs that run hooks. The rules ask the session's host, and name none."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from attrs import field, frozen

from turnflow.errors import InputError
from turnflow.hooks.event_rules import EventRules, HookEvent
from turnflow.hooks.handler import Handler, Withheld
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Fault, PermissionMode, Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.loop import TurnLoop
from turnflow.lifecycle.policy import HostPolicy
from turnflow.lifecycle.values import ApprovalPolicy, Call, Sandbox, Settings

if TYPE_CHECKING:
    from turnflow.lifecycle.history import History, Item
    from turnflow.lifecycle.points import HookPoint


class TranscriptWriter(Protocol):
    def lines(self, record: e.Record, added: Sequence["Item"]) -> Iterator[bytes]:
        """The lines that an event adds to the file. `added` is what it added to the model's history."""


@frozen(kw_only=True)
class Launch:
    """How a host starts a command hook."""

    shell: str | None
    """None is the account's."""
    variables: Mapping[str, str]
    placeholders: Mapping[str, str] = field(factory=dict)
    """What is filled in where a hook is started without a shell."""
    stdin_ending: bytes = b""
    pipe_grace: float | None = None
    """How long a child that holds stdout can delay the hook's end. None is until the timeout."""
    turns_async: Callable[[str], bool] | None = None
    """Whether a first line of stdout makes the hook async. Where one can, async hooks have no timeout."""
    env_file_variable: str | None = None
    """It names a file in which the hook can set variables for later commands."""
    makes_plugin_data: bool = False
    refusal: str | None = None
    """Why the host does not start it at all."""


@frozen(kw_only=True)
class McpRules:
    plain_name: Callable[[str], str]
    """The name without the signs that the host replaces."""
    prefix: Callable[[str], str]
    """How the names of a server's tools begin."""
    may_offer: Callable[[str, str], bool]
    tool_names: Callable[[str, Iterable[str], Collection[str]], dict[str, str]]
    """From a server, its tools and all servers: each tool's own name by the one that hooks see."""
    fill: Callable[[Any, Mapping[str, Any]], Any]
    """An `mcp_tool` handler's input, filled from stdin. It may raise KeyError."""


@frozen(kw_only=True)
class ToolRules:
    """Unless it says otherwise, a function takes the tool's name as the model knows it, and the arguments."""

    workspace_tools: Collection[str]
    """Those that turnflow can execute."""
    unexecuted_tools: Collection[str]
    """Hooks see them as they see any tool, but only a scripted result can say what they return."""
    unmodelled_tools: Mapping[str, str]
    """Their calls do more than return a result. Each has the reason, and what to script in its place."""
    hook_names: Callable[[str], tuple[str, ...]]
    """The names that matchers are tried on. The first is `tool_name`."""
    command_of: Callable[[str, Any], str | None]
    """The text of a command or a patch."""
    is_well_formed: Callable[[str, Any], bool]
    """Any other call is refused before hooks see it."""
    rewritten: Callable[[str, Any, Any], Any]
    """The arguments after a hook's rewrite, or None if that does not fit the tool."""
    with_paths: Callable[[str, Any, Callable[[str], str]], Any]
    """A call's input or response, with a change applied to each absolute path that a hook might open."""
    runs_alone: Callable[[Call, Settings], bool]
    cancelling_ends_the_turn: Callable[[str], bool]
    """Otherwise a user who cancels at the prompt only denies the call."""
    fed_process: Callable[[str, Any], int | None]
    """The running command to which the call writes. No guard sees such a call."""
    result_text: Callable[[Call, e.ToolEnded], str]
    """What the model is told of a call that has no output of its own to show."""
    made_up: Callable[[Call, str, int | None, str], e.ToolReturned]
    """The result of a call that is not executed, from its scripted output and exit code and its folder."""
    call_prefix: Callable[[bool], str]
    """How the ids of a scripted model's calls begin, given whether a subagent makes them."""
    programs: Sequence[str]
    """What the host puts on the path of hooks and commands, by the names of its patch tool."""
    mcp: McpRules


@frozen(kw_only=True, slots=False, eq=False)
class Host:
    name: e.HostName
    title: str
    version: str
    events: Mapping[HookEvent, EventRules]
    """In the order in which the host lists the hooks of one file."""
    loop: TurnLoop
    openings: Sequence[e.SessionSource]
    """The sources of `SessionOpened` that turnflow models for it."""
    selected: Callable[[Sequence[Handler | Withheld], "HookPoint"], Sequence[Handler | Withheld]]
    """Of the hooks that are declared for a point's event, those that it fires."""
    names: Callable[["HookPoint"], tuple[str, ...]]
    """What matchers are tried on. With no names, matchers are ignored."""
    matches: Callable[[str | None, tuple[str, ...]], bool]
    stdin: Callable[["HookPoint"], dict[str, Any]]
    interpret: Callable[[Handler, int, str, str], Verdict]
    """Reads the exit code, stdout and stderr of a run that ended by itself."""
    failed: Callable[[Handler, Fault], Verdict]
    """The verdict of a run that was killed or never started."""
    launch: Callable[[Handler, Mapping[str, Any], str], Launch]
    """From the handler, its stdin and the project's folder."""
    is_too_long: Callable[[str, int], bool]
    """Whether a hook's text spills to a file, given the handler's limit of tokens."""
    spill_preview: Callable[[str, int, str], str]
    """What the model sees of a text that is over a limit of tokens, and was saved whole at a path."""
    tools: ToolRules
    default_settings: Settings
    """Those of an ordinary user, whose config says nothing about them. So is `default_policy`."""
    default_policy: HostPolicy
    chosen_settings: Callable[
        [Settings, ApprovalPolicy | None, Sandbox | None, PermissionMode | None], Settings
    ]
    """The settings of a session that names any of these, in the terms of either host."""
    compaction_limit: Callable[[str], int | None]
    """The tokens at which a model's history is compacted, if no setting says."""
    history: Callable[["Host"], "History"]
    transcript_name: Callable[[str, str | None], str]
    """The file of a session, or of one of its subagents, within the folder of transcripts."""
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
