"""Lists where two outcomes of a case differ, and names the kind of a difference."""

import re

from tests.differential.conformance import differences, expected_from
from tests.differential.subject import Failure

PATH_PART = re.compile(r"\[(\d+)\]|([^.\[]+(?:\.stdin|\.txt)?)")
LABELS = ("event", "hook_event_name", "tool", "kind")


def compare(case, reference, other):
    """One line for each difference. Two failures agree, as a host refuses some configs."""
    if isinstance(reference, Failure):
        return [] if isinstance(other, Failure) else [f"only the reference fails: {reference.message}"]
    if isinstance(other, Failure):
        return [f"only the candidate fails: {other.message}"]
    return list(differences(expected_from(case, reference), other))


def signature(line, reference):
    """The line's path, with each index replaced by what stands there: `hook_runs[Stop].status`."""
    path, _, rest = line.partition(": ")
    if path.endswith(" fails"):
        return re.sub(r"\d+", "N", f"{path}: {rest[-80:]}")
    kind, value = "", reference
    for index, key in PATH_PART.findall(path):
        if key:
            value = value.get(key) if isinstance(value, dict) else None
            kind += "." + re.sub(r"\d+", "", key)
        else:
            value = value[int(index)] if isinstance(value, list) and int(index) < len(value) else None
            kind += f"[{_label(value)}]"
    verb = re.match(r"missing|unexpected", rest)
    return kind.removeprefix(".") + (f" {verb[0]}" if verb else "")


def _label(item):
    label = next((str(item[key]) for key in LABELS if key in item), "") if isinstance(item, dict) else ""
    return "mcp" if label.startswith("mcp__") else label
