"""Claude Code's rules for hooks, said once more and in another way."""

import json
import re
from itertools import islice, takewhile

from tests.properties.oracles.firing import Firing, following
from turnflow.lifecycle import events as e

UNANNOUNCED = ("SessionEnd", "UserPromptSubmit", "PermissionRequest", "PostToolBatch", "PostCompact")
SPILLS_ABOVE_CHARACTERS = 10_000


def selects(matcher, names):
    if names is None or matcher in (None, "*"):
        return True
    if re.fullmatch(r"[\w, |]+", matcher):
        return any(each.strip() in names for each in re.split("[,|]", matcher))
    return any(re.search(matcher, name) for name in names)


def the_matching_hooks_fire(events):
    """At each point exactly the matching hooks start, each command once, and at no other."""
    opening, ending, types, calls, triggers = None, None, {}, {}, {}
    asked, compacted, summarizing, begun = set(), set(), set(), False

    def expected(hook_event, names=None, args=None):
        fits = isinstance(args, dict) and names == ["Bash"] and args["command"].startswith("touch ")
        by_command = {
            getattr(hook, "command", hook.id) + (getattr(hook, "condition", None) or ""): hook.id
            for hook in (*opening.handlers, *opening.withheld)
            if hook.event == hook_event and selects(hook.matcher, names)
            if fits or not getattr(hook, "condition", None)
        }
        return list(by_command.values())

    def announce(index, agent):
        """A start whose hooks were interrupted is announced again."""
        if starts.get(agent) and agent not in announcing:
            announcing.add(agent)
            is_spawn = agent and starts[agent][0] != "compact"
            firing.next(index, "SubagentStart" if is_spawn else "SessionStart", starts[agent][:1])

    firing, starts, announcing, replied = Firing(events, expected), {}, set(), set()
    for index, event in enumerate(events):
        agent = event.agent
        if isinstance(event, e.ModelRequested | e.TurnContinued | e.TurnCompleted) and agent in compacted:
            compacted.remove(agent)
            firing.earlier(index, "PostCompact", [triggers[agent]])
        match event:
            case e.HookDue() | e.HookSkipped():
                assert agent is None or event.event != "UserPromptSubmit"
                firing.note(index, UNANNOUNCED)
            case e.SessionOpened():
                opening, ending, starts = event, None, {None: [event.source]}
                announcing.clear()
                announce(index, None)
            case e.StartAnnounced():
                starts[agent].pop(0)
                announcing.remove(agent)
                announce(index, agent)
            case e.CloseRequested() | e.CrashNoticed():
                ending = event
            case e.SessionClosed(crashed=False):
                firing.earlier(index, "SessionEnd", [ending.reason])
            case e.SubagentSpawned():
                types[event.child], starts[event.child] = [event.agent_type], [event.agent_type]
            case e.TurnStarted():
                firing.forget(agent)
                compacted.discard(agent)
                replied.discard(agent)
                triggers[agent] = "manual" if event.started_by == "command" else "auto"
                announce(index, agent)
                begun = begun if agent else event.started_by in ("command", "deferred_call")
            case e.PromptAccepted() | e.PromptRejected() | e.MailDelivered() | e.ContextAdded(input=int()):
                if agent is None:
                    firing.earlier(index, "UserPromptSubmit")
            case e.ModelRequested() | e.SummaryRequested():
                (summarizing.add if type(event) is e.SummaryRequested else summarizing.discard)(agent)
                begun = begun or agent is None
            case e.ToolCalled():
                calls[event.call] = ["Agent", "Task"] if event.name == "Agent" else [event.name], event.args
                asked.discard(event.call)
                is_sound = (
                    event.route != "unknown" and event.args != {} and event.name not in ("Read", "Write")
                )
                if is_sound and not isinstance(events[index + 1], e.ToolCalled | e.ToolAborted):
                    firing.next(index, "PreToolUse", *calls[event.call])
            case e.CheckAnswered(problem=None):
                firing.next(index, "PreToolUse", *calls[event.call])
            case e.ToolRewritten():
                calls[event.call] = calls[event.call][0], event.args
            case e.ApprovalAsked() if event.call not in asked:
                asked.add(event.call)
                firing.earlier(index, "PermissionRequest", *calls[event.call])
            case e.ToolReturned():
                firing.next(
                    index, "PostToolUseFailure" if event.is_error else "PostToolUse", *calls[event.call]
                )
            case e.ModelResponded():
                replied.add(agent)
            case e.InputTaken() if agent in replied:
                firing.earlier(index, "PostToolBatch")
            case e.CompactionStarted():
                assert event.trigger == triggers[agent]
                begun = begun or agent is None
                firing.next(index, "PreCompact", [event.trigger])
            case e.SummaryReceived():
                firing.next(index, "SubagentStop", [""])
            case e.ModelFailed() if agent in summarizing:
                firing.next(index, "StopFailure")
            case e.HistoryCompacted():
                compacted.add(agent)
                starts[agent].append("compact")
                announce(index, agent)
            case e.StopRequested():
                firing.next(index, "SubagentStop" if agent else "Stop", types.get(agent))
            case e.TurnFailed() if "context is full" not in event.error:
                firing.next(index, "StopFailure")
            case e.TurnInterrupted():
                announcing.discard(agent)
                if agent is None and begun and not ending and triggers[None] == "auto":
                    firing.next(index, "Interrupt", ["system" if event.by == "approval_hook" else "user"])


def results_fold(events):
    """A group is settled by its last exit, or by a first decision, and completes in the order of exits."""
    groups, first_of, exits, compacting = {}, {}, {}, set()
    for index, event in enumerate(events):
        match event:
            case e.HookStarted() if event.mode != "async":
                first_of[event.run] = event.group or event.run
                groups.setdefault(first_of[event.run], {})[event.run] = event
            case e.SessionOpened():
                mode = event.settings.permission_mode
            case e.PermissionsGranted():
                mode = event.grants[-1].mode
            case e.SummaryReceived():
                compacting.add(event.agent)
            case e.HistoryCompacted() | e.CompactionSkipped() | e.TurnEnded():
                compacting.discard(event.agent)
            case e.HookReleased() | e.HookCancelled() if event.run in first_of:
                del groups[first_of.pop(event.run)][event.run]
            case e.HookExited() | e.HookErrored() | e.HookBackgrounded() if event.run in first_of:
                group = groups[first_of[event.run]]
                due = group[event.run]
                if type(event) is e.HookBackgrounded:
                    del group[event.run], first_of[event.run]
                else:
                    exits[event.run] = index
                settling = list(
                    takewhile(
                        lambda x: type(x) in (e.HookReleased, e.HookCompleted), following(events, index)
                    )
                )
                done = _check_settling(due.event, group, exits, settling)
                if done and due.mode == "sync" and event.agent not in compacting:
                    rest = islice(following(events, index + len(settling)), 40)
                    _check_effect(due.event, done, [x for x in rest if type(x) is not e.OutputSpilled], mode)


def _check_settling(hook_event, group, exits, settling):
    done = [each for each in settling if type(each) is e.HookCompleted]
    released = [each.run for each in settling if type(each) is e.HookReleased]
    ended, running = (
        sorted(filter(exits.get, group), key=exits.get),
        [run for run in group if run not in exits],
    )
    if not running:
        assert [each.run for each in done] == ended
    elif settling:
        stops_after_a_tool = (hook_event, done[-1].verdict.status) == ("PostToolUse", "stopped")
        assert stops_after_a_tool or (
            hook_event in ("UserPromptSubmit", "PermissionRequest") and _decides(done[-1])
        )
        assert ([each.run for each in done], released) == (ended, running)
    if hook_event in ("UserPromptSubmit", "PermissionRequest"):
        assert not any(map(_decides, done[:-1]))
    return done


def _decides(result):
    return result.verdict.status in ("blocked", "stopped") or result.verdict.allows


def _check_effect(hook_event, done, rest, mode):
    objectors = [each for each in done if each.verdict.reason is not None]
    stopped = [each for each in done if each.verdict.status == "stopped"]
    contexts = [each for each in done if each.verdict.context]
    words = list(takewhile(lambda x: type(x) in (e.ContextAdded, e.TurnHalted), rest))
    effect = rest[len(words)] if len(rest) > len(words) else None
    halts = [each.hook for each in words if type(each) is e.TurnHalted]
    match hook_event:
        case "PreToolUse":
            is_refused, is_blocked = type(effect) is e.ToolRefused, type(effect) is e.ToolBlocked
            _assert_said([] if is_refused else [each.verdict.context for each in contexts], words)
            assert halts == [each.hook for each in stopped[-1:] if is_refused or is_blocked]
            _check_guards(done, objectors, rest[len(words) :], mode)
        case "PermissionRequest" if _decides(done[-1]):
            _check_approval(done[-1], rest)
        case "PermissionRequest":
            assert not rest or type(rest[0]) is not e.ApprovalWithdrawn
        case "PostToolUse" | "PostToolUseFailure":
            heard = [each.verdict for each in done if each not in stopped]
            said = [text for each in heard for text in (each.reason, each.context) if text]
            _assert_said(said, words)
            # A guard's stop follows.
            assert halts[: len(stopped)] == [each.hook for each in stopped] and len(halts) <= len(stopped) + 1
            assert type(effect) is e.ToolFinished
            outputs = [each.verdict.rewrite for each in done if each.verdict.rewrite]
            if outputs and effect.call.startswith("mcp"):
                assert json.loads(effect.feedback) == outputs[-1]
            else:
                is_replaced = outputs and effect.call.startswith("shell")
                assert effect.feedback == (outputs[-1]["stdout"].strip("\n") if is_replaced else None)
        case "PostToolBatch":
            _assert_said([each.verdict.context for each in contexts], words)
            assert type(effect) is (e.TurnCompleted if objectors or stopped else e.InputTaken)
        case "UserPromptSubmit":
            first = next(each for each in rest if type(each) is not e.AsyncDrained)
            if stopped:
                assert type(first) is not e.PromptRejected or first.is_put_off
            else:
                assert (type(first) is e.PromptRejected) == bool(objectors)
        case "PreCompact":
            assert (getattr(effect, "code", None) == "blocked") == bool(objectors)
            if type(effect) is e.SummaryRequested:
                declared = sorted(contexts, key=lambda each: each.run)
                _assert_shown([each.verdict.context for each in declared], effect.notes)
        case "Stop" | "SubagentStop":
            _check_stop(done, stopped, [each for each in rest if type(each) is not e.TurnHalted])


def _assert_said(texts, words):
    _assert_shown(texts, [each.text for each in words if type(each) is e.ContextAdded])


def _assert_shown(texts, shown):
    for text, seen in zip(texts, shown, strict=True):
        assert seen == text or (len(text) > SPILLS_ABOVE_CHARACTERS and "/spills/" in seen)


def _check_guards(done, objectors, rest, mode):
    rewrites = [each.verdict.rewrite for each in done if each.verdict.rewrite]
    if objectors:
        assert (type(rest[0]), rest[0].hook) == (e.ToolBlocked, objectors[-1].hook)
    elif rewrites and type(rest[0]) is e.ToolRefused:
        assert "command" not in rewrites[-1] or not rest[0].call.startswith("shell")
    elif any(each.verdict.defers for each in done):
        assert type(rest[0]) is e.ToolDeferred
    else:
        assert [rest[0].args] == rewrites[-1:] if rewrites else type(rest[0]) is e.PolicyAsked
        asks, allows = (any(getattr(each.verdict, name) for each in done) for name in ("asks", "allows"))
        allows &= not (mode == "plan" and rest[0].call.startswith("shell"))
        assert rest[bool(rewrites)].hooks_say == ("ask" if asks else "allow" if allows else None)


def _check_approval(decider, rest):
    verdict = decider.verdict
    withdrawal, effect, *_ = (each for each in rest if type(each) not in (e.PermissionsGranted, e.TurnHalted))
    assert type(withdrawal) is e.ApprovalWithdrawn
    assert (type(rest[1]) is e.PermissionsGranted) == bool(verdict.grants)
    if verdict.interrupts:
        assert type(effect) in (e.ToolAborted, e.ToolCalled, e.HookCancelled, e.RequestCancelled)
    elif verdict.rewrite:
        assert type(effect) in (e.ToolRewritten, e.ToolRefused)
    else:
        assert type(effect) is (e.ToolStarted if verdict.allows else e.ToolDenied)


def _check_stop(done, stopped, rest):
    said = [(each.hook, text) for each in done for text in (each.verdict.reason, each.verdict.context)]
    speakers = [hook for hook, text in said if text is not None]
    demands = list(takewhile(lambda each: type(each) in (e.StopBlocked, e.StopOverruled), rest))
    assert [block.hook for each in demands for block in each.blocks] == speakers
    if demands and type(demands[0]) is e.StopBlocked:
        assert not stopped
        return
    assert rest[len(demands)].reason == ("hook_stopped" if stopped else "cap" if speakers else "answered")


def async_hooks_decide_nothing(events):
    """They live until the session closes. Their words reach the model with the next results or prompt."""
    handlers, is_async, finished, closing = {}, set(), {}, False
    for index, event in enumerate(events):
        match event:
            case e.SessionOpened():
                handlers, closing = {each.id: each for each in event.handlers}, False
                finished = finished if event.source == "clear" else {}
            case e.CloseRequested() | e.CrashNoticed():
                closing = True
            case e.HookDue(mode="async") | e.HookBackgrounded():
                is_async.add(event.run)
            case e.HookCancelled() if event.run in is_async:
                assert closing
            case e.HookCompleted() if event.run in is_async:
                verdict, result = event.verdict, events[index - 1]
                assert verdict.status in ("completed", "failed") and not (verdict.rewrite or verdict.allows)
                wakes = handlers[event.hook].wakes and getattr(result, "exit_code", 0) == 2
                assert (type(next(following(events, index), None)) is e.MailQueued) == wakes
                if verdict.context or verdict.warning:
                    finished.setdefault(None, []).append(event.run)
            case e.AsyncDrained():
                assert event.run == finished[event.agent].pop(0) and event.queued_context is None
            case e.TurnContinued() if type(events[index - 1]) in (e.InputTaken, e.PromptAccepted):
                assert not finished.get(event.agent)
