"""All that must hold for an order of inputs, beyond the invariants. The order may stop anywhere."""

from tests.properties.oracles import claude, codex
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, ToolOutput
from turnflow.lifecycle.work import AskModel, RunHook, RunTool, Wait, pending

ORACLES_OF = {"codex": codex, "claude": claude}


def audit(batches, state):
    batches_add_up_to_what_is_pending(batches, state)
    events = [event for batch in batches for event in batch.events]
    if not oracles_know(batches, state):
        scripts_stay_out_of_sight(events)
        return
    oracles = ORACLES_OF[state.host.name]
    for oracle in oracles.ORACLES:
        oracle(events)
    started = [work for batch in batches for work in batch.start]
    oracles.hooks_read_the_facts(events, {w.run: w.stdin for w in started if isinstance(w, RunHook)})


def oracles_know(batches, state):
    """They state the hosts' rules. Some inputs come only from recorded sessions or from embedded agents."""
    return state.opening.settings.max_steps is None and not any(
        isinstance(input, e.TurnTriggered | e.CommandGiven | e.MailQueued | e.HistoryFilled)
        or getattr(input, "overflow", False)
        or any(call.route == "script" for call in getattr(input, "calls", ()))
        for input in (batch.events[0] for batch in batches)
    )


def scripts_stay_out_of_sight(events):
    """Hooks see only a script's inner calls, and the model only the script."""
    histories = Histories(HOSTS)
    for event in events:
        assert not (isinstance(event, e.HookDue) and (event.call or "").startswith("script"))
        for item in histories.apply(event):
            assert not (isinstance(item, ToolOutput) and item.call.id.startswith("inner"))


def batches_add_up_to_what_is_pending(batches, state):
    """A runtime that follows the batches has just the work under way that the state waits for."""
    under_way = {}
    for batch in batches:
        answered = [work.id for work in under_way.values() if ends(batch.events[0], work)]
        assert len(answered) <= 1
        under_way |= {work.id: work for work in batch.start}
        for work_id in {*answered, *batch.cancel}:
            del under_way[work_id]
        acts = any(isinstance(work, RunTool) for work in batch.start)
        assert batch.must_sync or not (acts or isinstance(batch.events[-1], e.TurnEnded))
    assert tuple(under_way.values()) == pending(state)


def ends(input, work):
    if isinstance(work, RunHook):
        return getattr(input, "run", None) == work.run and type(input) is not e.HookBackgrounded
    if isinstance(work, AskModel):
        return (input.agent, getattr(input, "request", None)) == (work.agent, work.request)
    call = getattr(work.then, "call", None) if isinstance(work, Wait) else work.call.id
    return call is not None and (input.agent, getattr(input, "call", None)) == (work.agent, call)
