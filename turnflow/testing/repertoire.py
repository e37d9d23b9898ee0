"""What can happen to a piece of work. `explore` tries each answer, and the strategies draw one."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, islice
from typing import Any, TypeVar

from attrs import field, frozen

from turnflow.hooks.moments import Moment
from turnflow.hosts import CLAUDE, CODEX
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Ruling
from turnflow.lifecycle.work import AskApprover, AskModel, AskPolicy, CheckCall, RunHook, Wait, Work
from turnflow.testing import answers as a
from turnflow.testing.answers import Answering

_T = TypeVar("_T")
Answers = Sequence[Answering]

MODEL_FAILURES: Mapping[str, Mapping[str, Any]] = {
    "passing": {"retryable": True},
    "lasting": {},
    "overflow": {"overflow": True, "status": 400},
}
"""The ways in which a request fails, as the fields that `ModelFailed` and `ModelError` share."""


def pick(options: Sequence[_T], roll: int) -> _T:
    return options[roll % len(options)]


@frozen(kw_only=True)
class Repertoire:
    """In each sequence the plainest answer comes first, and a likely one may stand several times."""

    hooks: Callable[[RunHook], Answers] = lambda work: (a.printing("silent"),)
    script: Sequence[Answers] = ()
    """What the main agent's model may say in each of its first steps. After those, `replies` hold."""
    subagent_script: Sequence[Answers] = ()
    replies: Answers = field(default=(a.replying(),))
    summaries: Answers = field(default=(a.summarizing(),))
    checks: Answers = field(default=(a.checking(),))
    rulings: Answers = field(default=(a.ruling("allowed"),))
    approvals: Answers = field(default=(a.approving("approve"),))
    results: Answers = field(default=(a.returning(0),))

    def answers(self, work: Work, step: int = 0) -> Answers:
        """`step` counts the replies that the work's agent has had."""
        match work:
            case RunHook():
                return (a.erring("changed"),) if work.handler.modified else self.hooks(work)
            case AskModel(purpose="compact"):
                return self.summaries
            case AskModel():
                script = self.subagent_script if work.agent else self.script
                return script[step] if step < len(script) else self.replies
            case Wait():
                return (lambda state, wait, words: wait.then,)
            case CheckCall():
                return self.checks
            case AskPolicy():
                return self.rulings
            case AskApprover():
                return self.approvals
        return self.results


def _whole(
    host: Host,
    *,
    telling: Mapping[Moment, Sequence[str]],
    replies: Sequence[Sequence[str]],
    rulings: Sequence[Ruling],
    overflow: str | None = None,
) -> Repertoire:
    """Every answer, in the proportions that make a drawn session eventful. One byte can pick any of them.

    `telling` names the outputs that have an effect at each moment, and `replies` the kinds of call in a
    reply. By the error `overflow` the host knows that the history is too long.
    """

    def hooks(work: RunHook) -> Answers:
        handler = work.handler
        likely = (
            ("exit_2",) if handler.wakes else telling.get(host.events[handler.event].moment, ("warning",))
        )
        can_leave = host.launch(handler, work.stdin, work.cwd).turns_async
        return [
            *[a.printing("silent")] * 80,
            *[a.turning_async if can_leave else a.printing("silent")] * 10,
            *islice(cycle(map(a.printing, likely)), 116),
            *islice(cycle(map(a.printing, a.OUTPUTS)), 44),
            *[a.erring("timeout")] * 6,
        ]

    failing = {name: a.failing(**fields) for name, fields in MODEL_FAILURES.items()}
    failures = [
        *[a.failing(overflow, status=400) if overflow else failing["overflow"]] * 8,
        *[failing["passing"]] * 14,
        *[failing["lasting"]] * 10,
    ]
    rolls = range(256 - len(failures))
    return Repertoire(
        hooks=hooks,
        replies=[
            a.replying(
                *pick(replies, roll),
                fills_history=roll % 4 == 3,
                has_text=roll % 7 != 6,
                done=roll % 9 != 8,
                child=roll % 3,
                agent_type=pick(("default", "reviewer"), roll),
            )
            for roll in rolls
        ]
        + failures,
        summaries=[a.summarizing(has_tags=roll % 8 != 1) for roll in rolls] + failures,
        checks=[*[a.checking()] * 5, a.checking(objects=True)],
        rulings=[*map(a.ruling, islice(cycle(rulings), 10)), a.ruling("forbidden")],
        approvals=[a.approving(each) for each in ("approve", "pass", "approve", "deny", "cancel", "pass")],
        results=[*map(a.returning, (0, 1, 0, 1, 0, 1, 0)), a.returning(1, is_error=True)],
    )


_STOP = ("block", "exit_2", "block", "stop", "long_block")
_CLAUDES_STOP = (*_STOP, "context", "block_with_context")
_CLAUDES_RESULT = ("context", "block", "stop", "long_context", "block_with_context", "new_output")

REPERTOIRES: Mapping[HostName, Repertoire] = {
    "codex": _whole(
        CODEX,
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
                ("unknown", "malformed", "bad_patch_in_shell"),
                ("unknown", "shell"),
            ],
            *[("spawn",), ("spawn", "spawn", "shell"), ("wait",), ("close",), ("wait", "close")],
        ),
        rulings=("allowed", "needs_approval"),
    ),
    "claude": _whole(
        CLAUDE,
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
        rulings=("allowed", "needs_approval", "allowed", "needs_approval", "insists_on_approval"),
        overflow="prompt is too long ",
    ),
}
