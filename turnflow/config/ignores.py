"""Findings that their owner has accepted, by `--ignore` or in a file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from attrs import frozen

from turnflow.config.documents import ConfigError, ShapeError, is_file, read_document
from turnflow.config.lines import Place
from turnflow.config.projects import checkout_root
from turnflow.config.shapes import TABLE, TEXTS, expect
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler

NOT_TESTED = "not-tested"
"""The code under which a hook that was not tested is ignored."""
_TABLES: dict[str, Place] = {".turnflow.toml": (), "pyproject.toml": ("tool", "turnflow")}
_RULE = re.compile(r"([a-z][a-z0-9]*(?:-[a-z0-9]+)*)(?::(.+))?", re.DOTALL)
_FORM = "Write CODE or CODE:HOOK, such as stop-loop:ralph.sh."


@frozen
class IgnoreRule:
    code: str
    hook: str | None = None
    """An event, a hook's id, or a part of its command. None is every hook."""

    def __str__(self) -> str:
        return self.code if self.hook is None else f"{self.code}:{self.hook}"

    def covers(self, code: str, hooks: Sequence[Handler]) -> bool:
        """A finding about several hooks, such as a deadlock, is covered if it names one of them."""
        name = self.hook
        return code == self.code and (
            name is None or any(name in (hook.event, hook.id) or name in hook.label for hook in hooks)
        )


class Ignores:
    """A file's rules hold for the hooks that are declared in its folder or below it."""

    def __init__(self, given: str | Iterable[str] = (), cwd: str | Path = ".") -> None:
        """The rules in `given`, and those of the project around `cwd`, hold for every hook."""
        self._given = [_rule(text) for text in ([given] if isinstance(given, str) else given)]
        self._used: set[IgnoreRule] = set()
        self._by_folder: dict[Path, list[IgnoreRule]] = {}
        self._everywhere = [*self._given, *self._around(Path(cwd).resolve())]

    def covers(self, code: str, hooks: Sequence[Handler] = (), file: str | Path | None = None) -> bool:
        """`file` is the one that declares the hooks. Raises InputError for a faulty file of rules."""
        rules = (*self._everywhere, *(self._around(Path(file).parent) if file else ()))
        covering = {rule for rule in rules if rule.covers(code, hooks)}
        self._used |= covering
        return bool(covering)

    @property
    def unused(self) -> list[IgnoreRule]:
        """The given rules that have covered nothing so far. A file's may be meant for another command."""
        return [rule for rule in self._given if rule not in self._used]

    def _around(self, folder: Path) -> list[IgnoreRule]:
        if folder not in self._by_folder:
            # Outside a repository, the folder above `.codex/` or `hooks/` is the nearest thing to its root.
            top = checkout_root(folder) or (folder.parent if _holds_hooks(folder) else folder)
            above = (up for up in (folder, *folder.parents) if up.is_relative_to(top))
            self._by_folder[folder] = [rule for up in above for rule in _rules_in(up)]
        return self._by_folder[folder]


def _holds_hooks(folder: Path) -> bool:
    return folder.name in ("hooks", ".codex", ".claude", ".codex-plugin", ".claude-plugin")


def _rule(text: str) -> IgnoreRule:
    if found := _RULE.fullmatch(text):
        return IgnoreRule(found[1], found[2])
    raise InputError(f"{text!r} names no finding to ignore. {_FORM}")


def _rules_in(folder: Path) -> Iterator[IgnoreRule]:
    for name, place in _TABLES.items():
        if is_file(folder / name):
            yield from _read(folder / name, place)


def _read(path: Path, place: Place) -> list[IgnoreRule]:
    try:
        document = read_document(path)
    except ConfigError:
        if place and b"turnflow" not in path.read_bytes():
            return []  # Its faults are for the tools that it configures to report.
        raise
    try:
        table = document.data
        for depth, key in enumerate(place, 1):
            table = expect(table.get(key, {}), place[:depth], TABLE)
        for key in table.keys() - {"ignore"}:
            raise ShapeError((*place, key), f'turnflow has no setting "{key}"', 'It has only "ignore".')
        texts = expect(table.get("ignore", []), (*place, "ignore"), TEXTS)
        for index, text in enumerate(texts):
            if not _RULE.fullmatch(text):
                raise ShapeError((*place, "ignore", index), f"{text!r} names no finding", _FORM)
    except ShapeError as error:
        raise document.blame(error) from None
    return list(map(_rule, texts))
