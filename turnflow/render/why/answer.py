"""The one sentence that an explanation leads with."""

from turnflow.analysis.why import ExplainedTurn, Loop
from turnflow.analysis.why.costs import PROMPT, UNPROMPTED
from turnflow.analysis.why.turn import Chain
from turnflow.render.text import plural
from turnflow.render.why import loops
from turnflow.render.why.ending import how_it_ended
from turnflow.render.why.words import STARTERS, listing, span, times

_BECAUSE = {
    "user_input": "because the user typed while it ran",
    "compaction": "after a compaction",
    "goal": "because its goal was not yet met",
    "max_tokens": "because a reply hit the output limit",
    "async_hook": "because an async hook's context arrived",
    "subagent": "because a subagent's message arrived",
    "model_not_done": "because the model said that it had not finished",
    "nudge": "because the host asked the model again",
    "unknown": "for an unknown reason (the file holds no evidence)",
}


def chain_of(turn: ExplainedTurn) -> Chain | None:
    """The chain that answers for the turn. One turn makes no chain, and a sound chain hides no runaway."""
    chain = turn.chain
    if chain is None or chain.turns == 1 or not chain.is_one_story:
        return None
    return chain if chain.loop.is_runaway or not turn.own_runaway else None


def leading_loop(turn: ExplainedTurn) -> Loop | None:
    """The loop that answers the question, if one does."""
    chain = chain_of(turn)
    return chain.loop if chain else turn.own_runaway


def answer(turn: ExplainedTurn) -> str:
    chain = chain_of(turn)
    return f"{_chain_answer(chain)}." if chain else own_answer(turn)


def plain_after(turn: ExplainedTurn, earlier: Loop) -> str | None:
    """The answer for a last turn in which nothing happened, when something did before."""
    if turn.model_steps != 1 or chain_of(turn) or turn.reason != "answered":
        return None
    return f"The last turn did not continue, but {looped(earlier)}."


def looped(loop: Loop) -> str:
    place = "a subagent" if loop.agent else span("turn", loop.first_turn, loop.last_turn)
    verb = "ran away" if loop.is_runaway else "looped" if loop.count > 1 else "was sent back"
    return f"{place} {verb}: {loops.in_brief(loop)}"


def own_answer(turn: ExplainedTurn) -> str:
    """Whatever chain the turn is part of."""
    ending = how_it_ended(turn)
    if turn.model_steps <= 1 and turn.status == "unfinished":
        return f"The turn has {'one' if turn.model_steps else 'no'} model step, and no end on record."
    if not turn.model_steps:
        return f"The turn had no model step: {ending}."
    if turn.model_steps == 1:
        if turn.reason == "answered":
            return "The turn did not continue: the model answered in one step."
        return f"The turn did not continue: after one model step, {ending}."
    if turn.reason == "answered":
        return f"{_continued(turn)}."
    return f"{_continued(turn)}; {ending if turn.status == 'unfinished' else f'then {ending}'}."


def _chain_answer(chain: Chain) -> str:
    loop = chain.loop
    if loop.kind == "hook":
        clause = loops.in_brief(loop)
        return clause[0].upper() + clause[1:]
    is_unbroken = chain.last.number - loop.first_turn < chain.turns
    started = f"{STARTERS[loop.kind].capitalize()} started {chain.turns:,} turns{' in a row' * is_unbroken}"
    blocked = loops.blocked_inside(loop)
    if blocked and (loop.is_runaway or blocked.is_runaway):
        return f"{started}, while a hook blocked the same call {times(blocked.count)}"
    if not loop.is_runaway:
        return f"{started}, as it was not yet met"
    same = loop.texts[loop.text or ""]
    text = "reply" if loop.kind == "goal" else "message"
    reply = f", most with the same {text}" if same * 2 > chain.turns else ""
    stalled = "none" if loop.stalled_rounds >= loop.count else f"{loop.stalled_rounds:,} of them"
    return f"{started}{reply}, and {stalled} made {'any' if stalled == 'none' else 'no'} progress"


def _continued(turn: ExplainedTurn) -> str:
    count = turn.model_steps - 1
    start = f"The turn continued {times(count)}"
    lead = turn.own_runaway
    if lead and lead.kind == "compaction":
        return f"{start} in a compaction loop: {loops.in_brief(lead)}"
    if lead:
        part = "" if lead.spent.steps >= count else f", {max(lead.spent.steps, 1):,} of them"
        return f"{start}{part} because {loops.because(lead)}"
    first = UNPROMPTED.get(turn.started_by, PROMPT)
    charged = {kind: cost.steps - (kind == first) for kind, cost in turn.costs.by_cause.items()}
    kinds = sorted((kind for kind in charged if charged[kind]), key=lambda kind: -charged[kind])
    if len(kinds) == 1:
        sentence = f"{start} {_because(turn, kinds[0], count)}"
    else:
        parts = [f"{times(charged[kind])} {_because(turn, kind, charged[kind])}" for kind in kinds]
        sentence = f"{start}: {listing(parts)}"
    compactions = turn.costs.by_cause.get("compaction")
    if compactions and compactions.times and "compaction" not in kinds:
        sentence += f", with {plural(compactions.times, 'compaction')} on the way"
    return sentence


def _because(turn: ExplainedTurn, kind: str, count: int) -> str:
    if kind == "tool_result":
        polls = sum(cost.steps for cost in turn.costs.polling.values())
        if polls == count:
            return "because the model polled for running work"
        called = "because the model called " + ("a tool" if count == 1 else "tools")
        return f"{called} ({times(polls)} only to poll)" if polls else called
    if kind != "stop_hook":
        return _BECAUSE[kind]
    hooks = [loop for loop in turn.loops if loop.kind == "stop_hook"]
    if len(hooks) != 1:
        return f"because {len(hooks) or 'some'} Stop hooks blocked it"
    name = f"{loops.stop_event(hooks[0])} hook"
    return f"because a {name} is broken" if hooks[0].is_broken else f"because a {name} blocked it"
