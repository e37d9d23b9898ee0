"""Who wrote a row in the user's role: a person, a schedule, a teammate, a hook or a background task."""

import re
from typing import NamedTuple

from turnflow.lifecycle.values import StartedBy
from turnflow.sources.rows import Row, mapping, string

REMINDER, REMINDER_END = "<system-reminder>", "</system-reminder>"
NOTICE_END = "</task-notification>"
NOTICES = ("<task-notification>", "<bash-notification>", "<agent-notification>")
FROM_TEAMMATE = re.compile(
    r"(?:Another Claude session[^\n]{0,100}\n+)?<(?:teammate|cross-session)-message(?: \w+=\"([^\"]*)\")?"
)
FROM_HOOK = re.compile(r'<system-reminder>\s*\w+ hook blocking error from command "(\w+)[^"\n]*": ')
STATED_ORIGINS: dict[str, StartedBy] = {
    "human": "user",
    "scheduled": "schedule",
    "peer": "teammate",
    "task_notification": "task_notification",
    "task-notification": "task_notification",
}


class HookDemand(NamedTuple):
    """What an `asyncRewake` hook woke the model with."""

    event: str
    reason: str


def origin_of(row: Row, text: str) -> StartedBy:
    """The row's own word counts first. Older versions leave only the text to go by."""
    stated = STATED_ORIGINS.get(string(row.get("turnOrigin") or mapping(row.get("origin")).get("kind")))
    if stated is not None and stated != "task_notification":
        return stated
    if FROM_TEAMMATE.match(text):
        return "teammate"
    if stated or text.startswith(NOTICES) or row.get("commandMode") == "task-notification":
        return "hook" if hook_demand(text) else "task_notification"
    return "user"


def teammate_in(text: str) -> str | None:
    found = FROM_TEAMMATE.match(text)
    return found[1] if found else None


def hook_demand(text: str) -> HookDemand | None:
    # A task's result can quote such a reminder, but only within the notice.
    found = FROM_HOOK.match(after := text.split(NOTICE_END, 1)[-1].lstrip())
    if found is None:
        return None
    return HookDemand(found[1], after[found.end() :].partition(REMINDER_END)[0].strip())
