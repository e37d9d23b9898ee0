"""`hooks trust`, `disable` and `enable`: the edit to config.toml, and the pins."""

import json
import os
import pty
import subprocess
import sys
import tomllib

import pytest

from tests.config.layout import ENABLED, MANIFEST, PLUGIN, TRUSTED, Layout, hooks_json
from tests.support import one_turn, shell, write_json
from turnflow.cli import main
from turnflow.config.pins import PinRecord, changed_pin
from turnflow.config.trust import disable_hooks, enable_hooks, revoke_hooks, trust_hooks
from turnflow.errors import InputError

KEY = "{root}/home/hooks.json:stop:0:0"


@pytest.fixture
def layout(tmp_path, monkeypatch):
    layout = Layout(tmp_path).write({"home/hooks.json": hooks_json("sh a.sh"), "p/a.sh": "true"})
    monkeypatch.setenv("CODEX_HOME", str(layout.places["home"]))
    monkeypatch.chdir(layout.project)
    return layout


def do(action, layout, keys=None, cwd="p", **options):
    return action(keys, cwd=layout.root / cwd, **layout.places, **options)


def trusts(layout, cwd="p"):
    return [hook.trust for hook in layout.discover(cwd).listed]


def record(layout):
    return PinRecord(layout.config, KEY.format(root=layout.root)).path


@pytest.mark.parametrize(
    "config",
    [
        "",
        'model = "m" # keep\n\n[tui]   # keep\nx = [ 1,2 ]\n# keep',
        '\ufeff# keep\r\nmodel = "m"\r\ntext = """a\r\nb"""\r\n',
        f'[hooks.state."{KEY}"] # keep\ntrusted_hash = "old"\n\n# keep\n[tui]\nx = nan\n',
        f'[hooks.state."{KEY}"]\ntrusted_hash = "old"\n# keep\n[tui]\nx = 1\n',
        f'[hooks.state.a]\nenabled = false\n[tui] # keep\n[hooks.state." {KEY} "]\nenabled = true\n[hooks]\n',
        f'[hooks.state]\n"{KEY}" = {{ trusted_hash = "old" }}\nother = {{ enabled = false }} # keep\n',
        "[hooks.state]\nother.enabled = false # keep\n",
        "[hooks]\nstate = { other = { enabled = false } } # keep\n",
        "hooks = { Stop = [] } # keep\n",
        "hooks.state.other.enabled = false # keep\n[tui]\n",
        f'hooks.state."{KEY}".enabled = true # keep\nmodel = "m"\n',
        '[[hooks.PreToolUse]] # keep\nmatcher = "Bash"\n[tui]\n[[hooks.PreToolUse]]\n',
    ],
)
def test_each_edit_takes_effect_and_keeps_the_rest(layout, config):
    def rest():
        text = layout.config.read_bytes().decode()
        data = tomllib.loads(text.removeprefix("\ufeff"))
        hooks = data.pop("hooks", {})
        others = {key: state for key, state in hooks.pop("state", {}).items() if "stop:0:0" not in key}
        return repr((data, hooks, others)), text.count("# keep"), text[:1] == "\ufeff"

    layout.write({"home/config.toml": config})
    before = rest()
    for action, expected in [
        (trust_hooks, ("trusted", True)),
        (disable_hooks, ("trusted", False)),
        (enable_hooks, ("trusted", True)),
        (revoke_hooks, ("untrusted", True)),
    ]:
        do(action, layout)
        assert [(hook.trust, hook.enabled) for hook in layout.discover().listed] == [expected]
        assert rest() == before
        raw = layout.config.read_bytes()
        assert raw.count(b"\r\n") == (raw.count(b"\n") if "\r" in config else 0)


def test_revoking_keeps_a_comment_on_what_follows(layout):
    layout.write({"home/config.toml": f'[hooks.state."{KEY}"]\ntrusted_hash = "old"\n\n# the look\n[tui]\n'})
    assert do(revoke_hooks, layout) == [KEY.format(root=layout.root)]
    assert layout.config.read_text().endswith("\n# the look\n[tui]\n")


def test_a_linked_config_stays_linked_and_keeps_its_mode(layout):
    layout.write({"dotfiles/codex.toml": "# mine\n", "home/config.toml": {"link": "../dotfiles/codex.toml"}})
    layout.config.chmod(0o640)
    do(trust_hooks, layout)
    assert layout.config.is_symlink()
    assert layout.config.read_text().startswith("# mine\n\n[hooks.state.")
    assert layout.config.stat().st_mode & 0o777 == 0o640
    assert os.listdir(layout.root / "dotfiles") == ["codex.toml"]


def test_a_write_that_fails_leaves_the_config_whole(layout, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    layout.write({"home/config.toml": "# mine\n"})
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        do(disable_hooks, layout)
    assert layout.config.read_text() == "# mine\n"
    assert sorted(os.listdir(layout.config.parent)) == ["config.toml", "hooks.json"]


def test_what_is_stored_is_what_was_reviewed(layout):
    def meanwhile(_):
        layout.write({"p/a.sh": "swapped", "home/config.toml": "# written meanwhile\n"})

    do(trust_hooks, layout, review=meanwhile)
    assert trusts(layout) == ["modified"]
    assert "# written meanwhile" in layout.config.read_text()


def test_a_changed_script_fails_its_hook_until_it_is_trusted_again(layout):
    do(trust_hooks, layout)
    (opened,) = layout.discover().handlers
    assert changed_pin(opened) is None

    layout.write({"p/a.sh": "false"})

    assert changed_pin(opened) == str(layout.project / "a.sh")
    found = layout.discover()
    assert (found.listed[0].trust, found.listed[0].runs_in_host, found.handlers[0].modified) == (
        "modified",
        True,
        True,
    )
    do(trust_hooks, layout)
    assert trusts(layout) == ["trusted"]
    (layout.project / "a.sh").unlink()
    assert trusts(layout) == ["modified"]


def test_a_relative_script_is_pinned_in_each_project(layout):
    layout.write({"same/a.sh": "true", "other/a.sh": "rm -r .", "none": None})
    do(trust_hooks, layout)
    assert [trusts(layout, cwd) for cwd in ("same", "other", "none")] == [
        ["trusted"],
        ["modified"],
        ["trusted"],
    ]
    do(trust_hooks, layout, cwd="other")
    assert trusts(layout, "other") == trusts(layout) == ["trusted"]


def test_trust_granted_in_codex_has_no_pins_until_it_is_granted_here(layout):
    do(trust_hooks, layout)
    layout.write({"home/hooks.json": hooks_json("sh a.sh", timeout=5), "p/a.sh": "edited"})
    layout.write(
        {"home/config.toml": f'[hooks.state."{KEY}"]\ntrusted_hash = "{layout.discover().listed[0].hash}"'}
    )
    assert [(hook.pins, hook.modified) for hook in layout.discover().handlers] == [((), False)]
    assert len(do(trust_hooks, layout)) == 1
    assert len(layout.discover().handlers[0].pins) == 1
    assert do(trust_hooks, layout) == []


@pytest.mark.parametrize(
    "content", ["", "{}", '{"version": 2, "hash": "", "scripts": {"a": "b"}}', "[" * 9999]
)
def test_a_damaged_record_fails_its_hook_and_trust_mends_it(layout, content):
    do(trust_hooks, layout)
    record(layout).write_text(content)
    assert [hook.modified for hook in layout.discover().handlers] == [True]
    do(trust_hooks, layout)
    assert trusts(layout) == ["trusted"]


def test_a_version_1_record_keeps_its_name_and_meaning(layout):
    """Users have these on disk."""
    assert (
        PinRecord("/h/config.toml", "k").path.stem
        == "092a60113c30cd05e54e2870321aba750c8e34c666554a49cbf3a658fd55862d"
    )
    do(trust_hooks, layout)
    assert record(layout).stat().st_mode & 0o777 == 0o600
    digest = "sha256:fcbcf165908dd18a9e49f7ff27810176db8e9f63b4352213741664245224f8aa"  # of `false`
    stored = {
        "version": 1,
        "hash": layout.discover().listed[0].hash,
        "scripts": {f"{layout.project}/a.sh": digest},
    }
    write_json(record(layout), stored)
    assert trusts(layout) == ["modified"]
    assert trusts(layout.write({"p/a.sh": "false"})) == ["trusted"]


def test_a_plugin_is_trusted_with_its_bundle(layout):
    layout.write({**MANIFEST, f"{PLUGIN}/hooks/hooks.json": hooks_json(), "home/config.toml": ENABLED})
    do(trust_hooks, layout, ["d@m:hooks/hooks.json:stop:0:0"])
    assert trusts(layout) == ["untrusted", "trusted"]
    assert trusts(layout.write({f"{PLUGIN}/new": ""})) == ["untrusted", "modified"]
    do(trust_hooks, layout)
    assert trusts(layout) == ["trusted", "trusted"]


@pytest.mark.parametrize(
    ("key", "problem"),
    [("stop:0:0", "fits several"), ("stop:9:0", "no hook here"), ("etc/hooks.json:stop:0:0", "is managed")],
)
def test_one_bad_key_changes_nothing(layout, key, problem):
    layout.write({"etc/hooks.json": hooks_json()})
    with pytest.raises(InputError, match=problem):
        do(trust_hooks, layout, ["home/hooks.json:stop:0:0", key])
    assert not layout.config.exists()
    assert not record(layout).exists()


def test_trust_of_a_hook_that_is_gone_can_be_revoked(layout):
    do(trust_hooks, layout)
    layout.write({"home/hooks.json": "{}"})
    do(revoke_hooks, layout, ["stop:0:0"])
    assert (layout.config.read_text().strip(), record(layout).exists()) == ("", False)


def test_all_leaves_an_untrusted_project_alone(layout):
    layout.write({"p/.codex/hooks.json": hooks_json()})
    do(trust_hooks, layout)
    layout.write({"home/config.toml": layout.config.read_text() + TRUSTED})
    assert trusts(layout) == ["trusted", "untrusted"]


@pytest.mark.parametrize(("answer", "trust"), [(b"y\n", "trusted"), (b"\n", "untrusted")])
def test_trust_shows_the_hook_and_asks(layout, answer, trust):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = [sys.executable, "-m", "turnflow", "hooks", "trust", "--all"]
    shown = subprocess.run(command, stdin=theirs, capture_output=True, text=True, timeout=60).stderr
    os.close(ours)
    os.close(theirs)
    assert shown.index("sh a.sh") < shown.index(f"{layout.project}/a.sh") < shown.index("[y/N]")
    assert trusts(layout) == [trust]


def test_the_commands_as_text_and_json(layout, capfd):
    def hooks(*words, status=0):
        assert main(["hooks", *words]) == status
        return capfd.readouterr().out

    layout.write(
        {"p/.codex/hooks.json": hooks_json("echo \x1b[2J", "SessionStart"), "home/config.toml": TRUSTED}
    )
    hooks("trust", "--all", status=2)
    hooks("trust", "--yes", status=2)
    assert "0 of 2 hooks will run" in hooks("list")
    shown = hooks("trust", "--all", "--yes")
    assert shown.count("no script could be pinned") == 1
    assert "\x1b" not in shown + hooks("list")
    first = json.loads(hooks("list", "--json"))["hooks"][0]
    assert first == layout.discover().listed[0].summary() | {"key": KEY.format(root=layout.root)}
    layout.write({"p/a.sh": "edited"})
    assert "Codex would still run it" in hooks("list")
    assert json.loads(hooks("list", "--json"))["hooks"][0]["codex_would_run"] is True
    assert json.loads(hooks("trust", "stop:0:0", "-y", "--json"))["trusted"][0]["pinned"] == [
        f"{layout.project}/a.sh"
    ]
    assert json.loads(hooks("disable", "stop:0:0", "--json"))["hooks"][0]["enabled"] is False
    assert "trusted, will run" in hooks("enable", "stop:0:0")
    assert len(json.loads(hooks("trust", "--revoke", "--all", "--json"))["revoked"]) == 2


def test_a_session_does_not_run_an_edited_script(layout, capfd):
    layout.write({"home/hooks.json": hooks_json("sh a.sh", "PreToolUse", onFailure="block")})
    do(trust_hooks, layout)
    layout.write({"p/a.sh": "touch ran"})
    scenario = write_json(layout.root / "scenario.json", one_turn(shell("true"), "done"))
    main(["run", "--json", str(scenario)])
    assert [run["status"] for run in json.loads(capfd.readouterr().out)["hook_runs"]] == ["blocked"]
    assert not (layout.project / "ran").exists()
