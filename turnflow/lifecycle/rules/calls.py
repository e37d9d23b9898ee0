"""A tool call's way through PreToolUse, policy, approval, the tool and PostToolUse."""

from turnflow.hooks import tools
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import CallPhase
from turnflow.lifecycle.rules import ending, subagents
from turnflow.lifecycle.rules.dispatch import NO_HOOKS, Events, Outcome, add_contexts, for_model, start_hooks
from turnflow.lifecycle.state import Agent, OpenCall, State, Turn
from turnflow.lifecycle.values import Call


def can_admit(state: State, turn: Turn) -> bool:
    if not turn.waiting_calls:
        return False
    first = next(iter(turn.calls.values()), None)
    return first is None or not (_is_exclusive(state, first) or _is_exclusive(state, turn.waiting_calls[0]))


def _is_exclusive(state: State, call: Call | OpenCall) -> bool:
    """Codex runs such a call alone, hooks included. The other calls of one reply overlap."""
    if tools.is_mcp(call.name):
        return not call.name.startswith(state.opening.settings.parallel_mcp_tools)
    return call.name == "apply_patch" or call.route == "subagents"


def admit(state: State, agent: Agent) -> Events:
    call = agent.turn.waiting_calls[0]
    yield from _propose(
        state,
        agent,
        e.ToolCalled(agent=agent.id, call=call.id, name=call.name, args=call.args, route=call.route),
    )


def _propose(state: State, agent: Agent, called: e.ToolCalled) -> Events:
    yield called
    call = agent.turn.calls[called.call]
    if call.route == "unknown":
        yield e.ToolRefused(agent=agent.id, call=call.id, code="unknown_tool")
    elif call.route == "inexact":
        yield e.ToolRefused(agent=agent.id, call=call.id, code="inexact_arguments")
    elif not tools.is_well_formed(call.name, call.args):
        yield from _end(call, e.ToolRefused(agent=agent.id, call=call.id, code="bad_arguments"))
    elif not (yield from start_hooks(state, agent, "PreToolUse", tools.hook_names(call.name), call.id)):
        yield from after_pre_tool_use(state, agent, call, NO_HOOKS)


def after_pre_tool_use(state: State, agent: Agent, call: OpenCall, outcome: Outcome) -> Events:
    yield from add_contexts(state, agent, outcome, call.id)
    if outcome.effect == "block":
        blocker = outcome.deciders[0]
        reason = blocker.verdict.reason or ""
        yield from _end(call, e.ToolBlocked(agent=agent.id, call=call.id, reason=reason, hook=blocker.hook))
        return
    if outcome.effect == "rewrite":
        rewriter = outcome.deciders[0]
        args = tools.rewritten(call.name, call.args, rewriter.verdict.rewrite)
        if args is None:
            yield from _end(call, e.ToolRefused(agent=agent.id, call=call.id, code="bad_rewrite"))
            return
        yield e.ToolRewritten(agent=agent.id, call=call.id, args=args, hook=rewriter.hook)
    if tools.misuses_patch(call.name, call.args):
        yield e.ToolRefused(agent=agent.id, call=call.id, code="bad_patch")
    elif patch := tools.patch_in_shell(call.name, call.args):
        yield e.ToolDelegated(agent=agent.id, call=call.id)
        inner_id = f"{call.id}-patch-{state.seq}"
        yield from _propose(
            state,
            agent,
            e.ToolCalled(agent=agent.id, call=inner_id, name="apply_patch", args=patch, parent=call.id),
        )
    else:
        yield e.PolicyAsked(agent=agent.id, call=call.id)


def on_ruling(state: State, agent: Agent, event: e.PolicyAnswered) -> Events:
    call = agent.turn.calls[event.call]
    if event.ruling == "forbidden":
        yield from _end(call, e.ToolDenied(agent=agent.id, call=call.id, by="policy", reason=event.reason))
    elif event.ruling == "allowed" and state.opening.settings.review != "strict":
        yield from _run(state, agent, call, "policy")
    elif not (
        yield from start_hooks(state, agent, "PermissionRequest", tools.hook_names(call.name), call.id)
    ):
        yield from after_permission_request(state, agent, call, NO_HOOKS)


def after_permission_request(state: State, agent: Agent, call: OpenCall, outcome: Outcome) -> Events:
    if outcome.effect == "block":
        denier = outcome.deciders[0]
        denial = e.ToolDenied(
            agent=agent.id, call=call.id, by="hook", reason=denier.verdict.reason, hook=denier.hook
        )
        yield from _end(call, denial)
    elif outcome.effect == "allow":
        yield from _run(state, agent, call, "hook")
    else:
        reviewed = state.opening.settings.review != "off"
        yield e.ApprovalAsked(agent=agent.id, call=call.id, approver="reviewer" if reviewed else "user")


def on_answer(state: State, agent: Agent, event: e.ApprovalAnswered) -> Events:
    call = agent.turn.calls[event.call]
    if event.answer == "approve":
        yield from _run(state, agent, call, event.approver)
    elif event.answer == "cancel" and not tools.is_mcp(call.name):  # Codex only drops a cancelled MCP call
        yield from ending.interrupt(state, agent, "approval")
    elif event.answer != "pass" or event.approver == "user":
        yield from _end(
            call, e.ToolDenied(agent=agent.id, call=call.id, by=event.approver, reason=event.reason)
        )
    elif call.ruling == "allowed":
        yield from _run(state, agent, call, "policy")
    else:
        yield e.ApprovalAsked(agent=agent.id, call=call.id, approver="user")


def _run(state: State, agent: Agent, call: OpenCall, allowed_by: e.Authority) -> Events:
    yield e.ToolStarted(agent=agent.id, call=call.id, allowed_by=allowed_by)
    if call.route == "subagents":
        yield from subagents.answer(state, agent, call)
        if call.phase is CallPhase.RETURNED:
            yield from on_return(state, agent, call)


def on_return(state: State, agent: Agent, call: OpenCall) -> Events:
    succeeded = call.result is not None and not call.result.is_error
    if not (
        succeeded
        and (yield from start_hooks(state, agent, "PostToolUse", tools.hook_names(call.name), call.id))
    ):
        yield from after_post_tool_use(state, agent, call, NO_HOOKS)


def after_post_tool_use(state: State, agent: Agent, call: OpenCall, outcome: Outcome) -> Events:
    yield from add_contexts(state, agent, outcome, call.id)
    feedback = None
    if outcome.effect == "feedback":
        text = "\n\n".join(decider.verdict.reason or "" for decider in outcome.deciders)
        feedback = yield from for_model(state, agent, text)
    yield from _end(call, e.ToolFinished(agent=agent.id, call=call.id, feedback=feedback))


def _end(call: OpenCall, end: e.ToolEnded) -> Events:
    yield end
    if call.parent is not None:
        yield e.ToolFinished(agent=end.agent, call=call.parent)
