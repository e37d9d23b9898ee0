"""What discovery finds: every listed hook, and apart from them the handlers that may run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, field, frozen

from turnflow.config.declarations import Declaration
from turnflow.config.documents import ConfigError
from turnflow.config.files import HookFile
from turnflow.config.hashes import declaration_hash
from turnflow.config.servers import McpServer
from turnflow.config.wrapper import wrap_command
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler, Withheld
from turnflow.hosts import CODEX, HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.policy import HostPolicy
from turnflow.lifecycle.values import Settings
from turnflow.places import recorder_folder

Trust = Literal["managed", "trusted", "modified", "untrusted"]
HookFunction = Callable[[dict[str, Any]], object]
"""It takes a hook's stdin, and returns its answer or an awaitable of that."""


@frozen(kw_only=True)
class ListedHook:
    """An entry of `hooks list`, which may or may not run."""

    key: str
    """Its name in `hooks.state`."""
    hash: str = ""
    """Codex's `currentHash`. A plugin's is `<declaration hash>/<bundle hash>`."""
    file: HookFile = field(repr=False)
    declaration: Declaration = field(repr=False)
    definition: Handler = field(repr=False)
    """What it would run as. Only those in `HookSet.handlers` are cleared to run."""
    enabled: bool = True
    host_trust: Trust = "untrusted"
    changed: tuple[str, ...] = ()
    """Its scripts that differ from their pins."""
    damaged_pins: Path | None = None
    """The record of its pins, if that cannot be read."""
    baseline: tuple[Path, str] | None = None
    """The file of `.hook-trust` that its approval calls for and that is not there yet, and its content."""

    @property
    def pin_hash(self) -> str:
        """The hash that it has without the recorder, so that wrapping leaves its pins alone."""
        _, slash, bundle = self.hash.partition("/")
        return declaration_hash(self.declaration.unwrapped) + slash + bundle

    @property
    def recorder(self) -> Literal["own", "missing", "foreign"] | None:
        """What stands around a wrapped hook. A file can name any script as its recorder."""
        hook = self.declaration
        if not hook.is_wrapped:
            return None
        if hook.stored["command"] != wrap_command(hook.written["command"]):
            return "foreign"
        return "own" if recorder_folder().is_dir() else "missing"

    @property
    def trust(self) -> Trust:
        return "modified" if self.changed or self.damaged_pins else self.host_trust

    @property
    def runs(self) -> bool:
        return self.runs_in_host and self.trust != "modified" and not self.is_passed_over

    @property
    def is_modelled(self) -> bool:
        """Whether turnflow knows the rules of its event and its type."""
        return True

    @property
    def is_passed_over(self) -> bool:
        """Whether the host lists it, and yet never starts it."""
        return False

    @property
    def runs_in_host(self) -> bool:
        return self.enabled and self.host_trust in ("managed", "trusted")

    @property
    def line(self) -> int:
        return self.file.document.line(self.declaration.place)

    @property
    def type(self) -> str:
        return self.definition.type

    @property
    def label(self) -> str:
        return self.definition.label

    def as_withheld(self) -> Withheld:
        return Withheld(
            id=self.definition.id,
            event=self.definition.event,
            matcher=self.definition.matcher,
            label=self.label,
            reason="disabled"
            if not self.enabled
            else "modified"
            if self.trust == "modified"
            else "untrusted",
        )

    def summary(self) -> dict[str, Any]:
        hook = self.definition
        return {
            "event": hook.event,
            "matcher": hook.matcher,
            "type": self.type,
            "handler": hook.shell_line or hook.label,
            "async": hook.is_async,
            "timeout": hook.timeout,
            "source": hook.source,
            "enabled": self.enabled,
            "trust": self.trust,
            "hash": self.hash,
        }


@frozen(kw_only=True)
class Setup:
    """What a host's config says of a session besides its hooks. By default it is an ordinary user's."""

    settings: Settings = CODEX.default_settings
    policy: HostPolicy = CODEX.default_policy
    variables: Mapping[str, str] = field(factory=dict, repr=False)
    """What the host adds to the environment of hooks and commands. It is never logged."""
    rules_error: ConfigError | None = None
    """Why the host applies none of the user's rules for commands."""

    @classmethod
    def ordinary(cls, host: HostName) -> "Setup":
        return cls(settings=HOSTS[host].default_settings, policy=HOSTS[host].default_policy)

    def for_testing_guards(self, host: HostName) -> "Setup":
        """An ordinary user's, but with this one's MCP servers, agents and cap on the Stop loop."""
        ordinary, own = Setup.ordinary(host), self.settings
        settings = evolve(
            ordinary.settings,
            mcp_sources=own.mcp_sources,
            agent_types=own.agent_types,
            host_stop_cap=own.host_stop_cap,
        )
        return evolve(ordinary, settings=settings)


@frozen(kw_only=True)
class HookSet:
    host: HostName = "codex"
    """Whose rules these hooks were read by, and run by."""
    listed: tuple[ListedHook, ...] = ()
    handlers: tuple[Handler, ...] = ()
    """Those that may run, in the host's order."""
    withheld: tuple[Withheld, ...] = ()
    untested: tuple[ListedHook, ...] = ()
    """Listed hooks of an event or a type that turnflow does not model. It never runs them."""
    warnings: tuple[str, ...] = ()
    mcp_servers: Mapping[str, McpServer] = field(factory=dict)
    setup: Setup = field(factory=Setup, repr=False)
    files: tuple[HookFile, ...] = field(default=(), repr=False)
    """Each file that declares hooks, those that the host drops or passes over included."""
    http_headers: Mapping[str, Mapping[str, str]] = field(factory=dict, repr=False)
    """By id, what an `http` handler sends, with its variables filled in."""
    functions: Mapping[str, HookFunction] = field(factory=dict, repr=False)
    """By the name in `Handler.function`."""
    started_as: Mapping[str, Handler] = field(factory=dict, repr=False)
    """By id, what is started in place of a handler whose files are in a scratch copy."""
    stdin_for: Callable[[Handler, Mapping[str, Any]], Mapping[str, Any]] | None = field(
        default=None, repr=False
    )
    """It turns the paths on a handler's stdin into those of that copy."""
    on_stdin: Callable[[int, Mapping[str, Any]], object] | None = field(default=None, repr=False)
    """It is told the id of each run, and what that run is sent."""

    def for_host(self, host: HostName | None) -> "HookSet":
        """Only a set without hooks can change its host."""
        if host is None or host == self.host:
            return self
        if self.listed or self.handlers or host not in HOSTS:
            raise InputError(f"these hooks were read by {HOSTS[self.host].title}'s rules, not for {host!r}")
        return HookSet(host=host, setup=Setup.ordinary(host))
