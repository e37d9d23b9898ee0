import pytest

from tests.sources.rows import Codex, events, records, save
from turnflow.lifecycle import events as e
from turnflow.sources.codex.javascript import tool_calls

x = Codex()
BLOCKED = "Command blocked by PreToolUse hook: No"


@pytest.mark.parametrize(
    ("namespace", "name", "args", "expected"),
    [
        (None, "shell", {"command": ["bash", "-lc", "ls | wc"]}, ("exec_command", {"cmd": "ls | wc"})),
        (None, "shell", {"command": ["rg", "a b"]}, ("exec_command", {"cmd": "rg 'a b'"})),
        (None, "shell", {"command": ["apply_patch", "P"]}, ("apply_patch", {"patch": "P"})),
        (None, "apply_patch", {"input": "P"}, ("apply_patch", {"patch": "P"})),
        (None, "write_stdin", {"chars": ""}, ("write_stdin", {"chars": ""})),
        ("mcp__docs__", "find", {}, ("mcp__docs__find", {})),
        ("mcp__docs", "find", {}, ("mcp__docs__find", {})),
        ("collaboration", "wait_agent", {}, ("collaborationwait_agent", {})),
        ("multi_agent_v1", "wait_agent", {}, ("wait_agent", {})),
    ],
)
def test_names_and_arguments_are_those_that_hooks_know(tmp_path, namespace, name, args, expected):
    [call] = events(save(tmp_path, x.opening(), x.call("c", name, args, namespace=namespace)), e.ToolCalled)
    assert (call.name, call.args) == expected


@pytest.mark.parametrize(
    ("output", "ending"),
    [
        (f"{BLOCKED}. Command: ls", e.ToolBlocked(call="c1", reason="No")),
        ("Tool call blocked by PreToolUse hook: No. Tool: x", e.ToolBlocked(call="c1", reason="No")),
        (BLOCKED + "!" * 5000, e.ToolBlocked(call="c1", reason="No" + "!" * 5000)),
        (f"Output:\n{BLOCKED}", e.ToolFinished(call="c1")),
        ("aborted by user after 0.5s", e.ToolAborted(call="c1")),
        ("patch rejected by user", e.ToolDenied(call="c1", by="user", reason="patch rejected by user")),
        (
            r'exec_command failed: CreateProcess { message: "Rejected(\"rejected by user\")" }',
            e.ToolDenied(call="c1", by="user", reason="rejected by user"),
        ),
    ],
)
def test_endings(tmp_path, output, ending):
    assert events(save(tmp_path, x.opening(), x.call(), x.output(output=output)), e.ToolEnded) == [ending]


@pytest.mark.parametrize(
    ("output", "exit_code"),
    [
        ("Chunk ID: a\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\nOutput:\nhi", 2),
        ("Command: sh -c 'a\nb'\nChunk ID: a\nProcess running with session ID 7\nOutput:\nOutput:\nhi", None),
        ("Exit code: 0\nWall time: 1 seconds\nOutput:\nOutput:\nhi", 0),
        ('{"output":"Output:\\nhi","metadata":{"exit_code":1}}', 1),
        ("Output:\nhi", None),
    ],
)
def test_a_result_is_the_tools_own_output(tmp_path, output, exit_code):
    path = save(tmp_path, x.opening(), x.call(), x.output(output=output))
    assert events(path, e.ToolReturned, detail=True) == [
        e.ToolReturned(call="c1", output="Output:\nhi", exit_code=exit_code)
    ]


def test_rewrite_of_a_direct_call(tmp_path):
    end = x.event("exec_command_end", call_id="c1", command=["bash", "-lc", "ls -a"])
    path = save(tmp_path, x.opening(), x.call(), end, x.output())
    assert events(path, e.ToolRewritten, detail=True) == [e.ToolRewritten(call="c1", args={"cmd": "ls -a"})]


@pytest.mark.parametrize(
    ("script", "calls"),
    [
        (
            'tools.a({cmd: "x\\n", "n": 1_000, list: [1, true,],})',
            [("a", {"cmd": "x\n", "n": 1000, "list": [1, True]})],
        ),
        ("tools.a({cmd: 'it\\'s \"x\" \\ud83d\\ude00 (\\x41)'})", [("a", {"cmd": 'it\'s "x" 😀 (A)'})]),
        ("const patch = `one\ntwo`;\nawait tools.a(patch)", [("a", "one\ntwo")]),
        ('const cmd = "ls"; tools.a({cmd, n: 1})', [("a", {"cmd": "ls", "n": 1})]),
        ('const cmd = "ls " + dir; tools.a({cmd})', [("a", None)]),
        ("tools.a({cmd: `ls ${dir}`}); tools.b()", [("a", None), ("b", {})]),
        ('tools.a({cmd: await tools.b("x")})', [("a", None), ("b", "x")]),
        ('// tools.a()\n/* tools.b() */ text("tools.c()")', []),
        (
            """s.split(/['"`]/); tools.a("x"); s.match(/tools.b(c)/); tools["c"](-1.5)""",
            [("a", "x"), ("c", -1.5)],
        ),
        ("text(`${await tools.a({n: null})}`)", [("a", {"n": None})]),
        ('tools.a({cmd: "never closed', []),
    ],
)
def test_calls_in_a_script(script, calls):
    assert tool_calls(script) == calls


def script(source, call="s"):
    return x.item("custom_tool_call", call_id=call, name="exec", input=source)


def ran(command, output=""):
    argv = ["bash", "-c", command]
    return x.shown("CommandExecution", id=f"exec-{command}", command=argv, cwd="/", aggregated_output=output)


def ended(*parts, call="s"):
    return x.output(call, [{"type": "input_text", "text": part} for part in parts])


def inner_calls(tmp_path, *rows):
    """Each as its parent, its command or name, and the names of its further events."""
    prompt = [x.message("user", "Go."), x.shown("UserMessage", content=[])]
    calls = {}
    for record in records(save(tmp_path, x.header(), x.started(), prompt, *rows)):
        event = record.event
        if isinstance(event, e.ToolCalled) and event.parent:
            calls[event.call] = f"{event.parent} {(event.args or {}).get('cmd', event.name)}"
        elif isinstance(event, e.ToolEnded) and event.call in calls:
            calls[event.call] += f" {type(event).__name__}"
    return list(calls.values())


def test_computed_commands_come_from_their_records(tmp_path):
    rows = [script("for (const cmd of all) await tools.exec_command({cmd})"), ran("a"), ran("b", "." * 5000)]
    assert inner_calls(tmp_path, rows, ended("Script completed")) == ["s a ToolFinished", "s b ToolFinished"]


def test_parallel_scripts_each_get_their_own_runs(tmp_path):
    scripts = [script('tools.exec_command({cmd: "a"})', "s1"), script('tools.exec_command({cmd: "b"})', "s2")]
    endings = [ended("Script completed", call=call) for call in ("s1", "s2")]
    assert inner_calls(tmp_path, scripts, ran("b"), ran("a"), endings) == [
        "s1 a ToolFinished",
        "s2 b ToolFinished",
    ]


def test_command_that_outlives_its_script_is_told_once(tmp_path):
    first = [script('tools.exec_command({cmd: "make"})', "s1"), ended("Script completed", call="s1")]
    poll = [script('tools.write_stdin({chars: ""})', "s2"), ran("make"), ended("Script completed", call="s2")]
    assert inner_calls(tmp_path, first, poll) == ["s1 make ToolAborted", "s2 write_stdin ToolFinished"]


def test_block_names_its_command_and_ends_the_script(tmp_path):
    source = ";".join(f'await tools.exec_command({{cmd: "{name}"}})' for name in "abc")
    failure = ended("Script failed\n", f"Script error:\n{BLOCKED}. Command: b")
    assert inner_calls(tmp_path, script(source), failure) == ["s a ToolAborted", "s b ToolBlocked"]


@pytest.mark.parametrize(
    "parts",
    [("Script completed\n", f"Script error:\n{BLOCKED}"), ("Script failed\n", BLOCKED, "Script error:\nx")],
)
def test_printed_block_is_none(tmp_path, parts):
    assert inner_calls(tmp_path, script("text(quote)"), ended(*parts)) == []


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_a_scripts_notice_is_not_its_result(tmp_path, order):
    call = x.item("custom_tool_call", call_id="c", name="exec", input='tools.exec_command({cmd: "ls"})')
    notice = x.item("custom_tool_call_output", call_id="c", name="exec", output="halfway")
    result = x.item("custom_tool_call_output", call_id="c", output=f"Script failed\nScript error:\n{BLOCKED}")
    path = save(tmp_path, x.opening(), b"junk\n", call, [notice, result][::order], x.count(1))
    assert [len(events(path, kind)) for kind in (e.ModelResponded, e.ToolBlocked)] == [1, 1]


@pytest.mark.parametrize(("calls", "exit_codes"), [(1, [1, None]), (2, [None])])
def test_a_script_of_one_call_that_prints_its_result_shows_the_exit_code(tmp_path, calls, exit_codes):
    source = 'text(JSON.stringify(await tools.exec_command({cmd: "false"})));' * calls
    printed = '{"chunk_id":"d59b15","wall_time_seconds":0,"exit_code":1,"output":"no"}'
    done = ended("Script completed\nWall time 0.3 seconds\nOutput:\n", printed)
    path = save(tmp_path, x.opening(), script(source), done)
    assert [result.exit_code for result in events(path, e.ToolReturned)] == exit_codes
