"""The embedding API."""

import asyncio

import pytest

from tests.support import ListModel, NotingTools, calls, hook_set, of_type
from turnflow import Forbidden, HookSet, InputError, LogWriteError, ModelError, Reply, Session, events, replay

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


def test_values_that_json_cannot_hold_are_decided_as_they_are_logged(play):
    reply = calls(big=2**70, odd=float("nan"), half="\ud800")
    tools = NotingTools()
    play(
        ListModel(reply, "done"),
        lambda session: session.submit("\udcff"),
        tools=tools,
        approval_policy="never",
    )
    assert tools.ran[0].args == {"big": float(2**70), "odd": None, "half": "\ufffd"}
