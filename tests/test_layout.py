"""The rules of docs/architecture.md that code can check."""

import ast
import re
import subprocess
import sys

import pytest

import turnflow
from tests.support import ROOT

LAYERS = re.findall(
    r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE
)[1:]
IMPURE = {
    "asyncio",
    "datetime",
    "io",
    "os",
    "pathlib",
    "random",
    "secrets",
    "subprocess",
    "sys",
    "time",
    "uuid",
}


def imports_of(layer):
    """Each file of the layer with each dotted name that it imports, lazily or not."""
    for path in (ROOT / "turnflow" / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, (prefix + alias.name).split(".")) for alias in node.names)


def test_every_package_is_a_layer():
    assert set(LAYERS) == {path.parent.name for path in (ROOT / "turnflow").glob("*/__init__.py")}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    allowed = {*LAYERS[LAYERS.index(layer) :], "errors", "places"}
    ours = [(file, name[1]) for file, name in imports_of(layer) if name[0] == "turnflow" and name[1:]]
    assert [(file, target) for file, target in ours if target not in allowed] == []


@pytest.mark.parametrize("layer", ["lifecycle", "hooks"])
def test_the_core_is_pure(layer):
    assert [
        (file, name) for file, name in imports_of(layer) if name[0] in IMPURE or name[1:2] == ["places"]
    ] == []


def test_each_public_name_exists():
    assert all(getattr(turnflow, name) for name in turnflow.__all__)


def loaded_by(*words):
    code = "import sys, runpy\ntry: runpy.run_module('turnflow', run_name='__main__')\n"
    code += "finally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def test_help_imports_no_library():
    assert not loaded_by("--help") & {"attrs", "cattrs", "orjson", "transitions", "rich", "asyncio"}


@pytest.mark.parametrize("command", ["why", "replay"])
def test_reading_a_file_needs_nothing_that_windows_lacks(command):
    loaded = loaded_by(command, str(ROOT / "rollouts/examples/stop-cap/log.jsonl"))
    assert not {
        name for name in loaded if name.startswith("turnflow.runtime") or name == "turnflow.log.writer"
    }
