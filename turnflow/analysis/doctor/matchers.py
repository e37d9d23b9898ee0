"""Can the matcher ever match? Tool names are an open set, so only what is surely dead is reported."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import reduce
from itertools import takewhile
from operator import getitem

from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.config.hookset import ListedHook
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.moments import COMPACTIONS, Moment
from turnflow.lifecycle.host import Host

RULE = re.compile(r"\^?([A-Z]\w*)\\?\(.*\)\$?")
"""A permission rule, written where a matcher belongs."""
_ONE_GROUP = re.compile(r"\^?\((?:\?:)?([^()?][^()]*)\)\$?")
_ALTERNATIVE = re.compile(r"(?:\\.|\[[^\]]*\]|\([^()]*\)|[^|()\\\[])+")
_MAX_MATCHER = 2000


class Matchers(ABC):
    """The checks that the hosts share. A subclass has one host's syntax and tools."""

    host: Host
    end_reasons: tuple[str, ...]

    @staticmethod
    @abstractmethod
    def problem(matcher: str) -> str | None:
        """Why the regex does not compile."""

    @staticmethod
    @abstractmethod
    def listed(matcher: str) -> list[str] | None:
        """The exact names, or None if the matcher is a regex."""

    @abstractmethod
    def tool_findings(self, site: Site, event: HookEvent, matcher: str) -> Iterator[DoctorFinding]: ...

    def findings(self, hook: ListedHook) -> Iterator[DoctorFinding]:
        group, event = hook.declaration.place[:-2], hook.definition.event
        site, rules = Site(hook.file.document, (*group, "matcher")), self.host.events[event]
        matcher = reduce(getitem, group, site.document.data).get("matcher")
        if matcher in (None, "", "*", ".*") or len(matcher) > _MAX_MATCHER:
            return
        if rules.matches_on is None:
            message = f'{event} ignores matchers, so "{matcher}" narrows nothing: the hook runs every time.'
            yield site.finding("note", "matcher-ignored", message, "Remove it, and filter in the script.")
        elif problem := self.problem(matcher):
            message = (
                f'The matcher "{matcher}" is no valid regex ({problem}), so this {event} hook never runs.'
            )
            fix = (
                "Write names joined by |, or a regex without flags. A matcher sees no paths and no commands."
            )
            yield site.finding("error", "invalid-matcher", message, fix)
        elif rules.matches_on == "tool_name":
            yield from self.tool_findings(site, event, matcher)
        elif values := self._values(rules.moment):
            dead = [part for part in self.alternatives(matcher) if not self.selects(part, matcher, values)]
            reason = f"{event}'s {rules.matches_on} is {'one of ' * (len(values) > 1)}{', '.join(values)}"
            fix = f"Match on {'those' if len(values) > 1 else 'that'}, or remove the matcher."
            if not self.host.matches(matcher, values):
                yield self.dead(site, event, matcher, reason, fix)
            elif dead:
                yield self.partly_dead(site, matcher, dead, reason)

    def _values(self, moment: Moment) -> tuple[str, ...] | None:
        return {
            Moment.SESSION_START: ("startup", "resume", "clear", "compact", "fork"),
            Moment.SESSION_END: self.end_reasons,
            **dict.fromkeys(COMPACTIONS, ("manual", "auto")),
        }.get(moment)

    def alternatives(self, matcher: str) -> list[str]:
        """The branches of `a|b` or `^(a|b)$`. Anything more tangled is one branch."""
        if names := list(filter(None, self.listed(matcher) or ())):
            return names
        group = _ONE_GROUP.fullmatch(matcher)
        body = group[1] if group else matcher
        parts: list[str] = _ALTERNATIVE.findall(body)
        return parts if "|".join(parts) == body and not any(map(self.problem, parts)) else [matcher]

    def selects(self, part: str, matcher: str, names: tuple[str, ...]) -> bool:
        if part == matcher or self.listed(matcher) or (matcher.startswith("^(") and matcher.endswith(")$")):
            return self.host.matches(part, names)
        return self.host.matches(f"(?:{part})", names) or "(?" in matcher.replace("(?:", "")

    def dead(self, site: Site, event: HookEvent, matcher: str, reason: str, fix: str) -> DoctorFinding:
        message = f'The matcher "{matcher}" can never match: {reason}. This {event} hook never runs.'
        return site.finding("error", "matcher-never-matches", message, fix)

    def partly_dead(self, site: Site, matcher: str, dead: list[str], reason: str) -> DoctorFinding:
        names = ", ".join(dead)
        message = f'In "{matcher}", {names} can never match: {reason}. The rest of the matcher works.'
        return site.finding(
            "note", "matcher-partly-dead", message, f"Remove {names}, unless another agent needs it."
        )


def bare(part: str) -> str:
    return part.removeprefix("^").removesuffix("$").removeprefix(".*").removesuffix(".*")


def whole_server(name: str) -> tuple[str, str] | None:
    """The reason and the fix, if an exact name is only that of an MCP server."""
    if re.fullmatch(r"mcp__(?:[^_\W]|-|_(?!_))*(?:__)?", name):
        return "a plain name must equal the whole of mcp__SERVER__TOOL", f'Write "{name.rstrip("_")}__.*".'
    return None


def has_odd_sign(part: str) -> bool:
    """Whether the branch needs a sign that no tool's name has."""
    literal = "".join(takewhile(lambda char: char not in "[({|", part))
    return re.search(r"[ ,:/](?![?*])", literal) is not None and "|" not in part
