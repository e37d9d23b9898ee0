import gc
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_collection_finish():
    # The collector would walk through thousands of collected tests again and again.
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def own_python_first():
    """A hook's `python3` is the one that runs the tests, and no version manager's slow shim."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True, scope="session")
def folders_of_inner_runs(pytestconfig, tmp_path_factory):
    """A pytest that a test starts neither builds Hypothesis's tables anew nor clears out earlier runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(pytestconfig.rootpath / ".hypothesis"))
        patch.setenv("PYTEST_DEBUG_TEMPROOT", str(tmp_path_factory.mktemp("inner")))
        yield


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """`mktemp` lists all earlier folders each time, which is slow once there are thousands."""
    parent = tmp_path_factory.mktemp("homes")
    return (parent / f"home{number}" for number in itertools.count())


@pytest.fixture(autouse=True)
def scratch_home(homes, monkeypatch):
    """No test sees the real home folder, nor Codex's or Claude Code's."""
    home = next(homes)
    home.mkdir()
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CODEX_HOME", str(home / ".codex"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    return home


@pytest.fixture
def cli(tmp_path):
    """Run the command as a user would, in the test's own folder."""

    def run(*words, cwd=tmp_path, **options):
        command = [sys.executable, "-m", "turnflow", *map(str, words)]
        options = options if "input" in options else {"stdin": subprocess.DEVNULL, **options}
        return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=120, **options)

    return run


@pytest.fixture
def marker(tmp_path_factory):
    """A file that a hook can make even from a scratch copy, as it lies outside the project and the home."""
    return tmp_path_factory.mktemp("outside") / "marker"
