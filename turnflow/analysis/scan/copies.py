"""Decides in which file a turn counts, when several hold it."""

from collections.abc import Iterator, Sequence

from turnflow.analysis.scan.summary import SessionSummary
from turnflow.sources.kinds import KINDS


def copied_turns(
    sessions: Sequence[SessionSummary],
) -> Iterator[tuple[SessionSummary, frozenset[str], SessionSummary]]:
    """Each session that holds turns of others, the ids of those turns, and one of the others.

    A turn counts where it has the most steps, since a copy may have been taken while it ran. Among equals it
    goes to the session that fell silent first, as a parent does when it is forked. Of that session's files,
    our own log comes before a transcript or a rollout, and then the fullest. A stream counts only
    if no other kind of file holds its session.
    """
    fuller = {session.id: session for session in sessions if not KINDS[session.program].is_excerpt}
    excerpts = [each for each in sessions if KINDS[each.program].is_excerpt and each.id and each.id in fuller]
    for excerpt in excerpts:
        yield excerpt, frozenset(excerpt.steps_by_turn), fuller[excerpt.id]
    sessions = [session for session in sessions if not any(session is excerpt for excerpt in excerpts)]
    silent: dict[str, str] = {}
    for session in sessions:
        silent[session.id] = max(silent.get(session.id, ""), session.ended or "")
    ordered = sorted(
        sessions,
        key=lambda s: (
            bool(s.forked_from or s.parent),
            silent[s.id],
            not KINDS[s.program].is_log,
            -s.model_steps,
            -s.turns,
            s.path,
        ),
    )
    owners: dict[str, SessionSummary] = {}
    for session in ordered:
        for turn, steps in session.steps_by_turn.items():
            if steps > owners.setdefault(turn, session).steps_by_turn[turn]:
                owners[turn] = session
    for session in ordered:
        if copied := [turn for turn in session.steps_by_turn if owners[turn] is not session]:
            yield session, frozenset(copied), owners[copied[0]]
