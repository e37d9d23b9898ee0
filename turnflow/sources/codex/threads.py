"""Whose history a stretch of a rollout is: the thread's own, or a copy of an ancestor's."""

import re
from typing import Any

from turnflow.classes import define
from turnflow.lifecycle.events import SessionOpened
from turnflow.lifecycle.values import ApprovalPolicy, Settings
from turnflow.sources.rows import Row, count, mapping, string

UUID_V7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_VERSION = re.compile(r"(\d{1,9})\.(\d{1,9})")
_UNTAGGED_STOP_VERSIONS = ((0, 114), (0, 117))
_FIRST_WITH_HOOKS = (0, 114)
_FIRST_TO_STATE_ERRORS = (0, 155)


def settings_with(policy: Any) -> Settings:
    """Codex has no cap. Its other policies all ask for some calls and not for others."""
    known: ApprovalPolicy = policy if policy in ("never", "untrusted") else "on-request"
    return Settings(approval_policy=known, max_stop_continuations=None)


@define
class RolloutThread:
    opening: SessionOpened
    is_subagent: bool
    inherits_totals: bool
    first_own_ordinal: int
    ancestor: str | None
    """The thread whose header may yet come, as part of the copied history."""
    lineage: str
    """Stands for the history so far, in files whose turns have no ids."""

    @classmethod
    def from_header(cls, meta: Row) -> "RolloutThread":
        source = mapping(meta.get("source"))
        spawn = mapping(mapping(source.get("subagent")).get("thread_spawn"))
        parent = string(meta.get("parent_thread_id") or spawn.get("parent_thread_id")) or None
        forked_from = string(meta.get("forked_from_id")) or None
        opening = SessionOpened(
            session_id=string(meta.get("id")),
            cwd=string(meta.get("cwd")),
            source="fork" if forked_from else "startup",
            program="codex",
            version=string(meta.get("cli_version")) or None,
            parent=parent,
            forked_from=forked_from,
        )
        return cls(
            opening,
            is_subagent=bool(parent) or "subagent" in source,
            inherits_totals=bool(forked_from or meta.get("history_base")),
            first_own_ordinal=count(meta.get("subagent_history_start_ordinal")),
            ancestor=forked_from or parent,
            lineage=opening.session_id,
        )

    def absorbs(self, other: "RolloutThread") -> bool:
        """Whether a later header belongs to this thread's history, and so starts no other."""
        other_id = other.opening.session_id
        if other_id == self.ancestor:
            self.ancestor, self.lineage = other.ancestor, other_id
            return True
        return other_id == self.opening.session_id

    def copied(self, turn_id: str, ordinal: object) -> bool:
        if self.first_own_ordinal and type(ordinal) is int:
            return ordinal < self.first_own_ordinal
        own_id = self.opening.session_id
        # Such ids begin with their time, and a thread's own turns start after it does.
        comparable = UUID_V7.match(turn_id) and UUID_V7.match(own_id)
        return (
            bool((self.opening.forked_from or self.opening.parent) and comparable)
            and turn_id[:13] < own_id[:13]
        )

    def derive_turn_id(self, prompt: str) -> str:
        """The same in every copy of this history."""
        from hashlib import sha256

        self.lineage = sha256(f"{self.lineage}\n{prompt}".encode()).hexdigest()[:32]
        return self.lineage

    @property
    def has_untagged_stop_hooks(self) -> bool:
        """Only the version tells such a hook's demand from a later version's hook context."""
        first, last = _UNTAGGED_STOP_VERSIONS
        return first <= self._version <= last

    @property
    def marks_interrupts(self) -> bool:
        """Whether a user's interrupt leaves a message, and something else could have aborted a turn."""
        return self._version >= _FIRST_WITH_HOOKS

    @property
    def states_errors(self) -> bool:
        """Whether a failed turn's `task_complete` says so."""
        return self._version >= _FIRST_TO_STATE_ERRORS

    @property
    def _version(self) -> tuple[int, int]:
        found = _VERSION.match(self.opening.version or "")
        return (int(found[1]), int(found[2])) if found else (0, 0)
