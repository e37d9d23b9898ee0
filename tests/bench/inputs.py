"""Session files of any size, shaped like real ones. The same arguments always give the same bytes.

The counts and sizes are fitted to public sessions; the `real_files` benchmark says how well.

python -m tests.bench.inputs {codex,codex-code-mode,claude-code} FILE MEGABYTES [SEED]
"""

import os
import random
import subprocess
import sys
import uuid
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson

MEGABYTE = 1_000_000
STOP_REASON = "Tests are failing. Fix them before stopping."
_WORDS = ["def", "return", "self.value", "error", "import", "the", "result", "test_parser", "None", "which"]
_MARKS = ["=", "(request)", "{", "42", '"name":', "\n", "\n   "]
_PROSE = " ".join(random.Random(0).choices(_WORDS + _MARKS, k=50_000))
_CIPHER = random.Random(0).randbytes(20_000).hex()
_FULL_CONTEXT = 170_000
_START = datetime(2026, 6, 1, tzinfo=UTC)


class _Source:
    """Seeded text, ids and times."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self._now = _START + timedelta(hours=seed)
        self._runs: deque[tuple[str, str]] = deque(maxlen=12)
        self.context = 15_000

    def size(self, median: int, spread: float) -> int:
        return int(self.random.lognormvariate(0, spread) * median) + 1

    def text(self, median: int, spread: float = 0.8, limit: int = 60_000) -> str:
        start = self.random.randrange(200_000)
        text = _PROSE[start : start + min(self.size(median, spread), limit)]
        # One such character makes the whole text slower to parse, and most long texts have one.
        return f"{text}→" if self.random.random() < len(text) / 6000 else text

    def run(self, median: int, spread: float, *, repeats: float) -> tuple[str, str]:
        """A command and its output. Now and then it is an earlier one again."""
        if self._runs and self.random.random() < repeats:
            return self.random.choice(self._runs)
        self._runs.append((self.text(110, 0.6), self.text(median, spread, 40_000)))
        return self._runs[-1]

    def times(self, mean: float) -> range:
        return range(int(mean + self.random.random()))

    def tokens(self) -> tuple[int, int, int]:
        """A step's cached input, its new input and its output."""
        cached, written = self.context, self.size(200, 0.8)
        self.context += written + self.size(700, 1.1)
        return cached, self.context - cached, written

    def compacts(self) -> bool:
        if is_full := self.context > _FULL_CONTEXT:
            self.context = 25_000
        return is_full

    def cipher(self, median: int) -> str:
        return _CIPHER[: self.size(median, 0.7)]

    def id(self) -> str:
        milliseconds = int(self._now.timestamp() * 1000)
        return str(uuid.UUID(int=milliseconds << 80 | 7 << 76 | self.random.getrandbits(76)))

    def time(self) -> str:
        self._now += timedelta(milliseconds=self.random.randrange(1, 900))
        return self._now.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class _Rollout:
    """With `code_mode`, as 0.177 writes it; otherwise as the legacy files that fill most archives."""

    def __init__(self, seed: int, code_mode: bool) -> None:
        self.source = _Source(seed)
        self.code_mode = code_mode
        self.thread = self.source.id()
        self.turn_id = ""
        self.ordinal = 0
        self.total = dict.fromkeys(
            ("input_tokens", "cached_input_tokens", "output_tokens", "total_tokens"), 0
        )

    def row(self, kind: str, payload: dict) -> dict:
        self.ordinal += 1
        numbered = {"ordinal": self.ordinal - 1} if self.code_mode else {}
        return {"timestamp": self.source.time(), **numbered, "type": kind, "payload": payload}

    def event(self, kind: str, **fields: object) -> dict:
        return self.row("event_msg", {"type": kind, **fields})

    def item(self, kind: str, **fields: object) -> dict:
        if not self.code_mode:
            return self.row("response_item", {"type": kind, **fields})
        about = {"internal_chat_message_metadata_passthrough": {"turn_id": self.turn_id}}
        row = self.row("response_item", {"type": kind, "id": f"item_{self.source.id()}", **fields, **about})
        place = {"history_sequence": self.ordinal, "sampled_through_sequence": self.ordinal - 1}
        return {**row, "metadata": {**place, "client_authored": False}}

    def shown(self, kind: str, item_id: str, **fields: object) -> dict:
        item = {"type": kind, "id": item_id, **fields}
        times = {"started_at_ms": 1780000000000, "completed_at_ms": 1780000000001}
        return self.event("item_completed", thread_id=self.thread, turn_id=self.turn_id, item=item, **times)

    def message(self, role: str, text: str, **fields: object) -> dict:
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return self.item("message", role=role, content=[part], **fields)

    def header(self) -> Iterator[dict]:
        version = "0.177.4" if self.code_mode else "0.144.5"
        meta = {
            "id": self.thread,
            "cwd": "/home/user/project",
            "originator": "codex-tui",
            "cli_version": version,
        }
        instructions = {"text": self.source.text(14_000, 0)}
        yield self.row("session_meta", {**meta, "source": "cli", "base_instructions": instructions})

    def turn(self, stop_blocks: int) -> Iterator[dict]:
        source = self.source
        self.turn_id, prompt = source.id(), source.text(120)
        yield self.event("task_started", turn_id=self.turn_id)
        settings = {"cwd": "/home/user/project", "approval_policy": "on-request", "model": "gpt-5.5"}
        yield self.row("turn_context", {**settings, "user_instructions": source.text(1300, 0)})
        yield self.message("user", prompt)
        if self.code_mode:
            yield self.shown("UserMessage", source.id(), content=[{"type": "text", "text": prompt}])
        else:
            yield self.event("user_message", message=prompt)
        for _ in range(source.size(10, 0.8)):
            yield from self.step(source.random.choice((1, 1, 1, 1, 2, 3, 4)))
            if source.compacts():
                yield self.row("compacted", {"message": source.text(30_000, 0.3)})
        for _ in range(stop_blocks):
            yield from self.step(0)
            hook = "stop:0:/home/user/.codex/hooks.json"
            yield self.message("user", f'<hook_prompt hook_run_id="{hook}">{STOP_REASON}</hook_prompt>')
        yield from self.step(0)
        yield self.event("task_complete", turn_id=self.turn_id, last_agent_message="Done.")

    def step(self, call_count: int) -> Iterator[dict]:
        source = self.source
        if source.random.random() < 0.8:
            yield self.item("reasoning", summary=[], content=None, encrypted_content=source.cipher(100))
        if not call_count or source.random.random() < 0.8:
            text, phase = source.text(200), "commentary" if call_count else "final_answer"
            if self.code_mode:
                yield self.shown("AgentMessage", source.id(), content=[{"type": "Text", "text": text}])
            else:
                yield self.event("agent_message", message=text, phase=phase)
            yield self.message("assistant", text, phase=phase)
        calls = [self.call() for _ in range(call_count)]
        yield from (next(call) for call in calls)
        cached, new, written = source.tokens()
        usage = dict(zip(self.total, (cached + new, cached, written, cached + new + written), strict=True))
        self.total = {key: self.total[key] + usage[key] for key in usage}
        if self.code_mode:
            ids = {"thread_id": self.thread, "turn_id": self.turn_id, "session_id": self.thread}
            ids |= {"root_turn_id": self.turn_id, "response_id": f"resp_{source.id()}", "model": "gpt-5.5"}
            sums = {"turn_token_usage": self.total, "thread_token_usage": self.total}
            yield self.row("token_usage_record", {**ids, "usage": usage, **sums})
        for call in calls:
            yield from call
        window = {"used_percent": 12.0, "window_minutes": 300, "resets_at": 1780000000}
        limits = {"limit_id": "codex", "primary": window, "secondary": window, "credits": None}
        info = {"total_token_usage": self.total, "last_token_usage": usage, "model_context_window": 258400}
        yield self.event("token_count", info=info, rate_limits=limits)

    def call(self) -> Iterator[dict]:
        """The call, then what follows the response."""
        source = self.source
        call_id, (command, output) = f"call_{source.id()[-12:]}", source.run(1200, 1.7, repeats=0.06)
        polls = source.random.random() < 0.1
        name = "write_stdin" if polls else "exec_command"
        args = (
            {"session_id": 4711, "chars": ""}
            if polls
            else {"cmd": command, "workdir": "/home/user/project", "yield_time_ms": 1000}
        )
        if not self.code_mode:
            yield self.item(
                "function_call", name=name, arguments=orjson.dumps(args).decode(), call_id=call_id
            )
            header = "Chunk ID: 3c99dd\nWall time: 0.0521 seconds\nProcess exited with code 0\nOutput:\n"
            yield self.item("function_call_output", call_id=call_id, output=header + output)
            return
        literal = ", ".join(f"{key}: {orjson.dumps(value).decode()}" for key, value in args.items())
        script = f"const r = await tools.{name}({{{literal}}});\ntext(r.output);"
        yield self.item("custom_tool_call", status="completed", call_id=call_id, name="exec", input=script)
        if not polls:
            ran = {"command": ["/bin/bash", "-lc", args["cmd"]], "cwd": "file:///home/user/project"}
            ran |= {"parsed_cmd": [{"type": "unknown", "cmd": args["cmd"]}], "source": "unified_exec_startup"}
            ran |= {"status": "completed", "aggregated_output": output, "exit_code": 0}
            yield self.shown("CommandExecution", f"exec-{source.id()}", **ran)
        parts = ["Script completed\nWall time 0.1 seconds\nOutput:\n", output]
        yield self.item(
            "custom_tool_call_output",
            call_id=call_id,
            output=[{"type": "input_text", "text": t} for t in parts],
        )


class _Transcript:
    def __init__(self, seed: int) -> None:
        self.source = _Source(seed)
        self.session = self.source.id()
        self.last: str | None = None

    def row(self, kind: str, **fields: object) -> dict:
        parent, self.last = self.last, self.source.id()
        place = {
            "cwd": "/home/user/project",
            "sessionId": self.session,
            "version": "2.1.170",
            "gitBranch": "feature/parser",
            "slug": "quiet-walking-heron",
        }
        stamp = {"uuid": self.last, "timestamp": self.source.time(), "userType": "external"}
        return {"parentUuid": parent, "isSidechain": False, "type": kind, **fields, **stamp, **place}

    def user(self, content: object, **fields: object) -> dict:
        return self.row("user", message={"role": "user", "content": content}, **fields)

    def header(self) -> Iterator[dict]:
        yield {"type": "permission-mode", "permissionMode": "default", "sessionId": self.session}

    def turn(self, stop_blocks: int) -> Iterator[dict]:
        source = self.source
        backups = {"messageId": source.id(), "trackedFileBackups": {}, "timestamp": source.time()}
        yield {"type": "file-history-snapshot", "messageId": source.id(), "snapshot": backups}
        yield self.user(source.text(120), promptId=source.id())
        for _ in range(source.size(5, 0.8)):
            yield from self.step(source.random.choice((1, 1, 1, 1, 1, 2)))
            if source.compacts():
                yield self.row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
                yield self.user(source.text(8000, 0.3), isCompactSummary=True)
        for _ in range(stop_blocks):
            yield from self.step(0)
            yield self.user(f"Stop hook feedback:\n{STOP_REASON}", isMeta=True)
        yield from self.step(0)
        ran = [{"command": "sh .claude/hooks/stop.sh", "durationMs": source.size(200, 1)}]
        yield self.row("system", subtype="stop_hook_summary", hookInfos=ran, hookErrors=[])
        yield self.row("system", subtype="turn_duration", durationMs=41_000)

    def step(self, call_count: int) -> Iterator[dict]:
        source = self.source
        calls = {f"toolu_{source.id()[-12:]}": self.call() for _ in range(call_count)}
        blocks = [{"type": "text", "text": source.text(110, 1.1)} for _ in source.times(0.45 if calls else 1)]
        for _ in source.times(0.55):
            thought = {"type": "thinking", "thinking": source.text(300), "signature": source.cipher(700)}
            blocks.insert(0, thought)
        for call, (name, args, _, _) in calls.items():
            blocks.append({"type": "tool_use", "id": call, "name": name, "input": args})
        cached, new, written = source.tokens()
        usage = {
            "input_tokens": 3,
            "cache_creation_input_tokens": new,
            "cache_read_input_tokens": cached,
            "output_tokens": written,
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": new},
            "service_tier": "standard",
        }
        message = {
            "model": "claude-opus-4-6",
            "id": f"msg_{source.id()}",
            "type": "message",
            "role": "assistant",
        }
        ending = {"stop_reason": "tool_use" if calls else "end_turn", "usage": usage}
        for block in blocks:
            yield self.row("assistant", message={**message, "content": [block], **ending})
        for call, (_, _, output, details) in calls.items():
            yield from (
                self.row("progress", data=data, toolUseID=call, parentToolUseID=call)
                for data in self.progress()
            )
            result = {"tool_use_id": call, "type": "tool_result", "content": output, "is_error": False}
            yield self.user([result], toolUseResult=details)

    def call(self) -> tuple[str, dict, str, dict]:
        """The tool, its input, what the model gets back, and what Claude Code keeps beside that."""
        source, draw = self.source, self.source.random.random()
        path = f"/home/user/project/src/{source.id()[-8:]}.py"
        if draw < 0.25:
            text = source.text(2600, 1.25)
            return "Read", {"file_path": path}, text, {"type": "text", "file": {"content": text}}
        if draw < 0.45:
            change = {"old_string": source.text(300), "new_string": source.text(450)}
            patch = [{"oldStart": 702, "lines": "".join(change.values()).splitlines()}]
            details = {**change, "originalFile": source.text(17_000, 1), "structuredPatch": patch}
            return "Edit", {"file_path": path, **change}, f"The file {path} has been updated.", details
        command, output = source.run(300, 1.6, repeats=0.06)
        return "Bash", {"command": command}, output, {"stdout": output, "stderr": "", "interrupted": False}

    def progress(self) -> Iterator[dict]:
        """Two in five rows of a real transcript only tell of a hook, a command or a subagent at work."""
        source = self.source
        for _ in source.times(0.8):
            yield {"type": "hook_progress", "hookEvent": "PostToolUse", "command": "sh .claude/hooks/note.sh"}
        for _ in source.times(1.1):
            output = source.text(60, 1.5)
            yield {"type": "bash_progress", "output": output, "fullOutput": output, "totalLines": 3}
        for _ in source.times(0.5):
            said = {"role": "user", "content": [{"type": "tool_result", "content": source.text(1600, 1.4)}]}
            inner = {"type": "user", "message": said, "uuid": source.id(), "timestamp": source.time()}
            yield {"type": "agent_progress", "prompt": source.text(1500, 0.4), "message": inner}


KINDS = {
    "codex": lambda seed: _Rollout(seed, code_mode=False),
    "codex-code-mode": lambda seed: _Rollout(seed, code_mode=True),
    "claude-code": _Transcript,
}


class GrowingSession:
    def __init__(self, kind: str, path: Path, *, seed: int = 0) -> None:
        self.path, self.turns = path, 0
        self._session = KINDS[kind](seed)
        self._write(self._session.header(), "wb")

    def add_turn(self, stop_blocks: int = 0) -> None:
        self._write(self._session.turn(stop_blocks), "ab")
        self.turns += 1

    def grow_to(self, megabytes: float) -> int:
        """Adds whole turns, and returns how many there are."""
        while self.path.stat().st_size < megabytes * MEGABYTE:
            self.add_turn()
        return self.turns

    def _write(self, rows: Iterator[dict], mode: str) -> None:
        with self.path.open(mode) as file:
            file.write(b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows))


def write_session(kind: str, path: Path, megabytes: float, *, seed: int = 0, stop_blocks: int = 0) -> int:
    """Writes whole turns up to the size, and returns how many. `stop_blocks` makes the first one loop."""
    session = GrowingSession(kind, path, seed=seed)
    session.add_turn(stop_blocks)
    return session.grow_to(megabytes)


def write_rollouts(home: Path, count: int, megabytes: float) -> list[Path]:
    """Where Codex keeps them. Every other one is in code mode."""
    day = home / "sessions/2026/06/01"
    day.mkdir(parents=True, exist_ok=True)
    paths = [day / f"rollout-2026-06-01T00-00-00-{seed}.jsonl" for seed in range(count)]
    for seed, path in enumerate(paths):
        write_session("codex-code-mode" if seed % 2 else "codex", path, megabytes, seed=seed)
    return paths


def write_old_rollouts(home: Path, count: int) -> None:
    """A hundred a day, last written long ago. They hold only their first line."""
    for seed in range(count):
        day = home / f"sessions/{_START - timedelta(days=seed // 100):%Y/%m/%d}"
        day.mkdir(parents=True, exist_ok=True)
        os.utime(
            GrowingSession("codex", day / f"rollout-{seed}.jsonl", seed=seed).path, (0, _START.timestamp())
        )


def write_project(folder: Path, files: int) -> Path:
    for number in range(files):
        path = folder / f"{number // 200}/{number // 10}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"x = {number}\n" * 300)
    subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)
    return folder


if __name__ == "__main__":
    write_session(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), seed=int(*sys.argv[4:]))
