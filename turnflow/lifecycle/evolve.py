"""Applies an event to the state: first the move that its machine allows, then its bookkeeping."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from turnflow.errors import IllegalMoveError
from turnflow.hooks.handler import GOAL_CHECK, Handler, Withheld
from turnflow.hooks.moments import COMPACTIONS, Moment
from turnflow.hooks.values import count_tokens
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import DECIDED, CallPhase, RunPhase
from turnflow.lifecycle.points import point_at
from turnflow.lifecycle.state import Agent, Compaction, EndedCall, OpenCall, OpenRun, Queued, State, TurnState
from turnflow.lifecycle.values import Cause, CauseKind

KEPT_PROMPT_TOKENS = 20_000
"""Codex keeps this much of the user's prompts through a compaction."""
_RESULT_OVERHEAD_TOKENS = 30

_Update = Callable[[State, Agent, Any], None]
_U = TypeVar("_U", bound=_Update)
_T = TypeVar("_T")
_UPDATES: dict[type[e.Event], list[_Update]] = {}


def evolve(state: State, event: e.Event) -> None:
    """Raises IllegalMoveError if `event` cannot come now."""
    agent = state.agents.get(event.agent)
    if agent is None:
        raise _not_open(event, "an agent")
    state.seq += 1
    try:
        for update in _UPDATES[type(event)]:
            update(state, agent, event)
    except IllegalMoveError:
        state.seq -= 1
        raise


def _not_open(event: e.Event, thing: str) -> IllegalMoveError:
    return IllegalMoveError(f"{type(event).__name__} refers to {thing} that is not open")


def _take_first(queue: deque[_T], event: e.Event) -> _T:
    if not queue:
        raise _not_open(event, "an input")
    return queue.popleft()


def _run_of(state: State, event: e.RunEvent) -> OpenRun:
    run = state.runs.get(event.run)
    if run is None or run.due.agent != event.agent:
        raise _not_open(event, "a hook run")
    return run


def _on(*kinds: type[e.Event]) -> Callable[[_U], _U]:
    """An event's updates run in the order of this file. A base class stands for its subclasses."""

    def register(update: _U) -> _U:
        for kind in e.EVENT_TYPES.values():
            if issubclass(kind, kinds):
                _UPDATES.setdefault(kind, []).append(update)
        return update

    return register


# The session


@_on(e.LogStarted, e.SessionOpened, e.CloseRequested, e.CrashNoticed, e.SessionClosed, e.ArrivedLate, e.Gap)
@_on(e.OutputSpilled, e.SubagentSpawned, e.SubagentClosed, e.MailQueued, e.HookSkipped, e.HookDue)
@_on(e.PromptSubmitted, e.CompactionRequested, e.TurnStarted, e.HostTextAdded, e.PermissionsGranted)
@_on(e.TurnTriggered, e.CommandGiven, e.HistoryFilled, e.HooksListed)
def _move_session(state: State, agent: Agent, event: e.Event) -> None:
    state.phase = state.machines.session[state.phase, type(event)]


@_on(e.SessionOpened)
def _open_session(state: State, agent: Agent, event: e.SessionOpened) -> None:
    state.opening = event
    state.handlers = {handler.id: handler for handler in event.handlers}
    state.declared = {}
    declared: list[Handler | Withheld] = [*event.handlers, *event.withheld]
    for hook in declared:
        state.declared.setdefault(state.host.events[hook.event].moment, []).append(hook)
    main = Agent(requests=agent.requests)
    if event.source == "clear":
        main.async_results = agent.async_results
    else:
        main.tokens, main.prompt_tokens, main.replies = agent.tokens, agent.prompt_tokens, agent.replies
        main.files_seen, main.files_forgotten = agent.files_seen | agent.files_kept, agent.files_forgotten
        main.turns, main.last_reply_failed = agent.turns, agent.last_reply_failed
        main.start_texts, main.deferred, state.grants = agent.start_texts, agent.deferred, ()
    state.cwd, state.closing = event.cwd, None
    main.start_sources.append(event.source)
    state.agents = {None: main}
    state.busy = {}


@_on(e.HooksListed)
def _list_hooks(state: State, agent: Agent, event: e.HooksListed) -> None:
    state.handlers = {handler.id: handler for handler in event.handlers}


@_on(e.CloseRequested)
def _begin_closing(state: State, agent: Agent, event: e.CloseRequested) -> None:
    state.closing = event


@_on(e.PermissionsGranted)
def _grant(state: State, agent: Agent, event: e.PermissionsGranted) -> None:
    state.grants += tuple(grant for grant in event.grants if grant.mode or grant not in state.grants)


@_on(e.SubagentSpawned)
def _spawn(state: State, agent: Agent, event: e.SubagentSpawned) -> None:
    child = state.agents[event.child] = Agent(event.child, event.agent_type, agent.id, event, agent.depth + 1)
    if not event.in_background and (call := agent.turn.calls.get(event.call or "")):
        call.child = event.child
    child.start_sources.append("subagent")
    child.inbox.append(Queued("user_input", state.seq, event.task))


@_on(e.SubagentClosed)
def _close_subagent(state: State, agent: Agent, event: e.SubagentClosed) -> None:
    if child := state.agents.get(event.child):
        child.closed = True


@_on(e.MailQueued)
def _queue_mail(state: State, agent: Agent, event: e.MailQueued) -> None:
    agent.inbox.append(Queued(event.kind, state.seq, event.text, event.sender, event.can_wait))


@_on(e.HistoryFilled, e.CompactionStarted)
def _note_fullness(state: State, agent: Agent, event: e.Event) -> None:
    agent.is_history_full = isinstance(event, e.HistoryFilled)


# The turn


@_on(e.TurnEvent, e.ToolCalled, e.Gap)
def _move_turn(state: State, agent: Agent, event: e.Event) -> None:
    turn = agent.turn
    turn.phase = state.machines.turn[turn.phase, type(event)]


@_on(e.PromptSubmitted, e.InputSteered)
def _queue_prompt(state: State, agent: Agent, event: e.PromptSubmitted | e.InputSteered) -> None:
    agent.inbox.append(Queued("user_input", state.seq, event.text))


@_on(e.CompactionRequested)
def _keep_compaction_instructions(state: State, agent: Agent, event: e.CompactionRequested) -> None:
    agent.compaction_instructions = event.instructions


@_on(e.CompactionRequested, e.CommandGiven)
def _note_command(state: State, agent: Agent, event: e.Event) -> None:
    agent.asked_to_compact = isinstance(event, e.CompactionRequested)


@_on(e.TurnStarted)
def _start_turn(state: State, agent: Agent, event: e.TurnStarted) -> None:
    turn = agent.turn = TurnState(event.turn_id, event.started_by, state.seq, agent.turn.phase)
    state.busy[agent.id] = agent
    if event.started_by == "deferred_call":
        turn.waiting_calls = deque(agent.deferred)
    elif event.started_by != "command":
        turn.intake, agent.inbox = agent.inbox, turn.intake
    agent.deferred = []


@_on(e.InputTaken, e.TurnReopened)
def _take_input(state: State, agent: Agent, event: e.Event) -> None:
    turn = agent.turn
    turn.intake.extend(agent.inbox)
    agent.inbox.clear()
    turn.accepted, turn.rejection = False, None


@_on(e.TurnReopened)
def _reopen(state: State, agent: Agent, event: e.TurnReopened) -> None:
    agent.turn.stop_hook_active = False


@_on(e.StartAnnounced)
def _announce(state: State, agent: Agent, event: e.StartAnnounced) -> None:
    _take_first(agent.start_sources, event)


@_on(e.AsyncDrained)
def _drain(state: State, agent: Agent, event: e.AsyncDrained) -> None:
    result = _take_first(agent.async_results, event)
    if event.queued_context is not None:
        agent.inbox.append(Queued("async_hook", state.seq, event.queued_context, result.hook))


@_on(e.PromptAccepted, e.ContextAdded, e.MailDelivered)
def _record_input(
    state: State, agent: Agent, event: e.PromptAccepted | e.ContextAdded | e.MailDelivered
) -> None:
    agent.tokens += count_tokens(event.text)
    if event.input is not None:
        item = _take_first(agent.turn.intake, event)
        text = None if item.kind == "user_input" else item.text
        hook = item.sender if item.kind == "async_hook" else None
        agent.turn.causes.append(Cause(kind=item.kind, seq=item.seq, text=text, hook=hook))


@_on(e.ContextAdded)
def _keep_start_text(state: State, agent: Agent, event: e.ContextAdded) -> None:
    if agent.start_sources and state.machines is DECIDED:
        agent.start_texts.add(event.text)


@_on(e.PromptAccepted)
def _accept_prompt(state: State, agent: Agent, event: e.PromptAccepted) -> None:
    agent.turn.accepted = True
    agent.prompt_tokens = min(agent.prompt_tokens + count_tokens(event.text), KEPT_PROMPT_TOKENS)


@_on(e.PromptRejected)
def _reject_prompt(state: State, agent: Agent, event: e.PromptRejected) -> None:
    agent.turn.rejection = event
    if event.input is not None:
        item = _take_first(agent.turn.intake, event)
        if event.is_put_off:
            agent.turn.put_off.append(Queued(item.kind, item.seq, item.text, item.sender or event.hook))


@_on(e.InputDropped)
def _drop_input(state: State, agent: Agent, event: e.InputDropped) -> None:
    _take_first(agent.turn.intake or agent.inbox, event)


@_on(e.ModelRequested, e.SummaryRequested, e.RequestCancelled)
def _count_request(state: State, agent: Agent, event: e.ModelRequested) -> None:
    agent.requests = event.request
    agent.turn.attempt, agent.turn.requested_at = event.attempt, state.seq


@_on(e.SummaryReceived, e.ModelFailed, e.RequestCancelled)
def _end_request(
    state: State, agent: Agent, event: e.SummaryReceived | e.ModelFailed | e.RequestCancelled
) -> None:
    agent.turn.outcome = event
    if isinstance(event, e.RequestCancelled):
        agent.turn.model_continues = False


@_on(e.ModelResponded)
def _take_step(state: State, agent: Agent, event: e.ModelResponded) -> None:
    turn = agent.turn
    turn.steps += 1
    turn.outcome = event
    turn.last_message = event.text if event.text and not event.text.isspace() else None
    turn.last_said = turn.last_message or turn.last_said
    unfinished: CauseKind = "max_tokens" if event.no_answer == "cut_off" else "model_not_done"
    turn.causes = [] if event.done else [Cause(kind=unfinished, seq=state.seq)]
    turn.model_continues = bool(event.calls) or not event.done
    agent.replies, agent.last_reply_failed, agent.files_just_seen = agent.replies + 1, False, set()
    if event.calls:
        turn.waiting_calls = deque(event.calls)
        turn.batch, turn.was_nudged, turn.stops_in_a_row = [], False, 0
    if event.usage and (event.usage.input or not state.host.loop.skips_empty_usage):
        agent.tokens = event.usage.input + event.usage.output


@_on(e.ModelNudged)
def _nudge(state: State, agent: Agent, event: e.ModelNudged) -> None:
    agent.turn.was_nudged = True
    agent.turn.causes.append(Cause(kind="nudge", seq=state.seq))


@_on(e.CompactionStarted)
def _begin_compaction(state: State, agent: Agent, event: e.CompactionStarted) -> None:
    turn = agent.turn
    turn.compaction = Compaction(turn.outcome if isinstance(turn.outcome, e.ModelFailed) else None)
    turn.outcome = None if turn.compaction.overflow else turn.outcome


@_on(e.SummaryRequested, e.SummaryReceived)
def _follow_compaction(state: State, agent: Agent, event: e.SummaryRequested | e.SummaryReceived) -> None:
    if (compaction := agent.turn.compaction) and isinstance(event, e.SummaryRequested):
        compaction.notes = event.notes
    elif compaction and isinstance(event, e.SummaryReceived):
        compaction.summary = event.text


@_on(e.CompactionSkipped)
def _skip_compaction(state: State, agent: Agent, event: e.CompactionSkipped) -> None:
    agent.turn.compaction = agent.turn.outcome = None


@_on(e.ModelRequested)
def _leave_compaction(state: State, agent: Agent, event: e.ModelRequested) -> None:
    agent.turn.compaction = None


@_on(e.HistoryCompacted)
def _compact(state: State, agent: Agent, event: e.HistoryCompacted) -> None:
    agent.files_forgotten |= agent.files_seen
    agent.files_kept = set(agent.files_just_seen if agent.replies > 1 else ())
    agent.replies, agent.start_texts, agent.files_seen = int(agent.replies > 1), set(), set()
    agent.tokens = agent.prompt_tokens + count_tokens(event.summary)
    agent.turn.causes.append(Cause(kind="compaction", seq=state.seq))
    if agent.id is None or state.host.loop.restarts_compacted_subagents:
        agent.start_sources.append("compact")


@_on(e.StopBlocked)
def _block_stop(state: State, agent: Agent, event: e.StopBlocked) -> None:
    turn = agent.turn
    turn.stop_hook_active = True
    turn.stop_continuations += 1
    turn.stops_in_a_row += 1
    for block in event.blocks:
        agent.tokens += count_tokens(block.reason)
        if (handler := state.handlers.get(block.hook or "")) and handler.source == GOAL_CHECK:
            turn.causes.append(Cause(kind="goal", seq=state.seq, text=block.reason))
        else:
            turn.causes.append(Cause(kind="stop_hook", seq=state.seq, text=block.reason, hook=block.hook))


@_on(e.TurnHalted)
def _halt(state: State, agent: Agent, event: e.TurnHalted) -> None:
    agent.turn.halt = agent.turn.halt or event


@_on(e.TurnEnding)
def _begin_ending(state: State, agent: Agent, event: e.TurnEnding) -> None:
    agent.turn.ending, agent.turn.ending_at = event, state.seq


@_on(e.TurnEnded)
def _end_turn(state: State, agent: Agent, event: e.TurnEnded) -> None:
    agent.turn.ended = event
    agent.turns += 1
    if isinstance(event, e.TurnFailed):
        agent.replies, agent.last_reply_failed, agent.files_just_seen = agent.replies + 1, True, set()
    state.busy.pop(agent.id, None)


# A tool call


@_on(e.CallEvent)
def _move_call(state: State, agent: Agent, event: e.CallEvent) -> None:
    calls = agent.turn.calls
    call = calls.get(event.call)
    phase = state.machines.call[call.phase if call else CallPhase.NEW, type(event)]
    if call:
        call.phase, call.since = phase, state.seq


@_on(e.ToolCalled)
def _open_call(state: State, agent: Agent, event: e.ToolCalled) -> None:
    turn = agent.turn
    call = OpenCall(event.call, event.name, event.args, event.route, event.parent, CallPhase.PROPOSED)
    turn.calls[event.call] = call
    if agent.commands and (process := state.host.tools.fed_process(call.name, call.args)) is not None:
        call.fed_command = agent.commands.get(process)
    if turn.waiting_calls and event.parent is None:
        turn.waiting_calls.popleft()


@_on(e.ToolRewritten)
def _rewrite(state: State, agent: Agent, event: e.ToolRewritten) -> None:
    call = agent.turn.calls[event.call]
    call.made, call.args, call.is_checked = call.made or call.as_call(), event.args, False


@_on(e.CheckAnswered)
def _note_check(state: State, agent: Agent, event: e.CheckAnswered) -> None:
    agent.turn.calls[event.call].is_checked = True


@_on(e.PolicyAsked)
def _ask_policy(state: State, agent: Agent, event: e.PolicyAsked) -> None:
    agent.turn.calls[event.call].hooks_say = event.hooks_say


@_on(e.PolicyAnswered)
def _classify(state: State, agent: Agent, event: e.PolicyAnswered) -> None:
    agent.turn.calls[event.call].ruling = event.ruling


@_on(e.ApprovalAsked)
def _ask(state: State, agent: Agent, event: e.ApprovalAsked) -> None:
    agent.turn.calls[event.call].approver = event.approver


@_on(e.ToolReturned)
def _return(state: State, agent: Agent, event: e.ToolReturned) -> None:
    call = agent.turn.calls[event.call]
    call.result = event
    if event.file_seen:
        agent.files_seen.add(event.file_seen)
        agent.files_just_seen.add(event.file_seen)
    if event.cwd and agent.id is None:
        state.cwd = event.cwd
    if event.process is not None:
        agent.commands[event.process] = call.fed_command or call.as_call()
    elif call.fed_command and not event.is_error:
        agent.commands = {key: each for key, each in agent.commands.items() if each is not call.fed_command}


@_on(e.ToolEnded)
def _end_call(state: State, agent: Agent, event: e.ToolEnded) -> None:
    call = agent.turn.calls.pop(event.call)
    agent.tokens += _RESULT_OVERHEAD_TOKENS + (count_tokens(call.result.output) if call.result else 0)
    if call.parent is None:
        agent.turn.causes.append(Cause(kind="tool_result", seq=state.seq, tool=call.name))
    if state.machines is DECIDED and Moment.AFTER_BATCH in state.host.event_at:
        agent.turn.batch.append(EndedCall(call.made or call.as_call(), call.result, event))


@_on(e.ToolDeferred)
def _defer(state: State, agent: Agent, event: e.ToolDeferred) -> None:
    """Only the first of a reply's deferred calls is made again."""
    agent.deferred = agent.deferred or [ended.call for ended in agent.turn.batch[-1:]]


# A hook run


@_on(e.HookDue)
def _begin_run(state: State, agent: Agent, event: e.HookDue) -> None:
    run = state.runs.get(event.run) or OpenRun(event, event.mode)
    was_queued = run.phase is RunPhase.QUEUED
    run.phase = state.machines.run[run.phase, type(event)]
    state.runs[event.run], run.since = run, state.seq
    if not was_queued and state.machines is DECIDED and event.hook in state.handlers:
        call = None if event.call is None else agent.turn.calls.get(event.call)
        run.point = point_at(state, agent, state.moment_of(run), call)
    if event.mode != "async":
        state.groups.setdefault(event.group or event.run, []).append(run)
    elif isinstance(event, e.HookQueued):
        agent.async_queue.append(event.run)
    else:
        agent.async_running += 1
        if was_queued:
            agent.async_queue.remove(event.run)


@_on(e.HookBackgrounded, e.HookReleased)
def _leave_group(state: State, agent: Agent, event: e.HookBackgrounded | e.HookReleased) -> None:
    run = _run_of(state, event)
    run.phase = state.machines.run[run.phase, type(event)]
    first = run.due.group or event.run
    if others := [member for member in state.groups.pop(first, ()) if member is not run]:
        state.groups[first] = others
    run.mode = "released" if isinstance(event, e.HookReleased) else "async"
    agent.async_running += run.mode == "async"


@_on(e.HookExited, e.HookErrored)
def _exit_run(state: State, agent: Agent, event: e.HookExited | e.HookErrored) -> None:
    run = _run_of(state, event)
    run.phase = state.machines.run[run.phase, type(event)]
    run.result, run.since = event, state.seq


@_on(e.HookCompleted, e.HookCancelled)
def _end_run(state: State, agent: Agent, event: e.HookCompleted | e.HookCancelled) -> None:
    run = _run_of(state, event)
    was_queued = run.phase is RunPhase.QUEUED
    run.phase = state.machines.run[run.phase, type(event)]
    del state.runs[event.run]
    verdict = event.verdict if isinstance(event, e.HookCompleted) else None
    if run.mode in ("sync", "detached"):
        # A group ends within one batch, so its first ending may drop it.
        state.groups.pop(run.due.group or event.run, None)
        is_restart = not {"clear", "compact"}.isdisjoint(agent.start_sources)
        if verdict and verdict.title and verdict.status != "blocked" and not is_restart:
            state.title = verdict.title
        if isinstance(event, e.HookCompleted) and state.machines is DECIDED:
            _keep_result(agent.turn, state.moment_of(run), run.due.call, event)
    elif was_queued:
        agent.async_queue.remove(event.run)
    elif run.mode == "async":
        agent.async_running -= 1
        if isinstance(event, e.HookCompleted) and (event.verdict.context, event.verdict.warning) != (
            None,
            None,
        ):
            (state.main if state.host.loop.tells_only_main else agent).async_results.append(event)


def _keep_result(turn: TurnState, moment: Moment, call: str | None, result: e.HookCompleted) -> None:
    """Some results count only later."""
    if turn.compaction and moment in COMPACTIONS:
        turn.compaction.results.append(result)
    elif call in turn.calls and moment is Moment.BEFORE_TOOL and result.verdict.status == "stopped":
        turn.calls[call].stopper = result
