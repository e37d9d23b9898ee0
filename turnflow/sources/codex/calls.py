"""A rollout's tool calls, from the model's request to their endings, inner calls and subagents included."""

import re
from collections import deque
from typing import Any

from attrs import evolve
from orjson import JSONDecodeError, loads

from turnflow.hosts.codex.tools import command_of, is_mcp, patch_in_shell, rewritten
from turnflow.lifecycle import events as e
from turnflow.sources.codex import outputs
from turnflow.sources.codex.runs import ToolRecord, mcp_item, run_in
from turnflow.sources.codex.scripts import InnerCall, Script
from turnflow.sources.codex.tools import command_line, modernise, tool_name
from turnflow.sources.emitter import LOOK_AHEAD, EventEmitter, SeenCall, SeenTurn
from turnflow.sources.recent import Recent
from turnflow.sources.rows import Row, mapping, media_in, string, texts

RUNNING = re.compile(r"Script running with cell ID (\S+)")
SCRIPT_ERROR = "Script error:\n"
INNER_CALL = "exec-"
_MAX_SCRIPTS = 64


class RolloutCalls:
    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter
        self._scripts: list[Script] = []
        self._unrecorded: deque[str] = deque(maxlen=_MAX_SCRIPTS)
        """Commands of ended scripts. One that is still running gets its record later."""
        self._runs: dict[str, ToolRecord] = {}
        """The records of the direct calls that await their output."""
        self._children = Recent()
        self.runs_are_recorded = False
        """Whether this generation keeps a record of each inner command."""

    @property
    def scripts_run(self) -> bool:
        return bool(self._scripts)

    def open(self, turn: SeenTurn, item: Row) -> None:
        call = string(item.get("call_id") or item.get("id")) or f"line-{self._emitter.line}"
        name = string(item.get("name")) or string(item.get("type")).removesuffix("_call")
        args = item.get("arguments")
        if type(args) is str:
            try:
                args = loads(args)
            except JSONDecodeError:
                args = None
        elif args is None:
            args = item.get("input", item.get("action"))
        if namespace := item.get("namespace"):
            name = tool_name(string(namespace), name)
        if name == "exec" and type(args) is str and call not in turn.open_calls:
            if len(self._scripts) >= _MAX_SCRIPTS:
                self._end_script(self._scripts[0], completed=False)
            self._scripts.append(Script.parse(call, args))
        name, args = modernise(name, args)
        self._emitter.open_call(turn, call, name, args)

    def answer(self, call: SeenCall, content: Any, *, notes_processes: bool) -> None:
        """Only the runs of hooks make it matter whether a command outlasted its call."""
        if type(content) is dict:
            content = content.get("content")
        output = content if type(content) is str else "".join(texts(content))
        if self._scripts and call.name in ("exec", "wait"):
            self._follow_script(call, output, content)
        run = self._runs.pop(call.id, None)
        stated = outputs.NOTABLE.match(output) and outputs.early_ending(call.id, output)
        if ending := stated or (run and run.denial(call.id)):
            self._emitter.emit(ending)
            return
        if call.name == "spawn_agent":
            self.spawn(outputs.json_object(output).get("agent_id"), call.args, call.id)
        result, feedback = self._outcome(call.id, output, run)
        if notes_processes and result.exit_code is None:
            result = evolve(result, process=outputs.running_process(output))
        if media := media_in(content):
            result = evolve(result, media=media)
        self._finish(call.id, call.name, call.args, result, feedback)

    def _outcome(self, call: str, output: str, run: ToolRecord | None) -> tuple[e.ToolReturned, str | None]:
        """What the tool returned, and what PostToolUse hooks put in its place."""
        wrapped = outputs.unwrapped(call, output)
        if run is None or (wrapped and not is_mcp(run.name)):
            return wrapped or e.ToolReturned(call=call, output=output), None
        result = run.result(call)
        # The versions that record each run also wrap each result.
        is_replaced = self.runs_are_recorded and not (wrapped or result.is_error)
        return result, output if is_replaced else None

    def note_item(self, item: Row) -> None:
        """An item that shows a tool at work."""
        call = string(item.get("id"))
        if item["type"] == "CollabAgentToolCall" and item.get("tool") == "spawn_agent":
            children = item.get("receiver_thread_ids")
            for child in children if type(children) is list else ():
                self.spawn(child, {"message": item.get("prompt")}, call)
        if call.startswith(INNER_CALL):
            self._note_inner(run_in(item))
        elif item["type"] != "CollabAgentToolCall":
            self._note_command(call, item.get("command"))
            self._keep(run_in(item))

    def _note_inner(self, run: ToolRecord) -> None:
        for script in self._scripts:
            if script.claim(run):
                return
        if (command := command_of(run.name, run.args)) and command in self._unrecorded:
            self._unrecorded.remove(command)
        elif self._scripts and len(self._scripts[-1].strays) < LOOK_AHEAD:
            self._scripts[-1].strays.append(run)

    def _keep(self, run: ToolRecord) -> None:
        turn = self._emitter.turn
        if turn and run.id in turn.open_calls and len(self._runs) < LOOK_AHEAD:
            self._runs[run.id] = run

    def note_mcp_end(self, end: Row) -> None:
        self._keep(run_in(mcp_item(end)))

    def note_command_end(self, end: Row) -> None:
        self._note_command(string(end.get("call_id")), end.get("command"))

    def note_spawn_end(self, end: Row) -> None:
        self.spawn(end.get("new_thread_id"), {"message": end.get("prompt")}, string(end.get("call_id")))

    def _note_command(self, call_id: str, argv: Any) -> None:
        """What a direct call really ran."""
        turn = self._emitter.turn
        if turn and (call := turn.open_calls.get(call_id)):
            call.args = self._rewrite(call.id, call.name, call.args, command_line(argv))

    def note_activity(self, activity: Row) -> None:
        turn = self._emitter.turn
        if turn and activity.get("kind") == "started":
            call_id = string(activity.get("id") or activity.get("event_id"))
            call = turn.open_calls.get(call_id)
            self.spawn(activity.get("agent_thread_id"), call and call.args, call_id)

    def spawn(self, child: Any, args: Any, call: str) -> None:
        if string(child) and self._emitter.turn and not self._children.repeats(child):
            args = mapping(args)
            # In v2 the message is encrypted, and only the task's name can be read.
            task = string(args.get("task_name") or args.get("message"))
            agent_type = string(args.get("agent_type")) or "default"
            spawned = e.SubagentSpawned(child=child, agent_type=agent_type, task=task, call=call or None)
            self._emitter.emit(spawned)

    def end_turn(self) -> None:
        self._runs.clear()
        while self._scripts:
            self._end_script(self._scripts[0], completed=False)

    def _follow_script(self, call: SeenCall, output: str, content: Any) -> None:
        for script in reversed(self._scripts):
            if script.call == call.id or script.cell == str(mapping(call.args).get("cell_id")):
                break
        else:
            return
        if output.startswith(outputs.SCRIPT_COMPLETED):
            script.take_printed(texts(content)[-1])
            self._end_script(script, completed=True)
            return
        if running := RUNNING.match(output):
            script.cell = running[1]
            return
        refusal = None
        if output.startswith(outputs.SCRIPT_FAILED):
            # Both markers, and in the last part: a script can print the phrase itself.
            before, marker, error = texts(content)[-1].partition(SCRIPT_ERROR)
            if marker and (not before or type(content) is str):
                refusal = outputs.refusal_in(error)
        self._end_script(script, completed=False, refusal=refusal)

    def _end_script(self, script: Script, *, completed: bool, refusal: outputs.Refusal | None = None) -> None:
        self._scripts.remove(script)
        for number, inner in enumerate(script.inner_calls(completed=completed, refusal=refusal), 1):
            self._tell_inner(inner, inner.run.id if inner.run else f"{script.call}/{number}", script.call)

    def _tell_inner(self, inner: InnerCall, call: str, parent: str) -> None:
        emit, run, name, args = self._emitter.emit, inner.run, inner.name, inner.args
        if run and args is None:
            args = run.args
        emit(e.ToolCalled(call=call, name=name, args=args, parent=parent), run is None)
        if inner.refusal:
            emit(e.ToolBlocked(call=call, reason=inner.refusal.reason))
        elif not run and self.runs_are_recorded and (command := command_of(name, args)):
            # It is still running, or its branch was not taken, or the script caught a block.
            self._unrecorded.append(command)
            emit(e.ToolAborted(call=call, outcome_unknown=True), inferred=True)
        elif run and (denial := run.denial(call)):
            emit(denial)
        elif run:
            args = self._rewrite(call, name, args, command_of(run.name, run.args))
            self._finish(call, name, args, run.result(call))
        else:
            emit(e.ToolFinished(call=call), run is None)

    def _rewrite(self, call: str, name: str, args: Any, ran: str | None) -> Any:
        if ran is None or command_of(name, args) in (None, ran):
            return args
        args = rewritten(name, args, {"command": ran})
        self._emitter.emit(e.ToolRewritten(call=call, args=args), inferred=True)
        return args

    def _finish(
        self, call: str, name: str, args: Any, result: e.ToolReturned, feedback: str | None = None
    ) -> None:
        emit = self._emitter.emit
        if patch := patch_in_shell(name, args):
            # Codex hands such a call on to apply_patch, and hooks see both.
            inner = f"{call}/patch"
            emit(e.ToolDelegated(call=call), inferred=True)
            emit(e.ToolCalled(call=inner, name="apply_patch", args=patch, parent=call), inferred=True)
            emit(outputs.patched(evolve(result, call=inner)))
            emit(e.ToolFinished(call=inner, feedback=feedback), inferred=True)
            emit(e.ToolFinished(call=call))
        else:
            emit(outputs.patched(result) if name == "apply_patch" else result)
            emit(e.ToolFinished(call=call, feedback=feedback), inferred=feedback is not None)
