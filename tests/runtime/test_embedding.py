"""Functions as hooks, the limit on steps, a provider's items, and flushing to the disk."""

import asyncio
import errno
import fcntl
import os
import threading
from functools import partial

import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ListModel, NotingTools, calls, of_type
from turnflow import InputError, LogWriteError, Reply, Session, events, hook, redact, replay, run
from turnflow.cli import main
from turnflow.lifecycle.history import Message, ProviderItem
from turnflow.testing import check_invariants, strategies

BLOCK = {"decision": "block", "reason": "Run the tests."}


@pytest.fixture(params=["codex", "claude"])
def play(request, tmp_path):
    """One prompt on either host. The session comes back with its `records` and its turn's `end`."""

    def play(model, use=lambda session: session.submit("go"), **options):
        defaults = {"hooks": {}, "tools": NotingTools(), "approval_policy": "never", "durable": False}
        session = Session(model, host=request.param, cwd=tmp_path, **defaults | options)
        session.records = []
        session.subscribe(session.records.append)

        async def use_it():
            async with session:
                session.end = await use(session)

        asyncio.run(use_it())
        assert replay(session.log).ok
        return session

    return play


def verdicts(session):
    return [run.verdict for run in of_type(session.records, events.HookCompleted)]


# Functions as hooks


def block_once(stdin):
    return None if stdin["stop_hook_active"] else BLOCK


async def block_once_async(stdin):
    return block_once(stdin)


@pytest.mark.parametrize(
    "function", [block_once, block_once_async, partial(block_once), lambda stdin: block_once_async(stdin)]
)
def test_a_function_takes_stdin_and_returns_the_answer(play, function):
    session = play(ListModel("one", "two"), hooks={"Stop": function})
    assert session.last_message == "two"
    assert [verdict.status for verdict in verdicts(session)] == ["blocked", "completed"]


def test_functions_take_options_mix_with_commands_and_get_their_own_stdin(play):
    seen = []

    def note(stdin):
        seen.append(stdin["tool_input"].pop("a"))

    guards = [lambda stdin: note(stdin), lambda stdin: note(stdin), hook(note, matcher="other"), "true"]
    tools = NotingTools()
    hooks = {"PreToolUse": guards, "UserPromptSubmit": lambda stdin: "It is Monday."}
    session = play(ListModel(calls(a=1), "done"), hooks=hooks, tools=tools)
    assert seen == [1, 1] and tools.ran[0].args == {"a": 1} and len(verdicts(session)) == 4
    assert Message("context", "It is Monday.") in session.history


def raising(error):
    def broken(stdin):
        raise error

    return broken


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (raising(KeyError("cmd")), "raised KeyError: 'cmd' (test_embedding.py:"),
        (raising(TimeoutError("its own")), "raised TimeoutError: its own"),
        (raising(SystemExit(2)), "raised SystemExit: 2"),
        (raising(StopIteration()), "StopIteration"),
        (lambda: None, "raised TypeError"),
        (lambda stdin: False, "returned a value of type bool"),
        (lambda stdin: {"reason": {1}}, "JSON cannot hold a value of type set"),
        (lambda stdin: {"reason": float("nan")}, "JSON cannot hold the number nan"),
        (lambda stdin: stdin.update(loop=stdin) or stdin, "nested more than"),
    ],
)
def test_a_broken_function_is_a_failed_run_that_may_fail_closed(play, function, said):
    for on_failure, runs in (("continue", 1), ("block", 0)):
        tools = NotingTools()
        guard = hook(function, onFailure=on_failure)
        [verdict] = verdicts(play(ListModel(calls(), "done"), hooks={"PreToolUse": guard}, tools=tools))
        assert said in verdict.fault.subject and len(tools.ran) == runs


def test_a_function_that_hangs_times_out_and_holds_nothing_up(play, monkeypatch):
    timeout, release = asyncio.timeout, threading.Event()
    monkeypatch.setattr(asyncio, "timeout", lambda seconds: timeout(0 if seconds == 7 else seconds))

    async def stubborn(stdin):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return BLOCK

    hanging = [hook(lambda stdin: release.wait() and None, timeout=7), hook(stubborn, timeout=7)]
    session = play(ListModel("done"), hooks={"Stop": hanging})
    release.set()
    assert [verdict.fault.code for verdict in verdicts(session)] == ["timeout", "timeout"]


def test_a_log_names_the_function_and_its_fault(play, capsys):
    session = play(ListModel("done"), hooks={"Stop": raising(ValueError("boom"))})
    for command in ("replay", "why"):
        assert main([command, str(session.log)]) == 0
        assert "broken()" in (shown := capsys.readouterr().out) and "ValueError: boom" in shown


@pytest.mark.parametrize(
    ("hooks", "said"),
    [
        ({"stop": print}, "no hook event"),
        ({"Stop": 3}, "hooks: "),
        ({"Stop": object()}, "neither a function"),
        ({"PreToolUse": hook(print, timeout="soon")}, "timeout"),
        ("hooks.json", "load_hooks"),
    ],
)
def test_hooks_that_would_not_run_are_refused(play, hooks, said):
    with pytest.raises(InputError, match=said):
        play(ListModel(), hooks=hooks)


# The limit on steps


class Repeating:
    def __init__(self, reply):
        self.reply, self.requests = reply, 0

    async def respond(self, request):
        self.requests += 1
        return self.reply


@pytest.mark.parametrize(
    ("reply", "hooks"),
    [
        (calls(), {}),
        (calls("unknown"), {}),
        (Reply(text="wait", done=False), {}),
        (Reply(text="done"), {"Stop": lambda stdin: BLOCK}),
    ],
)
def test_the_limit_ends_a_loop_of_any_kind_in_each_turn(play, capsys, reply, hooks):
    async def twice(session):
        return [await session.submit("go"), await session.submit("go on")]

    session = play(model := Repeating(reply), twice, max_steps=3, hooks=hooks)
    assert session.end == [events.TurnCompleted(reason="max_steps", cap=3)] * 2 and model.requests == 6
    for command in ("replay", "why"):
        main([command, str(session.log)])
        assert "the limit of 3 model steps (max_steps)" in " ".join(capsys.readouterr().out.split())


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.data(), st.sampled_from(["codex", "claude"]))
def test_no_drawn_turn_passes_the_limit(data, host):
    openings = strategies.session_openings(host=host).map(
        lambda opening: evolve(opening, settings=evolve(opening.settings, max_steps=2))
    )
    records, steps = data.draw(strategies.sessions(openings)), {}
    for event in (record.event for record in records):
        if isinstance(event, events.TurnStarted | events.ModelResponded):
            steps[event.agent] = 0 if isinstance(event, events.TurnStarted) else steps[event.agent] + 1
            assert steps[event.agent] <= 2
    assert check_invariants(records) == []


def test_an_answer_on_the_last_step_is_an_answer(play):
    assert play(ListModel(calls(), "done"), max_steps=2).end == events.TurnCompleted()


def test_a_steer_during_the_last_step_is_kept_for_the_next_turn(play):
    async def steered(session):
        session.subscribe(lambda record: isinstance(record.event, events.ToolStarted) and session.steer("no"))
        return await session.submit("go")

    session = play(ListModel(calls()), steered, max_steps=1)
    assert session.end.reason == "max_steps" and session.history[-1] == Message("user", "no")


def test_a_session_has_a_limit_and_a_scenario_has_none_unless_it_sets_one(play, tmp_path):
    assert play(ListModel("done")).state.opening.settings.max_steps == 500
    with pytest.raises(InputError, match="max_steps"):
        play(ListModel(), max_steps=0)
    steps = [{"prompt": "go", "model": [{"say": "wait", "done": False, "repeat": 2}, {"say": "done"}]}]
    for limit, reason in ((None, "answered"), (2, "max_steps")):
        played = run({"settings": {"max_steps": limit}, "steps": steps}, cwd=tmp_path)
        assert of_type(played.records, events.SessionOpened)[0].settings.max_steps == limit
        assert of_type(played.records, events.TurnCompleted)[0].reason == reason


# A provider's items

ITEMS = [{"type": "thinking", "signature": "SECRET", "model": "gpt-5", "output_tokens": 987654}, "SECRET"]


def test_provider_items_come_back_before_their_reply_and_after_a_resume(play):
    hooks = {"Stop": lambda stdin: None}
    first = play(ListModel(Reply(text="done", provider_items=ITEMS)), hooks=hooks)
    play(model := ListModel("again"), log=first.log, resume=True, hooks=hooks)
    seen = [Message("user", "go"), *map(ProviderItem, ITEMS), Message("assistant", "done")]
    assert first.history == seen and model.requests[0].history[:4] == seen
    assert list(model.requests[0].history[1].value) == list(ITEMS[0])


def test_redact_leaves_provider_items_out(play, tmp_path):
    session = play(ListModel(Reply(text="done", provider_items=ITEMS)))
    redact(session.log, tmp_path / "shared.jsonl")
    assert "SECRET" in session.log.read_text()
    assert "provider_items" not in (tmp_path / "shared.jsonl").read_text()


def test_a_provider_item_that_is_no_json_fails_the_turn(play):
    end = play(ListModel(Reply(text="done", provider_items=[b"raw"]))).end
    assert "JSON cannot hold a value of type bytes" in end.error


# Flushing


@pytest.mark.parametrize(("error", "falls_back"), [(None, False), (errno.ENOTSUP, True), (errno.EIO, False)])
def test_a_full_flush_is_used_where_the_platform_has_one(play, monkeypatch, error, falls_back):
    full, plain = [], []

    def control(descriptor, command):
        full.append(command)
        if error:
            raise OSError(error, os.strerror(error))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", plain.append)
    if error == errno.EIO:
        with pytest.raises(LogWriteError):
            play(ListModel("done"), durable=True)
    else:
        play(ListModel("done"), durable=True)
    assert set(full) == {51} and len(plain) == len(full) * falls_back
