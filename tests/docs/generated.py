"""The parts of the manual that come from the code. `make docs` writes them; a test keeps them fresh."""

import json
import re
import types
import typing
from collections import defaultdict
from pathlib import Path

import attrs

from tests.docs import differences, options
from turnflow.analysis.rerun import RecordedScenario
from turnflow.hosts import CLAUDE, CODEX
from turnflow.lifecycle.events import EVENT_TYPES
from turnflow.lifecycle.machines import DECIDED
from turnflow.runtime.scenario import Scenario

DOCS = Path(__file__).parents[2] / "docs"
_SECTION = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def diagram(machine):
    """Moves between phases as a state diagram, and those that stay in a phase as a table below it."""
    arrows, stays = defaultdict(list), defaultdict(list)
    for move in machine.table:
        (stays[move.source] if move.source == move.to else arrows[move.source, move.to]).append(
            move.on.__name__
        )
    lines = ["```mermaid", "stateDiagram-v2", f"    [*] --> {next(iter(type(machine.table[0].source)))}"]
    lines += [f"    {source} --> {to}: {', '.join(names)}" for (source, to), names in arrows.items()]
    lines.append("```")
    if stays:
        rows = [(f"`{phase}`", ", ".join(names)) for phase, names in stays.items()]
        lines += ["", *table(("Phase", "Events that leave it as it is"), rows)]
    return lines


def table(heads, rows):
    return [f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows)]


def stdin_table(events):
    everywhere = set.intersection(*(set(rules.stdin) for rules in events.values()))
    rows = [
        (
            event,
            f"`{rules.matches_on}`" if rules.matches_on else "ignored",
            ", ".join(f"`{name}`" for name in rules.stdin if name not in everywhere),
        )
        for event, rules in events.items()
    ]
    common = ", ".join(f"`{name}`" for name in sorted(everywhere))
    return [f"Every event has {common}.", "", *table(("Event", "Matcher", "Further fields"), rows)]


def events_table():
    rows = [
        (
            f"`{name}`",
            "input" if (kind.__doc__ or "").startswith(("Input.", "Input,")) else "",
            ", ".join(field.name for field in attrs.fields(kind) if field.name != "agent"),
        )
        for name, kind in EVENT_TYPES.items()
    ]
    return table(("`type`", "", "Fields"), rows)


SECTIONS = {
    **{f"{machine.name} machine": lambda machine=machine: diagram(machine) for machine in DECIDED},
    "stdin": lambda: stdin_table(CODEX.events),
    "claude stdin": lambda: stdin_table(CLAUDE.events),
    "events": events_table,
    "options": lambda: options.page(table),
    **differences.sections(table),
}


def schema_of(kind, definitions):
    """Each class becomes a definition, as some stand in several places."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if attrs.has(kind):
        fields = attrs.fields(kind)
        definitions[kind.__name__] = {
            "type": "object",
            "properties": {field.name: schema_of(field.type, definitions) for field in fields},
            "required": [field.name for field in fields if field.default is attrs.NOTHING],
            "additionalProperties": False,
        }
        return {"$ref": f"#/definitions/{kind.__name__}"}
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [schema_of(argument, definitions) for argument in arguments]}
    if origin is tuple:
        return {"type": "array", "items": schema_of(arguments[0], definitions)}
    if origin is typing.Literal:
        return {"enum": list(arguments)}
    names = {str: "string", int: "integer", bool: "boolean", dict: "object", type(None): "null"}
    return {} if kind is typing.Any else {"type": names[origin or kind]}


def scenario_schema():
    """A scenario is a written one or an extracted one."""
    definitions = {}
    kinds = [schema_of(kind, definitions) for kind in (Scenario, RecordedScenario)]
    for kind in (Scenario, RecordedScenario):
        definitions[kind.__name__]["properties"]["$schema"] = {"type": "string"}
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "turnflow scenario"}
    return json.dumps(head | {"anyOf": kinds, "definitions": definitions}, indent=2) + "\n"


def fresh_files():
    """Each file of the manual that has a generated part, as it should be."""
    files = {DOCS / "scenario.schema.json": scenario_schema()}
    for page in DOCS.rglob("*.md"):
        text = page.read_text(encoding="utf-8")
        if _SECTION.search(text):
            files[page] = _SECTION.sub(lambda at: at[1] + "\n".join(SECTIONS[at[2]]()) + "\n" + at[3], text)
    return files


if __name__ == "__main__":
    for path, text in fresh_files().items():
        path.write_text(text, encoding="utf-8")
