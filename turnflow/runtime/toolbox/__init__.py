"""Each host's own tools, for real and without a sandbox."""

from collections.abc import Mapping

from turnflow.lifecycle.events import HostName
from turnflow.runtime.toolbox.base import Toolbox
from turnflow.runtime.toolbox.claude import ClaudeToolbox
from turnflow.runtime.toolbox.codex import CodexToolbox

__all__ = ["TOOLBOXES", "Toolbox"]

TOOLBOXES: Mapping[HostName, type[CodexToolbox | ClaudeToolbox]] = {
    "codex": CodexToolbox,
    "claude": ClaudeToolbox,
}
