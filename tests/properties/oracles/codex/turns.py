"""Codex's rules for a turn and its calls, said once more and in another way."""

import json
import math
from collections import defaultdict

from attrs import Factory, define

from tests.properties.oracles.firing import following
from turnflow.lifecycle import events as e


@define
class Ledger:
    """What one agent is owed."""

    queue: list = Factory(list)
    sources: list = Factory(list)
    causes: list = Factory(list)
    judged: set = Factory(set)
    """The kinds of judgement on the prompts that were last taken in."""
    reply: e.ModelResponded | None = None
    tokens: int = 0
    attempt: int = 0
    failure: e.ModelFailed | None = None
    sampling: bool = False
    ending: bool = False


def the_turn_goes_on_for_its_causes(events):
    """Input comes in order and unchanged, each cause is the event behind it, and Stop waits for all."""
    ledgers, settings = defaultdict(Ledger), None
    for seq, event in enumerate(events, 1):
        own = ledgers[event.agent]
        match event:
            case e.SessionOpened():
                ledgers, settings = defaultdict(Ledger), event.settings
                ledgers[None].sources.append(event.source)
            case e.SubagentSpawned():
                ledgers[event.child] = Ledger([("user_input", seq, event.task)], ["subagent"])
            case e.PromptSubmitted() | e.InputSteered():
                own.queue.append(("user_input", seq, event.text))
                if own.sampling:
                    assert type(events[seq]) is e.RequestCancelled
            case e.MailQueued():
                own.queue.append(("subagent", seq, event.text))
            case e.AsyncDrained(queued_context=str()):
                own.queue.append(("async_hook", seq, event.queued_context))
            case e.TurnStarted():
                ledgers[event.agent] = Ledger(own.queue, own.sources, tokens=own.tokens)
            case e.InputTaken() | e.TurnReopened():
                assert own.queue
                own.judged = set()
            case e.StartAnnounced():
                assert event.source == own.sources.pop(0)
            case e.PromptAccepted() | e.MailDelivered() | e.ContextAdded(input=int()):
                kind, queued_at, text = own.queue.pop(0)
                assert (event.input, event.text) == (queued_at, text)
                own.causes.append((kind, queued_at))
                own.judged.add(type(event))
            case e.PromptRejected() | e.InputDropped():
                assert event.input == own.queue.pop(0)[1]
                own.judged.add(type(event))
            case e.ToolEnded() if any(call.id == event.call for call in own.reply.calls):
                own.causes.append(("tool_result", seq))
            case e.StopBlocked():
                own.causes += [("stop_hook", seq)] * len(event.blocks)
                assert type(events[seq]) is not e.CompactionStarted
            case e.CompactionStarted(trigger="auto"):
                assert settings.auto_compact_token_limit is not None
            case e.HistoryCompacted():
                own.causes.append(("compaction", seq))
                own.sources += [] if event.agent else ["compact"]
                own.tokens = 0
            case e.TurnContinued():
                _check_continuation(event, own, settings)
            case e.ModelRequested() | e.SummaryRequested():
                _check_request(event, own, settings)
                if own.sampling and any(kind == "user_input" for kind, _, _ in own.queue):
                    assert type(events[seq]) is e.RequestCancelled
            case e.ModelResponded():
                own.reply, own.sampling, own.tokens = event, False, event.usage.input
                own.causes = [] if event.done else [("model_not_done", seq)]
            case e.ModelFailed():
                own.failure, own.sampling = event, False
            case e.RequestCancelled():
                own.failure, own.sampling = None, False
            case e.StopRequested():
                assert own.reply.done and not own.reply.calls and not own.queue
            case e.TurnEnding():
                own.ending = True
            case e.TurnFailed():
                assert event.error == own.failure.error
                assert not own.failure.retryable or own.attempt > settings.max_retries
            case e.TurnCompleted(reason="prompt_rejected"):
                assert e.PromptRejected in own.judged and e.PromptAccepted not in own.judged


def _check_continuation(event, own, settings):
    assert own.reply
    assert [(cause.kind, cause.seq) for cause in event.causes] == own.causes
    kinds = {cause.kind for cause in event.causes}
    assert kinds != {"compaction"}, "the token limit alone is no reason"
    if "tool_result" in kinds and settings.auto_compact_token_limit:
        assert own.tokens < settings.auto_compact_token_limit


def _check_request(event, own, settings):
    assert not own.ending
    if own.failure:
        assert own.failure.retryable and event.attempt == own.attempt + 1 <= settings.max_retries + 1
    else:
        assert event.attempt == 1
    own.attempt, own.failure, own.sampling = event.attempt, None, type(event) is e.ModelRequested
    if own.sampling:
        assert not own.sources
        assert own.reply or own.tokens < (settings.auto_compact_token_limit or math.inf)
        assert e.PromptAccepted in own.judged or e.PromptRejected not in own.judged


def calls_run_on_authority(events):
    """A call runs on the word of policy, a hook or an approver. Patches, MCP and subagent calls run alone."""
    review, crashed = None, False
    rulings, asked, answers, open_calls, started = {}, {}, {}, defaultdict(dict), set()
    for event in events:
        match event:
            case e.SessionOpened():
                review, crashed = event.settings.review, False
            case e.CrashNoticed():
                crashed = True
            case e.ToolCalled(parent=None):
                open_calls[event.agent][event.call] = event
            case e.PolicyAsked() if event.call in open_calls[event.agent]:
                names = [call.name for call in open_calls[event.agent].values()]
                assert len(names) == 1 or set(names) <= {"exec_command", "teleport"}
            case e.PolicyAnswered():
                rulings[event.call] = event.ruling
            case e.ApprovalAsked():
                asks_reviewer = review != "off" and event.call not in answers
                assert event.approver == ("reviewer" if asks_reviewer else "user")
                asked[event.call] = event.approver
            case e.ApprovalAnswered():
                assert event.approver == asked.pop(event.call)
                answers[event.call] = event.approver, event.answer
            case e.ToolStarted():
                started.add(event.call)
                if event.allowed_by == "policy":
                    assert rulings[event.call] == "allowed"
                    assert review != "strict" or answers[event.call] == ("reviewer", "pass")
                elif event.allowed_by != "hook":
                    assert answers[event.call] == (event.allowed_by, "approve")
            case e.ToolEnded():
                open_calls[event.agent].pop(event.call, None)
                if type(event) is e.ToolAborted and (event.call in started or not crashed):
                    assert event.outcome_unknown == crashed


def endings_have_their_consequences(events):
    """An interrupt ends the turn, an ended turn waits for no hook, and a parent hears of its child's end."""
    awaited, is_open, interrupted = defaultdict(set), False, set()
    for index, event in enumerate(events):
        match event:
            case e.SessionOpened() | e.CloseRequested() | e.CrashNoticed():
                is_open = type(event) is e.SessionOpened
            case e.HookStarted(mode="sync"):
                awaited[event.agent].add(event.run)
            case e.HookCompleted() | e.HookCancelled():
                awaited[event.agent].discard(event.run)
            case e.InterruptRequested():
                interrupted.add(event.agent)
            case e.ModelRequested() | e.ToolStarted() | e.StopRequested():
                assert event.agent not in interrupted
            case e.TurnEnded():
                assert not awaited[event.agent]
                assert event.agent not in interrupted or type(event) in (e.TurnInterrupted, e.TurnAbandoned)
                interrupted.discard(event.agent)
                if event.agent and is_open:
                    mail = [getattr(later, "sender", None) for later in events[index + 1 : index + 2]]
                    assert (mail == [event.agent]) == (type(event) is not e.TurnInterrupted)


def work_is_cut_short_only_for_cause(events):
    """A request is cancelled by a steer or the turn's end, and a cancelled approval ends the turn."""
    unheard = defaultdict(set)
    for index, event in enumerate(events):
        match event:
            case e.InputSteered():
                unheard[event.agent].add(index + 1)
            case e.PromptAccepted() | e.PromptRejected() | e.InputDropped():
                unheard[event.agent].discard(event.input)
            case e.RequestCancelled() if not unheard[event.agent]:
                assert type(_next_move(events, index)) in (e.TurnEnding, e.TurnInterrupted, e.TurnAbandoned)
            case e.ApprovalAnswered(answer="cancel") if not event.call.startswith("mcp"):
                assert _next_move(events, index) == e.TurnInterrupted(agent=event.agent, by="approval")


def _next_move(events, index):
    tidying = e.InputDropped | e.RequestCancelled
    later = following(events, index)
    return next(event for event in later if isinstance(event, e.TurnEvent) and not isinstance(event, tidying))


def awaiting_is_honoured(events):
    """A reply's calls wait for its PostModelRequest hooks, and `wait_agent` for a child that has ended."""
    observers, busy = defaultdict(set), set()
    for event in events:
        match event:
            case e.HookStarted(event="PostModelRequest", mode="sync"):
                observers[event.agent].add(event.run)
            case e.HookCompleted() | e.HookCancelled():
                observers[event.agent].discard(event.run)
            case e.ToolCalled():
                assert not observers[event.agent]
            case e.TurnStarted():
                busy.add(event.agent)
            case e.TurnEnded():
                busy.discard(event.agent)
            case e.ToolReturned(is_error=False) if event.call.startswith("wait"):
                assert busy.isdisjoint(json.loads(event.output)["status"])
