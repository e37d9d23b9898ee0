"""Keys that a host ignores in silence, and what was likely meant by them."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from attrs import frozen

from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.config.hookset import ListedHook

_REMARKS = ("description", "name", "id", "comment", "note", "title", "label")
NEEDLESS_KEYS = {
    "env": ("these variables are not set", "Set them in the command."),
    "cwd": ("the command runs in the session's folder", "Start the command with cd."),
    "matcher": ("it narrows nothing", 'Move it up into the group, beside "hooks".'),
}
"""Neither host takes these in a handler."""


@frozen(kw_only=True)
class Vocabulary:
    title: str
    group_keys: Collection[str]
    handler_keys: Mapping[str, Collection[str]]
    """By the handler's type."""
    foreign: Mapping[str, tuple[str, str]]
    """Keys that mean something in other agents: what happens without them, and the fix."""

    def group_findings(self, site: Site, group: Mapping[str, Any]) -> Iterator[DoctorFinding]:
        for key in (key for key in group if key not in self.group_keys):
            if key in self.handler_keys["command"]:
                yield self._ignored(
                    site / key, "it applies to none of the group's hooks", "Move it into each handler."
                )
            elif meant(key, ["matcher"]):
                yield self._ignored(site / key, "the group matches everything", 'Rename it to "matcher".')
            else:
                yield from self._other_key(site / key, key, group[key])

    def ignored_keys(self, site: Site, hook: ListedHook) -> Iterator[DoctorFinding]:
        written, known = hook.declaration.written, self.handler_keys[hook.type]
        for key in (key for key in written if key not in known):
            close = "timeout" if key.lower().startswith("timeout") else meant(key, known)
            if close is None or close in written or key in self.foreign:
                yield from self._other_key(site / key, key, written[key])
            elif close == "timeout":
                yield self._ignored(
                    site / key, f"the timeout is {hook.definition.timeout} s", 'Write "timeout", in seconds.'
                )
            else:
                yield self._ignored(site / key, f"{close} is not set", f'Rename it to "{close}".')

    def _other_key(self, site: Site, key: str, value: Any) -> Iterator[DoctorFinding]:
        asks_nothing = value is True if key == "enabled" else not value
        if key in self.foreign and not asks_nothing:
            yield self._ignored(site, *self.foreign[key])
        elif key[:1].isalpha() and key not in _REMARKS:
            yield site.finding("note", "unknown-key", f'{self.title} ignores the key "{key}".', "Remove it.")

    def _ignored(self, site: Site, consequence: str, fix: str) -> DoctorFinding:
        message = f'{self.title} ignores the key "{site.place[-1]}" here, so {consequence}.'
        return site.finding("warning", "unknown-key", message, fix)


def meant(word: str, known: Collection[str]) -> str | None:
    by_letters = {_letters(name): name for name in reversed(list(known))}
    close = difflib.get_close_matches(_letters(word[:100]), by_letters, 1, 0.8)
    return by_letters[close[0]] if close else None


def _letters(word: str) -> str:
    return "".join(filter(str.isalpha, word)).lower()
