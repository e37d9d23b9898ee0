"""Each way in which Claude Code loses a hook, and the look-alikes that must raise no alarm."""

import json
import re

import pytest

from tests.config.layout import CLAUDE_LISTINGS, GIT, Layout, listings
from tests.doctor.test_doctor import HANDLER, assert_only, entry, examine, mcp
from turnflow.analysis.doctor import diagnose
from turnflow.cli import main

CASES = {case["name"]: case for case in listings(CLAUDE_LISTINGS)}
SETTINGS = "p/.claude/settings.json"
ACCEPTED = {"home/.claude.json": '{"projects": {"{root}/p": {"hasTrustDialogAccepted": true}}}'}


@pytest.fixture
def layout(tmp_path, monkeypatch):
    layout = Layout(tmp_path).write({**GIT, **ACCEPTED, "p/ok.sh": "#!/bin/sh\ntouch ran\n"})
    (layout.project / "ok.sh").chmod(0o755)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(layout.places["home"]))
    monkeypatch.chdir(layout.project)
    return layout


def settings(command="true", event="Stop", matcher="", beside=None, **more):
    """One key a line: the matcher is on line 5, and the handler starts on line 7."""
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}
    return json.dumps({"hooks": {event: [group]}, **(beside or {})}, indent=1)


def tool(matcher="", **more):
    return settings(event="PreToolUse", matcher=matcher, **more)


def http(event="Stop", beside=None, **more):
    handler = {"type": "http", "url": "http://localhost:1/a", **more}
    return json.dumps({"hooks": {event: [{"hooks": [handler]}]}, **(beside or {})})


FAULTS = [
    (
        settings(beside={"cleanupPeriodDays": "30"}),
        "error file-dropped 15 cleanupPeriodDays.*its 1 hook never",
    ),
    ("// mine\n" + settings(), "error file-dropped 1 Claude Code drops the whole file"),
    (tool(timeout="5"), "error file-dropped 10 timeout.*whole file"),
    (entry("PermissionRequest", **HANDLER), "error file-dropped 1 outside a group"),
    (settings(timeout=0), "error handler-skipped 10 This Stop entry is skipped"),
    (settings(matcher=["a"]), "error handler-skipped 5 never runs"),
    (entry(**HANDLER), "error handler-skipped 1 outside a group"),
    (settings(event="stop"), 'error unknown-event 3 Rename it to "Stop"'),
    (json.dumps({"Stop": [{"hooks": [HANDLER]}]}), "error event-outside-hooks 1 its 1 hook never runs"),
    (settings(beside={"disableAllHooks": True}), "error hooks-disabled 15 1 hook never runs"),
    (tool("(?i)bash"), "error invalid-matcher 5 no valid regex"),
    (tool("*.py"), "error invalid-matcher 5 no paths"),
    (tool("bash"), 'error matcher-never-matches 5 Match "Bash"'),
    (tool("apply_patch"), r'error matcher-never-matches 5 Match "Edit\|Write"'),
    (tool("Bash(git push*)"), 'error matcher-never-matches 5 give each handler an "if"'),
    (tool("mcp__github"), r"error matcher-never-matches 5 mcp__github__\.\*"),
    (tool("Read|bash"), "note matcher-partly-dead 5 Remove bash"),
    (settings(event="SessionStart", matcher="boot"), "error matcher-never-matches 5 startup"),
    (settings(matcher="Bash"), "note matcher-ignored 5 every time"),
    (settings(**{"if": "Bash(git *)"}), "error if-never-holds 10 Stop has no tool call"),
    (tool(**{"if": "Bash(a)|Bash(b)"}), "error if-never-holds 10 one permission rule"),
    (tool("Write", **{"if": "Edit(*.ts)"}), "error if-never-holds 10 lets no Edit call through"),
    (tool(**{"if": "git push *"}), "error if-never-holds 10 no permission rule"),
    (settings("./ok.sh"), r"warning relative-path 9 with cd.*CLAUDE_PROJECT_DIR\}\"/ok\.sh"),
    (tool(command="python3 $CLAUDE_PROJECT_DIR/no.py"), "error script-missing 9 blocks every tool"),
    (settings("python3 $CLAUDE_PROJECT_DIR/no.py"), "error script-missing 9 the turn ends unchecked"),
    (settings("[[ -f a ]] && echo a"), r"warning bash-syntax 9 `\[\[` is bash's"),
    (settings("echo ${PIPESTATUS[0]}"), "warning bash-syntax 9 if it gets there"),
    (settings("sh ${CLAUDE_PLUGIN_ROOT}/ok.sh"), "error plugin-variable-outside-plugin 9 does not start"),
    (settings("sh $PLUGIN_ROOT/ok.sh"), r"error unset-variable 9 Claude Code does not set \$PLUGIN_ROOT"),
    (tool(command='echo "$CLAUDE_TOOL_INPUT_FILE_PATH"'), "warning input-not-in-variable 9 stdin"),
    (settings("sh -e", args=["a"]), "error args-without-shell 9 name of a program"),
    (settings("sh", args=["$HOME/a.sh"]), "error args-without-shell 10 not expanded"),
    (settings("sh", args=["${CLAUDE_PROJECT_DIR}/no.sh"]), "error script-missing 9 /p/no.sh is missing"),
    (http("SessionStart"), "error handler-skipped 1 no http hook on SessionStart"),
    (http(beside={"allowedHttpHookUrls": ["http://localhost:2/*"]}), "error url-not-allowed 1 does not list"),
    (http(headers={"Key": "$TOKEN"}), "warning header-variable-unlisted 1 TOKEN"),
    (mcp(), "warning mcp-server-missing 1 .mcp.json"),
    (settings(onFailure="block"), "warning setting-ignored 10 blocks nothing"),
    (settings(once=True), "warning setting-ignored 10 every time"),
    (settings(timeoutSec=5), "warning unknown-key 10 the timeout is 600 s"),
    (settings(timeout=30000), "warning timeout-in-milliseconds 10 to 30"),
    (settings(beside={"enabledPlugins": {"a@b": True}}), "note plugin-not-installed 16 not checked"),
]


@pytest.mark.parametrize(("text", "expected"), FAULTS, ids=[expected for _, expected in FAULTS])
def test_fault(layout, text, expected):
    assert_only(examine(layout.write({SETTINGS: text}), host="claude"), expected)


@pytest.mark.parametrize(
    "text",
    [
        *map(tool, ["Edit|Write|MultiEdit", "Edit, Write", "Task", "Read|Grep|Glob", "^(?!Edit)", "*"]),
        *map(tool, ["mcp__my-server__.*", "apply_patch|Edit|Write", "Notebook.*", "SomeNewTool"]),
        tool("Bash", **{"if": "Bash(git commit:*)"}),
        tool("Bash", **{"if": "Bash(grep a|b)"}),
        settings('"$CLAUDE_PROJECT_DIR"/ok.sh', beside={"$schema": "x", "mine": 1}),
        settings("cd $CLAUDE_PROJECT_DIR && sh ok.sh", timeout=0.5, statusMessage="Checking"),
        settings("sh", args=["${CLAUDE_PROJECT_DIR}/ok.sh"]),
        settings("bash -c '[[ -f a ]] && cat <<< a'"),
        settings('sh "$TOOLS/ok.sh"', beside={"env": {"TOOLS": "{root}/p"}}),
        settings(asyncRewake=True),
        settings(event="SessionEnd", matcher="logout", timeout=30),
        http(headers={"Key": "$TOKEN"}, allowedEnvVars=["TOKEN"]),
    ],
    ids=lambda text: " ".join(text.split())[20:150],
)
def test_healthy(layout, text):
    assert examine(layout.write({SETTINGS: text})) == ()
    assert examine(layout, "etc", hooks=SETTINGS) == ()
    assert not (layout.project / "ran").exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("trust-none", "warning project-untrusted 1 `claude -p` does not ask"),
        ("plugin-bad-guard", "error file-dropped 1 drops the whole file"),
        ("plugin-manifest-not-json", "error plugin-broken 1 does not load the plugin"),
        ("plugin-project-turns-off", "note plugin-disabled 1 is disabled"),
        ("repeated-key", "error repeated-key 1 its 1 hook never runs"),
        ("plugin-path-outside", "error plugin-hooks-ignored 1 inside the plugin"),
        ("managed-disables", "error hooks-disabled 1 Ask the administrator"),
    ],
)
def test_loading_and_trust(name, expected, tmp_path):
    findings = examine(Layout(tmp_path).write(CASES[name]["files"]), host="claude")
    assert_only([one for one in findings if one.code == expected.split()[1]][:1], expected)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_no_hook_is_lost_without_a_finding(case, tmp_path):
    """These set-ups write each hook's command as `: NAME`, and hold what real Claude Code listed."""
    findings = examine(Layout(tmp_path).write(case["files"]), case["cwd"], host="claude")
    texts = " ".join(text for text in case["files"].values() if isinstance(text, str))
    written = set(re.findall(r'"command": "(: [^"]*)"', texts))
    enabled = {command for _, command, is_enabled in case["claude"]["hooks"] if is_enabled}
    codes = {one.code for one in findings} - {"project-untrusted", "no-hooks"}
    # A worktree has its own copy of the shared file, so that of the main checkout is not meant for it.
    assert codes or written - {": main"} <= enabled
    assert not ("file-dropped" in codes and enabled and len(case["files"]) == 1)


@pytest.mark.parametrize("name", ["p/.claude/hooks.json", "p/.claude/hooks/hooks.json", "home/hooks.json"])
def test_a_file_that_claude_code_does_not_read(layout, name):
    assert_only(
        examine(layout.write({name: settings()}), host="claude"), "warning file-not-read 1 settings.json"
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("p/.claude/agents/a.md", "warning file-not-read 1 a name and a description"),
        ("home/skills/a/SKILL.md", "note skill-not-tested 1 not tested"),
    ],
)
def test_hooks_in_frontmatter_that_are_not_listed(layout, name, expected):
    layout.write({name: "---\nname: a\nhooks:\n  Stop: []\n---\n", "home/commands/b.md": "hooks: none"})
    assert_only(examine(layout, host="claude"), expected)


@pytest.mark.parametrize("name", ["p/.mcp.json", "home/.claude.json", "home/plugins/installed_plugins.json"])
def test_a_damaged_file_beside_the_settings_is_named(layout, name):
    layout.write({name: '{\n"a": 1,}'})
    assert_only(examine(layout, host="claude"), "warning file-damaged 2 , so no")
    [warning] = layout.discover(host="claude").warnings
    assert warning.startswith(f"{layout.root / name}:2: ")


def test_the_shared_file_is_not_read_in_a_subfolder(layout):
    layout.write({SETTINGS: settings(), "p/sub": None})
    assert_only(examine(layout, "p/sub", host="claude"), "warning file-not-read 1 only when it starts in")


def test_what_is_not_modelled_is_listed_and_never_called_sound(layout, capfd):
    asks = {"hooks": [{"type": "prompt", "prompt": "Is it \x1b[2J done?"}]}
    events = {"Stop": [asks], "Notification": [{"hooks": [HANDLER]}], "SessionEnd": [{"hooks": [HANDLER]}]}
    layout.write({SETTINGS: json.dumps({"hooks": events})})
    untested = diagnose().summary()["untested"]
    assert [(one["event"], one["type"]) for one in untested] == [
        ("Stop", "prompt"),
        ("Notification", "command"),
    ]
    assert main(["hooks", "doctor"]) == main(["hooks", "list"]) == 0
    out = capfd.readouterr().out
    assert "No problems found. 2 hooks not tested." in out and "\x1b" not in out
    assert out.count("turnflow does not run or test it") == 2


@pytest.mark.parametrize("action", ["list", "doctor"])
@pytest.mark.parametrize(
    ("files", "flags", "host", "title"),
    [
        ({SETTINGS: settings()}, [], "claude", "Claude Code"),
        ({SETTINGS: settings()[:-1]}, [], "claude", "Claude Code"),
        ({SETTINGS: settings()}, ["--host", "codex"], "codex", "Codex"),
        ({SETTINGS: settings(), "p/.codex/hooks.json": settings()}, [], "codex", "Codex"),
        ({SETTINGS: '{"permissions": {}}'}, [], "codex", "Codex"),
        ({}, ["--host", "claude"], "claude", "Claude Code"),
    ],
)
def test_the_output_names_the_host(layout, capfd, action, files, flags, host, title):
    layout.write(files)
    main(["hooks", action, *flags, "--json"])
    assert json.loads(capfd.readouterr().out)["host"] == host
    main(["hooks", action, *flags])
    assert title in capfd.readouterr().out


def test_trust_is_not_given_by_turnflow(layout, capfd):
    layout.write({SETTINGS: settings()})
    assert main(["hooks", "trust", "--all", "--yes"]) == 2
    assert "Claude Code trusts a whole folder" in capfd.readouterr().err
