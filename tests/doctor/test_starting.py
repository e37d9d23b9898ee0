"""Whether a hook can start, on both hosts: its interpreter, its quotes, its folder and its twins."""

import json
import subprocess

import pytest

from tests.support import write_hooks, write_json
from turnflow import diagnose, try_hooks
from turnflow.cli import main

FILES = {"codex": ".codex/hooks.json", "claude": ".claude/settings.json"}
ROOT = "$(git rev-parse --show-toplevel)"


@pytest.fixture(params=FILES)
def host(request):
    return request.param


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


def script(path, text="#!/bin/sh\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def check(project, host, command):
    write_hooks(project / FILES[host], PreToolUse=command)
    return diagnose(project, hooks=".").findings


def check_plugin(root, host, command):
    write_json(root / f".{host}-plugin/plugin.json", {"name": "notes"})
    write_hooks(root / "hooks/hooks.json", PreToolUse=command)
    return diagnose(root).findings


def kinds(findings):
    return [f"{one.severity} {one.code}" for one in findings]


def starts(project):
    [run] = try_hooks("PreToolUse", ".", cwd=project).runs
    return run.result.exit_code == 0


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("guard", "#!/usr/bin/env no-such-runtime\n", "no-such-runtime"),
        ("guard", "#! /usr/bin/env -S no-such-runtime run\n", "no-such-runtime"),
        ("guard", "#!/opt/nowhere/bin/bash -e\n", "/opt/nowhere/bin/bash"),
        ("guard.py", "print(1)\n", "does not start with #!"),
        ("guard.py", "\n#!/usr/bin/env python3\nprint(1)\n", "does not start with #!"),
        ("guard", "#!/usr/bin/env sh\n", None),
        ("guard", "#!/usr/bin/env -S A=1 sh -e\n", None),
        ("guard", "#!/bin/sh -e\n", None),
        ("guard.sh", "true\n", None),
    ],
)
def test_an_interpreter_is_reported_if_the_script_cannot_start(project, host, name, text, named):
    script(project / name, text)
    findings = check(project, host, f'"{ROOT}/{name}"')
    assert [(one.code, named in one.message) for one in findings] == [("interpreter-missing", True)] * bool(
        named
    )
    assert all(one.severity != "note" for one in findings)
    assert starts(project) == (named is None)


def test_the_first_line_counts_only_where_the_system_reads_it(project, host):
    script(project / "guard", "#!/usr/bin/env no-such-runtime\n")
    assert check(project, host, f'sh "{ROOT}/guard"') == ()
    script(project / "bin/no-such-runtime")
    assert check(project, host, f'PATH="{ROOT}/bin" "{ROOT}/guard"') == ()
    script(project / "guard", "#!/usr/bin/env sh -e\n")
    assert "env -S sh -e" in check(project, host, f'"{ROOT}/guard"')[0].fix


def test_a_missing_interpreter_is_an_error_on_the_machine_that_runs_the_hook(project, host, scratch_home):
    script(scratch_home / "guard", "#!/usr/bin/env no-such-runtime\n")
    write_hooks(scratch_home / FILES[host], Stop="~/guard")
    found = diagnose(project, host=host, ignore=["hook-untrusted"]).findings
    assert kinds(found) == ["error interpreter-missing"]


@pytest.mark.parametrize(
    ("command", "splits"),
    [
        (f"sh {ROOT}/ok.sh", True),
        (f"{ROOT}/ok.sh", True),
        (f"cd {ROOT} && sh ok.sh", True),
        (f"D={ROOT}; sh $D/ok.sh", True),
        (f'sh -c "sh {ROOT}/ok.sh"', True),
        (f'sh "{ROOT}"/my hooks/ok.sh', True),
        (f'sh "{ROOT}"/ok.sh', False),
        (f'D={ROOT}; sh "$D/ok.sh"', False),
        (f"sh -c \"sh '{ROOT}/ok.sh'\"", False),
        (f'sh "{ROOT}"/my\\ hooks/ok.sh', False),
    ],
)
def test_a_path_is_reported_if_the_shell_splits_it(project, host, command, splits):
    script(project / "ok.sh")
    script(project / "my hooks/ok.sh")
    assert kinds(check(project, host, command)) == ["error unquoted-path"] * splits
    assert starts(project) != splits


@pytest.mark.parametrize("variable", ["${CLAUDE_PLUGIN_ROOT}", "$CLAUDE_PLUGIN_ROOT"])
def test_a_plugins_root_needs_quotes(project, host, variable):
    script(project / "ok.sh")
    assert kinds(check_plugin(project, host, f"sh {variable}/ok.sh")) == ["error unquoted-path"]
    assert check_plugin(project, host, f'sh "{variable}/ok.sh"') == ()


@pytest.mark.parametrize(("quote", "noted"), [("", True), ('"', False)])
def test_a_path_that_would_split_for_others_gets_a_note(tmp_path, host, quote, noted):
    script(tmp_path / "ok.sh")
    assert check_plugin(tmp_path, host, f"sh {quote}${{CLAUDE_PLUGIN_ROOT}}/ok.sh{quote}") == ()
    assert ("unquoted-path" in [note.code for note in diagnose(tmp_path).notes]) == noted


def test_what_works_only_in_a_plugins_checkout_is_an_error(tmp_path, host):
    root = tmp_path / "notes"
    script(tmp_path / "shared.sh")
    script(root / "ok.sh")
    assert kinds(check_plugin(root, host, "sh ok.sh")) == ["error relative-path"]
    assert check_plugin(root, host, 'sh "${CLAUDE_PLUGIN_ROOT}/hooks/../ok.sh"') == ()
    assert kinds(check_plugin(root, host, 'sh "${CLAUDE_PLUGIN_ROOT}/../shared.sh"')) == [
        "error outside-plugin"
    ]


@pytest.mark.parametrize(
    ("command", "breaks"),
    [
        ("sh .claude/ok.sh", True),
        ('sh "$PWD/.claude/ok.sh"', True),
        ("[ -f .claude/ok.sh ] && sh .claude/ok.sh", True),
        ("if [ -x .claude/ok.sh ]; then .claude/ok.sh; fi", True),
        ("cat .claude/ok.sh", True),
        (f'sh "{ROOT}/.claude/ok.sh" --rules=.claude/ok.sh', True),
        (f'cd "{ROOT}" && cat .claude/ok.sh', False),
        (f'sh .claude/ok.sh || sh "{ROOT}/.claude/ok.sh"', False),
        ("echo See .claude/ok.sh", False),
    ],
)
def test_a_repositorys_hook_must_work_from_a_subfolder(project, host, command, breaks):
    script(project / ".claude/ok.sh")
    assert kinds(check(project, host, command)) == ["warning relative-path"] * breaks


def test_claude_codes_local_settings_are_read_in_a_subfolder_with_another_project(project):
    script(project / "sub/ok.sh")
    command = 'sh "$CLAUDE_PROJECT_DIR/sub/ok.sh"'
    assert check(project, "claude", command) == ()
    (project / FILES["claude"]).rename(project / ".claude/settings.local.json")
    assert kinds(diagnose(project, hooks=".").findings) == ["note relative-path"]
    assert "script-missing" in [one.code for one in diagnose(project / "sub").findings]


def groups(*matchers, command="echo Follow the rules."):
    return [{"matcher": one, "hooks": [{"type": "command", "command": command}]} for one in matchers]


@pytest.mark.parametrize(
    ("matchers", "inputs"),
    [
        (("Bash", "Bash"), {"bash": "ls"}),
        (("", "Bash"), {"bash": "ls"}),
        (("Edit", "Write"), {"edit": "a"}),
        (("Bash", "Edit"), {"bash": "ls"}),
    ],
)
def test_a_hook_is_said_to_run_twice_if_it_does(project, host, matchers, inputs):
    write_json(project / FILES[host], {"hooks": {"PreToolUse": groups(*matchers)}})
    runs = try_hooks("PreToolUse", ".", cwd=project, **inputs).runs
    found = kinds(diagnose(project, hooks=".").findings)
    is_needless = matchers[0] == matchers[1]
    assert found == (["warning declared-twice"] if len(runs) == 2 else ["note declared-twice"] * is_needless)


def test_a_hook_of_the_users_and_the_projects_is_declared_twice(project, host, scratch_home):
    own = write_hooks(scratch_home / FILES[host], SessionStart="echo Follow the rules.")
    write_hooks(project / FILES[host], SessionStart="echo Follow the rules.")
    (own.parent / "config.toml").write_text(f'[projects."{project}"]\ntrust_level = "trusted"\n')
    [twice] = diagnose(project, host=host, ignore=["hook-untrusted", "project-untrusted"]).findings
    assert f"line 6 of {own}" in twice.message
    assert {"codex": "runs both", "claude": "runs it once"}[host] in twice.message


def test_a_plugins_copy_runs_beside_the_users_on_claude_code(project, scratch_home):
    home, root = scratch_home / ".claude", scratch_home / ".claude/plugins/cache/m/notes/1"
    write_hooks(root / "hooks/hooks.json", Stop="true")
    write_json(home / "plugins/installed_plugins.json", {"plugins": {"notes@m": {"installPath": str(root)}}})
    write_json(
        home / "settings.json",
        {"enabledPlugins": {"notes@m": True}, "hooks": {"Stop": groups("", command="true")}},
    )
    assert kinds(diagnose(project, host="claude").findings) == ["warning declared-twice"]


def test_one_cause_is_reported_once_by_the_hook_that_it_harms_most(project, host, monkeypatch, capfd):
    missing = "python3 /nowhere/a.py"
    write_hooks(
        project / FILES[host], SessionStart=missing, PreToolUse=missing, SessionEnd=missing, Stop="/nowhere/b"
    )
    monkeypatch.chdir(project)
    main(["hooks", "doctor", ".", "--json"])
    first, other = json.loads(capfd.readouterr().out)["findings"]
    assert "PreToolUse" in first["message"] and len(first["also"]) == 2 and "also" not in other
    main(["hooks", "doctor", "."])
    assert "2 more hooks with this cause, at lines 8, 28" in capfd.readouterr().out
    assert len(diagnose(hooks=".", ignore=["script-missing:PreToolUse"]).findings[0].also) == 1


def test_settings_that_only_switch_hooks_on_raise_no_note(project):
    check(project, "codex", "true")
    (project / ".codex/config.toml").write_text("[features]\nhooks = true\n")
    assert diagnose(project, hooks=".").findings == ()
