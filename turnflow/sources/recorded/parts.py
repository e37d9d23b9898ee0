"""The parts of a recorded turn. Each holds only what its file shows, and the line that shows it."""

from typing import Any, Literal

from attrs import Factory, define

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call, Usage
from turnflow.sources.traces import HookIdentity, StepCause

Lack = Literal[
    "start",  # what set the turn off
    "lines",  # they are damaged, or out of order
    "prompt",  # its text
    "usage",  # a step's tokens
    "cause",  # why a step was taken
    "arguments",  # of a call
    "result",  # of a call
    "inner_call",  # whether a call in a script's text was made
    "summary",  # the text of a compaction
    "hook",  # which hook gave an answer
    "run",  # the call that a kept run was about
    "room",  # more came between two steps than is kept
    "end",
]
"""What a file could not supply. No file holds the hooks that passed in silence, so those are not listed."""


@define(kw_only=True)
class RawAnswer:
    """A run as the recorder kept it."""

    handler: Handler
    is_listed: bool
    """If not, the hook's settings are unknown."""
    result: e.HookExited | e.HookErrored | None
    """None if it was cancelled."""
    firing: int
    """It is the same for the runs of one hook point."""
    ended: str
    """The time of that."""
    about: str
    """The tool's name or the prompt."""


@define(kw_only=True)
class RecordedAnswer:
    """What a hook said, where that left a trace."""

    line: int
    moment: Moment
    """A subagent's own file has the moments of a main agent."""
    verdict: Verdict
    hook: HookIdentity | None = None
    is_placed: bool = True
    """False if the file shows only the effect, and `moment` is one at which a hook can have it."""
    is_goal: bool = False
    """The host's own check of a goal, which sends the model back as a Stop hook does."""
    raw: RawAnswer | None = None

    @property
    def decides(self) -> bool:
        return self.verdict.status in ("blocked", "stopped") or self.verdict.rewrite is not None


@define(kw_only=True)
class Arrival:
    """Input that the turn took in: its prompt, a steer, an agent's mail, an async hook's or a goal's text."""

    line: int
    kind: e.InputKind
    text: str
    sender: str | None = None
    can_wait: bool = False
    """It is mail of a kind that does not make the model go on after a final answer."""
    answers: list[RecordedAnswer] = Factory(list)
    """Those of the prompt hooks."""


@define(kw_only=True)
class RecordedCall:
    """A shell call that held a patch is one call here, with the patch's result."""

    line: int
    call: Call
    """As it was made. `args` is None if the file does not hold them."""
    result: e.ToolReturned | None = None
    ending: e.ToolEnded | None = None
    """None if the file shows none before the next step, or before the turn's end."""
    end_line: int | None = None
    rewritten: Any = None
    """The arguments that a hook put in place of the model's."""
    answers: list[RecordedAnswer] = Factory(list)
    inner: list["RecordedCall"] = Factory(list)
    """The calls that a script made while this call ran it, or waited for it."""


@define(kw_only=True)
class RecordedCompaction:
    line: int
    summary: str
    usage: Usage | None = None


@define(kw_only=True)
class Stretch:
    """One reply of the model, and all that came after it until the next reply or the turn's end.

    A turn's first stretch has no reply. It holds the prompt, and what else came before the first step.
    """

    line: int
    number: int = 0
    """The step's number, which counts from 1."""
    reply: e.ModelResponded | None = None
    """It is complete as an input, but for its `request`."""
    causes: tuple[StepCause, ...] = ()
    """Why the model was asked for this reply."""
    calls: list[RecordedCall] = Factory(list)
    arrivals: list[Arrival] = Factory(list)
    compactions: list[RecordedCompaction] = Factory(list)
    answers: list[RecordedAnswer] = Factory(list)
    """Those that are about no call and no prompt, such as a Stop hook's."""
    roster: e.HooksListed | None = None
    """The session's hooks, if the recorder kept its runs."""
    following: "Stretch | None" = None
    """None if the turn ended here. While a file is streamed, it has only its reply and its causes so far."""


@define(kw_only=True)
class RecordedTurn:
    """An interrupt, a failed request and a kill are each shown by `ending`."""

    line: int
    number: int
    """As `why` counts. An inherited turn has the number before it."""
    host: e.HostName
    opening: e.SessionOpened
    start: e.TurnStarted
    stretches: list[Stretch] = Factory(list)
    """Only `recorded_turns` fills it, so that one who streams needs no more memory for a long turn."""
    ending: e.TurnEnded | None = None
    end_line: int | None = None
    is_end_inferred: bool = False
    """The file does not state the ending. Its reader concluded it from what came last."""
    lacks: dict[Lack, int] = Factory(dict)
    """Each with the first line at which it is felt."""
