"""The notebooks run, and keep to the public API.

`python -m tests.notebooks.test_notebooks` renews their saved outputs.
"""

import re
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

import turnflow
from tests.support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def execute(path, folder):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, record_timing=False).execute(cwd=str(folder))
    return notebook


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


@pytest.mark.example
@each_notebook
def test_it_runs_quietly_and_shows_no_bare_object(path, tmp_path):
    shutil.copytree(ROOT / "rollouts", tmp_path / "rollouts", copy_function=shutil.copyfile)
    (tmp_path / "notebooks").mkdir()
    outputs = outputs_of(execute(path, tmp_path / "notebooks"))
    # Matplotlib tells of its font cache when building that takes long.
    assert [o.text for o in outputs if o.get("name") == "stderr" and "font cache" not in o.text] == []
    plain = [
        output.data["text/plain"] for output in outputs if list(output.get("data", ())) == ["text/plain"]
    ]
    assert plain
    assert [text for text in plain if text.startswith(("<", "Played("))] == []


@each_notebook
def test_it_uses_the_public_api_and_was_saved_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    names = {name for cell in cells for name in re.findall(r"\bturnflow\.(\w+)", cell.source)}
    assert names and names <= {*turnflow.__all__, "testing"}
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not re.search(r"/tmp/|/root/|site-packages|/(home|Users)/(?!user/)", str(outputs_of(notebook)))


if __name__ == "__main__":
    for file in NOTEBOOKS:
        nbformat.write(execute(file, file.parent), file)
