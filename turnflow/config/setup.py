"""What Codex's config says of a session besides its hooks: the policy, the sandbox and the environment."""

import os
from typing import Any

from attrs import evolve

from turnflow.config.documents import ConfigError
from turnflow.config.dotenv import read_dotenv
from turnflow.config.hookset import Setup
from turnflow.config.layers import Config
from turnflow.config.rules import read_rules
from turnflow.hosts.codex.exec_policy import CommandRules
from turnflow.hosts.codex.policy import CONTEXT_WINDOW, CodexPolicy
from turnflow.lifecycle.values import Sandbox, Settings

_PROFILES: dict[str | None, Sandbox] = {
    ":read-only": "read-only",
    ":danger-full-access": "danger-full-access",
}
_GRANULAR = {"sandbox": "sandbox_approval", "rules": "rules"}


def read_setup(config: Config) -> Setup:
    rules, error = CommandRules(), None
    try:
        counting = (layer for layer in config.layers if layer.hooks_folder and not layer.untrusted)
        rules = read_rules((layer.document.path.parent for layer in counting), config.home)
    except ConfigError as raised:
        error = raised
    return Setup(
        settings=_settings(config),
        policy=CodexPolicy(rules=rules, writable_roots=_writable_roots(config)),
        variables=read_dotenv(config.home / ".env", os.environ),
        rules_error=error,
    )


def _settings(config: Config) -> Settings:
    given = config.settings
    settings = Settings(
        approval_policy="untrusted" if config.trust_level == "untrusted" else "on-request",
        sandbox=_sandbox(config),
        context_window=given.get("model_context_window", CONTEXT_WINDOW),
        auto_compact_token_limit=given.get("model_auto_compact_token_limit"),
    )
    policy = given.get("approval_policy")
    if isinstance(policy, dict):
        refused: Any = tuple(kind for kind, key in _GRANULAR.items() if not policy["granular"].get(key))
        return evolve(settings, approval_policy="on-request", refused_prompts=refused)
    return (
        evolve(settings, approval_policy="never" if policy == "never" else "on-request")
        if policy
        else settings
    )


def _sandbox(config: Config) -> Sandbox:
    """Without a word on it, Codex may write only in a project that the user has passed judgement on."""
    if profile := config.settings.get("default_permissions"):
        return _PROFILES.get(profile, "workspace-write")
    sandbox: Sandbox = config.settings.get(
        "sandbox_mode", "workspace-write" if config.trust_level else "read-only"
    )
    return sandbox


def _writable_roots(config: Config) -> tuple[str, ...]:
    given = config.settings.get("sandbox_workspace_write", {})
    roots = [os.path.join(config.home, os.path.expanduser(root)) for root in given.get("writable_roots", ())]
    if not given.get("exclude_slash_tmp"):
        roots.append("/tmp")
    if not given.get("exclude_tmpdir_env_var") and os.path.isabs(os.environ.get("TMPDIR", "")):
        roots.append(os.environ["TMPDIR"])
    return tuple(map(os.path.normpath, roots))
