"""Reads a shell line into its simple commands, with words expanded as far as can be told. Nothing is run.

What is known about a word travels inside it, as private-use characters, so that it survives
variables, concatenation and a nested `sh -c`.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from attrs import define, field

from turnflow.config.projects import checkout_root

UNKNOWN = "\ue000"
"""Stands for text that only running the line would tell."""
DOUBT = "\ue001"
"""The text is the likeliest of several."""
HERE = "\ue002"
"""Stands for the session's folder."""
UNSET = re.compile("\ue003(\\w+)\ue004")
"""A variable that is known to be unset, and so adds nothing."""

_MAX_COMMANDS = 2000
_MAX_NESTING = 20
_MAX_WORD = 2**14
_SPACE = re.compile(r"(?:[ \t]|\\\n|#[^\n]*)*+")
_OPERATOR = re.compile(r"&&|\|\||;;|[;|\n()]|&(?!>)")
_REDIRECTION = re.compile(r"\d*(?:<<<|<<-?|[<>]&|>[>|]|&>>?|[<>])[ \t]*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]")
_BRACED = re.compile(r"\{(\w+)(:?[-=?]|(?=\}))")
_WORD_END = " \t\n;&|()<>"
_OPENERS = ("if", "while", "until", "for", "case", "{")
_CLOSERS = ("fi", "done", "esac", "}")
_MAKERS = ("mkdir", "cp", "mv", "ln", "install", "chmod", "tee", "touch", "curl", "wget")
_FILLERS = ("then", "do", "else", "elif", "!")


class UnreadableError(Exception):
    """The line is malformed, or beyond this reader."""


@define
class Step:
    words: list[str]
    folder: str
    variables: Mapping[str, str]
    certain: bool
    """Whether it runs each time that the line does."""
    then: str = ""
    """The operator that follows it."""


@define
class Shell:
    text: str
    cwd: Path
    variables: Mapping[str, str]
    is_unset: Callable[[str], bool]
    """Whether a name that `variables` lacks is surely unset."""
    folder: str = HERE
    nesting: int = 0
    fuel: Iterator[int] = field(factory=lambda: iter(range(_MAX_COMMANDS)))
    """Shared with nested shells, as a line can feed itself to them without end."""
    steps: list[Step] = field(factory=list)
    substituted: list[Step] = field(factory=list)
    """The steps inside `$(...)`."""
    made: set[str] = field(factory=set)
    """Paths that the line itself may create or change."""
    hides_stderr: bool = False
    """Whether some part of the line redirects its stderr."""
    _at: int = 0
    _heredoc: str | None = None
    _blocks: int = 0
    _outer_folders: list[str] = field(factory=list)
    _may_have_left: bool = False
    """Whether the line may have ended by now, or have been changed in ways that we do not follow."""

    def nested(self, text: str, variables: Mapping[str, str], folder: str) -> "Shell":
        return Shell(text, self.cwd, variables, self.is_unset, folder, self.nesting + 1, self.fuel)

    def read(self, closing: str = "") -> None:
        """Fill `steps`, up to the end of the text or to `closing`."""
        before = ";"
        conditional = False  # whether an earlier command of this `a && b || c` may keep this one from running
        succeeded = True  # whether the last command is known to succeed
        while True:
            words, assigned, operator = self._simple_command()
            words = self._past_keywords(words)
            conditional = before in ("&&", "||", "|") and (conditional or (before == "&&" and not succeeded))
            never_runs = before == "||" and succeeded and not self._blocks
            if not never_runs:
                conditional |= before == "||"
                sure = not (conditional or self._blocks or self._outer_folders)
                succeeded = self._take_effect(words, assigned, sure=sure)
                if words and (words[0] == "cd" or not succeeded):
                    self._add_step(words, assigned, operator, sure=sure)
            if operator == "(":
                self._outer_folders.append(self.folder)
                self._may_have_left = True
            elif operator == ")" and self._outer_folders:
                self.folder = self._outer_folders.pop()
            elif operator == closing:
                return
            elif not operator:
                raise UnreadableError
            if words or assigned or operator != "\n":  # a list goes on over a line break
                before = operator

    def _past_keywords(self, words: list[str]) -> list[str]:
        while words and words[0] in (*_OPENERS, *_CLOSERS, *_FILLERS):
            keyword = words.pop(0)
            self._blocks += (keyword in _OPENERS) - (keyword in _CLOSERS)
            if keyword in ("for", "case"):
                self.variables = {**self.variables, **dict.fromkeys(words[:1], UNKNOWN)}
                return []
        return words

    def _add_step(self, words: list[str], assigned: dict[str, str], operator: str, *, sure: bool) -> None:
        # Before "(", the word is the name of a function that is being defined.
        certain = sure and not self._may_have_left and operator != "("
        self.steps.append(Step(words, self.folder, {**self.variables, **assigned}, certain, operator))
        self._may_have_left |= words[0] in ("exit", "exec", "eval", ".", "source")
        if words[0] in _MAKERS:
            self.made |= {self.path(word) for word in words[1:]}

    def _take_effect(self, words: list[str], assigned: dict[str, str], *, sure: bool) -> bool:
        """Follow `cd` and assignments. True if it is one of those, and is known to succeed."""
        doubt = "" if sure else DOUBT
        if words[:1] == ["cd"]:
            target = next((word for word in words[1:] if word != "--"), self.variables.get("HOME", UNKNOWN))
            self.folder = joined(self.folder, target) + doubt
            return UNKNOWN not in self.folder and os.path.isdir(self.path(self.folder))
        if words[:1] in (["export"], ["local"], ["readonly"]):
            assigned = dict(word.split("=", 1) for word in words[1:] if _ASSIGNMENT.match(word))
        elif words:
            return words[0] == "set"
        variables = dict(self.variables)
        for name, value in assigned.items():
            # An assignment on a condition is most often a fallback, for a path that is not there.
            kept = not sure and plain(variables.get(name, "")) and os.path.exists(self.path(variables[name]))
            variables[name] = (variables[name] if kept else value) + doubt
        self.variables = variables
        return bool(assigned) and not any(UNKNOWN in value for value in assigned.values())

    def path(self, word: str) -> str:
        return os.path.normpath(plain(joined(self.folder, word)).replace(HERE, str(self.cwd)))

    def _simple_command(self) -> tuple[list[str], dict[str, str], str]:
        if self.nesting > _MAX_NESTING or next(self.fuel, None) is None:
            raise UnreadableError
        words: list[str] = []
        assigned: dict[str, str] = {}
        while self._take(_SPACE) and self._at < len(self.text):
            if operator := self._take(_OPERATOR):
                if operator[0] == "\n" and self._heredoc:
                    end = re.compile(rf".*?^\t*{re.escape(self._heredoc)}$|.*", re.DOTALL | re.MULTILINE)
                    self._take(end)
                    self._heredoc = None
                return words, assigned, operator[0]
            if redirection := self._take(_REDIRECTION):
                target = self._word(_WORD_END)
                if ">" in redirection[0]:
                    self.made.add(self.path(target))
                self.hides_stderr |= redirection[0].startswith(("2>", "&>"))
                if redirection[0].strip() in ("<<", "<<-"):
                    self._heredoc = target
            elif (not words or words[-1] in (*_OPENERS, *_FILLERS)) and (name := self._take(_ASSIGNMENT)):
                assigned[name[1]] = self._word(_WORD_END)
            else:
                is_bare = self.text[self._at] == "$"
                word = self._word(_WORD_END)
                # An empty word without quotes vanishes, and a bare `cd` goes home.
                goes_home = words == ["cd"] and is_bare and not plain(word)
                words.append(word + self.variables.get("HOME", UNKNOWN) if goes_home else word)
        return words, assigned, ""

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self._at)
        self._at = found.end() if found else self._at
        return found

    def _word(self, ends: str, *, quoted: bool = False) -> str:
        parts = []
        if not quoted and self.text.startswith("~", self._at):
            self._at += 1
            is_own = self.text[self._at : self._at + 1] in f"/{ends}"
            parts.append(self.variables.get("HOME", UNKNOWN) if is_own else UNKNOWN)
        while self._at < len(self.text) and (char := self.text[self._at]) not in ends:
            self._at += 1
            if char == "\\":
                escaped = self.text[self._at : self._at + 1]
                self._at += 1
                parts.append("" if escaped == "\n" else "\\" * (quoted and escaped not in '$`"\\') + escaped)
            elif char == "'" and not quoted:
                parts.append(self._up_to("'"))
            elif char == '"':
                parts.append(self._word('"', quoted=True))
                self._up_to('"')
            elif char in "$`":
                value = self._dollar(quoted) if char == "$" else self._output(self._up_to("`"), 0, "")
                parts.append(value if quoted or " " not in value else value + DOUBT)
            else:
                parts.append(UNKNOWN if char in "*?" and not quoted else char)
        return "".join(parts) if sum(map(len, parts)) < _MAX_WORD else UNKNOWN

    def _up_to(self, closing: str) -> str:
        start, end = self._at, self.text.find(closing, self._at)
        if end < 0:
            raise UnreadableError
        self._at = end + 1
        return self.text[start:end]

    def _dollar(self, quoted: bool) -> str:
        if self.text.startswith("(", self._at):
            return self._output(self.text, self._at + 1, ")")
        if name := self._take(_NAME):
            return self._value(name[0])
        if not self.text.startswith("{", self._at):
            return "$" if quoted else UNKNOWN
        braced = self._take(_BRACED)
        fallback = self._word("}", quoted=quoted)
        self._up_to("}")
        if braced is None:
            return UNKNOWN
        name_, operator = braced.groups()
        if not operator.endswith(("-", "=")) or plain(self.variables.get(name_, "")):
            return self._value(name_)
        if operator.endswith("="):
            self.variables = {**self.variables, name_: fallback}
        return fallback

    def _value(self, name: str) -> str:
        if name == "PWD":
            return self.folder
        return self.variables.get(name, f"\ue003{name}\ue004" if self.is_unset(name) else UNKNOWN)

    def _output(self, text: str, start: int, closing: str) -> str:
        """What a command substitution prints, for the few commands that name folders."""
        inner = self.nested(text, self.variables, self.folder)
        inner._at = start
        inner.read(closing)
        self._at = inner._at if closing else self._at
        self.substituted += (*inner.substituted, *inner.steps)
        for step in inner.steps:
            printed = inner._printed(step.words)
            if printed is not None or step.then != "||":
                return UNKNOWN if printed is None or step.then in ("|", "&&") else printed
        return UNKNOWN

    def _printed(self, words: list[str]) -> str | None:
        """None if the command fails."""
        match words:
            case ["pwd"] | ["pwd", "-P"]:
                return self.folder
            case ["echo", text] | ["printf", "%s", text]:
                return text
            case ["dirname", path] if UNKNOWN not in path and "/" in path:
                return os.path.dirname(path)
            case ["git", *options, "rev-parse", "--show-toplevel"] if options[::2] in ([], ["-C"]):
                folder = joined(self.folder, "".join(options[1:]) or ".")
                if UNKNOWN not in folder:
                    root = checkout_root(Path(self.path(folder)))
                    return None if root is None else str(root)
        return UNKNOWN


def plain(word: str) -> str:
    """`word` without the marks that stand for no text."""
    return UNSET.sub("", word).replace(DOUBT, "")


def joined(folder: str, word: str) -> str:
    return word if plain(word).startswith(("/", HERE, UNKNOWN)) else f"{folder}/{word}"
