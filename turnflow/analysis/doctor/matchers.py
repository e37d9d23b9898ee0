"""Can the matcher ever match? Tool names are an open set, so only what is surely dead is reported."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile

from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.moments import Moment
from turnflow.hosts.codex.events import EVENT_AT, EVENTS
from turnflow.hosts.codex.matcher import is_name_list, matcher_problem, matches

_VALUES: Mapping[str, tuple[str, ...]] = {
    "source": ("startup", "resume", "clear", "compact", "fork"),
    "trigger": ("manual", "auto"),
    "reason": ("other",),
}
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
_ONE_GROUP = re.compile(r"\^?\((?:\?:)?([^()?][^()]*)\)\$?")
_ALTERNATIVE = re.compile(r"(?:\\.|\[[^\]]*\]|\([^()]*\)|[^|()\\\[])+")
_RULE = re.compile(r"\^?([A-Z]\w*)\\?\(.*\)\$?")
# A sign that must be there for a match: not within a class, and not optional.
_DROPPED_FROM_NAMES = re.compile(r"(?:\\[-./]|[-/@]|(?<![?(]):)(?![?*]|[^\[]*\]|[^(]*[|)])")
_MAX_MATCHER = 2000


def matcher_findings(site: Site, event: HookEvent, matcher: str | None) -> Iterator[DoctorFinding]:
    field = EVENTS[event].matches_on
    if matcher in (None, "", "*", ".*") or len(matcher) > _MAX_MATCHER:
        return
    if field is None:
        message = f'{event} ignores matchers, so "{matcher}" narrows nothing: the hook runs every time.'
        yield site.finding("note", "matcher-ignored", message, "Remove it, and filter in the script.")
    elif field == "tool_name":
        yield from _tool_matcher(site, event, matcher)
    elif values := _VALUES.get(field):
        dead = [part for part in _alternatives(matcher) if not _selects(part, matcher, values)]
        reason = f"{event}'s {field} is {'one of ' * (len(values) > 1)}{', '.join(values)}"
        fix = f"Match on {'those' if len(values) > 1 else 'that'}, or remove the matcher."
        if not matches(matcher, values):
            yield _dead(site, event, matcher, reason, fix)
        elif dead:
            yield _partly_dead(site, matcher, dead, reason)


def _tool_matcher(site: Site, event: HookEvent, matcher: str) -> Iterator[DoctorFinding]:
    parts = _alternatives(matcher)
    reasons = {
        part: why
        for part in parts
        if not _selects(part, matcher, (*_TOOLS, *_OLD_SPAWN)) and (why := _why_dead(part, matcher))
    }
    if reasons:
        reason, fix = next(iter(reasons.values()))
        if reasons.keys() == set(parts):
            yield _dead(site, event, matcher, reason, fix)
        elif renamed := [part for part in reasons if _is_renamed(part, matcher)]:
            reason, fix = reasons[renamed[0]]
            message = (
                f'In "{matcher}", {", ".join(renamed)} can never match: {reason}. Those tools pass unseen.'
            )
            yield site.finding("warning", "matcher-partly-dead", message, fix)
        else:
            yield _partly_dead(site, matcher, list(reasons), reason)
    old = [part for part in parts if _bare(part) in _OLD_SPAWN]
    if old and not matches(matcher, (_SPAWN,)):
        is_all = {*old, *reasons} == set(parts)
        message = (
            f'"{_bare(old[0])}" misses the subagents of current models, whose tool is {_SPAWN}. '
            "It matches only for models with the older subagent tools."
        )
        fix = f'Match ".*spawn_agent", or use the {EVENT_AT[Moment.SUBAGENT_START]} event.'
        yield site.finding("warning" if is_all else "note", "matcher-misses-subagents", message, fix)


def _is_renamed(part: str, matcher: str) -> bool:
    """Whether the branch names MCP tools as Codex does not, and no other branch has Codex's spelling."""
    working = _DROPPED_FROM_NAMES.sub("_", part)
    return "mcp__" in part and working != part and working not in matcher


def _alternatives(matcher: str) -> list[str]:
    """The branches of `a|b` or `^(a|b)$`. Anything more tangled is one branch."""
    group = _ONE_GROUP.fullmatch(matcher)
    body = group[1] if group else matcher
    parts: list[str] = _ALTERNATIVE.findall(body)
    return parts if "|".join(parts) == body and not any(map(matcher_problem, parts)) else [matcher]


def _selects(part: str, matcher: str, names: tuple[str, ...]) -> bool:
    if part == matcher or is_name_list(matcher) or (matcher.startswith("^(") and matcher.endswith(")$")):
        return matches(part, names)
    return matches(f"(?:{part})", names) or "(?" in matcher.replace("(?:", "")


def _bare(part: str) -> str:
    return part.removeprefix("^").removesuffix("$").removeprefix(".*").removesuffix(".*")


def _why_dead(part: str, matcher: str) -> tuple[str, str] | None:
    """The reason and the fix, for a branch that matches no built-in tool. None if it may match another."""
    name = _bare(part).removeprefix("functions.").removeprefix("functions\\.")
    is_exact = is_name_list(matcher) or (
        matcher.startswith("^") and matcher.endswith("$") and ".*" not in part
    )
    if is_exact and re.fullmatch(r"mcp__(?:[^_\W]|_(?!_))*(?:__)?", name):
        return "a plain name must equal the whole of mcp__SERVER__TOOL", f'Write "{name.rstrip("_")}__.*".'
    if "mcp__" in name and _DROPPED_FROM_NAMES.search(name):
        working = _DROPPED_FROM_NAMES.sub("_", part)
        return (
            "Codex writes _ for each other sign in the name of an MCP server or tool",
            f'Write "{working}".',
        )
    if rule := _RULE.fullmatch(part):
        tool = _SEEN_AS.get(rule[1], rule[1])
        return (
            "a matcher sees the tool's name, not its input",
            f'Match "{tool}", and test the input in the script.',
        )
    literal = "".join(takewhile(lambda char: char not in "[({|", part))
    if re.search(r"[ ,:/](?![?*])", literal) and "|" not in part:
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


def _dead(site: Site, event: HookEvent, matcher: str, reason: str, fix: str) -> DoctorFinding:
    message = f'The matcher "{matcher}" can never match: {reason}. This {event} hook never runs.'
    return site.finding("error", "matcher-never-matches", message, fix)


def _partly_dead(site: Site, matcher: str, dead: list[str], reason: str) -> DoctorFinding:
    names = ", ".join(dead)
    message = f'In "{matcher}", {names} can never match: {reason}. The rest of the matcher works.'
    return site.finding(
        "note", "matcher-partly-dead", message, f"Remove {names}, unless another agent needs it."
    )
