"""The subagents that files under `agents/` define, and the hooks in their frontmatter."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.config.claude.files import declared_in, decoded, table_at
from turnflow.config.claude.layers import ClaudeConfig
from turnflow.config.claude.plugins import ClaudePlugin
from turnflow.config.documents import ConfigError, Document, is_file
from turnflow.config.files import HookFile
from turnflow.config.layers import Source
from turnflow.config.projects import checkout_root

_FRONTMATTER = re.compile(r"\A---[ \t]*\r?\n(.*?)^---", re.DOTALL | re.MULTILINE)
_HOOKS_KEY = re.compile("^hooks:", re.MULTILINE)
_PLAIN_VALUE = re.compile(r"^([\w-]+):[ \t]+([^\s'\"|>\[{].*?)\s*$", re.MULTILINE)


def agent_files(config: ClaudeConfig) -> list[HookFile]:
    """A project's agent hides the user's of the same name, once the project is trusted."""
    root = checkout_root(config.cwd) or config.cwd
    around = (
        folder / ".claude" for folder in (config.cwd, *config.cwd.parents) if folder.is_relative_to(root)
    )
    folders: dict[Path, Source] = {**dict.fromkeys(around, "project"), config.home: "user"}
    files = [file for folder, source in reversed(folders.items()) for file in _agents_in(folder, source)]
    return list({(file.agent_type, config.counts(file)): file for file in files}.values())


def plugin_agent_types(plugin: ClaudePlugin) -> list[str]:
    """Claude Code ignores the hooks of a plugin's agents."""
    return [f"{plugin.name}:{file.agent_type}" for file in _agents_in(plugin.root, "plugin")]


def _agents_in(folder: Path, source: Source) -> Iterator[HookFile]:
    for path in filter(is_file, sorted(folder.glob("agents/**/*.md"))):
        if file := read_agent(path, source):
            yield file


def read_agent(path: Path, source: Source) -> HookFile | None:
    """None for a file that defines no agent, which Claude Code passes over."""
    frontmatter = _frontmatter(path)
    data = _parsed(frontmatter)
    if not (isinstance(data.get("name"), str) and data.get("description")):
        return None
    document = Document(path, f"\n{frontmatter}", data)
    file = HookFile(document=Document(path), source=source, key=str(path), agent_type=data["name"])
    return declared_in(evolve(file, document=document)) if data.get("hooks") else file


def with_hooks(paths: Iterable[Path]) -> list[Path]:
    """The files whose frontmatter has the key, whether or not it is valid YAML."""
    return [path for path in sorted(paths) if is_file(path) and _HOOKS_KEY.search(_frontmatter(path))]


def _frontmatter(path: Path) -> str:
    try:
        found = _FRONTMATTER.match(decoded(path))
    except ConfigError:
        return ""
    return found[1] if found else ""


def _parsed(text: str) -> dict[str, Any]:
    """Descriptions often hold a bare `: `, which is no YAML. Claude Code then quotes them and tries again."""
    import yaml

    for attempt in (text, _PLAIN_VALUE.sub(lambda line: f"{line[1]}: {json.dumps(line[2])}", text)):
        try:
            # Aliases could make a small file expand without bound.
            if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(attempt)):
                return table_at(json.loads(json.dumps(yaml.safe_load(attempt), default=str)))
        except (yaml.YAMLError, ValueError, TypeError, RecursionError):
            continue
    return {}
