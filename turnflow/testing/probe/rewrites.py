"""Rewrites that fit the tool's arguments, and yet leave a call that cannot work."""

import subprocess
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from turnflow.hosts.codex.patch import is_patch
from turnflow.lifecycle.host import Host
from turnflow.render.text import clip
from turnflow.runtime.process import account_shell
from turnflow.testing.probe.report import Symptom
from turnflow.testing.result import ToolCall


def breakage(host: Host, call: ToolCall, rewritten: Any) -> Symptom | None:
    """Only a call that was sound as the model made it counts."""
    before, after = (host.tools.command_of(call.called.name, args) for args in (call.called.args, rewritten))
    if call.tool == "apply_patch" and before and is_patch(before) and not is_patch(after or ""):
        return Symptom(
            code="broken-rewrite",
            problem=f"rewrites a patch into text that is no patch: {clip(after or '', 100)}",
            consequence=f"{host.title} rejects the edit as an invalid patch.",
            fix='Rewrite only where tool_name is "Bash". For apply_patch, tool_input.command is the patch.',
        )
    if (
        call.tool == "Bash"
        and before
        and after
        and (error := _syntax_error(after))
        and not _syntax_error(before)
    ):
        return Symptom(
            code="broken-rewrite",
            problem=f"rewrites a command into one that the shell cannot read ({clip(error, 100)})",
            consequence="The command fails, and the model cannot tell why.",
            fix="Quote the whole command as one word, as shlex.quote or jq's @sh does.",
        )
    if before is None and _loses_every_argument(call.called.args, rewritten):
        return Symptom(
            code="broken-rewrite",
            problem=f"rewrites a call to {call.tool} into one with none of its arguments",
            consequence="The tool gets only what the hook gave it.",
            fix="updatedInput replaces the whole input. Check tool_name, and keep the other arguments.",
        )
    return None


def _loses_every_argument(before: Any, after: Any) -> bool:
    return (
        isinstance(before, Mapping)
        and bool(before)
        and isinstance(after, Mapping)
        and not before.keys() & after.keys()
    )


@lru_cache(maxsize=16)
def _syntax_error(command: str) -> str:
    """With -n the shell reads the text, and runs none of it."""
    checked = subprocess.run(
        [account_shell(), "-n"],
        input=command.encode(errors="replace"),
        capture_output=True,
        env={},
        check=False,
    )
    return checked.stderr.decode(errors="replace").partition("\n")[0].rpartition(": ")[2]
