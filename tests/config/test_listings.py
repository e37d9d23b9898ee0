"""Discovery against real Codex: its listings of odd files, layers, projects and plugins, and its hashes."""

import json
from pathlib import Path

import pytest

from tests.config.layout import Layout, listings
from turnflow.config.discovery import list_hooks
from turnflow.errors import InputError

VECTORS = json.loads(Path(__file__).with_name("trust-hash-vectors.json").read_bytes())


@pytest.mark.parametrize("case", listings(), ids=lambda case: case["name"])
def test_lists_what_codex_lists(case, tmp_path):
    layout = Layout(tmp_path).write(case["files"])
    if case["codex"] is None:
        with pytest.raises(InputError, match=r"\.toml:\d+: "):
            layout.discover(case["cwd"])
        return
    found = list_hooks(layout.root / case["cwd"], **layout.places)
    hooks = [
        [
            *(hook.key, hook.file.source, str(hook.file.path), hook.definition.shell_line or None),
            *(hook.definition.timeout, hook.enabled, hook.trust, hook.hash),
        ]
        for hook in found.listed
    ]
    assert (
        json.loads(layout.neutral(json.dumps({"hooks": hooks, "warnings": len(found.warnings)})))
        == case["codex"]
    )


def alone(vector, tmp_path):
    group = {"matcher": vector["matcher"], "hooks": [vector["handler"]]}
    return (
        Layout(tmp_path)
        .write({"home/hooks.json": json.dumps({"hooks": {vector["event"]: [group]}})})
        .discover()
    )


@pytest.mark.parametrize("vector", VECTORS["vectors"])
def test_hash_vector(vector, tmp_path):
    found = alone(vector, tmp_path)
    (hook,) = found.listed
    assert hook.hash == vector["hash"]
    assert hook.key == vector["key"].replace("<home>", str(tmp_path.resolve() / "home"))
    assert len(found.warnings) == len(vector["warnings"])


@pytest.mark.parametrize("vector", VECTORS["rejected"])
def test_rejected_declaration(vector, tmp_path):
    found = alone(vector, tmp_path)
    assert (found.listed, len(found.warnings)) == ((), len(vector["warnings"]))


@pytest.mark.parametrize("bundle", VECTORS["plugin_bundles"])
def test_bundle_hash(bundle, tmp_path):
    files = {f"home/plugins/cache/mk/p/1.0.0/{name}": text for name, text in bundle["files"].items()}
    (hook,) = Layout(tmp_path).write({**files, "home/config.toml": '[plugins."p@mk"]'}).discover().listed
    assert (hook.key, hook.hash) == (bundle["key"], bundle["current_hash"])
