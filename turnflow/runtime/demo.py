"""A small session with two real hooks, played in a scratch folder."""

import shutil
from pathlib import Path

from turnflow.config.discovery import load_hooks
from turnflow.runtime.player import Played, run


def demo(folder: Path) -> Played:
    """Put the demo's hooks and scenario into `folder`, and play it there."""
    for file in Path(__file__).with_name("demo_files").iterdir():
        shutil.copyfile(file, folder / file.name)
    hooks = load_hooks(folder / "hooks.json", cwd=folder, with_config=False)
    return run(
        folder / "scenario.json", hooks=hooks, cwd=folder, log=folder / "log.jsonl", state_folder=folder
    )
