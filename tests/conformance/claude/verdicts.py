"""Names the status of a run, which Claude Code does not report as one word.

The sets say where an objection counts. The cases show that by its effects.
"""

import json
from pathlib import Path

from messages_api import Json
from run_log import Run, nearest, timestamp

CAN_STOP = {
    "UserPromptSubmit",
    "UserPromptExpansion",
    "PreToolUse",
    "PostToolUse",
    "PostToolBatch",
    "Stop",
    "SubagentStop",
}
CAN_BLOCK = CAN_STOP | {
    "PostToolUseFailure",
    "PreCompact",
    "ConfigChange",
    "PreModelSwitch",
    "PreSkillShellCommand",
    "Elicitation",
    "ElicitationResult",
}


def mark_harmless_errors(runs: list[Run], config_dir: Path) -> None:
    """Marks the runs that a transcript files as non-blocking errors. A row is about the nearest run."""
    for path in config_dir.glob("projects/**/*.jsonl"):
        for row in map(json.loads, path.read_bytes().splitlines()):
            error = row.get("attachment", {})
            if error.get("type") != "hook_non_blocking_error":
                continue
            # A status message takes the command's place, which leaves only the error's text to name it.
            names = f"{error.get('command')} {error.get('stderr')}"
            if own := [run for run in runs if run.event == error["hookEvent"] and run.handler in names]:
                run = nearest(own, timestamp(row["timestamp"]))
                run.harmless_error |= run.exit_code == error["exitCode"]


def status(run: Run) -> str:
    if run.failure_blocks:
        return "blocked" if run.event in {*CAN_BLOCK, "PermissionRequest"} else "failed"
    if run.exit_code is None or run.harmless_error:
        return "failed"
    if run.exit_code == 0 and run.reported_error:
        return "failed"
    answer = _answer(run.stdout)
    if answer and answer.get("continue") is False and run.event in CAN_STOP:
        return "stopped"
    if run.exit_code == 2:
        return "blocked" if run.event in CAN_BLOCK else "failed"
    if answer is None:
        return "failed" if run.exit_code else "completed"
    return "blocked" if _objects(run.event, answer) else "completed"


def _answer(stdout: str) -> Json | None:
    try:
        answer = json.loads(stdout.removeprefix("\ufeff"))
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None


def _objects(event: str, answer: Json) -> bool:
    specific = answer.get("hookSpecificOutput", {})
    if event == "PermissionRequest":
        return bool(specific.get("decision", {}).get("behavior") == "deny")
    denies = event == "PreToolUse" and specific.get("permissionDecision") == "deny"
    return event in CAN_BLOCK and (denies or answer.get("decision") == "block")
