"""Writes a plan as a case for Claude Code."""

from tests.differential.strategies import files, sessions
from tests.differential.strategies.claude_races import predecessors, without_races

MARKET = "{{home}}/market"
HOOK_FILES = {
    "user": "home/settings.json",
    "project": "project/.claude/settings.json",
    "local": "project/.claude/settings.local.json",
    "plugin": "home/market/demo/hooks/hooks.json",
}
MARKET_SOURCE = {"source": {"source": "directory", "path": MARKET}}
PLUGIN_SETTINGS = {
    "extraKnownMarketplaces": {"market": MARKET_SOURCE},
    "enabledPlugins": {"demo@market": True},
}
PLUGIN_FILES = {
    "home/plugins/known_marketplaces.json": {
        "market": {**MARKET_SOURCE, "installLocation": MARKET, "lastUpdated": "2026-01-01T00:00:00.000Z"}
    },
    "home/plugins/installed_plugins.json": {
        "version": 2,
        "plugins": {"demo@market": [{"scope": "user", "installPath": f"{MARKET}/demo", "version": "1.0.0"}]},
    },
    "home/market/.claude-plugin/marketplace.json": {
        "name": "market",
        "owner": {"name": "demo"},
        "plugins": [{"name": "demo", "source": "./demo"}],
    },
    "home/market/demo/.claude-plugin/plugin.json": {"name": "demo", "version": "1.0.0"},
}
# Each is an event and a group that is added to the local settings, or None and a setting.
FLAWS = (
    ("NoSuchEvent", {"hooks": [{"type": "command", "command": "true"}]}),
    ("Stop", {"type": "command", "command": "true"}),
    ("Stop", {"hooks": [{"type": "unknown"}]}),
    ("Stop", {"hooks": [{"type": "command", "command": "true", "timeout": 0}]}),
    ("PostToolUse", {"matcher": ["Bash"], "hooks": [{"type": "command", "command": "true"}]}),
    ("PreToolUse", {"hooks": [{"type": "command"}]}),
    (None, {"cleanupPeriodDays": "many"}),
    (None, {"unknownSetting": 1}),
)


def build(plan):
    plan = without_races(plan)
    documents = {path: {} for path in HOOK_FILES.values()} | {HOOK_FILES["user"]: dict(plan.config)}
    for source, path in HOOK_FILES.items():
        if table := files.hook_table([hook for hook in plan.hooks if hook.source == source], _handler):
            documents[path]["hooks"] = table
    for decision, rule in plan.rules:
        permissions = documents[HOOK_FILES[plan.quirks.get("rules_in", "user")]].setdefault("permissions", {})
        permissions.setdefault(decision, []).append(rule)
    if "flaw" in plan.quirks:
        _add_flaw(documents[HOOK_FILES["local"]], *plan.quirks["flaw"])
    if documents[HOOK_FILES["plugin"]]:
        documents[HOOK_FILES["user"]] |= PLUGIN_SETTINGS
        documents |= PLUGIN_FILES
    if servers := files.servers_of(plan):
        documents["project/.mcp.json"] = {"mcpServers": files.server_commands(servers)}
    scenario = sessions.scenario(plan)
    if scenario["steps"] and any(hook.type == "http" for hook in plan.hooks):
        documents["project/web.py"] = files.script("web.py")
        scenario["steps"].insert(0, {"shell": files.PYTHON + " -S web.py {{port}} > /dev/null 2>&1"})
    if plan.settings.get("permission_mode") == "auto":
        scenario["settings"] = {**plan.settings, "model": "claude-sonnet-4-6"}  # The default model lacks it.
    written = {path: document for path, document in documents.items() if document}
    written |= files.hook_files(plan.hooks, predecessors(plan.hooks)) | files.server_files(servers)
    # Print mode has no trust step, which the flag stands for.
    return {
        "host": "claude",
        "bypass_hook_trust": True,
        "files": written | files.WORK_FILES,
        "scenario": scenario,
    }


def _add_flaw(settings, event, flaw):
    if event:
        settings.setdefault("hooks", {}).setdefault(event, []).append(flaw)
    else:
        settings.update(flaw)


def _handler(hook):
    if hook.type == "mcp_tool":
        return {"type": hook.type, **hook.options, **files.mcp_handler(hook)}
    if hook.type == "http":
        return {"type": hook.type, "url": "http://127.0.0.1:{{port}}/" + hook.name, **hook.options}
    # Hooks follow a `cd`, so the path is absolute. `exec` lets a signal reach the process that was started.
    command = f"exec sh $CLAUDE_PROJECT_DIR/hooks/{hook.name}.sh"
    return {"type": hook.type, "command": command, **hook.options} | (
        {"async": True} if hook.is_async else {}
    )
