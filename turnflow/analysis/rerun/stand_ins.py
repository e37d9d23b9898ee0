"""Handlers that start no process, and give the answers that the recorded hooks gave."""

from collections import Counter
from collections.abc import Iterable, Iterator

from turnflow.hooks.handler import GOAL_CHECK, Handler, hook_id
from turnflow.lifecycle.host import Host
from turnflow.sources.recorded import RecordedAnswer, RecordedTurn, answer_lists

_Key = tuple[str, str, int]
"""An event, a hook's name, and which of the answers that bear both at one point."""


class StandIns:
    """They are declared as any hooks are, so the log replays. Where nothing was recorded, each is silent."""

    def __init__(self, host: Host, turns: Iterable[RecordedTurn], *, only_goals: bool = False) -> None:
        self._host = host
        self.handlers: dict[_Key, Handler] = {}
        self._ids: set[str] = set()
        for answers in (
            answers for turn in turns for each in turn.stretches for answers in answer_lists(each)
        ):
            for key, answer in self._keyed(answers):
                if key not in self.handlers and (answer.is_goal or not only_goals):
                    self._declare(key, answer)

    def __contains__(self, handler: Handler) -> bool:
        return handler.id in self._ids

    def by_handler(self, answers: Iterable[RecordedAnswer]) -> dict[str, RecordedAnswer]:
        return {self.handlers[key].id: answer for key, answer in self._keyed(answers) if key in self.handlers}

    def _keyed(self, answers: Iterable[RecordedAnswer]) -> Iterator[tuple[_Key, RecordedAnswer]]:
        seen: Counter[tuple[str, str]] = Counter()
        for answer in answers:
            name = (
                self._host.event_at[answer.moment],
                GOAL_CHECK if answer.is_goal else str(answer.hook or ""),
            )
            seen[name] += 1
            yield (*name, seen[name]), answer

    def _declare(self, key: _Key, answer: RecordedAnswer) -> None:
        event, name, number = key
        own_id = answer.hook and answer.hook.id
        handler = self.handlers[key] = Handler(
            id=own_id if own_id and own_id not in self._ids else hook_id(event, len(self._ids), "(recorded)"),
            event=event,
            # Claude Code runs a command once, however often it is declared.
            command=(name or "a recorded hook") + f" ({number})" * (number > 1),
            context_limit=0,
            source=GOAL_CHECK if answer.is_goal else "recorded",
        )
        self._ids.add(handler.id)
