"""Builds set-ups under one folder: `home` is the host's config, `etc` its managed one and `p` the project."""

import json
from pathlib import Path

from turnflow.config.discovery import discover

LISTINGS = Path(__file__).with_name("listings.jsonl")
CLAUDE_LISTINGS = LISTINGS.with_name("claude-listings.jsonl")
GIT = {"p/.git/HEAD": "ref: refs/heads/main\n"}
TRUSTED = '[projects."{root}/p"]\ntrust_level = "trusted"\n'
ENABLED = '[plugins."d@m"]\nenabled = true\n'
PLUGIN = "home/plugins/cache/m/d/local"
MANIFEST = {f"{PLUGIN}/.codex-plugin/plugin.json": '{"name": "d"}'}


def listings(path=LISTINGS):
    """Set-ups, each with what the real host listed for it."""
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def hooks_json(command="true", event="Stop", matcher=None, **more):
    """One key a line: the matcher is on line 5, and the handler starts on line 7."""
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}
    return json.dumps({"hooks": {event: [group]}}, indent=1)


class Layout:
    def __init__(self, root):
        self.root = root.resolve()
        self.project = self.root / "p"
        self.config = self.root / "home" / "config.toml"
        self.places = {"home": self.root / "home", "system": self.root / "etc"}
        self.write(dict.fromkeys(("home", "etc", "p")))

    def write(self, files):
        """A content is text, None for a folder, {"link": target} or {"hex": bytes}."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.mkdir(exist_ok=True)
            elif isinstance(content, str):
                path.write_bytes(content.replace("{root}", str(self.root)).encode())
            elif "link" in content:
                path.symlink_to(content["link"].replace("{root}", str(self.root)))
            else:
                path.write_bytes(bytes.fromhex(content["hex"]))
        return self

    def neutral(self, text):
        return text.replace(str(self.root / "etc"), "/etc/codex").replace(str(self.root), "{root}")

    def discover(self, cwd="p", **options):
        return discover(self.root / cwd, **self.places, **options)
