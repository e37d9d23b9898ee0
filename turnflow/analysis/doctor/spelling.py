"""What Codex ignores in silence: unknown events and keys, and handlers outside a group."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from turnflow.analysis.doctor.finding import DoctorFinding, Site, hooks_in, never_run
from turnflow.config.declarations import GROUP_FIELDS, HANDLER_FIELDS, Declaration
from turnflow.config.files import HookFile
from turnflow.hosts.codex.events import EVENTS

_CLAUDE_EVENTS = frozenset(
    {
        *("Notification", "PostToolUseFailure", "PostToolBatch", "PermissionDenied", "StopFailure", "Setup"),
        *("UserPromptExpansion", "TeammateIdle", "TaskCreated", "TaskCompleted", "InstructionsLoaded"),
        *("ConfigChange", "CwdChanged", "FileChanged", "WorktreeCreate", "WorktreeRemove"),
        *("Elicitation", "ElicitationResult"),
    }
)
_REMARKS = ("description", "name", "id", "comment", "note", "title", "label")
# Keys that mean something in other agents: what happens without them, and the fix.
_FOREIGN = {
    "if": ("the hook runs on every match", "Test the condition in the script."),
    "once": ("the hook runs every time", "Keep a marker file in the script."),
    "args": ("the command runs without these arguments", "Put them in the command."),
    "env": ("these variables are not set", "Set them in the command."),
    "cwd": ("the command runs in the session's folder", "Start the command with cd."),
    "asyncRewake": ("Codex waits for the hook", 'Use "async": true, which wakes no idle session.'),
    "enabled": ("the hook runs all the same", "Use `turnflow hooks disable`."),
    "matcher": ("it narrows nothing", 'Move it up into the group, beside "hooks".'),
}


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
    return name in _CLAUDE_EVENTS or _meant(name, EVENTS) is not None


def _unknown_event(site: Site, event: str, count: int) -> DoctorFinding:
    if event in _CLAUDE_EVENTS:
        message = f"{event} is an event of Claude Code that Codex does not have, so {never_run(count)}."
    else:
        message = f'Codex has no event "{event}" and ignores it, so {never_run(count)}.'
    meant = None if event in _CLAUDE_EVENTS else _meant(event, EVENTS)
    fix = f'Rename it to "{meant}".' if meant else f"Move them to one of: {', '.join(EVENTS)}."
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
    for key in (key for key in group if key not in GROUP_FIELDS):
        if key in HANDLER_FIELDS["command"]:
            yield _ignored(
                site / key, "it applies to none of the group's hooks", "Move it into each handler."
            )
        elif _meant(key, ["matcher"]):
            yield _ignored(site / key, "the group matches everything", 'Rename it to "matcher".')
        else:
            yield from _other_key(site / key, key, group[key])


def ignored_keys(site: Site, hook: Declaration) -> Iterator[DoctorFinding]:
    known = HANDLER_FIELDS[hook.written["type"]]
    for key in (key for key in hook.written if key not in known):
        meant = "timeout" if key.lower().startswith("timeout") else _meant(key, known)
        if meant is None or meant in hook.written or key in _FOREIGN:
            yield from _other_key(site / key, key, hook.written[key])
        elif meant == "timeout":
            yield _ignored(site / key, f"the timeout is {hook.timeout} s", 'Write "timeout", in seconds.')
        else:
            yield _ignored(site / key, f"{meant} is not set", f'Rename it to "{meant}".')


def _other_key(site: Site, key: str, value: Any) -> Iterator[DoctorFinding]:
    asks_nothing = value is True if key == "enabled" else not value
    if key in _FOREIGN and not asks_nothing:
        yield _ignored(site, *_FOREIGN[key])
    elif key[:1].isalpha() and key not in _REMARKS:
        yield site.finding("note", "unknown-key", f'Codex ignores the key "{key}".', "Remove it.")


def _ignored(site: Site, consequence: str, fix: str) -> DoctorFinding:
    message = f'Codex ignores the key "{site.place[-1]}" here, so {consequence}.'
    return site.finding("warning", "unknown-key", message, fix)


def _meant(word: str, known: Collection[str]) -> str | None:
    by_letters = {_letters(name): name for name in reversed(list(known))}
    close = difflib.get_close_matches(_letters(word[:100]), by_letters, 1, 0.8)
    return by_letters[close[0]] if close else None


def _letters(word: str) -> str:
    return "".join(filter(str.isalpha, word)).lower()
