"""Invariants of a tool call."""

from collections import defaultdict

from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.invariants.base import Evidence, Invariant, on

_MAX_REFUSALS = 1000


class _AboutRefusals(Invariant):
    """Remembers the record that refused a call, for the turn's latest refusals."""

    guard: Moment
    """The moment whose hooks refuse a call by blocking."""

    def __init__(self) -> None:
        self._refusals: defaultdict[str | None, dict[str, Record]] = defaultdict(dict)

    @on(e.TurnStarted, e.TurnEnded)
    def _forget(self, event: e.Event, record: Record) -> None:
        self._refusals.pop(event.agent, None)

    def _mark(self, call: str, record: Record) -> None:
        refusals = self._refusals[record.event.agent]
        if len(refusals) >= _MAX_REFUSALS:
            del refusals[next(iter(refusals))]
        refusals[call] = record

    @on(e.HookCompleted)
    def _hook(self, event: e.HookCompleted, record: Record) -> None:
        if self.scene.moment_of(event) is self.guard and event.verdict.status == "blocked":
            due = self.scene.due(event.run)
            if due and due.call is not None and self.scene.is_awaited(event.run):
                self._mark(due.call, record)

    @on(e.ToolCalled)
    def _reuse_id(self, event: e.ToolCalled, record: Record) -> None:
        self._refusals[event.agent].pop(event.call, None)


class CallEndsOnce(Invariant):
    """Each tool call starts at most once, and gets exactly one result before its turn ends."""

    name = "call-ends-once"

    def __init__(self) -> None:
        self._open: defaultdict[str | None, dict[str, Record]] = defaultdict(dict)
        """Each call's `ToolCalled`, or later its `ToolStarted`."""
        self._unanswered: dict[str | None, tuple[str, Record]] = {}
        """A call of the model's whose result a reader looked for in vain."""

    @on(e.TurnStarted)
    def _forget(self, event: e.TurnStarted, record: Record) -> None:
        self._open.pop(event.agent, None)

    @on(e.ToolCalled)
    def _call(self, event: e.ToolCalled, record: Record) -> None:
        calls = self._open[event.agent]
        if event.call in calls:
            self.fail(f"call {event.call} was made again before its result", record, calls[event.call])
        calls[event.call] = record

    @on(e.ToolStarted)
    def _start(self, event: e.ToolStarted, record: Record) -> None:
        calls = self._open[event.agent]
        if (last := calls.get(event.call)) is None:
            self.fail(f"call {event.call} ran, but it is not open", record)
            return
        if type(last.event) is e.ToolStarted:
            self.fail(f"call {event.call} ran twice", record, last)
        calls[event.call] = record

    @on(e.ToolEnded)
    def _end(self, event: e.ToolEnded, record: Record) -> None:
        last = self._open[event.agent].pop(event.call, None)
        if last is None:
            self.fail(f"call {event.call} got a result, but it is not open", record)
        elif record.inferred and type(event) is e.ToolAborted and not getattr(last.event, "parent", None):
            self._unanswered[event.agent] = event.call, last

    @on(e.TurnEnded)
    def _end_turn(self, event: e.TurnEnded, record: Record) -> None:
        left = list(self._open.pop(event.agent, {}).items())
        unanswered = self._unanswered.pop(event.agent, None)
        if unanswered and type(event) is e.TurnCompleted and not record.inferred:
            left.append(unanswered)
        for call, last in left:
            self.fail(f"the turn ended, and call {call} has no result", record, last)


class BlockedCallNeverRuns(_AboutRefusals):
    """A call that a PreToolUse hook blocked, or that policy or an approver denied, never runs."""

    name = "blocked-call-never-runs"
    guard = Moment.BEFORE_TOOL

    @on(e.PolicyAnswered)
    def _ruling(self, event: e.PolicyAnswered, record: Record) -> None:
        if event.ruling == "forbidden":
            self._mark(event.call, record)

    @on(e.ApprovalAnswered)
    def _answer(self, event: e.ApprovalAnswered, record: Record) -> None:
        if event.answer in ("deny", "cancel"):
            self._mark(event.call, record)

    @on(e.ToolBlocked, e.ToolDenied)
    def _refusal(self, event: e.ToolEnded, record: Record) -> None:
        self._mark(event.call, record)

    @on(e.ToolDelegated, e.ToolStarted, e.ToolReturned)
    def _run(self, event: e.CallEvent, record: Record) -> None:
        if refusal := self._refusals[event.agent].pop(event.call, None):
            self.fail(f"call {event.call} ran although it was blocked or denied", record, refusal)


class BlockVoidsRewrite(_AboutRefusals):
    """If any PreToolUse hook blocks a call, no hook's rewrite is applied to it."""

    name = "block-voids-rewrite"
    needs = Evidence.HOOK_RUNS
    guard = Moment.BEFORE_TOOL

    @on(e.ToolRewritten)
    def _rewrite(self, event: e.ToolRewritten, record: Record) -> None:
        if block := self._refusals[event.agent].get(event.call):
            self.fail(f"call {event.call} was rewritten although a hook blocked it", record, block)


class DenyBeatsAllow(_AboutRefusals):
    """If any PermissionRequest hook denies a call, it does not run and nobody else is asked."""

    name = "deny-beats-allow"
    hosts = ("codex",)
    needs = Evidence.HOOK_RUNS
    guard = Moment.APPROVAL

    @on(e.ApprovalAsked, e.ToolStarted, e.ToolReturned)
    def _go_on(self, event: e.CallEvent, record: Record) -> None:
        if denial := self._refusals[event.agent].pop(event.call, None):
            self.fail(f"call {event.call} went on although a hook denied it", record, denial)


class FirstDecisionWins(Invariant):
    """Of the PermissionRequest hooks and the user, whoever decides first settles a call."""

    name = "first-decision-wins"
    needs = Evidence.HOOK_RUNS
    hosts = ("claude",)

    def __init__(self) -> None:
        self._first: dict[tuple[str | None, str], tuple[bool, Record]] = {}
        """For each open call that has been decided: whether it was allowed, and where."""

    @on(e.HookCompleted)
    def _hook(self, event: e.HookCompleted, record: Record) -> None:
        due, verdict = self.scene.due(event.run), event.verdict
        has_decided = verdict.allows or verdict.status == "blocked"
        is_heard = self.scene.moment_of(event) is Moment.APPROVAL and self.scene.is_awaited(event.run)
        if due and due.call is not None and has_decided and is_heard:
            self._first.setdefault((event.agent, due.call), (verdict.allows, record))

    @on(e.ApprovalAnswered)
    def _answer(self, event: e.ApprovalAnswered, record: Record) -> None:
        if first := self._first.get((event.agent, event.call)):
            self.fail(f"call {event.call} got an answer after it had been decided", record, first[1])
        elif event.answer != "pass":
            self._first[event.agent, event.call] = event.answer == "approve", record

    @on(e.ToolStarted)
    def _start(self, event: e.ToolStarted, record: Record) -> None:
        is_allowed, decision = self._first.get((event.agent, event.call), (True, record))
        if not is_allowed:
            self.fail(f"call {event.call} ran although the first decision denied it", record, decision)

    @on(e.ToolEnded)
    def _end(self, event: e.ToolEnded, record: Record) -> None:
        is_allowed, decision = self._first.pop((event.agent, event.call), (False, record))
        if is_allowed and isinstance(event, e.ToolDenied) and event.by != "policy":
            self.fail(
                f"call {event.call} was denied although the first decision allowed it", record, decision
            )
