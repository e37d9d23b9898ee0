"""An explanation as text: the answer, the evidence, the cost, the ending, and what to do."""

from collections.abc import Iterator
from itertools import groupby

from turnflow.analysis.why import Explanation, Loop, Turn
from turnflow.analysis.why.links import subagent_file
from turnflow.analysis.why.turn import Costs
from turnflow.errors import InputError
from turnflow.render.hooks import AFTER_FAILURE, describe_fault, hook_name
from turnflow.render.text import clip, labelled, paint, plural, safe
from turnflow.render.why import loops
from turnflow.render.why.answer import answer, leading_loop
from turnflow.render.why.ending import ending_advice, ending_rows, reason_of
from turnflow.render.why.words import Rows, cost_table, excerpt, share_in_words, span, times, why_command

_LOOPS_SHOWN = 4
_SUBAGENTS_SHOWN = 5
_OTHER_RUNAWAYS_SHOWN = 3
_MANY_POLLS = 10


def render_why(explanation: Explanation, turn: int | None = None, every: bool = False) -> list[str]:
    """The lines that explain turn number `turn`, by default the last, or `every` turn."""
    if not explanation.turns and turn is None:
        return [_no_turns(explanation), *labelled(_file_rows(explanation))]
    if every:
        return _paragraphs(_every_turn(explanation))
    chosen = choose_turn(explanation, turn)
    return _paragraphs([*_one_turn(explanation, chosen), _elsewhere(explanation, chosen)])


def choose_turn(explanation: Explanation, number: int | None) -> Turn:
    for turn in reversed(explanation.turns):
        if number in (None, turn.number):
            return turn
    has = plural(explanation.turn_count, "turn")
    raise InputError(f"{explanation.path or 'the session'} has {has}, so there is no turn {number}")


def _paragraphs(paragraphs: list[list[str]]) -> list[str]:
    return [line for paragraph in paragraphs if paragraph for line in ("", *paragraph)][1:]


def _no_turns(explanation: Explanation) -> str:
    if copied := explanation.copied_turns:
        return f"The session has no turn of its own, only {copied:,} copied from the session that it forked."
    return "The session has no turns yet."


def _every_turn(explanation: Explanation) -> list[list[str]]:
    paragraphs = [labelled(_file_rows(explanation), indent="")]
    # The turns of a goal chain have one answer between them.
    for _, group in groupby(explanation.turns, key=lambda turn: id(turn.chain or turn)):
        *_, turn = group
        first = turn.chain.loop.first_turn if turn.chain else turn.number
        title = span("Turn", first, turn.number)
        paragraphs += _one_turn(explanation, turn, title)
    for turn in explanation.subagent_turns:
        paragraphs += _one_turn(explanation, turn, f"Subagent {clip(turn.agent or '')}, turn {turn.number}")
    return paragraphs


def _one_turn(explanation: Explanation, turn: Turn, title: str | None = None) -> list[list[str]]:
    chain = turn.chain if turn.chain and turn.chain.turns > 1 else None
    costs, whose = (chain.costs, "the chain's") if chain else (turn.costs, "the turn's")
    shown = _loops_to_show(turn)
    blocks = [loops.evidence(loop, explanation, costs.tokens, whose) for loop in shown]
    if (mail := turn.late_mail) and not chain:
        sender = f" from {clip(mail.sender, 60)}" if mail.sender else ""
        blocks.append([("message", excerpt(mail.text)), ("where", f"line {mail.line}{sender}")])
    facts = _fact_rows(explanation, turn, alone=title is None)
    # One call aligns the labels of all blocks.
    lines = iter(labelled(row for block in (*blocks, facts) for row in block))
    *evidence, closing = [[next(lines) for _ in block] for block in (*blocks, facts)]
    headline = paint(answer(turn), "strong")
    return [
        [f"{paint(title, 'faint')}: {headline}" if title else headline],
        *evidence,
        cost_table(costs, cite=True) if len(costs.by_cause) > 1 else [],
        closing,
        list(dict.fromkeys(_advice(explanation, turn, shown, costs))),
    ]


def _loops_to_show(turn: Turn) -> list[Loop]:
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
    return rows


def _fact_rows(explanation: Explanation, turn: Turn, *, alone: bool) -> Rows:
    rows = _file_rows(explanation) if alone else []
    start = f"{turn.number} of {explanation.turn_count}, " if turn.agent is None else ""
    start += f"from line {turn.line}"
    if turn.started_by != "user":
        start += ", started by " + {"parent": "its parent", "task_notification": "a background task"}.get(
            turn.started_by, f"a {turn.started_by}"
        )
    rows.append(("turn", f"{start}: {excerpt(turn.prompt, 70)}" if turn.prompt else start))
    if tokens := turn.tokens:
        rows.append(("tokens", f"{tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out"))
    elif turn.model_steps:
        rows.append(("tokens", "none were reported"))
    rows += _subagent_rows(explanation, turn)
    for trouble in turn.troubles:
        hook, place = hook_name(trouble.hook), f"({times(trouble.count)}, from line {trouble.line})"
        if trouble.fault is None:
            rows.append(("skipped", safe(f"{hook} is untrusted or disabled, and did not run {place}")))
        else:
            so = f", so {AFTER_FAILURE[trouble.event]}" if trouble.event in AFTER_FAILURE else ""
            what = excerpt(describe_fault(trouble.event, trouble.fault), 160)
            rows.append(("failed", safe(f"{hook} {what}{so} {place}")))
    if turn.gap_line:
        rows.append(
            ("gap", f"evidence is missing or damaged at line {turn.gap_line}, so counts may be short")
        )
    return rows + ending_rows(turn, is_last=turn.number == explanation.turn_count)


def _subagent_rows(explanation: Explanation, turn: Turn) -> Rows:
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


def _advice(explanation: Explanation, turn: Turn, shown: list[Loop], costs: Costs) -> Iterator[str]:
    lead = leading_loop(turn)
    explained = lead and loops.blocked_inside(lead)
    faulty = [loop for loop in shown if (loop.is_runaway or loop.is_broken) and loop is not explained]
    for loop in faulty:
        yield from loops.remedy(loop)
    yield from ending_advice(turn, explanation.opening.program if explanation.opening else "")
    if "stop_hook" in turn.costs.by_cause and reason_of(turn) == "answered" and not (faulty or turn.troubles):
        yield "This is no runaway: the hook sent the model back, and then let the turn end."
    if turn.late_mail:
        yield "To get one answer only, have the model wait for its subagents before it answers."
    polls = sum(cost.steps for cost in costs.polling.values())
    polled = sum(cost.tokens for cost in costs.polling.values())
    if polls >= _MANY_POLLS and polled * 10 >= costs.tokens > 0:
        yield (
            f"Polling took {share_in_words(polled, costs.tokens)} of the tokens, as each poll sends the whole "
            "context again. Ask for longer waits."
        )


def _elsewhere(explanation: Explanation, turn: Turn) -> list[str]:
    """The runaways that this turn's answer does not cover."""
    others = [
        loop
        for loop in explanation.runaways
        if loop.agent is not None or not loop.first_turn <= turn.number <= loop.last_turn
    ]
    lines = []
    for loop in others[:_OTHER_RUNAWAYS_SHOWN]:
        if loop.agent is None:
            place = span("Turn", loop.first_turn, loop.last_turn)
            command = why_command(explanation.path, loop.last_turn)
        else:
            place, command = f"Subagent {clip(loop.agent)}", f"{why_command(explanation.path)} --all"
        lines += [paint(f"{place} looped: {loops.in_brief(loop)}.", "warn"), f"  {command}"]
    if more := others[_OTHER_RUNAWAYS_SHOWN:]:
        lines.append(f"--all shows {plural(len(more), 'more runaway')}.")
    return lines
