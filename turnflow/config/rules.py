"""Codex's `rules/*.rules` files, which are Starlark programs that declare what commands may run."""

import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import orjson

from turnflow.config.documents import ConfigError, is_file, read_text
from turnflow.hosts.codex.exec_policy import CommandRules, PrefixRule, RuleDecision, is_too_wide

_FIX = "Correct it. `codex execpolicy check --rules FILE COMMAND` tries a file."
_LINE = re.compile(r"--> .*:(\d+):\d+")
_SAVED_ALLOW = re.compile(r'^prefix_rule\(pattern=(\[.*\]), decision="allow"\)(?=\r?$)', re.MULTILINE)
_CAUSE = re.compile(r"^error: (.*)", re.MULTILINE)


def read_rules(config_folders: Iterable[Path], home: Path) -> CommandRules:
    """Raises ConfigError for a faulty file, with which Codex drops the rules of all files."""
    declared = _Declarations()
    for folder in config_folders:
        for path in filter(is_file, sorted((folder / "rules").glob("*.rules"))):
            is_cleaned = path == home / "rules/default.rules" and not (home / ".sandbox_migration").exists()
            text = read_text(path)
            _evaluate(path, _SAVED_ALLOW.sub(_unless_too_wide, text) if is_cleaned else text, declared)
    return CommandRules(tuple(declared.prefixes), declared.executables)


class _Declarations:
    """The functions that a rules file can call."""

    def __init__(self) -> None:
        self.prefixes: list[PrefixRule] = []
        self.executables: dict[str, tuple[str, ...]] = {}

    def prefix_rule(
        self,
        pattern: Any,
        decision: Any = "allow",
        match: Sequence[Any] = (),
        not_match: Sequence[Any] = (),
        justification: str | None = None,
    ) -> None:
        places = [
            [place] if isinstance(place, str) else place for place in pattern if isinstance(pattern, list)
        ]
        if not (places and all(map(_is_word_list, places))):
            raise ValueError("a pattern is a list of words, or of lists of words")
        if decision not in get_args(RuleDecision):
            raise ValueError(f"a decision is one of {', '.join(get_args(RuleDecision))}")
        if justification is not None and not justification.strip():
            raise ValueError("a justification cannot be blank")
        rule = PrefixRule(tuple(map(tuple, places)), decision, justification)
        for examples, is_wanted in ((match, True), (not_match, False)):
            for example in examples:
                words = tuple(shlex.split(example) if isinstance(example, str) else example)
                if not words or bool(CommandRules((rule,)).matching(words)) != is_wanted:
                    raise ValueError(f"the rule does not do what its example {example!r} says")
        self.prefixes.append(rule)

    def host_executable(self, name: str, paths: Sequence[str]) -> None:
        self.executables[name] = tuple(paths)

    def network_rule(self, *_: Any, **__: Any) -> None:
        """It concerns the sandbox alone."""


def _is_word_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(word, str) for word in value)


def _unless_too_wide(line: re.Match[str]) -> str:
    """At its first start in a home, Codex deletes the lines with which it once allowed any script at all."""
    with suppress(ValueError, TypeError):
        if is_too_wide(orjson.loads(line[1])):
            return ""
    return line[0]


def _evaluate(path: Path, text: str, declared: _Declarations) -> None:
    import starlark

    module, dialect = starlark.Module(), starlark.Dialect.extended()
    dialect.enable_f_strings = True
    for function in (declared.prefix_rule, declared.host_executable, declared.network_rule):
        module.add_callable(function.__name__, function)
    try:
        starlark.eval(module, starlark.parse(path.name, text, dialect), starlark.Globals.standard())
    except starlark.StarlarkError as error:
        line, cause = _LINE.search(str(error)), _CAUSE.search(str(error))
        said = (
            (cause[1] if cause else str(error)).removeprefix("ValueError: ").partition(", expected one of")[0]
        )
        raise ConfigError(path, int(line[1]) if line else 1, said, _FIX) from None
