"""The manual's generated parts are fresh, its examples run, and its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from tests.docs.generated import DOCS, fresh_files
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "rollouts/README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def has_examples(page):
    return page.exists() and any(language in ("sh", "python") for language, _, _ in blocks_of(page))


def test_generated_parts_are_fresh():
    stale = [path.name for path, text in fresh_files().items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run `make docs`"


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """A block with a file name is saved. Other `sh` and `python` blocks run, in order."""
    shutil.copytree(ROOT / "rollouts", tmp_path / "rollouts", copy_function=shutil.copyfile)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    runners = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
    for language, name, text in blocks_of(page):
        if name:
            path = tmp_path / os.path.expanduser(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        elif language in runners:
            done = subprocess.run(
                [*runners[language], text],
                cwd=tmp_path,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_schema_takes_every_scenario_and_refuses_a_typo():
    validator = jsonschema.Draft7Validator(json.loads((DOCS / "scenario.schema.json").read_text()))
    for path in (ROOT / "tests/conformance/cases").rglob("*.json"):
        validator.validate(json.loads(path.read_text(encoding="utf-8"))["scenario"])
    assert not validator.is_valid({"steps": [{"prompt": "go", "model": [{"sya": "done"}]}]})
