"""Words for an extracted scenario, and for what came of playing it again."""

import shlex
from collections.abc import Iterator

from turnflow.analysis.rerun import Departure, RecordedScenario, Rerun
from turnflow.render.hooks import describe_fault, describe_untested
from turnflow.render.reproduction import unreproduced_lines
from turnflow.render.text import clip, paint, plural, safe
from turnflow.render.why.words import excerpt, paragraphs, times

_SHORT_TURNS_SHOWN = 3
_DEPARTURES = {
    "ends_earlier": "the turn ends, where the recording goes on",
    "goes_on": "the model is asked again, where the recorded turn has ended",
    "not_started": "no hook wakes the model, so this turn never starts",
    "woken": "a hook starts a turn that the recording does not have",
    "call_stopped": "the call `{subject}` is stopped, where the recording runs it",
    "call_runs": "the call `{subject}` runs, where the recording stops it",
    "call_rewritten": "the call `{subject}` gets other arguments than in the recording",
    "user_asked": "the user is asked about the call `{subject}`",
    "script_differs": "hooks judge the result of `{subject}` otherwise, so its script takes another course",
    "not_compacted": "history is not compacted, as it is in the recording",
    "input_differs": "hooks judge the user's input otherwise than in the recording",
}


def extraction_lines(recording: RecordedScenario, output: str) -> Iterator[str]:
    entries = (entry for turn in recording.steps for entry in turn.model)
    steps = sum(entry.repeat * max(len(entry.cycle), 1) for entry in entries)
    yield f"Wrote {safe(output)}: {plural(len(recording.steps), 'turn')}, {plural(steps, 'step')}."
    if recording.missing:
        yield "The file could not supply:"
        yield from (f"  - {safe(lack)}" for lack in recording.missing)
    yield f"To play it as it was:  turnflow run {safe(shlex.quote(output))} --as-recorded"
    yield f"To try other hooks:    turnflow run {safe(shlex.quote(output))} --hooks FILE"


def rerun_lines(rerun: Rerun) -> list[str]:
    notes = [paint(safe(describe_untested(hook)), "warn") for hook in rerun.untested]
    notes += (
        f"Turn {turn.turn} was played only to step {turn.step} (line {turn.line}): "
        "the rules do not lead to the rest."
        for turn in rerun.short_turns[:_SHORT_TURNS_SHOWN]
    )
    if (more := len(rerun.short_turns) - _SHORT_TURNS_SHOWN) > 0:
        notes.append(f"The same holds for {plural(more, 'more turn')}.")
    if rerun.as_recorded:
        played = (
            f"Played {plural(rerun.turns, 'turn')} with the recorded answers. No hook and no call was run."
        )
        return paragraphs([[paint(played, "strong")], notes])
    notes += (f"Nothing fired the {hook.event} hook `{clip(hook.label, 80)}`." for hook in rerun.idle_hooks)
    lacks = [f"  - {safe(lack)}" for lack in rerun.missing]
    limits = [_limit(rerun), *["Nor could the file supply:"] * bool(lacks), *lacks]
    return paragraphs(
        [list(_failures(rerun)), list(_course(rerun)), list(_reproduction(rerun)), notes, limits]
    )


def _failures(rerun: Rerun) -> Iterator[str]:
    for each in rerun.failed_hooks.values():
        what = excerpt(describe_fault(each.event, each.fault, rerun.hooks.host), 200)
        place = f"{times(each.runs)}, from line {each.line}"
        yield paint(f"The {each.event} hook `{clip(each.hook, 80)}` failed ({place}): it {what}", "bad")
    if rerun.failed_hooks:
        yield "What follows is the course with that failure, and proves no fix."


def _course(rerun: Rerun) -> Iterator[str]:
    if (departure := rerun.departure) is None and len(rerun.idle_hooks) == len(rerun.hooks.handlers):
        yield paint(
            "No hook ran, so none was tested. Without hooks the session takes the recorded course.", "warn"
        )
        return
    if departure is None:
        yield paint(
            f"With these hooks the session takes the recorded course, in {plural(rerun.turns, 'turn')}.",
            "strong",
        )
        return
    after = f"after step {departure.step:,}" if departure.step else "at its start"
    what = _DEPARTURES[departure.kind].format(subject=excerpt(departure.subject or "", 80))
    place = f"in turn {departure.turn}, {after} (line {departure.line})"
    yield paint(f"The session departs from the recording {place}: {what}.", "strong")
    if departure.hook:
        yield f"  by {clip(departure.hook)}" + (
            f": {excerpt(departure.reason, 160)}" if departure.reason else ""
        )
    if departure.steps_left:
        yield _savings(departure, is_shown=rerun.shows_a_fix)


def _savings(departure: Departure, *, is_shown: bool) -> str:
    tokens = plural(departure.tokens_left, "token") if departure.tokens_left else "their tokens"
    saved = f"{plural(departure.steps_left, 'step')} and {tokens}"
    return f"That would have saved {saved}." if is_shown else f"The recording spends {saved} after that."


def _reproduction(rerun: Rerun) -> Iterator[str]:
    yield from unreproduced_lines(rerun.blocks)
    for event, count in rerun.blocks.repeated.items():
        if count:
            yield f"The new {event} hooks blocked {times(count)} where the recorded ones did."
    if rerun.reworded_line:
        yield (
            f"From line {rerun.reworded_line} on, hooks tell the model other things than in the recording. "
            "Its recorded replies were played all the same."
        )


def _limit(rerun: Rerun) -> str:
    if rerun.departure is None:
        return "The recording ends there, and turnflow cannot know what would have come after it."
    left = f", so {plural(rerun.turns_left, 'later turn')} went unplayed" if rerun.turns_left else ""
    return f"turnflow cannot know what would have happened after that{left}."
