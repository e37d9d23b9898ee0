"""Tells a hook that could not start from one that meant to block. Both exit 2 with text on stderr."""

import re

# A failing test or a linter may print the same words, so they count only at the very start.
_FAILURES = (
    r"(?:[A-Z]:\\[^:\n]*|[^\s:]*)(?i:python)[\w.]*: can't open file ",
    r"(?:\S*/)?(?:ba|da|a|k|z)?sh: (?:\d+: )?(?i:can't|cannot) open ",
    r"(?:(?:\S*/)?(?:ba|da|a|k|z)?sh|\S*hook\S*): (?:-c: )?(?:line )?\d+: "
    r"(?:[Ss]yntax error|unexpected EOF|set: Illegal option)",
    r"usage: (?s:.*)\n\S+: error: ",
    r"error: Failed to spawn:",
    r"Can't open perl script ",
    r"make: \*\*\* No (?:rule to make target \S+  Stop|targets specified)",
)


def is_launch_failure(reason: str) -> bool:
    return any(re.match(rf"(?:\[[^\n]*?\]: )?{failure}", reason) for failure in _FAILURES)
