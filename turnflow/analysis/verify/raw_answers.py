"""Chooses the answers for a hook point, in a session whose runs the recorder kept."""

from itertools import dropwhile

from turnflow.hooks.moments import NOTIFICATIONS, REQUESTS, Moment
from turnflow.hosts import CODEX
from turnflow.lifecycle.events import HooksListed
from turnflow.lifecycle.points import HookPoint
from turnflow.sources.recorded import Arrival, RecordedAnswer, RecordedCall, Stretch

_PATCH = "apply_patch"
_IN_A_SUBAGENT = {
    Moment.SESSION_START: Moment.SUBAGENT_START,
    Moment.BEFORE_STOP: Moment.BEFORE_SUBAGENT_STOP,
}


def answers_at(
    point: HookPoint,
    call: RecordedCall | None,
    unheard: list[RecordedAnswer],
    roster: HooksListed,
    *,
    is_subagent: bool,
) -> tuple[list[RecordedAnswer], bool]:
    """Those to feed, and whether the raw ones among them are those of all the hooks that ran there.

    If they are, an effect that none of them explains gets no stand-in, and so shows as a difference.
    """
    # A shell call that holds a patch is one recorded call, with a point for each of the two tools.
    is_patch = point.call is not None and point.call.name == _PATCH
    kept = [
        (answer, answer.raw)
        for answer in unheard
        if answer.raw and (point.call is None or (answer.raw.about == _PATCH) == is_patch)
    ]
    firing = [(answer, raw) for answer, raw in kept if raw.firing == kept[0][1].firing]
    ran = {raw.handler.id for _, raw in firing if raw.is_listed}
    expected = _expected(point, roster, is_subagent)
    if call and not firing and not _has_surely_run(call):
        expected.intersection_update(roster.unwrapped)
    is_whole = roster.is_whole and len(ran) == len(firing) and ran >= expected
    stays_inferred = not (is_whole and firing) and len(firing) == sum(bool(each.raw) for each in unheard)
    inferred = [
        answer for answer in unheard if answer.raw is None and (stays_inferred or not answer.is_placed)
    ]
    is_whole &= not any(answer.is_placed for answer in inferred)
    return [*(answer for answer, _ in firing), *inferred], is_whole


def steers_that_cancel(stretch: Stretch) -> list[Arrival]:
    """The user's input that can only have come during a request, of which the rollout has no trace."""
    prompts = [each for each in stretch.arrivals if each.kind == "user_input"] if stretch.roster else []
    if stretch.reply is None:
        taken = list(dropwhile(_is_rejected, prompts))
        return taken[1:] if all(map(_is_rejected, taken[1:])) else []
    # Codex does not compact between a Stop hook's block and the request that follows.
    is_blocked = any(each.decides and each.moment is Moment.BEFORE_STOP for each in stretch.answers)
    return prompts if is_blocked and stretch.compactions else []


def drops_the_prompt(stretch: Stretch) -> bool:
    """Whether a hook stopped the turn at its start, so that any input in it came while that hook ran."""
    return any(each.raw and each.decides and each.moment is Moment.SESSION_START for each in stretch.answers)


def _has_surely_run(call: RecordedCall) -> bool:
    """Hooks are not run for a call that Codex turns away, whose error a rollout shows as a plain result."""
    result = call.result
    return result is not None and (result.exit_code, result.process, result.response) != (None, None, None)


def _is_rejected(prompt: Arrival) -> bool:
    return any(answer.decides for answer in prompt.answers)


def _expected(point: HookPoint, roster: HooksListed, is_subagent: bool) -> set[str]:
    """The hooks that must have a record. One that is wrapped and untrusted has none if it did not run."""
    if point.moment in REQUESTS | NOTIFICATIONS:
        return set()  # No answer of theirs changes anything.
    moment = _IN_A_SUBAGENT.get(point.moment, point.moment) if is_subagent else point.moment
    hooks = [hook for hook in roster.handlers if hook.event == CODEX.event_at[moment] and not hook.is_async]
    if moment is Moment.SESSION_START or moment is not point.moment:
        # A rollout does not tell what these matchers were tried on.
        return {hook.id for hook in hooks if hook.id in roster.unwrapped}
    matching = {hook.id for hook in CODEX.selected(hooks, point)}
    return {hook for hook in matching if hook in roster.unwrapped or hook not in roster.untrusted}
