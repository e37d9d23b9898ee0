"""`why` of a session against `why` of the Codex-format transcripts that its hooks are given."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, seed, settings

from tests.properties.seeded import SEEDED
from turnflow.analysis.invariants import check_invariants
from turnflow.analysis.why import explain, why
from turnflow.hosts import CODEX
from turnflow.lifecycle import events as e
from turnflow.runtime.views import Views
from turnflow.sources import open_session
from turnflow.testing.strategies import sessions


def causes_of(step, *, by_prompt_hooks):
    """Those that the format can tell."""
    kinds = {cause.kind for cause in step.causes}
    untold = {"model_not_done", "unknown"}
    if "tool_result" in kinds:
        untold.add("subagent")  # it reads like the echo of a wait's result
    if by_prompt_hooks:
        untold.add("async_hook")  # all hooks' contexts look alike
    told = [cause for cause in step.causes if cause.kind not in untold]
    return sorted((cause.kind, cause.text if cause.kind == "stop_hook" else "") for cause in told)


def account(turn, events):
    mixed = any(isinstance(event, e.InputSteered | e.HistoryCompacted) for event in events)
    facts = {
        "id": turn.id,
        "steps": turn.model_steps,
        "calls": (turn.tool_calls, turn.blocked_tools),
        "tokens": turn.tokens,
        "causes": [causes_of(step, by_prompt_hooks=mixed) for step in turn.continuations],
    }
    # Nothing marks a hook's refusal, so it shows only where the turn is left empty.
    refused = getattr(events[-1], "reason", None) in ("prompt_rejected", "start_stopped")
    return facts if refused and mixed else facts | {"status": turn.status}


def summary_went_unused(events):
    """Its usage is on record with no compaction, just as a step's is."""
    kinds = [type(event) for event in events]
    return kinds.count(e.SummaryReceived) > kinds.count(e.HistoryCompacted)


def assert_agreement(records, folder):
    views = Views(folder, folder / "log.jsonl")
    for record in records:
        views.apply(record)
    views.write_transcripts(())
    ours = explain(records)
    turns = [*ours.turns, *ours.subagent_turns]
    for agent in {turn.agent for turn in turns}:
        path = folder / CODEX.transcript_name("session", agent)
        theirs = why(path)
        assert theirs.problems == [] and not theirs.unknown_types
        with open_session(path) as transcript:
            assert check_invariants(transcript) == []
        for mine, other in zip([turn for turn in turns if turn.agent == agent], theirs.turns, strict=True):
            span = records[mine.line - 1 : mine.end_line]
            events = [record.event for record in span if record.event.agent == agent]
            assert other.gap_line is None
            if not summary_went_unused(events):
                assert account(other, events) == account(mine, events)


@pytest.mark.parametrize("number", range(2))
def test_why_of_a_session_agrees_with_why_of_its_transcript(number):
    @seed(number)
    @settings(SEEDED, max_examples=60)
    @given(sessions())
    def agree(records):
        with tempfile.TemporaryDirectory() as folder:
            assert_agreement(records, Path(folder))

    agree()
