"""Feeds a recorded turn to the core. Work gets an answer only if the file shows one."""

from collections import deque
from operator import itemgetter
from typing import Any

from attrs import Factory, define, evolve

from turnflow.analysis.verify.raw_answers import answers_at, drops_the_prompt, steers_that_cancel
from turnflow.analysis.verify.stand_ins import for_recordings, stand_in_hooks
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.state import State
from turnflow.lifecycle.step import Batch, step
from turnflow.lifecycle.values import Ruling, Settings
from turnflow.lifecycle.work import AskApprover, AskModel, AskPolicy, CheckCall, RunHook, RunTool, Work
from turnflow.sources.recorded import Arrival, RecordedAnswer, RecordedCall, RecordedTurn, Stretch, stdout_for

_SETTINGS = Settings(max_stop_continuations=None, max_retries=0)


@define
class Ruled:
    """What the rules made of one stretch."""

    fates: dict[str, e.ToolEnded] = Factory(dict)
    """By the id of the recorded call."""
    heard: set[int] = Factory(set)
    """The `id` of each recorded answer and arrival that the rules asked for."""
    compactions: int = 0
    request: AskModel | None = None
    """For the next step."""
    continued: e.TurnContinued | None = None
    ending: e.TurnEnded | None = None
    was_nudged: bool = False
    has_too_little_history: bool = False
    """The rules found nothing to compact in the replies that they were fed."""
    lacks_runs: set[Moment] = Factory(set)
    """The moments at which some hook had no raw answer on record."""


class TurnFeeder:
    def __init__(self, host: e.HostName) -> None:
        self._host = for_recordings(HOSTS[host], self._hear_answers)
        self._hooks = stand_in_hooks(self._host)
        self.state = State(hosts=dict.fromkeys(HOSTS, self._host))
        self.ruled = Ruled()
        self._stretch = Stretch(line=0)
        self._work: deque[Work] = deque()
        self._calls: dict[str, RecordedCall] = {}
        self._queued: dict[int, Arrival] = {}
        self._due: deque[RecordedAnswer] = deque()
        """The answers of the hooks that have started, in that order."""
        self._scripts: list[e.ToolReturned] = []
        self._results: list[tuple[str, e.HookExited | e.HookErrored]] = []
        """The raw answers that are yet to be fed, with their times."""
        self._is_subagent = False
        self._steers: list[Arrival] = []
        """Each is fed once the model has been asked."""
        self._returned = ""
        """The call that returned last. It may have seen the exit of an earlier call's command."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A snapshot only names the host."""
        vars(self).update(state)
        self._host = for_recordings(self._host, self._hear_answers)
        self.state.hosts = dict.fromkeys(HOSTS, self._host)

    def start(self, turn: RecordedTurn, stretch: Stretch) -> None:
        """Plays a turn's first stretch."""
        self._begin(stretch)
        self._queued.clear()
        self._is_subagent = turn.opening.parent is not None
        has_restarted = any(answer.moment is Moment.SESSION_START for answer in stretch.answers)
        if has_restarted or self.state.phase is not SessionPhase.OPEN:
            self._reopen(turn)
        start, arrivals = turn.start, self._arrivals()
        if start.started_by == "command" and not self._tries_to_compact():
            self._feed(e.CommandGiven(turn_id=start.turn_id))
        elif start.started_by == "command":
            self.ruled.has_too_little_history = not self.state.main.replies
            self._feed(e.CompactionRequested(turn_id=start.turn_id))
        elif drops_the_prompt(stretch):
            self._note_full_history()
            self._feed(e.TurnTriggered(turn_id=start.turn_id, started_by="user"))
            self._queue(arrivals)
        elif start.started_by != "deferred_call":
            is_prompted = start.started_by == "user" and arrivals and arrivals[-1].kind == "user_input"
            self._queue(arrivals[:-1] if is_prompted else arrivals, awaits_turn=True)
            self._note_full_history()
            if is_prompted:
                self._queued[self.state.seq + 1] = arrivals[-1]
                self._feed(e.PromptSubmitted(turn_id=start.turn_id, text=arrivals[-1].text))
            else:
                self._feed(
                    e.TurnTriggered(
                        turn_id=start.turn_id, started_by=start.started_by, objective=start.objective
                    )
                )
        self._answer_work()

    def reply(self, stretch: Stretch, request: AskModel) -> None:
        """Plays a later stretch, whose reply answers `request`."""
        assert stretch.reply is not None
        self._begin(stretch)
        self._note_full_history()
        # The file shows when input was taken in, not when it came. That was while the turn last waited.
        waits_after_reply = stretch.calls or any(a.moment is Moment.BEFORE_STOP for a in stretch.answers)
        if not waits_after_reply:
            self._queue(self._arrivals())
        self._feed(evolve(stretch.reply, request=request.request))
        if waits_after_reply and self.ruled.ending is None:
            self._queue(self._arrivals())
        self._answer_work()

    def end(self, ending: e.TurnEnded) -> None:
        """Gives a turn that still runs the input that its recorded ending shows, if that shows one."""
        if isinstance(ending, e.TurnInterrupted):
            self._feed(e.InterruptRequested())
        elif isinstance(ending, e.TurnFailed) and (request := self.ruled.request):
            self._feed(e.ModelFailed(request=request.request, error=ending.error or ""))
        elif isinstance(ending, e.TurnAbandoned):
            self._feed(e.CrashNoticed())
        self._answer_work()

    def set_stop_cap(self, cap: int | None) -> None:
        """A file states the host's cap only where it ends a turn."""
        self.state.opening = evolve(self.state.opening, settings=evolve(_SETTINGS, host_stop_cap=cap))

    def abandon(self) -> None:
        """Drops all that is under way, so that the next turn is judged by itself."""
        if self.state.phase is SessionPhase.OPEN:
            self._step(e.CrashNoticed())

    def _step(self, input: e.Input) -> Batch:
        return step(self.state, input)

    def _begin(self, stretch: Stretch) -> None:
        self._stretch, self.ruled = stretch, Ruled()
        self._calls = {call.call.id: call for call in stretch.calls}
        self._work.clear()
        self._due.clear()
        self._steers = steers_that_cancel(stretch)

    def _arrivals(self) -> list[Arrival]:
        later = set(map(id, self._steers))
        return [arrival for arrival in self._stretch.arrivals if id(arrival) not in later]

    def _reopen(self, turn: RecordedTurn) -> None:
        self.abandon()
        self._feed(
            e.SessionOpened(
                session_id=turn.opening.session_id, settings=_SETTINGS, handlers=self._hooks, host=turn.host
            )
        )
        self._answer_work()

    def _queue(self, arrivals: list[Arrival], *, awaits_turn: bool = False) -> None:
        for arrival in arrivals:
            self._queued[self.state.seq + 1] = arrival
            sender, can_wait = arrival.sender or "", awaits_turn or arrival.can_wait
            self._feed(e.MailQueued(sender=sender, text=arrival.text, kind=arrival.kind, can_wait=can_wait))

    def _note_full_history(self) -> None:
        if self._tries_to_compact():
            self._feed(e.HistoryFilled())

    def _tries_to_compact(self) -> bool:
        """A compaction that is stopped or fails shows only in the runs of its hooks."""
        stretch = self._stretch
        has_runs = any(each.raw and each.moment is Moment.BEFORE_COMPACTION for each in stretch.answers)
        return has_runs or self.ruled.compactions < len(stretch.compactions)

    def _feed(self, input: e.Input) -> None:
        if type(input) is e.ToolReturned:
            self._returned = input.call
        batch, ruled = self._step(input), self.ruled
        if batch.cancel:
            self._work = deque(work for work in self._work if work.id not in batch.cancel)
        self._work += batch.start
        for event in batch.events:
            if (kind := type(event)) in _NOTED and ruled.ending is None:
                self._note(event, kind)

    def _note(self, event: Any, kind: type[e.Event]) -> None:
        ruled = self.ruled
        if kind is e.ToolCalled:
            # A patch that a shell call holds gets its id from the rules.
            if event.call not in self._calls:
                self._calls[event.call] = self._calls[event.parent]
        elif isinstance(event, e.ToolEnded):
            ruled.fates.setdefault(self._calls[event.call].call.id, event)
        elif kind is e.TurnContinued:
            ruled.continued = event
        elif isinstance(event, e.TurnEnded):
            ruled.ending, ruled.request = event, None
        elif kind is e.HistoryCompacted:
            ruled.compactions += 1
        elif kind is e.CompactionSkipped:
            ruled.has_too_little_history = event.code == "too_little"
        elif kind is e.ModelNudged:
            ruled.was_nudged = True
        elif arrival := self._queued.pop(event.input, None):
            ruled.heard.add(id(arrival))

    # Hooks

    def _hear_answers(self, point: HookPoint) -> list[RecordedAnswer]:
        call = None
        if point.call:
            is_later = point.result and point.fed_command
            call = self._calls.get(self._returned if is_later else point.outer_call or point.call.id)
            answers = call.answers if call else ()
        elif point.moment is Moment.PROMPT:
            arrival = self._queued.get(self.state.main.turn.intake[0].seq)
            answers = arrival.answers if arrival else ()
        else:
            answers = self._stretch.answers
        if not (answers or self._stretch.roster):
            return []
        heard = self.ruled.heard
        due = [answer for answer in answers if answer.moment is point.moment and id(answer) not in heard]
        if roster := self._stretch.roster:
            due, is_whole = answers_at(point, call, due, roster, is_subagent=self._is_subagent)
            if not is_whole:
                self.ruled.lacks_runs.add(point.moment)
            self.state.handlers.update((each.raw.handler.id, each.raw.handler) for each in due if each.raw)
        heard.update(map(id, due))
        self._due += due
        return due

    def _result_of_hook(self, work: RunHook) -> e.HookExited | e.HookErrored | None:
        answer = self._due.popleft()
        if answer.raw is None:
            return e.HookExited(run=work.run, exit_code=0, stdout=stdout_for(answer, self._host))
        # Of several rewrites the last to end counts, so the results go in as they came.
        self._results += (
            [(answer.raw.ended, evolve(answer.raw.result, run=work.run))] if answer.raw.result else []
        )
        return None

    # Work

    def _answer_work(self) -> None:
        while self.ruled.ending is None and (self._work or self._results or self._scripts):
            if self._results and not self._work:
                self._results.sort(key=itemgetter(0), reverse=True)
                self._feed(self._results.pop()[1])
            # A script returns once the calls that it made have had their answers.
            elif input := self._answer_to(self._work.popleft()) if self._work else self._scripts.pop():
                self._feed(input)
        self._scripts.clear()
        self._results.clear()

    def _answer_to(self, work: Work) -> e.Input | None:
        if isinstance(work, AskPolicy):
            return self._ruling_on(work.call.id)
        if isinstance(work, RunTool):
            return self._result_of(work.call.id)
        if isinstance(work, AskModel) and work.purpose == "turn" and self._steers:
            steer = self._queued[self.state.seq + 1] = self._steers.pop(0)
            return e.InputSteered(text=steer.text)
        if isinstance(work, AskModel):
            return self._summary_for(work)
        if isinstance(work, CheckCall):
            return e.CheckAnswered(call=work.call.id)
        if isinstance(work, RunHook):
            return self._result_of_hook(work)
        if isinstance(work, AskApprover):
            ending = self._calls[work.call.id].ending
            if isinstance(ending, e.ToolDenied) and ending.by != "hook":
                return e.ApprovalAnswered(call=work.call.id, approver=work.approver, answer="deny")
            if self._calls[work.call.id].result and self._was_asked_about(work.call.id):
                return e.ApprovalAnswered(call=work.call.id, approver=work.approver, answer="approve")
        return None

    def _was_asked_about(self, call_id: str) -> bool:
        """A rollout shows an approval only by the runs of its hooks."""
        return any(each.raw and each.moment is Moment.APPROVAL for each in self._calls[call_id].answers)

    def _ruling_on(self, call_id: str) -> e.PolicyAnswered:
        ending = self._calls[call_id].ending
        was_asked = self._was_asked_about(call_id)
        ruling: Ruling = "needs_approval" if was_asked else "allowed"
        if isinstance(ending, e.ToolDenied):
            ruling = "forbidden" if ending.by == "policy" and not was_asked else "needs_approval"
        return e.PolicyAnswered(call=call_id, ruling=ruling)

    def _result_of(self, call_id: str) -> e.ToolReturned | None:
        call = self._calls[call_id]
        result = call.result
        if result and result.call != call_id:
            result = evolve(result, call=call_id)
        if not call.inner:
            return result
        for inner in call.inner:
            made = inner.call
            self._calls[made.id] = inner
            self._feed(
                e.ToolCalled(call=made.id, name=made.name, args=made.args, route=made.route, parent=call_id)
            )
        self._scripts += filter(None, [result])
        return None

    def _summary_for(self, request: AskModel) -> e.SummaryReceived | None:
        compactions, ruled = self._stretch.compactions, self.ruled
        if request.purpose == "turn" or (self._stretch.roster and ruled.compactions == len(compactions)):
            ruled.request = request
        elif ruled.compactions < len(compactions):
            compaction = compactions[ruled.compactions]
            if ruled.compactions + 1 < len(compactions):
                self._feed(e.HistoryFilled())
            return e.SummaryReceived(request=request.request, text=compaction.summary, usage=compaction.usage)
        return None


_NOTED = frozenset(
    e.by_type(
        {
            (
                e.ToolCalled,
                e.ToolEnded,
                e.TurnContinued,
                e.TurnEnded,
                e.HistoryCompacted,
                e.ModelNudged,
            ): None,
            (e.CompactionSkipped, e.PromptAccepted, e.PromptRejected, e.MailDelivered, e.ContextAdded): None,
        }
    )
)
