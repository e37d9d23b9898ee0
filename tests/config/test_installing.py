"""`hooks breaker`, `wrap` and `unwrap`: what they change, what they leave alone, and how they are undone."""

import errno
import json
import os
import subprocess
import sys
from io import StringIO
from itertools import permutations

import pytest

import turnflow
from tests.config.layout import ENABLED, MANIFEST, PLUGIN, TRUSTED, Layout, hooks_json
from tests.support import of_type, one_turn
from turnflow import InputError, events, install_breaker, remove_breaker, unwrap_hooks, wrap_hooks
from turnflow.cli import main
from turnflow.config import editing
from turnflow.config.breaker import is_breaker
from turnflow.config.hashes import declaration_hash
from turnflow.config.trust import disable_hooks, trust_hooks
from turnflow.config.wrapper import wrap_command
from turnflow.places import hook_run_folder, recorder_folder
from turnflow.sources.app_server.verdicts import handlers_in
from turnflow.testing import Harness, bash
from turnflow.testing.probe import search_for

BLOCKER = "echo 'not yet' >&2; exit 2"
HANDLER = '{"type": "command", "command": "echo \\u00e9\\/ \'a\'"}'
JSON_FORMS = [
    "{}",
    '{"hooks": {}}\n',
    '{"hooks":{"Stop":[],"SubagentStop":[ ]}}',
    '{"hooks": {"Stop": [{"hooks": [' + HANDLER + ", " + HANDLER + ']}, {"hooks": []}]}}',
    hooks_json(BLOCKER).replace("\n", "\r\n").replace("\n ", "\n\t"),
    hooks_json("a\nb", "PreToolUse", "Bash", timeout=5) + "\n\n",
]
TOML_FORMS = [
    "",
    'model = "m" # no line break',
    "\ufeff[[hooks.Stop]] # why\r\n[[hooks.Stop.hooks]]\r\ntype = 'command'\r\n"
    "command = '''a\r\nb''' # c\r\n[tui]\r\n",
    "[hooks]\nStop = [{ hooks = [{ type = 'command', command = 'a\\b' }] },  # why\n]\n",
    'hooks = { Stop = [{ hooks = [{ type = "command", command = "a" }] }] }\n',
    'hooks.Stop = [{ hooks = [{ type = "command", command = "a" }] }]\n',
    '[hooks.state."{root}/home/hooks.json:stop:0:0"]\nenabled = false # stale\ntrusted_hash = "x"\n',
]
CODEX_FORMS = [
    {},
    *({"home/hooks.json": text} for text in JSON_FORMS),
    *({"home/config.toml": text} for text in TOML_FORMS),
]


@pytest.fixture
def layout(tmp_path, monkeypatch):
    layout = Layout(tmp_path)
    monkeypatch.setenv("CODEX_HOME", str(layout.places["home"]))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(layout.places["home"]))
    monkeypatch.chdir(layout.project)
    return layout


def contents(layout):
    return {path: path.read_bytes() for path in layout.root.rglob("*") if path.is_file()}


def standings(layout, cwd="p"):
    """Of each hook but the breaker."""
    hooks = (
        hook for hook in layout.discover(cwd, host="codex").listed if not is_breaker(hook.definition.command)
    )
    return {hook.key: (hook.label, hook.trust, hook.host_trust, hook.enabled) for hook in hooks}


def breakers(layout, host="codex"):
    return [hook for hook in layout.discover(host=host).listed if is_breaker(hook.definition.command)]


def groups(*commands, event="Stop"):
    """Each item is the commands of one group."""
    entries = [{"hooks": [{"type": "command", "command": each} for each in group]} for group in commands]
    return json.dumps({"hooks": {event: entries}})


def edit_stop_groups(layout, change):
    file = layout.root / "home/hooks.json"
    data = json.loads(file.read_text())
    change(data["hooks"]["Stop"])
    file.write_text(json.dumps(data))


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


@pytest.mark.parametrize("files", CODEX_FORMS)
@pytest.mark.parametrize(("do", "undo"), [(install_breaker, remove_breaker), (wrap_hooks, unwrap_hooks)])
def test_done_once_and_undone_byte_for_byte(layout, files, do, undo):
    layout.write(files)
    trust_hooks(None)
    original, standing = contents(layout), standings(layout)
    do()
    done = contents(layout)
    assert standings(layout) == standing
    if do is wrap_hooks:
        assert all(hook.recorder == "own" for hook in layout.discover().listed)
    else:
        assert sorted(hook.definition.event for hook in breakers(layout) if hook.runs) == [
            "Stop",
            "SubagentStop",
        ]
    assert (do().changes, contents(layout)) == ([], done)
    undo()
    assert contents(layout) == original
    assert (undo().changes, contents(layout)) == ([], original)


@pytest.mark.parametrize("text", [None, "", '\ufeff{"env": {"A": "1"}, "n": 1.50}', *JSON_FORMS[2:5]])
def test_the_breaker_in_claude_codes_settings(layout, text):
    layout.write({} if text is None else {"home/settings.json": text})
    original = contents(layout)
    install_breaker(host="claude")
    install_breaker(3, 50, host="claude")
    found = breakers(layout, "claude")
    assert [hook.runs and "--max-blocks 3 --max-tokens 50" in hook.label for hook in found] == [True, True]
    assert not install_breaker(3, 50, host="claude").changes
    remove_breaker(host="claude")
    assert contents(layout) == original


@pytest.mark.parametrize("undoing", list(permutations([remove_breaker, unwrap_hooks])))
@pytest.mark.parametrize("doing", list(permutations([install_breaker, wrap_hooks])))
@pytest.mark.parametrize("files", [{"home/hooks.json": JSON_FORMS[3]}, {"home/config.toml": TOML_FORMS[2]}])
def test_the_two_changes_come_and_go_in_any_order(layout, files, doing, undoing):
    layout.write(files)
    trust_hooks(None)
    original = contents(layout)
    for step in doing:
        step()
    assert {hook.recorder for hook in layout.discover().listed} == {"own"}
    for step in undoing:
        assert {hook.trust for hook in layout.discover().listed} == {"trusted"}
        step()
    assert contents(layout) == original


def test_a_last_line_without_a_line_break_gets_its_spelling_back(layout):
    text = "[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = 'command'\ncommand = 'a'"
    original = contents(layout.write({"home/config.toml": text}))
    for step in (install_breaker, wrap_hooks, remove_breaker, unwrap_hooks):
        step()
    assert contents(layout) == original


def test_hooks_that_came_after_the_breaker_keep_their_trust_when_it_goes(layout):
    layout.write({"home/hooks.json": groups(["before"]), "p/a.sh": "true"})
    install_breaker()

    def add(stop):
        stop[1]["hooks"] += [{"type": "command", "command": each} for each in ("sh a.sh", "unapproved")]
        stop.append({"hooks": [{"type": "command", "command": "after"}]})

    edit_stop_groups(layout, add)
    trust_hooks(["stop:1:1", "stop:2:0"])
    before = standings(layout)
    remove_breaker()
    assert list(standings(layout).values()) == list(before.values())
    assert not breakers(layout)
    layout.write({"p/a.sh": "changed"})
    assert [hook.trust for hook in layout.discover().listed] == [
        "untrusted",
        "modified",
        "untrusted",
        "trusted",
    ]


def test_removal_leaves_an_empty_group_so_that_no_key_moves(layout):
    install_breaker()
    edit_stop_groups(layout, lambda stop: stop.append({"hooks": [{"type": "command", "command": "after"}]}))
    trust_hooks(None)
    before = standings(layout)
    remove_breaker()
    assert standings(layout) == before


def test_wrapping_changes_no_hooks_standing(layout):
    names = ["trusted", "untrusted", "modified", "disabled", "sh pinned.sh", "sh changed.sh", "once wrapped"]
    layout.write({"home/hooks.json": groups(names), "p/pinned.sh": "true", "p/changed.sh": "true"})
    trust_hooks([f"stop:0:{index}" for index in (0, 2, 3, 4, 5)])
    disable_hooks(["stop:0:3"])
    layout.write({"home/hooks.json": groups(names).replace("modified", "edited"), "p/changed.sh": "false"})
    last = layout.discover().listed[-1]
    stale = declaration_hash(last.declaration.with_command(wrap_command("once wrapped")))
    editing.edit_states(layout.config, {last.key: {"trusted_hash": stale}})
    before = standings(layout)
    expected = ["trusted", "untrusted", "modified", "trusted", "trusted", "modified", "modified"]
    assert [standing[1] for standing in before.values()] == expected
    for step in (wrap_hooks, unwrap_hooks):
        assert len(step().changed) == len(names)
        assert standings(layout) == before


def test_what_is_trusted_or_edited_while_wrapped_outlasts_unwrapping(layout):
    layout.write({"home/hooks.json": groups(["sh a.sh"]), "p/a.sh": "true"})
    wrap_hooks()
    edit_stop_groups(layout, lambda stop: stop.append({"hooks": [{"type": "command", "command": "new"}]}))
    trust_hooks(None)
    unwrap_hooks()
    assert (layout.root / "home/hooks.json").read_text() == groups(["sh a.sh"], ["new"])
    layout.write({"p/a.sh": "changed"})
    assert [(hook.host_trust, hook.trust) for hook in layout.discover().listed] == [
        ("trusted", "modified"),
        ("trusted", "trusted"),
    ]


def test_hooks_that_cannot_be_wrapped_are_listed_and_left(layout):
    mcp = {"hooks": {"Stop": [{"hooks": [{"type": "mcp_tool", "server": "s", "tool": "t"}]}]}}
    layout.write(
        {
            **MANIFEST,
            f"{PLUGIN}/hooks/hooks.json": hooks_json("of a plugin"),
            "etc/hooks.json": hooks_json("managed"),
            "home/hooks.json": json.dumps(mcp),
            "home/config.toml": ENABLED,
            "p/.codex/hooks.json": hooks_json("of an untrusted project"),
        }
    )
    original = contents(layout)
    done = wrap_hooks(**layout.places)
    assert [hook.obstacle for hook in done.left] == ["managed", "mcp_tool", "not-loaded", "plugin"]
    named = wrap_hooks(
        [layout.root / "etc/hooks.json", layout.root / PLUGIN / "hooks/hooks.json"], **layout.places
    )
    assert [hook.obstacle for hook in named.left] == ["managed", "plugin"]
    assert contents(layout) == original


def test_a_file_that_git_tracks_is_changed_only_when_named(layout):
    layout.write({"p/.codex/hooks.json": hooks_json("shared"), "home/config.toml": TRUSTED})
    layout.write(
        {"p/dotfiles.json": hooks_json("mine"), "home/hooks.json": {"link": "{root}/p/dotfiles.json"}}
    )
    git(layout.project, "init")
    git(layout.project, "add", ".")
    trust_hooks(None)
    original, before = contents(layout), standings(layout)
    assert [hook.obstacle for hook in wrap_hooks().left] == ["tracked", "tracked"]
    assert contents(layout) == original
    names = [".codex/hooks.json", "dotfiles.json"]
    assert len(wrap_hooks(names).changed) == 2
    assert (standings(layout), (layout.root / "home/hooks.json").is_symlink()) == (before, True)
    assert [hook.obstacle for hook in unwrap_hooks().left] == ["tracked", "tracked"]
    unwrap_hooks(names)
    assert contents(layout) == original


def test_nor_is_a_tracked_config_changed_for_the_sake_of_trust(layout):
    layout.write({"home/hooks.json": groups(["trusted", "untrusted"])})
    trust_hooks(["stop:0:0"])
    git(layout.config.parent, "init")
    git(layout.config.parent, "add", "config.toml")
    config = layout.config.read_bytes()
    assert [hook.obstacle for hook in wrap_hooks().left] == ["trust-tracked"]
    assert layout.config.read_bytes() == config
    assert not wrap_hooks(["../home/hooks.json", "../home/config.toml"]).left


def test_unwrap_names_the_files_of_other_projects(layout):
    layout.write({"p/.codex/hooks.json": hooks_json(), "home/config.toml": TRUSTED, "q": None})
    wrap_hooks()
    assert unwrap_hooks(cwd=layout.root / "q").elsewhere == [layout.project / ".codex/hooks.json"]


@pytest.mark.parametrize("action", [install_breaker, wrap_hooks])
def test_nothing_is_half_done(layout, monkeypatch, action):
    layout.write({"home/hooks.json": hooks_json()})
    trust_hooks(None)
    original, replace_file = contents(layout), editing.replace_file

    def full_disk(path, content):
        if path == layout.config:
            raise OSError("the disk is full")
        replace_file(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(editing, "replace_file", full_disk)
        with pytest.raises(OSError, match="full"):
            action()
    assert contents(layout) == original
    with pytest.raises(InputError, match="has changed meanwhile"):
        action(review=lambda _: layout.write({"home/hooks.json": hooks_json("newer")}))
    assert contents(layout) == {**original, layout.root / "home/hooks.json": hooks_json("newer").encode()}


@pytest.mark.parametrize(
    ("name", "text", "host"),
    [
        ("hooks.json", '{"hooks": {', "codex"),
        ("hooks.json", '{"hooks": {"Stop": {}}}', "codex"),
        ("config.toml", "[hooks", "codex"),
        ("settings.json", "{,}", "claude"),
        ("settings.json", "[]", "claude"),
        ("settings.json", '{"hooks": null}', "claude"),
        ("hooks.json", "[]", "codex"),
        ("hooks.json", '{"hooks": null}', "codex"),
        ("config.toml", "hooks.state = 1", "codex"),
        ("settings.json", '{"hooks": []}', "claude"),
        ("settings.json", '{"hooks": {"Stop": "x"}}', "claude"),
    ],
)
def test_a_broken_config_is_named_and_left(layout, name, text, host):
    original = contents(layout.write({f"home/{name}": text}))
    with pytest.raises(InputError, match=f"{name}:1"):
        install_breaker(host=host)
    assert contents(layout) == original


@pytest.mark.parametrize("is_named", [False, True])
def test_a_linked_home_is_spelled_in_trust_keys_as_codex_spells_it(layout, monkeypatch, is_named):
    layout.write({"home/hooks.json": hooks_json(), "p/.codex": {"link": "{root}/home"}})
    monkeypatch.setenv("HOME", str(layout.project))
    monkeypatch.setenv("CODEX_HOME", str(layout.project / ".codex") if is_named else "")
    trust_hooks(None)
    install_breaker()
    wrap_hooks()
    folder = layout.root / ("home" if is_named else "p/.codex")
    keys = {f"{folder}/hooks.json:{place}" for place in ("stop:0:0", "stop:1:0", "subagent_stop:0:0")}
    assert editing.Draft().states(layout.config).keys() == keys
    assert [hook.trust for hook in turnflow.discover().listed] == ["trusted"] * 3


@pytest.mark.parametrize("action", [install_breaker, wrap_hooks, lambda: trust_hooks(None)])
def test_a_path_that_no_config_can_hold_is_refused(layout, monkeypatch, action):
    original = contents(layout.write({"\udcff/hooks.json": hooks_json()}))
    for variable in ("CODEX_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(layout.root / "\udcff"))
    with pytest.raises(InputError, match="not UTF-8"):
        action()
    assert contents(layout) == original


def test_a_full_disk_is_told_with_the_files_name(layout, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    original = contents(layout.write({"home/hooks.json": hooks_json()}))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space .*config\.toml"):
        editing.edit_states(layout.config, {"key": {"enabled": False}})
    assert contents(layout) == original


@pytest.mark.parametrize("limits", [(0,), (True,), (1, 0), (1, 2.5)])
def test_a_limit_is_a_positive_whole_number(layout, limits):
    with pytest.raises(InputError, match="whole number above 0"):
        install_breaker(*limits)


@pytest.mark.parametrize("action", ["breaker", "wrap"])
def test_the_command_shows_the_change_and_then_asks(layout, monkeypatch, capfd, action):
    def answer(text, *, is_terminal=True):
        stdin = StringIO(text)
        stdin.isatty = lambda: is_terminal
        monkeypatch.setattr(sys, "stdin", stdin)
        return main(["hooks", action]), contents(layout) != original

    original = contents(layout.write({"home/hooks.json": hooks_json("echo \x9b2J")}))
    assert answer("y\n", is_terminal=False) == answer("\n") == (2, False)
    shown = capfd.readouterr().err
    assert shown.index("home/hooks.json") < shown.index('"command": ') < shown.index("[y/N]")
    assert "\x9b" not in shown
    assert answer("y\n") == answer("", is_terminal=False) == (0, True)
    assert "Nothing to change" in capfd.readouterr().out


def test_wrapping_again_says_that_it_brought_the_recorder_back(layout, capfd):
    layout.write({"home/hooks.json": hooks_json()})
    wrap_hooks()
    (launcher := recorder_folder() / "turnflow-record.sh").unlink()
    assert (main(["hooks", "wrap"]), launcher.exists()) == (0, True)
    assert capfd.readouterr().out.startswith("Renewed the recorder of 1 wrapped hook.")


def test_the_commands_as_json(layout, capfd):
    def hooks(*words):
        assert main(["hooks", *words, "--yes", "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    layout.write({"home/hooks.json": hooks_json("mine"), "home/config.toml": "features.hooks = false"})
    installed = hooks("breaker", "--max-tokens", "9")
    assert (installed["max_blocks"], installed["max_tokens"]) == (25, 9)
    assert "features.hooks" in installed["switched_off"]
    assert not hooks("breaker", "--remove")["installed"]
    assert [hook["reason"] for hook in hooks("wrap")["left"]] == ["not-loaded"]
    assert [hook["handler"] for hook in hooks("wrap", "../home/hooks.json")["wrapped"]] == ["mine"]
    assert [hook["handler"] for hook in hooks("unwrap")["unwrapped"]] == ["mine"]
    assert main(["hooks", "wrap", "--host", "claude"]) == main(["hooks", "wrap", "missing.json"]) == 2


@pytest.mark.parametrize(("limits", "cause"), [((2,), "back 2 times"), ((25, 4500), "spent 5,000 tokens")])
@pytest.mark.parametrize(("host", "file"), [("codex", "hooks.json"), ("claude", "settings.json")])
def test_the_breaker_ends_an_endless_loop(layout, host, file, limits, cause):
    layout.write({f"home/{file}": groups([BLOCKER])})
    trust_hooks(None)
    install_breaker(*limits, host=host)
    tool, args = ("Bash", {"command": "ls"}) if host == "claude" else ("exec_command", {"cmd": "ls"})
    replies = [{"say": "done", "tokens": 1000}, {"call": tool, "args": args, "tokens": 1000}] * 9
    played = turnflow.run(one_turn(*replies), host=host)
    assert [ending.reason for ending in of_type(played.records, events.TurnCompleted)] == ["hook_stopped"]
    assert cause in played.log.read_text()
    assert turnflow.why(played.log).turns[0].model_steps == 5


@pytest.mark.parametrize("fault", ["stdin", "state", "program"])
def test_a_breaker_that_fails_neither_blocks_nor_stops(layout, monkeypatch, fault):
    program = install_breaker(1).program
    command = breakers(layout)[0].definition.command
    if fault == "program":
        program.unlink()
    elif fault == "state":
        monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    stdin = "{" if fault == "stdin" else '{"session_id": "s", "stop_hook_active": true}'
    done = subprocess.run(["sh", "-c", command], input=stdin, capture_output=True, text=True)
    assert (done.returncode, done.stdout, "breaker" in done.stderr) == (1, "", True)


def test_what_turnflow_runs_is_the_hook_itself(layout, tmp_path_factory):
    file = layout.write({"home/hooks.json": hooks_json(BLOCKER, "PreToolUse")}).root / "home/hooks.json"
    trust_hooks(None)
    handlers = layout.discover().handlers
    wrap_hooks()
    assert layout.discover().handlers == handlers
    harness = Harness(tmp_path_factory.mktemp("harness"), layout.project)
    assert harness.turn(bash("ls"), hooks=file).blocked
    harness.close()
    assert list(hook_run_folder().iterdir()) == []


def test_a_probe_leaves_the_breaker_out(layout):
    install_breaker(host="claude")
    with pytest.raises(InputError, match="nothing to probe"):
        search_for(None, "claude")
    layout.write({"home/hooks.json": hooks_json(BLOCKER)})
    trust_hooks(None)
    install_breaker(host="codex")
    for host in ("codex", "both"):
        assert [handler.command for handler in search_for(None, host).handlers] == [BLOCKER]
    assert "would hide a loop" in search_for(None, "codex").report.notes[0].message


def test_record_names_a_wrapped_hook_as_it_was_written():
    listed = {"eventName": "stop", "matcher": None, "timeoutSec": 1, "source": "user", "enabled": True}
    [handler] = handlers_in(
        [{**listed, "displayOrder": 0, "sourcePath": "/h", "command": wrap_command("mine")}]
    )
    assert handler.command == "mine"
