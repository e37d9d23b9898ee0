"""Plays turns through the hooks that a test names, apart from the user's own config, state and home."""

import copy
import os
import tempfile
import weakref
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.analysis.invariants import check_invariants
from turnflow.analysis.playing import Playable, load_playable
from turnflow.analysis.rerun import RecordedScenario, Rerun, rerun
from turnflow.analysis.untested import Untested, unmodelled
from turnflow.config.discovery import choose_host, load_hooks
from turnflow.config.hookset import HookSet
from turnflow.config.inline import InlineHooks, inline_hooks
from turnflow.config.servers import McpServer
from turnflow.errors import InputError
from turnflow.hooks.verdict import PermissionMode
from turnflow.hosts import CLAUDE, HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.invariants.checker import AnyInvariant
from turnflow.lifecycle.values import ApprovalPolicy, Sandbox
from turnflow.render.hooks import describe_untested
from turnflow.render.text import clip
from turnflow.render.venue import missing_lines
from turnflow.runtime.blocking import run_blocking
from turnflow.runtime.player import PathLike, Played, name_of, run
from turnflow.runtime.scenario import Scenario, UserAnswer
from turnflow.runtime.scratch import FOLDER_VARIABLES, Scratch, Workspace, outside_an_agent
from turnflow.testing.breakage import Allowed, allowed_kinds, broken_in_play, complaint, dropped_hooks
from turnflow.testing.files import CopyEditor, Files
from turnflow.testing.portable import file_commands, own_scenario
from turnflow.testing.replies import Reply, say
from turnflow.testing.result import Result
from turnflow.testing.spills import remove_spills

Hooks = PathLike | InlineHooks

_SPARE_REPLIES = 1000
_KEPT_COPIES = 8
_RECENT = 3
_APPROVAL: tuple[UserAnswer, ...] = ("approve",)
_MOST_APPROVALS = 100_000


class Harness:
    """The `turnflow` fixture. Sessions keep their logs under `folder`, and run in a copy of `root`."""

    def __init__(self, folder: PathLike, root: PathLike = ".", host: e.HostName | None = None) -> None:
        self.host = host
        """Whose rules apply where a test names none. With None, the hooks' file or the project tells."""
        self._folder = Path(folder).resolve()
        self._root = Path(root).resolve()
        self.recent: deque[Result] = deque(maxlen=_RECENT)
        """The latest results, which a failing test shows."""
        self.caveats: dict[str, None] = {}
        """Sentences on what the tests could not show, such as what the scratch copy lacked."""
        self.untested: dict[Untested, None] = {}
        """The hooks that tests have named, and that turnflow cannot run."""
        self.hosts_used: set[e.HostName] = set()
        self._scratches: dict[Path, Scratch] = {}
        self._kept: deque[weakref.finalize[[], Result]] = deque()

    def on(self, host: e.HostName | None) -> "Harness":
        """This harness, with its scratch copies and its results, for another host."""
        other = copy.copy(self)
        other.host = host
        return other

    def close(self) -> None:
        """Remove the scratch copies now. Otherwise they go when the harness does."""
        while self._scratches:
            self._scratches.popitem()[1].close()

    def turn(
        self,
        *replies: Reply | str,
        hooks: Hooks,
        prompt: str = "Fix the failing test.",
        approval_policy: ApprovalPolicy | None = None,
        sandbox: Sandbox | None = None,
        permission_mode: PermissionMode | None = None,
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
                "sandbox": sandbox,
                "permission_mode": permission_mode,
                "max_stop_continuations": max_stop_continuations,
            },
            "steps": [{"prompt": prompt, "model": model, "approvals": list(approvals)}],
        }
        return self.play(scenario, hooks=hooks, **options)

    def play(
        self,
        scenario: Playable,
        *,
        hooks: Hooks,
        turn: int | None = None,
        files: Files | None = None,
        setup: str | None = None,
        host: e.HostName | None = None,
        cwd: PathLike | None = None,
        in_place: bool | None = None,
        env: Mapping[str, str] | None = None,
        mcp_servers: Mapping[str, Sequence[str]] | None = None,
        invariants: Iterable[AnyInvariant] = (),
        await_async: float = 30,
        allow_broken: Allowed = False,
    ) -> Result:
        """A whole scenario, or a recorded session or one `turn` of it. `files` and then `setup` come first.

        Raises AssertionError if an invariant is violated or a hook is broken.
        """
        __tracebackhide__ = True
        allowed = allowed_kinds(allow_broken)
        folder = Path(tempfile.mkdtemp(prefix="session-", dir=self._folder))
        if not isinstance(files, Mapping | None):
            raise InputError(f"files must be a dict from paths to their contents, not {files!r:.80}")
        in_place = cwd is not None and not (files or setup) if in_place is None else in_place
        if in_place and files:
            raise InputError("files= writes into a scratch copy, so it does not go with in_place=True")
        cwd = (self._root / (cwd or ".")).resolve()
        if not cwd.is_dir():
            raise InputError(f"{cwd} is not a folder, so no hook can run in it")
        servers = {
            name: McpServer(name=name, command=command, args=tuple(args))
            for name, (command, *args) in (mcp_servers or {}).items()
        }
        source = self._root / scenario if isinstance(scenario, str | os.PathLike) else scenario
        scenario = load_playable(source, turn)
        # A recorded session has one host, even in a test that runs on both.
        host = host or (
            scenario.host if isinstance(scenario, RecordedScenario) else self.host or scenario.host
        )
        rules = HOSTS[choose_host(host, self._root, None if isinstance(hooks, Mapping) else Path(hooks))]
        stdins: dict[int, Mapping[str, Any]] = {}
        loaded = evolve(self._load(hooks, folder, rules), mcp_servers=servers, on_stdin=stdins.__setitem__)
        untested = unmodelled(loaded)
        self.hosts_used.add(rules.name)
        outer = outside_an_agent(os.environ)
        inherited = {name: value for name, value in outer.items() if name not in FOLDER_VARIABLES}
        with ExitStack() as loan:
            workspace = loan.enter_context(
                _in_place(cwd, folder, inherited) if in_place else self._copy(cwd, loaded, inherited)
            )
            workspace = evolve(
                workspace, env={**(workspace.env or {}), **workspace.with_project_moved(env or {})}
            )
            place: dict[str, Any] = {"cwd": cwd, "workspace": workspace}
            place |= {"hooks": loaded, "log": folder / "log.jsonl", "state_folder": folder}
            editor = CopyEditor(
                workspace, file_commands(rules, scenario) if isinstance(scenario, Scenario) else ()
            )
            editor.prepare(files or {})
            if setup:
                run_blocking(partial(workspace.set_up, setup))
            with workspace.entered() if loaded.functions else nullcontext():
                if isinstance(scenario, RecordedScenario):
                    played: Played = rerun(scenario, host=rules.name, **place)
                else:
                    willing = _with_a_willing_user(own_scenario(rules, scenario), rules)
                    place |= {"await_async": await_async, "fixed_async": True, "on_record": editor.take}
                    played = run(willing, durable=False, only_hooks_refuse=True, **place)
            remove_spills(played.records)
            compared = played if isinstance(played, Rerun) else None
            result = Result(played.records, played.log, untested, compared, cwd=workspace.cwd, stdins=stdins)
            result.unmade_edits = editor.misfits
            if not in_place:
                self._keep_copy(result, loan.pop_all())
        self._note(result, name_of(source), editor)
        if violations := check_invariants(result.records, extra=invariants):
            raise AssertionError("\n".join(f"invariant violated: {violation}" for violation in violations))
        found = [*dropped_hooks(loaded, is_shared=rules.name == self.host), *broken_in_play(result, played)]
        # A test that sets up no files may well try a guard on an edit of one that is not there.
        if files or setup:
            found = [*(("call", f"an edit does not fit: {misfit}") for misfit in editor.misfits), *found]
        if found := [each for each in found if each[0] not in allowed]:
            raise AssertionError(complaint(found, workspace.restored))
        return result

    def _note(self, result: Result, source: str, editor: CopyEditor) -> None:
        self.recent.append(result)
        # An inline hook's file is new in each turn, and its place says nothing.
        self.untested.update(dict.fromkeys(evolve(hook, place="") for hook in result.untested))
        if result.reproduced is False:
            self.caveats[f"{source} was not reproduced: its hooks' blocks never came again."] = None
        if editor.left_real_files:
            self.caveats["Some scripted edits changed nothing: their files lie outside a scratch copy."] = (
                None
            )
        if editor.misfits:
            self.caveats["Some scripted edits changed nothing: they do not fit. See `unmade_edits`."] = None
        for each in result.hook_runs:
            if each.handler.is_async and each.status == "cancelled":
                named = f"The async {each.event} hook `{clip(each.command, 80)}`"
                self.caveats[f"{named} was killed before its result counted."] = None

    def _keep_copy(self, result: Result, loan: ExitStack) -> None:
        """No other turn gets the copy while its result lives, unless many later results live too."""
        self._kept.append(weakref.finalize(result, loan.close))
        for finalizer in [each for each in list(self._kept) if not each.alive]:
            with suppress(ValueError):  # Another thread's turn was quicker.
                self._kept.remove(finalizer)
        if len(self._kept) > _KEPT_COPIES and (oldest := self._kept.popleft().detach()):
            oldest[0].forget_copy()
            oldest[1]()

    def _copy(self, cwd: Path, hooks: HookSet, env: Mapping[str, str]) -> AbstractContextManager[Workspace]:
        if cwd not in self._scratches:
            self._scratches[cwd] = Scratch(cwd, never_copied=[self._folder])
        scratch = self._scratches[cwd]
        # The real files are looked at for each turn, as a test may have written some for its hooks.
        layout = scratch.survey(hooks, env)
        self.caveats.update(dict.fromkeys(missing_lines(layout)))
        return scratch.lend(layout)

    def _load(self, hooks: Hooks, folder: Path, host: Host) -> HookSet:
        if isinstance(hooks, Mapping):
            path, loaded = "hooks", inline_hooks(hooks, host, self._root, is_shared=host.name == self.host)
        else:
            path, home = str(hooks), folder / "home" / f".{host.name}"
            loaded = load_hooks(path, host=host.name, cwd=self._root, home=home, with_config=False)
        if not loaded.handlers and (loaded.untested or not isinstance(hooks, Mapping)):
            why = (*map(describe_untested, unmodelled(loaded)), *loaded.warnings)
            runner = "turnflow can" if loaded.untested else f"{host.title} would"
            raise InputError(" ".join((f"{path} declares no hook that {runner} run.", *why)))
        return loaded


def _with_a_willing_user(scenario: Scenario, host: Host) -> Scenario:
    """Claude Code asks about most calls, in most modes. That must not pass for a guard's doing."""
    policy = scenario.settings.approval_policy
    if policy == "untrusted" or (policy and host is not CLAUDE):
        return scenario
    steps = []
    for step in scenario.steps:
        replies = (reply for script in (step.model, step.subagent, *step.subagents) for reply in script)
        calls = sum(len(reply.all_calls) * reply.repeat for reply in replies)
        steps.append(evolve(step, approvals=step.approvals or _APPROVAL * min(calls, _MOST_APPROVALS)))
    return evolve(scenario, steps=tuple(steps)) if policy or scenario.settings.permission_mode else scenario


def _in_place(cwd: Path, folder: Path, env: Mapping[str, str]) -> AbstractContextManager[Workspace]:
    (folder / "home").mkdir()
    return nullcontext(Workspace(cwd=cwd, env={**env, "HOME": str(folder / "home")}))
