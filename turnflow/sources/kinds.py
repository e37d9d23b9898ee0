"""What each kind of session file can show. A view asks this, and never which program wrote the file."""

from collections.abc import Mapping

from turnflow.classes import frozen
from turnflow.lifecycle.events import HostName, Program


@frozen(kw_only=True)
class SourceKind:
    author: str
    title: str
    """What one such file is called."""
    host: HostName | None = None
    """Whose rules its turns follow. None if the file itself says."""
    is_log: bool = False
    """It has checksums and a closing event, and a broken invariant in it is our fault."""
    transcript_of: HostName | None = None
    """The host that gives its hooks this very file."""
    copies_keep_times: bool = False
    """A turn that was copied into another file keeps its time there, under another session's id."""
    raising_the_cap: str | None = None
    """What to tell someone whose Stop loop was cut off and who wanted it."""
    limits: str | None = None
    """What to tell a reader who might take it for a full record."""
    unrecorded_cause: str | None = None
    """What to tell a reader who finds a step without a cause in it."""
    is_excerpt: bool = False
    """The program also keeps a fuller file of the same session, whose turns have other ids."""
    holds_prompts: bool = True
    """If not, a turn without a prompt may still have had one."""
    holds_stop_blocks: bool = True
    """If not, a step whose cause is unknown may follow a Stop hook's block."""
    holds_all_results: bool = True
    """If not, the model may have been told that a command runs on, and the file does not show it."""
    holds_subagents: bool = False
    """Its subagents' events are in it, and they have no files of their own beside it."""
    compaction_keeps_prompts: bool = True
    """After a compaction the model sees the user's prompts as well as the summary."""
    digested_tools: tuple[str, ...] = ()
    """Their calls have a digest in place of their arguments, so two that look alike may differ."""
    script_tools: tuple[str, ...] = ()
    """Their calls run a script that makes calls of its own, or wait for one."""
    has_mail_that_waits: bool = False
    """An agent's mail, unlike a notice of its end, does not make the model go on after a final answer."""
    checks_goals_at_stop: bool = False
    """A goal that is not met continues the turn as a Stop hook does."""


_RAISING_CLAUDES_CAP = "If the loop is wanted, raise CLAUDE_CODE_STOP_HOOK_BLOCK_CAP."

KINDS: Mapping[Program, SourceKind] = {
    "turnflow": SourceKind(
        author="turnflow",
        title="turnflow log",
        is_log=True,
        raising_the_cap=(
            "Codex has no cap, and would go on. If the loop is wanted, raise max_stop_continuations."
        ),
    ),
    "codex": SourceKind(
        author="Codex",
        title="Codex rollout",
        host="codex",
        transcript_of="codex",
        script_tools=("exec", "wait"),
        has_mail_that_waits=True,
        unrecorded_cause=(
            "Codex also asks again if its server marks a reply as not the last, and does not record that."
        ),
    ),
    "claude-code": SourceKind(
        author="Claude Code",
        title="Claude Code transcript",
        host="claude",
        checks_goals_at_stop=True,
        transcript_of="claude",
        copies_keep_times=True,
        compaction_keeps_prompts=False,
        raising_the_cap=_RAISING_CLAUDES_CAP,
    ),
    "codex-stream": SourceKind(
        author="Codex",
        title="Codex stream",
        host="codex",
        limits=(
            "A Codex stream has tokens only for a whole turn, and its steps are inferred. It shows no "
            "prompt, hook, blocked call or compaction. The session's rollout has more."
        ),
        is_excerpt=True,
        holds_prompts=False,
        holds_stop_blocks=False,
        holds_all_results=False,
        digested_tools=(
            "apply_patch",
            "update_plan",
            "spawn_agent",
            "send_input",
            "wait_agent",
            "close_agent",
        ),
    ),
    "claude-code-stream": SourceKind(
        author="Claude Code",
        title="Claude Code stream",
        host="claude",
        checks_goals_at_stop=True,
        raising_the_cap=_RAISING_CLAUDES_CAP,
        limits=(
            "A Claude Code stream has output tokens by step only with --include-partial-messages, and "
            "prompts only with --replay-user-messages. The session's transcript has more."
        ),
        is_excerpt=True,
        holds_prompts=False,
        holds_subagents=True,
        compaction_keeps_prompts=False,
    ),
}
