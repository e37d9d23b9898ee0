"""What Codex ignores in silence: unknown events and keys, and handlers outside a group."""

from collections.abc import Iterator, Mapping
from typing import Any

from turnflow.analysis.doctor.finding import DoctorFinding, Site, hooks_in, never_run
from turnflow.analysis.doctor.spelling import NEEDLESS_KEYS, Vocabulary, meant
from turnflow.config.claude.entries import ALL_EVENTS
from turnflow.config.declarations import GROUP_FIELDS, HANDLER_FIELDS
from turnflow.config.files import HookFile
from turnflow.hosts.codex.events import EVENTS

_CLAUDE_EVENTS = frozenset(ALL_EVENTS) - EVENTS.keys()
VOCABULARY = Vocabulary(
    title="Codex",
    group_keys=GROUP_FIELDS,
    handler_keys=HANDLER_FIELDS,
    foreign={
        **NEEDLESS_KEYS,
        "if": ("the hook runs on every match", "Test the condition in the script."),
        "once": ("the hook runs every time", "Keep a marker file in the script."),
        "args": ("the command runs without these arguments", "Put them in the command."),
        "asyncRewake": ("Codex waits for the hook", 'Use "async": true, which wakes no idle session.'),
        "enabled": ("the hook runs all the same", "Use `turnflow hooks disable`."),
    },
)


def ignored_structure(file: HookFile) -> Iterator[DoctorFinding]:
    for event, groups in dict(file.events).items():
        site = Site(file.document, (*file.place, event))
        if event in EVENTS:
            for index, group in enumerate(groups):
                yield from _group(site / index, dict(group))
        elif count := hooks_in(groups) or (
            isinstance(groups, str | list) and len(groups) > 0 and _is_event(event)
        ):
            yield _unknown_event(site, event, int(count))


def _is_event(name: str) -> bool:
    return name in _CLAUDE_EVENTS or meant(name, EVENTS) is not None


def _unknown_event(site: Site, event: str, count: int) -> DoctorFinding:
    if event in _CLAUDE_EVENTS:
        message = f"{event} is an event of Claude Code that Codex does not have, so {never_run(count)}."
    else:
        message = f'Codex has no event "{event}" and ignores it, so {never_run(count)}.'
    close = None if event in _CLAUDE_EVENTS else meant(event, EVENTS)
    fix = f'Rename it to "{close}".' if close else f"Move them to one of: {', '.join(EVENTS)}."
    return site.finding("error", "unknown-event", message, fix)


def _group(site: Site, group: Mapping[str, Any]) -> Iterator[DoctorFinding]:
    if "hooks" not in group:
        if hooks_in(group):
            message = 'This entry has no "hooks" list, so Codex reads an empty group: the hook never runs.'
            fix = 'Put the handler in a group: {"hooks": [{"type": "command", "command": "..."}]}.'
            if site.document.is_toml:
                fix = f"Put the handler's keys under [[hooks.{site.place[-2]}.hooks]]."
            yield site.finding("error", "handler-outside-group", message, fix)
        return
    yield from VOCABULARY.group_findings(site, group)
