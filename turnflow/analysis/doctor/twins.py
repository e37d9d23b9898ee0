"""Hooks that one session has twice."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from attrs import evolve

from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding, Site, ordered
from turnflow.config.hookset import ListedHook
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALLS, Moment
from turnflow.hosts import host_named
from turnflow.lifecycle.events import SessionOpened
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.points import HookPoint

TWICE = "declared-twice"
_MAX_COMPARED = 50
_ANY_STOP = HookPoint(Moment.BEFORE_STOP, SessionOpened(session_id=""), "")


def with_twins(diagnosis: Diagnosis) -> Diagnosis:
    """`diagnosis` is that of one session on one host."""
    found = _twins(diagnosis.listed, host_named(diagnosis.host))
    return evolve(diagnosis, findings=ordered((*diagnosis.findings, *found)))


def _twins(listed: Sequence[ListedHook], host: Host) -> Iterator[DoctorFinding]:
    alike: dict[Hashable, list[ListedHook]] = defaultdict(list)
    for hook in (hook for hook in listed if hook.enabled and hook.is_modelled):
        earlier = alike[_work_of(hook.definition)]
        for first in earlier[:_MAX_COMPARED]:
            if (shared := _selecting_both(host, first.definition, hook.definition)) is not None:
                yield from _finding(host, first, hook, shared)
                break
        earlier.append(hook)


def _work_of(hook: Handler) -> Hashable:
    own_files = hook.plugin_root if "PLUGIN_" in hook.label else None
    return hook.event, hook.label.strip(), repr(hook.mcp), hook.condition, hook.agent_type, own_files


def _selecting_both(host: Host, one: Handler, other: Handler) -> str | None:
    """A name that both matchers take; empty if they are the same, and None if none is known."""
    rules = host.events[one.event]
    matchers = {None if hook.matcher in ("", "*", ".*") else hook.matcher for hook in (one, other)}
    if len(matchers) == 1 or rules.matches_on is None:
        return ""
    words = re.findall(r"[\w-]+", " ".join(sorted(filter(None, matchers))))
    candidates: list[tuple[str, ...]] = [(word,) for word in words]
    if rules.moment in CALLS:
        # A name that is no tool's, such as Read on Codex, never comes.
        tools = (*host.tools.workspace_tools, *host.tools.unexecuted_tools)
        candidates = [
            host.tools.hook_names(name) for name in (*sorted(tools), *(w for w in words if "__" in w))
        ]
    shared = (names[0] for names in candidates if all(host.matches(matcher, names) for matcher in matchers))
    return next(shared, None)


def _finding(host: Host, first: ListedHook, hook: ListedHook, shared: str) -> Iterator[DoctorFinding]:
    path, event = first.file.document.path, hook.definition.event
    place = f"line {first.line}" + f" of {path}" * (path != hook.file.document.path)
    start = f"This {event} hook is declared twice: here, and at {place}."
    pair = [evolve(one.definition, matcher=None, condition=None, agent_type=None) for one in (first, hook)]
    site, cause = Site.of_hook(hook), f"{path} {hook.file.document.path}"
    if len(host.selected(pair, _ANY_STOP)) > 1:
        when = f" on {shared}" if shared else ""
        message = f"{start} {host.title} runs both{when}, so all that it does and says is doubled."
        fix = "Keep one, and join their matchers with |." if shared else "Remove one of the two."
        yield site.finding("warning", TWICE, message, fix, cause)
    elif not shared:
        message = f"{start} {host.title} runs it once, with the options of the later one."
        yield site.finding("note", TWICE, message, "Remove one, unless both files are needed.", cause)
