"""Plays turns through the hooks that a test names, apart from the user's own config, state and home."""

import os
import tempfile
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson
from attrs import evolve

from turnflow.config.discovery import load_hooks
from turnflow.config.hookset import HookSet
from turnflow.config.servers import McpServer
from turnflow.errors import InputError
from turnflow.hooks.names import hook_event
from turnflow.lifecycle.invariants import check_invariants
from turnflow.lifecycle.invariants.checker import AnyInvariant
from turnflow.lifecycle.values import ApprovalPolicy
from turnflow.runtime.player import PathLike, run
from turnflow.runtime.scenario import Scenario
from turnflow.testing.replies import Reply, say
from turnflow.testing.result import Result
from turnflow.testing.spills import remove_spills

Group = dict[str, Any]
Hooks = PathLike | Mapping[str, str | Group | Sequence[str | Group]]

_SPARE_REPLIES = 1000
_ASYNC_SECONDS = 10
_RECENT = 3
_OWN_FOLDERS = (
    *("CODEX_HOME", "CLAUDE_CONFIG_DIR"),
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"),
)


def hook(command: str, *, matcher: str | None = None, **fields: Any) -> Group:
    """An inline hook. `fields` are those of hooks.json, such as `timeout`; write `async` as `async_`."""
    handler = {name.removesuffix("_"): value for name, value in fields.items()}
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **handler}]}


class Harness:
    """The `turnflow` fixture. Each session gets a new home and log under `folder`, and runs in `root`."""

    def __init__(self, folder: PathLike, root: PathLike = ".") -> None:
        self._folder = Path(folder).resolve()
        self._root = Path(root).resolve()
        self.recent: deque[Result] = deque(maxlen=_RECENT)
        """The latest results, which a failing test shows."""

    def turn(
        self,
        *replies: Reply | str,
        hooks: Hooks,
        prompt: str = "Fix the failing test.",
        approval_policy: ApprovalPolicy = "never",
        approvals: Sequence[str] = (),
        max_stop_continuations: int | None = 25,
        **options: Any,
    ) -> Result:
        """One turn. After its `replies`, the model repeats its last answer for as long as it is asked.

        `options` are those of `play`.
        """
        __tracebackhide__ = True
        model = [say(reply) if isinstance(reply, str) else reply for reply in replies]
        answer = model[-1] if model and model[-1].keys() <= {"say", "tokens"} else say("Done.")
        model.append({**answer, "repeat": _SPARE_REPLIES + (max_stop_continuations or 0)})
        scenario = {
            "settings": {
                "approval_policy": approval_policy,
                "max_stop_continuations": max_stop_continuations,
            },
            "steps": [{"prompt": prompt, "model": model, "approvals": list(approvals)}],
        }
        return self.play(scenario, hooks=hooks, **options)

    def play(
        self,
        scenario: PathLike | Mapping[str, Any] | Scenario,
        *,
        hooks: Hooks,
        cwd: PathLike = ".",
        env: Mapping[str, str] | None = None,
        mcp_servers: Mapping[str, Sequence[str]] | None = None,
        invariants: Iterable[AnyInvariant] = (),
        allow_broken: bool = False,
    ) -> Result:
        """A whole scenario. Raises AssertionError if an invariant is violated or a hook cannot launch."""
        __tracebackhide__ = True
        folder = Path(tempfile.mkdtemp(prefix="session-", dir=self._folder))
        home, cwd = folder / "home", self._root / cwd
        home.mkdir()
        if not cwd.is_dir():
            raise InputError(f"{cwd} is not a folder, so no hook can run in it")
        servers = {
            name: McpServer(name=name, command=command, args=tuple(args))
            for name, (command, *args) in (mcp_servers or {}).items()
        }
        inherited = {name: value for name, value in os.environ.items() if name not in _OWN_FOLDERS}
        played = run(
            self._root / scenario if isinstance(scenario, str | os.PathLike) else scenario,
            hooks=evolve(self._load(hooks, folder), mcp_servers=servers),
            cwd=cwd,
            log=folder / "log.jsonl",
            state_folder=folder,
            env={**inherited, "HOME": str(home), **(env or {})},
            durable=False,
            await_async=_ASYNC_SECONDS,
        )
        remove_spills(played.records)
        result = Result(played.records, played.log)
        self.recent.append(result)
        if violations := check_invariants(result.records, extra=invariants):
            raise AssertionError("\n".join(f"invariant violated: {violation}" for violation in violations))
        for each in () if allow_broken else result.hook_runs:
            # Or a test that expects a block would pass on a misspelt path.
            if each.never_launched or each.exit_code in (126, 127):
                raise AssertionError(
                    f"the {each.event} hook {each.command!r} is broken in {cwd}: {each.stderr.strip()}\n"
                    "Pass allow_broken=True if that is what this test is about."
                )
        return result

    def _load(self, hooks: Hooks, folder: Path) -> HookSet:
        if isinstance(hooks, Mapping):
            path = folder / "hooks.json"
            path.write_bytes(orjson.dumps({"hooks": _declared(hooks)}))
        else:
            path = Path(hooks)
        loaded = load_hooks(path, cwd=self._root, home=folder / "home" / ".codex", with_servers=False)
        if isinstance(hooks, Mapping):
            for notice in loaded.files[0].notices:
                if notice.skips:
                    raise InputError(f"hooks: {notice.message}. {notice.fix}")
        elif not loaded.handlers:
            raise InputError(" ".join((f"{path} declares no hook that Codex would run.", *loaded.warnings)))
        return loaded


def _declared(hooks: Mapping[str, Any]) -> dict[str, list[Group]]:
    """The events of a hooks.json. `hooks` may be the whole of such a file, too."""
    declared: dict[str, list[Group]] = {}
    for event, given in hooks.get("hooks", hooks).items():
        groups = [given] if isinstance(given, str | Mapping) else given
        declared[hook_event(event)] = [
            hook(group) if isinstance(group, str) else dict(group) for group in groups
        ]
    return declared
