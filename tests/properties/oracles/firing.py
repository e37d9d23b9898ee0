"""What the oracles of all hosts need to say which hooks start where."""

from itertools import takewhile

from turnflow.lifecycle import events as e


def following(events, index):
    return (events[at] for at in range(index + 1, len(events)))


class Firing:
    """`expected(hook_event, *facts)` gives the ids of the hooks that are due."""

    def __init__(self, events, expected):
        self._events, self._expected = events, expected
        self._explained, self._ahead = set(), {}

    def next(self, index, hook_event, *facts):
        """They start right after this event."""
        assert self._burst(index + 1, hook_event) == self._expected(hook_event, *facts), (
            index + 1,
            hook_event,
        )

    def earlier(self, index, hook_event, *facts):
        """They started before this event, at a moment that has no event of its own."""
        fired = self._ahead.pop((self._events[index].agent, hook_event), [])
        assert fired == self._expected(hook_event, *facts), (index + 1, hook_event)

    def note(self, index, unannounced):
        """Only hooks of the `unannounced` events may start where no event called for them."""
        event = self._events[index]
        if self._begins_here(index) and index not in self._explained:
            assert event.event in unannounced, index + 1
            self._ahead[event.agent, event.event] = self._burst(index, event.event)

    def forget(self, agent):
        self._ahead = {key: ids for key, ids in self._ahead.items() if key[0] != agent}

    def _begins_here(self, index):
        event = self._events[index]
        return type(event) is e.HookSkipped or (isinstance(event, e.HookDue) and event.run == index + 1)

    def _burst(self, start, hook_event):
        def belongs(index):
            return self._begins_here(index) and self._events[index].event == hook_event

        found = list(takewhile(belongs, range(start, len(self._events))))
        self._explained.update(found)
        return [self._events[index].hook for index in found]
