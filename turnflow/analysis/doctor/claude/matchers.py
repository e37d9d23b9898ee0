"""Can a matcher and an `if` ever select anything in Claude Code?"""

import re
from collections.abc import Iterator

from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.analysis.doctor.matchers import RULE, Matchers, bare, has_odd_sign, whole_server
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import Handler
from turnflow.hosts import CLAUDE
from turnflow.hosts.claude.matcher import listed_names, matcher_problem, matches
from turnflow.hosts.claude.permission_rules import parse_rule
from turnflow.hosts.claude.tools import UNEXECUTED_TOOLS, WORKSPACE_TOOLS, hook_names

_TOOLS = (*WORKSPACE_TOOLS, *hook_names("Agent"), *sorted(UNEXECUTED_TOOLS))
# Names from Codex and from older releases, and the name that hooks see.
_SEEN_AS = {
    **{tool.lower(): tool for tool in _TOOLS},
    **dict.fromkeys(
        ("exec_command", "shell", "shell_command", "local_shell", "write_stdin", "Shell", "LS"), "Bash"
    ),
    **dict.fromkeys(("apply_patch", "ApplyPatch"), "Edit|Write"),
    **dict.fromkeys(("spawn_agent", "collaborationspawn_agent"), "Agent"),
    "MultiEdit": "Edit",
    "NotebookRead": "Read",
    "update_plan": "TodoWrite",
}


class ClaudeMatchers(Matchers):
    host = CLAUDE
    problem = staticmethod(matcher_problem)
    listed = staticmethod(listed_names)
    end_reasons = ("clear", "resume", "logout", "prompt_input_exit", "bypass_permissions_disabled", "other")

    def tool_findings(self, site: Site, event: HookEvent, matcher: str) -> Iterator[DoctorFinding]:
        parts = self.alternatives(matcher)
        reasons = {
            part: why
            for part in parts
            if not self.selects(part, matcher, _TOOLS) and (why := _why_dead(part, matcher))
        }
        if reasons.keys() == set(parts):
            yield self.dead(site, event, matcher, *reasons[parts[0]])
            return
        # `Edit|Write|MultiEdit` and `apply_patch|Edit|Write` lose nothing.
        lost = [
            part for part in reasons if not matches(matcher, tuple(_SEEN_AS.get(bare(part), "").split("|")))
        ]
        if lost:
            yield self.partly_dead(site, matcher, lost, reasons[lost[0]][0])


def _why_dead(part: str, matcher: str) -> tuple[str, str] | None:
    """The reason and the fix, for a branch that matches no built-in tool. None if it may match another."""
    name = bare(part)
    is_exact = listed_names(matcher) is not None or (matcher[0] + matcher[-1] == "^$" and ".*" not in part)
    if is_exact and (why := whole_server(name)):
        return why
    if rule := RULE.fullmatch(part):
        fix = f'Match "{rule[1]}", and give each handler an "if" such as "{rule[1]}(PATTERN)".'
        return "a matcher sees the tool's name, not its input", fix
    if has_odd_sign(part):
        return "no tool's name has a space, a comma, a colon or a slash", "Join bare names with | alone."
    # Part of a regex may match inside an MCP tool's name, unless it is a name that we know.
    if seen_as := _SEEN_AS.get(name) if is_exact or name[:1].isupper() or "_" in name else None:
        return (
            f"hooks see no tool named {name}; Claude Code does that work as {seen_as}",
            f'Match "{seen_as}".',
        )
    return None


def condition_findings(site: Site, hook: Handler) -> Iterator[DoctorFinding]:
    if hook.condition and (why := _why_never(hook.condition, hook)):
        message = (
            f'The condition "{hook.condition}" can never hold: {why[0]}. This {hook.event} hook never runs.'
        )
        yield site.finding("error", "if-never-holds", message, why[1])


def _why_never(condition: str, hook: Handler) -> tuple[str, str] | None:
    rule = parse_rule(condition)
    if CLAUDE.events[hook.event].matches_on != "tool_name":
        return f"{hook.event} has no tool call to test", "Remove it, and test the condition in the script."
    if re.search(r"\)\s*(?:[|,&]+|or)\s*[A-Z]\w*\(", condition) or re.fullmatch(
        r"\w+(?:\s*[|,]\s*\w+)+", rule.tool
    ):
        return "it takes one permission rule, not several", "Declare the handler once for each rule."
    if rule.tool.startswith("mcp__"):
        return None
    if not re.fullmatch(r"\w+", rule.tool):
        return "it is no permission rule", 'Write it as TOOL or TOOL(PATTERN), such as "Bash(git push *)".'
    if seen_as := _SEEN_AS.get(rule.tool):
        return f"Claude Code has no tool named {rule.tool}", f"Name {seen_as.replace('|', ' or ')}."
    if not matches(hook.matcher, hook_names(rule.tool)):
        return (
            f'the matcher "{hook.matcher}" lets no {rule.tool} call through',
            "Make the two name the same tool.",
        )
    return None
