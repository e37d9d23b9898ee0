"""Finds the hook runs of a session, with the facts that Claude Code gave about each.

The stream reports runs without naming their handlers, and omits some events altogether.
The debug log names handlers but lacks their output, so the two are joined here.
A handler that is not a command must be the only one of its event.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from messages_api import Json

LINE = re.compile(r"^(\S+Z) \[[A-Z]+\] \"?(.*)", re.M)
IN_TURN = re.compile(
    r"Hooks: (\S+) \[(.*)\] (?:\(plugin \S+\) )?"
    r"(?:finished with status (\d+)|(timed out|cancelled|failed to start|moved))"
)
OUT_OF_TURN = re.compile(r"([A-Z]\S+) \[(.*)\] (?:completed with status (\d+)|cancelled)$")
NOT_STARTED = re.compile(r"Hook failed to run \((\S+)\): Hook command")
MODEL_VERDICT = re.compile(r"Hooks: (?:(?:Prompt|Agent) hook condition (.*)|error parsing response)")
ENDED_BY_MODEL = re.compile(r"Hook \S+ \(prompt hook\) requested preventContinuation")
FAILURE_BLOCKS = re.compile(r"Hooks: \S+ \S+ hook .*; blocking")
COMPACTION_BLOCKED = re.compile(r"session\.compact \(\w+\): skipped \(Compaction blocked by")


@dataclass
class Run:
    time: float
    name: str  # the event, then perhaps a colon and what was matched
    handler: str
    exit_code: int | None = None  # None: it timed out, or never started
    stdout: str = ""
    reported_error: bool = False
    failure_blocks: bool = False
    harmless_error: bool = False

    @property
    def event(self) -> str:
        return self.name.partition(":")[0]


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def nearest(runs: list[Run], time: float) -> Run:
    return min(runs, key=lambda run: abs(run.time - time))


def find_runs(debug_log: str, responses: list[Json], hooks: list[Json]) -> list[Run]:
    """Runs in the order in which they ended. Async and interrupted ones are left out."""
    lines = [(timestamp(time), text) for time, text in LINE.findall(debug_log)]
    remote = {hook["event"]: hook["handler"] for hook in hooks if hook["type"] in ("http", "mcp_tool")}
    runs = [*_logged_runs(lines, [r for r in responses if r["hook_event"] not in remote], hooks)]
    # A run whose answer is rejected late is reported twice.
    for response in {response["hook_id"]: response for response in responses}.values():
        if handler := remote.get(response["hook_event"]):
            failed = response["outcome"] != "success"
            time = timestamp(response["written_at"])
            runs.append(Run(time, response["hook_name"], handler, None if failed else 0, response["stdout"]))
    runs.sort(key=lambda run: run.time)
    for time, text in lines:
        if FAILURE_BLOCKS.match(text):
            nearest(runs, time).failure_blocks = True
        elif COMPACTION_BLOCKED.match(text):
            for hook in hooks:
                own = [run for run in runs if (run.event, run.handler) == ("PreCompact", hook["handler"])]
                # The hook's next run can be nearer in time than the one that blocked.
                earlier = [run for run in own if run.time <= time]
                if earlier and f"[{hook['handler']}]" in text:
                    earlier[-1].failure_blocks = True
    return runs


def _logged_runs(lines: list[tuple[float, str]], responses: list[Json], hooks: list[Json]) -> Iterator[Run]:
    judged = None
    for time, text in lines:
        if match := IN_TURN.match(text):
            name, command, code, ending = match.groups()
            if ending == "moved":  # to the background
                continue
            # An async hook's response has the same name, so the time tells them apart.
            if named := [r for r in responses if r["hook_name"] == name]:
                response = min(named, key=lambda r: abs(timestamp(r["written_at"]) - time))
                responses.remove(response)
                if ending != "cancelled":
                    failed = response["outcome"] != "success"
                    yield Run(
                        time, name, _as_declared(command, hooks), _number(code), response["stdout"], failed
                    )
        elif match := OUT_OF_TURN.match(text):
            yield Run(time, match[1], match[2], _number(match[3]))
        elif match := NOT_STARTED.match(text):
            yield Run(time, match[1], next(h["handler"] for h in hooks if match[1].startswith(h["event"])))
        elif match := MODEL_VERDICT.match(text):
            hook = next(hook for hook in hooks if hook["type"] in ("prompt", "agent"))
            answer = json.dumps({"decision": "block"} if match[1] == "was not met" else {})
            yield (judged := Run(time, hook["event"], hook["handler"], 0 if match[1] else None, answer))
        elif judged and ENDED_BY_MODEL.match(text):
            judged.stdout = json.dumps({"continue": False})


def _number(text: str | None) -> int | None:
    return None if text is None else int(text)


def _as_declared(command: str, hooks: list[Json]) -> str:
    """The debug log has a plugin's command with its root filled in."""
    for hook in hooks:
        if re.fullmatch(".+".join(map(re.escape, hook["handler"].split("${CLAUDE_PLUGIN_ROOT}"))), command):
            return str(hook["handler"])
    return command
