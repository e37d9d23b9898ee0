"""Which matchers can never match one of Codex's tools."""

import re
from collections.abc import Iterator

from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.analysis.doctor.matchers import RULE, Matchers, bare, has_odd_sign, whole_server
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.moments import Moment
from turnflow.hosts import CODEX
from turnflow.hosts.codex.events import EVENT_AT
from turnflow.hosts.codex.matcher import is_name_list, matcher_problem, matches

_SPAWN = "collaborationspawn_agent"
_OLD_SPAWN = ("Agent", "spawn_agent")
_TOOLS = ("Bash", "apply_patch", "Edit", "Write", "get_goal", "update_goal", "update_plan", _SPAWN)
# Names from session files and from other agents, and the name that hooks see.
_SEEN_AS = {
    **dict.fromkeys(("exec_command", "shell", "shell_command", "local_shell", "unified_exec"), "Bash"),
    **dict.fromkeys(("exec", "write_stdin", "bash", "Shell", "PowerShell"), "Bash"),
    **dict.fromkeys(("read", "Read", "Grep", "Glob", "LS"), "Bash"),
    **dict.fromkeys(("edit", "write", "MultiEdit", "NotebookEdit", "ApplyPatch"), "apply_patch"),
    "Task": ".*spawn_agent",
    "TodoWrite": "update_plan",
    "goals__get_goal": "get_goal",
    "goals__update_goal": "update_goal",
}
# A sign that must be there for a match: not within a class, and not optional.
_DROPPED_FROM_NAMES = re.compile(r"(?:\\[-./]|[-/@]|(?<![?(]):)(?![?*]|[^\[]*\]|[^(]*[|)])")


class CodexMatchers(Matchers):
    host = CODEX
    problem = staticmethod(matcher_problem)
    end_reasons = ("other",)

    @staticmethod
    def listed(matcher: str) -> list[str] | None:
        return matcher.split("|") if is_name_list(matcher) else None

    def tool_findings(self, site: Site, event: HookEvent, matcher: str) -> Iterator[DoctorFinding]:
        parts = self.alternatives(matcher)
        reasons = {
            part: why
            for part in parts
            if not self.selects(part, matcher, (*_TOOLS, *_OLD_SPAWN)) and (why := _why_dead(part, matcher))
        }
        if reasons:
            reason, fix = next(iter(reasons.values()))
            if reasons.keys() == set(parts):
                yield self.dead(site, event, matcher, reason, fix)
            elif renamed := [part for part in reasons if _is_renamed(part, matcher)]:
                reason, fix = reasons[renamed[0]]
                message = (
                    f'In "{matcher}", {", ".join(renamed)} can never match: {reason}. '
                    "Those tools pass unseen."
                )
                yield site.finding("warning", "matcher-partly-dead", message, fix)
            else:
                yield self.partly_dead(site, matcher, list(reasons), reason)
        old = [part for part in parts if bare(part) in _OLD_SPAWN]
        if old and not matches(matcher, (_SPAWN,)):
            is_all = {*old, *reasons} == set(parts)
            message = (
                f'"{bare(old[0])}" misses the subagents of current models, whose tool is {_SPAWN}. '
                "It matches only for models with the older subagent tools."
            )
            fix = f'Match ".*spawn_agent", or use the {EVENT_AT[Moment.SUBAGENT_START]} event.'
            yield site.finding("warning" if is_all else "note", "matcher-misses-subagents", message, fix)


def _is_renamed(part: str, matcher: str) -> bool:
    """Whether the branch names MCP tools as Codex does not, and no other branch has Codex's spelling."""
    working = _DROPPED_FROM_NAMES.sub("_", part)
    return "mcp__" in part and working != part and working not in matcher


def _why_dead(part: str, matcher: str) -> tuple[str, str] | None:
    """The reason and the fix, for a branch that matches no built-in tool. None if it may match another."""
    name = bare(part).removeprefix("functions.").removeprefix("functions\\.")
    is_exact = is_name_list(matcher) or (
        matcher.startswith("^") and matcher.endswith("$") and ".*" not in part
    )
    if is_exact and (why := whole_server(name)):
        return why
    if "mcp__" in name and _DROPPED_FROM_NAMES.search(name):
        working = _DROPPED_FROM_NAMES.sub("_", part)
        return (
            "Codex writes _ for each other sign in the name of an MCP server or tool",
            f'Write "{working}".',
        )
    if rule := RULE.fullmatch(part):
        tool = _SEEN_AS.get(rule[1], rule[1])
        return (
            "a matcher sees the tool's name, not its input",
            f'Match "{tool}", and test the input in the script.',
        )
    if has_odd_sign(part):
        return "no tool's name has a space, a comma, a colon or a slash", "Join bare names with | alone."
    # Part of a regex may match inside an MCP tool's name, unless it is a name that we know.
    if seen_as := _SEEN_AS.get(name) if is_exact or name[:1].isupper() or "_" in name else None:
        return f"hooks see no tool named {name}; Codex does that work as {seen_as}", f'Match "{seen_as}".'
    if is_exact and re.fullmatch(r"[A-Z]\w*", name):
        return (
            f"Codex has no tool named {name}",
            "Match Bash, apply_patch (Edit, Write) or mcp__SERVER__TOOL.",
        )
    return None
