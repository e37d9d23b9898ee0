"""A tool call's way through its guards, the policy, approval, the tool and the hooks after it."""

from turnflow.hooks.moments import Moment
from turnflow.hosts.codex import tools
from turnflow.hosts.codex.rules import subagents
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import CallPhase
from turnflow.lifecycle.points import result_moment
from turnflow.lifecycle.rules import ending
from turnflow.lifecycle.rules.calls import (
    first_question,
    meaning_of,
    needs_no_approval,
    next_call,
    refusal_of,
)
from turnflow.lifecycle.rules.dispatch import (
    NO_HOOKS,
    Events,
    FoldedRuns,
    add_contexts,
    cancel_runs,
    for_model,
    start_hooks,
)
from turnflow.lifecycle.state import Agent, OpenCall, State


def admit(state: State, agent: Agent) -> Events:
    yield from _propose(state, agent, next_call(agent))


def _propose(state: State, agent: Agent, called: e.ToolCalled) -> Events:
    yield called
    yield from on_call(state, agent, called)


def on_call(state: State, agent: Agent, called: e.ToolCalled) -> Events:
    call = agent.turn.calls[called.call]
    if refusal := refusal_of(state, agent, call):
        yield from _end(agent, call, refusal)
    elif (
        _feeds(call)
        or call.route == "script"
        or not (yield from start_hooks(state, agent, Moment.BEFORE_TOOL, call))
    ):
        yield from after_guards(state, agent, call, NO_HOOKS)


def _feeds(call: OpenCall) -> bool:
    return tools.fed_process(call.name, call.args) is not None


def after_guards(state: State, agent: Agent, call: OpenCall, outcome: FoldedRuns) -> Events:
    yield from add_contexts(state, agent, outcome, call.id)
    if outcome.effect == "block":
        blocker = outcome.deciders[0]
        reason = blocker.verdict.reason or ""
        yield from _end(
            agent, call, e.ToolBlocked(agent=agent.id, call=call.id, reason=reason, hook=blocker.hook)
        )
        return
    if outcome.effect == "rewrite":
        rewriter = outcome.deciders[0]
        args = tools.rewritten(call.name, call.args, rewriter.verdict.rewrite)
        if args is None:
            yield from _end(agent, call, e.ToolRefused(agent=agent.id, call=call.id, code="bad_rewrite"))
            return
        yield e.ToolRewritten(agent=agent.id, call=call.id, args=args, hook=rewriter.hook)
    if tools.misuses_patch(call.name, call.args):
        yield e.ToolRefused(agent=agent.id, call=call.id, code="bad_patch")
    elif inner := tools.inner_call(call.name, call.args):
        yield e.ToolDelegated(agent=agent.id, call=call.id)
        inner_id = f"{call.id}-patch-{state.seq}"
        yield from _propose(
            state,
            agent,
            e.ToolCalled(agent=agent.id, call=inner_id, name=inner[0], args=inner[1], parent=call.id),
        )
    else:
        yield e.PolicyAsked(agent=agent.id, call=call.id)


def on_ruling(state: State, agent: Agent, event: e.PolicyAnswered) -> Events:
    call = agent.turn.calls[event.call]
    if event.ruling == "forbidden":
        yield from _end(
            agent, call, e.ToolDenied(agent=agent.id, call=call.id, by="policy", reason=event.reason)
        )
    elif needs_no_approval(state, call):
        yield from _run(state, agent, call, "policy")
    elif call.route == "script" or not (yield from start_hooks(state, agent, Moment.APPROVAL, call)):
        yield from after_approval_hooks(state, agent, call, NO_HOOKS)


def after_approval_hooks(state: State, agent: Agent, call: OpenCall, outcome: FoldedRuns) -> Events:
    if outcome.effect == "block":
        denier = outcome.deciders[0]
        denial = e.ToolDenied(
            agent=agent.id, call=call.id, by="hook", reason=denier.verdict.reason, hook=denier.hook
        )
        yield from _end(agent, call, denial)
    elif outcome.effect == "allow":
        yield from _run(state, agent, call, "hook")
    elif call.ruling == "needs_hook_approval":
        yield from _end(agent, call, e.ToolDenied(agent=agent.id, call=call.id, by="policy"))
    else:
        yield first_question(state, agent, call)


def on_answer(state: State, agent: Agent, event: e.ApprovalAnswered) -> Events:
    call = agent.turn.calls[event.call]
    meaning = meaning_of(state, call, event)
    if meaning == "interrupt":
        yield from ending.interrupt(state, agent, "approval")
    elif meaning == "deny":
        yield from _end(
            agent, call, e.ToolDenied(agent=agent.id, call=call.id, by=event.approver, reason=event.reason)
        )
    elif meaning == "ask_user":
        yield e.ApprovalAsked(agent=agent.id, call=call.id, approver="user")
    else:
        yield from _run(state, agent, call, meaning)


def _run(state: State, agent: Agent, call: OpenCall, allowed_by: e.Authority) -> Events:
    yield e.ToolStarted(agent=agent.id, call=call.id, allowed_by=allowed_by)
    if call.route == "subagents":
        yield from subagents.answer(state, agent, call)
        if call.phase is CallPhase.RETURNED:
            yield from on_return(state, agent, call)


def on_return(state: State, agent: Agent, call: OpenCall) -> Events:
    assert call.result is not None
    if call.route == "script":
        yield from _abort_inner_calls(state, agent, call)
        yield e.ToolFinished(agent=agent.id, call=call.id)
        return
    # A command's hooks run once, for the call that sees it exit.
    has_hooks = call.result.process is None and (call.fed_command or not _feeds(call))
    if not (has_hooks and (yield from start_hooks(state, agent, result_moment(call.result), call))):
        yield from after_result_hooks(state, agent, call, NO_HOOKS)


def after_result_hooks(state: State, agent: Agent, call: OpenCall, outcome: FoldedRuns) -> Events:
    yield from add_contexts(state, agent, outcome, call.id)
    feedback = None
    if outcome.effect == "feedback":
        text = "\n\n".join(decider.verdict.reason or "" for decider in outcome.deciders)
        feedback = yield from for_model(state, agent, text)
    yield from _end(agent, call, e.ToolFinished(agent=agent.id, call=call.id, feedback=feedback))


def _abort_inner_calls(state: State, agent: Agent, outer: OpenCall) -> Events:
    """A script need not wait for the calls that it has made."""
    for call in [call for call in agent.turn.calls.values() if call.parent == outer.id]:
        yield from _abort_inner_calls(state, agent, call)
        yield from cancel_runs([run for run in ending.awaited_runs(state, agent) if run.due.call == call.id])
        yield e.ToolAborted(agent=agent.id, call=call.id)


def _end(agent: Agent, call: OpenCall, end: e.ToolEnded) -> Events:
    yield end
    if call.parent is not None and agent.turn.calls[call.parent].phase is CallPhase.DELEGATED:
        yield e.ToolFinished(agent=end.agent, call=call.parent)
