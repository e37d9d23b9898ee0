"""Plants markers in every string, key and free number of every format, and looks for them in the copy."""

import io
import random
import re
from itertools import groupby
from typing import Any, Literal

import attrs
import orjson
import pytest

from tests.record import streams
from tests.support import ROOT
from turnflow import InputError, events, redact
from turnflow.analysis.redact.excerpt import Excerpt
from turnflow.analysis.redact.logs import _EventRedactor, redacted_log
from turnflow.analysis.redact.placeholders import Placeholders
from turnflow.analysis.redact.rows import redacted_lines
from turnflow.analysis.redact.shapes import ShapedPlaceholders
from turnflow.analysis.redact.values import ValueRedactor
from turnflow.log.blocks import read_blocks
from turnflow.log.codec import from_fields, to_fields
from turnflow.log.reader import read_log

NUMBER = 4111111111111
MARKERS = ("Secret", "secret", " secret ", "/secret/", "_secret_", "\nsecret: ", "秘密", f" {NUMBER} ")
LEAK = re.compile(f"ecret|秘|密|{NUMBER}".encode())
RECORDED = ROOT / "rollouts/recorded"
FOREIGN = sorted(
    path
    for path in (*RECORDED.rglob("*.json*"), *(ROOT / "tests/why/recordings").glob("*.jsonl"))
    if path.name.startswith("stream") or (path.suffix in (".jsonl", ".zst") and path.stem != "hook-stdin")
)
GENERATIONS = {
    name: list(paths)
    for name, paths in groupby(FOREIGN, lambda path: path.relative_to(ROOT).parts[2].partition("-0")[0])
}
LOGS = sorted(ROOT.glob("rollouts/examples/*/log.jsonl"))
BOTH_PLACEHOLDERS = pytest.mark.parametrize("placeholders", [Placeholders, ShapedPlaceholders])


def marked(text, chance):
    """Mostly beside a word, where a frame may well survive it."""
    places = [0, len(text), *(found.start() for found in re.finditer(r"\b", text[:300]))]
    place = chance.choice(places) if chance.random() < 0.8 else chance.randrange(len(text) + 1)
    return text[:place] + chance.choice(MARKERS) + text[place:]


def planted(value, chance, share):
    """Each key gains a marked twin. Of the strings, `share` are marked."""
    if isinstance(value, dict):
        twins = {marked(key, chance): [marked(key, chance), NUMBER, {"type": "secret"}] for key in value}
        return {key: planted(item, chance, share) for key, item in value.items()} | twins
    if isinstance(value, list):
        return [planted(item, chance, share) for item in value]
    return marked(value, chance) if isinstance(value, str) and chance.random() < share else value


def rows_of(path):
    with path.open("rb") as file:
        lines = [line for block in read_blocks(file, or_array=True) for line in block]
    return [orjson.loads(line) for line in lines[:150] if line.rstrip().endswith(b"}")]


@BOTH_PLACEHOLDERS
@pytest.mark.parametrize("share", [1, 0.5])
def test_no_marker_in_a_row_survives(placeholders, share):
    """With half of the strings unmarked, many records keep the type that decides how they are treated."""
    chance = random.Random(share)
    for paths in GENERATIONS.values():
        for path in chance.sample(paths, min(len(paths), 6)):
            lines = [orjson.dumps(planted(row, chance, share)) for row in rows_of(path)]
            copy = b"".join(redacted_lines(lines, ValueRedactor(placeholders(), ()), Excerpt()))
            assert copy.count(b"\n") == len(lines) > 0
            assert not LEAK.search(copy), path


def test_fields_of_a_later_version_are_hidden_and_change_nothing(tmp_path):
    chance = random.Random(1)
    for paths in GENERATIONS.values():
        original, copy = tmp_path / "session.jsonl", io.BytesIO()
        rows = rows_of(chance.choice(paths))
        original.write_bytes(b"".join(orjson.dumps(planted(row, chance, 0)) + b"\n" for row in rows))
        assert redact(original, copy).turns and not LEAK.search(copy.getvalue())


def marked_event(event, chance):
    """Every field that can hold a marker gets one."""
    name = type(event).__name__

    def paths(value, path):
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from paths(item, (*path, key))
        yield path

    for *parents, last in filter(None, list(paths(to_fields(event), ()))):
        holder = fields = orjson.loads(orjson.dumps(to_fields(event)))
        fields.pop("key_order", None)
        try:
            for key in parents:
                holder = holder[key]
            holder[last] = planted(holder[last], chance, 1)
            event = from_fields(name, fields)
        except (KeyError, ValueError):
            continue  # Its type allows only certain words or keys.
    return event


@BOTH_PLACEHOLDERS
def test_no_marker_in_a_log_or_a_recording_survives(placeholders, tmp_path):
    chance = random.Random(2)
    for name in chance.sample(streams.NAMES, 8):
        streams.play(streams.load(name), tmp_path)
    recordings = sorted(tmp_path.rglob("*.jsonl"))
    assert len(recordings) >= 8
    for path in (*LOGS, *recordings):
        with read_log(path) as log:
            batches = [
                [attrs.evolve(each, event=marked_event(each.event, chance), time="secret") for each in batch]
                for batch in list(log.batches())[:25]
            ]
        assert "ecret" in repr([each.event for batch in batches for each in batch])
        copy = b"".join(redacted_log(batches, ValueRedactor(placeholders(), ()), Excerpt()))
        assert not LEAK.search(copy), path


def test_a_new_field_of_an_event_is_judged_by_its_type():
    @attrs.frozen(kw_only=True)
    class Later(events.Event):
        mode: Literal["secret"] | None
        note: str
        either: tuple[Literal["kept"] | str, ...]
        free: dict[str, Any]
        count: int

    later = Later(mode="secret", note="secret", either=("kept", "secret"), free={"secret": NUMBER}, count=7)
    copy = _EventRedactor(ValueRedactor(Placeholders(), ())).redact(later)
    assert (copy.mode, copy.either[0], copy.count) == ("secret", "kept", 7)
    assert not LEAK.search(repr((copy.note, copy.either, copy.free)).encode())


FRAMED = [
    '<hook_prompt hook_run_id="stop:0:/{0}/hooks.json">{0} &amp; {0}</hook_prompt>',
    "Command: {0}\n{0}\nChunk ID: {0}\nWall time: {0}\nProcess exited with code 1\nOutput:\n{0}",
    "Command blocked by PreToolUse hook: {0}. Command: {0}",
    'exec_command failed for `{0}`: CreateProcess {{ message: "Rejected(\\"{0}\\")" }}',
    "PreToolUse:mcp__{0}__{0} hook error: [{0}]: {0}",
    "Permission to use {0} with command {0} has been denied",
    'Another Claude session {0}\n<teammate-message {0}="{0}">{0}',
    '<system-reminder>{0} hook blocking error from command "{0}:{0}": {0}</system-reminder>',
    "<{0}_{0}>{0}",
    "Automation: {0}\nAutomation ID: {0}",
    "/{0}/python3{0}: can't open file '{0}'",
    'Traceback (most recent call last):\n  File "{0}", line 1\n    {0}\n{0}Error: {0}',
    "cd {0} && apply_patch <<'{0}'\n*** Begin Patch\n{0}\n{0}\n",
    "aborted by user {0}",
    "[Request interrupted by user {0}]",
    '{{"output":"{0}","{0}":{{"exit_code":4111111111111}}}}',
    "<task-id>{0}</task-id> agentId: {0} {0}9 took 3s",
    "mcp__{0}__{0}",
    "exec-{0}",
]


@BOTH_PLACEHOLDERS
@pytest.mark.parametrize("frame", FRAMED)
def test_what_a_frame_lets_pass_is_hidden(frame, placeholders):
    text = frame.format("secret")
    copy = ValueRedactor(placeholders(), ()).text(text)
    assert not LEAK.search(copy.encode()) and len(copy) == len(text)


def test_a_script_keeps_only_its_calls():
    script = (
        "// secret\nconst secretName = `secret ${secret}`; /secret/.test(4111111111111);\n"
        "await tools.mcp__secret__secret({secret: ['secret', 4111111111111], 'a secret': 1});\n"
        "await tools['secret-tool'](secretName); await tools.exec_command({cmd: 'secret'});"
    )
    copy = ValueRedactor(Placeholders(), ()).script(script)
    assert not LEAK.search(copy.encode()) and len(copy) == len(script)
    assert re.search(r'tools\.mcp__\w{6}__\w{6}\(\{.*\(_\);tools\.exec_command\(\{cmd:"\w{6}"\}\)', copy)


def test_damaged_lines_are_hidden_too(tmp_path):
    lines = (RECORDED / "claude-stream-2.1.358/tools/stream.jsonl").read_bytes().splitlines(keepends=True)
    damaged = tmp_path / "damaged.jsonl"
    damaged.write_bytes(
        b"".join([*lines[:2], b'{"secret": "cut\n', b'["secret"]\n', b"secret\n", *lines[2:]])
    )
    copy = io.BytesIO()
    assert redact(damaged, copy).problem_count == 3 and not LEAK.search(copy.getvalue())
    damaged.write_bytes(b"secret\n")
    with pytest.raises(InputError, match="not a session file"):
        redact(damaged, copy)
