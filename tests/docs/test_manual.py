"""The manual's generated parts are fresh, its examples run, and its links lead somewhere."""

import doctest
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys

import jsonschema
import pytest

from tests.docs.generated import DOCS, fresh_files
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "rollouts/README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def has_examples(page):
    return page.exists() and any(
        language in ("sh", "python", "console") for language, _, _ in blocks_of(page)
    )


def test_generated_parts_are_fresh():
    stale = [path.name for path, text in fresh_files().items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run `make docs`"


@pytest.mark.example
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, scratch_home, monkeypatch):
    """A block with a file name is saved. The rest run in order; `console` must print what it shows."""
    shutil.copytree(ROOT / "rollouts", tmp_path / "rollouts", copy_function=shutil.copyfile)
    monkeypatch.setenv("CI", "true")  # Hypothesis then draws the same examples, and has no deadline

    def run(*words):
        return subprocess.run(words, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    for number, (language, name, text) in enumerate(blocks_of(page)):
        if name:
            path = tmp_path / os.path.expanduser(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        elif language == "console" and text.startswith("$ turnflow"):
            command, _, shown = text.removeprefix("$ ").partition("\n")
            done = run("sh", "-c", command)
            printed = done.stdout.replace(str(tmp_path), "/repo").replace(str(scratch_home), "/home/user")
            assert doctest.OutputChecker().check_output(shown, printed, LOOSELY), printed + done.stderr
        elif language in ("sh", "python"):
            if language == "sh":
                done = run("sh", "-ec", text)
            elif "\ndef test_" in text:
                example = tmp_path / f"test_example_{number}.py"
                example.write_text(text, encoding="utf-8")
                done = run(sys.executable, "-m", "pytest", "-q", example.name)
            else:
                done = run(sys.executable, "-c", text)
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{name}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_names_in_the_prose_exist(page):
    """They are the public API. `turn` and `play` belong to the pytest fixture of the same name."""
    for name in re.findall(r"`(turnflow(?!\.turn\b|\.play\b)(?:\.\w+)+)", prose_of(page)):
        assert pkgutil.resolve_name(name)


def test_the_schema_takes_every_scenario_and_refuses_a_typo():
    validator = jsonschema.Draft7Validator(json.loads((DOCS / "scenario.schema.json").read_text()))
    for path in (ROOT / "tests/conformance/cases").rglob("*.json"):
        validator.validate(json.loads(path.read_text(encoding="utf-8"))["scenario"])
    assert not validator.is_valid({"steps": [{"prompt": "go", "model": [{"sya": "done"}]}]})


def test_the_readme_the_guides_and_the_glossary_stay_short():
    pages = [ROOT / "README.md", *DOCS.glob("*.md")]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) < 7000
