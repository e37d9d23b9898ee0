"""A whole session on one screen: the bill, the findings, what filled the context, and the hooks."""

from turnflow.analysis.why import Explanation
from turnflow.analysis.why.context import CarriedItem
from turnflow.analysis.why.costs import Cost
from turnflow.analysis.why.findings import Finding
from turnflow.analysis.why.ledger import AgentCosts
from turnflow.analysis.why.overview import SessionOverview
from turnflow.render.text import labelled, paint, plural, safe, wrapped
from turnflow.render.why import findings
from turnflow.render.why.words import (
    Rows,
    call_excerpt,
    dollars,
    duration,
    paragraphs,
    prompt_excerpt,
    share,
    share_in_words,
    short_id,
    table,
    why_command,
    without_price,
)
from turnflow.sources.kinds import KINDS

_FINDINGS_SHOWN = 5
_ITEMS_SHOWN = 5
_HOOKS_SHOWN = 4
_KINDS_SHOWN = 4
SERIOUS = ("runaway", "broken_hook")
ITEM_KINDS = {
    "start": "the first request (instructions, tools and prompt)",
    "summary": "what compactions left",
    "result": "tool results",
    "reply": "the model's replies",
    "prompt": "prompts",
    "hook": "hooks' text",
    "message": "messages",
    "host": "the host's additions",
    "unrecorded": "text that the file does not hold",
}
_ENDINGS = {
    "no_answer": "ended without an answer",
    "max_steps": "reached max_steps",
    "turn_limit": "reached the limit on steps",
    "budget": "used up the budget",
    "cap": "reached the cap on Stop continuations",
    "hook_stopped": "ended by a hook",
    "blocked": "blocked by a hook",
    "failed": "failed",
    "interrupted": "interrupted",
    "unfinished": "with no end on record",
}
_ITEMS = {
    "reply": "reply: ",
    "prompt": "prompt: ",
    "hook": "hook: ",
    "message": "message: ",
    "host": "added by the host: ",
    "unrecorded": "text that the file does not hold",
}


def render_session(explanation: Explanation) -> list[str]:
    session, cwd = explanation.session, explanation.cwd
    if not any(agent.model_steps for agent in session.agents):
        head = [paint(f"The session has {plural(session.main.turns, 'turn')} and no model step.", "strong")]
        return paragraphs([head, _findings(session, cwd) if session.findings else []])
    return paragraphs(
        [
            [paint(session_headline(session), "strong")],
            labelled(session_facts(explanation)),
            _findings(session, cwd),
            _context(session, cwd),
            _hooks(session),
        ]
    )


def session_lines(explanation: Explanation) -> list[str]:
    """The two lines with which a turn's explanation ends. They load no prices and open no other file."""
    session, main = explanation.session, explanation.session.main
    size = f"{plural(main.turns, 'turn')}, {plural(main.model_steps, 'step')}"
    if whole := session.costs.tokens:
        size += f" and {whole:,} tokens"
    if apart := len(set(main.children) - {agent.agent for agent in session.agents}):
        size += f" without its {plural(apart, 'subagent')}"
    command = f"{why_command(explanation.path)} --session"
    if not (found := session.findings):
        return [
            f"The session has {size}, and no finding.",
            f"For {'those too' if apart else 'what filled its context'}: {command}",
        ]
    worst = _shown(found, 1)[0]
    cost = f", {share_in_words(worst.tokens, whole)} of the tokens" if worst.tokens else ""
    return [
        f"The session has {size}. Its main finding: {findings.statement(worst)}{cost}.",
        f"For {f'its {len(found):,} findings' if found[1:] else 'more'}: {command}",
    ]


def session_headline(session: SessionOverview) -> str:
    whole, found = session.costs.tokens, session.findings
    if not whole:
        return f"The session reports no tokens, and has {plural(len(found), 'finding')}."
    price = f" ({dollars(session.price)} at list prices)" if session.price.known_usd else ""
    spent = f"The session spent {whole:,} tokens{price}"
    if not session.finding_tokens:
        return f"{spent}."
    findings_cover = "1 finding covers" if len(found) == 1 else f"{len(found):,} findings cover"
    return f"{spent}; {findings_cover} {share_in_words(session.finding_tokens, whole)} of them."


def session_facts(explanation: Explanation) -> Rows:
    session = explanation.session
    main, tokens = session.main, session.family_tokens
    rows = [("file", f"{safe(explanation.path)} (the newest session)")] * explanation.found_as_newest
    counts = (main.turns, "turn"), (main.model_steps, "step"), (main.tool_calls, "tool call")
    work = [plural(*count) for count in (*counts, (main.compactions, "compaction")) if count[0]]
    rows.append(("work", ", ".join(work)))
    if tokens.total:
        spent = f"{tokens.input:,} in ({share(tokens.cached, tokens.input)} cached), {tokens.output:,} out"
        summaries = session.summary_tokens.total
        rows.append(("tokens", spent + f", and {summaries:,} for compactions' summaries" * (summaries > 0)))
    if main.endings:
        ended = [f"{cost.times:,} {_ENDINGS[name]} (line {cost.line})" for name, cost in main.endings.items()]
        rows.append(("turns", ", ".join(ended)))
    if subagents := _subagents(session):
        rows.append(("subagents", subagents))
    if unpriced := without_price(session.price):
        rows.append(("price", unpriced))
    if explanation.opening and (limits := KINDS[explanation.opening.program].limits):
        rows.append(("note", limits))
    return rows


def _subagents(session: SessionOverview) -> str:
    parts = []
    if children := session.agents[1:]:
        spent = sum(child.costs.tokens for child in children)
        parts.append(f"{len(children):,} spent {spent:,} of these tokens")
    if missing := len(session.missing_subagents):
        parts.append(f"the {'file' if missing == 1 else 'files'} of {missing:,} could not be found")
        parts[-1] += ", so the session cost more"
    return "; ".join(parts)


def _shown(found: list[Finding], most: int) -> list[Finding]:
    """A runaway or a broken hook is shown even if it was cheap."""
    chosen = sorted(found, key=lambda finding: finding.code not in SERIOUS)[:most]
    return [finding for finding in found if any(finding is each for each in chosen)]


def _findings(session: SessionOverview, cwd: str) -> list[str]:
    found, whole = session.findings, session.costs.tokens
    if not found:
        return ["No findings in what the file shows."]
    lines = [paint("Findings, the costliest first (a step can be part of several)", "faint")]
    shown = _shown(found, _FINDINGS_SHOWN)
    for number, finding in enumerate(shown, 1):
        cost = f"{finding.tokens:,} tokens, {share(finding.tokens, whole)}; " if finding.tokens else ""
        said = findings.statement(finding)
        said = paint(said[0].upper() + said[1:], "bad" if finding.code in SERIOUS else None)
        lines.append(f"  {number}. {said} ({cost}{findings.lines_of(finding)})")
        if evidence := findings.evidence(finding, cwd):
            lines.append(paint(f"     {evidence}", "faint"))
        lines += wrapped(findings.advice(finding), "     ")
    if more := len(found) - len(shown):
        lines.append(f"  and {more:,} more (--json lists all)")
    return lines


def _context(session: SessionOverview, cwd: str) -> list[str]:
    by_kind = session.input_by_kind
    whole = sum(by_kind.values())
    carried = [pair for pair in session.carried_by_agent if pair[1].tokens * 200 >= whole][:_ITEMS_SHOWN]
    if not carried:
        return []
    kinds = [
        f"{share(tokens, whole)} {ITEM_KINDS[kind]}"
        for kind, tokens in by_kind.items()
        if tokens * 100 >= whole
    ]
    rows = [
        [
            f"{item.tokens:,}",
            f"{item.size:,}",
            f"{item.steps:,}",
            str(item.line),
            item_words(agent, item, cwd),
        ]
        for agent, item in carried
    ]
    return [
        paint("What filled the context. Each step pays for it again, until a compaction.", "faint"),
        *wrapped(f"Of all input: {', '.join(kinds[:_KINDS_SHOWN])}."),
        *table(["tokens", "size", "steps", "line", "item"], rows, ">>>><"),
    ]


def item_words(agent: AgentCosts, item: CarriedItem, cwd: str) -> str:
    is_input = item.kind in ("prompt", "message")
    label = (is_input and prompt_excerpt(item.label, 70)) or call_excerpt(item.label, cwd, 70)
    text = _ITEMS.get(item.kind, "") + label
    if item.kind == "reply" and not item.label:
        text = "reply: the model's reasoning"
    return f"{text} (subagent {short_id(agent.agent)})" if agent.agent else text


def _hooks(session: SessionOverview) -> list[str]:
    accounts = session.costs.accounts
    costs = [(hook, accounts.get(hook.account, Cost(0))) for hook in session.hooks.values()]
    telling = [
        (hook, cost) for hook, cost in costs if hook.blocks or hook.failures or hook.milliseconds >= 1000
    ]
    telling.sort(key=lambda pair: (-pair[1].tokens, -pair[0].milliseconds))
    rows = [
        [
            f"{hook.blocks:,}" if hook.blocks else "-",
            f"{cost.tokens:,}" if cost.tokens else "-",
            duration(hook.milliseconds / 1000) if hook.timed_runs else "-",
            f"{hook.failures:,}" if hook.failures else "-",
            findings.hook_title(hook),
        ]
        for hook, cost in telling[:_HOOKS_SHOWN]
    ]
    if not rows:
        return []
    header = ["blocks", "tokens set off", "time on record", "failures", "hook"]
    kept = [column for column in range(len(header)) if any(row[column] != "-" for row in rows)]
    header, *rows = ([row[column] for column in kept] for row in (header, *rows))
    more = [f"  and {len(telling) - _HOOKS_SHOWN:,} more (--json lists all)"] * (len(telling) > _HOOKS_SHOWN)
    return [paint("Hooks", "faint"), *table(header, rows, ">" * (len(kept) - 1) + "<"), *more]
