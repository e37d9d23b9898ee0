"""What the recordings show beyond the turns that `why` is checked on."""

import json
from pathlib import Path

import pytest

from tests.sources.rows import Claude, Codex, events, records, save
from tests.wrapped.kept import BLOCK, edit_runs, with_runs
from turnflow.hosts.codex.tools import call_facts
from turnflow.lifecycle import events as e
from turnflow.lifecycle import machines
from turnflow.sources import open_session

RECORDED = Path(__file__).parents[2] / "rollouts" / "recorded"


def files_of(folder):
    return [folder / name for name in json.loads((folder / "expected.json").read_text(encoding="utf-8"))]


FILES = [path for listing in sorted(RECORDED.rglob("expected.json")) for path in files_of(listing.parent)]
WITH_STDIN = sorted(path.parent for path in RECORDED.rglob("hook-stdin.jsonl"))


def test_every_recording_reads_clean_and_in_order():
    assert len(FILES) > 100
    for path in FILES:
        with open_session(path) as session:
            told = list(session)
            assert (session.problems, session.unknown_types, session.state.busy) == ([], {}, {}), path
        assert not any(isinstance(record.event, e.Gap) for record in told), path
        assert [record.seq for record in told] == sorted(record.line for record in told), path


@pytest.mark.parametrize("folder", WITH_STDIN, ids=lambda folder: folder.name)
def test_calls_give_the_stdin_that_hooks_received(folder):
    def essence(stdin):
        keys = ("tool_name", "tool_input", "cwd", "workspace_cwd")
        return json.dumps([stdin.get(key) for key in keys], sort_keys=True)

    rebuilt = []
    for path in files_of(folder):
        scripts, inherited = set(), False
        for record in records(path, detail=True):
            match event := record.event:
                case e.SessionOpened(cwd=cwd):
                    pass
                case e.TurnStarted(inherited=inherited):
                    pass
                case e.ToolCalled(name="exec" | "wait"):
                    scripts.add(event.call)
                case e.ToolCalled() if not inherited:
                    shell = None if event.parent in scripts else event.parent
                    rebuilt.append(
                        call_facts(event.name, event.args, call_id=event.call, cwd=cwd, parent=shell)
                    )
    received = map(json.loads, (folder / "hook-stdin.jsonl").read_text(encoding="utf-8").splitlines())
    assert sorted(map(essence, rebuilt)) == sorted(map(essence, received))


def test_rewrite_shows_beside_the_scripts_command():
    [path] = files_of(RECORDED / "codex-0.177.4" / "code-mode-rewrite")
    assert [event.args["cmd"] for event in events(path, e.ToolRewritten, detail=True)] == ["echo rewritten"]


def test_parents_and_subagents_name_each_other():
    links = 0
    # A stream has no files of subagents beside it.
    for folder in {
        path.parent for path in RECORDED.rglob("expected.json") if "-stream-" not in path.parts[-3]
    }:
        paths = files_of(folder)
        openings = [events(path, e.SessionOpened)[0] for path in paths]
        spawned = {
            (opening.session_id, spawn.child)
            for opening, path in zip(openings, paths, strict=True)
            for spawn in events(path, e.SubagentSpawned)
        }
        assert spawned == {(o.parent, o.session_id) for o in openings if o.parent}, folder
        links += len(spawned)
    assert links > 10


def test_cap_and_its_hook_end_the_turn():
    [path] = files_of(RECORDED / "claude-2.1.358" / "stop-block-forever")
    [ending] = events(path, e.TurnEnded)
    assert (ending.reason, ending.cap, len(ending.hooks)) == ("cap", 8, 1)


def test_every_short_cut_is_made(tmp_path):
    x, c = Codex(), Claude()
    summary, compacted = x.answer(9, "Sum"), x.row("compacted", message="Sum")
    middles = [
        *(
            [x.typed(), x.call("c2")],
            [x.stop_block()],
            [summary, compacted],
            [x.row("compacted", message="")],
        ),
        *(
            [x.item("agent_message", author="a")],
            [x.message("developer", "Note.")],
            [x.output(), x.answer(5)],
        ),
        *([x.complete()], [x.complete(answer=None)], [x.event("task_complete", error="x")], [x.header("b")]),
        *([x.event("turn_aborted")], [x.started("t2")], [x.output(output="patch rejected by user")]),
    ]
    made = set()
    for lead in ([], x.answer(1), [x.call(), x.count(1)], [x.call(), x.count(1), x.output()]):
        for gap in ([], [b"x\n"]):
            for middle in middles:
                made |= moves_in(save(tmp_path, x.opening(), lead, gap, *middle))
    made |= moves_in(save(tmp_path, x.header(), x.started(), b"x\n", x.complete(answer=None)))
    made |= moves_in(
        save(
            tmp_path,
            c.user(),
            c.reply(1, stop_reason="end_turn"),
            c.system("turn_duration"),
            b"x\n",
            c.user(),
        )
    )
    made |= moves_in(
        save(tmp_path, c.user(), c.call(1), c.system("stop_hook_summary"), b"x\n", c.call(1, "b"))
    )
    made |= moves_in(save(tmp_path, c.user(), c.user("A skill. " * 500, isMeta=True)))
    script = x.item("custom_tool_call", call_id="c1", name="exec", input="tools.a()")
    made |= moves_in(save(tmp_path, x.opening(), script, x.output(output="Script completed")))
    for path in FILES:
        made |= moves_in(path, detail=True)
    for case in ("user-prompt-submit.steer-blocked-during-tool", "stop-loop.steer-during-passing-hook"):
        path = with_runs(case, tmp_path)
        edit_runs(lambda run: run | {"stdin": "{}", "stdout": BLOCK} if "also" in run["stdin"] else run)
        made |= moves_in(path, hook_runs=True)
    short_cuts = (*machines.SEEN_SESSION, *machines.SEEN_TURN, *machines.SEEN_CALL)
    assert [
        f"{m.source} {m.on.__name__}" for m in short_cuts if m.on is not e.Gap and m[:2] not in made
    ] == []


def moves_in(path, **options):
    made = set()
    with open_session(path, **options) as session:
        state = session.state
        phases, calls = (), {}
        for record in session:
            call_phase = calls.get(getattr(record.event, "call", None))
            made |= {(phase, type(record.event)) for phase in (*phases, call_phase)}
            phases = (state.phase, state.main.turn.phase)
            calls = {call.id: call.phase for call in state.main.turn.calls.values()}
    return made
