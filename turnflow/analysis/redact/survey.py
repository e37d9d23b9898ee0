"""What `why` finds in a file, in a form that its redacted copy must match."""

from collections.abc import Iterator
from typing import Any

from turnflow.analysis.redact.excerpt import Excerpt
from turnflow.analysis.why import Continuation, ExplainedTurn, Listener, Loop
from turnflow.analysis.why.explanation import explain_file
from turnflow.lifecycle import events as e
from turnflow.sources import SessionFile
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.traces import Turn

ASPECTS = ("turns", "causes", "tokens", "endings", "runaways")


class Findings(Listener):
    """Each aspect is one running hash, so that memory does not grow with the file. No text goes into it."""

    def __init__(self, turn: int | None = None) -> None:
        """With `turn`, only that one of the main agent's turns counts."""
        self.turn_count = 0
        self._turn = turn
        self._hashes = dict.fromkeys(ASPECTS, 0)
        self._runaways: list[Loop] = []

    def read(self, file: SessionFile) -> None:
        self.turn_count = explain_file(file, self).turn_count
        for loop in self._runaways:
            if self._turn is None or loop.first_turn == loop.last_turn:
                self._add("runaways", loop.kind, loop.count, loop.tokens, loop.last_turn - loop.first_turn)

    def differences(self, other: "Findings") -> list[str]:
        return [aspect for aspect in ASPECTS if self._hashes[aspect] != other._hashes[aspect]]

    def continued(self, turn: ExplainedTurn, continuation: Continuation) -> None:
        if self._counts(turn):
            self._add("causes", continuation.step, *(cause.kind for cause in continuation.causes))
            self._add("tokens", continuation.usage)

    def ran_away(self, turn: ExplainedTurn, loop: Loop) -> None:
        if self._counts(turn):
            self._runaways.append(loop)

    def ended(self, turn: ExplainedTurn) -> bool:
        if self._counts(turn):
            self._add("turns", turn.started_by, turn.model_steps, turn.tool_calls, turn.blocked_tools)
            self._add("tokens", turn.row()["input_tokens"], turn.row()["cached_tokens"], turn.costs.tokens)
            self._add(
                "endings", turn.status, turn.reason, *(getattr(turn.end, n, None) for n in ("cap", "by"))
            )
        return False

    def _counts(self, turn: ExplainedTurn) -> bool:
        return self._turn is None or (turn.agent is None and turn.number == self._turn)

    def _add(self, aspect: str, *facts: Any) -> None:
        self._hashes[aspect] = hash((self._hashes[aspect], *facts))


class OriginalSurvey(Findings):
    """Also notes where the chosen turn lies, and what the hooks said."""

    def __init__(self, turn: int | None, *, keep_hooks: bool) -> None:
        super().__init__(turn)
        self.wants_records = keep_hooks or turn is not None
        self.excerpt = Excerpt()
        self.hook_texts: set[int] = set()
        self._keep_hooks = keep_hooks
        self._opening = self._reached = self._last_end = 0
        self._is_found = self._is_past = False

    def took(self, record: e.Record, trace: Trace | None, assembler: Assembler) -> None:
        if self._keep_hooks:
            self.hook_texts.update(hash(text.strip()) for text in _hook_texts(record, assembler) if text)
        if record.event.agent is None and not self._is_past:
            self._follow_turns(record, trace)

    def _follow_turns(self, record: e.Record, trace: Trace | None) -> None:
        line, event = record.line, record.event
        # In the oldest rollouts a turn's last items come after its end.
        self._reached = max(self._reached, line)
        if isinstance(event, e.SessionOpened):
            self._opening = line
        elif isinstance(event, e.TurnEnded):
            self._last_end = self._reached
        elif isinstance(trace, Turn) and self._is_found:
            # An end that is only inferred bears the line that starts the next turn.
            self.excerpt, self._is_past = self.excerpt._replace(last=min(self._last_end, line - 1)), True
        elif isinstance(trace, Turn):
            self._opening = 0 if self._opening == line else self._opening
            if trace.number == self._turn and not trace.start.inherited:
                self.excerpt = Excerpt(min(line, self._last_end + 1), opening=self._opening)
                self._is_found = True


def _hook_texts(record: e.Record, assembler: Assembler) -> Iterator[str | None]:
    """The commands and the reasons of hooks. An id is no command: it holds the path of a config."""
    event = record.event
    blocks = event.blocks if isinstance(event, e.StopBlocked) else ()
    named = (getattr(event, "hook", None), *getattr(event, "hooks", ()), *(block.hook for block in blocks))
    yield from (hook.command for hook in map(assembler.identify, named) if hook)
    yield from (block.reason for block in blocks)
    match event:
        case e.SessionOpened():
            yield from (handler.command for handler in event.handlers)
        case e.ToolBlocked() | e.PromptRejected() | e.ToolDenied(by="hook"):
            yield event.reason
        case e.HookCompleted():
            yield from (event.verdict.reason, event.verdict.stop_reason)
        case e.TurnCompleted():
            yield event.text
