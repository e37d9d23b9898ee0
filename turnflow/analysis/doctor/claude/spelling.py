"""What Claude Code passes over in silence: unknown or misplaced events, and unknown or repeated keys."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from turnflow.analysis.doctor.finding import DoctorFinding, Site, hooks_in, never_run
from turnflow.analysis.doctor.spelling import NEEDLESS_KEYS, Vocabulary, meant
from turnflow.config.claude.entries import ALL_EVENTS, GROUP_FIELDS, HANDLER_FIELDS
from turnflow.config.claude.files import table_at
from turnflow.config.files import HookFile

VOCABULARY = Vocabulary(
    title="Claude Code",
    group_keys=GROUP_FIELDS,
    handler_keys={kind: ("type", *keys) for kind, keys in HANDLER_FIELDS.items()},
    foreign={**NEEDLESS_KEYS, "enabled": ("the hook runs all the same", "Remove the hook.")},
)


def ignored_structure(file: HookFile) -> Iterator[DoctorFinding]:
    yield from _repeated_keys(file)
    for event, groups in table_at(file.events).items():
        site = Site(file.document, (*file.place, event))
        if event in ALL_EVENTS:
            for index, group in enumerate(groups if isinstance(groups, list) else ()):
                yield from (
                    VOCABULARY.group_findings(site / index, group) if "hooks" in table_at(group) else ()
                )
        elif (count := hooks_in(groups)) or (groups and meant(event, ALL_EVENTS)):
            message = f'Claude Code has no event "{event}" and ignores it, so {never_run(count)}.'
            close = meant(event, ALL_EVENTS)
            fix = f'Rename it to "{close}".' if close else f"Move them to one of: {', '.join(ALL_EVENTS)}."
            yield site.finding("error", "unknown-event", message, fix)
    for event, groups in table_at(file.document.data).items():
        if event in ALL_EVENTS and (count := hooks_in(groups)):
            message = f'{event} stands outside "hooks", where Claude Code ignores it, so {never_run(count)}.'
            yield Site(file.document, (event,)).finding(
                "error", "event-outside-hooks", message, 'Move it into "hooks".'
            )


def _repeated_keys(file: HookFile) -> Iterator[DoctorFinding]:
    """JavaScript keeps only the last value of a key, which costs the hooks under an earlier one."""
    lost: Counter[str] = Counter()

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = dict(pairs)
        for key, value in pairs:
            if (key == "hooks" or key in ALL_EVENTS) and value != kept[key]:
                lost[key] += hooks_in(value)
        return kept

    # The frontmatter of an agent is no JSON.
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(file.document.text, object_pairs_hook=table)
    for key, count in (+lost).items():
        message = f'Claude Code keeps only the last "{key}" of an object. Of the earlier, {never_run(count)}.'
        site = Site(file.document, (*file.place, key) if key in table_at(file.events) else file.place)
        yield site.finding("error", "repeated-key", message, "Merge the two.")
