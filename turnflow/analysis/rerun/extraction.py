"""Makes a scenario of a session file."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import attrs
import orjson

from turnflow.analysis.rerun.recording import Origin, RecordedScenario
from turnflow.analysis.rerun.saving import TurnSaver
from turnflow.errors import InputError
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import Agent
from turnflow.places import open_private, path_text
from turnflow.runtime.player import PathLike
from turnflow.runtime.scenario_files import MAX_SIZE
from turnflow.sources import open_session
from turnflow.sources.kinds import SourceKind
from turnflow.sources.recorded import Lack, RecordedTurn, recorded_turns

_LACKS: Mapping[Lack | str, str] = {
    "start": "what started the turn",
    "lines": "lines that are damaged or out of order",
    "prompt": "the text of a prompt",
    "usage": "the tokens of a step",
    "cause": "why the model was asked again",
    "arguments": "the arguments of a call",
    "result": "the result of a call",
    "inner_call": "whether a script made a call that its text holds",
    "summary": "the summary of a compaction",
    "hook": "which hook gave an answer",
    "run": "the call that a recorded run of a hook was about",
    "room": "a part of one step, which is too large to keep",
    "end": "the end of the turn",
    "limit": "the host's limit on steps or spending, which ended the turn",
    "subagent": "the work of a subagent; only its call and its result are here",
}
_WIDTH = 118
_LEADING_KEYS = ("turn", "prompt", "started_by", "repeat", "say", "calls")


def extract(
    path: PathLike, output: PathLike | None = None, *, turn: int | None = None, cache: bool = True
) -> RecordedScenario:
    """The scenario of a session, or of one turn as `why` numbers them. `output` is a new file for it."""
    if output is not None and os.path.lexists(output):
        raise InputError(f"{output}: it exists already, and extract replaces no file. Choose another name.")
    recording = _recording_of(path, turn, cache=cache)
    if output is not None:
        data = as_json(recording)
        if len(data) > MAX_SIZE:
            raise InputError(f"{path}: its scenario would pass {MAX_SIZE // 2**20} MiB. Choose one --turn.")
        with open(output, "xb", opener=open_private) as file:
            file.write(data)
    return recording


def as_json(recording: RecordedScenario) -> bytes:
    return "".join((*_pieces(_plain(recording), "", 0), "\n")).encode()


def _recording_of(path: PathLike, wanted: int | None, *, cache: bool) -> RecordedScenario:
    turns, saver, last_number, has_kept_runs = [], None, 0, True
    lacks: dict[str, list[tuple[int, int]]] = {}
    longest_loop, cap, opening = 0, None, e.SessionOpened(session_id="")
    with (
        open_session(path, detail=True, hook_runs=True) as session,
        closing(recorded_turns(session, start=wanted or 0, cache=cache)) as found,
    ):
        for turn in found:
            last_number = turn.number
            if turn.start.inherited or wanted not in (None, turn.number):
                continue
            if saver is None:
                saver, opening = TurnSaver(turn.host, turn.opening.model), turn.opening
            turns.append(saver.turn(turn))
            has_kept_runs &= any(stretch.roster for stretch in turn.stretches)
            for lack, line in _lacks_of(turn).items():
                lacks.setdefault(lack, []).append((turn.number, line))
            longest_loop = max(longest_loop, _blocks_in_a_row(turn))
            if isinstance(turn.ending, e.TurnCompleted) and turn.ending.reason == "cap":
                cap = turn.ending.cap
            if wanted:
                break
    if not turns:
        has = (
            f"has no turn {wanted}; its last is {last_number}" if last_number else "holds no turn of its own"
        )
        raise InputError(f"{session.path}: it {has}")
    kind, host = session.kind, HOSTS[session.kind.host or opening.host]
    own_cap = opening.settings.host_stop_cap if kind.is_log else cap or host.default_settings.host_stop_cap
    origin = Origin(
        file=path_text(session.path),
        program=session.program,
        version=opening.version,
        cwd=opening.cwd,
        model=opening.model,
        is_subagent=opening.parent is not None or turns[0].started_by == "parent",
        max_stop_continuations=opening.settings.max_stop_continuations if kind.is_log else None,
        # An older version had no cap, and a user can lift it.
        host_stop_cap=own_cap if cap or kind.is_log or longest_loop <= (own_cap or 0) else None,
    )
    missing = tuple(_sentences(lacks, kind, wanted, session.problem_count, has_kept_runs))
    return RecordedScenario(host=host.name, recorded=origin, missing=missing, steps=tuple(turns))


def _lacks_of(turn: RecordedTurn) -> dict[str, int]:
    lacks: dict[str, int] = dict(turn.lacks.items())
    if isinstance(turn.ending, e.TurnCompleted) and turn.ending.reason in (
        "max_steps",
        "turn_limit",
        "budget",
    ):
        lacks["limit"] = turn.end_line or turn.line
    spawners = HOSTS[turn.host].loop.own_tools(Agent())
    for call in (call for stretch in turn.stretches for call in stretch.calls if call.call.name in spawners):
        lacks.setdefault("subagent", call.line)
    return lacks


def _blocks_in_a_row(turn: RecordedTurn) -> int:
    longest = count = 0
    for stretch in turn.stretches:
        verdicts = (answer.verdict for answer in stretch.answers if answer.moment is Moment.BEFORE_STOP)
        count = 0 if stretch.calls else count + any(each.reason or each.context for each in verdicts)
        longest = max(longest, count)
    return longest


def _sentences(
    lacks: Mapping[str, list[tuple[int, int]]],
    kind: SourceKind,
    turn: int | None,
    problems: int,
    has_kept_runs: bool,
) -> Iterator[str]:
    if not kind.is_log:
        which = "are not wrapped and left no trace" if has_kept_runs else "left no trace"
        yield f"the runs of hooks that {which}, and the approvals that the user gave"
    if turn and turn > 1:
        yield "the turns before this one"
    if problems:
        yield f"what {problems:,} damaged or odd lines held"
    for lack, places in lacks.items():
        (number, line), more = places[0], len(places) - 1
        yield f"{_LACKS[lack]} (turn {number}, line {line}{f', and in {more:,} more' if more else ''})"


def _plain(value: Any) -> Any:
    """As JSON, without the fields that have their defaults."""
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if not attrs.has(type(value)):
        return value
    given = {
        field.name: _plain(getattr(value, field.name))
        for field in attrs.fields(type(value))
        if getattr(value, field.name) != field.default
    }
    return {name: given[name] for name in _LEADING_KEYS if name in given} | given


def _pieces(value: Any, indent: str, used: int) -> Iterator[str]:
    """What fits stays on its line, and so does any list of numbers."""
    is_numbers = isinstance(value, list) and all(isinstance(item, int) for item in value)
    if is_numbers or not (isinstance(value, dict | list) and value and _overflows(value, used)):
        yield json.dumps(value, ensure_ascii=False)
        return
    is_object = isinstance(value, dict)
    labelled = (
        [(f"{json.dumps(key)}: ", value[key]) for key in value] if is_object else [("", x) for x in value]
    )
    for number, (label, item) in enumerate(labelled):
        yield f"{',' if number else '{' if is_object else '['}\n{indent}  {label}"
        yield from _pieces(item, indent + "  ", len(indent) + 2 + len(label))
    yield f"\n{indent}{'}' if is_object else ']'}"


def _overflows(value: Any, used: int) -> bool:
    return used + len(orjson.dumps(value)) * 1.1 > _WIDTH
