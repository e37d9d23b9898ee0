"""Files beside the settings that cannot be read, and so count as empty."""

from collections.abc import Iterator

from turnflow.config.claude.files import read_json
from turnflow.config.claude.layers import ClaudeConfig
from turnflow.config.claude.plugins import INSTALLS
from turnflow.config.claude.trust import MAX_STATE_BYTES, state_file
from turnflow.config.documents import ConfigError, is_file


def damaged_files(config: ClaudeConfig) -> Iterator[tuple[ConfigError, str]]:
    """Each fault, with what it costs."""
    costs = {config.home / INSTALLS: "no plugin counts as installed"}
    if config.trusted:
        costs[config.cwd / ".mcp.json"] = "none of its MCP servers is started"
    if not config.state:
        costs[state_file(config.home)] = "no folder counts as trusted"
    for path in filter(is_file, costs):
        try:
            read_json(path, MAX_STATE_BYTES)
        except ConfigError as error:
            yield error, costs[path]
