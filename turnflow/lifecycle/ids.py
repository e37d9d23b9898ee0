"""Ids and paths that follow from logged ones, so that a replay arrives at the same."""

import hashlib

from turnflow.lifecycle.state import State


def derived_id(state: State, *parts: object) -> str:
    """Looks like the UUIDs that Codex uses."""
    digits = hashlib.sha256(repr((state.opening.session_id, *parts)).encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:32]}"


def thread_id(state: State, agent: str | None) -> str:
    return agent or state.opening.session_id


def transcript_path(state: State, agent: str | None) -> str | None:
    folder = state.opening.transcript_folder
    return folder and f"{folder}/{transcript_name(thread_id(state, agent))}"


def transcript_name(thread: str) -> str:
    return f"rollout-{thread}.jsonl"
