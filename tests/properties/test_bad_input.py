"""Whatever they are given, the readers, the output parser and the config loader raise only our own errors."""

import json
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.properties.damage import changed, changes, places
from tests.properties.seeded import SEEDED
from turnflow.analysis.replay import Replay
from turnflow.analysis.why import why
from turnflow.config.discovery import discover, load_hooks
from turnflow.errors import TurnflowError
from turnflow.hooks.handler import Handler
from turnflow.hosts.codex.answers import interpret
from turnflow.hosts.codex.events import EVENTS
from turnflow.lifecycle import events as e
from turnflow.log.codec import as_logged
from turnflow.render.timeline import Timeline
from turnflow.testing.answers import OUTPUTS
from turnflow.testing.strategies import texts

ROLLOUTS = Path(__file__).parents[2] / "rollouts"
SMALL_FILE_BYTES = 60_000


@cache
def small_files(pattern):
    paths = [path for path in sorted(ROLLOUTS.glob(pattern)) if path.stat().st_size < SMALL_FILE_BYTES]
    assert paths
    return paths


def damaged_lines(path, edits):
    lines = path.read_bytes().splitlines(keepends=True)
    for place, edit, other, wanted in edits:
        at = place % len(lines)
        if edit == "change":
            with suppress(ValueError):
                lines[at] = json.dumps(changed(json.loads(lines[at]), wanted)).encode() + b"\n"
        elif edit == "cut":
            lines[at] = lines[at][: other % (len(lines[at]) + 1)]
        elif edit == "repeat":
            lines.insert(other % len(lines), lines[at])
        else:
            lines[at] = b"" if edit == "drop" else other.to_bytes(3) + lines[at]
    return b"".join(lines)


def read_in_every_way(path):
    with suppress(TurnflowError):
        replay = Replay(path)
        "".join(Timeline().lines(replay)).encode()
        assert replay.ok or replay.program == "turnflow"
    with suppress(TurnflowError):
        json.dumps(why(path).to_json())


line_edits = st.lists(
    st.tuples(places, st.sampled_from(["change"] * 4 + ["cut", "repeat", "drop", "noise"]), places, changes),
    min_size=1,
    max_size=6,
)


@pytest.mark.parametrize(
    "pattern", ["recorded/codex-*/*/*.jsonl", "recorded/claude-*/**/*.jsonl", "*/*/log.jsonl"]
)
@settings(SEEDED, max_examples=100)
@given(which=places, edits=line_edits)
def test_a_damaged_session_file_is_read_or_refused(pattern, which, edits):
    paths = small_files(pattern)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "session.jsonl")
        path.write_bytes(damaged_lines(paths[which % len(paths)], edits))
        read_in_every_way(path)


@settings(SEEDED, max_examples=400)
@given(
    st.sampled_from(list(EVENTS)),
    st.sampled_from([{}, {"is_async": True}, {"fails_closed": True}]),
    st.lists(st.sampled_from(list(OUTPUTS)), min_size=1, max_size=2),
    texts(),
    st.just([]) | changes,
)
def test_any_hook_output_has_a_verdict_that_a_log_can_hold(event, traits, names, text, wanted):
    outputs = [OUTPUTS[name](event, text) for name in names]
    exit_code, stdout, stderr = outputs[0]
    with suppress(ValueError, TypeError):
        merged = {key: value for output in outputs for key, value in dict(json.loads(output.stdout)).items()}
        stdout = json.dumps(changed(merged, wanted))

    verdict = interpret(Handler(id="hook", event=event, command="hook", **traits), exit_code, stdout, stderr)

    completed = e.HookCompleted(run=1, hook="hook", event=event, verdict=verdict)
    assert as_logged(completed) == completed
    assert verdict.status != "blocked" or verdict.reason
    assert verdict.status != "failed" or (verdict.fault and not verdict.context and verdict.rewrite is None)


COMMAND = {"type": "command", "command": "./guard.sh", "timeout": 5, "async": False, "onFailure": "block"}
MCP = {"type": "mcp_tool", "server": "notes", "tool": "add", "input": {"text": "${prompt}", "n": [1.5]}}
HOOKS = {
    "PreToolUse": [{"matcher": "^Bash$", "hooks": [COMMAND | {"additionalContextLimit": 9}, MCP]}],
    "SessionEnd": [{"hooks": [COMMAND | {"statusMessage": "bye", "commandWindows": "guard.cmd"}]}],
}
PLUGIN = "home/plugins/cache/market/kit/local"


def sound_config(root):
    state = {f"{root}/home/hooks.json:pre_tool_use:0:0": {"enabled": True, "trusted_hash": "sha256:0"}}
    state["kit@market:hooks/more.json:pre_tool_use:0:0"] = {"trusted_hash": "0", "trusted_content_hash": "0"}
    return {
        "home/hooks.json": {"description": "mine", "hooks": HOOKS},
        "home/config.toml": {
            "features": {"hooks": True, "plugins": True},
            "project_root_markers": [".git"],
            "projects": {f"{root}/project": {"trust_level": "trusted"}},
            "plugins": {"kit@market": {"enabled": True}},
            "mcp_servers": {"notes": {"command": "notes", "args": ["-v"], "env": {"A": "b"}, "cwd": "."}},
            "hooks": {"state": state},
        },
        "project/.codex/config.toml": {"hooks": HOOKS},
        "system/requirements.toml": {"allow_managed_hooks_only": False, "hooks": {"managed_dir": "/managed"}},
        f"{PLUGIN}/.codex-plugin/plugin.json": {"name": "kit", "hooks": ["./hooks/more.json"]},
        f"{PLUGIN}/hooks/more.json": {"hooks": HOOKS},
    }


def load_damaged_config(root, which, wanted, cut):
    documents = sound_config(root)
    victim = list(documents)[which % len(documents)]
    for name, document in documents.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        document = changed(document, wanted) if name == victim else document
        try:
            data = (tomlkit.dumps(document) if path.suffix == ".toml" else json.dumps(document)).encode()
        except (TypeError, ValueError):  # TOML has no null
            data = json.dumps(document).encode()
        path.write_bytes(data[: cut % (len(data) + 1)] if name == victim and cut else data)
    with suppress(TurnflowError):
        load_hooks(root / victim, cwd=root / "project", home=root / "home")
    return discover(root / "project", home=root / "home", system=root / "system")


def test_the_config_that_gets_damaged_is_sound_at_first(tmp_path):
    hooks = load_damaged_config(tmp_path.resolve(), 0, [], 0)

    assert {hook.definition.source for hook in hooks.listed} == {"user", "project", "plugin"}


@settings(SEEDED, max_examples=150)
@given(places, changes, st.sampled_from([0, 0, 0, 7, 60, 150, 301]))
def test_a_damaged_config_is_loaded_or_refused(which, wanted, cut):
    with tempfile.TemporaryDirectory() as folder, suppress(TurnflowError):
        hooks = load_damaged_config(Path(folder).resolve(), which, wanted, cut)
        opening = e.SessionOpened(session_id="s", handlers=hooks.handlers, withheld=hooks.withheld)
        assert len(as_logged(opening).handlers) + len(hooks.withheld) == len(hooks.listed)
