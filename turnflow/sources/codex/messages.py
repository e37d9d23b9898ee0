"""The messages that Codex itself puts into the history under the user's or the developer's role."""

import re

from turnflow.classes import define
from turnflow.lifecycle.values import Block
from turnflow.sources.codex.outputs import json_object
from turnflow.sources.emitter import Place
from turnflow.sources.rows import Row, mapping, string, texts

HOOK_PROMPT = re.compile(r'\s*<hook_prompt hook_run_id="([^"]*)">(.*)</hook_prompt>\s*', re.DOTALL)
INJECTED = re.compile(
    r"\s*(?:<(?:[a-z]+_[a-z_]+|app-context|permissions|skill|tools)[ >]|# AGENTS\.md instructions"
    r"|(?:Approved command prefix|(?:Allowed|Denied) network rule) saved)"
)
GOAL = (
    '<codex_internal_context source="goal"',
    "<goal_context>",
    "Continue working toward the active thread goal",
)
OBJECTIVE = re.compile(r"<(?:untrusted_)?objective>([^<]*)</")
FROM_AUTOMATION = re.compile(r"<heartbeat>\s*<automation_id>|Automation: [^\n]*\nAutomation ID: ")
NOTIFICATION = "<subagent_notification>"
V2_TASK = "Message Type: NEW_TASK"
TURN_ABORTED = "<turn_aborted>"
SHELL_COMMAND = "<user_shell_command>"


def is_v2_task(text: str) -> bool:
    """Whether this is the mail that sets a v2 subagent to work, which is no prompt to its hooks."""
    return text.startswith(V2_TASK)


def is_from_automation(text: str) -> bool:
    """Whether this is the prompt that the desktop app sends on a schedule."""
    return FROM_AUTOMATION.match(text) is not None


def _unescape(text: str) -> str:
    if "&" not in text:
        return text
    from html import unescape

    return unescape(text)


@define
class RoleMessage:
    place: Place
    parts: list[str]
    text: str
    labels: list[str]
    """What 0.155 and later say of each part."""

    @classmethod
    def from_item(cls, item: Row, place: Place) -> "RoleMessage":
        parts = texts(item.get("content"))
        labels = (
            mapping(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds") or ()
        )
        return cls(
            place,
            parts,
            "\n".join(parts),
            [label for label in labels if label != "unknown"] if type(labels) is list else [],
        )

    @property
    def is_injected(self) -> bool:
        return "user.text" not in self.labels and bool(self.labels or INJECTED.match(self.text))

    @property
    def blocks(self) -> list[Block]:
        found = [tag for part in self.parts if (tag := HOOK_PROMPT.fullmatch(part))]
        if len(found) < len(self.parts):
            return []
        return [Block(hook=_unescape(tag[1]), reason=_unescape(tag[2])) for tag in found]

    @property
    def marks_interrupt(self) -> bool:
        return self.text.startswith(TURN_ABORTED)

    @property
    def is_goal(self) -> bool:
        return self.text.startswith(GOAL)

    @property
    def objective(self) -> str | None:
        found = OBJECTIVE.search(self.text)
        return _unescape(found[1].strip()) if found else None

    @property
    def notifier(self) -> str | None:
        """The v1 subagent that this is word from."""
        if not self.text.startswith(NOTIFICATION):
            return None
        body = json_object(self.text.removeprefix(NOTIFICATION).rpartition("</")[0])
        return string(body.get("agent_path") or body.get("agent_id"))
