"""What each kind of session file can show. A view asks this, and never which program wrote the file."""

from collections.abc import Mapping

from attrs import frozen

from turnflow.lifecycle.events import Program


@frozen(kw_only=True)
class SourceKind:
    author: str
    title: str
    """What one such file is called."""
    is_log: bool = False
    """It has checksums and a closing event, and a broken invariant in it is our fault."""
    copies_keep_times: bool = False
    """A turn that was copied into another file keeps its time there, under another session's id."""
    raising_the_cap: str | None = None
    """What to tell someone whose Stop loop was cut off and who wanted it."""


KINDS: Mapping[Program, SourceKind] = {
    "turnflow": SourceKind(
        author="turnflow",
        title="turnflow log",
        is_log=True,
        raising_the_cap=(
            "Codex has no cap, and would go on. If the loop is wanted, raise max_stop_continuations."
        ),
    ),
    "codex": SourceKind(author="Codex", title="Codex rollout"),
    "claude-code": SourceKind(
        author="Claude Code",
        title="Claude Code transcript",
        copies_keep_times=True,
        raising_the_cap="If the loop is wanted, raise CLAUDE_CODE_STOP_HOOK_BLOCK_CAP.",
    ),
}
