"""Hides what differs between two calls, results or messages that mean the same."""

import re

_WHOLE_UP_TO = 8000
# The digits in a name or a path, as in `part3` or `logs/3.txt`, tell one thing from another.
NUMBER = r"\d(?:(?<![\w/.]\d)|(?<=\s-[A-Za-z]\d))\d*+(?:\.\d+)?+(?!\.[A-Za-z]|/)"
WRITES_A_FILE = (
    r"\bsed -i|\bperl -p?i|\b(?:echo|printf|cat) [^\n|;&>]{0,500}(?:>>? ?(?!/dev/)[^&>\s]|\| ?tee )"
    r'|\.write(?:_text|FileSync)?\(|"(?:new_str|new_string|newText|content|file_text)":'
)
STAMP = (
    r'"(?:chunk_id|wall_time_seconds|session_id)": ?[^,}]{1,60}'
    r"|agentId: \w+|with ID: \w+"
    r"|<(task-id|tool-use-id|output-file|usage)>(?s:.{0,300}?)</\1>"
    r"|\d(?:\d{3}-\d\d-\d\d[T ]\d)?\d:\d\d:\d\d[\d.]*"
    r"|\b(?=[a-z\d][a-f\d]{6})(?:(?=[a-z]{0,30}\d)(?=\d{0,30}[a-z])[a-z\d][a-f\d]{6,39}|1\d{12})\b"
)
"""Times of day, and the ids that Codex and Claude Code give to each process, task and agent.

Each branch begins with what fails soonest, as it is tried at every character.
"""
DURATION = r"\d(?<![\d.]\d)\d*+(?:\.\d+)?+ ?(?:[mµn]?s|m|h|sec|seconds)\b"
_DIGITS = r"\d+"


def without_numbers(call: str) -> str:
    """A call that writes a file keeps its numbers, since they are its work."""
    masked = _masked(NUMBER, call)
    return call if masked != call and re.search(WRITES_A_FILE, call) else masked


def without_stamps(text: str) -> str:
    return _masked(STAMP, text)


def without_durations(text: str) -> str:
    return _masked(DURATION, text)


def without_digits(text: str) -> str:
    return _masked(_DIGITS, text)


def _masked(pattern: str, text: str) -> str:
    """Of a long text only the first and the last lines are masked. That is where commands print times."""
    if len(text) <= _WHOLE_UP_TO:
        return re.sub(pattern, "#", text)
    head, _, rest = text.partition("\n")
    middle, *tail = rest.rsplit("\n", 10)
    ends = (re.sub(pattern, "#", line) if len(line) <= _WHOLE_UP_TO else line for line in (head, *tail))
    return "\n".join((middle, *ends))
