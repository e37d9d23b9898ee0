"""The words that a hook looks for, guessed from the literals and patterns in its own scripts."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice, product
from pathlib import Path

from turnflow.config.hookset import HookSet
from turnflow.hooks.event_rules import Shape
from turnflow.hooks.handler import Handler
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.hosts.claude.permission_rules import parse_rule
from turnflow.runtime.scratch.code import code_of

_MAX_EXAMPLES = 24
_MAX_WORDS = 7
"""A longer literal is a message."""

_LITERALS = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r'"((?:[^"\\\n]|\\.){2,400})"',
        r"'([^'\n]{2,400})'",
        r"(?:^|[\s(\[=~,!])m?/((?:[^/\\\n]|\\.){2,400})/[a-z]{0,3}\s?(?:[.,;)\]{&|]|$)",  # JavaScript, Perl
        r"(?:^|\bin|;;)[ \t]*((?:[^\s()\\]|\\.| \| ){2,400})\)",  # a shell's `case`
        r"(?:=~|==|\bgrep(?: -\w+){0,4}) ((?:[^\s'\"\\]|\\.){2,400})",
    )
)
_IS_PATTERN = re.compile(r"[\\\[(|^$*]")
_IS_CODE = re.compile(r"""[{}"\0]|\$\w|%s|^\W*$|tool_|hook""")
_PIECE = re.compile(
    r"(?P<atom>\[\^?(?:\[:\w+:\]|\\.|[^\]\\]){1,80}\]|\\.|\((?:\?<?[=!]|\?P?<\w+>|\?[a-z]*:?)?|.)"
    r"(?P<times>[*+?]\??|\{\d{1,2}(?:,\d*)?\})?"
)
_STANDS_FOR = {"^": "", "$": "", "*": "x", r"\b": "", r"\A": "", r"\Z": "", r"\z": "", r"\s": " ", r"\W": " "}
_STANDS_FOR |= {r"\d": "1", r"\w": "x", r"\S": "x", r"\n": " ", r"\t": " ", r"\<": "", r"\>": ""}


def _names_in(shape: Shape) -> Iterator[str]:
    for name, kind in shape.items():
        yield name
        yield from (
            _names_in(kind) if isinstance(kind, Mapping) else kind if isinstance(kind, frozenset) else ()
        )


_PROTOCOL = {"command", "Bash", "apply_patch", "__main__", "utf-8", "utf8"}.union(
    MOMENT_OF,
    *(
        (*rules.stdin, *_names_in(rules.output or {}))
        for host in HOSTS.values()
        for rules in host.events.values()
    ),
)


def source_of(handler: Handler, hooks: HookSet, cwd: Path) -> str:
    """The command, and the text of the scripts that it names."""
    return "\n".join(code_of(handler, hooks, cwd).values())


def fitting_its_condition(handler: Handler) -> list[str]:
    """Commands or paths for which the handler's `if` holds."""
    pattern = parse_rule(handler.condition).pattern if handler.condition else None
    return (
        [pattern.replace(":*", " *").replace("**/", "src/").replace("**", "*").replace("*", "probe")]
        if pattern
        else []
    )


def _literals_in(source: str) -> list[str]:
    return list(dict.fromkeys(found for pattern in _LITERALS for found in pattern.findall(source)))


def repeated_groups(source: str) -> list[tuple[str, str]]:
    """For each group that a pattern repeats: a text that leads up to it, and one that it matches."""
    found: list[tuple[str, str]] = []
    for literal in _literals_in(source):
        if re.search(r"\)[*+{]", literal):
            examples(literal, found)
    return [(start, unit) for start, unit in dict.fromkeys(found) if unit and "\0" not in start + unit]


def words_in(source: str) -> list[str]:
    words = (
        word.strip()
        for literal in _literals_in(source)
        for word in (examples(literal) if _IS_PATTERN.search(literal) else [literal])
    )
    return [
        word
        for word in dict.fromkeys(words)
        if 1 < len(word) <= 120
        and len(word.split()) <= _MAX_WORDS
        and word not in _PROTOCOL
        and not _IS_CODE.search(word)
    ]


def vocabulary(source: str) -> str:
    """All its words in one text, for a hook that looks for one of them in a way that we did not see."""
    return " ".join(islice(dict.fromkeys(re.findall(r"[\w-]{3,40}", source)), 1000))


def examples(pattern: str, repeated: list[tuple[str, str]] | None = None) -> list[str]:
    """Texts that a regular expression or a glob is likely to match, one for each alternative.

    What `repeated_groups` tells is added to `repeated`.
    """
    # For each open group: how it opened, its finished alternatives, and the texts of the one at hand.
    groups: list[tuple[str, list[str], list[str]]] = [("", [], [""])]
    for piece in _PIECE.finditer(pattern.replace("\\\\", "\\")):
        atom, times = piece["atom"], piece["times"] or ""
        opening, finished, current = groups[-1]
        if atom[0] == "(":
            groups.append((atom, [], [""]))
        elif atom == "|":
            finished += current
            current[:] = [""]
        else:
            if atom == ")" and len(groups) > 1:
                groups.pop()
                options = [""] if opening.endswith("!") else [*finished, *current]
                if repeated is not None and times and not times.startswith("?"):
                    start = "".join(texts[0] for _, _, texts in groups)
                    repeated += ((start, option) for option in options)
            else:
                options = [" " if atom == "." and times else _character(atom)]
            before = groups[-1][2]
            pairs = islice(product(before, _repeated(options, atom, times)), _MAX_EXAMPLES)
            before[:] = [(start + end)[:200] for start, end in pairs]
    return [*groups[0][1], *groups[0][2]]


def _character(atom: str) -> str:
    if len(atom) < 3:
        return _STANDS_FOR.get(atom, atom[-1])
    if atom[1] == "^":
        return "x"
    if atom.startswith("[[:"):
        return {"sp": " ", "bl": " ", "di": "1", "up": "X"}.get(atom[3:5], "x")
    return _character(atom[1:3] if atom[1] == "\\" else atom[1])


def _repeated(options: list[str], atom: str, times: str) -> list[str]:
    if times.startswith("{"):
        return [option * int(times.strip("{}").partition(",")[0]) for option in options]
    # After a plain character, a star is more often a glob's than a repetition.
    is_optional = times.startswith("?") or (times.startswith("*") and (len(atom) > 1 or atom == ")"))
    return [""] if is_optional else options
