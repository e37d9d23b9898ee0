"""Turns what a file declares into a listed hook and its handler."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from attrs import frozen

from turnflow.config.claude.entries import MODEL_TYPES
from turnflow.config.claude.layers import ClaudeConfig
from turnflow.config.declarations import Declaration
from turnflow.config.files import HookFile
from turnflow.config.hookset import ListedHook
from turnflow.hooks.handler import Handler, HttpTarget, hook_id
from turnflow.hooks.moments import Moment
from turnflow.hosts.claude.events import EVENT_AT, EVENTS

_VARIABLE = re.compile(r"\$\{([A-Z_][A-Z0-9_]*)\}|\$([A-Z_][A-Z0-9_]*)")

_LONGEST_WAIT_AT_EXIT = 600


@frozen(kw_only=True)
class ClaudeHook(ListedHook):
    """Its trust is that of its folder, so it has no hash."""

    @property
    def type(self) -> str:
        return str(self.declaration.written["type"])

    @property
    def label(self) -> str:
        return str(self.declaration.written["prompt"]) if self.type in MODEL_TYPES else self.definition.label

    @property
    def is_modelled(self) -> bool:
        return self.definition.event in EVENTS and self.type not in MODEL_TYPES

    @property
    def is_passed_over(self) -> bool:
        """Claude Code lists an `http` hook for the start of a session, and never calls it."""
        return self.type == "http" and self.definition.event == EVENT_AT[Moment.SESSION_START]

    def summary(self) -> dict[str, Any]:
        hook = self.definition
        return {
            "event": hook.event,
            "matcher": hook.matcher,
            "if": hook.condition,
            "type": self.type,
            "handler": self.label,
            "async": _is_declared_async(self.declaration.written),
            "source": hook.source,
            "enabled": self.enabled,
        }


def handler_of(file: HookFile, hook: Declaration, order: int, config: ClaudeConfig) -> Handler:
    written, event = hook.written, hook.event
    if file.agent_type and event == EVENT_AT[Moment.BEFORE_STOP]:
        event = EVENT_AT[Moment.BEFORE_SUBAGENT_STOP]
    command = written if written["type"] == "command" else {}
    is_async = _is_declared_async(written)
    # Claude Code leaves such a hook running as it exits. To see it run, turnflow must wait for it.
    outlives_session = is_async and event == EVENT_AT[Moment.SESSION_END]
    return Handler(
        id=hook_id(event, order, str(file.path)),
        event=event,
        matcher=hook.matcher,
        condition=written.get("if") or None,
        agent_type=file.agent_type,
        command=command.get("command"),
        args=tuple(command["args"]) if "args" in command else None,
        mcp=hook.mcp_target,
        http=_http_target(written["url"], config) if written["type"] == "http" else None,
        timeout=_LONGEST_WAIT_AT_EXIT if outlives_session else _timeout(written, event),
        is_async=is_async and not outlives_session,
        wakes=command.get("asyncRewake", False) and not outlives_session,
        fails_closed=hook.fails_closed,
        status_message=written.get("statusMessage"),
        source=file.source,
        plugin_root=str(file.plugin.root) if file.plugin else None,
        plugin_data=str(file.plugin.data) if file.plugin else None,
    )


def _is_declared_async(written: Mapping[str, Any]) -> bool:
    return written["type"] == "command" and bool(written.get("async") or written.get("asyncRewake"))


def _timeout(written: Mapping[str, Any], event: str) -> float:
    default = {"prompt": 30, "agent": 60}.get(
        written["type"], EVENTS[event].default_timeout if event in EVENTS else 600
    )
    given: float = written.get("timeout", default)
    return given if isinstance(given, int) else float(given)


def _http_target(url: str, config: ClaudeConfig) -> HttpTarget:
    allowed = config.texts("allowedHttpHookUrls")
    patterns = (re.sub(r"[?\[]", r"[\g<0>]", pattern) for pattern in allowed or ())
    return HttpTarget(url=url, is_allowed=allowed is None or any(fnmatchcase(url, each) for each in patterns))


def header_variables(text: str) -> list[str]:
    return [braced or plain for braced, plain in _VARIABLE.findall(text)]


def headers_of(hook: Declaration, config: ClaudeConfig) -> dict[str, str]:
    """A variable is filled in only if the hook lists it, and the settings too where they have such a list."""
    limit, environment = config.texts("httpHookAllowedEnvVars"), config.environment
    values = {
        name: environment.get(name, "")
        for name in hook.written.get("allowedEnvVars", ())
        if limit is None or name in limit
    }
    return {
        name: re.sub("[\r\n\0]", "", _VARIABLE.sub(lambda found: values.get(found[1] or found[2], ""), text))
        for name, text in hook.written.get("headers", {}).items()
    }
