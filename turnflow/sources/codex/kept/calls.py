"""Gives each call of a turn the runs of its hooks, and names the hooks behind its fate."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from attrs import Factory, define, evolve

from turnflow.hooks.fold import Effect
from turnflow.hooks.moments import Moment
from turnflow.hosts.codex import tools
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.codex.calls import INNER_CALL
from turnflow.sources.codex.kept.firings import JudgedRun, KeptFiring
from turnflow.sources.codex.kept.wording import is_quoted
from turnflow.sources.rows import mapping, string

_PATCH = "apply_patch"
_SEARCHED = 64
"""How many of the waiting firings are tried for a call that no id leads to."""


@define
class _JoinedCall:
    made: e.ToolCalled
    key: str
    """The id under which its hooks knew it."""
    commands: set[str | None]
    is_patch_part: bool = False
    """It is the patch that a shell call held, and shares that call's key."""
    was_asked_about: bool = False
    deciders: dict[tuple[Moment, Effect], list[JudgedRun]] = Factory(dict)
    result: e.ToolReturned | None = None
    early_ending: e.ToolEnded | None = None
    """The rollout shows it as a result like any other."""


class CallFirings:
    def __init__(self, commands: dict[int, str]) -> None:
        self._commands = commands
        """The key of each command that still runs, which may be from an earlier turn."""
        self._by_key: dict[str, list[KeptFiring]] = {}
        self._approvals: deque[KeptFiring] = deque()
        """Their stdin has no id."""
        self._of_scripts: deque[KeptFiring] = deque()
        """A rollout has an inner call's id only if the call ran, and only for some tools."""
        self._open: dict[str, _JoinedCall] = {}

    def add(self, firing: KeptFiring) -> None:
        key = firing.fact("tool_use_id") or string(_input_of(firing).get("approval_id"))
        if not key:
            self._approvals.append(firing)
        for each in filter(None, (key, firing.fact("parent_tool_use_id"))):
            self._by_key.setdefault(each, []).append(firing)
        if key.startswith(INNER_CALL) and not firing.fact("parent_tool_use_id"):
            self._of_scripts.append(firing)

    def open(self, made: e.ToolCalled) -> None:
        call = self._open[made.call] = _JoinedCall(made, made.call, {tools.command_of(made.name, made.args)})
        outer = self._open.get(made.parent or "")
        if outer and made.name == _PATCH and tools.patch_in_shell(outer.made.name, outer.made.args):
            call.key, call.is_patch_part = outer.key, True
        elif made.parent and not made.call.startswith(INNER_CALL):
            fitting = (each for each in _first_waiting(self._of_scripts) if _fits(each, call))
            call.key = next((each.fact("tool_use_id") for each in fitting), call.key)

    def before(self, event: e.CallEvent, is_past: Callable[[KeptFiring], bool]) -> Iterator[KeptFiring]:
        """The firings of the event's call that came before it."""
        if (call := self._open.get(event.call)) is None:
            return
        if isinstance(event, e.ToolRewritten):
            call.commands.add(tools.command_of(call.made.name, event.args))
        is_early = isinstance(event, e.ToolRewritten | e.ToolDelegated)
        for firing in self._own(call, Moment.BEFORE_TOOL):
            if not (is_early and firing.fact("parent_tool_use_id")):
                yield self._noted(call, firing)
        if not (is_early or isinstance(event, e.ToolBlocked) or call.was_asked_about):
            call.was_asked_about = True
            yield from (self._noted(call, firing) for firing in self._approvals_of(call, is_past))
        if isinstance(event, e.ToolEnded):
            yield from (self._noted(call, each) for each in self._after(call, is_past))

    def credited(self, record: Record, event: e.CallEvent) -> e.CallEvent | None:
        """The event with the hook behind it. None for a result that is that of a call that never ran."""
        if (call := self._open.get(event.call)) is None:
            return event
        if isinstance(event, e.ToolRewritten):
            ran = tools.command_of(call.made.name, event.args)
            rewriters = call.deciders.get((Moment.BEFORE_TOOL, "rewrite"))
            return (
                evolve(event, hook=rewriters[0].hook.id)
                if rewriters and _new_command(rewriters[0]) == ran
                else event
            )
        if isinstance(event, e.ToolReturned):
            call.result = event
            if event.exit_code is None:
                call.early_ending = _denial(call, event.output) or _bad_rewrite(call)
            return None if call.early_ending else event
        if isinstance(event, e.ToolEnded):
            del self._open[event.call]
            return call.early_ending or _ending(call, event, record.inferred)
        return event

    def _own(self, call: _JoinedCall, moment: Moment) -> list[KeptFiring]:
        return [
            each for each in self._by_key.get(call.key, ()) if each.moment is moment and not each.is_placed
        ]

    def _after(self, call: _JoinedCall, is_past: Callable[[KeptFiring], bool]) -> list[KeptFiring]:
        """A command that outlasts its call has these hooks when a later call sees it exit."""
        result = call.result
        if result and result.process is not None:
            self._commands.setdefault(result.process, call.key)
            return []
        if result and (process := tools.fed_process(call.made.name, call.made.args)) is not None:
            call.key = self._commands.pop(process, call.key)
        return [each for each in self._own(call, Moment.AFTER_TOOL) if is_past(each)]

    def _approvals_of(self, call: _JoinedCall, is_past: Callable[[KeptFiring], bool]) -> list[KeptFiring]:
        found = self._own(call, Moment.APPROVAL)
        waiting = _first_waiting(self._approvals)
        return found or [each for each in waiting if is_past(each) and _fits(each, call)][:1]

    def _noted(self, call: _JoinedCall, firing: KeptFiring) -> KeptFiring:
        effect, deciders = firing.outcome
        call.deciders[firing.moment, effect] = deciders
        if effect == "rewrite":
            call.commands.add(_new_command(deciders[0]))
        return firing


def _first_waiting(firings: deque[KeptFiring]) -> list[KeptFiring]:
    while firings and firings[0].is_placed:
        firings.popleft()
    return [each for each, _ in zip(firings, range(_SEARCHED), strict=False) if not each.is_placed]


def _input_of(firing: KeptFiring) -> dict[str, object]:
    return mapping(firing.facts.get("tool_input"))


def _new_command(rewriter: JudgedRun) -> str:
    return string(mapping(rewriter.verdict and rewriter.verdict.rewrite).get("command"))


def _fits(firing: KeptFiring, call: _JoinedCall) -> bool:
    """Whether stdin describes this call, as far as the rollout does."""
    tool, name = firing.fact("tool_name"), call.made.name
    if tool == _PATCH and firing.moment is Moment.APPROVAL:
        return name == _PATCH or tools.patch_in_shell(name, call.made.args) is not None
    if tool != tools.hook_names(name)[0]:
        return False
    return None in call.commands or string(_input_of(firing).get("command")) in call.commands


def _quoted_in(runs: Iterable[JudgedRun], text: str | None) -> JudgedRun | None:
    return next((run for run in runs if is_quoted(run.words or "", text or "")), None)


def _denial(call: _JoinedCall, text: str | None) -> e.ToolDenied | None:
    run = _quoted_in(call.deciders.get((Moment.APPROVAL, "block"), ()), text)
    return e.ToolDenied(call=call.made.call, by="hook", reason=run.words, hook=run.hook.id) if run else None


def _bad_rewrite(call: _JoinedCall) -> e.ToolRefused | None:
    for run in call.deciders.get((Moment.BEFORE_TOOL, "rewrite"), ()):
        if (
            run.verdict
            and tools.rewritten(call.made.name, mapping(call.made.args), run.verdict.rewrite) is None
        ):
            return e.ToolRefused(call=call.made.call, code="bad_rewrite")
    return None


def _ending(call: _JoinedCall, event: e.ToolEnded, is_inferred: bool) -> e.ToolEnded:
    guards = call.deciders.get((Moment.BEFORE_TOOL, "block"), [])
    is_scripted = call.made.parent is not None and not call.is_patch_part
    if isinstance(event, e.ToolBlocked):
        guard = _quoted_in(guards, event.reason)
        return evolve(event, hook=guard.hook.id) if guard else event
    if isinstance(event, e.ToolDenied):
        return _denial(call, event.reason) or event
    if is_scripted and is_inferred and call.result is None:
        # A script can catch a block or a denial, and then the rollout does not show it.
        if guards:
            return e.ToolBlocked(call=event.call, reason=guards[0].words or "", hook=guards[0].hook.id)
        deniers = call.deciders.get((Moment.APPROVAL, "block"))
        return (deniers and _denial(call, deniers[0].words)) or event
    objectors = call.deciders.get((Moment.AFTER_TOOL, "feedback"))
    if isinstance(event, e.ToolFinished) and objectors:
        shown = event.feedback or (call.result.output if call.result else None)
        if is_scripted or _quoted_in(objectors, shown):
            said = event.feedback or "\n\n".join(run.words or "" for run in objectors)
            return evolve(event, feedback=said)
    return event
