"""Each finding of `hooks doctor`, and the look-alikes that must raise no alarm."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.config.layout import ENABLED, GIT, MANIFEST, PLUGIN, TRUSTED, Layout, hooks_json, listings
from tests.support import write_hooks
from turnflow.analysis.doctor import diagnose
from turnflow.cli import main
from turnflow.config.pins import PinRecord
from turnflow.config.trust import disable_hooks, trust_hooks

CASES = {case["name"]: case for case in listings()}
ROOT = '"$(git rev-parse --show-toplevel)"'


@pytest.fixture
def layout(tmp_path, monkeypatch):
    layout = Layout(tmp_path).write({**GIT, "home/config.toml": TRUSTED, "p/sub": None})
    layout.write({"p/ok.sh": "#!/bin/sh\ntouch ran\n", "p/plain.sh": "", "p/crlf.sh": "#!/bin/sh\r\n"})
    for name in ("ok.sh", "crlf.sh"):
        (layout.project / name).chmod(0o755)
    monkeypatch.setenv("CODEX_HOME", str(layout.places["home"]))
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(layout.project))  # as when Claude Code runs the doctor
    return layout


def examine(layout, cwd="p", hooks=None, host=None):
    return diagnose(
        layout.root / cwd, hooks=hooks and layout.root / hooks, host=host, **layout.places
    ).findings


def trusted(layout, text, cwd="p"):
    """The findings for a project's hooks.json, once it is trusted."""
    layout.write({"p/.codex/hooks.json": text})
    trust_hooks(None, cwd=layout.project, **layout.places)
    return examine(layout, cwd)


def assert_only(findings, expected):
    """`expected` is: severity, code, line, and a pattern for the message followed by the fix."""
    severity, code, line, pattern = expected.split(" ", 3)
    assert [(one.severity, one.code, one.line) for one in findings] == [(severity, code, int(line))]
    assert re.search(pattern, f"{findings[0].message} {findings[0].fix}")


def tool(matcher):
    return hooks_json(event="PreToolUse", matcher=matcher)


def entry(event="Stop", **group):
    return json.dumps({"hooks": {event: [group]}})


def mcp(**more):
    return entry(hooks=[{"type": "mcp_tool", "server": "s", "tool": "t", **more}])


HANDLER = {"type": "command", "command": "true"}
FAULTS = [
    (
        '{"$schema": "x",\n"//": 1,' + hooks_json()[1:],
        r'error file-dropped 1 "\$schema", "//".*its 1 hook never',
    ),
    (entry(hooks=[HANDLER, {"type": "http"}]), 'error file-dropped 1 "http".*its 2 hooks never run'),
    (hooks_json(type="prompt"), "error handler-skipped 7 never runs"),
    (tool("^(?!Edit)"), "error invalid-matcher 5 look-around"),
    (hooks_json(event="pre_tool_use"), 'error unknown-event 3 Rename it to "PreToolUse"'),
    (hooks_json(event="PostToolUseFailure"), "error unknown-event 3 Claude Code"),
    (entry(**HANDLER), "error handler-outside-group 1 never runs"),
    (entry(matchers="Bash", hooks=[HANDLER]), "warning unknown-key 1 matches everything"),
    (entry(timeout=5, hooks=[HANDLER]), "warning unknown-key 1 Move it into each handler"),
    (hooks_json(timeoutSec=5), "warning unknown-key 10 the timeout is 600 s"),
    (hooks_json(on_failure="block"), 'warning unknown-key 10 Rename it to "onFailure"'),
    (hooks_json(enabled=False), "warning unknown-key 10 runs all the same"),
    (hooks_json(colour="red"), "note unknown-key 10 colour"),
    (tool("Bash(git pull*)"), 'error matcher-never-matches 5 not its input.*Match "Bash"'),
    (tool("Read"), "error matcher-never-matches 5 no tool named Read"),
    (tool("Task"), r"error matcher-never-matches 5 \.\*spawn_agent"),
    (tool("^(exec_command|shell)$"), 'error matcher-never-matches 5 Match "Bash"'),
    (tool("bash"), 'error matcher-never-matches 5 Match "Bash"'),
    (tool("Bash, Edit"), "error matcher-never-matches 5 a comma"),
    (tool("mcp__github"), r"error matcher-never-matches 5 mcp__github__\.\*"),
    (hooks_json(event="SessionEnd", matcher="logout"), "error matcher-never-matches 5 reason is other"),
    (tool("Edit|Write|MultiEdit"), "note matcher-partly-dead 5 Remove MultiEdit"),
    (hooks_json(event="SessionStart", matcher="startup|boot"), "note matcher-partly-dead 5 Remove boot"),
    (tool("Agent"), "warning matcher-misses-subagents 5 collaborationspawn_agent"),
    (hooks_json(matcher="Bash"), "note matcher-ignored 5 every time"),
    (
        hooks_json('python3 "$CLAUDE_PROJECT_DIR/x/a.py"'),
        r"error unset-variable 9 expands to /x/a\.py.*loops for ever",
    ),
    (hooks_json("bash ${PLUGIN_ROOT}/ok.sh"), "error unset-variable 9 outside a plugin"),
    (hooks_json("cd $CLAUDE_PROJECT_DIR && bash ok.sh"), r"error unset-variable 9 home\d*/ok\.sh"),
    (hooks_json('[ -x "$CODEX_PLUGIN_ROOT/a" ] && "$CODEX_PLUGIN_ROOT/a"'), "warning unset-variable 9 to /a"),
    (hooks_json('cat "$CLAUDE_PROJECT_DIR/notes"'), "warning unset-variable 9 to /notes"),
    (hooks_json("python3 no.py", "PreToolUse"), "error script-missing 9 exits 2.*blocks every tool"),
    (hooks_json("python3 no.py 2>/dev/null", "PreToolUse"), "error script-missing 9 the tool runs"),
    (hooks_json("bash no.sh", onFailure="block"), "error script-missing 9 exits 127.*loops for ever"),
    (hooks_json("bash no.sh || exit 2", "UserPromptSubmit"), "error script-missing 9 blocks every prompt"),
    (hooks_json("cd no && make"), "error script-missing 9 /p/no is missing"),
    (hooks_json("./no.sh || true", "SessionStart"), "warning script-missing 9 the command goes on"),
    (hooks_json(f"{ROOT}/plain.sh"), r"error script-not-executable 9 exits 126.*chmod \+x"),
    (hooks_json(f"{ROOT}/crlf.sh"), "error script-crlf 9 LF"),
    (hooks_json("no-such-program --check"), "error program-missing 9 exits 127"),
    (hooks_json("bash ok.sh"), "warning relative-path 9 subfolder.*show-toplevel"),
    (hooks_json("cat /Users/someone/notes"), "warning personal-path 9 everyone else"),
    (mcp(), "error mcp-server-missing 1 mcp_servers.s"),
    (hooks_json(timeout=30000), r"warning timeout-in-milliseconds 10 8\.3 hours.*to 30\."),
    (hooks_json(timeout=0), "warning timeout-zero 10 after 1 s"),
    (hooks_json(event="SessionEnd", timeout=5000), "warning timeout-clamped 10 after 3 s"),
    (hooks_json(additionalContextLimit=5), "warning setting-ignored 10 cannot add context"),
    (hooks_json(**{"async": True}), "note async-cannot-block 10 often meant"),
    (hooks_json("false || true"), "note exit-code-hidden 9 cannot block"),
]


@pytest.mark.parametrize(("text", "expected"), FAULTS, ids=[expected for _, expected in FAULTS])
def test_fault(layout, text, expected):
    assert_only(trusted(layout, text), expected)


@pytest.mark.parametrize(
    "text",
    [
        *map(
            tool, ["Edit|Write", "^Bash$", "Bash(.*)", "mcp__a_b__c", "mcp__(a|b)__.*", "(?i)read|bash", "*"]
        ),
        *map(tool, ["view_image", ".*spawn_agent", "Agent|collaborationspawn_agent", "read.*", "[a-z ]+_x"]),
        hooks_json(event="SubagentStop", matcher="Reviewer"),
        hooks_json(f"{ROOT}/ok.sh", timeout=3600, description="mine", _comment="x"),
        hooks_json(f"cd {ROOT} && A=1 bash -c './ok.sh --flag'", timeout=1200),
        hooks_json('bash "${CLAUDE_PROJECT_DIR:-$(git rev-parse --show-toplevel)}/plain.sh"'),
        hooks_json(f'R="$CLAUDE_PROJECT_DIR"; [ -n "$R" ] || R={ROOT}; "$R/ok.sh"'),
        hooks_json(f"bash ~/no.sh || bash {ROOT}/ok.sh"),
        hooks_json('bash ok.sh || bash "$HOME/ok.sh"'),
        hooks_json("[ ! -f no.sh ] || bash no.sh"),
        hooks_json("if command -v no-such-program; then no-such-program; fi"),
        hooks_json("check() { no-such-program; }; check"),
        hooks_json('"$MY_TOOLS/guard" "$HOME/home/x/y"'),
        hooks_json('PATH="$MY_TOOLS:$PATH" no-such-program'),
        hooks_json("bash -lc no-such-program"),
    ],
    ids=lambda text: " ".join(re.findall('"(?:matcher|command)": "(.*)"', text)),
)
def test_healthy(layout, text):
    assert trusted(layout, text) == ()
    assert not (layout.project / "ran").exists()


@pytest.mark.parametrize(
    "command", ["sh no.sh", "bash no.sh", "python3 no.py", "./no.sh", "cd no && true", "{root}/p/plain.sh"]
)
def test_the_exit_code_is_the_one_that_follows(layout, command):
    (finding,) = trusted(layout, hooks_json(command))
    real = subprocess.run(
        ["bash", "-c", command.format(root=layout.root)], cwd=layout.project, capture_output=True
    )
    assert f"exits {real.returncode}." in finding.message


def test_a_relative_script_is_an_error_in_a_subfolder(layout):
    assert_only(trusted(layout, hooks_json("./ok.sh"), "p/sub"), "error relative-path 9 sub/ok.sh is missing")


def test_a_hook_gets_one_error_for_its_first_broken_link(layout):
    text = hooks_json("./no.sh", "PreToolUse", "Read", timeout=5000)
    layout.write({"p/.codex/hooks.json": text})
    assert [one.code for one in examine(layout)] == ["hook-untrusted", "timeout-in-milliseconds"]
    assert [one.code for one in trusted(layout, text)] == ["matcher-never-matches", "timeout-in-milliseconds"]


def test_pins_and_switches(layout):
    assert trusted(layout, hooks_json(f"{ROOT}/ok.sh")) == ()
    layout.write({"p/ok.sh": "edited"})
    assert_only(examine(layout), r"error script-changed 7 ok\.sh has changed.*Codex would still run it")
    PinRecord(layout.config, layout.discover().listed[0].key).path.write_text("{")
    assert_only(examine(layout), "error pins-damaged 7 cannot be read")
    disable_hooks(None, cwd=layout.project, **layout.places)
    assert_only(examine(layout), "warning hook-disabled 7 turnflow hooks enable")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_loading_and_trust_agree_with_codex(case, tmp_path):
    findings = examine(Layout(tmp_path).write(case["files"]), case["cwd"])
    codes = [finding.code for finding in findings]
    if case["codex"] is None:
        assert codes == ["config-invalid"]
        return
    warned = {"file-dropped", "handler-skipped", "invalid-matcher", "timeout-clamped", "setting-ignored"}
    assert bool({*warned, "both-forms", "plugin-unhashable"} & set(codes)) == bool(case["codex"]["warnings"])
    waiting = {
        key
        for key, *_, enabled, trust, _ in case["codex"]["hooks"]
        if enabled and trust in ("untrusted", "modified")
    }
    advised = {one.fix.split()[-1].strip("'") for one in findings if "hooks trust" in one.fix}
    assert {key.replace(str(tmp_path.resolve()), "{root}") for key in advised} == waiting


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("toml-event-table", "error config-invalid 1 no hook runs"),
        ("json-bom", "error file-dropped 1 BOM"),
        ("feature-alias-off", r"error feature-off 2 codex_hooks = false.*hooks\.json: its 1 hook"),
        ("plugins-feature-off", "error plugins-off 4 features.plugins"),
        ("managed-only", "error managed-only 1 allow_managed_hooks_only"),
        ("trust-of-parent-folder", r'error project-untrusted 1 \[projects\.".*/p"\]'),
        ("worktree-only-copy", r"error worktree-copy 1 reads .*/p/\.codex/"),
        ("requirements-skipped-handler", "error handler-skipped 2 refuses to start"),
        ("crlf-and-both-forms", "note both-forms 1 both"),
        ("state-in-project", "error hook-untrusted 1 Only hooks.state in"),
        ("trust-shifted", "error trust-shifted 1 position stop:0:0 and has moved to stop:1:0"),
        ("trust-shifted", "error hook-modified 1 never runs"),
        ("plugin-content-changed", "error plugin-changed 1 each run fails"),
        ("plugin-without-manifest", "error plugin-broken 1 no manifest"),
        ("plugin-with-link", "error plugin-unhashable 1 symbolic link"),
        ("manifest-path-without-dot", r"error plugin-hooks-ignored 1 a\.json"),
        ("manifest-bare-events", "error plugin-hooks-ignored 1 Move the events"),
        ("plugin-not-installed", "note no-hooks 1 Codex reads hooks.json"),
    ],
)
def test_loading_and_trust(name, expected, tmp_path):
    case = CASES[name]
    findings = examine(Layout(tmp_path).write(case["files"]), case["cwd"])
    assert_only([one for one in findings if one.code == expected.split()[1]][:1], expected)


@pytest.mark.parametrize("name", ["p/sub/.codex/hooks/hooks.json", "p/.codex/hooks.json"])
def test_a_file_that_codex_does_not_read(tmp_path, name):
    assert_only(
        examine(Layout(tmp_path).write({name: hooks_json(), "p/sub": None}), "p/sub"),
        "warning file-not-read 1 never run",
    )


def test_a_disabled_plugin_is_only_a_note(layout):
    config = ENABLED.replace("true", "false")
    layout.write({**MANIFEST, f"{PLUGIN}/hooks/hooks.json": hooks_json(), "home/config.toml": config})
    assert_only(examine(layout), "note plugin-disabled 2 d@m")


def test_a_worktree_with_the_same_hooks_is_healthy(tmp_path):
    files = {**CASES["worktree-own-config"]["files"], "w/.codex/config.toml": ""}
    layout = Layout(tmp_path).write({**files, "w/.codex/hooks.json": hooks_json()})
    assert trusted(layout, hooks_json(), "w") == ()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("p/.codex/hooks.json", hooks_json("no-such-program"), "warning program-missing 9 this machine"),
        (
            "p/h.json",
            mcp(input={"a": ["${cwd} ${tool_input.command}"]}),
            "error unknown-placeholder 1 no field tool_input",
        ),
        ("p/h.TOML", "[hooks.Stop]", "error config-invalid 1 Make it a list"),
        ("p/h.json", "{}", "note no-hooks 1 declares no hooks"),
        (
            "p/h.toml",
            '\n[[hooks.Stop]]\ncommand = "true"',
            r"error handler-outside-group 2 \[\[hooks.Stop.hooks",
        ),
        (
            f"{PLUGIN}/hooks/hooks.json",
            hooks_json("sh $CODEX_PLUGIN_ROOT/x"),
            r"error unset-variable 9 Write \$\{PLUGIN_ROOT",
        ),
        (f"{PLUGIN}/hooks/hooks.json", hooks_json("sh x"), r"error relative-path 9 \$\{PLUGIN_ROOT"),
    ],
)
def test_a_file_alone(layout, name, text, expected):
    layout.write({**MANIFEST, f"{PLUGIN}/x": "", name: text, "home/config.toml": "broken ="})
    assert_only(examine(layout, hooks=name), expected)


def test_a_plugins_file_alone_has_its_variables(layout):
    layout.write(
        {
            "p/.claude-plugin/plugin.json": "{}",
            "p/hooks/hooks.json": hooks_json("${CLAUDE_PLUGIN_ROOT}/ok.sh"),
        }
    )
    assert examine(layout, "etc", "p/hooks/hooks.json") == ()


def test_what_would_not_carry_over_from_claude_code(layout):
    handlers = [{"type": "http"}, {"type": "prompt"}, {**HANDLER, "if": "Bash(git *)"}, HANDLER]
    events = {"PreToolUse": [{"hooks": handlers}], "Notification": [{"hooks": [HANDLER]}]}
    layout.write({"p/.claude/settings.json": json.dumps({"permissions": {}, "hooks": events}, indent=1)})
    findings = examine(layout, hooks="p/.claude/settings.json", host="codex")
    assert [(one.code, one.line) for one in findings] == [
        *[("claude-settings", 3), ("not-carried-over", 8), ("handler-skipped", 10)],
        *[("unknown-key", 16), ("declared-twice", 18), ("unknown-event", 25)],
    ]
    assert "permissions" in findings[0].message


def test_the_command(layout, capfd, monkeypatch):
    monkeypatch.chdir(layout.project)
    layout.write({"p/.codex/hooks.json": hooks_json(), "p/bad.json": hooks_json(event="\x1b[2J")})
    assert main(["hooks", "doctor", "--json"]) == 1
    (finding,) = json.loads(capfd.readouterr().out)["findings"]
    assert list(finding) == ["code", "severity", "file", "line", "message", "fix"]
    assert main(["hooks", "doctor", "--hooks", ".codex/hooks.json"]) == 0
    assert "1 hook loaded\nNo problems found." in capfd.readouterr().out
    assert main(["hooks", "doctor", "--hooks", "bad.json"]) == 1
    assert "\x1b" not in capfd.readouterr().out
    assert main(["hooks", "doctor", "--hooks", "missing.json"]) == 2


def test_the_manual_lists_each_finding():
    manual = (Path(__file__).parents[2] / "docs/reference/doctor.md").read_text("utf-8")
    tests = "".join(path.read_text("utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    tested = re.findall(r"\b(?:error|warning|note) ([a-z-]+)(?: \d|\")", tests)
    assert set(re.findall(r"^\| `([a-z-]+)`", manual, re.MULTILINE)) == {
        *tested,
        "rules-dropped",
        "hosts-differ",
        "claude-settings",
        "not-carried-over",
    }


def test_the_fix_for_a_relative_path_names_the_script_that_is_there(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    folder = tmp_path / "tools"
    write_hooks(folder / "hooks.json", PreToolUse="sh guard.sh")
    (folder / "guard.sh").touch()
    [finding] = diagnose(folder, hooks="hooks.json").findings
    assert finding.fix.endswith('--show-toplevel)"/tools/guard.sh.')
