"""`hooks doctor` as a gate: several paths, ignored findings, `--strict` and annotations."""

import json

import pytest

from tests.support import write_hooks, write_json
from turnflow import InputError, diagnose
from turnflow.cli import main

HOSTS = ["codex", "claude"]
MISSING = "python3 /nowhere/missing.py"


@pytest.fixture
def doctor(tmp_path, monkeypatch, capsys):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/HEAD").touch()
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(["hooks", "doctor", *words]), *capsys.readouterr())


def codes(**options):
    return [finding.code for finding in diagnose(**options).findings]


@pytest.mark.parametrize("host", [*HOSTS, "both"])
@pytest.mark.parametrize(
    "words",
    [
        "bad.json ok.json",
        "ok.json --strict bad.json",
        "--hooks bad.json --hooks ok.json",
        "--hooks ok.json bad.json",
    ],
)
def test_each_named_file_is_checked(doctor, tmp_path, host, words):
    write_hooks(tmp_path / "ok.json", Stop="true")
    write_hooks(tmp_path / "bad.json", Stop=MISSING)
    status, shown, _ = doctor(*words.split(), "--host", host)
    assert status == 1 and "missing.py" in shown and "ok.json" in shown


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("root", [".", "plugins/notes"])
def test_a_checkouts_hooks_are_checked_unasked(doctor, tmp_path, host, root):
    write_json(tmp_path / ".claude-plugin/marketplace.json", {})
    write_json(tmp_path / root / f".{host}-plugin/plugin.json", {"name": "notes"})
    write_hooks(tmp_path / root / "hooks/hooks.json", Stop='python3 "${CLAUDE_PLUGIN_ROOT}/missing.py"')
    status, shown, _ = doctor("--json")
    report = json.loads(shown)
    assert (status, report["host"], [one["code"] for one in report["findings"]]) == (
        1,
        host,
        ["script-missing"],
    )


def test_a_folder_with_hooks_for_each_host_is_checked_by_each(doctor, tmp_path):
    write_hooks(tmp_path / ".codex/hooks.json", Stop=MISSING)
    write_hooks(tmp_path / ".claude/settings.json", Stop="true")
    assert [(one.code, one.host) for one in diagnose(hooks=".").findings] == [("script-missing", "codex")]
    assert "compared" not in doctor(".")[1]


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ("script-missing", 0),
        ("script-missing:Stop", 1),
        ("script-missing:b.py", 1),
        ("crash", 2),
        ("script-missing:c.py", 2),
    ],
)
def test_a_rule_ignores_a_code_for_all_hooks_or_for_some(doctor, tmp_path, rule, left):
    write_hooks(tmp_path / "hooks.json", Stop="python3 /nowhere/a.py", SessionStart="python3 /nowhere/b.py")
    status, shown, said = doctor("hooks.json", "--ignore", rule, "--json")
    report = json.loads(shown)
    assert (status, len(report["findings"]), len(report["ignored"])) == (bool(left), left, 2 - left)
    assert ("matched no finding" in said) == (left == 2)


@pytest.mark.parametrize(
    ("file", "table", "left"),
    [("pyproject.toml", "[tool.turnflow]", 0), (".turnflow.toml", "", 0), ("a/.turnflow.toml", "", 1)],
)
def test_a_files_rules_hold_for_the_hooks_below_it(doctor, tmp_path, file, table, left):
    paths = [write_hooks(tmp_path / name / "hooks.json", Stop=f"{MISSING}{name}.py") for name in "ab"]
    (tmp_path / file).write_text(f'{table}\nignore = ["script-missing"]')
    assert len(codes(hooks=paths)) == left


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        (".turnflow.toml", 'ignore = "crash"', ":1: ignore is .*list of strings"),
        (".turnflow.toml", '\nignore = ["crash",\n"Stop loop"]', ":3: 'Stop loop' names no finding"),
        (".turnflow.toml", "ignore = [", ":1: it is not valid TOML"),
        ("pyproject.toml", "[tool.turnflow]\nignores = []", ':2: turnflow has no setting "ignores"'),
        ("pyproject.toml", "[tool]\nturnflow = 1", ":2: tool.turnflow is 1"),
    ],
)
def test_a_faulty_file_of_rules_is_named_with_its_line(doctor, tmp_path, file, text, said):
    (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=file + said):
        diagnose()


def test_faults_in_other_tools_settings_are_not_ours(doctor, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.other")
    assert codes() == ["no-hooks"]


def test_ignoring_trust_shows_the_error_behind_it(doctor, scratch_home):
    write_hooks(scratch_home / ".codex/hooks.json", Stop=MISSING)
    assert codes() == ["hook-untrusted"]
    assert codes(ignore=["hook-untrusted"]) == ["script-missing"]


@pytest.mark.parametrize(
    ("hooks", "code"),
    [
        ({"Stop": {"command": "true", "timeout": 5000}}, "timeout-in-milliseconds"),
        ({"Notification": "true"}, "not-tested"),
        ({}, "no-hooks"),
    ],
)
def test_strict_fails_on_a_warning_and_on_what_was_not_checked(doctor, tmp_path, hooks, code):
    write_hooks(tmp_path / "settings.json", **hooks)
    assert doctor("settings.json")[0] == 0
    status, shown, _ = doctor("settings.json", "--strict")
    assert status == 1 and shown.endswith("That fails --strict.\n")
    assert doctor("settings.json", "--strict", "--ignore", code)[0] == 0


def test_an_annotation_names_its_line_from_the_repositorys_root(doctor, tmp_path, monkeypatch):
    write_hooks(tmp_path / ".codex/hooks.json", Stop=MISSING)
    monkeypatch.chdir(tmp_path / ".codex")
    status, shown, _ = doctor("hooks.json", "--format", "github")
    first, verdict = shown.splitlines()
    assert first.startswith("::error file=.codex/hooks.json,line=8,title=script-missing::/nowhere/missing.py")
    assert (status, verdict) == (1, "1 error.") and "%0AFix: " in first


def test_no_text_of_a_users_becomes_a_workflow_command(doctor, tmp_path):
    text = "x\n::notice::a\r::notice::b%0A##[group]c"
    write_hooks(tmp_path / f"{text},line=9.json", Stop=f"python3 '/{text}.py'")
    _, shown, said = doctor(f"{text},line=9.json", "--format", "github", "--ignore", f"crash:{text}")
    first, _ = shown.splitlines()
    assert first.split("::")[1].count(",") == 2 and first.count("%0A") == 1
    assert "##[" not in shown + said and len(said.splitlines()) == 1
