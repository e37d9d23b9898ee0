"""A hook in the user's own file, run as Codex would run it."""

import json
import os
from pathlib import Path

from tests.bench.measure import measure, turnflow
from tests.support import write_hooks, write_json


class InstalledHook:
    def __init__(self, folder, event, command):
        self._folder, self._event = folder, event
        self._file = write_hooks(Path(os.environ["CODEX_HOME"], "hooks.json"), **{event: command})

    def change(self, *words):
        turnflow("hooks", *words, "--yes", cwd=self._folder, runs=1)

    def cost(self, **fields):
        """That of the event's last hook, with these fields in its stdin."""
        command = json.loads(self._file.read_text())["hooks"][self._event][-1]["hooks"][-1]["command"]
        ids = {"session_id": "019e807a-ec00-7413-8bb9-f8f5c6831624", "turn_id": "1"}
        write_json(self._folder / "stdin.json", {"hook_event_name": self._event, **ids, **fields})
        return measure("sh", "-c", f"exec <stdin.json\n{command}", cwd=self._folder, runs=15)
