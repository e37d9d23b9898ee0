"""A tool call's way through its check, its guards, the policy, approval, the tool and the hooks after it."""

from collections.abc import Iterator

from attrs import evolve

from turnflow.hooks.moments import Moment
from turnflow.hosts.claude import policy, results, tools
from turnflow.hosts.claude.rules import subagents, turn
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import CallPhase
from turnflow.lifecycle.points import result_moment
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
    complete_group,
    context_of,
    start_hooks,
)
from turnflow.lifecycle.rules.ending import awaited_runs
from turnflow.lifecycle.state import Agent, OpenCall, State


def admit(state: State, agent: Agent) -> Events:
    called = next_call(agent)
    yield evolve(called, args=tools.tidied(called.name, called.args, state.cwd))
    call = agent.turn.calls[called.call]
    if refusal := refusal_of(state, agent, call):
        yield refusal
    elif call.name in tools.WRITERS and agent.type in subagents.READING_TYPES:
        yield e.ToolRefused(agent=agent.id, call=call.id, code="unknown_tool")
    elif call.name in (*tools.READERS, *tools.WRITERS):
        yield e.CheckAsked(agent=agent.id, call=call.id)
    else:
        yield from _guard(state, agent, call)


def on_check(state: State, agent: Agent, event: e.CheckAnswered) -> Events:
    if event.problem is None:
        yield from _guard(state, agent, agent.turn.calls[event.call])
    else:
        yield e.ToolRefused(agent=agent.id, call=event.call, code="bad_call", problem=event.problem)


def _guard(state: State, agent: Agent, call: OpenCall) -> Events:
    if not (yield from start_hooks(state, agent, Moment.BEFORE_TOOL, call)):
        yield from after_guards(state, agent, call, NO_HOOKS)


def after_guards(state: State, agent: Agent, call: OpenCall, outcome: FoldedRuns) -> Events:
    rewriters = list(_rewriters(outcome))
    # A file tool that was given a relative path complains of a rewrite even if the same hook exits 2.
    is_relative = call.name in tools.FILE_TOOLS and not call.args["file_path"].startswith("/")
    is_own = is_relative and outcome.deciders[:1] == rewriters[-1:]
    is_overruled = outcome.effect == "block" and not is_own
    rewrite = _rewrite(state, agent, call, rewriters[-1]) if rewriters and not is_overruled else None
    if is_relative or not isinstance(rewrite, e.ToolRefused):
        yield from add_contexts(state, agent, outcome, call.id)
    if isinstance(rewrite, e.ToolRefused):
        yield from _guards_halt(agent, call)
        yield rewrite
        return
    if outcome.effect == "defer":
        yield e.ToolDeferred(agent=agent.id, call=call.id, hook=outcome.deciders[0].hook)
        return
    if outcome.effect == "block":
        blocker = outcome.deciders[0]
        yield from _guards_halt(agent, call, blocker.verdict.reason)
        yield e.ToolBlocked(
            agent=agent.id, call=call.id, reason=blocker.verdict.reason or "", hook=blocker.hook
        )
        return
    yield from filter(None, [rewrite])
    yield e.PolicyAsked(agent=agent.id, call=call.id, hooks_say=_heeded(state, call, outcome))


def _rewriters(outcome: FoldedRuns) -> Iterator[e.HookCompleted]:
    """An allow that ends after another hook's ask or defer is lost with its rewrite."""
    is_held = False
    for result in outcome.results:
        verdict = result.verdict
        if verdict.rewrite is not None and not (is_held and verdict.allows):
            yield result
        is_held = is_held or verdict.asks or verdict.defers


def _guards_halt(agent: Agent, call: OpenCall, reason: str | None = None) -> Events:
    """A guard's stop counts as its call ends, unless a rule or the user denies it, or it is interrupted."""
    if (stopper := call.stopper) and not (call.result and results.is_interrupted(call.result)):
        text = stopper.verdict.stop_reason or reason
        yield e.TurnHalted(agent=agent.id, hook=stopper.hook, text=text, call=call.id)


def _heeded(state: State, call: OpenCall, outcome: FoldedRuns) -> e.HooksSay | None:
    if outcome.effect not in ("allow", "ask"):
        return None
    says: e.HooksSay = "ask" if outcome.effect == "ask" else "allow"
    mode = policy.current_mode(state.opening.settings, state.grants)
    is_heeded = policy.heeds_guard(says, call.as_call(), mode, tools.Folders.of(state.opening, state.cwd))
    return says if is_heeded else None


def _rewrite(
    state: State, agent: Agent, call: OpenCall, rewriter: e.HookCompleted
) -> e.ToolRewritten | e.ToolRefused:
    args = tools.rewritten(call.name, call.args, rewriter.verdict.rewrite)
    if args is None:
        return e.ToolRefused(agent=agent.id, call=call.id, code="bad_rewrite")
    if call.name in tools.FILE_TOOLS:
        args = {**args, "file_path": tools.Folders.of(state.opening, state.cwd).resolved(args["file_path"])}
    return e.ToolRewritten(agent=agent.id, call=call.id, args=args, hook=rewriter.hook)


def on_ruling(state: State, agent: Agent, event: e.PolicyAnswered) -> Events:
    call = agent.turn.calls[event.call]
    if event.ruling == "forbidden":
        yield e.ToolDenied(agent=agent.id, call=call.id, by="policy", reason=event.reason)
    elif call.hooks_say == "approve" or (call.hooks_say == "allow" and event.ruling == "needs_approval"):
        yield from _run(state, agent, call, "hook")
    elif call.hooks_say != "ask" and needs_no_approval(state, call):
        yield from _run(state, agent, call, "policy")
    else:
        # The hooks race the user.
        yield from start_hooks(state, agent, Moment.APPROVAL, call)
        yield first_question(state, agent, call)


def after_approval_hooks(state: State, agent: Agent, call: OpenCall, outcome: FoldedRuns) -> Events:
    if outcome.effect == "none":
        return
    decider = outcome.deciders[0]
    verdict = decider.verdict
    yield e.ApprovalWithdrawn(agent=agent.id, call=call.id)
    if verdict.interrupts:
        yield from turn.interrupt(state, agent, "approval_hook", decider.hook)
    elif outcome.effect == "block":
        yield from _guards_halt(agent, call)
        yield e.ToolDenied(agent=agent.id, call=call.id, by="hook", reason=verdict.reason, hook=decider.hook)
    else:
        if verdict.grants:
            yield e.PermissionsGranted(agent=agent.id, hook=decider.hook, grants=verdict.grants)
        if verdict.rewrite is None:
            yield from _run(state, agent, call, "hook")
            return
        if isinstance(rewrite := _rewrite(state, agent, call, decider), e.ToolRefused):
            yield from _guards_halt(agent, call)
        yield rewrite
        if call.id in agent.turn.calls:
            yield e.PolicyAsked(agent=agent.id, call=call.id, hooks_say="approve")


def on_answer(state: State, agent: Agent, event: e.ApprovalAnswered) -> Events:
    call = agent.turn.calls[event.call]
    meaning = meaning_of(state, call, event)
    if meaning == "ask_user":
        yield e.ApprovalAsked(agent=agent.id, call=call.id, approver="user")
        return
    yield from complete_group(state, [run for run in awaited_runs(state, agent) if run.due.call == call.id])
    if meaning == "interrupt":
        yield from turn.interrupt(state, agent, "approval")
    elif meaning == "deny":
        yield e.ToolDenied(agent=agent.id, call=call.id, by=event.approver, reason=event.reason)
    else:
        yield from _run(state, agent, call, meaning)


def _run(state: State, agent: Agent, call: OpenCall, allowed_by: e.Authority) -> Events:
    yield e.ToolStarted(agent=agent.id, call=call.id, allowed_by=allowed_by)
    if call.route == "subagents":
        yield from subagents.spawn(state, agent, call)
        if call.phase is CallPhase.RETURNED:
            yield from on_return(state, agent, call)


def on_return(state: State, agent: Agent, call: OpenCall) -> Events:
    assert call.result is not None
    if not (yield from start_hooks(state, agent, result_moment(call.result), call)):
        yield from after_result_hooks(state, agent, call, NO_HOOKS)


def after_result_hooks(state: State, agent: Agent, call: OpenCall, outcome: FoldedRuns) -> Events:
    """A block's reason stands beside the output. Only a response in the tool's own shape replaces that."""
    replacement = None
    for result in outcome.results:
        if result.verdict.status != "stopped":
            for text in filter(None, (result.verdict.reason, (yield from context_of(state, agent, result)))):
                yield e.ContextAdded(agent=agent.id, hook=result.hook, call=call.id, text=text)
        if (text_of_rewrite := results.replaced_text(call.name, result.verdict.rewrite)) is not None:
            replacement = text_of_rewrite
    yield from turn.halts(agent, outcome.results, call.id)
    yield from _guards_halt(agent, call)
    yield e.ToolFinished(agent=agent.id, call=call.id, feedback=replacement)
