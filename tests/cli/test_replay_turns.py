"""`replay` puts the turns of another program's file through its host's rules."""

import json
import tracemalloc

import pytest
from attrs import evolve

import turnflow
from tests.sources.rows import Claude, Codex, save
from tests.support import ROOT
from turnflow.hosts import HOSTS
from turnflow.hosts.codex.rules import turn as codex_turn
from turnflow.lifecycle import events as e
from turnflow.sources import NotASessionError

RECORDED = ROOT / "rollouts/recorded"
NOT_VERIFIED = {
    "claude-2.0.76/stop-continue-false": ["no_end"],
    "claude-stream-2.1.358/turn-limit": ["limit"],
    "codex-0.177.4/end-turn-false": ["diverged"],
    "codex-0.177.4/subagent-forked-context": ["copied"],
    "codex-0.46.0/kill9": ["no_end"],
    "codex-0.46.0/sigint-abort": ["cut_short"],
    "codex-stream-0.177.4/long-command": ["no_result"],
    "codex-stream-0.177.4/stop-loop": ["no_cause"],
}


def file_of(folder):
    return min(path for path in (RECORDED / folder).glob("*.jsonl") if path.name != "hook-stdin.jsonl")


def verdicts_of(path):
    return turnflow.replay(path).verdicts


def difference_in(path):
    [verdict] = verdicts_of(path).listed
    assert verdict.status == "diverged"
    return verdict.difference


def without(tmp_path, path, *marks):
    """For each line that holds all the marks, a copy of the file that lacks it."""
    lines = path.read_bytes().splitlines(keepends=True)
    chosen = [index for index, line in enumerate(lines) if all(mark in line for mark in marks)]
    assert chosen
    for index in chosen:
        yield save(tmp_path, lines[:index], lines[index + 1 :])


def test_every_recorded_turn_is_verified_or_has_its_reason():
    found, verified = {}, 0
    for path in sorted(RECORDED.rglob("*.jsonl*")):
        try:
            result = turnflow.replay(path)
        except NotASessionError:
            continue
        verdicts = result.verdicts
        assert verdicts.verified + verdicts.diverged + verdicts.unchecked == result.turns
        verified += verdicts.verified
        for verdict in verdicts.listed:
            folder = "/".join(path.relative_to(RECORDED).parts[:2])
            found.setdefault(folder, []).append(verdict.reason or verdict.status)
    assert found == NOT_VERIFIED and verified >= 321


@pytest.mark.parametrize(
    ("folder", "marks"),
    [
        ("codex-0.177.4/stop-loop", (b'"response_item"', b"<hook_prompt")),
        ("codex-0.144.5/stop-loop", (b'"response_item"', b"<hook_prompt")),
        ("claude-2.0.76/stop-block-3-with-tools", (b'"Stop hook feedback:',)),
        ("claude-2.1.358/stop-block-3-with-tools", (b'"Stop hook feedback:', b'"isMeta"')),
        ("claude-2.1.358/stop-two-hooks", (b'"Stop hook feedback:', b'"isMeta"')),
        ("claude-2.1.358/stop-block-forever", (b'"Stop hook feedback:', b'"isMeta"')),
        ("claude-stream-2.1.358/hook-events", (b'"Stop hook feedback:',)),
        ("codex-0.177.4/multi-turn-tools", (b'"function_call_output"',)),
        ("claude-2.0.76/parallel-tools", (b'"tool_result"',)),
        ("codex-0.177.4/v1-late-message", (b'"response_item"', b"<subagent_notification>")),
    ],
)
def test_a_turn_diverges_without_the_line_that_explains_a_step(tmp_path, folder, marks):
    for copy in without(tmp_path, file_of(folder), *marks):
        assert verdicts_of(copy).diverged == 1


def test_a_divergence_names_its_line_and_both_sides_and_exits_0(replay, tmp_path):
    codex = Codex()
    second = codex.started("t2"), codex.typed(), codex.answer(300), codex.complete("t2")
    path = save(tmp_path, codex.opening(), codex.answer(100), codex.answer(200), codex.complete(), *second)
    status, out, _ = replay(path, "--quiet")
    assert status == 0 and "1 verified, 1 diverged, 0 not checked" in out
    assert out.splitlines()[1:4] == [
        f"{path}:7: turn 1 diverged after step 1",
        "  recorded  the model is asked again, for no cause that the file shows",
        "  replayed  the turn completes",
    ]
    for options in (["--quiet"], []):
        [file] = json.loads(replay(path, "--json", *options)[1])["files"]
        assert [file[f"turns_{name}"] for name in ("verified", "diverged", "unchecked")] == [1, 1, 0]
        [turn] = file["unverified_turns"]
        assert (turn["turn"], turn["line"], turn["status"]) == (1, 7, "diverged") and file["ok"]
        assert (turn["recorded"]["type"], turn["replayed"]["type"]) == ("TurnContinued", "TurnCompleted")


def test_a_block_that_no_step_follows_diverges(tmp_path):
    codex = Codex()
    found = difference_in(
        save(tmp_path, codex.opening(), codex.answer(1), codex.stop_block(), codex.complete())
    )
    assert type(found.recorded) is e.TurnCompleted
    assert [(cause.kind, cause.text) for cause in found.replayed.causes] == [("stop_hook", "Again.")]


def test_a_transcript_that_stops_at_a_block_is_not_verified(tmp_path):
    claude = Claude()
    rows = claude.user(), claude.reply(1), claude.user("Stop hook feedback:\nAgain.", isMeta=True)
    assert verdicts_of(save(tmp_path, *rows)).reasons == {"no_end": 1}
    assert verdicts_of(save(tmp_path, *rows, claude.system("turn_duration"))).diverged == 1


def test_a_block_after_a_reply_with_calls_diverges(tmp_path):
    codex = Codex()
    rows = codex.opening(), codex.tool_step(1), codex.stop_block(), codex.answer(2), codex.complete()
    found = difference_in(save(tmp_path, *rows))
    assert [cause.kind for cause in found.recorded.causes] == ["tool_result", "stop_hook"]
    assert [cause.kind for cause in found.replayed.causes] == ["tool_result"]


def test_a_turn_that_completes_over_a_result_diverges(tmp_path):
    codex = Codex()
    found = difference_in(save(tmp_path, codex.opening(), codex.tool_step(1), codex.complete()))
    assert (type(found.recorded), type(found.replayed)) == (e.TurnCompleted, e.TurnContinued)


def test_a_call_that_is_aborted_without_an_interrupt_diverges(tmp_path):
    codex = Codex()
    aborted = codex.call(), codex.output(output="aborted"), codex.count(1)
    found = difference_in(save(tmp_path, codex.opening(), *aborted, codex.answer(2), codex.complete()))
    assert (found.recorded, found.replayed) == (e.ToolAborted(call="c1"), e.ToolStarted(call="c1"))


def test_a_call_that_ran_although_a_hook_blocked_it_diverges(tmp_path):
    claude = Claude()
    error = {"blockingError": "No.", "command": "guard"}
    block = claude.attachment(
        "hook_blocking_error", hookEvent="PreToolUse", toolUseID="c1", blockingError=error
    )
    found = difference_in(
        save(tmp_path, claude.user(), claude.call(1), block, claude.result(), claude.reply(2))
    )
    assert (type(found.recorded), type(found.replayed)) == (e.ToolFinished, e.ToolBlocked)


def test_a_compaction_alone_is_no_reason_for_a_step(tmp_path):
    codex = Codex()
    compacted = codex.row("compacted", message="")
    found = difference_in(
        save(tmp_path, codex.opening(), codex.answer(1), compacted, codex.answer(2), codex.complete())
    )
    assert [cause.kind for cause in found.recorded.causes] == ["compaction"]


def test_the_hosts_differ_on_input_that_comes_during_the_final_answer(tmp_path):
    codex, claude = Codex(), Claude()
    rollout = save(
        tmp_path, codex.opening(), codex.answer(1), codex.typed("More."), codex.answer(2), codex.complete()
    )
    assert verdicts_of(rollout).verified == 1
    steer = claude.attachment("queued_command", prompt="More.")
    found = difference_in(save(tmp_path, claude.user(), claude.reply(1), steer, claude.reply(2)))
    assert type(found.replayed) is e.TurnCompleted


@pytest.mark.parametrize("said", [b"4 consecutive times", b"12 consecutive times"])
def test_a_cap_that_comes_too_late_or_too_early_diverges(tmp_path, said):
    text = file_of("claude-2.1.358/stop-block-forever").read_bytes()
    found = difference_in(save(tmp_path, text.replace(b"9 consecutive times", said)))
    assert (found.recorded.reason, type(found.replayed)) == ("cap", e.TurnContinued)


def test_the_verdict_comes_from_the_rules(monkeypatch):
    def ignore_blocks(state, agent, outcome):
        return codex_turn.after_stop_hooks(state, agent, outcome._replace(effect="none"))

    loop = HOSTS["codex"].loop
    resumptions = {
        m: ignore_blocks if r is codex_turn.after_stop_hooks else r for m, r in loop.after_hooks.items()
    }
    changed = evolve(HOSTS["codex"], loop=evolve(loop, after_hooks=resumptions))
    monkeypatch.setattr("turnflow.analysis.verify.feeder.HOSTS", {"codex": changed})
    assert [cause.kind for cause in difference_in(file_of("codex-0.177.4/stop-loop")).recorded.causes] == [
        "stop_hook"
    ]


def test_a_damaged_line_leaves_only_its_own_turn_unchecked(replay, tmp_path):
    codex = Codex()
    first = codex.opening(), codex.answer(1), b'{"type": "response_it\n', codex.answer(2), codex.complete()
    path = save(tmp_path, *first, codex.started("t2"), codex.typed(), codex.answer(3), codex.complete("t2"))
    out = replay(path, "--quiet")[1]
    assert (
        "1 verified, 0 diverged, 1 not checked" in out
        and "Not checked, 1 turn (turn 1): a line is damaged" in out
    )


def test_a_turn_without_an_end_is_verified_only_as_far_as_it_goes(replay):
    out = replay(file_of("codex-0.177.4/kill9"), "--quiet")[1]
    assert "2 verified" in out and "with no end on record: 1 turn" in out


@pytest.mark.parametrize(
    "path", [file_of("codex-0.177.4/stop-loop"), ROOT / "rollouts/examples/stop-loop/log.jsonl"]
)
def test_a_turn_that_until_cuts_is_not_checked(path):
    assert turnflow.replay(path, until=12).verdicts.reasons == {"until": 1}


def test_a_log_counts_its_turns_too():
    verdicts = verdicts_of(ROOT / "rollouts/examples/stop-loop/log.jsonl")
    assert (verdicts.verified, verdicts.diverged, verdicts.unchecked) == (1, 0, 0)


def test_a_redacted_copy_is_verified_as_its_original(tmp_path):
    turnflow.redact(file_of("claude-2.1.358/stop-block-3-with-tools"), tmp_path / "copy.jsonl")
    assert verdicts_of(tmp_path / "copy.jsonl").verified == 2


def test_memory_does_not_grow_with_a_turn(tmp_path):
    def peak(rounds):
        codex = Codex()
        loop = [row for _ in range(rounds) for row in (*codex.answer(1, "x" * 8000), codex.stop_block())]
        path = save(tmp_path, codex.opening(), loop, codex.answer(1), codex.complete())
        tracemalloc.start()
        try:
            assert verdicts_of(path).verified == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(300) + 1_000_000 > peak(900)
