"""Asks whether something can happen.

A question is an invariant that fails when it does. What it remembers is therefore part of each state, and
merging states loses no answer.
"""

from collections.abc import Callable, Sequence
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

from attrs import frozen

from turnflow.errors import InputError
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.invariants import Invariant, on

HAPPENED = "it-never-happens"


@frozen(kw_only=True)
class Happening:
    """One event, with what is known of its call. A text that does not apply is empty."""

    event: e.Event
    hook: str = ""
    """The name of the hook that the event is about."""
    tool: str = ""
    """As hooks see it."""
    args: Any = None
    """After any rewrite, as is `command`."""
    command: str = ""
    rewritten_by: str = ""
    """The hook whose rewrite holds."""

    @property
    def ran(self) -> str:
        """The command, or else the tool, of a call that starts to run now."""
        return self._name_at(e.ToolStarted)

    @property
    def blocked(self) -> str:
        """Likewise, of a call that is blocked or denied."""
        return self._name_at(e.ToolBlocked, e.ToolDenied)

    @property
    def asked(self) -> str:
        """Likewise, of a call that the user is asked about."""
        return self._name_at(e.ApprovalAsked)

    @property
    def allowed_by(self) -> str:
        """On whose word a call starts to run: `policy`, `hook` or `user`."""
        return self.event.allowed_by if isinstance(self.event, e.ToolStarted) else ""

    def _name_at(self, *kinds: type[e.Event]) -> str:
        return self.command or self.tool if isinstance(self.event, kinds) else ""


Condition = Callable[[Happening], object]


class _OpenCall(NamedTuple):
    name: str
    args: Any
    rewritten_by: str = ""


def question(conditions: Sequence[Condition]) -> type[Invariant]:
    for condition in conditions:
        if not callable(condition) or isinstance(condition, type) or iscoroutinefunction(condition):
            raise InputError(f"a condition is a function, not async, of one Happening, not {condition!r:.80}")

    class _Question(Invariant):
        name = HAPPENED

        def __init__(self) -> None:
            self._met = 0
            self._calls: dict[tuple[str | None, str], _OpenCall] = {}

        @on(e.Event)
        def _look(self, event: e.Event, record: e.Record) -> None:
            if self._met < len(conditions) and conditions[self._met](self._happening(event)):
                self._met += 1
                if self._met == len(conditions):
                    self.fail("it happens in this order", record)

        def _happening(self, event: e.Event) -> Happening:
            opening, due = self.scene.opening, self.scene.due(getattr(event, "run", 0))
            hook_id = getattr(event, "hook", None) or getattr(due, "hook", None)
            hook = next((each.label for each in opening.handlers if each.id == hook_id), "")
            key = event.agent, getattr(event, "call", None) or getattr(due, "call", None) or ""
            if isinstance(event, e.ToolCalled):
                self._calls[key] = _OpenCall(event.name, event.args)
            elif isinstance(event, e.ToolRewritten):
                self._calls[key] = _OpenCall(self._calls[key].name, event.args, hook)
            call = self._calls.pop(key) if isinstance(event, e.ToolEnded) else self._calls.get(key)
            if call is None:
                return Happening(event=event, hook=hook)
            tools = HOSTS[opening.host].tools
            return Happening(
                event=event,
                hook=hook,
                tool=tools.hook_names(call.name)[0],
                args=call.args,
                command=tools.command_of(call.name, call.args) or "",
                rewritten_by=call.rewritten_by,
            )

    return _Question
