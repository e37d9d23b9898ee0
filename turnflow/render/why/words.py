"""Words and numbers that `why` and `scan` share."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING

from turnflow.analysis.why.calls import shown_name
from turnflow.analysis.why.costs import WHOLE_TURN, Cost, Costs
from turnflow.hosts import split_hook_id
from turnflow.render.hooks import hook_name
from turnflow.render.text import clip, paint, plural, safe

if TYPE_CHECKING:
    from turnflow.analysis.prices import Price

Rows = list[tuple[str, str]]

CAUSE_NAMES = {
    "prompt": "prompt",
    "tool_result": "tool result",
    "stop_hook": "Stop hook",
    "user_input": "user input",
    "compaction": "compaction",
    "goal": "goal",
    "max_tokens": "output limit",
    "async_hook": "async hook",
    "subagent": "subagent message",
    "model_not_done": "model not done",
    "nudge": "host's note",
    "schedule": "schedule",
    "teammate": "teammate message",
    "task_notification": "background task",
    "unknown": "unknown",
    "whole_turn": "not given by step",
}
STARTERS = {
    "goal": "a goal",
    "command": "a command",
    "task_notification": "a background task",
    "parent": "its parent",
    "schedule": "a schedule",
    "teammate": "a teammate",
    "hook": "a hook",
}
_TOOLS_SHOWN = 5
_ERROR_TAG = re.compile("</?tool_use_error>")
_HOST_TAG = re.compile(r"<command-message>[^<]*|</?[a-z]+[-_][a-z_-]+(?: [^<>]*)?(?:>|$)")


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count) or f"{count:,} times"


def share(part: int, whole: int) -> str:
    """Never rounded to nothing or to everything."""
    if not part or part >= whole:
        return "100%" if part else "0%"
    percent = 100 * part / whole
    return "<1%" if percent < 1 else ">99%" if percent > 99 else f"{percent:.0f}%"


def share_in_words(part: int, whole: int) -> str:
    return "all" if part == whole else share(part, whole).replace("<", "under ").replace(">", "over ")


def span(noun: str, first: int, last: int) -> str:
    return f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"


def listing(phrases: Sequence[str]) -> str:
    return phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"


def excerpt(text: str, width: int = 100) -> str:
    """The start of a text, on one line."""
    return clip(" ".join(text[: width * 5].split()), width)


def prompt_excerpt(text: str, width: int) -> str:
    """Without the tags, such as <command-name>, in which hosts wrap commands and messages."""
    return excerpt(_HOST_TAG.sub(" ", text) if text.startswith("<") else text, width)


def call_excerpt(label: str, cwd: str, width: int) -> str:
    """A call or its error, without the project's folder in front of each path."""
    short = label.replace(f"{cwd.rstrip('/')}/", "") if len(cwd) > 1 else label
    return excerpt(_ERROR_TAG.sub("", short), width)


def short_id(agent: str) -> str:
    """Codex's ids begin with their time, so it takes this much to tell siblings apart."""
    return safe(agent[:18])


def named_hook(event: str, hook: str | None) -> str:
    """`hook` is an id, which names its event, or a command, which does not."""
    if not hook:
        return f"{event} hook"
    return clip(hook_name(hook), 200) if split_hook_id(hook) else f"{event} hook `{excerpt(hook, 60)}`"


def why_command(path: str | PathLike[str] | None, turn: int | None = None) -> str:
    file = "FILE" if path is None else f"./{path}" if str(path).startswith("-") else str(path)
    return f"turnflow why {safe(shlex.quote(file))}" + (f" --turn {turn}" if turn else "")


def paragraphs(blocks: Iterable[Sequence[str]]) -> list[str]:
    """The blocks that are not empty, with a blank line between them."""
    return [line for block in blocks if block for line in ("", *block)][1:]


def dollars(price: "Price") -> str:
    """A sum that leaves a model out is a lower bound."""
    amount = "<$0.01" if 0 < price.known_usd < 0.005 else f"${price.known_usd:,.2f}"
    if not price.unpriced_models:
        return amount
    return f"over {amount}" if price.known_usd >= 0.005 else "no price"


def without_price(price: "Price") -> str:
    """Empty if every request has one."""
    named = sorted(filter(None, price.unpriced_models))
    what = [*named, *["a model that the file does not name"] * ("" in price.unpriced_models)]
    return clip(f"no list price is known for {listing(what)}", 300) if what else ""


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    if seconds < 600:
        return "{} min {} s".format(*divmod(round(seconds), 60)).removesuffix(" 0 s")
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"


def table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """`align` has a < or a > for each column."""
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(len(header))]

    def line(row: Sequence[str]) -> str:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True))
        return f"  {'  '.join(cells)}".rstrip()

    return [paint(line(header), "faint"), *map(line, rows)]


def cost_table(costs: Costs, *, cite: bool) -> list[str]:
    """Steps and tokens by cause, with tool results broken down by tool and polling apart."""
    whole = costs.tokens

    def row(name: str, cost: Cost, *remarks: str) -> list[str]:
        tokens = [f"{cost.tokens:,}", share(cost.tokens, whole)] if whole else []
        if WHOLE_TURN in costs.by_cause and not cost.tokens:
            tokens = [""] * len(tokens)
        notes = [f"line {cost.line}" if cite else "", *remarks, "inferred" if cite and cost.inferred else ""]
        return [name, f"{cost.steps:,}", *tokens, "; ".join(filter(None, notes))]

    rows = []
    for kind, cost in ranked(costs.by_cause):
        if not (cost.steps or cost.tokens):
            continue
        shared = cost.times - cost.steps
        note = f"{times(shared)}{' more' if cost.steps else ''} along with another cause" if shared else ""
        parts = _by_tool(costs) if kind == "tool_result" else []
        if len(parts) == 1 and parts[0][1].steps == cost.steps:
            name, _, polled = parts.pop()
            rows.append(row(f"{CAUSE_NAMES[kind]}: {name}", cost, polled, note))
        else:
            rows.append(row(CAUSE_NAMES[kind], cost, note))
        rows += [row(f"  {name}", part, polled) for name, part, polled in parts]
    header = ["cause", "steps", *(["tokens", "share"] if whole else []), "from" if cite else ""]
    return table(header, rows, "<>>><" if whole else "<><")


def _by_tool(costs: Costs) -> list[tuple[str, Cost, str]]:
    """A name, its cost and a remark."""
    tools = [(name, cost) for name, cost in ranked(costs.by_tool) if cost.steps]
    parts = [(clip(shown_name(name), 40), cost, "") for name, cost in tools[:_TOOLS_SHOWN]]
    if others := [cost for _, cost in tools[_TOOLS_SHOWN:]]:
        parts.append((plural(len(others), "other tool"), _sum(others), ""))
    if polls := {shown_name(name): cost for name, cost in ranked(costs.polling) if cost.steps}:
        parts.append(("polling", _sum(list(polls.values())), clip(", ".join(polls), 60)))
    return parts


def ranked(costs: Mapping[str, Cost]) -> list[tuple[str, Cost]]:
    return sorted(costs.items(), key=lambda item: (-item[1].tokens, -item[1].steps, item[0]))


def _sum(costs: Sequence[Cost]) -> Cost:
    return Cost(min(c.line for c in costs), sum(c.steps for c in costs), sum(c.tokens for c in costs))
