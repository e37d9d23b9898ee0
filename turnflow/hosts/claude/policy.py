"""When Claude Code runs a call, asks about it or refuses it."""

import posixpath
from collections.abc import Iterable

from attrs import evolve, frozen

from turnflow.hooks.verdict import Grant, PermissionMode
from turnflow.hosts.claude.commands import CommandLine, Subcommand, read_line
from turnflow.hosts.claude.permission_rules import PermissionRule, parse_rule
from turnflow.hosts.claude.tools import (
    READERS,
    SHELL,
    SUBAGENT,
    WRITERS,
    Folders,
    command_of,
    hook_names,
    path_of,
)
from turnflow.lifecycle.events import HooksSay
from turnflow.lifecycle.policy import Decision, PolicyQuestion
from turnflow.lifecycle.values import ApprovalPolicy, Call, Ruling, Sandbox, Settings

CONTEXT_WINDOW = 200_000
COMPACTION_RESERVE = 33_000
"""The limit lies this far below `CLAUDE_CODE_AUTO_COMPACT_WINDOW`."""
BLOCKING_RESERVE = 23_000
"""With less than this left of the window, a turn that cannot compact fails."""
STOP_CAP = 8
NEWER_MODELS = ("claude-sonnet-4-6", "claude-opus-4-6")
"""They have a level of effort, and may change a file that they have not read."""
BUILT_IN_AGENT_TYPES = ("general-purpose", "Explore", "Plan", "statusline-setup", "claude")
DEFAULT_SETTINGS = Settings(context_window=CONTEXT_WINDOW, host_stop_cap=STOP_CAP, max_retries=2)

_PROTECTED = frozenset({".claude", ".git", ".vscode", ".idea", ".husky", ".mcp.json", ".claude.json"})
_NEED_APPROVAL = ("WebFetch", "WebSearch", "Skill", "ExitPlanMode")
_NOBODY_IS_ASKED = ("dontAsk", "auto")
_EDITS_PASS = ("acceptEdits", "auto")
_ALLOWED = Decision("allowed")


@frozen(kw_only=True)
class ClaudePolicy:
    """The rules are those under `permissions` in all settings files that count."""

    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    additional_folders: tuple[str, ...] = ()

    def removes(self, tool: str) -> bool:
        return any(rule.pattern is None and rule.names(tool) for rule in map(parse_rule, self.deny))

    def decide(self, question: PolicyQuestion) -> Decision:
        call, mode = question.call, current_mode(question.settings, question.grants)
        check = _Check(self, question, mode)
        if denial := check.forbidding_path():
            return Decision("forbidden", f"the rule {denial} keeps this file from {call.name}", is_early=True)
        if denial := check.guarding("deny"):
            return Decision("forbidden", f"the rule {denial} denies this call")
        if asking := check.guarding("ask"):
            if question.hooks_say == "approve":
                return Decision("forbidden", "a rule wants approval for the call as the hook rewrote it")
            suggests = parse_rule(asking).pattern and check.pipes_into_a_file()
            ruling: Ruling = "insists_and_suggests" if suggests else "insists_on_approval"
            return _refusal(call, mode) if mode == "dontAsk" else Decision(ruling)
        if check.hides_a_denial():
            return _refusal(call, mode) if mode in _NOBODY_IS_ASKED else Decision("insists_and_suggests")
        is_protected = is_protected_write(call, check.folders)
        if mode == "plan" and _may_change_things(question) and not is_protected:
            return Decision("insists_on_approval")
        if mode == "bypassPermissions" or (not is_protected and check.is_allowed()):
            return _ALLOWED
        # The classifier of the mode auto runs on the API's side, and without it Claude Code refuses.
        is_refused = mode in _NOBODY_IS_ASKED and question.hooks_say is None
        return _refusal(call, mode) if is_refused else Decision("needs_approval")


def is_protected_write(call: Call, folders: Folders) -> bool:
    return call.name in WRITERS and _is_protected(path_of(call, folders) or "/", folders)


def heeds_guard(says: HooksSay, call: Call, mode: PermissionMode, folders: Folders) -> bool:
    """Where a guard's allow or ask is not heeded, the call is decided as if no guard had spoken."""
    if says == "ask":
        return mode not in ("bypassPermissions", *_NOBODY_IS_ASKED) or not is_protected_write(call, folders)
    return not is_protected_write(call, folders) and (mode, call.name) != ("plan", SHELL)


def _may_change_things(question: PolicyQuestion) -> bool:
    only_reads = question.mcp_tool is not None and question.mcp_tool.annotations.get("readOnlyHint") is True
    return question.call.name in WRITERS or (question.call.name.startswith("mcp__") and not only_reads)


def _is_protected(path: str, folders: Folders) -> bool:
    relative = posixpath.relpath(folders.resolved(path), folders.project)
    return not _PROTECTED.isdisjoint(relative.split("/"))


def chosen_settings(
    settings: Settings, policy: ApprovalPolicy | None, sandbox: Sandbox | None, mode: PermissionMode | None
) -> Settings:
    if policy and not mode:
        mode = "bypassPermissions" if policy == "never" else "default"
    return evolve(settings, permission_mode=mode or settings.permission_mode)


def compaction_limit(model: str) -> int | None:
    """An older model's history is compacted only when it overflows."""
    return CONTEXT_WINDOW - COMPACTION_RESERVE if model.startswith(NEWER_MODELS) else None


def current_mode(settings: Settings, grants: Iterable[Grant]) -> PermissionMode:
    return [settings.permission_mode, *(grant.mode for grant in grants if grant.mode)][-1]


def _refusal(call: Call, mode: PermissionMode) -> Decision:
    return Decision("forbidden", f"{call.name} needs approval, and in the mode {mode} nobody is asked")


@frozen
class _Check:
    """One call, held against the rules."""

    policy: ClaudePolicy
    question: PolicyQuestion
    mode: PermissionMode

    def forbidding_path(self) -> str | None:
        """The rule that keeps a file from the call. One that may not be read may not be written either."""
        if (family := self._family) is None:
            return None
        return self._guarding_paths("deny", family, [self._path]) or (
            self._guarding_paths("deny", "Read", [self._path], bare_too=True) if family == "Edit" else None
        )

    def guarding(self, behavior: str) -> str | None:
        """The first rule that denies or asks, and fits. Only denials reach the files that a command names."""
        call = self.question.call
        if call.name == SHELL:
            line = self._line
            by_path = self._guarding_paths("deny", "Read", line.read_paths) if behavior == "deny" else None
            return by_path or self._guarding_line(behavior, line)
        by_path = self._family and self._guarding_paths(behavior, self._family, [self._path])
        return by_path or next((text for text in self._rules(behavior) if self._covers_tool(text)), None)

    def hides_a_denial(self) -> bool:
        """Whether the command hands a denied one to another shell, which Claude Code asks about."""
        scripts = filter(None, (each.script for each in self._line.subcommands))
        return any(self._guarding_line("deny", read_line(script)) for script in scripts)

    def pipes_into_a_file(self) -> bool:
        return self.mode != "acceptEdits" and any(each.words[0] == "tee" for each in self._line.subcommands)

    def is_allowed(self) -> bool:
        call = self.question.call
        if call.name == SHELL:
            return self._allows_line(self._line)
        if self.mode == "auto" and SUBAGENT in hook_names(call.name):
            return False
        if any(map(self._covers_tool, self._rules("allow"))):
            return True
        if self._family:
            passes_inside = self._family == "Read" or self.mode in _EDITS_PASS
            return self._allows_path(self._family, self._path) or (
                passes_inside and self._is_inside(self._path)
            )
        return not (call.name in _NEED_APPROVAL or call.name.startswith("mcp__"))

    def _covers_tool(self, text: str) -> bool:
        """Only rules for Edit and Read have file patterns. One for Write that has a pattern does nothing."""
        return parse_rule(text).fits(self.question.call)

    def _guarding_line(self, behavior: str, line: CommandLine) -> str | None:
        spellings = {text for each in line.subcommands for text in each.spellings}
        for text in self._rules(behavior):
            if (rule := parse_rule(text)).names(SHELL) and any(map(rule.fits_command, spellings)):
                return text
        return self._guarding_paths("deny", "Edit", line.written_paths) if behavior == "deny" else None

    def _guarding_paths(
        self, behavior: str, family: str, paths: list[str], bare_too: bool = False
    ) -> str | None:
        for text in self._rules(behavior):
            rule = parse_rule(text)
            applies = rule.tool == family and (rule.pattern or bare_too)
            if applies and any(rule.guards_path(self.folders.resolved(path), self.folders) for path in paths):
                return text
        return None

    def _allows_path(self, family: str, path: str) -> bool:
        rules = (
            rule for rule in map(parse_rule, self._rules("allow")) if rule.tool == family and rule.pattern
        )
        return any(rule.fits_path(self.folders.resolved(path), self.folders) for rule in rules)

    def _allows_line(self, line: CommandLine) -> bool:
        """The mode auto sets aside a rule that allows every command."""
        rules = [rule for rule in map(parse_rule, self._rules("allow")) if rule.names(SHELL)]
        rules = [rule for rule in rules if rule.pattern or self.mode != "auto"]
        whole = (command_of(SHELL, self.question.call.args) or "").strip()
        if any(rule.pattern in (None, whole) for rule in rules):
            return True
        if not line.is_plain or not all(map(self._is_inside, line.fed)):
            return False
        if not all(self._may_edit(path) or self._may_redirect_to(path) for path in line.written):
            return False
        return all(self._allows_subcommand(each, rules) for each in line.subcommands)

    def _may_redirect_to(self, path: str) -> bool:
        return self._allows_path("Edit", path) and not _is_protected(path, self.folders)

    def _allows_subcommand(self, command: Subcommand, rules: Iterable[PermissionRule]) -> bool:
        if not command.has_assignments and any(rule.fits_command(command.text) for rule in rules):
            return not command.edits_files or all(map(self._is_inside, command.paths))
        if command.only_reads:
            return all(map(self._is_inside, command.paths))
        return command.edits_files and self.mode in _EDITS_PASS and all(map(self._may_edit, command.paths))

    def _may_edit(self, path: str) -> bool:
        return self.mode in _EDITS_PASS and self._is_inside(path) and not _is_protected(path, self.folders)

    def _is_inside(self, path: str) -> bool:
        roots = (self.folders.project, *self.policy.additional_folders)
        return any(
            posixpath.relpath(self.folders.resolved(path), root).split("/")[0] != ".." for root in roots
        )

    def _rules(self, behavior: str) -> list[str]:
        granted = (grant.rule for grant in self.question.grants if grant.rule and grant.behavior == behavior)
        return [*getattr(self.policy, behavior), *granted]

    @property
    def _family(self) -> str | None:
        """The tool whose file patterns hold for this one."""
        name = self.question.call.name
        return "Edit" if name in WRITERS else "Read" if name in READERS else None

    @property
    def _line(self) -> CommandLine:
        return read_line(command_of(self.question.call.name, self.question.call.args) or "")

    @property
    def _path(self) -> str:
        return path_of(self.question.call, self.folders) or "/"

    @property
    def folders(self) -> Folders:
        question = self.question
        return Folders(question.cwd, question.project or question.cwd, question.settings.home)
