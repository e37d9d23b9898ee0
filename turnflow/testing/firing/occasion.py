"""The input of one event, and the shortest scenario that brings it about."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from attrs import asdict, frozen

from turnflow.errors import InputError
from turnflow.hooks.moments import CALLS_AND_BATCH, COMPACTIONS, OF_SUBAGENTS, STOPS, Moment
from turnflow.hosts import HOSTS
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.points import HookPoint
from turnflow.runtime.scratch import Workspace
from turnflow.testing import replies
from turnflow.testing.probe.dialects import Twist
from turnflow.testing.probe.plans import ANSWER, PLAIN_CALL, PROMPT, Plan, PlannedTurn

_AFTER_A_CALL = frozenset({Moment.AFTER_TOOL, Moment.TOOL_FAILED, Moment.AFTER_BATCH})
_SEEN_AT: Mapping[str, frozenset[Moment]] = {
    **dict.fromkeys(("bash", "edit", "content", "read", "tool", "args"), CALLS_AND_BATCH),
    **dict.fromkeys(("output", "exit_code"), _AFTER_A_CALL),
    "again": STOPS,
    "source": frozenset({Moment.SESSION_START}),
    "trigger": COMPACTIONS,
    "agent_type": OF_SUBAGENTS | CALLS_AND_BATCH,
}
"""A prompt and a message reach every later event, through the transcript."""
_TWISTS: Mapping[Moment, Twist] = {Moment.TURN_FAILED: "error", Moment.INTERRUPT: "interrupt"}
_DEFAULT_COMMAND = "npm test"
"""No host lets it through unasked, so it reaches the hooks for approval too."""


@frozen(kw_only=True)
class Occasion:
    prompt: str = PROMPT
    message: str = ANSWER
    """The model's answer."""
    bash: str | None = None
    edit: str | os.PathLike[str] | None = None
    content: str | None = None
    """What the edit writes. Without it, the edit of a file that exists changes nothing."""
    read: str | os.PathLike[str] | None = None
    tool: str | None = None
    args: Mapping[str, Any] | None = None
    output: str | None = None
    exit_code: int | None = None
    again: bool = False
    """If the stop is blocked, the model answers once more."""
    source: Literal["startup", "resume", "clear", "compact"] | None = None
    trigger: Literal["manual", "auto"] | None = None
    agent_type: str | None = None
    """The event happens in a subagent of this type."""

    def scenario(self, host: Host, moment: Moment, cwd: Path) -> dict[str, Any]:
        """Raises InputError for an input that the event would never see."""
        self._check(host, moment)
        if self.edit is not None and (os.path.isdir(cwd / self.edit) or "\n" in str(self.edit)):
            raise InputError(f"--edit takes the path of a file, not {str(self.edit)!r}")
        twist = self._twist(moment)
        turn = PlannedTurn(
            prompt=self.prompt,
            calls=(self._call(host, moment, cwd),) if moment in CALLS_AND_BATCH else (),
            answer=self.message,
            rounds=int(self.again),
            twist=twist,
            role=self.agent_type,
        )
        # There must be a turn to compact, to resume or to clear away.
        earlier = PlannedTurn(prompt=self.prompt, calls=(PLAIN_CALL,), answer=self.message, rounds=0)
        before = [earlier] * (twist in ("compact", "resume", "clear"))
        turns = (*before, turn, *[earlier] * (self.source == "compact"))
        scenario = Plan(turns, asks=moment is Moment.APPROVAL).scenario(host)
        return {**scenario, "settings": {}} if moment is Moment.BEFORE_TOOL else scenario

    def is_meant(self, point: HookPoint) -> bool:
        """On its way the session may pass the same moment with another source, or outside the subagent."""
        return self.source in (None, point.source) and (self.agent_type is None or point.agent is not None)

    def leave_its_file(self, moment: Moment, cwd: Path, workspace: Workspace) -> None:
        """After an edit, a hook expects to find what was written. Only a scratch copy is ever changed."""
        if self.edit is None or moment not in _AFTER_A_CALL or not workspace.root or self.exit_code:
            return
        path = Path(os.path.realpath(workspace.relocated(os.path.abspath(cwd / self.edit))))
        if path.is_relative_to(workspace.root) and (self.content is not None or not path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self._text.removesuffix("\n") + "\n", encoding="utf-8", errors="replace")

    @property
    def _text(self) -> str:
        return "new" if self.content is None else self.content

    def _check(self, host: Host, moment: Moment) -> None:
        given = {name for name, value in asdict(self).items() if value is not None and value is not False}
        for name in sorted(given & _SEEN_AT.keys()):
            if moment not in _SEEN_AT[name]:
                events = ", ".join(
                    event for event, rules in host.events.items() if rules.moment in _SEEN_AT[name]
                )
                raise InputError(f"{host.event_at[moment]} gets no {_option(name)}. That is for {events}.")
        if len(calls := sorted(given & {"bash", "edit", "read", "tool"})) > 1:
            raise InputError(f"give one call, not {' and '.join(map(_option, calls))}")
        for name, needed in (("content", "edit"), ("args", "tool")):
            if name in given and needed not in given:
                raise InputError(f"{_option(name)} needs {_option(needed)}")
        having = [
            each
            for each in HOSTS.values()
            if self.tool in {*each.tools.workspace_tools, *each.tools.unexecuted_tools}
        ]
        if having and host not in having:
            raise InputError(
                f"{self.tool} is a tool of {having[0].title}, and {host.title}'s model never calls it. "
                "--bash, --edit and --read suit both hosts."
            )
        if self.tool == "":
            raise InputError("--tool takes the name of a tool")
        if self.source not in (None, "compact", *host.openings):
            raise InputError(f'turnflow does not model the source "{self.source}" for {host.title}')

    def _twist(self, moment: Moment) -> Twist | None:
        if moment in OF_SUBAGENTS or self.agent_type:
            return "subagent"
        if moment in COMPACTIONS:
            return "auto_compact" if self.trigger == "auto" else "compact"
        return _TWISTS.get(moment) if self.source is None or self.source == "startup" else self.source

    def _call(self, host: Host, moment: Moment, cwd: Path) -> replies.Reply:
        if self.edit is not None:
            path = os.path.abspath(cwd / self.edit)
            line = _first_line(path) if self.content is None else None
            # A patch names a file as the model chooses to, and other tools take only full paths.
            named = os.fspath(self.edit) if "apply_patch" in host.tools.workspace_tools else path
            reply = replies.edit(named, line or self._text, old=line)
        elif self.read is not None:
            reply = replies.read(os.path.abspath(cwd / self.read))
        elif self.tool is not None:
            reply = replies.call(self.tool, self.args)
        else:
            reply = replies.bash(_DEFAULT_COMMAND if self.bash is None else self.bash)
        exit_code = int(moment is Moment.TOOL_FAILED) if self.exit_code is None else self.exit_code
        result = {"output": self.output, "exit_code": exit_code or None}
        return {
            **reply,
            "result": reply["result"] | {key: item for key, item in result.items() if item is not None},
        }


def _first_line(path: str) -> str | None:
    """The first that is not blank, if the path is that of a file."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, encoding="utf-8", errors="replace") as file:
        return next((line for line in file.read(4096).split("\n") if line.strip()), None)


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"
