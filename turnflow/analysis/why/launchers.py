"""Tells a hook that could not start from one that meant to block. Both exit 2 with text on stderr."""

import re

# A failing test or a linter may print the same words, so they count only at the very start.
FAILURES = (
    r"(?:[A-Z]:\\[^:\n]*|[^\s:]*)(?i:python)[\w.]*: can't open file ",
    r"(?:\S*/)?(?:ba|da|a|k|z)?sh: (?:\d+: )?(?i:can't|cannot) open ",
    r"(?:(?:\S*/)?(?:ba|da|a|k|z)?sh|\S*hook\S*): (?:-c: )?(?:line )?\d+: "
    r"(?:[Ss]yntax error|unexpected EOF|set: Illegal option)",
    r"usage: (?s:.*)\n\S+: error: ",
    r"error: Failed to spawn:",
    r"Can't open perl script ",
    r"make: \*\*\* No (?:rule to make target \S+  Stop|targets specified)",
)
CRASHES = (
    r"Traceback \(most recent call last\):\n(?: .*\n)+(?!Assert)[\w.]*Error\b.*\s*\Z",
    r' *File ".*", line \d+\n(?: .*\n)*(?:Syntax|Indentation)Error: ',
    r"(?:ModuleNotFound|Import)Error: .*\s*\Z",
    r"\S*python[\w.]*: No module named ",
    r"(?:(?:node:)?internal/modules/\S+\n(?:.*\n){1,6}?)?Error[^:\n]*: Cannot find (?:module|package) ",
    r"(?:\S*sh|\S*env): (?:(?:line )?\d+: )?\S+: "
    r"(?:(?:command )?not found|No such file or directory|Permission denied)\s*\Z",
    r"\S*zsh:(?:\d+:)? (?:command not found|no such file or directory|permission denied): ",
    r"/\S+: line \d+: (?:syntax error|unexpected EOF)",
    r"(?:\S+: line \d+: \S+: command not found\s*)+\Z",
    r"npm (?:error|ERR!) Missing script: ",
    r"jq: error: Could not open ",
    r".*: cannot load such file -- |Can't locate \S+ in @INC",
)
_QUOTED_COMMAND = r"(?:\[[^\n]*?\]: )?"
LONGEST_ERROR = 10_000


def is_launch_failure(reason: str) -> bool:
    return _starts_with_any(FAILURES, reason)


def looks_broken(reason: str) -> bool:
    """A crash counts too, though a hook could pass on such an error from the code that it checks."""
    return is_launch_failure(reason) or _starts_with_any(CRASHES, reason)


def _starts_with_any(patterns: tuple[str, ...], text: str) -> bool:
    return re.match(f"{_QUOTED_COMMAND}(?:{'|'.join(patterns)})", text[:LONGEST_ERROR]) is not None
