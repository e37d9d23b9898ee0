"""What the calls of one reply came to, taken together."""

from attrs import Factory

from turnflow.analysis.why import calls
from turnflow.analysis.why.repeats import Sighting
from turnflow.classes import define
from turnflow.lifecycle import events as e
from turnflow.sources.traces import CallTrace


@define
class CallBatch:
    calls: list[CallTrace] = Factory(list)
    """Those that no hook turned away."""
    polls: int = 0
    failures: int = 0
    repeated: int = 0
    weak_repeats: int = 0
    """Polls, and failures with a new error. It takes more of these to make a runaway."""
    has_news: bool = False
    """A change to the model's own plan is no news."""
    needless: int = 0
    most_repeats: int = 0

    def add(self, call: CallTrace, seen: Sighting, *, is_poll: bool) -> None:
        self.calls.append(call)
        self.polls += is_poll
        self.failures += _went_wrong(call)
        self.needless += seen.is_needless
        if repeats := seen.repeats or seen.like_failures or seen.own_failures:
            self.repeated += 1
            self.most_repeats = max(self.most_repeats, repeats)
            self.weak_repeats += not (seen.repeats or seen.like_failures) or (is_poll and not call.has_failed)
        elif not calls.only_plans(call.made.name):
            self.has_news = True

    @property
    def is_polling(self) -> bool:
        return 0 < self.polls == len(self.calls)

    @property
    def has_failed(self) -> bool:
        return 0 < self.failures == len(self.calls)

    @property
    def is_needless(self) -> bool:
        return 0 < self.needless == len(self.calls)


def _went_wrong(call: CallTrace) -> bool:
    """A silent exit 1 is how `grep` and `test` say no, and a user's no is not the call's fault."""
    if isinstance(call.ending, e.ToolDenied):
        return call.ending.by != "user"
    result = call.result
    if call.inner and not (result and result.is_error):
        return all(map(_went_wrong, call.inner))
    return call.has_failed and not (result and result.exit_code == 1 and not result.output.strip())
