"""The scripts of a case's hooks and servers."""

import shlex
from pathlib import Path

from attrs import evolve

from tests.differential.plan import Server

SCRIPTS = Path(__file__).parents[1] / "scripts"
# The system's Python, which every user can run and which starts without a version manager's delay.
PYTHON = "/usr/bin/python3"
HOOK_SERVER = Server("hooks", [{"name": "run_hook"}])
WORK_FILES = {"project/out/old.txt": ["old text"], "project/sub/keep.txt": ["keep"]}


def script(name):
    return (SCRIPTS / name).read_text(encoding="utf-8").splitlines()


def waiter_for(hook):
    """A hook that holds up the event until an async one has ended, and so forces the order."""
    return evolve(hook, name=f"{hook.name}w", answers=[], is_async=False)


def hook_files(hooks, predecessors=None):
    """`predecessors` maps a hook's name to that of the hook which must end before it."""
    files = {"project/hooks/begin.sh": script("begin.sh")} if hooks else {}
    for hook in hooks:
        files[f"project/hooks/{hook.name}.sh"] = _hook_script(hook, (predecessors or {}).get(hook.name))
        if hook.is_async:
            waiter = waiter_for(hook)
            files[f"project/hooks/{waiter.name}.sh"] = _hook_script(waiter, hook.name, once=True)
    return files


def _hook_script(hook, predecessor, once=False):
    lines = [f"name={hook.name} once={'yes' if once or hook.is_async else ''}"]
    lines += ['. "{{project}}/hooks/begin.sh"', *([f"after {predecessor}"] if predecessor else [])]
    branches = [
        f"{'*' if hook.repeats and run == len(hook.answers) else run}) {_commands(answer)} ;;"
        for run, answer in enumerate(hook.answers, 1)
    ]
    return [*lines, "case $n in", *branches, "esac"] if branches else lines


def _commands(answer):
    commands = [f"printf '%s\\n' {shlex.quote(answer.stdout)}"] if answer.stdout else []
    commands += [f"printf '%s\\n' {shlex.quote(answer.stderr)} >&2"] if answer.stderr else []
    ending = f"kill {answer.exit_code} $$" if answer.exit_code < 0 else f"exit {answer.exit_code}"
    return "; ".join([*commands, ending])


def servers_of(plan):
    return [*plan.servers, *([HOOK_SERVER] if any(hook.type == "mcp_tool" for hook in plan.hooks) else [])]


def server_files(servers):
    files = {"project/server.py": script("server.py")} if servers else {}
    for number, server in enumerate(servers, 1):
        tools = [{"inputSchema": {"type": "object"}, **tool} for tool in server.tools]
        files[f"project/server{number}.json"] = {"tools": tools}
    return files


def server_commands(servers):
    """How each server is started, by its name."""
    return {
        server.name: {"command": PYTHON, "args": ["-S", "server.py", f"server{number}"], **server.options}
        for number, server in enumerate(servers, 1)
    }


def mcp_handler(hook):
    arguments = {"hook": hook.name, "event": "${hook_event_name}", **hook.options.get("input", {})}
    return {"server": HOOK_SERVER.name, "tool": "run_hook", "input": arguments}


def hook_table(hooks, handler_of):
    """The `hooks` object of one file. Neighbours with the same matcher share a group."""
    table = {}
    for hook in hooks:
        groups = table.setdefault(hook.event, [])
        if not groups or groups[-1].get("matcher") != hook.matcher:
            groups.append({**({} if hook.matcher is None else {"matcher": hook.matcher}), "hooks": []})
        groups[-1]["hooks"] += map(handler_of, [hook, waiter_for(hook)] if hook.is_async else [hook])
    return table
