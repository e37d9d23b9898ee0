"""Permission rules, `Tool` or `Tool(pattern)`, as the settings and a handler's `if` write them."""

import posixpath
import re
from functools import lru_cache

from attrs import frozen

from turnflow.hosts.claude.commands import CommandLine, read_line
from turnflow.hosts.claude.tools import SHELL, SUBAGENT, Folders, command_of, hook_names, path_of
from turnflow.lifecycle.values import Call

_RULE = re.compile(r"([^()]+)(?:\((.*)\))?", re.DOTALL)
_PROGRAM_PATTERN = re.compile(r"[^\s*:]+[ :]?\*")


@frozen
class PermissionRule:
    tool: str
    pattern: str | None = None

    def names(self, tool: str) -> bool:
        """`mcp__SERVER` and `mcp__SERVER__*` stand for all of a server's tools."""
        server = self.tool.removesuffix("__*")
        is_server = server.startswith("mcp__") and "__" not in server.removeprefix("mcp__")
        return self.tool in hook_names(tool) or (is_server and tool.startswith(f"{server}__"))

    def fits_command(self, text: str) -> bool:
        return self.pattern is None or _command_regex(self.pattern).fullmatch(text) is not None

    def fits_path(self, path: str, folders: Folders) -> bool:
        """A pattern is as in .gitignore. `//` starts at the root, `~/` at home and `/` at the project."""
        from pathspec import GitIgnoreSpec

        if self.pattern is None:
            return True
        starts = {"//": "/", "~/": folders.resolved("~"), "/": folders.project}
        start = next((start for start in starts if self.pattern.startswith(start)), None)
        pattern = "/" + self.pattern.removeprefix(start) if start else self.pattern.removeprefix("./")
        relative = posixpath.relpath(path, starts[start] if start else folders.cwd)
        try:
            return relative.split("/")[0] != ".." and GitIgnoreSpec.from_lines([pattern]).match_file(relative)
        except ValueError:
            return False

    def guards_path(self, path: str, folders: Folders) -> bool:
        """A rule that denies or asks reaches further: `out/**` is any such folder in the project."""
        pattern = self.pattern and re.sub(r"(?<=[^/~.])/\*\*\Z", "", self.pattern)
        wider = PermissionRule(self.tool, pattern)
        return any(wider.fits_path(path, folders._replace(cwd=cwd)) for cwd in {folders.cwd, folders.project})

    def fits(self, call: Call) -> bool:
        """For a tool that takes neither a command nor a path."""
        is_of_type = SUBAGENT in hook_names(call.name) and self.pattern == call.args.get("subagent_type")
        return self.names(call.name) and (self.pattern is None or is_of_type)


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> PermissionRule:
    found = _RULE.fullmatch(text.strip())
    if found is None:
        return PermissionRule(text)
    pattern = re.sub(r"\\([()])", r"\1", found[2] or "*")
    return PermissionRule(found[1], None if pattern == "*" else pattern)


def condition_holds(condition: str, call: Call | None, folders: Folders) -> bool:
    """A handler's `if`. Unlike a permission, it cannot name all the tools of an MCP server."""
    rule = parse_rule(condition)
    if call is None or rule.tool not in hook_names(call.name):
        return False
    if rule.pattern and call.name == SHELL:
        return _line_may_fit(rule, read_line(command_of(call.name, call.args) or ""))
    if rule.pattern and (path := path_of(call, folders)):
        folders = folders if "/" in rule.pattern else folders._replace(cwd="/")
        return rule.fits_path(path, folders) or (
            rule.pattern.endswith("/**") and rule.fits_path(f"{path}/_", folders)
        )
    return rule.fits(call)


def _line_may_fit(rule: PermissionRule, line: CommandLine) -> bool:
    """It errs towards running the hook where a substitution could hide more than a program's name."""
    if line.has_substitution and not _PROGRAM_PATTERN.fullmatch(rule.pattern or ""):
        return True
    commands = (each for command in line.subcommands for each in (command, command.unwrapped))
    return any(rule.fits_command(each.text) or rule.fits_command(" ".join(each.words)) for each in commands)


@lru_cache(maxsize=4096)
def _command_regex(pattern: str) -> re.Pattern[str]:
    """`git push *` and `git push:*` also fit a bare `git push`."""
    start, is_prefix = re.subn(r"[ :]\*\Z", "", pattern.strip())
    # Each text between stars takes its first place, so that no input makes the search explode.
    *earlier, last = map(re.escape, start.split("*"))
    body = earlier[0] + "".join(f"(?>.*?{part})" for part in earlier[1:]) + f".*{last}" if earlier else last
    return re.compile(body + (r"(?:\s.*)?" if is_prefix else ""), re.DOTALL)
