"""Names the status of a run, which Claude Code does not report as one word.

The sets say where an objection counts. The cases show that by its effects.
"""

import json
from pathlib import Path

from messages_api import Json
from run_log import Run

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


def harmless_errors(config_dir: Path) -> set[tuple[str, str, int]]:
    """The event, command and exit code of each run that a transcript files as a non-blocking error."""
    rows = [
        json.loads(line)
        for path in config_dir.glob("projects/**/*.jsonl")
        for line in path.read_bytes().splitlines()
    ]
    errors = [
        row["attachment"]
        for row in rows
        if row.get("attachment", {}).get("type") == "hook_non_blocking_error"
    ]
    return {(error["hookEvent"], error.get("command"), error["exitCode"]) for error in errors}


def status(run: Run, harmless: set[tuple[str, str, int]]) -> str:
    if run.failure_blocks:
        return "blocked" if run.event in {*CAN_BLOCK, "PermissionRequest"} else "failed"
    if run.exit_code is None or (run.event, run.handler, run.exit_code) in harmless:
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
        answer = json.loads(stdout)
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None


def _objects(event: str, answer: Json) -> bool:
    specific = answer.get("hookSpecificOutput", {})
    if event == "PermissionRequest":
        return bool(specific.get("decision", {}).get("behavior") == "deny")
    denies = specific.get("permissionDecision") == "deny"
    return event in CAN_BLOCK and (denies or answer.get("decision") == "block")
