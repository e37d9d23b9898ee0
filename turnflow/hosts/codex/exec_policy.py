"""Codex's rules for commands: the user's prefix rules, and its own check for a forced `rm`."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from itertools import dropwhile, takewhile
from typing import Literal

from attrs import field, frozen

from turnflow.hosts.shell_words import Words, literal_commands

RuleDecision = Literal["allow", "prompt", "forbidden"]
"""From the mildest to the strictest."""

_MAX_WRAPPERS = 8
_FORCE = re.compile(r"--force\Z|-(?!-).*f", re.DOTALL)
_OPTION_OF_ENV = re.compile(r"(?:-i|--ignore-environment)\Z|[^-=][^=]*=")
_ANY_SCRIPT = re.compile(
    r"(?:/bin/)?(?:ba|z)?sh(?: -l?c)?|(?:da|k|fi)sh(?: -c)?|cmd(?:\.exe)?(?: /[ck])?"
    r"|(?:powershell(?:\.exe)?|pwsh)(?: -(?:c|command|encodedcommand|file))?|pwsh -(?:e|ec|f)"
    r"|(?:bun|julia|lua|node|nodejs|perl|ruby)(?: -e)?|deno(?: eval)?|php(?: -r)?|(?:bun|p?npm|yarn) run"
    r"|python3?(?: -c?)?|py(?: -3)?|pypy3?|pythonw|pyw|env|git|rm|rscript|osascript|sudo",
    re.IGNORECASE,
)


@frozen
class PrefixRule:
    pattern: tuple[tuple[str, ...], ...]
    """For each place in a command, the words that may stand there."""
    decision: RuleDecision = "allow"
    justification: str | None = None

    def matches(self, words: Words) -> bool:
        fitting = (word in allowed for word, allowed in zip(words, self.pattern, strict=False))
        return len(words) >= len(self.pattern) and all(fitting)


@frozen
class CommandRules:
    prefixes: tuple[PrefixRule, ...] = ()
    executables: Mapping[str, tuple[str, ...]] = field(factory=dict)
    """The only paths that stand for a program's bare name, where a rules file limits them."""

    def matching(self, words: Words) -> list[PrefixRule]:
        """A program's path is tried under its bare name only if no rule names that path."""
        found = [rule for rule in self.prefixes if rule.matches(words)]
        name = posixpath.basename(words[0])
        if found or not words[0].startswith("/") or words[0] not in self.executables.get(name, words[:1]):
            return found
        return [rule for rule in self.prefixes if rule.matches((name, *words[1:]))]


def is_too_wide(prefix: Words) -> bool:
    """Whether Codex no longer offers to allow this prefix for good."""
    return not any(" " in word for word in prefix) and bool(_ANY_SCRIPT.fullmatch(" ".join(prefix)))


def is_dangerous(words: Words, depth: int = 0) -> bool:
    """Codex takes only a forced `rm` for dangerous, and a command that is wrapped too deep to tell."""
    if depth > _MAX_WRAPPERS:
        return True
    if words and posixpath.basename(words[0]) == "rm":
        return any(map(_FORCE.match, takewhile(lambda word: word != "--", words[1:])))
    return any(is_dangerous(inner, depth + 1) for inner in _wrapped_in(words))


def _wrapped_in(words: Words) -> Iterator[Words]:
    match (posixpath.basename(words[0]), *words[1:]) if words else ():
        case ("sudo", *rest):
            yield tuple(rest)
        case ("env", *rest):
            command = tuple(dropwhile(_OPTION_OF_ENV.match, rest))
            yield command[1:] if command[:1] == ("--",) else command
        case ("trap", "--", action, *_) | ("trap", action, *_) if not action.startswith("-"):
            yield "sh", "-c", action
        case ("sh" | "bash" | "zsh", "-c" | "-lc", script):
            yield from literal_commands(script)
