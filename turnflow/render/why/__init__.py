"""An explanation as text: the answer, the evidence, the cost, the ending, and what to do."""

from collections.abc import Iterator
from itertools import groupby

from turnflow.analysis.why import ExplainedTurn, Explanation, Loop
from turnflow.analysis.why.links import subagent_file
from turnflow.analysis.why.loops import SENDING_BACK
from turnflow.analysis.why.turn import Costs
from turnflow.errors import InputError
from turnflow.render.hooks import after_failure, describe_fault
from turnflow.render.text import clip, labelled, paint, plural, safe
from turnflow.render.why import loops
from turnflow.render.why.answer import answer, chain_of, leading_loop, looped, own_answer, plain_after
from turnflow.render.why.ending import ending_advice, ending_rows, reason_of
from turnflow.render.why.words import (
    Rows,
    cost_table,
    excerpt,
    named_hook,
    paragraphs,
    share_in_words,
    span,
    times,
    why_command,
)
from turnflow.sources.kinds import KINDS

_LOOPS_SHOWN = 4
_SUBAGENTS_SHOWN = 5
_OTHER_RUNAWAYS_SHOWN = 3
_MANY_POLLS = 10
_STARTERS = {
    "goal": ", started by a goal",
    "command": ", started by a command",
    "task_notification": ", started by a background task",
    "parent": ", started by its parent",
}


def render_why(explanation: Explanation, turn: int | None = None, every: bool = False) -> list[str]:
    """The lines that explain turn number `turn`, by default the last, or `every` turn."""
    if not explanation.turns and turn is None:
        return [_no_turns(explanation), *labelled(_file_rows(explanation))]
    if every:
        return paragraphs(_every_turn(explanation))
    chosen = choose_turn(explanation, turn)
    earlier = _loops_elsewhere(explanation, chosen)
    pointers = _pointers(explanation, earlier)
    if turn is None and earlier and (headline := plain_after(chosen, earlier[0])):
        # The pointer only repeats the headline, but for its command.
        pointers[0] = "To see that loop:"
        return paragraphs([*_one_turn(explanation, chosen, headline=headline), pointers])
    return paragraphs([*_one_turn(explanation, chosen), pointers])


def choose_turn(explanation: Explanation, number: int | None) -> ExplainedTurn:
    for turn in reversed(explanation.turns):
        if number in (None, turn.number):
            return turn
    has = plural(explanation.turn_count, "turn")
    raise InputError(f"{explanation.path or 'the session'} has {has}, so there is no turn {number}")


def _no_turns(explanation: Explanation) -> str:
    if copied := explanation.copied_turns:
        return f"The session has no turn of its own, only {copied:,} copied from the session that it forked."
    return "The session has no turns yet."


def _every_turn(explanation: Explanation) -> Iterator[list[str]]:
    yield labelled(_file_rows(explanation), indent="")
    for _, group in groupby(explanation.turns, key=lambda turn: turn.chain or turn):
        turns = list(group)
        last = turns[0].chain.last if turns[0].chain else turns[0]
        # The turns of a goal chain have one answer between them, which comes first.
        if chain := chain_of(last):
            yield from _one_turn(explanation, last, span("ExplainedTurn", chain.loop.first_turn, last.number))
        told = [turn for turn in turns if turn is not last and turn.stands_out]
        yield [f"{paint(f'Turn {t.number}', 'faint')}: {own_answer(t)}" for t in told if chain_of(t)]
        for turn in (*told, last):
            if not chain_of(turn):
                yield from _one_turn(explanation, turn, f"Turn {turn.number}")
    for turn in explanation.subagent_turns:
        yield from _one_turn(explanation, turn, f"Subagent {clip(turn.agent or '')}, turn {turn.number}")


def _one_turn(
    explanation: Explanation, turn: ExplainedTurn, title: str | None = None, headline: str | None = None
) -> list[list[str]]:
    chain = chain_of(turn)
    costs = chain.costs if chain else turn.costs
    whole, whose = (explanation.tokens, "the session's") if chain else (costs.tokens, "the turn's")
    shown = _loops_to_show(turn)
    blocks = [
        loops.evidence(loop, explanation, next((outer for outer in shown if loop in outer.inside), None))
        for loop in shown
    ]
    for loop, block in zip(shown, blocks, strict=True):
        is_costed = loop.kind in SENDING_BACK or loop is leading_loop(turn)
        if loop.tokens and is_costed and not loops.is_one_off(loop):
            part = f", {share_in_words(loop.tokens, whole)} of {whose} tokens" if loop.tokens <= whole else ""
            block.append(("cost", f"{loop.tokens:,} tokens{part}"))
    if (mail := turn.late_mail) and not chain:
        sender = f", from {clip(mail.sender, 60)}" if mail.sender else ""
        blocks.append([("message", excerpt(mail.text)), ("where", f"line {mail.line}{sender}")])
    facts = [*(_file_rows(explanation) if title is None else ()), *_fact_rows(explanation, turn)]
    # One call aligns the labels of all blocks.
    lines = iter(labelled(row for block in (*blocks, facts) for row in block))
    *evidence, closing = [[next(lines) for _ in block] for block in (*blocks, facts)]
    headline = paint(headline or answer(turn), "strong")
    return [
        [f"{paint(title, 'faint')}: {headline}" if title else headline],
        *evidence,
        cost_table(costs, cite=True) if len(costs.by_cause) > 1 else [],
        closing,
        list(dict.fromkeys(_advice(explanation, turn, shown, costs))),
    ]


def _loops_to_show(turn: ExplainedTurn) -> list[Loop]:
    lead = leading_loop(turn)
    blocked = lead and loops.blocked_inside(lead)
    others = sorted(
        turn.loops, key=lambda loop: (not loop.is_runaway, loop.kind == "blocked_call", -loop.count)
    )
    worth = (
        loop for loop in (lead, blocked, *others) if loop and (loop.kind != "compaction" or loop.is_runaway)
    )
    return list(dict.fromkeys(worth))[:_LOOPS_SHOWN]


def _file_rows(explanation: Explanation) -> Rows:
    rows = []
    if explanation.found_as_newest:
        rows.append(("file", f"{safe(explanation.path)} (the newest session)"))
    opening = explanation.opening
    if opening and opening.parent:
        rows.append(("parent", f"{clip(opening.parent)} (this is its subagent)"))
    elif opening and opening.forked_from:
        rows.append(("fork of", f"{clip(opening.forked_from)} (its turns are not counted here)"))
    if opening and (limits := KINDS[opening.program].limits):
        rows.append(("note", limits))
    return rows


def _fact_rows(explanation: Explanation, turn: ExplainedTurn) -> Rows:
    rows = []
    start = f"{turn.number} of {explanation.turn_count}, " if turn.agent is None else ""
    start += f"from line {turn.line}"
    start += _STARTERS.get(turn.started_by, "")
    rows.append(("turn", f"{start}: {excerpt(turn.prompt, 70)}" if turn.prompt else start))
    if chain_of(turn):
        rows.append(("", own_answer(turn)))
    if (tokens := turn.tokens) and tokens.total:
        rows.append(("tokens", f"{tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out"))
    elif turn.model_steps:
        rows.append(("tokens", "none were reported"))
    rows += _subagent_rows(explanation, turn)
    for trouble in turn.troubles:
        hook, place = (
            named_hook(trouble.event, trouble.hook),
            f"({times(trouble.count)}, from line {trouble.line})",
        )
        if trouble.fault is None:
            rows.append(("skipped", safe(f"{hook} is untrusted or disabled, and did not run {place}")))
        else:
            so = f", so {then}" if (then := after_failure(trouble.event)) else ""
            what = excerpt(describe_fault(trouble.event, trouble.fault), 160)
            rows.append(("failed", safe(f"{hook} {what}{so} {place}")))
    if turn.gap_line:
        rows.append(
            ("gap", f"evidence is missing or damaged at line {turn.gap_line}, so counts may be short")
        )
    return rows + ending_rows(turn, is_last=turn.number == explanation.turn_count)


def _subagent_rows(explanation: Explanation, turn: ExplainedTurn) -> Rows:
    rows = []
    for child in turn.subagents[:_SUBAGENTS_SHOWN]:
        own = [each for each in explanation.subagent_turns if each.agent == child.id]
        file = None if own or explanation.path is None else subagent_file(explanation.path, child.id)
        name = f"{clip(child.id)} (line {child.line})"
        if own:
            rows.append(("subagent", f"{name}: {answer(own[-1])}"))
        else:
            rows.append(("subagent", f"line {child.line}; see {why_command(file)}" if file else name))
    if more := turn.subagents[_SUBAGENTS_SHOWN:]:
        rows.append(("", f"and {len(more):,} more"))
    return rows


def _advice(explanation: Explanation, turn: ExplainedTurn, shown: list[Loop], costs: Costs) -> Iterator[str]:
    lead = leading_loop(turn)
    explained = lead and loops.blocked_inside(lead)
    # A young loop is no runaway yet, but if something else had to end it, the same remedy holds.
    cut_off = reason_of(turn) == "cap" or turn.status in ("interrupted", "unfinished")
    stuck = [
        loop
        for loop in shown
        if cut_off and loop.kind == "stop_hook" and loop.stalled_rounds == loop.count > 1
    ]
    faulty = [
        loop
        for loop in shown
        if (loop.is_runaway or loop.is_broken or loop in stuck) and loop is not explained
    ]
    for loop in faulty:
        yield from loops.remedy(loop)
    yield from ending_advice(turn, explanation.opening)
    sent_back = any(loop.kind == "stop_hook" and not loops.is_one_off(loop) for loop in shown)
    if sent_back and reason_of(turn) == "answered" and not (faulty or turn.troubles):
        yield "This is no runaway: the hook sent the model back, and then let the turn end."
    if turn.late_mail:
        yield "To get one answer only, have the model wait for its subagents before it answers."
    polls = sum(cost.steps for cost in costs.polling.values())
    polled = sum(cost.tokens for cost in costs.polling.values())
    if polls >= _MANY_POLLS and polled * 10 >= costs.tokens > 0:
        part = share_in_words(polled, costs.tokens)
        yield f"Polling took {part} of the tokens: each poll sends the whole context. Ask for longer waits."
    if "unknown" in costs.by_cause:
        yield "`turnflow replay` shows all that the file holds between those steps."


def _loops_elsewhere(explanation: Explanation, turn: ExplainedTurn) -> list[Loop]:
    """The runaways that this turn's answer does not cover; failing those, the longest harmless loop."""
    found = explanation.runaways
    if not found and explanation.longest_loop and not turn.costs.unasked_tokens:
        found = [explanation.longest_loop]
    return [loop for loop in found if loop.agent or not loop.first_turn <= turn.number <= loop.last_turn]


def _pointers(explanation: Explanation, others: list[Loop]) -> list[str]:
    lines = []
    for loop in others[:_OTHER_RUNAWAYS_SHOWN]:
        command = why_command(explanation.path, None if loop.agent else loop.last_turn)
        lines += [
            paint(f"Elsewhere, {looped(loop)}.", "warn"),
            f"  {command}{' --all' if loop.agent else ''}",
        ]
    if more := others[_OTHER_RUNAWAYS_SHOWN:]:
        lines.append(f"--all shows {plural(len(more), 'more runaway')}.")
    return lines
