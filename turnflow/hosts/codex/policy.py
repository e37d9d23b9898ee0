"""When Codex runs a call, asks about it or refuses it. What its sandbox would then stop is not modelled."""

import posixpath
from typing import get_args

from attrs import evolve, field, frozen

from turnflow.hooks.verdict import PermissionMode
from turnflow.hosts.codex import mcp
from turnflow.hosts.codex.exec_policy import CommandRules, PrefixRule, RuleDecision, is_dangerous
from turnflow.hosts.codex.patch import parse_patch
from turnflow.hosts.codex.tools import command_of, fed_process, hook_names, is_mcp, working_folder
from turnflow.hosts.shell_words import Words, plain_commands
from turnflow.lifecycle.policy import Decision, PolicyQuestion
from turnflow.lifecycle.values import ApprovalPolicy, Call, Sandbox, Settings

CONTEXT_WINDOW = 272_000
DEFAULT_SETTINGS = Settings(
    approval_policy="on-request", sandbox="workspace-write", context_window=CONTEXT_WINDOW
)
"""Those of a project that the user has trusted."""

_PROTECTED = (".git", ".agents", ".codex")
_ALLOWED, _ASKS = Decision("allowed"), Decision("needs_approval")


@frozen(kw_only=True)
class CodexPolicy:
    rules: CommandRules = field(factory=CommandRules)
    writable_roots: tuple[str, ...] = ("/tmp",)
    """The folders that `workspace-write` opens besides the session's."""

    def decide(self, question: PolicyQuestion) -> Decision:
        call, settings = question.call, question.settings
        if is_mcp(call.name):
            return _about_mcp(question)
        if fed_process(call.name, call.args) is not None:
            left_the_sandbox = (
                _is_sandboxed(settings) and question.fed_command and escalates(question.fed_command)
            )
            return _ASKS if left_the_sandbox and call.args.get("chars") else _ALLOWED
        if hook_names(call.name) == ("Bash",):
            return _misuse_of_escalation(call, settings) or self._about_command(call, settings)
        return self._about_patch(question) if call.name == "apply_patch" else _ALLOWED

    def removes(self, tool: str) -> bool:
        return False

    def _about_command(self, call: Call, settings: Settings) -> Decision:
        script = command_of(call.name, call.args) or ""
        # Most lines hold nothing that could matter, and then the shell's grammar need not be loaded.
        if not self.rules.prefixes and "rm" not in script.replace("'", "").replace('"', ""):
            return _by_default(call, settings)
        commands = plain_commands(script) or [("/bin/bash", "-c", script)]
        decisions = [self._about_words(words, call, settings) for words in commands]
        order = ("allowed", "needs_approval", "forbidden")
        return max(decisions, key=lambda each: (order.index(each.ruling), not each.is_precaution))

    def _about_words(self, words: Words, call: Call, settings: Settings) -> Decision:
        if rules := self.rules.matching(words):
            return _by_rule(max(rules, key=_strictness), settings)
        usual = _by_default(call, settings)
        if usual != _ALLOWED or not is_dangerous(words):
            return usual
        if settings.approval_policy == "never":
            return Decision("forbidden", "Codex does not run a forced rm under the approval policy never")
        return Decision("needs_approval", is_precaution=True)

    def _about_patch(self, question: PolicyQuestion) -> Decision:
        call, settings = question.call, question.settings
        if settings.approval_policy == "untrusted":
            return _ASKS
        if not _is_sandboxed(settings):
            return _ALLOWED
        roots = (question.cwd, *self.writable_roots) if settings.sandbox == "workspace-write" else ()
        folder = working_folder(call.args, question.cwd)
        edits = parse_patch(command_of(call.name, call.args) or "")
        paths = (posixpath.join(folder, path) for edit in edits for path in (edit.path, edit.move_to) if path)
        if all(_is_writable(posixpath.normpath(path), roots) for path in paths):
            return _ALLOWED
        if _refuses_to_leave_the_sandbox(settings):
            return Decision("forbidden", f"patch rejected: the {settings.sandbox} sandbox protects its files")
        return _ASKS


def escalates(call: Call) -> bool:
    """Whether a command asks to leave the sandbox."""
    is_shell = hook_names(call.name) == ("Bash",) and isinstance(call.args, dict)
    return is_shell and call.args.get("sandbox_permissions") == "require_escalated"


def chosen_settings(
    settings: Settings, policy: ApprovalPolicy | None, sandbox: Sandbox | None, mode: PermissionMode | None
) -> Settings:
    """A policy that is named without a sandbox means no sandbox."""
    if policy := policy or ("never" if mode == "bypassPermissions" else None):
        settings = evolve(settings, approval_policy=policy, refused_prompts=(), sandbox="danger-full-access")
    return evolve(
        settings, sandbox=sandbox or settings.sandbox, auto_compact_token_limit=_compaction_limit(settings)
    )


def _compaction_limit(settings: Settings) -> int | None:
    """Whatever limit is set, Codex compacts at nine tenths of the model's window."""
    limits = (
        settings.auto_compact_token_limit,
        settings.context_window and settings.context_window * 9 // 10,
    )
    return min((limit for limit in limits if limit is not None), default=None)


def _about_mcp(question: PolicyQuestion) -> Decision:
    if question.mcp_tool and not mcp.needs_approval(question.mcp_tool):
        return _ALLOWED
    if question.settings.approval_policy != "never":
        return _ASKS
    return Decision("needs_hook_approval") if _is_sandboxed(question.settings) else _ALLOWED


def _misuse_of_escalation(call: Call, settings: Settings) -> Decision | None:
    wanted = call.args.get("sandbox_permissions")
    if wanted == "with_additional_permissions" or call.args.get("additional_permissions") is not None:
        return Decision("forbidden", "additional permissions are switched off")
    if wanted is None and call.args.get("justification") is not None:
        return Decision("forbidden", "a justification needs sandbox_permissions")
    if escalates(call) and _refuses_to_leave_the_sandbox(settings):
        return Decision("forbidden", "the approval policy lets no command escalate")
    return None


def _by_default(call: Call, settings: Settings) -> Decision:
    asks = settings.approval_policy == "untrusted" or (escalates(call) and _is_sandboxed(settings))
    return _ASKS if asks else _ALLOWED


def _by_rule(rule: PrefixRule, settings: Settings) -> Decision:
    if rule.decision == "forbidden":
        return Decision("forbidden", rule.justification or "a rule forbids this command")
    if rule.decision == "prompt" and (
        settings.approval_policy == "never" or "rules" in settings.refused_prompts
    ):
        return Decision("forbidden", "a rule asks for approval, and the approval policy lets nobody be asked")
    return _ASKS if rule.decision == "prompt" else _ALLOWED


def _strictness(rule: PrefixRule) -> tuple[int, int]:
    return get_args(RuleDecision).index(rule.decision), len(rule.pattern)


def _is_sandboxed(settings: Settings) -> bool:
    return settings.sandbox != "danger-full-access"


def _refuses_to_leave_the_sandbox(settings: Settings) -> bool:
    return settings.approval_policy == "never" or "sandbox" in settings.refused_prompts


def _is_writable(path: str, roots: tuple[str, ...]) -> bool:
    within = [posixpath.relpath(path, root).partition("/")[0] for root in roots]
    return any(first != ".." for first in within) and not any(first in _PROTECTED for first in within)
