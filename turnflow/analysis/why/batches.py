"""What the calls of one reply came to, taken together."""

from attrs import Factory, define

from turnflow.analysis.why.repeats import Sighting
from turnflow.lifecycle import events as e
from turnflow.sources.traces import CallTrace


@define
class CallBatch:
    calls: list[CallTrace] = Factory(list)
    """Those that no hook turned away."""
    polls: int = 0
    failures: int = 0
    repeated: int = 0
    needless: int = 0
    most_repeats: int = 0

    def add(self, call: CallTrace, seen: Sighting, *, is_poll: bool) -> None:
        self.calls.append(call)
        self.polls += is_poll
        self.failures += _went_wrong(call)
        if seen.repeats:
            self.repeated += 1
            self.needless += seen.is_needless
            self.most_repeats = max(self.most_repeats, seen.repeats)

    @property
    def is_polling(self) -> bool:
        return 0 < self.polls == len(self.calls)

    @property
    def has_failed(self) -> bool:
        return 0 < self.failures == len(self.calls)

    @property
    def has_news(self) -> bool:
        return self.repeated < len(self.calls)

    @property
    def is_needless(self) -> bool:
        return 0 < self.needless == len(self.calls)


def _went_wrong(call: CallTrace) -> bool:
    """A silent exit 1 is how `grep` and `test` say no, and a user's no is not the call's fault."""
    if isinstance(call.ending, e.ToolDenied):
        return call.ending.by != "user"
    result = call.result
    return call.has_failed and not (result and result.exit_code == 1 and not result.output.strip())
