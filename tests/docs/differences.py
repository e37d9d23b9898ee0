"""The tables of docs/reference/differences.md. A row gives a hook, and each host's rules fill in its cell."""

import json
import tempfile
from pathlib import Path

from tests.config.layout import TRUSTED, Layout
from tests.docs.rehearsal import TEXTS, Hook, Plot, Rehearsal, facts_of, handlers_of
from turnflow.config.claude.entries import ALL_EVENTS
from turnflow.hooks.handler import DEFAULT_TEXT_LIMIT, Handler
from turnflow.hosts import CLAUDE, CODEX

REASON, CONTEXT = TEXTS["reason"], TEXTS["context"]
SHELL, ASKING, PLAIN = Plot("shell"), Plot("shell", needs_approval=True), Plot()
BLOCK = {"decision": "block", "reason": REASON}
HALT = {"continue": False}
REWRITE = {"updatedInput": {"command": "touch b"}}
ASYNC = {"async": True}


def says(event, more=None, **specific):
    return Hook(event, {"hookSpecificOutput": {"hookEventName": event, **specific}, **(more or {})})


def denies(reason=REASON, more=None, **specific):
    return says("PreToolUse", more, permissionDecision="deny", permissionDecisionReason=reason, **specific)


def decides(behavior, **more):
    return says("PermissionRequest", decision={"behavior": behavior, **more})


def asynchronous(hook):
    return Hook(hook.event, hook.stdout, keys=ASYNC)


GUARDS = {
    "PreToolUse: `ask`": (SHELL, says("PreToolUse", permissionDecision="ask")),
    "PreToolUse: a bare `allow`": (ASKING, says("PreToolUse", permissionDecision="allow")),
    "PreToolUse: `updatedInput` without `allow`": (SHELL, says("PreToolUse", **REWRITE)),
    "PreToolUse: deny with an unknown field": (SHELL, denies(more={"note": 1})),
    "PreToolUse: deny without a reason": (SHELL, says("PreToolUse", permissionDecision="deny")),
    "PreToolUse: deny with `continue: false`": (SHELL, denies(more=HALT)),
    "PreToolUse: deny with a wrong `hookEventName`": (SHELL, denies(hookEventName="PostToolUse")),
    "PreToolUse: `continue: false`": (SHELL, Hook("PreToolUse", HALT)),
    "PreToolUse: exit 2 with empty stderr": (SHELL, Hook("PreToolUse", exit_code=2)),
    "PreToolUse: exit 1 after printing a deny": (SHELL, Hook("PreToolUse", denies().stdout, 1)),
    "PreToolUse: two denies, which end in their order": (
        SHELL,
        denies(TEXTS["first reason"]),
        denies(TEXTS["second reason"]),
    ),
    "PermissionRequest: exit 2": (ASKING, Hook("PermissionRequest", "", 2, REASON)),
    "PermissionRequest: a fast allow and a slow deny": (ASKING, decides("allow"), decides("deny")),
    "PermissionRequest: allow with `updatedInput`": (ASKING, decides("allow", **REWRITE)),
    "PostToolUse, after a command that fails": (Plot("shell", exit_code=1), Hook("PostToolUse")),
    "PostToolUse: block": (SHELL, Hook("PostToolUse", BLOCK)),
    "PostToolUse: `continue: false`": (SHELL, Hook("PostToolUse", HALT)),
}
TURNS = {
    "Stop: always blocks": (PLAIN, Hook("Stop", BLOCK, always=True)),
    "Stop: context": (PLAIN, says("Stop", additionalContext=CONTEXT)),
    "Stop: plain text": (PLAIN, Hook("Stop", "all is well")),
    "Stop: exit 2, with `No such file` on stderr": (PLAIN, Hook("Stop", "", 2, f"No such file {REASON}")),
    'Stop: exit 1 under `onFailure: "block"`': (PLAIN, Hook("Stop", "", 1, keys={"onFailure": "block"})),
    "UserPromptSubmit: block with context": (
        PLAIN,
        says("UserPromptSubmit", BLOCK, additionalContext=CONTEXT),
    ),
    "UserPromptSubmit: `continue: false`": (PLAIN, Hook("UserPromptSubmit", HALT)),
    "UserPromptSubmit: blocks what is typed during a call": (
        Plot("shell", types=True),
        Hook("UserPromptSubmit", BLOCK, only_on=TEXTS["typed input"]),
    ),
    "UserPromptSubmit: prints `[note] ...` as context": (
        PLAIN,
        Hook("UserPromptSubmit", f"[note] {CONTEXT}"),
    ),
    "UserPromptSubmit, in a turn with a subagent": (Plot("subagent"), Hook("UserPromptSubmit")),
    "SessionStart: `continue: false`": (PLAIN, Hook("SessionStart", HALT)),
    "SubagentStart: prints plain text as context": (Plot("subagent"), Hook("SubagentStart", CONTEXT)),
    "SubagentStop without a matcher, at a compaction": (Plot(compacts=True), Hook("SubagentStop")),
    "PreCompact: exit 2": (Plot(compacts=True), Hook("PreCompact", "", 2, "no")),
    "PreCompact: `continue: false`": (Plot(compacts=True), Hook("PreCompact", HALT)),
    "Async context that comes during the last request": (
        SHELL,
        asynchronous(says("PostToolUse", additionalContext=CONTEXT)),
    ),
    "Async `systemMessage`": (SHELL, asynchronous(Hook("PreToolUse", {"systemMessage": TEXTS["message"]}))),
}
DECLARATIONS = {
    "One command, declared twice": (SHELL, Hook("PreToolUse"), Hook("PreToolUse")),
    '`"if": "Bash(git *)"`, on another command': (SHELL, Hook("PreToolUse", keys={"if": "Bash(git *)"})),
    "The matcher `Edit, Write`, on a new file": (Plot("edit"), Hook("PreToolUse", matcher="Edit, Write")),
    "The matcher `Edit`, on a new file": (Plot("edit"), Hook("PreToolUse", matcher="Edit")),
    "The matcher `^(?!Edit)`": (SHELL, Hook("PreToolUse", matcher="^(?!Edit)")),
    "The matcher `(?i)bash`": (SHELL, Hook("PreToolUse", matcher="(?i)bash")),
    '`"type": "http"`': (SHELL, Hook("PreToolUse", keys={"type": "http", "url": "http://localhost/"})),
    "A timeout of 0 in PreToolUse": (SHELL, Hook("PreToolUse", keys={"timeout": 0})),
    "A timeout of 0.5": (SHELL, Hook("PreToolUse", keys={"timeout": 0.5})),
}


def outcomes(plot, *hooks):
    """For each host, only the facts in which it differs from the other."""
    both = [facts_of(host, hooks, plot) for host in (CLAUDE, CODEX)]
    if None in both:
        return [facts["runs"] if facts else "**the whole file is dropped**" for facts in both]
    differing = [name for name in both[0] if both[0][name] != both[1][name]]
    implied = {"call": ("output", "reason"), "steps": ("runs",)}
    left_out = {name for fact in differing for name in implied.get(fact, ())}
    # The tools that write have no output that both hosts share.
    left_out |= {"output"} if plot.call == "edit" else set()
    differing = [name for name in differing if name not in left_out]
    return ["; ".join(filter(None, (facts[name] for name in differing))) or "no failure" for facts in both]


def stdin_of(host, event, call):
    return Rehearsal(host, (Hook(event),), Plot(call)).stdins[0]


def shape(value):
    return f"an object with {codes(value)}" if isinstance(value, dict) else "a string"


def codes(names):
    return ", ".join(f"`{name}`" for name in names) or "none"


def launch(host, **fields):
    return host.launch(Handler(id="", event="Stop", command="true", **fields), {"session_id": "s"}, "/p")


def lingering_child(host):
    grace = launch(host).pipe_grace
    return "the hook runs into its timeout" if grace is None else f"the answer counts after {grace} s"


def longest_context(host):
    """Each of these signs is two bytes."""
    limit = next(
        size for size in range(1000, 10**5, 1000) if host.is_too_long("é" * (size + 1), DEFAULT_TEXT_LIMIT)
    )
    preview = host.spill_preview(f"HEAD{'.' * 10**5}TAIL", DEFAULT_TEXT_LIMIT, "file")
    kept = " and ".join(part.lower() for part in ("HEAD", "TAIL") if part in preview)
    return f"over {limit:,} it goes to a file, and the model gets its {kept}"


def new_hook(host):
    text = json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}})
    accepted = json.dumps({"projects": {"{root}/p": {"hasTrustDialogAccepted": True}}})
    files = {"p/.codex/hooks.json": text, "p/.claude/settings.json": text}
    files |= {"home/config.toml": TRUSTED, "home/.claude.json": accepted}
    with tempfile.TemporaryDirectory() as folder:
        [hook] = Layout(Path(folder)).write(files).discover(host=host.name).listed
    return "runs" if hook.runs else f"is {hook.trust}, and does not run"


def timeouts(host):
    events = ("PreToolUse", "UserPromptSubmit", "SessionEnd")
    given = {hook.event: hook.timeout for hook in handlers_of(host, [Hook(event) for event in events])}
    return ", ".join(f"{given[event]} s" for event in events)


def own_events(host):
    events = {CLAUDE: ALL_EVENTS, CODEX: tuple(CODEX.events)}
    return (
        ", ".join(event for event in events[host] if not all(event in each for each in events.values()))
        or "none"
    )


SURROUNDINGS = {
    "`tool_name` of a new file": lambda host: f"`{stdin_of(host, 'PreToolUse', 'edit')['tool_name']}`",
    "`tool_input` of a new file": lambda host: shape(stdin_of(host, "PreToolUse", "edit")["tool_input"]),
    "`tool_response` of Bash": lambda host: shape(stdin_of(host, "PostToolUse", "shell")["tool_response"]),
    '`"${tool_input}"` in an `mcp_tool` input': lambda host: shape(
        host.tools.mcp.fill({"a": "${tool_input}"}, stdin_of(host, "PreToolUse", "shell"))["a"]
    ),
    "The shell that reads `command`": lambda host: (
        codes([launch(host).shell]) if launch(host).shell else "the account's"
    ),
    "Variables that are set": lambda host: codes(launch(host).variables),
    "Variables that a plugin adds": lambda host: codes(
        name
        for name in launch(host, plugin_root="/r", plugin_data="/d").variables
        if name not in launch(host).variables
    ),
    "A child keeps stdout open": lingering_child,
    "A long context of `é`, in characters": longest_context,
    "Default timeouts of PreToolUse, UserPromptSubmit and SessionEnd": timeouts,
    "A new hook in a trusted project": new_hook,
    "Events that only this host has": own_events,
}


def rows(experiments):
    for hook, experiment in experiments.items():
        cells = (
            [experiment(host) for host in (CLAUDE, CODEX)] if callable(experiment) else outcomes(*experiment)
        )
        assert cells[0] != cells[1], f"the hosts agree on {hook}: {cells[0]}"
        yield hook, *cells


def sections(table):
    heads = ("The hook", f"{CLAUDE.title} {CLAUDE.version}", f"{CODEX.title} {CODEX.version}")
    kinds = {"calls": GUARDS, "turns": TURNS, "declarations": DECLARATIONS, "surroundings": SURROUNDINGS}
    return {
        f"differences in {kind}": lambda each=each: table(heads, rows(each)) for kind, each in kinds.items()
    }
