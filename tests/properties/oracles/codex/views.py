"""What hooks read and what the model sees, judged from the events alone."""

from collections import defaultdict

from tests.properties.oracles.codex.hooks import TOOL_NAMES
from turnflow.hosts import HOSTS
from turnflow.hosts.codex.events import EVENTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, Message, ToolOutput
from turnflow.lifecycle.values import Call

SOMETIMES_SENT = {"agent_id", "agent_type", "parent_tool_use_id", "workspace_cwd", "tool_target_is_remote"}


def hooks_read_the_facts(events, stdins):
    facts, calls, prompts = defaultdict(dict), {}, {}
    for seq, event in enumerate(events, 1):
        own = facts[event.agent]
        match event:
            case e.SubagentSpawned():
                facts[event.child] = {"agent_id": event.child, "agent_type": event.agent_type}
            case e.TurnStarted():
                own["turn_id"] = event.turn_id
            case e.ModelResponded():
                own |= {"last_assistant_message": event.text, "status": "completed"}
            case e.SummaryReceived() | e.ModelFailed() | e.RequestCancelled():
                own["status"] = {e.ModelFailed: "failed", e.RequestCancelled: "cancelled"}.get(
                    type(event), "completed"
                )
            case e.StopRequested():
                own["stop_hook_active"] = event.stop_hook_active
            case e.ToolCalled():
                name = TOOL_NAMES.get(event.name, [event.name])[0]
                calls[event.call] = {"tool_name": name, "tool_use_id": event.call}
                calls[event.call]["tool_input"] = _tool_input(name, event.args)
            case e.ToolRewritten():
                calls[event.call]["tool_input"] = _tool_input(calls[event.call]["tool_name"], event.args)
            case e.ToolReturned():
                calls[event.call]["tool_response"] = _tool_response(calls[event.call]["tool_name"], event)
            case e.PromptAccepted() if event.agent in prompts:
                assert prompts.pop(event.agent) == event.text
            case e.PromptRejected() | e.TurnEnded():
                prompts.pop(event.agent, None)
            case e.HookDue() if event.run == seq:
                if seq not in stdins:
                    continue  # It was cancelled before it could start.
                stdin, fields = stdins[seq], set(EVENTS[event.event].stdin)
                known = {"session_id": "session", "hook_event_name": event.event, **own}
                known |= calls.get(event.call, {})
                reader = None if event.event == "SubagentStop" else event.agent
                known["transcript_path"] = f"/transcripts/rollout-{reader or 'session'}.jsonl"
                assert fields - SOMETIMES_SENT <= stdin.keys()
                assert ("agent_id" in stdin) == bool(event.agent)
                assert all(stdin[name] == known[name] for name in fields & known.keys()), (seq, stdin)
                if "prompt" in stdin:
                    prompts[event.agent] = stdin["prompt"]


def _tool_input(name, args):
    return {"command": next(iter(args.values()), None)} if name in ("Bash", "apply_patch") else args


def _tool_response(name, result):
    if name.startswith("mcp__"):
        return {"content": [{"type": "text", "text": result.output}], "isError": False}
    header = f"Exit code: {result.exit_code or 0}\nWall time: 0 seconds\nOutput:\n"
    return header + result.output if name == "apply_patch" else result.output


def the_model_sees_a_whole_history(events):
    """Each call has its result, in order. The prompts are the accepted ones, and feedback hides output."""
    histories, accepted, shown = Histories(HOSTS), defaultdict(list), {}
    for event in events:
        history = histories[event.agent]
        history.apply(event)
        match event:
            case e.PromptAccepted():
                accepted[event.agent].append(event.text)
            case e.ToolReturned():
                shown[event.call] = event.output
            case e.ToolFinished(feedback=str()):
                shown[event.call] = event.feedback
            case e.ToolAborted():
                shown.pop(event.call, None)
            case e.ModelRequested():
                items = history.items
                outputs = [item for item in items if type(item) is ToolOutput]
                assert [output.call for output in outputs] == [item for item in items if type(item) is Call]
                assert all(output.text == shown.get(output.call.id, output.text) for output in outputs)
                prompts = [item.text for item in items if type(item) is Message and item.kind == "user"]
                assert prompts == accepted[event.agent]
