"""An explanation as text: the answer, the evidence, the cost, the ending, and what to do."""

from collections.abc import Iterator
from itertools import groupby

from turnflow.analysis.why import ExplainedTurn, Explanation, Loop
from turnflow.analysis.why.costs import Costs
from turnflow.analysis.why.findings import account_findings
from turnflow.analysis.why.links import subagent_file
from turnflow.analysis.why.loops import SENDING_BACK, WAKING
from turnflow.analysis.why.turn import Chain
from turnflow.errors import InputError
from turnflow.render.text import clip, labelled, paint, plural, safe
from turnflow.render.why import findings, loops
from turnflow.render.why.answer import answer, chain_of, leading_loop, looped, own_answer, plain_after
from turnflow.render.why.ending import ending_advice, ending_rows, how_it_ended
from turnflow.render.why.hooks import broken_outside_loops, hook_rows
from turnflow.render.why.session import session_lines
from turnflow.render.why.words import (
    STARTERS,
    Rows,
    call_excerpt,
    cost_table,
    excerpt,
    paragraphs,
    prompt_excerpt,
    share_in_words,
    span,
    why_command,
)
from turnflow.sources.kinds import KINDS

_LOOPS_SHOWN = 4
_SUBAGENTS_SHOWN = 5
_OTHER_RUNAWAYS_SHOWN = 3
_MANY_POLLS = 10
_QUIET = {"compaction", "asked_again", *WAKING} - {"hook"}
"""The kinds of loop that are shown only once they have run away."""
_FINDING_LABELS = {"failed_calls": "failures", "repeated_calls": "repeats", "cache_misses": "cache"}


def render_why(explanation: Explanation, turn: int | None = None, every: bool = False) -> list[str]:
    """The lines that explain turn number `turn`, by default the last with a model step, or `every` turn."""
    if not explanation.turns and turn is None:
        return [_no_turns(explanation), *labelled(_file_rows(explanation))]
    if every:
        return paragraphs(_every_turn(explanation))
    chosen = choose_turn(explanation, turn)
    earlier = _loops_elsewhere(explanation, chosen)
    pointers = _pointers(explanation, earlier)
    if turn is not None:
        return paragraphs([*_one_turn(explanation, chosen), pointers])
    if headline := plain_after(chosen, earlier[0]) if earlier else None:
        # The pointer only repeats the headline, but for its command.
        pointers[0] = "To see that loop:"
    blocks = _one_turn(explanation, chosen, headline=headline)
    return paragraphs([*blocks, _last_turn(explanation, chosen), pointers, session_lines(explanation)])


def render_turn(explanation: Explanation, turn: ExplainedTurn) -> list[str]:
    """The lines about one turn, with nothing about the rest of its session."""
    return paragraphs(_one_turn(explanation, turn))


def choose_turn(explanation: Explanation, number: int | None) -> ExplainedTurn:
    wanted = [turn for turn in explanation.turns if number in (None, turn.number)]
    if not wanted:
        has = plural(explanation.turn_count, "turn")
        raise InputError(f"{explanation.path or 'the session'} has {has}, so there is no turn {number}")
    return next((turn for turn in reversed(wanted) if turn.model_steps), wanted[-1])


def _last_turn(explanation: Explanation, chosen: ExplainedTurn) -> list[str]:
    """A later turn that never reached the model is news, unless it was a command such as /exit."""
    last = explanation.turns[-1]
    if last is chosen or last.started_by == "command":
        return []
    said = getattr(last.end, "text", None) or getattr(last.end, "error", None)
    news = f"Turn {last.number}, the last, had no model step: {how_it_ended(last)}"
    return [
        paint(f"{news} ({excerpt(said, 120)})." if said else f"{news}.", "warn"),
        f"  {why_command(explanation.path, last.number)}",
    ]


def _no_turns(explanation: Explanation) -> str:
    if copied := explanation.copied_turns:
        return f"The session has no turn of its own, only {copied:,} copied from the session that it forked."
    return "The session has no turns yet."


def _every_turn(explanation: Explanation) -> Iterator[list[str]]:
    yield labelled(_file_rows(explanation), indent="")
    stories_told: set[Chain | ExplainedTurn] = set()
    for story, group in groupby(explanation.turns, key=_story_of):
        turns = list(group)
        last = story.last if isinstance(story, Chain) else story
        # The turns of a chain have one answer between them, which comes first.
        if (chain := chain_of(last)) and story not in stories_told:
            stories_told.add(story)
            yield from _one_turn(explanation, last, span("Turn", chain.loop.first_turn, last.number))
        told = [turn for turn in turns if turn is not last and turn.stands_out]
        yield [f"{paint(f'Turn {t.number}', 'faint')}: {own_answer(t)}" for t in told if chain_of(t)]
        for turn in (*told, *(turn for turn in turns if turn is last)):
            if not chain_of(turn):
                yield from _one_turn(explanation, turn, f"Turn {turn.number}")
    for turn in explanation.subagent_turns:
        yield from _one_turn(explanation, turn, f"Subagent {clip(turn.agent or '')}, turn {turn.number}")


def _story_of(turn: ExplainedTurn) -> Chain | ExplainedTurn:
    return turn.chain if turn.chain and turn.chain.is_one_story else turn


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
            with_calls = " with the tool calls that it set off" * (
                loop.kind in SENDING_BACK and loop.spent.calls > 0
            )
            block.append(("cost", f"{loop.tokens:,} tokens{with_calls}{part}"))
    if turn.nudge and not chain:
        blocks.append([("note", f"{excerpt(turn.nudge.text or '', 160)} (line {turn.nudge.line})")])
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
        loop for loop in (lead, blocked, *others) if loop and (loop.is_runaway or loop.kind not in _QUIET)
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
    if turn.started_by in STARTERS:
        start += f", started by {STARTERS[turn.started_by]}" + (
            f" ({clip(turn.sender, 40)})" if turn.sender else ""
        )
    prompt = prompt_excerpt(turn.prompt or "", 70)
    rows.append(("turn", f"{start}: {prompt}" if prompt else start))
    if chain_of(turn):
        rows.append(("", own_answer(turn)))
    if (tokens := turn.tokens) and tokens.total:
        rows.append(("tokens", f"{tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out"))
    elif turn.model_steps:
        rows.append(("tokens", "none were reported"))
    rows += _subagent_rows(explanation, turn)
    rows += _finding_rows(explanation, turn)
    rows += hook_rows(turn)
    if turn.gap_line:
        rows.append(
            ("gap", f"evidence is missing or damaged at line {turn.gap_line}, so counts may be short")
        )
    return rows + ending_rows(turn, is_last=turn.number == explanation.turn_count)


def _finding_rows(explanation: Explanation, turn: ExplainedTurn) -> Rows:
    """The turn's share of the session's findings. Those that the causes or a runaway show are left out."""
    rows = []
    for finding in sorted(account_findings(turn.costs.accounts), key=lambda finding: -finding.tokens):
        is_told = turn.own_runaway is not None and finding.code != "cache_misses"
        if finding.code in _FINDING_LABELS and not is_told:
            cost = f"{finding.tokens:,} tokens, " if finding.tokens else ""
            said = f"{findings.statement(finding)} ({cost}{span('line', finding.line, finding.last_line)})"
            rows.append((_FINDING_LABELS[finding.code], said))
    spent = next((each for each in explanation.session.agents if each.agent == turn.agent), None)
    for item in spent.context.carried if spent else ():
        if item.turn == turn.number and item.is_large_result:
            cost = f"{item.size:,} tokens, sent with {plural(item.steps, 'step')} of the session"
            return [
                *rows,
                ("context", f"{call_excerpt(item.label, explanation.cwd, 70)} ({cost}; line {item.line})"),
            ]
    return rows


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
    cut_off = turn.reason == "cap" or turn.status in ("interrupted", "unfinished")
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
    for hook in broken_outside_loops(turn):
        yield from loops.repair(hook.reason or "")
    yield from ending_advice(turn, explanation.opening)
    sent_back = any(loop.kind == "stop_hook" and not loops.is_one_off(loop) for loop in shown)
    if sent_back and turn.reason == "answered" and not (faulty or turn.troubles):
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
