"""Reads a shell line into its simple commands, with words expanded as far as can be told. Nothing is run.

What is known about a word travels inside it, as private-use characters, so that it survives
variables, concatenation and a nested `sh -c`.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from attrs import define, field
from tree_sitter import Node

from turnflow.config.projects import checkout_root
from turnflow.hosts.shell_words import parse_shell, text_of_node

UNKNOWN = "\ue000"
"""Stands for text that only running the line would tell."""
DOUBT = "\ue001"
"""The text is the likeliest of several."""
HERE = "\ue002"
"""Stands for the session's folder."""
SPACE = "\ue005"
"""A space in the name of a folder that the line did not spell out."""
SPLIT = "\ue006"
"""No quotes protect such a space, so the shell cuts the word in two."""
UNSET = re.compile("\ue003(\\w+)\ue004")
"""A variable that is known to be unset, and so adds nothing."""

_MAX_COMMANDS = 2000
_MAX_NESTING = 20
_MAX_WORD = 2**14
_TERMINATORS = (";", "&", ";;", ")", "&&", "||", "|")
_MAKERS = ("mkdir", "cp", "mv", "ln", "install", "chmod", "tee", "touch", "curl", "wget")
_BARE_VARIABLE = re.compile(r"(?<![\\$])\$([A-Za-z_]\w*)", re.ASCII)
_ESCAPE_OR_GLOB = re.compile(r"\\(.)|[*?]", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\([$`"\\\n])')


class UnreadableError(Exception):
    """The line is malformed, or beyond this reader."""


@define
class SimpleCommand:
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
    supposes_spaces: bool = False
    """Whether each folder that is asked for, other than the home, is taken to have a space in its name."""
    steps: list[SimpleCommand] = field(factory=list)
    substituted: list[SimpleCommand] = field(factory=list)
    """The steps inside `$(...)`."""
    made: set[str] = field(factory=set)
    """Paths that the line itself may create or change."""
    hides_stderr: bool = False
    """Whether some part of the line redirects its stderr."""
    _may_have_left: bool = False
    """Whether the line may have ended by now, or have been changed in ways that we do not follow."""

    def nested(self, text: str, variables: Mapping[str, str], folder: str) -> "Shell":
        return Shell(
            text,
            self.cwd,
            variables,
            self.is_unset,
            folder,
            self.nesting + 1,
            self.fuel,
            self.supposes_spaces,
        )

    def read(self) -> None:
        """Fill `steps`."""
        # The grammar cuts a word such as $A/$B/c in two, and reads ${A}/${B}/c rightly.
        root = parse_shell(_BARE_VARIABLE.sub(r"${\1}", self.text))
        if root is None:
            raise UnreadableError
        self._sequence(root, "", sure=True)

    def _sequence(self, node: Node, then: str, *, sure: bool) -> None:
        """The statements within `node`. `then` follows the last, unless an operator of its own does."""
        children = [child for child in node.children if child.type != "comment"]
        for child, after in pairwise([*children, None]):
            if child and child.is_named:
                operator = then if after is None else after.type if after.type in _TERMINATORS else "\n"
                self._statement(child, operator, sure=sure)
                # The grammar reads `a && b 2>&1 | c` as if the whole list were piped.
                body = child.child_by_field_name("body") if node.type == "pipeline" else None
                sure &= body is None or body.type != "list"

    def _statement(self, node: Node, then: str, *, sure: bool) -> bool:
        """Returns whether it is known to succeed."""
        if self.nesting > _MAX_NESTING or next(self.fuel, None) is None:
            raise UnreadableError
        match node.type:
            case "list":
                left, operator, right = (child for child in node.children if child.type != "comment")
                succeeded = self._statement(left, operator.type, sure=sure)
                if operator.type == "||":
                    return (succeeded and sure) or self._statement(right, then, sure=False)
                return self._statement(right, then, sure=sure and succeeded) and succeeded
            case "redirected_statement":
                return self._redirected(node, then, sure=sure)
            case "command" | "declaration_command" | "variable_assignment" | "variable_assignments":
                return self._command(node, then, [], sure=sure)
            case "pipeline" | "negated_command":
                self._sequence(node, then, sure=sure)
            case "subshell":
                outer, self._may_have_left = self.folder, True
                self._sequence(node, then, sure=False)
                self.folder = outer
            case "test_command" | "unset_command":
                for inner in _substitutions_in(node):
                    self._output(inner)
                self._add_step(["["], {}, then, sure=sure)
            case "command_substitution":
                self._output(node)
            case _:
                if variable := node.child_by_field_name("variable"):
                    self.variables = {**self.variables, text_of_node(variable): UNKNOWN}
                self._may_have_left |= node.type == "function_definition"
                self._sequence(node, then, sure=False)
        return False

    def _redirected(self, node: Node, then: str, *, sure: bool) -> bool:
        body, words = node.child_by_field_name("body"), self._redirect(node)
        # The rest of the line, as in `<<EOF | python3 a.py`, hangs from the document's node.
        documents = [child for child in node.children if child.type == "heredoc_redirect"]
        piped = [child for document in documents for child in document.children if child.type == "pipeline"]
        listed = [child for document in documents for child in document.children_by_field_name("right")]
        own_then = "|" if piped else "&&" if listed else then
        if body and body.type == "command":
            succeeded = self._command(body, own_then, words, sure=sure)
        else:
            succeeded = body is not None and self._statement(body, own_then, sure=sure)
        for statement in (*piped, *listed):
            succeeded = self._statement(statement, then, sure=sure and not listed)
        return succeeded

    def _command(self, node: Node, then: str, more_words: list[str], *, sure: bool) -> bool:
        words, assigned = self._redirect(node), {}
        for child in [node] if node.type == "variable_assignment" else node.children:
            if child.type == "variable_assignment":
                value = child.child_by_field_name("value")
                text = self._word(value) if value else ""
                # The shell does not split what it expands in an assignment.
                is_pasted = SPACE in text_of_node(child)
                assigned[text_of_node(child.children[0])] = text if is_pasted else text.replace(SPLIT, "")
            elif not child.type.endswith("_redirect"):
                word = self._word(child) if child.is_named else child.type
                # An empty word without quotes vanishes, and a bare `cd` goes home.
                goes_home = words == ["cd"] and child.type.endswith("expansion") and not plain(word)
                words.append(word + self.variables.get("HOME", UNKNOWN) if goes_home else word)
        words += more_words
        succeeded = self._take_effect(words, assigned, sure=sure)
        if words and (words[0] == "cd" or not succeeded):
            self._add_step(words, assigned, then, sure=sure)
        return succeeded

    def _redirect(self, node: Node) -> list[str]:
        """Notes what `node` redirects. Returns the command's words that stand after a target."""
        words: list[str] = []
        for redirect in node.children:
            if redirect.type == "file_redirect":
                target, *more = [*map(self._word, redirect.children_by_field_name("destination"))] or [""]
                words += more
                if any(">" in child.type for child in redirect.children):
                    self.made.add(self.path(target))
                self.hides_stderr |= text_of_node(redirect).startswith(("2>", "&>"))
            elif redirect.type == "heredoc_redirect":
                words += self._redirect(redirect)
        return words

    def _add_step(self, words: list[str], assigned: dict[str, str], then: str, *, sure: bool) -> None:
        certain = sure and not self._may_have_left
        self.steps.append(SimpleCommand(words, self.folder, {**self.variables, **assigned}, certain, then))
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
        if words and words[0] not in ("export", "local", "readonly"):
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

    def _word(self, node: Node, *, quoted: bool = False, is_start: bool = True) -> str:
        text = text_of_node(node)
        match node.type:
            case "word" | "number" if not quoted:
                home, slash, rest = text.partition("/")
                if is_start and home.startswith("~"):
                    text = slash + rest
                    home = self.variables.get("HOME", UNKNOWN) if home == "~" else UNKNOWN
                else:
                    home = ""
                word = home + _ESCAPE_OR_GLOB.sub(lambda found: (found[1] or UNKNOWN).strip("\n"), text)
                word += SPLIT * (SPACE in text)
            case "word" | "number" | "string_content" | "$":
                word = _ESCAPE_IN_QUOTES.sub(lambda found: found[1].strip("\n"), text)
            case "raw_string":
                word = text[1:-1]
            case "string":
                word = "".join(self._quoted_parts(node))
            case "concatenation" | "command_name":
                parts = enumerate(node.children)
                word = "".join(
                    self._word(part, quoted=quoted, is_start=is_start and not at) for at, part in parts
                )
            case "simple_expansion" | "expansion" | "command_substitution":
                value = (
                    self._output(node) if node.type == "command_substitution" else self._expand(node, quoted)
                )
                word = value if quoted or " " not in value else value + DOUBT
                has_space = SPACE in value or (HERE in value and " " in str(self.cwd))
                word += SPLIT * (has_space and not quoted)
            case _:
                word = UNKNOWN
        return word if len(word) < _MAX_WORD else UNKNOWN

    def _quoted_parts(self, string: Node) -> Iterator[str]:
        """The grammar leaves white space between the parts of a string, or puts it at the start of one."""
        source = string.text or b""
        for before, part in pairwise(string.children):
            gap = source[before.end_byte - string.start_byte : part.start_byte - string.start_byte].decode()
            text = text_of_node(part)
            yield gap if part.type == "string_content" else gap + text[: len(text) - len(text.lstrip())]
            yield "" if part.type == '"' else self._word(part, quoted=True)

    def _expand(self, node: Node, quoted: bool) -> str:
        variable, *rest = [child for child in node.children[1:] if child.type != "}"] or [node]
        operator = rest[0].type if rest else ""
        if not variable.type.endswith("variable_name") or operator not in (
            "",
            "-",
            "=",
            "?",
            ":-",
            ":=",
            ":?",
        ):
            return UNKNOWN
        name = text_of_node(variable)
        fallback = "".join(
            self._word(part, quoted=quoted, is_start=not at) for at, part in enumerate(rest[1:])
        )
        if not operator.endswith(("-", "=")) or plain(self.variables.get(name, "")):
            return self._value(name)
        if operator.endswith("="):
            self.variables = {**self.variables, name: fallback}
        return fallback

    def _value(self, name: str) -> str:
        if name == "PWD":
            return self.folder
        value = self.variables.get(name, f"\ue003{name}\ue004" if self.is_unset(name) else UNKNOWN)
        return self._in_one_piece(value, may_suppose=name != "HOME")

    def _in_one_piece(self, value: str, *, may_suppose: bool = True) -> str:
        """Marks the spaces of a folder, to tell them from those of a variable that holds several words."""
        supposes = self.supposes_spaces and may_suppose
        if not (value.startswith("/") and (supposes or " " in value) and os.path.isdir(value)):
            return value
        return value.replace(" ", SPACE) + SPACE * supposes

    def _output(self, substitution: Node) -> str:
        """What a command substitution prints, for the few commands that name folders."""
        inner = self.nested("", self.variables, self.folder)
        inner._sequence(substitution, "", sure=True)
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
                    return None if root is None else self._in_one_piece(str(root))
        return UNKNOWN


def _substitutions_in(node: Node) -> Iterator[Node]:
    for child in node.named_children:
        yield from [child] if child.type == "command_substitution" else _substitutions_in(child)


def plain(word: str) -> str:
    """`word` without the marks that stand for no text."""
    return UNSET.sub("", word).replace(DOUBT, "").replace(SPLIT, "").replace(SPACE, " ")


def joined(folder: str, word: str) -> str:
    return word if plain(word).startswith(("/", HERE, UNKNOWN)) else f"{folder}/{word}"
