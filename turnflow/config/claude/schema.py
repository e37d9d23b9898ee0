"""The types that Claude Code wants of its settings. One value of another type costs the whole file."""

from typing import Any, get_args

from turnflow.config.shapes import COUNT, FLAG, LIST, TABLE, TEXTS, fields, one_of
from turnflow.hooks.verdict import PermissionMode

_SETTINGS = {
    **dict.fromkeys(("env", "permissions", "enabledPlugins"), TABLE),
    **dict.fromkeys(("disableAllHooks", "allowManagedHooksOnly"), FLAG),
    **dict.fromkeys(("allowedHttpHookUrls", "httpHookAllowedEnvVars", "disabledMcpjsonServers"), TEXTS),
    "cleanupPeriodDays": COUNT,
}
_PERMISSIONS = {
    **dict.fromkeys(("allow", "ask", "deny"), LIST),
    "additionalDirectories": TEXTS,
    "defaultMode": one_of(*get_args(PermissionMode)),
}


def check_settings(data: Any) -> None:
    """Raises ShapeError."""
    settings = fields(data, (), _SETTINGS)
    fields(settings.get("permissions", {}), ("permissions",), _PERMISSIONS)
