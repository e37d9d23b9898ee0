"""For each host, the answers and the calls that make a simulated session eventful."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from attrs import frozen

from turnflow.hooks.moments import Moment
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.values import Ruling

_T = TypeVar("_T")
_Calls = Mapping[str, tuple[str, dict[str, Any]]]


def pick(options: Sequence[_T], roll: int) -> _T:
    return options[roll % len(options)]


@frozen(kw_only=True)
class Repertoire:
    """In each sequence the plainest choice comes first, and a likely one stands several times."""

    telling: Mapping[Moment, Sequence[str]]
    """The names of the outputs that have an effect there."""
    replies: Sequence[Sequence[str]]
    """The kinds of call in a reply."""
    calls: Callable[[str, str, str], _Calls]
    """From a text, a subagent and a type of agent: the tool and the arguments of each kind."""
    rulings: Sequence[Ruling]
    tool_matchers: Sequence[str]
    standings: Sequence[str]
    """How a hook can be declared and trusted."""
    overflow: str | None = None
    """The error by which the host knows that the history is too long."""


def patch_adding(text: str) -> str:
    return "*** Begin Patch\n*** Add File: note.txt\n+{}\n*** End Patch".format(text.replace("\n", "\n+"))


def _codex_calls(words: str, child: str, agent_type: str) -> _Calls:
    return {
        "shell": ("exec_command", {"cmd": f"echo {words}"}),
        "patch": ("apply_patch", {"patch": patch_adding("hello")}),
        "patch_in_shell": ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch_adding('hello')}\nEOF"}),
        "mcp": ("mcp__notes__add", {"note": words}),
        "unknown": ("teleport", {}),
        "malformed": ("exec_command", {}),
        "spawn": ("spawn_agent", {"message": words, "agent_type": agent_type}),
        "wait": ("wait_agent", {"targets": [child]}),
        "close": ("close_agent", {"target": child}),
    }


def _claude_calls(words: str, child: str, agent_type: str) -> _Calls:
    task = {"description": "task", "prompt": words, "subagent_type": agent_type}
    return {
        "shell": ("Bash", {"command": f"touch {words}"}),
        "read": ("Read", {"file_path": "/project/note.txt"}),
        "write": ("Write", {"file_path": "/project/note.txt", "content": words}),
        "mcp": ("mcp__notes__add", {"note": words}),
        "unknown": ("teleport", {}),
        "malformed": ("Bash", {}),
        "spawn": ("Agent", task),
        "delegate": ("Agent", {**task, "run_in_background": False}),
    }


_STOP = ("block", "exit_2", "block", "stop", "long_block")
_CLAUDES_STOP = (*_STOP, "context", "block_with_context")
_CLAUDES_RESULT = ("context", "block", "stop", "long_context", "block_with_context", "new_output")

REPERTOIRES: Mapping[HostName, Repertoire] = {
    "codex": Repertoire(
        telling={
            Moment.SESSION_START: ("context", "text", "stop", "long_context"),
            Moment.SUBAGENT_START: ("context", "text", "stop", "crash"),
            Moment.PROMPT: ("context", "text", "block", "stop", "block_with_context"),
            Moment.BEFORE_TOOL: (
                *("rewrite", "context", "deny_call", "rewrite", "block_with_context", "unfit_rewrite"),
            ),
            Moment.APPROVAL: ("allow", "deny", "allow", "exit_2"),
            Moment.AFTER_TOOL: ("context", "block", "stop", "long_block", "block_with_context"),
            Moment.BEFORE_COMPACTION: ("warning", "stop"),
            Moment.AFTER_COMPACTION: ("warning", "stop"),
            Moment.BEFORE_STOP: _STOP,
            Moment.BEFORE_SUBAGENT_STOP: _STOP,
        },
        replies=(
            *[()] * 5,
            *[("shell",), ("shell",), ("shell", "shell"), ("shell", "patch", "shell"), ("mcp", "shell")],
            *[
                ("patch_in_shell",),
                ("patch_in_shell", "shell"),
                ("unknown", "malformed"),
                ("unknown", "shell"),
            ],
            *[("spawn",), ("spawn", "spawn", "shell"), ("wait",), ("close",), ("wait", "close")],
        ),
        calls=_codex_calls,
        rulings=("allowed", "needs_approval"),
        tool_matchers=("*", "Bash", "Edit|Agent", "^mcp__", "bash"),
        standings=(
            *("trusted",) * 6,
            *("async",) * 3,
            *("fails_closed", "modified_plugin", "untrusted", "modified", "disabled"),
        ),
    ),
    "claude": Repertoire(
        telling={
            Moment.SESSION_START: ("context", "text", "stop", "long_context", "first_prompt"),
            Moment.SUBAGENT_START: ("context", "text", "stop"),
            Moment.PROMPT: ("context", "text", "block", "context", "stop", "block_with_context", "warning"),
            Moment.BEFORE_TOOL: (
                *("rewrite", "context", "deny_call", "bare_rewrite", "block_with_context", "unfit_rewrite"),
                *("ask", "bare_allow", "defer", "stop", "ask"),
            ),
            Moment.APPROVAL: (
                *(
                    "allow",
                    "deny",
                    "exit_2",
                    "allow_rewritten",
                    "allow_for_good",
                    "deny_and_interrupt",
                    "deny",
                ),
            ),
            Moment.AFTER_TOOL: _CLAUDES_RESULT,
            Moment.TOOL_FAILED: _CLAUDES_RESULT,
            Moment.AFTER_BATCH: ("context", "context", "block", "stop", "context"),
            Moment.BEFORE_COMPACTION: ("text", "exit_2", "stop"),
            Moment.AFTER_COMPACTION: ("text", "stop"),
            Moment.BEFORE_STOP: _CLAUDES_STOP,
            Moment.BEFORE_SUBAGENT_STOP: _CLAUDES_STOP,
        },
        replies=(
            *[()] * 6,
            *[("shell",), ("shell",), ("shell", "shell"), ("read", "read", "write"), ("write",)],
            *[("mcp", "read"), ("unknown", "malformed"), ("read", "unknown", "shell"), ("spawn",)],
            *[("delegate",), ("delegate", "read", "spawn")],
        ),
        calls=_claude_calls,
        rulings=("allowed", "needs_approval", "allowed", "needs_approval", "insists_on_approval"),
        tool_matchers=("*", "Bash", "Write, Task", "^mcp__", "bash"),
        standings=(
            *("trusted",) * 8,
            *("async", "async", "wakes", "fails_closed", "conditional", "twin", "untrusted", "disabled"),
        ),
        overflow="prompt is too long",
    ),
}
