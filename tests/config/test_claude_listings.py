"""Discovery against real Claude Code: its listings of odd files, layers, projects, plugins and agents."""

import json

import pytest

from tests.config.layout import CLAUDE_LISTINGS, Layout, listings


@pytest.mark.parametrize("case", listings(CLAUDE_LISTINGS), ids=lambda case: case["name"])
def test_lists_what_claude_code_lists(case, tmp_path):
    layout = Layout(tmp_path).write(case["files"])
    found = layout.discover(case["cwd"], host="claude", bypass_trust=True)
    settings = found.setup.settings
    shared = tmp_path / case["cwd"] / ".claude/settings.json"
    declares_allow_rules = shared.is_file() and b'"allow"' in shared.read_bytes()
    ours = {
        "hooks": sorted([hook.definition.event, hook.label, hook.enabled] for hook in found.listed),
        "servers": sorted([each.server, each.source] for each in settings.mcp_sources),
        "agents": sorted(name for name in settings.agent_types if "mine" in name),
        "drops_allow_rules": declares_allow_rules and not found.setup.policy.allow,
    }
    assert json.loads(layout.neutral(json.dumps(ours))) == case["claude"]


@pytest.mark.parametrize(
    "case",
    [case for case in listings(CLAUDE_LISTINGS) if "runs_in_a_terminal" in case],
    ids=lambda case: case["name"],
)
def test_a_projects_hooks_run_only_where_an_interactive_session_runs_them_unasked(case, tmp_path):
    found = Layout(tmp_path).write(case["files"]).discover(case["cwd"], host="claude")
    # The dialog is content with "true" or 1. Allow rules need `true` itself, and so does turnflow.
    runs = case["runs_in_a_terminal"] and not case["name"].startswith("trust-as-")
    assert (len(found.handlers), len(found.withheld)) == ((1, 0) if runs else (0, 1))
