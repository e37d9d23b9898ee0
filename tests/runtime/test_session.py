"""The embedding API."""

import asyncio
from decimal import Decimal

import pytest

from tests.support import ListModel, NotingTools, calls, hook_set, of_type
from turnflow import (
    Call,
    Forbidden,
    HookSet,
    InputError,
    LogWriteError,
    ModelError,
    Reply,
    Session,
    ToolResult,
    Usage,
    events,
    replay,
)
from turnflow.runtime import limits

ALLOW = """echo '{"hookSpecificOutput":
    {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}'"""


@pytest.fixture
def play(tmp_path):
    """Open a session, give it to `use` (by default one prompt), close it, and check that its log replays."""

    def run(model, use=lambda session: session.submit("go"), **options):
        records = []
        session = Session(model, **{"hooks": HookSet(), "cwd": tmp_path, **options})
        session.subscribe(records.append)

        async def main():
            async with session:
                await use(session)

        asyncio.run(main())
        assert replay(session.log).ok
        return records

    return run


def answering(answer, asked):
    async def approver(call):
        asked.append(answer)
        return answer

    return approver


def test_a_real_command_needs_approval_by_default(play, tmp_path):
    records = play(ListModel(calls("exec_command", cmd="touch ran"), "done"))
    assert [denial.by for denial in of_type(records, events.ToolDenied)] == ["user"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("ruling", "hook", "review", "strict", "asked", "allowed_by"),
    [
        ("allowed", None, "deny", False, [], "policy"),
        ("allowed", None, "deny", True, ["deny"], None),
        ("allowed", None, "pass", True, ["pass"], "policy"),
        ("allowed", "echo no >&2; exit 2", "approve", True, [], None),
        ("needs_approval", ALLOW, "deny", False, [], "hook"),
        ("needs_approval", None, "approve", False, ["approve"], "reviewer"),
        ("needs_approval", None, "deny", False, ["deny"], None),
        ("needs_approval", None, "pass", False, ["pass", "approve"], "user"),
        (Forbidden("never"), ALLOW, "approve", True, [], None),
    ],
)
def test_policy_then_hook_then_reviewer_then_user(play, ruling, hook, review, strict, asked, allowed_by):
    tools, seen = NotingTools(), []
    records = play(
        ListModel(calls(), "done"),
        tools=tools,
        hooks=hook_set(("PermissionRequest", hook)) if hook else HookSet(),
        policy=lambda call: ruling,
        reviewer=answering(review, seen),
        strict_review=strict,
        user=answering("approve", seen),
    )
    assert seen == asked
    assert [start.allowed_by for start in of_type(records, events.ToolStarted)] == [allowed_by] * len(
        tools.ran
    )
    assert len(tools.ran) == (allowed_by is not None)


@pytest.mark.parametrize("part", ["policy", "user"])
def test_a_broken_policy_or_approver_denies(play, part):
    tools = NotingTools()
    records = play(ListModel(calls(), "done"), tools=tools, **{part: lambda call: 1 / 0})
    assert of_type(records, events.ToolDenied) and not tools.ran


def test_a_model_that_is_not_done_gets_another_step(play):
    records = play(ListModel(Reply(text="thinking", done=False), "done"))
    [continued] = of_type(records, events.TurnContinued)
    assert [cause.kind for cause in continued.causes] == ["model_not_done"]


def test_retries_keep_the_request_id_and_are_no_steps(play, tmp_path):
    model = ListModel(ModelError("busy", retryable=True), "done")
    hook = r"""sed 's/.*"request_id":"\([^"]*\)","attempt_number":\([0-9]*\).*/\1 \2\n/' >> attempts"""
    records = play(model, hooks=hook_set(("PreModelRequest", hook)))
    first_id, first, second_id, second = (tmp_path / "attempts").read_text().split()
    assert (first_id, first, second) == (second_id, "1", "2")
    assert of_type(records, events.TurnCompleted) and not of_type(records, events.TurnContinued)


@pytest.mark.parametrize(
    "reply", [ValueError("a bug"), Reply(calls=[*calls().calls, *calls().calls]), Reply(calls=[object()])]
)
def test_a_faulty_model_fails_the_turn_and_not_the_session(play, reply):
    async def use(session):
        assert isinstance(await session.submit("go"), events.TurnFailed)
        assert isinstance(await session.submit("again"), events.TurnCompleted)

    play(ListModel(reply, "done"), use, tools=NotingTools())


def test_a_steer_preempts_the_request_and_each_request_keeps_its_own_history(play):
    model = ListModel(None, "done")

    async def use(session):
        assert not session.steer("too early")
        turn = asyncio.create_task(session.submit("go"))
        while not model.requests:
            await asyncio.sleep(0)
        with pytest.raises(InputError, match="a turn is running"):
            await session.submit("impatient")
        assert session.steer("also this")
        await turn

    play(model, use)
    assert [[item.text for item in request.history] for request in model.requests] == [
        ["go"],
        ["go", "also this"],
    ]


def test_cancelling_submit_interrupts_the_turn(play, tmp_path):
    async def use(session):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.submit("go"), 0.01)

    records = play(ListModel(None), use, hooks=hook_set(("Interrupt", "touch told", {"timeout": 3})))
    assert of_type(records, events.TurnInterrupted) and (tmp_path / "told").exists()


def test_a_subscriber_may_interrupt_and_all_see_the_log_in_order(play):
    tools = NotingTools()

    async def use(session):
        session.subscribe(lambda record: isinstance(record.event, events.ToolStarted) and session.interrupt())
        await session.submit("go")

    records = play(ListModel(calls()), use, tools=tools, approval_policy="never")
    assert [record.seq for record in records] == list(range(1, len(records) + 1))
    assert of_type(records, events.ToolAborted) and not tools.ran


def test_a_tool_that_outlives_its_cancellation_is_late(play):
    class Stubborn(NotingTools):
        async def run(self, call):
            self.session.interrupt()
            try:
                await asyncio.sleep(60)
            except asyncio.CancelledError:
                return await super().run(call)

    tools = Stubborn()

    async def use(session):
        tools.session = session
        await session.submit("go")
        await session.submit("next")

    records = play(ListModel(calls(), "done"), use, tools=tools, approval_policy="never")
    [late] = of_type(records, events.ArrivedLate)
    assert late.input.output == "worked" and not of_type(records, events.ToolFinished)


def test_compact_and_resume(play, tmp_path):
    async def use(session):
        await session.submit("go")
        await session.compact()

    log = tmp_path / "log.jsonl"
    play(ListModel("one", "the summary"), use, log=log)
    model = ListModel("two")
    [opened] = of_type(play(model, log=log, resume=True), events.SessionOpened)
    assert opened.source == "resume"
    assert [(item.kind, item.text) for item in model.requests[0].history] == [
        ("user", "go"),
        ("summary", "the summary"),
        ("user", "go"),
    ]


def test_a_log_has_one_writer(play, tmp_path):
    async def use(session):
        with pytest.raises(LogWriteError, match="another session"):
            await Session(ListModel(), hooks=HookSet(), log=session.log, resume=True).open()

    play(ListModel(), use)


@pytest.mark.parametrize(
    "value", [2**64, -(2**63) - 1, 10**5000, float("nan"), "\ud800", {1: "a"}, Decimal(1)], ids=type
)
def test_a_call_whose_arguments_would_be_altered_is_refused(play, value):
    tools, model = NotingTools(), ListModel(calls(nested=[{"value": value}]), "done")
    records = play(model, lambda session: session.submit("\udcff"), tools=tools, approval_policy="never")
    assert tools.ran == []
    assert [event.code for event in of_type(records, events.ToolRefused)] == ["inexact_arguments"]
    assert "as a string" in model.requests[1].history[-1].text


def test_a_tool_gets_the_largest_integers_exactly(play):
    tools = NotingTools()
    play(ListModel(calls(low=-(2**63), high=2**64 - 1), "done"), tools=tools, approval_policy="never")
    assert tools.ran[0].args == {"low": -(2**63), "high": 2**64 - 1}


def test_a_rewrite_that_would_be_rounded_refuses_the_call(play):
    answer = (
        '"hookEventName":"PreToolUse","permissionDecision":"allow","updatedInput":{"n":20000000000000000001}'
    )
    hooks, tools = (
        hook_set(("PreToolUse", f"""echo '{{"hookSpecificOutput":{{{answer}}}}}'""")),
        NotingTools(),
    )
    records = play(ListModel(calls(n=1), "done"), tools=tools, hooks=hooks, approval_policy="never")
    assert (tools.ran, [event.code for event in of_type(records, events.ToolRefused)]) == (
        [],
        ["bad_rewrite"],
    )


async def two_turns(session):
    await session.submit("one")
    assert isinstance(await session.submit("two"), events.TurnCompleted)


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (5, "returned 5, where it must return a Reply"),
        (Reply(text=b"x"), "b'x', where it must return str or None as the text"),
        (Reply(usage={"input": 1}), "{'input': 1}"),
        (Reply(usage=Usage(None)), "None, where it must return int as the input"),
        (Reply(usage=Usage(2**70)), "as the input"),
        (Reply(done=None), "as the done"),
        (Reply(calls=None), "as the calls"),
        (Reply(calls=[{"id": "1"}]), "a Call"),
        (Reply(calls=[Call(id=1, name="work")]), "as the id"),
    ],
)
def test_a_wrong_reply_fails_one_turn(play, reply, shown):
    [failure] = of_type(play(ListModel(reply, "done"), two_turns), events.TurnFailed)
    assert failure.error.startswith("the model returned ") and shown in failure.error


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ("text", "the tool work returned 'text'"),
        (None, "the tool work returned None"),
        (ToolResult(5), "the tool work returned 5"),
        (ToolResult("x", exit_code="0"), "the tool work returned '0'"),
        (
            ToolResult("x", response={"p": Decimal(1)}),
            "the tool work returned the response {'p': Decimal('1')}",
        ),
        (asyncio.CancelledError(), "CancelledError"),
    ],
)
def test_a_wrong_result_fails_one_call(play, result, shown):
    class Tools(NotingTools):
        async def run(self, call):
            if isinstance(result, BaseException):
                raise result
            return result

    records = play(ListModel(calls(), "a", "b"), two_turns, tools=Tools(), approval_policy="never")
    [returned] = of_type(records, events.ToolReturned)
    assert returned.is_error and returned.output.startswith(shown)


async def says_yes(call):
    return True


@pytest.mark.parametrize(
    ("parts", "shown"),
    [
        ({"policy": lambda call: None}, "the policy returned None"),
        ({"policy": says_yes}, "the policy returned True"),
        ({"policy": lambda call: Forbidden(5)}, "the policy returned 5"),
        ({"user": says_yes}, "the user returned True"),
        ({"reviewer": lambda call: ["approve"]}, "the reviewer returned ['approve']"),
    ],
)
def test_a_wrong_ruling_or_answer_denies_one_call(play, parts, shown):
    tools = NotingTools()
    [denial] = of_type(play(ListModel(calls(), "a", "b"), two_turns, tools=tools, **parts), events.ToolDenied)
    assert denial.reason.startswith(shown) and tools.ran == []


def test_a_policy_may_be_async(play):
    async def policy(call):
        await asyncio.sleep(0)
        return "allowed"

    tools = NotingTools()
    play(ListModel(calls(), "done"), tools=tools, policy=policy)
    assert len(tools.ran) == 1


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_INPUT_BYTES", 5000)
    monkeypatch.setattr(limits, "_ALWAYS_TAKEN_BYTES", 500)


def test_output_is_measured_as_it_is_logged_and_with_its_group(play, small_limit):
    text = "head -c 3000 /dev/zero | tr '\\0' x"
    commands = ["head -c 1000 /dev/zero", text, text, "sleep 0.2; echo No. >&2; exit 2"]
    hooks = hook_set(*(("PreToolUse", command) for command in commands))
    records = play(ListModel(calls(), "done"), tools=NotingTools(), hooks=hooks)
    assert [event.code for event in of_type(records, events.HookErrored)] == ["too_much_output"] * 2
    assert [event.reason for event in of_type(records, events.ToolBlocked)] == ["No."]


def test_an_oversized_result_reply_or_prompt_costs_only_itself(play, small_limit):
    class Tools(NotingTools):
        async def run(self, call):
            return ToolResult("x" * 6000)

    async def use(session):
        with pytest.raises(InputError, match="too large"):
            await session.submit("x" * 6000)
        await two_turns(session)

    records = play(ListModel(calls(), "x" * 6000, "done"), use, tools=Tools(), approval_policy="never")
    assert "too large" in of_type(records, events.ToolReturned)[0].output
    assert "too large" in of_type(records, events.TurnFailed)[0].error


@pytest.mark.parametrize("removal", ['rm -r "$(dirname "$path")"', ': > "$path"'])
def test_a_lost_transcript_is_written_again_whole(play, tmp_path, removal):
    path = """path=$(sed 's/.*"transcript_path":"\\([^"]*\\).*/\\1/')"""
    hooks = hook_set(("Stop", f'{path}; grep -c task_started "$path" >> counts; {removal}'))
    play(ListModel("a", "b"), two_turns, hooks=hooks)
    assert (tmp_path / "counts").read_text().split() == ["1", "2"]


@pytest.mark.parametrize(
    ("command", "change"),
    [("rm log", "deleted"), ("cp log x; mv x log", "replaced"), (": > log", "changed")],
)
def test_a_session_stops_when_its_log_is_taken_away(tmp_path, command, change):
    tools = NotingTools()
    options = {"cwd": tmp_path, "log": tmp_path / "log", "approval_policy": "never"}

    async def main():
        hooks = hook_set(("PreToolUse", command))
        async with Session(ListModel(calls()), tools=tools, hooks=hooks, **options) as session:
            await session.submit("go")

    with pytest.raises(LogWriteError, match=f"another program has {change}"):
        asyncio.run(main())
    assert tools.ran == []


def test_a_tool_that_edits_its_arguments_or_exits_harms_nothing_else(play):
    class Tools(NotingTools):
        async def run(self, call):
            call.args["path"] = Decimal(1)
            raise SystemExit(2)

    model = ListModel(calls(path="a"), "a", "b")
    play(model, two_turns, tools=Tools(), hooks=hook_set(("Stop", "true")), approval_policy="never")
    *_, call, output = model.requests[1].history
    assert (call.args, output.text) == ({"path": "a"}, "SystemExit: 2")
