"""Tells a written scenario from a recorded session, and plays either.

What only a recorded one needs is imported for it alone, so that a written one starts fast.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

from attrs import evolve

from turnflow.errors import InputError
from turnflow.runtime import player
from turnflow.runtime.player import PathLike, Played, name_of
from turnflow.runtime.scenario import Scenario
from turnflow.runtime.scenario_files import ScenarioSource, read_scenario, structured
from turnflow.sources.names import file_named, is_stdin

if TYPE_CHECKING:
    from turnflow.analysis.rerun import RecordedScenario

Playable: TypeAlias = "ScenarioSource | Scenario | RecordedScenario"
_ONLY_FOR_WRITTEN = ("execute_tools", "scratch", "await_async")
"""A recorded session always runs in a copy, executes no call, and awaits the hooks that it runs."""


def run(source: Playable, *, turn: int | None = None, as_recorded: bool = False, **options: Any) -> Played:
    """Play a scenario, or a recorded session. The options are those of `player.run`, or of `rerun`."""
    loaded = load_playable(source, turn, as_recorded=as_recorded)
    if isinstance(loaded, Scenario):
        return player.run(loaded, name=name_of(source), **options)
    from turnflow.analysis.rerun import rerun

    own = {name: value for name, value in options.items() if name not in _ONLY_FOR_WRITTEN}
    return rerun(loaded, as_recorded=as_recorded, **own)


def load_playable(
    source: Playable, turn: int | None = None, *, as_recorded: bool = False
) -> "Scenario | RecordedScenario":
    if isinstance(source, str | os.PathLike) and _is_session(source):
        from turnflow.analysis.rerun import extract

        return extract(source, turn=turn, cache=False)
    loaded = _scenario_in(source) if isinstance(source, str | os.PathLike | Mapping) else source
    if isinstance(loaded, Scenario) and (as_recorded or turn):
        raise InputError(f"{name_of(source)}: it is no recorded session. `turnflow extract` writes one.")
    if isinstance(loaded, Scenario) or turn is None:
        return loaded
    if steps := tuple(each for number, each in enumerate(loaded.steps, 1) if (each.turn or number) == turn):
        return evolve(loaded, steps=steps)
    raise InputError(f"{name_of(source)}: it has no turn {turn}")


def _scenario_in(source: ScenarioSource) -> "Scenario | RecordedScenario":
    name, data = read_scenario(source)
    if not (isinstance(data, Mapping) and "recorded" in data):
        return structured(name, data, Scenario)
    from turnflow.analysis.rerun import RecordedScenario

    return structured(name, data, RecordedScenario)


def _is_session(name: PathLike) -> bool:
    """A pipe can be read only once, so one that has a name is taken for a scenario."""
    if is_stdin(name) or file_named(name).suffix in (".jsonl", ".gz", ".zst"):
        return True
    from turnflow.sources import open_session

    with suppress(InputError):
        if os.path.isfile(name):
            open_session(name).close()
            return True
    return False
