"""Draws plans for Codex."""

import re

from attrs import evolve
from hypothesis import strategies as st

from tests.differential.plan import Hook, Host, Plan, Server, Step
from tests.differential.strategies import answers as a
from tests.differential.strategies import sessions
from tests.differential.strategies.codex_case import FLAWS, MANIFESTS, build
from tests.differential.strategies.dice import Dice
from tests.differential.strategies.sessions import call, move

FITTING = {
    "SessionStart": (a.CONTEXT, a.CONTEXT, a.MESSAGE, a.STOP),
    "UserPromptSubmit": (a.CONTEXT, a.CONTEXT, a.MESSAGE, a.BLOCK, a.STOP, a.BLOCK | a.CONTEXT),
    "PreToolUse": (a.CONTEXT, a.MESSAGE, a.DENY, a.BLOCK, a.DENY | a.CONTEXT, a.ALLOW | a.REWRITE, a.ASK),
    "PermissionRequest": (a.GRANT, a.GRANT, a.REFUSE, a.MESSAGE),
    "PostToolUse": (a.CONTEXT, a.MESSAGE, a.BLOCK, a.STOP, a.BLOCK | a.CONTEXT),
    "Stop": (a.BLOCK, a.BLOCK, a.STOP, a.MESSAGE),
    "SubagentStart": (a.CONTEXT, a.STOP),
    "SubagentStop": (a.BLOCK, a.STOP, a.MESSAGE),
    "PreCompact": (a.MESSAGE, a.MESSAGE, a.STOP),
    "PostCompact": (a.MESSAGE, a.MESSAGE, a.STOP),
    "Interrupt": (a.MESSAGE,),
    "SessionEnd": (a.MESSAGE,),
    "PreModelRequest": (a.MESSAGE, a.BLOCK),
    "PostModelRequest": (a.MESSAGE, a.BLOCK),
}
EVENT_WEIGHTS = {"PreToolUse": 8, "PermissionRequest": 6, "PostToolUse": 6, "Stop": 5, "UserPromptSubmit": 3}
EVENT_WEIGHTS |= {"SessionStart": 3, "SessionEnd": 1, "PreModelRequest": 1}
EVENTS_OF_FEATURE = {
    "subagent": {"SubagentStart": 4, "SubagentStop": 5},
    "compact": {"PreCompact": 4, "PostCompact": 4},
    "interrupt": {"Interrupt": 3},
}
TOOL_MATCHERS = (
    *("Bash", "Bash", "^Bash$", "bash", "Bash|apply_patch", "Edit|Write", "Edit, Write", "exec_command"),
    *("Agent", "mcp__.*", "mcp__my-server__.*", "mcp__my_server__.*", "mcp__demo__reply", "ash|patch$"),
    *("write_stdin", r"^\p{Lu}", "(?i)bash"),
)
ANY_MATCHERS = ("", "*", ".*", "(", "(?=x)", "other")
MATCHERS = {
    **dict.fromkeys(("PreToolUse", "PermissionRequest", "PostToolUse"), TOOL_MATCHERS),
    **dict.fromkeys(("PreCompact", "PostCompact"), ("manual", "auto")),
    **dict.fromkeys(("SubagentStart", "SubagentStop"), ("default", "worker")),
    "SessionStart": ("startup", "resume", "compact", "startup|resume"),
}
HANDLER_OPTIONS = {
    "onFailure": (20, ("block", "block", "continue")),
    "timeout": (15, (20, 600)),
    "statusMessage": (10, ("checking", "")),
    "additionalContextLimit": (8, (0, 2500, 5000)),
    "if": (3, ("Bash(rm *)",)),
}
TEMPLATES = (
    {"at": "in ${cwd}"},
    {"deep": ["${tool_input}", True]},
    {"tool": "${tool_name}"},
    {"x": "${no.such}"},
)

READING = (
    *("echo hi", "echo hi", "true", "exit 3", "echo oops >&2; exit 1", "cat sub/keep.txt", "ls sub", "ls"),
    *("echo a && echo b | cat", "printf 'é\\n\\n'", "seq 20000", "X=1 printenv X", 'echo "$(echo inner)"'),
    *("rm -rf out/absent", "rm -f out/absent", "sh -c 'rm -rf out/absent'", "true && rm -fr out/absent"),
    *("env rm -rf out/absent", "echo rm -rf out/absent", ""),
)
WRITING = ("touch out/ran.txt", "echo ran >> out/ran.txt", "rm -rf out/old.txt", "rm --force out/old.txt")
COMMAND_OPTIONS = {
    "workdir": (8, ("{{project}}", ".", "sub", "absent")),
    "max_output_tokens": (4, (5, 1000)),
    "unknown": (3, (1,)),
}
ESCALATIONS = (
    {"sandbox_permissions": "require_escalated", "justification": "it needs more"},
    {"sandbox_permissions": "require_escalated", "justification": "why", "prefix_rule": ["echo"]},
    {"sandbox_permissions": "require_escalated"},
    {"sandbox_permissions": "use_default"},
    {"justification": "no reason"},
)
PATCH_BODIES = (
    *(f"*** Add File: {path}\n+one" for path in ("out/new.txt", "{{project}}/out/é x.txt", "sub/a/b.txt")),
    *(
        f"*** Add File: {folder}/note.txt\n+one"
        for folder in (".codex", ".git", ".agents", "../user", "{{home}}")
    ),
    "*** Update File: out/old.txt\n@@\n-old text\n+new text",
    "*** Update File: out/old.txt\n*** Move to: out/moved.txt\n@@\n-old text\n+moved",
    "*** Update File: out/old.txt\n@@\n-absent\n+new",
    "*** Delete File: out/old.txt",
    "*** Delete File: out/absent.txt",
    "*** Add File: out/new.txt\n+two\n*** Add File: .codex/note.txt\n+two",
    "nonsense",
)
ABSENT_FOLDERS = ("sub/a", ".codex", ".git")
UNKNOWN_CALLS = (call("no_such_tool"), call("Bash", command="echo hi"), call("mcp__absent__reply"))
MALFORMED_CALLS = (
    call("exec_command"),
    call("exec_command", cmd=["echo", "hi"]),
    call("exec_command", command="echo hi"),
    call("exec_command", cmd="echo hi", yield_time_ms="soon"),
    call("exec_command", cmd="echo hi", sandbox_permissions="all"),
    call("apply_patch", patch=""),
    call("write_stdin", session_id=999, chars="hi\n"),
    call("write_stdin"),
    call("spawn_agent"),
    call("wait_agent", targets=[]),
)
SERVER_NAMES = ("demo", "demo", "my-server", "My_Server2", "a__b")
TOOL_NAMES = ("reply", "reply", "fail", "get-docs", "get.docs", "get_docs", "Ünï", "r" * 70)
TOOL_OPTIONS = {
    "annotations": (
        60,
        (
            {"readOnlyHint": True},
            {"readOnlyHint": False},
            {"destructiveHint": True},
            {"destructiveHint": False},
            {"destructiveHint": False, "openWorldHint": False},
            {"readOnlyHint": True, "destructiveHint": True},
        ),
    ),
    "inputSchema": (15, ({}, {"properties": {"text": {"type": "string"}}, "required": ["text"]})),
}
APPROVAL_MODES = ("auto", "prompt", "writes", "approve")
SERVER_OPTIONS = {
    "default_tools_approval_mode": (35, APPROVAL_MODES),
    "tools": (15, [{"reply": {"approval_mode": mode}} for mode in APPROVAL_MODES]),
    "disabled_tools": (6, (["reply"], ["get-docs"])),
    "enabled_tools": (6, (["reply", "get-docs"],)),
    "enabled": (3, (False,)),
}
RULE_PATTERNS = ('["echo"]', '["rm"]', '["rm", ["-rf", "-f"]]', '["touch"]', '["true"]', '["cat"]', '["sh"]')
SANDBOXES = ("workspace-write", "workspace-write", "read-only", "danger-full-access")
SETTINGS = {
    "approval_policy": (65, ("never", "on-request", "on-request", "untrusted", "untrusted")),
    "sandbox": (45, SANDBOXES),
    "auto_compact_token_limit": (70, (sessions.TOKEN_LIMIT,)),
}
CONFIG = {
    "approval_policy": (25, ("never", "on-request") * 10 + ("untrusted",)),
    "sandbox_mode": (25, SANDBOXES),
    "sandbox_workspace_write": (40, ({"exclude_slash_tmp": True},)),
    "features": (2, ({"hooks": False},)),
}
QUIRKS = {
    "check_trust": (25, (True,)),
    "project_trust": (35, ("trusted", "trusted", "untrusted")),
    "manifest": (40, MANIFESTS),
    "flaw": (8, FLAWS),
}
SUMMARY = {"say": "AGENT_SUMMARY"}
INTERLUDES = (Step(("compact", True), (SUMMARY,)), Step(("resume", True), ()))


def command_move(dice):
    writes = dice.chance(30)
    args = dice.keys(COMMAND_OPTIONS) | (dice.maybe(25, ESCALATIONS) or {})
    reply = call("exec_command", cmd=dice.one(WRITING if writes else READING), **args)
    return move(reply | ({"say": "running it"} if dice.chance(15) else {}), needs=["writes"] * writes)


def patch_move(dice):
    patch = f"*** Begin Patch\n{dice.one(PATCH_BODIES)}\n*** End Patch"
    if dice.chance(20):
        return move(call("exec_command", cmd=f"apply_patch <<'END'\n{patch}\nEND"), needs=["writes"])
    # A read-only sandbox lets an approved patch write files, but not make folders.
    makes_folder = any(f"{folder}/" in patch for folder in ABSENT_FOLDERS)
    return move(call("apply_patch", patch=patch), needs=["writes"] * makes_folder)


def typing_move(dice):
    """The command cannot end before it is typed to, so it outlasts its yield time on any machine."""
    start = call("exec_command", cmd=f"read -r line; exit {dice.one((0, 3))}", tty=True, yield_time_ms=250)
    typing = call("write_stdin", session_id="$session", chars="typed\n", yield_time_ms=10_000)
    return move(start, typing, needs=["typing"])


def mcp_move(dice, servers):
    server = dice.one(servers)
    name = f"mcp__{server.name}__{dice.one(server.tools)['name']}"
    name = name if dice.chance(12) else re.sub(r"\W", "_", name, flags=re.ASCII)
    return move(call(name, **dice.one(({}, {"text": "x"}, {"text": 1, "more": [None, 1.5]}))))


def subagent_move(dice, servers):
    replies = call("spawn_agent", message="do the task"), call("wait_agent", targets=["$subagent"])
    inner = [any_move(dice, servers, in_subagent=True) for _ in dice.times(0, 2)]
    return evolve(move(*replies, needs=["subagent"]), subagent=inner)


def any_move(dice, servers, in_subagent=False):
    weights = {"command": 18, "patch": 9, "mcp": 24 * bool(servers), "unknown": 1, "malformed": 2}
    weights |= {} if in_subagent else {"subagent": 2, "typing": 1}
    match dice.weighted(weights):
        case "command":
            return command_move(dice)
        case "patch":
            return patch_move(dice)
        case "mcp":
            return mcp_move(dice, servers)
        case "subagent":
            return subagent_move(dice, servers)
        case "typing":
            return typing_move(dice)
        case "unknown":
            # Calls of one reply run concurrently, so only those that fire no hook may share one.
            return move({"calls": [dice.one(UNKNOWN_CALLS) for _ in dice.times(1, 2)]})
        case _:
            return move(dice.one(MALFORMED_CALLS))


def server(dice, name):
    tools = [{"name": tool, **dice.keys(TOOL_OPTIONS)} for tool in dice.distinct(TOOL_NAMES, 1, 3)]
    return Server(name, tools, dice.keys(SERVER_OPTIONS))


def hook(dice, name, event, mcp_percent):
    is_mcp = dice.chance(mcp_percent)
    return Hook(
        name,
        event,
        a.answers(dice, name, event, FITTING[event]),
        repeats=dice.chance(15),
        type="mcp_tool" if is_mcp else "command",
        source=dice.weighted({"user": 9, "user toml": 2, "project": 2, "project toml": 1, "plugin": 1}),
        matcher=dice.maybe(35, MATCHERS.get(event, ()) + ANY_MATCHERS),
        options=dice.keys(HANDLER_OPTIONS | ({"input": (60, TEMPLATES)} if is_mcp else {})),
        is_async=dice.chance(4),
        trust=dice.weighted({"trusted": 12, "untrusted": 1, "modified": 1, "disabled": 1}),
    )


@st.composite
def plans(draw):
    dice = Dice(draw)
    has_servers = dice.chance(30)
    servers = [server(dice, name) for name in dice.distinct(SERVER_NAMES, 1, 2)] if has_servers else []
    quiet_call = call("exec_command", cmd="true")
    steps = sessions.steps(dice, lambda: any_move(dice, servers), INTERLUDES, SUMMARY, quiet_call)
    weights = dict(EVENT_WEIGHTS) | ({"PostModelRequest": 8} if dice.chance(7) else {})
    for feature in sorted(sessions.features_of(steps)):
        weights |= EVENTS_OF_FEATURE.get(feature, {})
    # A server is slow to start, so handlers that need one go to the sessions that have one.
    hooks = [hook(dice, f"h{n + 1}", dice.weighted(weights), 20 * has_servers) for n in dice.times(5, 11)]
    decisions = ("allow", "prompt", "forbidden")
    rules = [(dice.one(decisions), dice.one(RULE_PATTERNS)) for _ in range(3) if dice.chance(20)]
    return Plan(hooks, steps, servers, rules, dice.keys(SETTINGS), dice.keys(CONFIG), dice.keys(QUIRKS))


HOST = Host(plans(), build, recorder="run_codex.py", binary_flag="--codex")
