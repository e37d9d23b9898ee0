"""Which programs and scripts a hook's command names. It is read, never run; "cannot tell" is an answer."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from attrs import evolve, frozen

from turnflow.config.shell import (
    DOUBT,
    HERE,
    SPACE,
    SPLIT,
    UNKNOWN,
    UNSET,
    Shell,
    SimpleCommand,
    UnreadableError,
    joined,
    plain,
)
from turnflow.hooks.handler import Handler

_MAX_COMMAND = 2**17
"""Linux starts no shell with a longer argument."""
SCRIPT_SUFFIXES = (
    *(".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"),
    *(".rb", ".pl", ".php", ".lua", ".ps1"),
)
_BUILT_IN = frozenset(
    "[ [[ : break builtin cd continue declare echo eval exit export false function hash kill let local "  # noqa: SIM905
    "printf pwd read readonly return shift shopt test trap true type ulimit umask unset wait".split()
)
_PLACEHOLDER = re.compile(r"\$\{(CLAUDE_(?:PROJECT_DIR|PLUGIN_\w+)|user_config\.\w+)\}")
_OWN_FILE = re.compile(r"(?:--[\w-]+=)?((?:\./)?\.(?:codex|claude)/[\w./-]+)")
_IMPORT = re.compile(r"""\b(?:require|import|run_path)\s*\(\s*["']([^"'\n]*[/.][^"'\n]*)["']\s*\)""")


@frozen
class _Syntax:
    valued: tuple[str, ...] = ()
    """Options that take the next word."""
    inline: str = "$^"
    """A pattern for the options after which the code, or a module's name, follows in place of a script."""
    verbs: tuple[str, ...] = ()


_SHELL = _Syntax(("-o", "-O", "-euo", "-eo", "-uo", "--rcfile"), r"-[a-z]*c[a-z]*")
_NODE = _Syntax(("-r", "--require", "--import", "--loader", "--env-file"), r"-[ep]+|--eval|--print|--run")
_INTERPRETERS: Mapping[str, _Syntax] = {
    **dict.fromkeys(("sh", "bash", "zsh", "dash", "ksh"), _SHELL),
    **dict.fromkeys(("node", "nodejs", "tsx", "ts-node"), _NODE),
    **dict.fromkeys(("ruby", "perl", "lua"), _Syntax(("-I", "-r", "-M"), r"-[a-z]*[eE]")),
    **dict.fromkeys(("pwsh", "powershell"), _Syntax(("-ExecutionPolicy",), r"(?i)-(c|command|enc\w*)")),
    **dict.fromkeys((".", "source"), _Syntax()),
    "python": _Syntax(("-W", "-X"), r"-[A-Za-z]*[cm]"),
    "php": _Syntax(("-d", "-c"), "-r"),
}
# Each starts the command that follows its own options.
_PREFIXES: Mapping[str, _Syntax] = {
    **dict.fromkeys(("exec", "command", "nohup", "time", "setsid"), _Syntax(inline="-[vV]")),
    "env": _Syntax(("-u",), "-[SC].*|--chdir.*"),
    "nice": _Syntax(("-n",)),
    "timeout": _Syntax(("-k", "-s")),
}
# The same, but in an environment of its own, and it may take a script directly.
_UV = (
    "--with",
    "--python",
    "-p",
    "--project",
    "--directory",
    "--extra",
    "--group",
    "--env-file",
    "--package",
)
_LAUNCHERS: Mapping[str, _Syntax] = {
    "uv": _Syntax(_UV, "-m|--module", ("run",)),
    **dict.fromkeys(("poetry", "pipenv", "pdm", "hatch", "pixi", "bun", "deno"), _Syntax((), "-e", ("run",))),
    **dict.fromkeys(("npx", "bunx", "uvx"), _Syntax(("-p", "--package", "--from", "--with"), "-c")),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bundle", "mise"), _Syntax((), "-c", ("exec", "dlx", "x"))),
}


@frozen(kw_only=True)
class Named:
    kind: Literal["program", "script", "folder", "argument"]
    """A program is looked up on PATH; a folder is that of a `cd`.

    An argument holds an unset variable, or is a relative path among the project's files for its agents.
    """
    path: str
    """The absolute path of a script or a folder; else the word itself."""
    runner: str | None = None
    """The interpreter or launcher that opens the script. None if it is executed itself."""
    relative: bool = False
    """Whether the path depends on the folder that the session starts in."""
    unset: tuple[str, ...] = ()
    """Variables in the path that expand to nothing."""
    splits: bool = False
    """Whether the shell cuts the path at a space, for lack of quotes."""
    certain: bool = True
    """Whether each run of the command needs it."""
    decides: bool = True
    """Whether its failure is the hook's exit code."""
    exit_code: int | None = None
    """What `|| exit N` makes of its failure."""
    quiet: bool = False
    """Whether its complaints may be kept from the hook's stderr."""
    search_path: str | None = None


def named_by(
    handler: Handler,
    cwd: Path,
    environment: Mapping[str, str] = os.environ,
    is_unset: Callable[[str], bool] = lambda _: False,
    *,
    supposes_spaces: bool = False,
) -> list[Named]:
    """What the handler starts in a session in `cwd`. `is_unset` says which variables are surely unset."""
    variables = {**environment, **handler.plugin_variables}
    line = (
        handler.shell_line
        if handler.args is None
        else _as_line(handler, {"CLAUDE_PROJECT_DIR": str(cwd), **variables})
    )
    if len(line) > _MAX_COMMAND or "\0" in line or os.name == "nt":
        return []
    return _in_line(Shell(line, cwd, variables, is_unset, supposes_spaces=supposes_spaces))


def _as_line(handler: Handler, variables: Mapping[str, str]) -> str:
    """A shell line that starts what a handler with `args` starts."""
    words = (handler.command or "", *(handler.args or ()))
    return shlex.join(
        _PLACEHOLDER.sub(lambda found: variables.get(found[1], UNKNOWN), word) for word in words
    )


def is_common_runtime(program: str) -> bool:
    return _family(program) in _INTERPRETERS or _family(program) in _LAUNCHERS


def _in_line(shell: Shell) -> list[Named]:
    try:
        shell.read()
    except (UnreadableError, RecursionError):
        return []
    found = []
    decides, exit_code = True, None
    for step, following in reversed(list(zip_longest(shell.steps, shell.steps[1:]))):
        is_last = step is shell.steps[-1] and step.then in ("", ";", "\n")
        decides = is_last or (decides and step.then in ("&&", "|"))
        if step.then not in ("&&", "|"):
            leaves = step.then == "||" and following and re.fullmatch("exit [1-9]", " ".join(following.words))
            decides, exit_code = (True, int(leaves[0][-1])) if leaves else (decides, None)
        found += [
            evolve(
                named,
                certain=named.certain and step.certain,
                decides=named.decides and decides and step.then != "|",
                exit_code=exit_code or named.exit_code,
                quiet=named.quiet or shell.hides_stderr,
            )
            for named in reversed([*_in_step(shell, step, step.words), *_arguments(shell, step)])
        ]
    inner = (named for step in shell.substituted for named in _in_step(shell, step, step.words))
    return [*reversed(found), *(evolve(named, certain=False, decides=False) for named in inner)]


def _arguments(shell: Shell, step: SimpleCommand) -> Iterator[Named]:
    for word in () if step.words[0] in ("[", "[[", "test", "echo", "printf") else step.words[1:]:
        if (unset := tuple(UNSET.findall(word))) and not re.search(f"[ {UNKNOWN}{DOUBT}{HERE}]", word):
            yield Named(kind="argument", path=plain(word), unset=unset)
        elif (own := _OWN_FILE.fullmatch(word)) and HERE in step.folder and step.words[0] not in _BUILT_IN:
            yield Named(kind="argument", path=shell.path(own[1]), relative=True)


def _in_step(
    shell: Shell, step: SimpleCommand, words: list[str], launcher: str | None = None
) -> Iterator[Named]:
    while words and (name := _family(words[0])) in _PREFIXES:
        option, words = _operands(words[1:], _PREFIXES[name])
        words = [] if option else words[name == "timeout" :]
        while name == "env" and words and "=" in words[0]:
            variable, value = words[0].split("=", 1)
            step, words = evolve(step, variables={**step.variables, variable: value}), words[1:]
    if words[:1] == ["cd"]:
        yield from (evolve(named, kind="folder") for named in _script(shell, step, ".", "cd", certain=True))
    if not words or (program := plain(words[0])) in _BUILT_IN:
        return
    name, arguments = _family(program), words[1:]
    is_runtime = name in _INTERPRETERS or (name in _LAUNCHERS and not launcher)
    if UNKNOWN in program or not program:
        yield from _scripts_among(shell, step, arguments[:1])
    elif ("/" in program and not program.startswith("@")) or (launcher and program.endswith(SCRIPT_SUFFIXES)):
        yield from _script(
            shell, step, words[0], launcher, certain=not launcher or program.endswith(SCRIPT_SUFFIXES)
        )
        if program.endswith(
            (*SCRIPT_SUFFIXES, ".cmd")
        ):  # a wrapper, where a tool would be given files to check
            yield from _scripts_among(shell, step, arguments)
    elif not launcher and name not in (".", "source"):
        search_path = _search_path(step)
        certain = DOUBT not in words[0] and not {UNKNOWN, DOUBT, HERE} & set(search_path)
        yield Named(kind="program", path=program, certain=certain, search_path=search_path)
    if name in _INTERPRETERS:
        yield from _interpreted(shell, step, name, arguments)
    elif is_runtime:
        yield from _launched(shell, step, name, arguments)


def _interpreted(shell: Shell, step: SimpleCommand, name: str, arguments: list[str]) -> Iterator[Named]:
    option, operands = _operands(arguments, _INTERPRETERS[name])
    if not operands or {"-", "-s"} & set(arguments[: -len(operands)]):
        return
    first, *rest = operands
    if option is None:
        # The word after an option that we do not know may be that option's value.
        certain = plain(first).endswith(SCRIPT_SUFFIXES) or len(operands) == len(arguments)
        yield from _script(shell, step, first, name, certain=certain)
        yield from _scripts_among(shell, step, rest)
    elif _INTERPRETERS[name] is _SHELL:
        variables = {**step.variables, **{str(number): word for number, word in enumerate(rest)}}
        inner = _in_line(shell.nested(first, variables, step.folder))
        # A login shell sets up a PATH of its own.
        is_login = "l" in option or "-l" in arguments or "--login" in arguments
        yield from (named for named in inner if named.kind != "program" or not is_login)
    elif name == "python" and option.endswith("m"):
        module = first.replace(".", "/")
        yield from _scripts_among(shell, step, [f"{module}.py", f"{module}/__main__.py"])
    else:
        yield from _scripts_among(shell, step, _IMPORT.findall(first))


def _launched(shell: Shell, step: SimpleCommand, name: str, arguments: list[str]) -> Iterator[Named]:
    syntax = _LAUNCHERS[name]
    option, operands = _operands(arguments, syntax)
    if operands and operands[0] in syntax.verbs:
        option, operands = _operands(operands[1:], syntax)
    elif syntax.verbs and name not in ("bun", "deno", "pnpm", "yarn"):
        return
    own = [part for word in arguments[: len(arguments) - len(operands)] for part in word.split("=", 1)]
    for folder in (own[at + 1] for at, word in enumerate(own[:-1]) if word in ("--directory", "--cwd")):
        step = evolve(step, folder=joined(step.folder, folder))
    if option is None:
        yield from _in_step(shell, step, operands, name)


def _operands(arguments: list[str], syntax: _Syntax) -> tuple[str | None, list[str]]:
    """The option that announces inline code, if there is one, and the words after the options."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        if re.fullmatch(syntax.inline, arguments[at]):
            return arguments[at], arguments[at + 1 :]
        at += 2 if arguments[at] in syntax.valued else 1
    return None, arguments[at:]


def _script(
    shell: Shell, step: SimpleCommand, word: str, runner: str | None, *, certain: bool
) -> Iterator[Named]:
    marked = joined(step.folder, word)
    if UNKNOWN in marked or "://" in word or not plain(word):
        return
    path = shell.path(marked)
    if runner and _INTERPRETERS.get(runner) is _NODE and not os.path.isfile(path):
        path = next(filter(os.path.isfile, (f"{path}.js", f"{path}.ts", f"{path}/index.js")), path)
    yield Named(
        kind="script",
        path=path,
        runner=runner,
        relative=HERE in marked,
        unset=tuple(UNSET.findall(marked)),
        splits=SPLIT in marked,
        certain=certain and DOUBT not in marked and path not in shell.made,
        search_path=_search_path(step),
    )


def _search_path(step: SimpleCommand) -> str:
    return step.variables.get("PATH", os.defpath).replace(SPACE, " ").replace(SPLIT, "")


def _scripts_among(shell: Shell, step: SimpleCommand, words: list[str]) -> Iterator[Named]:
    """Words that may be scripts, such as those given to a wrapper. Only their suffix says so."""
    for word in words:
        if plain(word).endswith(SCRIPT_SUFFIXES) and not word.startswith("-"):
            yield from _script(shell, step, word, "unknown", certain=False)


def _family(program: str) -> str:
    """`python` for /usr/bin/python3.12."""
    name = plain(program).rpartition("/")[2].removesuffix(".exe")
    return "python" if re.fullmatch(r"(python|pypy)[\d.]*|py", name) else name
