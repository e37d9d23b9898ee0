"""Permission rules, `Tool` or `Tool(pattern)`, as the settings and a handler's `if` write them."""

import posixpath
import re
from functools import lru_cache

from attrs import frozen

from turnflow.hosts.claude.commands import read_line
from turnflow.hosts.claude.tools import SHELL, SUBAGENT, Folders, command_of, hook_names, path_of
from turnflow.lifecycle.values import Call

_RULE = re.compile(r"([^()]+)(?:\((.*)\))?", re.DOTALL)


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
        """A rule that denies or asks reaches further: `out/**` is any such folder, wherever the session is."""
        pattern = self.pattern and re.sub(r"(?<=[^/~.])/\*\*\Z", "", self.pattern)
        wider = PermissionRule(self.tool, pattern)
        return any(wider.fits_path(path, folders._replace(cwd=cwd)) for cwd in {folders.cwd, folders.project})

    def fits(self, call: Call, folders: Folders) -> bool:
        """For a command, it is enough that one subcommand fits."""
        if not self.names(call.name) or self.pattern is None:
            return self.names(call.name)
        if call.name == SHELL:
            line = read_line(command_of(call.name, call.args) or "")
            return any(self.fits_command(each.text) for each in line.subcommands)
        if path := path_of(call, folders):
            return self.fits_path(path, folders)
        return SUBAGENT in hook_names(call.name) and self.pattern == call.args.get("subagent_type")


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> PermissionRule:
    found = _RULE.fullmatch(text.strip())
    if found is None:
        return PermissionRule(text)
    pattern = re.sub(r"\\([()])", r"\1", found[2] or "*")
    return PermissionRule(found[1], None if pattern == "*" else pattern)


def condition_holds(condition: str, call: Call | None, folders: Folders) -> bool:
    """A handler's `if`. It errs towards running the hook where a substitution hides what a command does."""
    rule = parse_rule(condition)
    if call is None or not rule.names(call.name):
        return False
    if (
        call.name == SHELL
        and rule.pattern
        and len(rule.pattern.removesuffix(":*").removesuffix(" *").split()) > 1
    ):
        return rule.fits(call, folders) or read_line(command_of(call.name, call.args) or "").has_substitution
    return rule.fits(call, folders)


@lru_cache(maxsize=4096)
def _command_regex(pattern: str) -> re.Pattern[str]:
    """`git push *` and `git push:*` also fit a bare `git push`."""
    start, is_prefix = re.subn(r"[ :]\*\Z", "", pattern.strip())
    # Each text between stars takes its first place, so that no input makes the search explode.
    *earlier, last = map(re.escape, start.split("*"))
    body = earlier[0] + "".join(f"(?>.*?{part})" for part in earlier[1:]) + f".*{last}" if earlier else last
    return re.compile(body + (r"(?:\s.*)?" if is_prefix else ""), re.DOTALL)
