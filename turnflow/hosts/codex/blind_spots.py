"""What a guard cannot see in Codex, however well it is written."""

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.codex.matcher import matches

UNSEEN_TYPING = (
    "sees a command as it starts, but not what the model then types into it with write_stdin. "
    "A command that is typed into a running shell passes unseen"
)
AGAINST_UNSEEN_TYPING = (
    "If it is a guard, have it also block bare shells and interpreters, such as `sh` and `python`"
)


def guards_commands(hook: Handler) -> bool:
    return (
        EVENTS[hook.event].moment is Moment.BEFORE_TOOL
        and not hook.is_async
        and matches(hook.matcher, ("Bash",))
    )
