"""What a project may bring to a session of Claude Code's, with trust and without."""

import json

import pytest

from tests.config.layout import Layout
from turnflow.config.discovery import choose_host, load_hooks

HOOKS = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
AGENT = f"---\nname: mine\ndescription: Use it when: ever\nhooks: {json.dumps(HOOKS['hooks'])}\n---\n"
RULES = {"allow": ["Bash(a)"], "deny": ["Bash(b)"], "defaultMode": "acceptEdits"}
PROJECT = {
    "p/.claude/settings.json": json.dumps(
        {**HOOKS, "env": {"A": "1"}, "permissions": RULES, "enabledPlugins": {"d@m": True}}
    ),
    "p/.claude/settings.local.json": json.dumps(HOOKS),
    "p/.claude/agents/mine.md": AGENT,
    "p/.mcp.json": '{"mcpServers": {"s": {"command": "true"}}}',
    "home/plugins/installed_plugins.json": '{"plugins": {"d@m": [{"installPath": "{root}/d"}]}}',
    "d/hooks/hooks.json": json.dumps(HOOKS),
    "d/.mcp.json": '{"t": {"command": "true"}}',
}
ACCEPTED = '{"projects": {"{root}/p": {"hasTrustDialogAccepted": true}}}'


def brought(found):
    setup = found.setup
    return (
        len(found.handlers),
        [*found.mcp_servers],
        setup.variables,
        setup.policy.allow,
        setup.settings.permission_mode,
    )


@pytest.mark.parametrize("state", [None, "{", "[]", '{"projects": []}', ACCEPTED.replace("/p", "/other")])
def test_an_untrusted_project_can_only_forbid(tmp_path, state):
    found = Layout(tmp_path).write(PROJECT | {"home/.claude.json": state}).discover()
    assert brought(found) == (0, [], {}, (), "default")
    assert (len(found.withheld), found.setup.policy.deny) == (4, ("Bash(b)",))


def test_a_project_cannot_trust_itself(tmp_path):
    layout = Layout(tmp_path).write(
        PROJECT | dict.fromkeys(("p/.claude.json", "p/.claude/.claude.json"), ACCEPTED)
    )
    assert layout.discover().handlers == ()


def test_stored_trust_lets_everything_in_and_the_bypass_all_but_allow_rules(tmp_path):
    layout = Layout(tmp_path).write(PROJECT)
    bypassed = layout.discover(bypass_trust=True)
    trusted = layout.write({"home/.claude.json": ACCEPTED}).discover()
    assert brought(trusted) == (4, ["plugin:d:t", "s"], {"A": "1"}, ("Bash(a)",), "acceptEdits")
    # The flag stands for print mode, which still drops the shared allow rules.
    assert brought(bypassed) == (4, ["plugin:d:t", "s"], {"A": "1"}, (), "acceptEdits")


@pytest.mark.parametrize(
    ("name", "variables"), [(".claude/settings.json", {"A": "1"}), ("../other.json", {})]
)
def test_a_named_file_runs_and_only_the_projects_own_stands_for_the_project(tmp_path, name, variables):
    layout = Layout(tmp_path).write(PROJECT | {"other.json": json.dumps(HOOKS)})
    found = load_hooks(name, host="claude", cwd=layout.project, home=layout.places["home"])
    assert (len(found.handlers), found.setup.variables, "s" in found.mcp_servers) == (
        1,
        variables,
        bool(variables),
    )


@pytest.mark.parametrize(
    ("name", "host"),
    [
        *((name, "claude") for name in ("settings.json", ".claude/hooks.json", "agents/a.md")),
        *(
            (name, "codex")
            for name in ("hooks.json", ".codex/settings.json", "config.toml", "hooks/hooks.json")
        ),
    ],
)
def test_the_host_follows_from_the_file(tmp_path, name, host):
    assert choose_host(None, tmp_path, name) == host
