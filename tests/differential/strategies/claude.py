"""Draws plans for Claude Code."""

import re

from attrs import evolve
from hypothesis import strategies as st

from tests.differential.plan import Hook, Host, Plan, Server, Step
from tests.differential.strategies import answers as a
from tests.differential.strategies import sessions
from tests.differential.strategies.claude_case import FLAWS, build
from tests.differential.strategies.dice import Dice
from tests.differential.strategies.sessions import call, move

DEFER = {"h.permissionDecision": "defer"}
NEW_OUTPUT = {"h.updatedToolOutput": {"stdout": "MARK_OUTPUT", "stderr": "", "interrupted": False}}
NEW_RULE = {
    "type": "addRules",
    "rules": [{"toolName": "Bash"}],
    "behavior": "allow",
    "destination": "session",
}
NEW_MODE = {"type": "setMode", "mode": "acceptEdits", "destination": "session"}
FITTING = {
    "SessionStart": (a.CONTEXT, a.CONTEXT, a.MESSAGE, a.STOP, {"h.sessionTitle": "a title"}),
    "UserPromptSubmit": (a.CONTEXT, a.CONTEXT, a.MESSAGE, a.BLOCK, a.STOP, a.BLOCK | a.CONTEXT),
    "PreToolUse": (
        *(a.CONTEXT, a.MESSAGE, a.DENY, a.ALLOW, a.ALLOW, a.ASK, a.BLOCK, a.STOP, a.DENY | a.CONTEXT),
        *(a.REWRITE, a.ALLOW | a.REWRITE, DEFER, {"decision": "approve"}),
    ),
    "PermissionRequest": (
        *(a.GRANT, a.GRANT, a.REFUSE, a.MESSAGE),
        {"h.decision": {"behavior": "deny", "message": "MARK_REFUSED", "interrupt": True}},
        {"h.decision": {"behavior": "allow", "updatedInput": {"command": "echo rewritten"}}},
        *({"h.decision": {"behavior": "allow", "updatedPermissions": [new]}} for new in (NEW_RULE, NEW_MODE)),
    ),
    "PostToolUse": (
        *(a.CONTEXT, a.MESSAGE, a.BLOCK, a.STOP, a.BLOCK | a.CONTEXT, NEW_OUTPUT),
        {"h.updatedMCPToolOutput": "MARK_OUTPUT"},
    ),
    "PostToolUseFailure": (a.CONTEXT, a.BLOCK, a.STOP),
    "PostToolBatch": (a.CONTEXT, a.CONTEXT, a.MESSAGE, a.BLOCK, a.STOP),
    "Stop": (a.BLOCK, a.BLOCK, a.STOP, a.CONTEXT, a.MESSAGE),
    "StopFailure": (a.MESSAGE, a.BLOCK),
    "SubagentStart": (a.CONTEXT, a.STOP),
    "SubagentStop": (a.BLOCK, a.STOP, a.CONTEXT),
    "PreCompact": (a.MESSAGE, a.BLOCK, a.STOP),
    "PostCompact": (a.MESSAGE, a.STOP),
    "Interrupt": (a.MESSAGE,),
    "SessionEnd": (a.MESSAGE,),
}
EVENT_WEIGHTS = {"PreToolUse": 8, "PermissionRequest": 6, "PostToolUse": 5, "Stop": 5, "UserPromptSubmit": 3}
EVENT_WEIGHTS |= {"PostToolUseFailure": 3, "PostToolBatch": 3, "SessionStart": 3, "SessionEnd": 1}
# The recorder pauses after each step of a session that has Interrupt or StopFailure hooks, so they are rare.
EVENTS_OF_FEATURE = {
    "subagent": {"SubagentStart": 4, "SubagentStop": 5},
    "compact": {"PreCompact": 4, "PostCompact": 3, "SubagentStop": 2},
    "interrupt": {"Interrupt": 1},
    "error": {"StopFailure": 3},
}
TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
TOOL_MATCHERS = (
    *("Bash", "Bash", "^Bash$", "bash", "Bash|Read", "Edit|Write", "Edit, Write", "Task", "Agent"),
    *("mcp__.*", "mcp__my-server__.*", "mcp__demo", "mcp__demo__reply", "^(?!Bash)", "(?i)bash"),
)
ANY_MATCHERS = ("", "*", ".*", "(", "other")
MATCHERS = {
    **dict.fromkeys(TOOL_EVENTS, TOOL_MATCHERS),
    **dict.fromkeys(("PreCompact", "PostCompact"), ("manual", "auto")),
    **dict.fromkeys(("SubagentStart", "SubagentStop"), ("general-purpose", "Explore")),
    "SessionStart": ("startup", "resume", "compact", "clear", "startup|fork"),
    "SessionEnd": ("clear",),
    "StopFailure": ("server_error", "rate_limit"),
    "Interrupt": ("user", "system"),
}
RULES = (
    *("Bash", "Bash(echo *)", "Bash(touch *)", "Bash(touch:*)", "Bash(rm *)", "Bash(rm -rf *)", "Bash(true)"),
    *("Write", "Write(out/**)", "Edit", "Edit(*.txt)", "Edit(out/**)", "Read", "Read(*.txt)", "Read(sub/**)"),
    *("mcp__demo", "mcp__demo__reply", "mcp__my-server__*", "Agent"),
)
HANDLER_OPTIONS = {
    "onFailure": (20, ("block", "block", "continue")),
    "timeout": (15, (20, 30.5)),
    "statusMessage": (8, ("checking",)),
    "once": (3, (True,)),
    "unknown": (3, (1,)),
}
TEMPLATES = (
    {"at": "in ${cwd}"},
    {"deep": ["${tool_input}", 1]},
    {"tool": "${tool_name}"},
    {"x": "${no.such}"},
)
COMMANDS = (
    *("echo hi", "echo hi", "true", "exit 3", "echo oops >&2; exit 1", "cat sub/keep.txt", "ls sub", "pwd"),
    *("grep absent sub/keep.txt", "echo a && echo b | cat", 'echo "$(echo inner)"', "cd sub"),
    *("touch out/ran.txt", "touch out/ran.txt", "X=1 touch out/ran.txt", "echo ran | tee out/ran.txt"),
    *("rm -rf out/old.txt", "echo a; rm -f out/old.txt", "sh -c 'rm -rf out/absent'"),
)
WRITTEN_PATHS = (
    *("{{project}}/out/new.txt", "out/é x.txt", "{{project}}/sub/a/b.md", "{{project}}/.claude/note.txt"),
    *("{{project}}/.git/note.txt", "{{home}}/note.txt"),
)
OLD = "{{project}}/out/old.txt"
READ_PATHS = (OLD, "sub/keep.txt", "{{project}}/out/absent.txt", "{{project}}/sub")
MALFORMED_CALLS = (
    call("no_such_tool"),
    call("exec_command", cmd="echo hi"),
    call("mcp__absent__reply"),
    call("Bash"),
    call("Bash", command=["echo", "hi"]),
    call("Bash", command="echo hi", unknown=1),
    call("Write", file_path="out/new.txt"),
    call("Read", file_path=7),
    call("Agent", prompt="no description"),
)
SERVER_NAMES = ("demo", "demo", "my-server", "My.Server2", "a__b")
TOOL_NAMES = ("reply", "reply", "fail", "get-docs", "get.docs")
TOOL_OPTIONS = {"annotations": (40, ({"readOnlyHint": True}, {"destructiveHint": True}))}
MODES = {"bypassPermissions": 8, "default": 5, "acceptEdits": 3, "dontAsk": 2, "plan": 2, "auto": 2}
CONFIG = {
    "disableAllHooks": (2, (True, False)),
    "env": (10, [{"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": cap} for cap in ("0", "1", "2")]),
}
QUIRKS = {"flaw": (8, FLAWS), "rules_in": (40, ("project", "local"))}
SUMMARY = {"say": "<summary>AGENT_SUMMARY</summary>"}
INTERLUDES = (
    *(Step(("compact", how), (SUMMARY,)) for how in (True, "keep it short")),
    *(Step(("resume", how), ()) for how in (True, "fork")),
    Step(("clear", True), ()),
)


def edit_move(dice):
    old = dice.one(("old", "old", "old", "absent"))
    edit = call(
        "Edit", file_path=OLD, old_string=old, new_string="new", **dice.keys({"replace_all": (20, [True])})
    )
    return move(call("Read", file_path=OLD), edit) if dice.chance(80) else move(edit)


def write_call(dice):
    return call("Write", file_path=dice.one(WRITTEN_PATHS), content="one\n")


def mcp_move(dice, servers):
    server = dice.one(servers)
    name = f"mcp__{server.name}__{dice.one(server.tools)['name']}"
    name = name if dice.chance(12) else re.sub(r"[^\w-]", "_", name)
    return move(call(name, **dice.one(({}, {"text": "x"}, {"text": 1, "more": [None, 1.5]}))))


def subagent_move(dice, servers):
    spawn = call("Agent", description="a task", prompt="do the task", run_in_background=False)
    inner = [any_move(dice, servers, in_subagent=True) for _ in dice.times(0, 2)]
    return evolve(move(spawn, needs=["subagent"]), subagent=inner)


def any_move(dice, servers, in_subagent=False):
    weights = {"command": 16, "write": 5, "read": 4, "edit": 3, "mcp": 12 * bool(servers), "malformed": 2}
    match dice.weighted(weights | ({} if in_subagent else {"subagent": 2, "several": 2})):
        case "command":
            reply = call("Bash", command=dice.one(COMMANDS), **dice.keys({"description": (15, ["a step"])}))
            return move(reply | ({"say": "running it"} if dice.chance(15) else {}))
        case "write":
            return move(write_call(dice))
        case "read":
            return move(call("Read", file_path=dice.one(READ_PATHS)))
        case "edit":
            return edit_move(dice)
        case "mcp":
            return mcp_move(dice, servers)
        case "subagent":
            return subagent_move(dice, servers)
        case "several":
            # Calls that write run one after another, while reads would race.
            return move({"calls": [write_call(dice), call("Bash", command="touch out/second.txt")]})
        case _:
            return move(dice.one(MALFORMED_CALLS))


def server(dice, name):
    return Server(
        name, [{"name": tool, **dice.keys(TOOL_OPTIONS)} for tool in dice.distinct(TOOL_NAMES, 1, 3)]
    )


def hook(dice, name, event, types):
    kind = dice.weighted(types)
    options = HANDLER_OPTIONS | {"if": (20 if event in TOOL_EVENTS else 2, RULES)}
    return Hook(
        name,
        event,
        a.answers(dice, name, event, FITTING[event]),
        repeats=dice.chance(15),
        type=kind,
        source=dice.weighted({"user": 9, "project": 3, "local": 2, "plugin": 1}),
        matcher=dice.maybe(35, MATCHERS.get(event, ()) + ANY_MATCHERS),
        options=dice.keys(options | ({"input": (60, TEMPLATES)} if kind == "mcp_tool" else {})),
        is_async=dice.chance(5),
    )


@st.composite
def plans(draw):
    dice = Dice(draw)
    servers = [server(dice, name) for name in dice.distinct(SERVER_NAMES, 1, 2)] if dice.chance(30) else []
    quiet_call = call("Bash", command="true")
    steps = sessions.steps(dice, lambda: any_move(dice, servers), INTERLUDES, SUMMARY, quiet_call)
    settings = {"permission_mode": dice.weighted(MODES)}
    settings |= dice.keys({"auto_compact_token_limit": (85, (sessions.TOKEN_LIMIT,))})
    weights = dict(EVENT_WEIGHTS)
    for feature in sorted(sessions.features_of(steps)):
        weights |= EVENTS_OF_FEATURE.get(feature, {})
    # Hooks of one event need a barrier with a pause, so most events get one hook.
    events = list(dict.fromkeys(dice.weighted(weights) for _ in dice.times(6, 12)))
    events += [dice.one(events) for _ in range(2) if dice.chance(35)]
    types = {"command": 6, "mcp_tool": 2 * bool(servers), "http": 3 * dice.chance(20)}
    hooks = [hook(dice, f"h{n}", event, types) for n, event in enumerate(events, 1)]
    rules = [
        (dice.one(("allow", "allow", "ask", "deny")), dice.one(RULES)) for _ in range(4) if dice.chance(30)
    ]
    return Plan(hooks, steps, servers, rules, settings, dice.keys(CONFIG), dice.keys(QUIRKS))


HOST = Host(
    plans(),
    build,
    recorder="claude/run_claude.py",
    binary_flag="--claude",
    turnflow_flags=("--host", "claude"),
    refuses_root=True,
)
