"""What Claude Code wants of a settings file. One value of another type costs the whole file.

It has more settings than these, and forgives a wrong value in some. Those are left out.
"""

from collections.abc import Mapping
from typing import Any, get_args

from turnflow.config.claude.entries import refuse_stray_guards
from turnflow.config.shapes import FLAG, LIST, NUMBER, TABLE, TEXT, TEXT_TABLE, TEXTS, Kind, fields, one_of
from turnflow.hooks.verdict import PermissionMode

MODES: Mapping[str, PermissionMode] = {
    **{mode: mode for mode in get_args(PermissionMode)},
    "manual": "default",
}

_TEXTS = (
    *(
        "$schema",
        "apiKeyHelper",
        "awsAuthRefresh",
        "awsCredentialExport",
        "gcpAuthRefresh",
        "otelHeadersHelper",
    ),
    *("model", "outputStyle", "language", "agent", "minimumVersion", "plansDirectory", "autoMemoryDirectory"),
)
_FLAGS = (
    *("disableAllHooks", "respectGitignore", "includeCoAuthoredBy", "includeGitInstructions", "verbose"),
    *(
        "spinnerTipsEnabled",
        "syntaxHighlightingDisabled",
        "alwaysThinkingEnabled",
        "fastMode",
        "voiceEnabled",
    ),
    *("promptSuggestionEnabled", "prefersReducedMotion", "autoMemoryEnabled", "showThinkingSummaries"),
    *("autoCompactEnabled", "showTurnDuration", "terminalProgressBarEnabled"),
)
_FLAGS_OR_NULL = (
    *("enableAllProjectMcpServers", "allowManagedHooksOnly", "allowManagedPermissionRulesOnly"),
    *("allowManagedMcpServersOnly", "skipWebFetchPreflight", "skipDangerousModePermissionPrompt"),
    "disableSkillShellExecution",
)
_LISTS = (
    *("allowedHttpHookUrls", "httpHookAllowedEnvVars", "availableModels", "fallbackModel"),
    *("companyAnnouncements", "claudeMdExcludes"),
)
_TABLES = (
    *("env", "permissions", "worktree", "sandbox", "autoMode", "pluginConfigs", "skillOverrides"),
    *("statusLine", "fileSuggestion", "spinnerVerbs"),
)
_SETTINGS: Mapping[str, Kind] = {
    **dict.fromkeys(_TEXTS, TEXT),
    **dict.fromkeys(_FLAGS, FLAG),
    **dict.fromkeys(_FLAGS_OR_NULL, FLAG.or_null),
    **dict.fromkeys(_LISTS, TEXTS),
    **dict.fromkeys(_TABLES, TABLE),
    **dict.fromkeys(("enabledMcpjsonServers", "disabledMcpjsonServers", "forceLoginOrgUUID"), TEXTS | TEXT),
    "attribution": TABLE | FLAG,
    "modelOverrides": TEXT_TABLE,
    "strictKnownMarketplaces": LIST.or_null,
    "enabledPlugins": Kind(
        'an object such as {"NAME@MARKETPLACE": true}',
        lambda value: TABLE.accepts(value) and all(map((FLAG | TEXTS).accepts, value.values())),
    ),
    "cleanupPeriodDays": Kind(
        "a whole number above 0", lambda value: NUMBER.accepts(value) and value > 0 and value % 1 == 0
    ),
    "feedbackSurveyRate": Kind(
        "a number from 0 to 1", lambda value: NUMBER.accepts(value) and 0 <= value <= 1
    ),
    "defaultShell": one_of("bash", "powershell"),
    "autoUpdatesChannel": one_of("latest", "stable", "rc"),
    "tui": one_of("default", "fullscreen"),
}
_COMMAND = {"type": one_of("command"), "command": TEXT}
_WITHIN: Mapping[str, Mapping[str, Kind]] = {
    "permissions": {
        **dict.fromkeys(("allow", "ask", "deny"), LIST),
        "additionalDirectories": TEXTS,
        "defaultMode": one_of(*MODES),
        "disableBypassPermissionsMode": one_of("disable"),
    },
    "statusLine": {**_COMMAND, "padding": NUMBER},
    "fileSuggestion": _COMMAND,
    "spinnerVerbs": {"mode": one_of("append", "replace"), "verbs": TEXTS},
    "attribution": {"commit": TEXT, "pr": TEXT},
    "sandbox": {"enabled": FLAG},
}
_REQUIRED = ("type", "command", "mode", "verbs")


def check_settings(data: Any) -> None:
    """Raises ShapeError."""
    settings = fields(data, (), _SETTINGS)
    for key, kinds in _WITHIN.items():
        if isinstance(settings.get(key), dict):
            fields(settings[key], (key,), kinds, *_REQUIRED)
    refuse_stray_guards({key: settings[key] for key in settings if key not in (*_SETTINGS, "hooks")}, ())
