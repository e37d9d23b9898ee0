"""Codex's rules for hooks, said once more and in another way, to judge a simulated session's records."""

import re
from itertools import islice, takewhile

from tests.properties.oracles.firing import Firing, following
from turnflow.lifecycle import events as e

TOOL_NAMES = {
    "exec_command": ["Bash"],
    "apply_patch": ["apply_patch", "Edit", "Write"],
    "spawn_agent": ["spawn_agent", "Agent"],
    "wait_agent": ["multi_agent_v1wait_agent"],
    "close_agent": ["multi_agent_v1close_agent"],
}
UNANNOUNCED = ("SessionStart", "SubagentStart", "SessionEnd", "UserPromptSubmit", "PreModelRequest")
SPILLS_ABOVE_BYTES = 10_000


def selects(matcher, names):
    if names is None or matcher in (None, "*"):
        return True
    whole = re.fullmatch(r"[\w|]+", matcher)
    return any((re.fullmatch if whole else re.search)(matcher, name) for name in names)


def the_matching_hooks_fire(events):
    """At each point exactly the matching hooks start, in configured order, and at no other."""
    opening, closing, types, calls, triggers = None, False, {}, {}, {}

    def expected(hook_event, names=None):
        declared = (*opening.handlers, *opening.withheld)
        return [hook.id for hook in declared if hook.event == hook_event and selects(hook.matcher, names)]

    firing = Firing(events, expected)
    fire_next, have_fired = firing.next, firing.earlier
    for index, event in enumerate(events):
        agent = event.agent
        match event:
            case e.HookDue() | e.HookSkipped():
                firing.note(index, UNANNOUNCED)
            case e.SessionOpened():
                opening, closing = event, False
            case e.CloseRequested() | e.CrashNoticed():
                closing = True
            case e.SessionClosed(crashed=False):
                have_fired(index, "SessionEnd", ["other"])
            case e.SubagentSpawned():
                types[event.child] = [event.agent_type]
            case e.TurnStarted():
                firing.forget(agent)
                triggers[agent] = "manual" if type(events[index - 1]) is e.CompactionRequested else "auto"
            case e.StartAnnounced():
                have_fired(
                    index, "SubagentStart" if agent else "SessionStart", types.get(agent, [event.source])
                )
            case e.PromptAccepted() | e.PromptRejected():
                have_fired(index, "UserPromptSubmit")
            case e.ModelRequested() | e.SummaryRequested():
                have_fired(index, "PreModelRequest")
            case e.ModelResponded() | e.SummaryReceived() | e.ModelFailed() | e.RequestCancelled():
                if not closing:
                    fire_next(index, "PostModelRequest")
            case e.ToolCalled():
                calls[event.call] = TOOL_NAMES.get(event.name, [event.name])
                sound = event.route != "unknown" and event.args != {}
                if sound and not isinstance(events[index + 1], e.ToolCalled | e.ToolAborted):
                    fire_next(index, "PreToolUse", calls[event.call])
            case e.PolicyAnswered():
                strict = opening.settings.review == "strict"
                if event.ruling == "needs_approval" or (event.ruling == "allowed" and strict):
                    fire_next(index, "PermissionRequest", calls[event.call])
            case e.ToolReturned(is_error=False):
                fire_next(index, "PostToolUse", calls[event.call])
            case e.CompactionStarted():
                assert event.trigger == triggers[agent]
                fire_next(index, "PreCompact", [event.trigger])
            case e.HistoryCompacted():
                fire_next(index, "PostCompact", [triggers[agent]])
            case e.StopRequested():
                fire_next(index, "SubagentStop" if agent else "Stop", types.get(agent))
            case e.TurnInterrupted(agent=None) if not closing:
                fire_next(index, "Interrupt")


def results_fold(events):
    """A group completes at its last exit, in configured order, with the effect of its verdicts."""
    groups, members, exits = {}, {}, {}
    for index, event in enumerate(events):
        if type(event) is e.HookStarted and event.mode != "async":
            members[event.run] = event
            groups.setdefault(event.group or event.run, []).append(event.run)
        elif isinstance(event, e.HookExited | e.HookErrored) and event.run in members:
            exits[event.run] = index
            first = members[event.run]
            runs = groups[first.group or first.run]
            done = list(takewhile(lambda later: type(later) is e.HookCompleted, following(events, index)))
            assert [each.run for each in done] == (runs if all(run in exits for run in runs) else [])
            if done and first.mode == "sync":
                rest = islice(following(events, index + len(done)), 24)
                _check_effect(first.event, done, exits, [x for x in rest if type(x) is not e.OutputSpilled])


def _check_effect(hook_event, done, exits, rest):
    blocked = [each for each in done if each.verdict.status == "blocked"]
    stopped = [each for each in done if each.verdict.status == "stopped"]
    objectors = [each for each in done if each in blocked or each in stopped]
    if hook_event == "UserPromptSubmit":
        judgement, *rest = rest
        assert getattr(judgement, "hook", None) == (objectors[0].hook if objectors else None)
    for each in done:
        if each.verdict.context is not None:
            added, *rest = rest
            assert (type(added), added.hook) == (e.ContextAdded, each.hook)
            assert_shown(each.verdict.context, added.text)
    effect = rest[0] if rest else None
    match hook_event:
        case "PreToolUse":
            _check_pre_tool_use(done, blocked, exits, effect)
        case "PermissionRequest" if blocked:
            assert (type(effect), effect.hook) == (e.ToolDenied, blocked[0].hook)
            assert effect.reason == blocked[0].verdict.reason
        case "PermissionRequest":
            allowed = any(each.verdict.allows for each in done)
            assert type(effect) is (e.ToolStarted if allowed else e.ApprovalAsked)
        case "PostToolUse":
            assert type(effect) is e.ToolFinished
            assert_shown("\n\n".join(each.verdict.reason for each in objectors), effect.feedback or "")
        case "Stop" | "SubagentStop":
            _check_stop(blocked, stopped, effect)
        case "SessionStart" | "SubagentStart":
            then = next((later for later in rest[1:] if type(later) is not e.InputDropped), None)
            assert (type(then) in (e.TurnCompleted, e.TurnReopened)) == bool(objectors)
        case "PreCompact" | "PostCompact":
            then = next(later for later in rest if type(later) is not e.InputDropped)
            by_hook = getattr(then, "by", None) == "compaction_hook" and then.hook
            assert by_hook == (objectors[0].hook if objectors else False)


def _check_pre_tool_use(done, blocked, exits, effect):
    rewriters = sorted((each for each in done if each.verdict.rewrite), key=lambda each: exits[each.run])
    if blocked:
        assert (type(effect), effect.hook) == (e.ToolBlocked, blocked[0].hook)
        assert effect.reason == blocked[0].verdict.reason
    elif not rewriters:
        is_bad = effect.call.startswith("bad_patch")
        assert type(effect) in ((e.ToolRefused,) if is_bad else (e.PolicyAsked, e.ToolDelegated))
    elif type(effect) is e.ToolRefused:
        assert "command" not in rewriters[-1].verdict.rewrite
    else:
        assert (type(effect), effect.hook) == (e.ToolRewritten, rewriters[-1].hook)
        assert list(effect.args.values()) == list(rewriters[-1].verdict.rewrite.values())


def _check_stop(blocked, stopped, effect):
    if type(effect) is e.StopBlocked:
        assert blocked and not stopped
        for each, block in zip(blocked, effect.blocks, strict=True):
            assert block.hook == each.hook
            assert_shown(each.verdict.reason, block.reason)
    elif type(effect) is not e.TurnReopened:
        assert effect.reason == ("hook_stopped" if stopped else "cap" if blocked else "answered")


def assert_shown(text, shown):
    if len(text.encode()) <= SPILLS_ABOVE_BYTES:
        assert shown == text
    else:
        assert "Full hook output saved to: /spills/" in shown
        assert len(shown.encode()) < SPILLS_ABOVE_BYTES + 200


def each_agent_has_eight_async_slots(events):
    for agent in {event.agent for event in events}:
        _check_slots([event for event in events if event.agent == agent])


def _check_slots(events):
    running, waiting = set(), []
    for event in events:
        match event:
            case e.HookQueued():
                assert len(running) == 8
                waiting.append(event.run)
            case e.HookStarted(mode="async"):
                assert not waiting or waiting.pop(0) == event.run
                running.add(event.run)
                assert len(running) <= 8
            case e.HookCompleted() | e.HookCancelled():
                running.discard(event.run)
                waiting = [run for run in waiting if run != event.run]
            case e.HookExited() | e.HookErrored() | e.ModelResponded():
                assert len(running) == 8 or not waiting


def only_closing_kills_what_no_turn_awaits(events):
    """Async and detached runs outlive a turn. They end with their session, or with their subagent."""
    unawaited, closing = set(), False
    for index, event in enumerate(events):
        match event:
            case e.SessionOpened() | e.CloseRequested() | e.CrashNoticed():
                closing = not isinstance(event, e.SessionOpened)
            case e.HookDue() if event.mode != "sync":
                unawaited.add(event.run)
            case e.HookCancelled() if event.run in unawaited and not closing:
                after = next(later for later in events[index:] if not isinstance(later, e.HookCancelled))
                assert isinstance(after, e.SubagentClosed) and after.child == event.agent


def async_results_are_drained(events):
    """Only context and warnings survive. They are taken in at a turn's start and after a step."""
    is_async, finished = set(), {}
    for index, event in enumerate(events):
        match event:
            case e.SessionOpened():
                finished = {}
            case e.HookDue(mode="async"):
                is_async.add(event.run)
            case e.HookCompleted() if event.run in is_async:
                verdict = event.verdict
                assert verdict.status in ("completed", "failed")
                assert verdict.rewrite is None and not verdict.allows
                if verdict.context is not None or verdict.warning is not None:
                    finished.setdefault(event.agent, []).append(event)
            case e.TurnStarted():
                if finished.get(event.agent) and event.started_by != "command":
                    assert type(events[index + 1]) in (e.AsyncDrained, e.OutputSpilled)
            case e.AsyncDrained():
                result = finished[event.agent].pop(0)
                assert (event.run, event.warning) == (result.run, result.verdict.warning)
                if result.verdict.context is not None:
                    assert_shown(result.verdict.context, event.queued_context or events[index + 1].text)
            case e.StopRequested():
                assert not finished.get(event.agent)
