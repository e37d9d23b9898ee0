"""`check_agent` against small agents, each with one bug or none."""

import asyncio
import json
import os
import socket
import stat
import threading
from pathlib import Path

import pytest
from hypothesis import strategies as st

from tests.support import ListModel, of_type
from turnflow import Call, InputError, Session, ToolResult, events, replay
from turnflow.cli import main
from turnflow.config.hookset import HookSet
from turnflow.config.servers import McpServer
from turnflow.testing import BadOrderError, Invariant, bash, call, check_agent, hook, on

WORK = [call("work")]
CALM = {"steers": 0, "interrupts": 0, "closes": 0, "crashes": 0, "compactions": 0, "model_errors": 0}
both_hosts = pytest.mark.parametrize("host", ["codex", "claude"])


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    (folder / "kept.txt").write_text("original")
    monkeypatch.chdir(folder)
    return folder


class Tools:
    """One tool, `work`, whose body is a function of these tools."""

    def __init__(self, body):
        self.body, self.begun, self.ended, self.lock = body, 0, 0, asyncio.Lock()

    async def knows(self, call):
        return call.name == "work"

    async def run(self, call):
        await self.body(self)
        return ToolResult("worked")


async def nothing(tools):
    pass


def agent(body=nothing, **options):
    options = {"hooks": {}, "approval_policy": "never", **options}
    return lambda model: Session(model, tools=Tools(body), **options)


@pytest.fixture
def failure(tmp_path, monkeypatch):
    monkeypatch.setattr("turnflow.testing.agents.plans._MOST_STEPS", 2)  # Less to shrink.

    def failure(factory, calls=WORK, **options):
        with pytest.raises(BadOrderError) as caught:
            check_agent(factory, calls, log_folder=tmp_path / "logs", **options)
        return caught.value

    return failure


def count(error, kind):
    return len(of_type(error.order.records, kind))


# What it finds


async def add_one(tools):
    seen = tools.begun
    await asyncio.sleep(0)
    tools.begun, tools.ended = seen + 1, tools.ended + 1


def nothing_is_lost(session):
    assert session.tools.begun == session.tools.ended


def test_a_lost_update_shrinks_to_two_calls_in_one_reply(failure):
    calls = st.builds(
        Call, id=st.just("same"), name=st.just("work"), args=st.fixed_dictionaries({"n": st.integers()})
    )
    error = failure(agent(add_one), calls, check=nothing_is_lost, **CALM)
    [reply, _] = of_type(error.order.records, events.ModelResponded)
    assert [each.args for each in reply.calls] == [{"n": 0}, {"n": 0}]
    assert error.check == "check" and isinstance(error.__cause__, AssertionError)
    assert "work (call-2) begins" in str(error) and f"replay {error.order.log} --until" in str(error)
    assert replay(error.order.log, until=error.order.line).ok
    assert stat.S_IMODE(error.order.log.stat().st_mode) == 0o600


@both_hosts
def test_the_repaired_agent_passes_all_that_is_drawn_without_sleeping(host, project):
    async def locked(tools):
        async with tools.lock:
            await asyncio.sleep(3600)
            await add_one(tools)
        Path("kept.txt").write_text("changed")
        Path("~/made").expanduser().touch()

    async def user(call):
        return "approve"

    def factory(model):
        hooks = {"PreToolUse": lambda stdin: None, "Stop": hook(lambda stdin: None, async_=True)}
        options = {
            "hooks": hooks,
            "user": user,
            "auto_compact_token_limit": 1000,
            "log": project / "own.jsonl",
        }
        return Session(model, tools=Tools(locked), host=host, cwd=project, **options)

    before = dict(os.environ)
    passed = check_agent(factory, WORK, check=nothing_is_lost, max_examples=30)
    assert passed.examples == 30 and passed.ran["work"] and not passed.caveats
    assert all(passed.drawn[name] for name in CALM), passed
    assert os.listdir(project) == ["kept.txt"] and (project / "kept.txt").read_text() == "original"
    assert (Path.cwd(), os.environ) == (project, before) and not Path("~/made").expanduser().exists()


@pytest.mark.parametrize(
    "pause", [lambda: asyncio.sleep(0), lambda: asyncio.sleep(60), lambda: asyncio.to_thread(int)]
)
def test_an_interrupt_comes_at_any_kind_of_await(failure, pause):
    async def in_two_parts(tools):
        tools.begun += 1
        await pause()
        tools.ended += 1

    error = failure(agent(in_two_parts), check=nothing_is_lost, **CALM | {"interrupts": 1})
    assert (count(error, events.ToolCalled), count(error, events.TurnInterrupted)) == (1, 1)


def test_a_crash_leaves_the_files_as_they_were_though_the_tool_tidies_up(failure):
    async def tidy(tools):
        Path("lock").mkdir()
        Path("lock/pid").write_text("1")
        try:
            await asyncio.sleep(1)
        finally:
            Path("lock/pid").unlink()
            Path("lock").rmdir()
            Path("done").touch()
            Path("kept.txt").write_text("tidied")

    found = []

    def is_unlocked(session):
        if Path("lock").exists():
            found.append({str(path): path.read_text() for path in Path().rglob("*") if path.is_file()})
        return not Path("lock").exists()

    error = failure(
        agent(tidy, host="claude"), check=is_unlocked, allow_errors=OSError, **CALM | {"crashes": 1}
    )
    assert found[-1] == {"kept.txt": "original", "lock/pid": "1"}
    assert [each.source for each in of_type(error.order.records, events.SessionOpened)] == [
        "startup",
        "resume",
    ]


def test_either_of_two_hooks_may_act_first(failure):
    def factory(model):
        seen = []

        async def second(stdin):
            assert seen

        return agent(hooks={"Stop": [seen.append, second]})(model)

    error = failure(factory, **CALM)
    assert "Stop hook second() begins" in error.message and "test_check_agent.py" in error.message


@pytest.mark.parametrize("in_a_task", [asyncio.gather, asyncio.create_task])
def test_the_tasks_that_a_tool_starts_are_interleaved_too(failure, in_a_task):
    error = failure(agent(lambda tools: in_a_task(add_one(tools))), check=nothing_is_lost, **CALM)
    assert count(error, events.ToolStarted) == 2


def test_a_task_that_nobody_awaits_fails_the_example_in_which_it_raises(failure):
    async def fails():
        raise KeyError("lost")

    async def keeps_a_task(tools):
        tools.task = asyncio.create_task(fails())

    async def awaits_it(tools):
        with pytest.raises(KeyError):
            await asyncio.create_task(fails())

    error = failure(agent(keeps_a_task), **CALM)
    assert "KeyError: 'lost'" in error.message and "each time" not in error.message
    assert check_agent(agent(awaits_it), WORK, max_examples=4, **CALM).ran["work"]


@pytest.mark.parametrize("verdict", [False, 0, []])
def test_any_false_verdict_but_none_fails(failure, verdict):
    assert f"it returned {verdict}" in failure(agent(), check=lambda session: verdict).message


def test_a_lock_that_is_never_released_is_a_stuck_state(failure):
    async def leak(tools):
        await tools.lock.acquire()

    error = failure(agent(leak), **CALM)
    assert error.check == "no-state-is-stuck" and "work (call-2)" in error.message


def test_a_session_that_never_ends_is_given_up(failure, monkeypatch):
    monkeypatch.setattr("turnflow.testing.agents.play.MAX_MOVES", 100)

    async def poll(tools):
        while True:
            await asyncio.sleep(0)

    assert failure(agent(poll), **CALM).check == "every-turn-can-end"


def test_your_invariants_apply_and_a_steer_can_break_one(failure):
    class NoSteer(Invariant):
        @on(events.InputSteered)
        def look(self, event, record):
            self.fail("it was steered", record)

    error = failure(agent(), invariants=[NoSteer], **CALM | {"steers": 1})
    assert (
        error.check == "NoSteer"
        and type(error.order.records[error.order.line - 1].event) is events.InputSteered
    )


def test_a_log_that_does_not_replay_fails(failure):
    def factory(model):
        def meddle(record):
            session.state.main.turn.stop_hook_active = True

        session = agent()(model)
        session.subscribe(meddle)
        return session

    assert failure(factory).check in ("log-replays", "stop-hook-active")


def raising(*_):
    raise KeyError("cmd")


def with_a_bad_subscriber(model):
    session = agent()(model)
    session.subscribe(raising)
    return session


@pytest.mark.parametrize(
    "factory",
    [agent(raising), agent(policy=raising), agent(hooks={"Stop": raising}), with_a_bad_subscriber],
)
@pytest.mark.filterwarnings("ignore:check_agent")
def test_whatever_raises_fails_unless_that_is_allowed(failure, factory):
    error = failure(factory, max_examples=10, **CALM)
    assert error.check == "agent-raises-nothing" and "KeyError: 'cmd' (test_check_agent.py:" in error.message
    assert check_agent(factory, WORK, allow_errors=LookupError, max_examples=4).examples == 4


def test_a_wrong_value_and_a_broken_command_fail(failure):
    assert "must return" in failure(agent(policy=lambda call: True), max_examples=10, **CALM).message
    broken = agent(hooks={"Stop": "exit 1"})
    assert failure(broken).check == "no-hook-is-broken"
    assert check_agent(broken, WORK, allow_broken="crash", max_examples=3, **CALM).examples == 3


def test_a_failure_that_does_not_repeat_says_so(failure):
    answers = iter([False])
    assert "do not fail each time" in failure(agent(), check=lambda session: next(answers, True)).message


# How it runs


def test_a_seed_repeats_with_commands_threads_and_subagents():
    hooks = {"Stop": ["true", lambda stdin: None]}

    async def body(tools):
        await asyncio.gather(asyncio.sleep(0.001), asyncio.to_thread(int))

    def sessions(seed):
        seen = []

        def note(session):
            lines = map(json.loads, session.log.read_text().splitlines())
            seen.append(
                [(line["type"], line.get("call"), line.get("run"), line.get("turn_id")) for line in lines]
            )

        calls = [*WORK, call("spawn_agent", {"message": "help"})]
        check_agent(agent(body, hooks=hooks), calls, check=note, seed=seed, max_examples=6)
        return seen

    assert (first := sessions(1)) == sessions(1) != sessions(2) and "SubagentSpawned" in str(first)


def test_it_waits_for_a_socket_and_is_not_held_up_by_an_idle_one():
    async def factory(model):
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours)

        async def ask(tools):
            async with tools.lock:
                threading.Timer(0.002, theirs.send, [b"x"]).start()
                assert await asyncio.wait_for(reader.read(1), 20) == b"x"
                await asyncio.sleep(3600)

        opened.append((writer, theirs))
        return agent(ask)(model)

    def hang_up(session):
        while opened:
            for end in opened.pop():
                end.close()

    opened = []
    assert check_agent(factory, WORK, check=hang_up, max_examples=6, **CALM).ran["work"] > 1


def test_a_command_that_times_out_is_killed_and_the_session_goes_on():
    guard = {"type": "command", "command": "exec sleep 60", "timeout": 0.05}
    factory = agent(hooks={"Stop": {"hooks": [guard]}}, host="claude")
    assert check_agent(factory, WORK, allow_broken="crash", max_examples=3, **CALM).examples == 3


def test_code_that_waits_too_long_for_the_outside_stops_the_check():
    release = threading.Event()
    with pytest.raises(InputError, match="within max_wait"):
        check_agent(agent(lambda tools: asyncio.to_thread(release.wait)), WORK, max_wait=0.5, **CALM)
    release.set()


def test_it_works_inside_a_running_loop_with_an_async_check(failure):
    async def never(session):
        await asyncio.sleep(5)
        return False

    async def inside():
        return failure(agent(), check=never)

    assert "returned False" in asyncio.run(inside()).message


def test_discovered_hooks_keep_their_trust_and_run_in_the_copy(project, tmp_path, monkeypatch):
    (home := Path.home() / ".codex").mkdir(exist_ok=True)
    (Path.home() / "mark.sh").write_text("touch marked")
    declared = {"Stop": [{"hooks": [{"type": "command", "command": "sh ~/mark.sh"}]}]}
    (home / "hooks.json").write_text(json.dumps({"hooks": declared}))
    monkeypatch.setenv("CODEX_HOME", str(home))
    monkeypatch.chdir(tmp_path)
    factory = agent(hooks=None, cwd=project)
    assert "untrusted" in str(check_agent(factory, WORK, max_examples=3, **CALM))
    assert main(["hooks", "trust", "--all", "--yes"]) == 0
    check_agent(
        factory, WORK, check=lambda session: (session.cwd / "marked").exists(), max_examples=3, **CALM
    )
    assert not (project / "marked").exists()


def test_a_pass_says_what_was_never_tested():
    hooks = {"PreToolUse": hook(print, matcher="other")}
    with pytest.warns(UserWarning, match="No tool ran"):
        passed = check_agent(agent(hooks=hooks, approval_policy="untrusted"), WORK, max_examples=4)
    assert "No example ran print()" in repr(passed)


def test_a_pass_names_the_calls_that_never_ran_and_the_limits_that_ended_turns():
    hooks = {"Stop": lambda stdin: {"decision": "block", "reason": "again"}}
    factory = agent(hooks=hooks, max_stop_continuations=1)
    said = repr(check_agent(factory, [*WORK, call("wrok")], texts=["Hi."], max_examples=6, **CALM))
    assert "No call to wrok ran" in said and "Only the cap on a Stop hook's blocks ended" in said


@pytest.mark.parametrize("module", ["hypothesis.no_such_module", "json"])
def test_it_works_with_a_hypothesis_whose_private_names_have_changed(monkeypatch, module):
    monkeypatch.setattr("turnflow.testing.agents._PROVIDERS", module)
    assert check_agent(agent(), WORK, max_examples=4, **CALM).examples == 4


# What it refuses


class Wrapper:
    def __init__(self, built_in):
        self.built_in, self.knows = built_in, built_in.knows

    async def run(self, call):
        try:
            return await self.built_in.run(call)
        except Exception:
            return ToolResult("swallowed")


@both_hosts
@pytest.mark.parametrize("tools", [None, Wrapper])
def test_built_in_tools_run_only_on_request_and_then_in_the_copy(project, tmp_path, host, tools):
    def factory(model):
        return Session(model, tools=tools, hooks={}, host=host, approval_policy="never")

    calls, options = [bash(f"touch made {tmp_path}/ran")], {"max_examples": 2, **CALM}
    with pytest.raises(InputError, match="execute_tools=True"):
        check_agent(factory, calls, **options)
    assert not (tmp_path / "ran").exists()
    check_agent(factory, calls, execute_tools=True, **options)
    assert (tmp_path / "ran").exists() and not (project / "made").exists()


@both_hosts
def test_an_executed_call_that_names_the_project_reaches_the_copy(project, host):
    def factory(model):
        return Session(model, hooks={}, host=host, approval_policy="never")

    def note(session):
        seen.add(Path("kept.txt").read_text())

    seen, calls = set(), [bash(f"echo changed > {project}/kept.txt")]
    check_agent(factory, calls, check=note, execute_tools=True, max_examples=2, **CALM)
    assert "changed\n" in seen and (project / "kept.txt").read_text() == "original"


@both_hosts
@pytest.mark.parametrize("tools", [None, Wrapper])
def test_a_refused_mcp_tool_does_not_even_start_its_server(tmp_path, host, tools):
    server = McpServer(name="db", command="touch", args=(str(tmp_path / "started"),))

    def factory(model):
        hooks = HookSet(host=host, mcp_servers={"db": server})
        return Session(model, tools=tools, hooks=hooks, approval_policy="never")

    with pytest.raises(InputError, match="execute_tools=True"):
        check_agent(factory, [call("mcp__db__drop")], **CALM)
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"factory": None}, "must be a function"),
        ({"factory": lambda model: model}, "must return a Session"),
        ({"factory": lambda model: agent()(ListModel("done"))}, "must ask the model"),
        ({"calls": []}, "some calls"),
        ({"calls": st.just("ls")}, "must give a Call"),
        ({"crashes": -1}, "crashes must be"),
        ({"max_examples": 0}, "max_examples must be"),
        ({"cwd": "missing"}, "not a folder"),
        ({"invariants": [print]}, "no Invariant"),
        ({"allow_errors": "KeyError"}, "allow_errors"),
        ({"check": True}, "check must be"),
        ({"check": lambda session: (False for _ in "x")}, "gave a generator"),
        ({"texts": st.integers()}, "texts must give texts"),
        ({"seed": None}, "seed must be"),
        ({"max_wait": None}, "max_wait must be"),
    ],
)
def test_wrong_usage_is_named(options, said):
    with pytest.raises(InputError, match=said):
        check_agent(**{"factory": agent(), "calls": WORK} | options)


def test_a_session_that_was_made_earlier_is_refused(tmp_path):
    earlier = agent(log=tmp_path / "log.jsonl")(ListModel())
    with pytest.raises(InputError, match="new Session"):
        check_agent(lambda model: earlier, WORK)
    assert not earlier.log.exists() and not earlier.state.seq
