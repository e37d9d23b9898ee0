"""turnflow's breaker: a Stop hook that ends a turn at a limit. `turnflow hooks breaker --remove` removes it.

A copy of this file runs at the end of every reply, and must outlive turnflow. So it uses only the quickest
parts of the standard library, and counts tokens by itself. Tests hold that count to `turnflow why`'s.
"""

from __future__ import annotations

import json
import mmap
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Row = dict[str, Any]

SIGNATURE = "turnflow's breaker ended"
ADVICE = ". To see why: turnflow why "
MAX_FILES = 1000
MAX_AGE = 30 * 24 * 3600
MAX_READ = 2**25
"""Where a turn has grown by more bytes than this since the last run, only the end of them is counted."""
_LATE_REPLIES = 64
_NOT_TYPED = ("<system-reminder>", "<local-command-", "<bash-std", "<ide_")
_CODEX_COUNTS = ("input_tokens", "output_tokens")
_CLAUDE_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


def main(arguments: list[str]) -> int:
    """It never exits 2, which would be a block. After any other failure the host goes on without it."""
    try:
        limits = {name: int(arguments[at + 1]) for at, name in enumerate(arguments) if name[:2] == "--"}
        reason = verdict(
            json.loads(sys.stdin.buffer.read()), limits["--max-blocks"], limits.get("--max-tokens")
        )
    except Exception as error:
        print(f"turnflow's breaker failed, and limits nothing this time: {error!r}", file=sys.stderr)
        return 1
    if reason:
        # Clients differ in which of the two they show.
        print(json.dumps({"continue": False, "stopReason": reason, "systemMessage": reason}))
    return 0


def verdict(stdin: Row, max_blocks: int, max_tokens: int | None) -> str | None:
    """Why the turn must end, if it must. Other hooks run at the same time, so their answers are unknown."""
    agent = stdin.get("agent_id")
    if agent and stdin.get("agent_type") == "":
        return None  # This is Claude Code's summariser, which no hook can send back.
    transcript = stdin.get("agent_transcript_path" if agent else "transcript_path")
    # A subagent of Claude Code's gets its parent's prompt id, which can change while it works.
    turn = stdin.get("turn_id") or (None if agent else stdin.get("prompt_id"))
    path = _state_path("counts", f"{stdin['session_id']}-{agent or 'main'}")
    count = _load(path)
    if count.get("turn") != [turn, transcript] or not (turn or stdin["stop_hook_active"]):
        count = {"turn": [turn, transcript], "blocks": 0, "spent": {}}
    count["blocks"] = count["blocks"] + 1 if stdin["stop_hook_active"] else 0
    _save(path, count)

    cause = None
    if count["blocks"] >= max_blocks:
        times = "once" if max_blocks == 1 else f"{max_blocks:,} times"
        cause = f"hooks have sent it back {times} (--max-blocks {max_blocks})"
    elif max_tokens and transcript and os.path.isfile(transcript):
        spent = count["spent"]
        read_on(transcript, spent, by_prompt_id=not agent)
        _save(path, count)
        # Claude Code writes its file a moment late, so the last turn in it may still be the one before.
        is_stale = not count["blocks"] and turn and spent["prompt"] not in (None, turn)
        if spent["tokens"] >= max_tokens and not is_stale:
            cause = f"it has spent {spent['tokens']:,} tokens (--max-tokens {max_tokens})"
    reason = cause and _reason(cause, transcript or stdin["session_id"], is_subagent=bool(agent))
    if "turn_id" in stdin:
        _note_ending(stdin["turn_id"], reason)
    return reason


def _reason(cause: str, session: str, *, is_subagent: bool) -> str:
    import shlex

    whose = "this subagent's" if is_subagent else "this"
    return f"{SIGNATURE} {whose} turn: {cause}{ADVICE}{shlex.quote(session)}"


# What it keeps: one small file for each agent's count, and one for each turn of Codex's that it ended


def ending_path(turn: str) -> str:
    return _state_path("endings", turn)


def _note_ending(turn: str, reason: str | None) -> None:
    """Codex's rollout does not say that a hook ended a turn. Late input can reopen one that was ended."""
    try:
        if reason:
            _save(ending_path(turn), {"reason": reason, "time": time.time()})
        else:
            os.unlink(ending_path(turn))
    except OSError:
        pass


def _state_path(kind: str, key: str) -> str:
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
    state = os.environ.get("XDG_STATE_HOME", "").strip() or os.path.expanduser(usual)
    name = "".join(each if each.isascii() and each.isalnum() else "-" for each in key)
    return os.path.join(state, "turnflow", f"breaker-{kind}", name[-200:])


def _load(path: str) -> Row:
    try:
        with open(path, "rb") as file:
            count = json.load(file)
        return {"turn": count["turn"], "blocks": int(count["blocks"]), "spent": dict(count["spent"])}
    except (OSError, ValueError, TypeError, KeyError):
        return {}


def _save(path: str, content: Row) -> None:
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        _prune(os.path.dirname(path))
    scratch = f"{path}.{os.getpid()}"
    with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(content, file)
    os.replace(scratch, path)


def _prune(folder: str) -> None:
    try:
        files = sorted(((each.stat().st_mtime, each.path) for each in os.scandir(folder)), reverse=True)
        for rank, (changed, path) in enumerate(files, 1):
            if rank >= MAX_FILES or changed < time.time() - MAX_AGE:
                os.unlink(path)
    except FileNotFoundError:
        pass  # Another session is at it.


# Tokens


def read_on(transcript: str, spent: Row, *, by_prompt_id: bool) -> None:
    """Bring `spent` up to the end of the file. It reads only what is new, and of that only the last turn."""
    with open(transcript, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if not 0 < spent.get("offset", 0) <= size:
            spent.update(_new_turn(None), offset=0)
        floor = max(spent["offset"], size - MAX_READ)
        spent["offset"] = file.seek(_where_to_start(file.fileno(), floor, size, by_prompt_id))
        for line in file:
            if not line.endswith(b"\n"):
                break  # It is still being written.
            spent["offset"] += len(line)
            row = _parsed(line)
            mark = _turn_mark(row, by_prompt_id)
            if mark is True or mark not in (None, spent["prompt"]):
                spent.update(_new_turn(None if mark is True else mark))
            elif row.get("type") == "assistant":
                _add_claude_reply(row, spent)
            else:
                _add_codex_record(row, spent)


def _new_turn(prompt: object) -> Row:
    return {"prompt": prompt, "tokens": 0, "replies": {}, "total": None, "has_replied": False}


def _where_to_start(descriptor: int, floor: int, size: int, by_prompt_id: bool) -> int:
    """The last row after `floor` before which nothing counts: it starts the turn, or has the turn's sum."""
    if floor == size:
        return floor
    prompt = None
    with mmap.mmap(descriptor, size, access=mmap.ACCESS_READ) as text:
        start = max(text.rfind(b"\n", floor) + 1, floor)
        while start > floor:
            start, end = max(text.rfind(b"\n", floor, start - 1) + 1, floor), start
            row = _parsed(text[start:end])
            mark = _turn_mark(row, by_prompt_id)
            prompt = prompt or mark
            if mark is True or mark not in (None, prompt) or _turn_usage(row):
                break
    return start


def _turn_mark(row: Row, by_prompt_id: bool) -> str | bool | None:
    """True for a row that starts a turn, and the id of its prompt for one that only belongs to a turn."""
    if row.get("type") == "event_msg":
        return _table(row, "payload").get("type") in ("task_started", "turn_started") or None
    if row.get("type") != "user":
        return None
    if by_prompt_id and isinstance(prompt := row.get("promptId"), str):
        return prompt
    content = _table(row, "message").get("content")
    if isinstance(content, list):
        parts = [part for part in content if isinstance(part, dict)]
        if any(part.get("type") == "tool_result" for part in parts):
            return None
        content = parts[-1].get("text", "") if parts else ""
    is_hosts = row.get("isMeta") or row.get("isCompactSummary") or str(content).startswith(_NOT_TYPED)
    return None if is_hosts else True


def _add_claude_reply(row: Row, spent: Row) -> None:
    """Each row of a reply repeats its usage, and the last one counts."""
    message, replies = _table(row, "message"), spent["replies"]
    if not (usage := _table(message, "usage")):
        return
    parts = usage.get("iterations")
    apart = [
        part
        for part in (parts if isinstance(parts, list) else ())
        if isinstance(part, dict) and part.get("type") in ("advisor_message", "compaction")
    ]
    reply = str(message.get("id") or row.get("requestId") or row.get("uuid"))[:100]
    tokens = sum(_sum(counts, *_CLAUDE_COUNTS) for counts in (usage, *apart))
    spent["tokens"] += tokens - replies.get(reply, 0)
    replies[reply] = tokens
    if len(replies) > _LATE_REPLIES:
        del replies[next(iter(replies))]


def _add_codex_record(row: Row, spent: Row) -> None:
    """Newer files have a usage record for each reply. Older ones have only counts, which they repeat."""
    payload = _table(row, "payload")
    kind = str(payload.get("type"))
    if row.get("type") == "token_usage_record":
        reply = _sum(_table(payload, "usage"), *_CODEX_COUNTS)
        spent["tokens"] = _turn_usage(row) or spent["tokens"] + reply
        spent["has_replied"] = False
    elif row.get("type") == "response_item":
        is_models = payload.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
        spent["has_replied"] |= is_models
    elif kind == "token_count" and (info := _table(payload, "info")):
        total = _sum(_table(info, "total_token_usage"), *_CODEX_COUNTS)
        if spent["has_replied"] and total != spent["total"]:
            spent["tokens"] += _sum(_table(info, "last_token_usage"), *_CODEX_COUNTS)
            spent["has_replied"] = False
        spent["total"] = total


def _turn_usage(row: Row) -> int:
    is_record = row.get("type") == "token_usage_record"
    return _sum(_table(_table(row, "payload"), "turn_token_usage"), *_CODEX_COUNTS) if is_record else 0


def _parsed(line: bytes) -> Row:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return row if isinstance(row, dict) else {}


def _table(row: Row, key: str) -> Row:
    return value if isinstance(value := row.get(key), dict) else {}


def _sum(counts: Row, *names: str) -> int:
    return sum(value for name in names if type(value := counts.get(name)) is int and value > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
