"""The rows of the two tables, and their place in the manual. A row is a tuple of cells."""

import re

from tests.support import ROOT

PAGE = ROOT / "docs/reference/performance.md"
HEADS = {
    "targets": ("Work", "turnflow", "Reference", "Its figure", "Ratio", "Target"),
    "scaling": (
        "Work",
        "Usual size",
        "Command",
        "At ten times",
        "Library",
        "At ten times",
        "Growth",
        "Memory",
    ),
}


def figure(value, unit="s"):
    if unit == "s" and value < 0.1:
        value, unit = value * 1000, "ms"
    return f"{float(f'{value:.3g}'):g} {unit}"


def at_most(work, ours, reference, theirs, limit, unit="s"):
    ratio = ours / theirs
    target = _verdict(f"at most {limit}x", ratio <= limit)
    return work, figure(ours, unit), reference, figure(theirs, unit), f"{ratio:.2f}x", target


def faster(work, ours, reference, theirs, factor):
    ratio = theirs / ours
    target = _verdict(f"at least {factor}x", ratio >= factor)
    return work, figure(ours), reference, figure(theirs), f"{ratio:.1f}x as fast", target


def under(work, ours, limit, unit="s"):
    return work, figure(ours, unit), "", "", "", _verdict(f"at most {figure(limit, unit)}", ours <= limit)


def alike(work, ours, reference, theirs, percent):
    ratio = ours / theirs
    target = _verdict(f"within {percent}%", abs(ratio - 1) * 100 <= percent)
    return work, f"{ours:.2f}x", reference, f"{theirs:.2f}x", f"{ratio:.2f}x", target


def _verdict(target, is_met):
    return f"{target}: {'met' if is_met else '**missed**'}"


def line_of(row):
    return f"| {' | '.join(row)} |"


def heading(table):
    return [line_of(HEADS[table]), line_of(["---"] * len(HEADS[table]))]


def with_rows(page, table, rows, *, keeps_others):
    """The page with these rows in the table. Each replaces the row of the same work and reference."""
    old = _section(page, table)[1].splitlines()[2:] if keeps_others else []
    lines = {_name_of(line, table): line for line in (*old, *map(line_of, rows))}
    return with_lines(page, table, [*heading(table), *lines.values()])


def with_lines(page, name, lines):
    found = _section(page, name)
    return page[: found.start(1)] + "\n".join((*lines, "")) + page[found.end(1) :]


def _section(page, name):
    return re.search(rf"<!-- measured: {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)


def _name_of(line, table):
    cells = line.split("|")
    return cells[1], cells[3] if table == "targets" else None
