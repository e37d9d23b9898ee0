"""A host for recorded turns. Its rules are its own, and only what a file cannot show is put aside."""

from collections.abc import Callable, Sequence

from attrs import evolve

from turnflow.hooks.handler import Handler, Withheld
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.points import HookPoint
from turnflow.sources.recorded import RecordedAnswer


def stand_in_hooks(host: Host) -> tuple[Handler, ...]:
    """No file lists its session's hooks, so one for each event gives all the recorded answers."""
    return tuple(Handler(id=event, event=event, command="") for event in host.events)


def for_recordings(host: Host, answers_at: Callable[[HookPoint], Sequence[RecordedAnswer]]) -> Host:
    """At each point, one hook runs for each answer. A raw answer is read by the settings of its own hook."""

    def selected(declared: Sequence[Handler | Withheld], point: HookPoint) -> Sequence[Handler | Withheld]:
        return [answer.raw.handler if answer.raw else declared[0] for answer in answers_at(point)]

    tools = evolve(
        host.tools,
        # A tool's arguments change between versions, and a redacted copy has placeholders for them.
        is_well_formed=lambda tool, args: True,
        # Files do not show which calls overlapped.
        runs_alone=lambda call, settings: False,
    )
    # A recorded text is what the model saw, so one that was too long has been cut already.
    return evolve(host, selected=selected, tools=tools, is_too_long=lambda *_: False, stdin=lambda _: {})
