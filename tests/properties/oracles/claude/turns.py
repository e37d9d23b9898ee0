"""Claude Code's rules for a turn and its calls, said once more and in another way."""

from collections import defaultdict

from attrs import Factory, define

from tests.properties.oracles.firing import following
from turnflow.lifecycle import events as e


@define
class Ledger:
    """What one agent is owed."""

    queue: list = Factory(list)
    causes: list = Factory(list)
    reply: e.ModelResponded | None = None
    failure: e.ModelFailed | None = None
    attempt: int = 0
    tokens: int = 0
    nudged: bool = False
    deferred: bool = False
    has_tried_to_compact: bool = False


def the_turn_goes_on_for_its_causes(events):
    """Input comes in order and unchanged, but never into a Stop loop. Each cause is the event behind it."""
    ledgers, settings = defaultdict(Ledger), None
    for seq, event in enumerate(events, 1):
        own = ledgers[event.agent]
        match event:
            case e.SessionOpened():
                ledgers, settings = defaultdict(Ledger), event.settings
            case e.SubagentSpawned():
                ledgers[event.child] = Ledger([("user_input", seq, event.task)])
            case e.PromptSubmitted() | e.InputSteered() | e.MailQueued():
                own.queue.append((getattr(event, "kind", "user_input"), seq, event.text))
            case e.TurnStarted():
                ledgers[event.agent] = Ledger(own.queue, tokens=own.tokens)
            case e.InputTaken():
                assert (own.reply is None or own.reply.calls) and not own.deferred
            case e.PromptAccepted() | e.MailDelivered() | e.ContextAdded(input=int()):
                kind, queued_at, text = own.queue.pop(0)
                assert (event.input, event.text) == (queued_at, text)
                assert (kind == "user_input") == (type(event) is e.PromptAccepted)
                own.causes.append((kind, queued_at))
            case e.PromptRejected() | e.InputDropped():
                assert event.input == own.queue.pop(0)[1]
            case e.ToolEnded():
                own.causes.append(("tool_result", seq))
                own.deferred |= type(event) is e.ToolDeferred
            case e.StopBlocked():
                own.causes += [("stop_hook", seq)] * len(event.blocks)
            case e.ModelNudged():
                assert not own.nudged and own.reply.text is None
                own.nudged = True
                own.causes.append(("nudge", seq))
            case e.CompactionStarted():
                is_overflow = own.failure and own.failure.status == 400
                assert event.trigger == "manual" or is_overflow or settings.auto_compact_token_limit
                own.has_tried_to_compact = True
            case e.HistoryCompacted():
                own.causes.append(("compaction", seq))
                own.tokens, own.failure = 0, None
            case e.TurnContinued():
                assert [(cause.kind, cause.seq) for cause in event.causes] == own.causes
            case e.ModelRequested():
                _check_request(event, own, settings)
            case e.ModelResponded():
                own.reply, own.tokens, own.has_tried_to_compact = event, event.usage.input, False
                own.causes = [] if event.done else [("model_not_done", seq)]
                own.nudged &= not event.calls
            case e.ModelFailed() if type(events[seq]) not in (
                e.CompactionSkipped,
                e.HookStarted,
                e.HookSkipped,
            ):
                own.failure = event
            case e.StopRequested():
                assert own.reply.done and not own.reply.calls and (own.reply.text or own.nudged)
            case e.TurnFailed() if own.failure is None:
                assert type(events[seq - 2]) in (e.CompactionSkipped, e.InputDropped), (
                    "only a full context fails so"
                )
            case e.TurnFailed():
                assert event.error == own.failure.error
                assert not own.failure.retryable or own.attempt > settings.max_retries
            case e.TurnCompleted(reason="prompt_rejected"):
                assert own.reply is None and not own.causes


def _check_request(event, own, settings):
    assert not own.deferred
    if own.failure:
        assert own.failure.retryable and event.attempt == own.attempt + 1 <= settings.max_retries + 1
    else:
        assert event.attempt == 1
    limit = settings.auto_compact_token_limit
    assert limit is None or own.tokens < limit or own.has_tried_to_compact
    own.attempt, own.failure = event.attempt, None


def calls_run_on_authority(events):
    """A call runs on the word of policy, a hook or an approver. One that changes something runs alone."""
    review, rulings, said, answers, open_calls = None, {}, {}, {}, defaultdict(dict)
    for event in events:
        match event:
            case e.SessionOpened():
                review = event.settings.review
            case e.ToolCalled():
                open_calls[event.agent][event.call] = event.name
            case e.PolicyAsked():
                names = list(open_calls[event.agent].values())
                assert len(names) == 1 or set(names) <= {"Read", "Agent"}
                said[event.call] = event.hooks_say
            case e.PolicyAnswered():
                rulings[event.call] = event.ruling
            case e.ApprovalAsked():
                is_spared = (said[event.call], rulings[event.call]) == ("allow", "needs_approval")
                assert not is_spared and rulings[event.call] != "forbidden"
            case e.ApprovalAnswered():
                answers[event.call] = event.approver, event.answer
            case e.ApprovalWithdrawn():
                answers[event.call] = "hook", "approve"
            case e.ToolStarted(allowed_by="policy"):
                assert rulings[event.call] == "allowed" and said[event.call] != "ask"
                assert review != "strict" or answers[event.call] == ("reviewer", "pass")
            case e.ToolStarted():
                is_spared = (said[event.call], rulings[event.call]) == ("allow", "needs_approval")
                assert is_spared or answers[event.call] == (event.allowed_by, "approve")
            case e.ToolEnded():
                del open_calls[event.agent][event.call]


def endings_have_their_consequences(events):
    """Only an interrupt cancels a request, and a subagent's end reaches its parent by its call or by mail."""
    is_open, in_background, awaited = False, set(), {}
    for index, event in enumerate(events):
        match event:
            case e.SessionOpened() | e.CloseRequested() | e.CrashNoticed():
                is_open = type(event) is e.SessionOpened
            case e.SubagentSpawned(in_background=True):
                in_background.add(event.child)
            case e.SubagentSpawned():
                awaited[event.child] = event.call
            case e.RequestCancelled():
                moves = (later for later in following(events, index) if later.agent == event.agent)
                then = next(later for later in moves if type(later) is not e.InputDropped)
                assert type(then) in (e.TurnInterrupted, e.TurnAbandoned)
            case e.ToolEnded() if is_open:
                assert event.call not in awaited.values(), "a call has ended before its subagent"
            case e.TurnEnded(agent=str(child)):
                awaited.pop(child, None)
                later = following(events, index)
                then = next((each for each in later if not isinstance(each, e.HookDue | e.HookSkipped)), None)
                assert (getattr(then, "sender", None) == child) == (is_open and child in in_background)
