"""A Bash call's line as Claude Code's permissions read it: its subcommands, and whether they only read."""

import re
import shlex
from functools import lru_cache

from attrs import evolve, frozen

from turnflow.hosts.shell_words import arguments_of, nodes_in, parse_shell, text_of_node

_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_EXPANSIONS = ("simple_expansion", "expansion", "arithmetic_expansion")
_READERS = frozenset(
    {"basename", "cat", "cd", "cmp", "column", "comm", "cut", "date", "df", "diff", "dirname", "du", "echo"}
    | {"expr", "false", "file", "find", "grep", "head", "hostname", "id", "jq", "ls", "nl", "od", "printf"}
    | {"ps", "pwd", "readlink", "realpath", "rev", "rg", "seq", "sleep", "sort", "stat", "tac", "tail"}
    | {"test", "tr", "tree", "true", "type", "uname", "uniq", "wc", "which", "whoami"}
)
_GIT_READERS = frozenset(
    {"status", "diff", "log", "show", "blame", "ls-files", "rev-parse", "describe", "grep"}
)
_MAKES_A_READER_WRITE = {
    "find": re.compile(r"-(?:exec|ok)(?:dir)?|-delete|-f(?:print|ls).*"),
    "sort": re.compile(r"-[^-]*o.*|--output.*"),
    "rg": re.compile(r"--pre(?:=.*)?"),
    "git": re.compile(r"--output.*"),
}
_READING_FORMS = re.compile(
    r"git (?:branch|remote|tag)(?: (?:-[arvl]+|--list|--all|--show-current))*"
    r"|(?:python3?|node) (?:--version|-v|-V)|sed -n \d+(?:,\d+)?p(?: [^-\s]\S*)*"
)
_FILE_COMMANDS = frozenset({"mkdir", "touch", "rm", "rmdir", "mv", "cp", "sed"})
_TAKES_A_SCRIPT_FIRST = frozenset({"grep", "rg", "sed", "jq"})
_TAKES_NO_PATHS = frozenset({"echo", "printf"})
_WRAPPER = re.compile(r"(?:timeout \d\S*|time|nice|nohup|xargs) +(?=[^-\s])")
_PROGRAM_PATH = re.compile(r"\A(?:env +(?:\w+=\S* +)*)?(?:\S*/)?")


@frozen
class Subcommand:
    text: str
    """As it is written, without leading assignments and redirections."""
    has_assignments: bool = False

    @property
    def words(self) -> list[str]:
        try:
            return shlex.split(self.text) or [""]
        except ValueError:
            return self.text.split()

    @property
    def unwrapped(self) -> "Subcommand":
        """The command that a program such as `timeout` starts."""
        start = 0
        while found := _WRAPPER.match(self.text, start):
            start = found.end()
        return evolve(self, text=self.text[start:])

    @property
    def spellings(self) -> set[str]:
        """A rule that denies or asks also sees through wrappers, `env` and the program's folder."""
        return {self.text, self.unwrapped.text, _PROGRAM_PATH.sub("", self.unwrapped.text)}

    @property
    def script(self) -> str | None:
        """What it passes to another shell."""
        match self.words:
            case ["sh" | "bash", "-c", script, *_]:
                return script
        return None

    @property
    def only_reads(self) -> bool:
        name, *arguments = self.unwrapped.words
        if _READING_FORMS.fullmatch(self.unwrapped.text):
            return not self.has_assignments
        if self.has_assignments or (
            (writing := _MAKES_A_READER_WRITE.get(name)) and any(map(writing.fullmatch, arguments))
        ):
            return False
        return not _GIT_READERS.isdisjoint(arguments[:1]) if name == "git" else name in _READERS

    @property
    def edits_files(self) -> bool:
        """Whether `acceptEdits` covers it."""
        return self.words[0] in _FILE_COMMANDS and not self.has_assignments

    @property
    def paths(self) -> list[str]:
        name, *arguments = self.unwrapped.words
        words = [] if name in _TAKES_NO_PATHS else [word for word in arguments if not word.startswith("-")]
        has_script_first = name in _TAKES_A_SCRIPT_FIRST and not any(
            w.startswith(("-f", "--file")) for w in arguments
        )
        return words[1:] if has_script_first else words

    @property
    def read_paths(self) -> list[str]:
        return self.paths[:-1] if self.words[0] == "cp" else self.paths if self.only_reads else []

    @property
    def written_paths(self) -> list[str]:
        name = self.unwrapped.words[0]
        writes = name in (*_FILE_COMMANDS, "tee") and not self.only_reads
        return self.paths[-1:] if name == "cp" else self.paths if writes else []


@frozen
class CommandLine:
    subcommands: tuple[Subcommand, ...]
    """Those within substitutions too. A malformed line is one subcommand."""
    written: tuple[str, ...] = ()
    """The files to which it redirects output."""
    fed: tuple[str, ...] = ()
    """The files from which it redirects input."""
    has_substitution: bool = False
    is_plain: bool = False
    """Whether what it does can be told from its text, which substitutions and variables prevent."""

    @property
    def only_reads(self) -> bool:
        return self.is_plain and not self.written and all(each.only_reads for each in self.subcommands)

    @property
    def read_paths(self) -> list[str]:
        return [*self.fed, *(path for each in self.subcommands for path in each.read_paths)]

    @property
    def written_paths(self) -> list[str]:
        return [*self.written, *(path for each in self.subcommands for path in each.written_paths)]

    @property
    def shown(self) -> str | None:
        """The file that it prints whole, which counts as having read it."""
        first = self.subcommands[0]
        is_cat = self.only_reads and len(self.subcommands) == 1 and first.words[0] == "cat"
        return first.paths[0] if is_cat and len(first.paths) == 1 else None


@lru_cache(maxsize=64)
def read_line(script: str) -> CommandLine:
    root = parse_shell(script)
    if root is None:
        return CommandLine((Subcommand(script.strip()),))
    subcommands, kinds = [], set()
    written: list[str] = []
    fed: list[str] = []
    for node in nodes_in(root):
        kinds.add(node.type)
        if node.type == "command" and (name := node.child_by_field_name("name")):
            text = " ".join(map(text_of_node, (name, *arguments_of(node))))
            subcommands.append(Subcommand(text, node.children[0].type == "variable_assignment"))
        elif node.type == "file_redirect":
            signs = {child.type for child in node.children}
            targets = [
                text_of_node(each).strip("\"'") for each in node.children_by_field_name("destination")[:1]
            ]
            written += targets if signs & {">", ">>", "&>", "&>>", ">|"} else ()
            fed += targets if "<" in signs else ()
    has_substitution = not kinds.isdisjoint(_SUBSTITUTIONS)
    return CommandLine(
        tuple(subcommands) or (Subcommand(script.strip()),),
        tuple(path for path in written if path != "/dev/null"),
        tuple(path for path in fed if path != "/dev/null"),
        has_substitution,
        is_plain=not has_substitution and kinds.isdisjoint(_EXPANSIONS),
    )
