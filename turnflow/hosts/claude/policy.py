"""When Claude Code runs a call, asks about it or refuses it."""

import posixpath
from collections.abc import Iterable

from attrs import evolve, frozen

from turnflow.hooks.verdict import Grant, PermissionMode
from turnflow.hosts.claude.commands import CommandLine, Subcommand, read_line
from turnflow.hosts.claude.permission_rules import PermissionRule, parse_rule
from turnflow.hosts.claude.tools import READERS, SHELL, WRITERS, Folders, command_of, path_of
from turnflow.lifecycle.events import HooksSay
from turnflow.lifecycle.policy import Decision, PolicyQuestion
from turnflow.lifecycle.values import ApprovalPolicy, Call, Sandbox, Settings

CONTEXT_WINDOW = 200_000
COMPACTION_RESERVE = 33_000
"""The limit lies this far below `CLAUDE_CODE_AUTO_COMPACT_WINDOW`."""
STOP_CAP = 8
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
        if denial := check.matching("deny"):
            return Decision("forbidden", f"the rule {denial} denies this call")
        if check.matching("ask"):
            return _refusal(call, mode) if mode == "dontAsk" else Decision("insists_on_approval")
        is_protected = is_protected_write(call, check.folders)
        if mode == "plan" and call.name in WRITERS and not is_protected:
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
    return not is_protected_write(call, folders) and (mode != "plan" or call.name in READERS)


def _is_protected(path: str, folders: Folders) -> bool:
    relative = posixpath.relpath(folders.resolved(path), folders.project)
    return not _PROTECTED.isdisjoint(relative.split("/"))


def chosen_settings(
    settings: Settings, policy: ApprovalPolicy | None, sandbox: Sandbox | None, mode: PermissionMode | None
) -> Settings:
    if policy and not mode:
        mode = "bypassPermissions" if policy == "never" else "default"
    return evolve(settings, permission_mode=mode or settings.permission_mode)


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

    def matching(self, behavior: str) -> str | None:
        """The first such rule that fits. One for Edit covers every writer, and one for Read every reader."""
        call = self.question.call
        family = "Edit" if call.name in WRITERS else "Read" if call.name in READERS else None
        for text in self._rules(behavior):
            rule = parse_rule(text)
            if rule.pattern and rule.tool == family:
                rule = PermissionRule(call.name, rule.pattern)
            if rule.fits(call, self.folders):
                return text
        return None

    def is_allowed(self) -> bool:
        call = self.question.call
        if call.name == SHELL:
            return self._allows_line(read_line(command_of(call.name, call.args) or ""))
        if self.matching("allow"):
            return True
        if call.name in READERS or (call.name in WRITERS and self.mode in _EDITS_PASS):
            return self._is_inside(self._path)
        return not (call.name in (*WRITERS, *_NEED_APPROVAL) or call.name.startswith("mcp__"))

    def _allows_line(self, line: CommandLine) -> bool:
        rules = [rule for rule in map(parse_rule, self._rules("allow")) if rule.names(SHELL)]
        whole = (command_of(SHELL, self.question.call.args) or "").strip()
        if any(rule.pattern in (None, whole) for rule in rules):
            return True
        if not line.is_plain or not all(map(self._may_edit, line.written)):
            return False
        return all(self._allows_subcommand(each, rules) for each in line.subcommands)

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
        return any(posixpath.relpath(self.folders.resolved(path), root).split("/")[0] != ".." for root in roots)

    def _rules(self, behavior: str) -> list[str]:
        granted = (grant.rule for grant in self.question.grants if grant.rule and grant.behavior == behavior)
        return [*getattr(self.policy, behavior), *granted]

    @property
    def _path(self) -> str:
        return path_of(self.question.call, self.folders) or "/"

    @property
    def folders(self) -> Folders:
        question = self.question
        return Folders(question.cwd, question.project or question.cwd, question.settings.home)
