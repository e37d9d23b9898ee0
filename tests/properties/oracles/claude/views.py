"""What Claude Code's hooks read and what its model sees, judged from the events alone."""

from collections import defaultdict

from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, Message, ToolOutput
from turnflow.lifecycle.values import Call


def hooks_read_the_facts(events, stdins):
    facts, calls, shared, batches = defaultdict(dict), {}, {}, defaultdict(list)
    for seq, event in enumerate(events, 1):
        own = facts[event.agent]
        match event:
            case e.SessionOpened():
                shared = {"permission_mode": "default", "transcript_path": "/transcripts/session.jsonl"}
            case e.PermissionsGranted():
                shared["permission_mode"] = event.grants[-1].mode
            case e.SubagentSpawned():
                facts[event.child] = {"agent_id": event.child, "agent_type": event.agent_type}
            case e.TurnStarted(agent=None):
                shared["prompt_id"] = event.turn_id
                batches[None] = []
            case e.ModelResponded():
                own["last_assistant_message"], batches[event.agent] = (event.text or "").strip(), []
            case e.SummaryReceived():
                own["compact_summary"] = event.text
            case e.StopRequested():
                own["stop_hook_active"] = event.stop_hook_active
            case e.ToolCalled():
                calls[event.call] = {
                    "tool_name": event.name,
                    "tool_use_id": event.call,
                    "tool_input": event.args,
                }
            case e.ToolRewritten():
                calls[event.call]["tool_input"] = event.args
            case e.ToolReturned():
                calls[event.call] |= {"error": event.output, "tool_response": event.response or event.output}
            case e.ToolEnded():
                batches[event.agent].append(event.call)
            case e.HookDue() if seq in stdins:
                stdin = stdins[seq]
                known = {"session_id": "session", "hook_event_name": event.event, **shared, **own}
                if stdin.get("agent_type") == "":
                    summariser = {"agent_id": stdin["agent_id"], "agent_type": "", "stop_hook_active": False}
                    known |= summariser | {"last_assistant_message": own["compact_summary"].strip()}
                elif event.event == "StopFailure":
                    # A summary's failure names the summariser.
                    known.pop("last_assistant_message", None)
                    known.pop("agent_id", None)
                elif stdin.get("reason") == "clear":
                    assert stdin["prompt_id"] != known.pop("prompt_id", None)
                known |= calls.get(event.call, {})
                assert "turn_id" not in stdin and (not event.agent or "agent_id" in stdin)
                assert all(stdin[name] == known[name] for name in stdin.keys() & known.keys()), (seq, stdin)
                if "tool_calls" in stdin:
                    assert {each["tool_use_id"] for each in stdin["tool_calls"]} == set(batches[event.agent])


def the_model_sees_a_whole_history(events):
    """Every call has its result before the next prompt or reply. The prompts are accepted ones."""
    histories, accepted, shown = Histories(HOSTS), defaultdict(list), {}
    for event in events:
        histories.apply(event)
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
                items, unanswered = histories[event.agent].items, set()
                for item in items:
                    if type(item) is Call:
                        unanswered.add(item.id)
                    elif type(item) is ToolOutput:
                        unanswered.remove(item.call.id)
                        assert item.text == shown.get(item.call.id, item.text)
                    else:
                        assert not unanswered or item.kind in ("context", "interrupted")
                assert not unanswered
                prompts = [item.text for item in items if type(item) is Message and item.kind == "user"]
                assert not prompts or prompts == accepted[event.agent][-len(prompts) :]
