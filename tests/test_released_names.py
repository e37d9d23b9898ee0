"""Every name that a released manual shows. A program that follows that manual must keep working."""

import inspect
import pkgutil
from operator import attrgetter

import attrs
import pytest

import turnflow
from tests.support import ROOT, one_turn
from turnflow.sources import open_session
from turnflow.testing import Harness, bash

NAMES = {
    "turnflow": """
        Answer Call Forbidden HookSet InputError LogDamagedError LogWriteError ModelError ModelRequest
        Record Replay Reply Session Timeline ToolResult TurnflowError Usage backtest diagnose discover
        events load_hooks probe record replay report rows run scan why Timeline.line Session.submit
        Session.steer Session.interrupt Session.compact Session.subscribe Session.open Session.close
        Session.history Session.last_message ModelRequest.history ModelRequest.purpose ModelRequest.agent""",
    "turnflow.testing": """
        INVARIANTS Harness HookRun Invariant Result ToolCall Violation bash call check_invariants edit
        hook on patch say together Invariant.fail Invariant.needs Violation.name Violation.lines""",
    "turnflow.testing.strategies": """
        hook_inputs hook_outputs tool_calls session_openings sessions events texts json_values""",
    "turnflow.analysis.why": """
        explain Listener Listener.started Listener.continued Listener.ran_away Listener.ended""",
    "turnflow.render.why": "render_why",
    "turnflow.config.trust": "trust_hooks revoke_hooks disable_hooks enable_hooks",
    "turnflow.lifecycle.events": "Event TurnEnded",
    "turnflow.lifecycle.history": """
        Message.kind Message.text HookPrompt.blocks ToolOutput.call ToolOutput.exit_code""",
    "turnflow.lifecycle.invariants": "Evidence.TURNS Evidence.HOOK_RUNS Evidence.INPUTS",
    "turnflow.runtime.protocols": """
        Model Tools Policy Approver Reply ToolResult Forbidden ModelError ModelRequest""",
    "turnflow.runtime.openai_model": "OpenAIModel",
    "turnflow.sources": "open_session NotASessionError",
    "turnflow.sources.folders": "default_folders session_files newest_session",
}
PARAMETERS = {
    "turnflow:Session": """
        model tools hooks cwd log resume approval_policy policy user reviewer strict_review
        max_stop_continuations auto_compact_token_limit env durable state_folder""",
    "turnflow:Reply": "text calls usage done response_id",
    "turnflow:ToolResult": "output exit_code is_error",
    "turnflow:Call": "id name args",
    "turnflow:Usage": "input cached output",
    "turnflow:probe": "hooks cwd seed budget out",
    "turnflow:backtest": "hooks paths cwd event jobs progress",
    "turnflow:scan": "jobs executor cache",
    "turnflow:why": "listener",
    "turnflow:replay": "until",
    "turnflow:record": "log_folder",
    "turnflow:diagnose": "cwd hooks",
    "turnflow:load_hooks": "path cwd",
    "turnflow.sources:open_session": "path detail follow advance",
    "turnflow.analysis.why:explain": "records listener",
    "turnflow.runtime.openai_model:OpenAIModel": "name client instructions tools",
    "turnflow.testing:Harness": "folder root",
    "turnflow.testing:Harness.turn": "hooks prompt approval_policy approvals max_stop_continuations",
    "turnflow.testing:Harness.play": "scenario hooks cwd env mcp_servers invariants allow_broken",
    "turnflow.testing:check_invariants": "extra",
    "turnflow.testing.strategies:sessions": "openings text max_rounds",
    "turnflow.testing.strategies:hook_inputs": "event calls",
}
EVENT_FIELDS = """
        LogStarted format rules origin; CloseRequested; CrashNoticed; SessionClosed crashed; ArrivedLate
        input; Gap code; SessionOpened session_id cwd model source settings handlers withheld
        transcript_folder spill_folder program version parent forked_from; OutputSpilled path text;
        SubagentSpawned child agent_type task; SubagentClosed child; MailQueued sender text;
        PromptSubmitted turn_id text; CompactionRequested turn_id; InputSteered text; InterruptRequested;
        TurnStarted turn_id started_by inherited objective; StartAnnounced source; InputTaken;
        AsyncDrained run warning queued_context; PromptAccepted input text; PromptRejected input hook
        reason; ContextAdded input hook call text; MailDelivered input sender text; InputDropped input;
        TurnContinued causes; ModelRequested request attempt; SummaryRequested request attempt;
        ModelFailed request error retryable; ModelResponded request text calls usage done response_id;
        SummaryReceived request text usage response_id; RequestCancelled request attempt;
        CompactionStarted trigger; HistoryCompacted summary; StopBlocked blocks; StopRequested
        stop_hook_active; TurnReopened; TurnEnding error by hook; TurnCompleted reason hooks text cap;
        TurnFailed error; TurnInterrupted by hook; TurnAbandoned; ToolCalled call name args route parent;
        ToolRewritten call args hook; ToolDelegated call; PolicyAsked call; PolicyAnswered call ruling
        reason; ApprovalAsked call approver; ApprovalAnswered call approver answer; ToolStarted call
        allowed_by; ToolReturned call output exit_code is_error response executed; ToolFinished call
        feedback; ToolRefused call code; ToolBlocked call reason hook; ToolDenied call by reason hook;
        ToolAborted call outcome_unknown; HookSkipped hook event; HookQueued run hook event mode group
        call; HookStarted run hook event mode group call; HookExited run exit_code stdout stderr
        duration_ms; HookErrored run code subject duration_ms; HookCompleted run hook event verdict;
        HookCancelled run hook event"""
LOG = ROOT / "rollouts/examples/stop-cap/log.jsonl"


def assert_has(holder, names):
    attrgetter(*names.split())(holder)


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    assert_has(pkgutil.resolve_name(module), NAMES[module])


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters(name):
    assert set(PARAMETERS[name].split()) <= inspect.signature(pkgutil.resolve_name(name)).parameters.keys()


def test_events():
    for name, *fields in map(str.split, EVENT_FIELDS.split(";")):
        assert {"agent", *fields} <= attrs.fields_dict(getattr(turnflow.events, name)).keys()


def test_the_result_of_a_test(tmp_path):
    harness = Harness(tmp_path, tmp_path)
    result = harness.turn(bash("ls"), hooks={"PreToolUse": "true"}, cwd=".")
    assert harness.recent[-1] is result
    assert_has(result, "status ending blocked ran continuations contexts warnings runs_of failed_runs")
    assert_has(result, "model_saw history timeline why records log")
    assert_has(result.calls[0], "tool command args status reason rewritten feedback")
    assert_has(result.hook_runs[0], "event command status exit_code stdout stderr problem")


def test_the_results_of_commands(tmp_path):
    options = {"execute_tools": False, "bypass_hook_trust": False, "await_async": 0, "on_record": id}
    played = turnflow.run(one_turn("a"), hooks=None, cwd=tmp_path, log=None, state_folder=tmp_path, **options)
    assert_has(played.records[0], "seq line event inferred")
    assert_has(turnflow.replay(played.log), "ok state.main.turn.stop_hook_active state.main.turn.phase.value")
    explanation, found = turnflow.why(LOG), turnflow.scan([LOG], jobs=1, cache=False)
    assert_has(explanation.runaways[0], "count")
    assert_has(explanation.turns[-1], "status")
    assert_has(found, "totals.tokens.total")
    assert_has(found.sessions[0], "path runaways")
    assert_has(turnflow.report(LOG), "save html cuts")
    assert_has(turnflow.diagnose(tmp_path), "findings")
    assert_has(turnflow.Session(object(), cwd=tmp_path), "log id torn_tail")
    with open_session(LOG) as session:
        assert_has(session, "read_ahead state program problems problem_count unknown_types")
