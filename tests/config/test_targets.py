"""Files and folders as arguments, and the layout from which a plugin's checkout runs."""

import json
import os
from contextlib import closing

import pytest

from tests.support import write_hooks, write_json
from turnflow import InputError, diagnose
from turnflow.cli import main
from turnflow.config.targets import find_targets
from turnflow.runtime.scratch import Venue

HOSTS = ["codex", "claude"]


def plugin(root, host, command="true", **manifest):
    write_json(root / f".{host}-plugin/plugin.json", {"name": "notes", **manifest})
    write_hooks(root / "hooks/hooks.json", Stop=command)
    return root


def commands(targets):
    return [(target.host, [hook.command for hook in target.load().handlers]) for target in targets]


def test_a_folder_stands_for_each_hosts_hooks_and_for_its_plugins(tmp_path):
    write_hooks(tmp_path / ".codex/hooks.json", Stop="a")
    write_hooks(tmp_path / ".claude/settings.json", Stop="b")
    write_hooks(tmp_path / ".claude/settings.local.json", Stop="c")
    plugin(tmp_path / "plugins/one", "claude", "d")
    plugin(tmp_path / "plugins/two", "codex", "e")
    write_json(tmp_path / "plugins/no-hooks/.claude-plugin/plugin.json", {"name": "skills"})
    for others in ("node_modules/x", "tests/broken", ".hidden"):
        plugin(tmp_path / others, "codex")
    assert commands(find_targets([tmp_path])) == [
        ("codex", ["a"]),
        ("claude", ["b", "c"]),
        ("claude", ["d"]),
        ("codex", ["e"]),
    ]
    assert commands(find_targets([tmp_path], "codex")) == [("codex", [each]) for each in "ade"]
    assert commands(find_targets([tmp_path / ".claude"])) == [("claude", ["b", "c"])]
    assert {target.cwd for target in find_targets([".codex", ".claude/settings.json"], cwd=tmp_path)} == {
        tmp_path
    }


@pytest.mark.parametrize("host", HOSTS)
def test_hooks_that_are_named_in_several_ways_load_once(tmp_path, host):
    plugin(tmp_path, host)
    paths = [".", "hooks", "hooks/hooks.json", f".{host}-plugin/plugin.json"]
    assert commands(find_targets(paths, host, tmp_path)) == [(host, ["true"])]


def test_a_plugin_for_both_hosts_is_loaded_by_each(tmp_path):
    plugin(plugin(tmp_path, "codex"), "claude")
    assert [target.host for target in find_targets(cwd=tmp_path)] == HOSTS


@pytest.mark.parametrize(("written_for", "host"), [HOSTS, HOSTS[::-1]])
def test_the_other_host_reads_a_plugins_hooks_and_not_its_manifest(tmp_path, written_for, host):
    plugin(tmp_path, written_for)
    assert commands(find_targets(".", host, tmp_path)) == [(host, ["true"])]
    assert diagnose(tmp_path, host="both").findings == ()


@pytest.mark.parametrize(("path", "said"), [("gone.json", "no such file"), (".", "it has no hooks")])
def test_a_path_without_hooks_is_refused(tmp_path, path, said):
    with pytest.raises(InputError, match=said):
        find_targets([path], cwd=tmp_path)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    ("manifest", "folders"),
    [({"version": "1.2.0"}, ["notes", "1.2.0"]), ({"name": "../..", "version": ".."}, ["checkout", "local"])],
)
def test_a_checkout_runs_from_where_the_host_installs_it(tmp_path, scratch_home, host, manifest, folders):
    root = plugin(tmp_path / "checkout", host, **manifest)
    (tmp_path / "shared.sh").write_text("shared")
    (root / "linked.sh").symlink_to("../shared.sh")
    hooks = find_targets([root], cwd=tmp_path)[0].load()
    with closing(Venue(tmp_path, hooks, in_place=False)) as venue, venue.lend() as workspace:
        [started] = workspace.prepared(hooks).started_as.values()
        assert started.plugin_root.startswith(f"{workspace.env['HOME']}/.{host}/plugins/cache/")
        assert started.plugin_root.split("/")[-2:] == folders
        assert os.path.isfile(f"{started.plugin_root}/hooks/hooks.json")
        assert os.path.samefile(f"{started.plugin_root}/linked.sh", workspace.cwd / "shared.sh")
    assert not (scratch_home / f".{host}").exists()


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("paths", [[], [".."]])
def test_a_checkouts_hooks_are_listed_and_no_trust_is_claimed(tmp_path, monkeypatch, capfd, host, paths):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/HEAD").touch()
    monkeypatch.chdir(plugin(tmp_path, host) / "hooks")
    assert main(["hooks", "list", *paths, "--json"]) == 0
    [hook] = json.loads(capfd.readouterr().out)["hooks"]
    assert (hook["handler"], hook["host"], hook["trust"]) == ("true", host, None)
    main(["hooks", "list", *paths])
    assert "Stop: declared" in (shown := capfd.readouterr().out) and "will run" not in shown
