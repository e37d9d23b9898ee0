"""Takes out of a plan what would race in Claude Code, or what its recorder could not tell apart."""

from itertools import pairwise

from attrs import evolve

# The stream reports the runs of these events, which the recorder needs for a handler that is no command.
IN_TURN = {"UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure"}
IN_TURN |= {"PostToolBatch", "Stop"}
# The first decision ends these events, and nothing waits for their other hooks.
FIRST_DECIDES = {"UserPromptSubmit", "PermissionRequest"}
MAY_BE_ASYNC = IN_TURN - {"PermissionRequest"}


def without_races(plan):
    if any("tokens" in reply for step in plan.steps for reply in step.opening):
        plan = evolve(
            plan, hooks=[_steady(hook) if hook.event == "PreCompact" else hook for hook in plan.hooks]
        )
    hooks = []
    for event_hooks in _by_event(plan.hooks):
        if "flaw" in plan.quirks and len(event_hooks) > 1:
            # The flaw may drop the local settings, and no hook may wait for one that was dropped.
            event_hooks = [hook for hook in event_hooks if hook.source != "local"]
        has_async = any(hook.is_async for hook in hooks)
        hooks += [_alone(event_hooks[0], has_async)] if len(event_hooks) == 1 else _chained(event_hooks)
    return evolve(plan, hooks=hooks, steps=list(_steps(plan)))


def predecessors(hooks):
    """Results are folded as they come, so an event's hooks end one after another, the last one first."""
    return {first.name: second.name for each in _by_event(hooks) for first, second in pairwise(each)}


def _by_event(hooks):
    events = dict.fromkeys(hook.event for hook in hooks)
    return [[hook for hook in hooks if hook.event == event] for event in events]


def _steady(hook):
    """A compaction that is blocked at first and allowed later would get a reply that is no summary."""
    return evolve(hook, answers=hook.answers[:1], repeats=True)


def _as_command(hook):
    return evolve(hook, type="command", options={k: v for k, v in hook.options.items() if k != "input"})


def _alone(hook, has_async):
    if hook.event not in IN_TURN:
        hook = _as_command(hook)
    may_be_async = hook.type == "command" and hook.event in MAY_BE_ASYNC and not has_async
    return hook if may_be_async else evolve(hook, is_async=False)


def _chained(hooks):
    """The hooks share a matcher and an `if`, so that each runs whenever the others do."""
    for hook in map(_as_command, hooks):
        options = {key: value for key, value in hook.options.items() if key != "if"}
        options |= {key: value for key, value in hooks[0].options.items() if key == "if"}
        if hook.event in FIRST_DECIDES and hook.name != hooks[0].name:
            hook = evolve(hook, answers=[answer for answer in hook.answers if answer.harmless])
        elif hook.event == "PostToolUse" and hook.name != hooks[0].name:
            # A stop ends this event at once.
            hook = evolve(
                hook, answers=[each for each in hook.answers if '"continue": false' not in each.stdout]
            )
        yield evolve(hook, matcher=hooks[0].matcher, options=options, is_async=False)


def _steps(plan):
    defers = any('"defer"' in answer.stdout for hook in plan.hooks for answer in hook.answers)
    has_unawaited_hooks = any(hook.event in ("Interrupt", "StopFailure") for hook in plan.hooks)
    # In the mode auto, a subagent's requests hold random ids and go through the classifier.
    spawned = plan.settings.get("permission_mode") == "auto"
    for step in plan.steps:
        # After a defer, a resumed session starts a turn that no step waits for.
        if defers and step.action[0] == "resume":
            continue
        moves = []
        for move in step.moves:
            # The recorder tells only one subagent apart.
            if "subagent" not in move.needs or not spawned:
                moves.append(move)
            spawned |= "subagent" in move.needs
        # Queued input starts the next turn at once, beside the hooks of an interrupt or a failure.
        is_racing = has_unawaited_hooks and step.trigger and step.trigger[0] == "steer"
        yield evolve(step, moves=moves, trigger=None if is_racing else step.trigger)
