"""A scan as text: the answer, the worst sessions, where the tokens went, and what to look at."""

from collections import Counter

from turnflow.analysis.scan import ScanResult, SessionSummary, Skipped
from turnflow.analysis.why.hook_records import UNNAMED_HOOK
from turnflow.render.bill import render_bill
from turnflow.render.hooks import hook_name
from turnflow.render.text import clip, paint, plural, safe
from turnflow.render.why.findings import statement
from turnflow.render.why.loops import in_brief
from turnflow.render.why.words import (
    cost_table,
    paragraphs,
    ranked,
    share,
    share_in_words,
    span,
    table,
    why_command,
)

_HOOKS_SHOWN = 5
_REASONS_SHOWN = 5
_FILES_SHOWN = 3
_LEFT_OUT = {
    "scripted": ("scripted run (name it to count it)", "scripted runs (name them to count them)"),
    "older": ("older session", "older sessions"),
    "newer": ("newer session", "newer sessions"),
    "copy": ("copy of another file's turns", "copies of other files' turns"),
    "other": ("file of another kind", "files of other kinds"),
}


def render_scan(result: ScanResult, top: int = 10) -> list[str]:
    if not result.sessions:
        return paragraphs([["No session was found to scan."], _left_out(result)])
    if result.bill:
        return paragraphs([*render_bill(result.bill), _runaways(result), _left_out(result)])
    return paragraphs(
        [
            [paint(_answer(result), "strong")],
            _ranking(result, top),
            cost_table(result.totals.costs, cite=False) if result.totals.costs.by_cause else [],
            _hooks(result),
            _left_out(result),
            _next_step(result),
        ]
    )


def _answer(result: ScanResult) -> str:
    counts, whole = result.totals.counts, result.totals.costs.tokens
    sessions, unasked = plural(counts["sessions"], "session"), counts["unasked_tokens"]
    if counts["runaways"]:
        found = f"{counts['runaways']:,} of {sessions} ran away"
    else:
        found = f"No runaway in {sessions}"
    if not whole:
        return f"{found}; no tokens were reported."
    part = share_in_words(unasked, whole) if unasked else "none"
    return f"{found}; {part} of the {whole:,} tokens went to steps that no person or tool asked for."


def _runaways(result: ScanResult) -> list[str]:
    ran_away = [session for session in result.sessions if session.runaway]
    if not ran_away:
        return []
    return [
        paint(f"{plural(len(ran_away), 'session')} ran away. To explain the worst:", "warn"),
        _explain(ran_away[0]),
    ]


def _ranking(result: ScanResult, top: int) -> list[str]:
    shown = result.sessions[:top]
    rows = [
        [
            f"{session.finding_tokens:,}",
            f"{session.costs.tokens:,}",
            f"{session.turns:,}",
            clip((session.ended or "")[:10]),
            _finding(session),
        ]
        for session in shown
    ]
    header, *lines = table(["findings", "tokens", "turns", "date", "main finding"], rows, ">>><<")
    ranking = [header]
    for session, line in zip(shown, lines, strict=True):
        ranking += [
            paint(line, "bad" if session.runaway else None),
            paint(f"    {safe(session.path)}", "faint"),
        ]
    if rest := result.sessions[top:]:
        runaways = sum(session.runaway for session in rest)
        among = f", {plural(runaways, 'runaway')} among them" if runaways else ""
        ranking.append(f"  and {len(rest):,} more{among} (--top N shows more)")
    return ranking


def _finding(session: SessionSummary) -> str:
    if session.runaways:
        worst = session.runaways[0]
        place = "a subagent" if worst.agent else span("turn", worst.first_turn, worst.last_turn)
        more = f", and {session.runaway_count - 1:,} more" if session.runaway_count > 1 else ""
        return f"RUNAWAY: {in_brief(worst)} ({place}{more})"
    return statement(session.findings[0]) if session.findings else "-"


def _hooks(result: ScanResult) -> list[str]:
    hooks, whole = ranked(result.totals.by_hook), result.totals.costs.tokens
    commands = {hook: command for each in result.sessions for hook, command in each.hook_commands.items()}
    rows = [
        [
            f"{cost.times:,}",
            f"{cost.tokens:,}",
            share(cost.tokens, whole),
            clip(commands.get(hook) or hook_name(None if hook == UNNAMED_HOOK else hook), 200),
        ]
        for hook, cost in hooks[:_HOOKS_SHOWN]
    ]
    lines = table(["blocks", "tokens", "share", "Stop hook, with the work that it set off"], rows, ">>><")
    more = [f"  and {len(hooks) - _HOOKS_SHOWN:,} more (--json lists all)"] * (len(hooks) > _HOOKS_SHOWN)
    return [*lines, *more] if rows else []


def _left_out(result: ScanResult) -> list[str]:
    counts = Counter[str](file.code for file in result.skipped)
    passed = [plural(counts[code], *nouns) for code, nouns in _LEFT_OUT.items() if counts[code]]
    read = {session.id for session in result.sessions}
    if unread := sum(child not in read for session in result.sessions for child in session.children):
        passed.append(
            plural(unread, "subagent whose file was not read", "subagents whose files were not read")
        )
    lines = [f"Left out: {', '.join(passed)}."] if passed else []
    by_reason: dict[str, list[Skipped]] = {}
    for file in result.skipped:
        if file.code == "unreadable":
            by_reason.setdefault(file.reason, []).append(file)
    for reason, files in list(by_reason.items())[:_REASONS_SHOWN]:
        lines.append(f"{plural(len(files), 'file')} not read: {clip(reason, 200)}")
        lines += [f"  {safe(file.path)}" for file in files[:_FILES_SHOWN]]
        if more := files[_FILES_SHOWN:]:
            lines.append(f"  and {len(more):,} more (--json lists all)")
    if others := sum(map(len, list(by_reason.values())[_REASONS_SHOWN:])):
        lines.append(f"{plural(others, 'more file')} not read (--json lists all).")
    return lines


def _explain(session: SessionSummary) -> str:
    if not session.runaway:
        return f"  {why_command(session.path)} --session"
    has_several = session.turns + session.copied_turns > 1
    return f"  {why_command(session.path, session.worst_turn if has_several else None)}"


def _next_step(result: ScanResult) -> list[str]:
    first = result.sessions[0]
    lines = []
    runaway = next((session for session in result.sessions if session.runaway), first)
    if runaway is not first:
        lines += ["To explain the worst runaway:", _explain(runaway)]
    what = "worst" if first.finding_tokens or first.runaway else "largest"
    return [*lines, f"To explain the {what} session:", _explain(first)]
