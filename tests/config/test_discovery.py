"""What may run, which servers count, and files that are named on purpose."""

import json
import os
import subprocess
import sys
import tomllib

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.config.layout import ENABLED, GIT, MANIFEST, PLUGIN, TRUSTED, Layout, hooks_json, listings
from turnflow.config.discovery import load_hooks, record_baselines
from turnflow.config.documents import MAX_BYTES
from turnflow.config.lines import locate
from turnflow.config.pins import changed_pin
from turnflow.errors import InputError

CASES = {case["name"]: case["files"] for case in listings()}
MCP_HOOK = json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "mcp_tool", "server": "s", "tool": "t"}]}]}})


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path)


def test_only_managed_hooks_run_without_trust(layout):
    found = layout.write(CASES["every-layer"]).discover()
    assert [(hook.command, layout.neutral(hook.id)) for hook in found.handlers] == [
        ("required", "stop:0:/etc/codex/requirements.toml"),
        ("system", "stop:1:/etc/codex/config.toml"),
        ("legacy", "stop:4:/etc/codex/managed_config.toml"),
    ]
    assert [(hook.label, hook.reason) for hook in found.withheld] == [
        (label, "untrusted") for label in ("user", "project", "plugin")
    ]
    assert len(layout.discover(bypass_trust=True).handlers) == 6


def test_a_required_hook_that_is_skipped_refuses_the_session(layout):
    with pytest.raises(InputError, match=r"requirements\.toml:2: Codex refuses to start"):
        layout.write(CASES["requirements-skipped-handler"]).discover()


def test_a_worktree_made_by_git_uses_the_main_checkouts_hooks(layout):
    layout.write({"home/config.toml": TRUSTED, "p/.codex/hooks.json": hooks_json("main")})
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "hooks"], ["worktree", "add", "../w"]):
        subprocess.run([*git, *words], cwd=layout.project, check=True, capture_output=True)
    layout.write({"w/.codex/hooks.json": hooks_json("edited")})
    assert [hook.definition.command for hook in layout.discover("w").listed] == ["main"]


def test_a_plugin_is_held_to_the_bundle_of_its_first_session(layout):
    found = layout.write(CASES["plugin-first-seen"]).discover()
    assert not (layout.root / "home/.hook-trust").exists()
    record_baselines(found)
    assert changed_pin(found.handlers[0]) is None

    layout.write({f"{PLUGIN}/new.sh": "true"})

    assert changed_pin(found.handlers[0]) == str(layout.root / PLUGIN)
    assert [hook.modified for hook in layout.discover().handlers] == [True]
    (bypassed,) = layout.discover(bypass_trust=True).handlers
    assert (bypassed.modified, bypassed.pins) == (False, ())


def test_servers_merge_across_layers_but_not_from_an_untrusted_project(layout):
    user = '[mcp_servers.a]\ncommand = "a"\nenv = {TOKEN = "hush"}\n'
    user += '[mcp_servers.off]\ncommand = "x"\nenabled = false\n'
    project = '[mcp_servers.a]\nargs = ["p"]\n[mcp_servers.b]\nurl = "http://127.0.0.1:1"\n'
    servers = layout.write({"home/config.toml": user, "p/.codex/config.toml": project}).discover().mcp_servers
    assert {name: server.args for name, server in servers.items()} == {"a": ()}
    found = layout.write({"home/config.toml": user + TRUSTED}).discover()
    assert {name: server.args for name, server in found.mcp_servers.items()} == {"a": ("p",), "b": ()}
    assert "hush" not in repr(found)


def test_a_servers_tools_and_approval_modes(layout):
    config = """[mcp_servers.a]
        command = "a"
        env_vars = ["ONE", {name = "TWO"}]
        startup_timeout_ms = 1500
        enabled_tools = ["x", "y"]
        disabled_tools = ["y"]
        default_tools_approval_mode = "prompt"
        tools.x.approval_mode = "approve"
    """
    server = layout.write({"home/config.toml": config}).discover().mcp_servers["a"]
    assert [server.offers(tool) for tool in "xyz"] == [True, False, False]
    assert [server.approval_mode(tool) for tool in "xy"] == ["approve", "prompt"]
    assert (server.env_vars, server.startup_timeout) == (("ONE", "TWO"), 1.5)


@pytest.mark.parametrize(
    ("requirements", "commands"),
    [
        ("", ["mine", "own"]),
        ("[mcp_servers]", []),
        ('[mcp_servers.b.identity]\ncommand = "mine"', ["mine", "own"]),
        ('[mcp_servers.b.identity]\ncommand = "other"', ["own"]),
        (
            "[mcp_servers.b.identity]\n"
            'command = {executable = "mine", args = [{match = "prefix", value = "x"}]}',
            ["mine", "own"],
        ),
        (
            "[mcp_servers.b.identity]\n"
            'command = {executable = "mine", args = [{match = "regex", expression = "y"}]}',
            ["own"],
        ),
        ('[plugins."other@m".mcp_servers.a.identity]\ncommand = "own"', ["mine"]),
    ],
)
def test_plugin_servers_and_required_identities(layout, requirements, commands):
    offered = {"a": {"command": "own"}, "b": {"command": "hidden"}, "off": {"command": "off"}, "bad": {}}
    config = (
        '[plugins."d@m".mcp_servers.off]\nenabled = false\n[mcp_servers.b]\ncommand = "mine"\nargs = ["xy"]'
    )
    layout.write({**MANIFEST, f"{PLUGIN}/.mcp.json": json.dumps({"mcpServers": offered})})
    layout.write({"home/config.toml": ENABLED + config, "etc/requirements.toml": requirements})
    assert sorted(server.command for server in layout.discover().mcp_servers.values()) == commands


def load(layout, name):
    return load_hooks(layout.root / name, cwd=layout.project, home=layout.places["home"])


def test_a_named_file_runs_without_trust_and_alone(layout):
    toml = '[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = "command"\ncommand = "named"\n'
    layout.write({"home/hooks.json": hooks_json("discovered"), "p/mine.toml": toml})
    assert [hook.command for hook in load(layout, "p/mine.toml").handlers] == ["named"]


@pytest.mark.parametrize(
    ("name", "is_plugins"),
    [("p/hooks/hooks.json", True), ("p/.claude-plugin/plugin.json", True), ("p/.codex/hooks.json", False)],
)
def test_a_named_file_in_a_plugin_gets_its_variables(layout, name, is_plugins):
    text = hooks_json("sh ${PLUGIN_ROOT}/x")
    layout.write(
        {**GIT, "p/.claude-plugin/plugin.json": "{}", "p/hooks/hooks.json": text, "p/.codex/hooks.json": text}
    )
    (hook,) = load(layout, name).handlers
    assert hook.shell_line == f"sh {layout.project if is_plugins else '${PLUGIN_ROOT}'}/x"


def test_a_broken_config_matters_only_to_a_named_file_with_an_mcp_hook(layout):
    layout.write({"home/config.toml": "a =", "p/plain.json": hooks_json(), "p/mcp.json": MCP_HOOK})
    assert len(load(layout, "p/plain.json").handlers) == 1
    with pytest.raises(InputError, match=r"config\.toml:1"):
        load(layout, "p/mcp.json")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\ufeff" + hooks_json(), ":1: it starts with a byte order mark"),
        (hooks_json(timeout=1.5), r":10: hooks.Stop\[0\].hooks\[0\].timeout is 1.5"),
        ('{\r\n"hooks": {},}', ":2: it is not valid JSON"),
        ("[" * 100_000, ":1: it is nested more than"),
        (" " * MAX_BYTES + "{}", ":1: it is larger than 8 MiB"),
        (None, ":1: it cannot be read"),
    ],
    ids=["bom", "fraction", "comma", "nesting", "size", "folder"],
)
def test_a_named_file_that_codex_would_drop_is_refused(layout, content, expected):
    with pytest.raises(InputError, match=rf"h\.json{expected}"):
        load(layout.write({"p/h.json": content}), "p/h.json")


def test_reading_imports_no_editor_and_no_regex_engine(layout):
    layout.write(
        {"home/config.toml": TRUSTED, "home/hooks.json": hooks_json(event="PreToolUse", matcher="Bash")}
    )
    code = (
        "import pathlib, sys; from turnflow.config.discovery import discover;"
        "print(len(discover(pathlib.Path()).listed), {'tomlkit', 'pydantic_core'} & set(sys.modules))"
    )
    env = {**os.environ, "CODEX_HOME": str(layout.places["home"])}
    assert subprocess.check_output([sys.executable, "-c", code], cwd=layout.project, env=env) == b"1 set()\n"


TEXT = st.text("ab.#\"'[]{},=: \n\\", max_size=5)
TABLES = st.dictionaries(
    TEXT,
    st.recursive(
        TEXT | st.floats(0, 9),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner),
        max_leaves=6,
    ),
    max_size=3,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(before=TABLES, around=TABLES, is_toml=st.booleans())
def test_a_key_is_found_on_its_line_whatever_comes_before(before, around, is_toml):
    data = {"before": before, "list": [around, {"inner": [around, {"wanted": 1}]}]}
    text = tomlkit.dumps(data) if is_toml else json.dumps(data, indent=1)
    assert (tomllib.loads if is_toml else json.loads)(text) == data
    line = locate(text, is_toml=is_toml)["list", 1, "inner", 1, "wanted"]
    assert "wanted" in text.split("\n")[line - 1]
