"""Takes out of a plan what would race in Codex, and what its sandbox would change."""

from attrs import evolve

from tests.differential.strategies.sessions import needs_of

TOOL_EVENTS = {"PreToolUse", "PermissionRequest", "PostToolUse"}
# The main agent fires these while its subagent runs.
BESIDE_A_SUBAGENT = {"PreToolUse", "PostToolUse", "PreModelRequest", "PostModelRequest"}
# These have too short a timeout for a barrier, or run beside the turn.
NEVER_ASYNC = {"SessionEnd", "Interrupt", "PreModelRequest", "PostModelRequest"}


def without_races(plan):
    if any(hook.source.startswith("project") for hook in plan.hooks):
        # Codex may start to trust an unlisted project once a thread opens, after the hooks were listed.
        plan = evolve(plan, quirks={"project_trust": "trusted", **plan.quirks})
    plan = evolve(plan, steps=list(_steps(plan)))
    return evolve(plan, hooks=list(_hooks(plan)))


def _may_write(plan):
    if "sandbox" in plan.settings:
        return plan.settings["sandbox"] != "read-only"
    return "approval_policy" in plan.settings or plan.config.get("sandbox_mode", "read-only") != "read-only"


def _steps(plan):
    def allowed(moves):
        return [move for move in moves if "writes" not in move.needs or _may_write(plan)]

    observed = any(hook.event == "PostModelRequest" for hook in plan.hooks)
    spawned = False
    for step in plan.steps:
        moves = []
        for move in allowed(step.moves):
            if "subagent" not in move.needs:
                moves.append(move)
            elif not spawned:  # The recorder tells only one subagent apart.
                spawned = True
                moves.append(evolve(move, subagent=allowed(move.subagent)))
        step = evolve(step, moves=moves)
        if observed or "subagent" in needs_of([step]):
            # PostModelRequest races with what follows an abort, and an abort would leave a subagent alone.
            step = evolve(step, trigger=None, approvals=[each for each in step.approvals if each != "cancel"])
        yield step


def _hooks(plan):
    observed = any(hook.event == "PostModelRequest" for hook in plan.hooks)
    has_subagent = "subagent" in needs_of(plan.steps)
    has_rewrite = has_async = False
    for hook in plan.hooks:
        if observed and hook.event in TOOL_EVENTS:
            continue
        if has_subagent and hook.event in BESIDE_A_SUBAGENT:
            # Only a script that runs, and that gets the whole payload, lets a spawn and its wait pass.
            options = {key: value for key, value in hook.options.items() if key != "input"}
            trust = "trusted" if hook.trust == "modified" else hook.trust
            hook = evolve(hook, type="command", options=options, trust=trust)
        if hook.is_async and (has_async or hook.type != "command" or hook.event in NEVER_ASYNC):
            hook = evolve(hook, is_async=False)
        if hook.is_async:
            # Codex skips an async hook that would block on failure, and its waiter would wait in vain.
            has_async = True
            hook = evolve(hook, options={k: v for k, v in hook.options.items() if k != "onFailure"})
        # The rewrite that ends last wins, so only one hook may rewrite.
        others = [answer for answer in hook.answers if "updatedInput" not in answer.stdout]
        yield evolve(hook, answers=others) if has_rewrite else hook
        has_rewrite |= others != hook.answers
