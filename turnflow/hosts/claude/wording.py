"""The frames that Claude Code puts around texts, as far as hooks and readers go by them."""

import re

MAX_CHARACTERS = 10_000
_PREVIEW_CHARACTERS = 2000
_SUMMARY = re.compile(r"<summary>(.*)</summary>", re.DOTALL)


def is_overflow(error: str | None, status: int | None) -> bool:
    return status == 400 and "prompt is too long" in (error or "").lower()


def api_error(error: str | None, status: int | None) -> str:
    return " ".join(str(part) for part in ("API Error:", status, error) if part)


def spill_preview(text: str, limit: int, path: str) -> str:
    return (
        f"<persisted-output>\nThe output has {len(text):,} characters, and is saved whole at {path}\n\n"
        f"{preview(text)}\n</persisted-output>"
    )


def preview(text: str) -> str:
    return f"{text[:_PREVIEW_CHARACTERS]}\n..."


def without_middle(error: str) -> str:
    """The error of a command keeps its start and its end."""
    cut, half = len(error) - MAX_CHARACTERS, MAX_CHARACTERS // 2
    return f"{error[:half]}\n\n... [{cut} characters truncated] ...\n\n{error[-half:]}" if cut > 0 else error


def has_summary(reply: str) -> bool:
    return _SUMMARY.search(reply) is not None


def summary_in(reply: str) -> str:
    found = _SUMMARY.search(reply)
    return (found[1] if found else reply).strip()


def launched(agent: str) -> str:
    return f"The subagent runs in the background.\nagentId: {agent}"


def cut_off(error: str | None) -> str:
    return f"The subagent did not finish: {error or 'a request failed'}. This is the last that it said."


def report(texts: list[str]) -> str:
    return "\n\n".join(texts) or "(The subagent gave no report.)"


def task_notification(agent: str, status: str, text: str) -> str:
    fields = f"<task-id>{agent}</task-id>\n<status>{status}</status>\n<result>{text}</result>"
    return f"<task-notification>\n{fields}\n</task-notification>"


def hook_notification(text: str) -> str:
    return f"<task-notification>\n<summary>Stop hook feedback</summary>\n</task-notification>\n{text}"
