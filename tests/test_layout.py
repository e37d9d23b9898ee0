"""The rules of docs/reference/architecture.md that code can check."""

import ast
import functools
import re
import subprocess
import sys
import tomllib
from collections import Counter
from itertools import chain

import pytest

import turnflow
from tests.support import ROOT
from turnflow.hosts import MOMENT_OF

LAYERS = re.findall(
    r"^\| `(\w+)/` \|", (ROOT / "docs/reference/architecture.md").read_text(encoding="utf-8"), re.MULTILINE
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


@functools.cache
def tree_of(path):
    return ast.parse(path.read_bytes())


@functools.cache
def nodes_of(tree):
    return list(ast.walk(tree))


@pytest.fixture(autouse=True, scope="module")
def trees_forgotten():
    """They would slow each later search for garbage."""
    yield
    tree_of.cache_clear()
    nodes_of.cache_clear()


def imports_of(layer):
    """Each file of the layer with each dotted name that it imports, lazily or not."""
    for path in (ROOT / "turnflow" / layer).rglob("*.py"):
        for node in nodes_of(tree_of(path)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, (prefix + alias.name).split(".")) for alias in node.names)


def test_every_package_is_a_layer():
    assert set(LAYERS) == {path.parent.name for path in (ROOT / "turnflow").glob("*/__init__.py")}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    allowed = {*LAYERS[LAYERS.index(layer) :], "classes", "errors", "places", "stamps"}
    ours = [(file, name[1]) for file, name in imports_of(layer) if name[0] == "turnflow" and name[1:]]
    assert [(file, target) for file, target in ours if target not in allowed] == []


@pytest.mark.parametrize("layer", ["hosts", "lifecycle", "hooks"])
def test_the_core_is_pure(layer):
    assert [
        (file, name)
        for file, name in imports_of(layer)
        if name[0] in IMPURE or name[1:2] in (["places"], ["stamps"])
    ] == []


def sources(*without):
    for path in (ROOT / "turnflow").rglob("*.py"):
        if path.relative_to(ROOT / "turnflow").parts[0] not in without:
            yield str(path.relative_to(ROOT)), tree_of(path)


def test_the_core_imports_no_host():
    assert [
        file for layer in ("lifecycle", "hooks") for file, name in imports_of(layer) if "hosts" in name
    ] == []


def test_hook_events_are_named_only_by_hosts_and_sources():
    """`Stop` and `Interrupt` are also English words, which a sentence may hold."""
    unmistakable = re.compile("|".join(rf"\b{event}\b" for event in MOMENT_OF if not event.istitle()))
    found = []
    for file, tree in sources("hosts", "sources"):
        docstrings = {node.value for node in nodes_of(tree) if isinstance(node, ast.Expr)}
        texts = (n.value for n in nodes_of(tree) if isinstance(n, ast.Constant) and n not in docstrings)
        found += [(file, text) for text in texts if text in MOMENT_OF or unmistakable.search(str(text))]
    assert found == []


def test_no_view_asks_which_program_wrote_a_file():
    """It may look the program up in `KINDS`, or print it."""
    asking = []
    for file, tree in sources("sources", "lifecycle"):
        for node in nodes_of(tree):
            compares = isinstance(node, ast.Compare | ast.MatchValue) and ".program" in ast.unparse(node)
            if compares or (isinstance(node, ast.Constant) and node.value == "claude-code"):
                asking.append((file, node.lineno))
    assert asking == []


def test_the_runtime_reaches_the_rules_only_through_step():
    inner = {"rules", "decide", "points"}
    assert [
        (file, name) for file, name in imports_of("runtime") if name[1:2] == ["lifecycle"] and inner & {*name}
    ] == []


def test_no_two_public_classes_share_a_name():
    names = Counter(
        node.name for _, tree in sources() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_every_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = [*project["dependencies"], *chain(*project["optional-dependencies"].values())]
    declared = {re.match(r"[\w-]+", each)[0].removesuffix("-pyo3").replace("-", "_") for each in listed}
    imported = {name[0] for layer in LAYERS for _, name in imports_of(layer)}
    declared |= {"yaml"} if "pyyaml" in declared else set()
    assert imported - declared - sys.stdlib_module_names == set()


def test_each_public_name_exists():
    assert all(getattr(turnflow, name) for name in turnflow.__all__)


def loaded_by(*words):
    code = "import sys, runpy\ntry: runpy.run_module('turnflow', run_name='__main__')\n"
    code += "finally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def test_help_imports_no_library():
    assert not loaded_by("--help") & {"attrs", "cattrs", "orjson", "transitions", "rich", "asyncio"}


def test_explaining_a_small_rollout_loads_neither_a_hosts_rules_nor_the_cache():
    [rollout] = (ROOT / "rollouts/recorded/codex-0.177.4/stop-loop").glob("rollout-*")
    loaded = loaded_by("why", str(rollout))
    assert "turnflow.sources.codex.rollout" in loaded
    assert not loaded & {"turnflow.lifecycle.host", "turnflow.sources.index.store", "cattrs"}


@pytest.mark.parametrize("command", ["why", "replay"])
def test_reading_a_file_needs_nothing_that_windows_lacks(command):
    loaded = loaded_by(command, str(ROOT / "rollouts/examples/stop-cap/log.jsonl"))
    assert not {
        name for name in loaded if name.startswith("turnflow.runtime") or name == "turnflow.log.writer"
    }
