"""Keeps what one input brings small enough that all which follows from it fits the log."""

from attrs import evolve

from turnflow.errors import InputError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import State
from turnflow.log.codec import as_logged, decode, encode

MAX_INPUT_BYTES = 64 * 2**20
"""As JSON. A hook's text stands up to four times in its batch, and must fit a line twice."""
_ALWAYS_TAKEN_BYTES = 2**20
"""So that no other hook's flood of output can cost a guard its answer."""
_TOO_LARGE = f"more than {MAX_INPUT_BYTES // 2**20} MiB as JSON, which is too large to log"


def loggable(state: State, input: e.Input) -> e.Input:
    """The input as its replay will see it, or the failure of its work if it is too large.

    Raises InputError for input that ends no work, such as a prompt.
    """
    fields = encode(input)
    if len(fields) <= _ALWAYS_TAKEN_BYTES or len(fields) + _held_back(state, input) <= MAX_INPUT_BYTES:
        return decode(type(input), fields)
    return as_logged(_failure_of(input))


def _held_back(state: State, input: e.Event) -> int:
    """The bytes of other hooks' output that will be judged in one batch with this hook's."""
    if not isinstance(input, e.HookExited) or (run := state.runs.get(input.run)) is None:
        return 0
    group = state.groups.get(run.due.group or input.run, ())
    held = [*(member.result for member in group if member.result), *state.agents[input.agent].async_results]
    return sum(len(encode(event)) for event in held)


def _failure_of(input: e.Input) -> e.Input:
    match input:
        case e.HookExited():
            return e.HookErrored(
                agent=input.agent,
                run=input.run,
                code="too_much_output",
                subject="stdout" if len(input.stdout) >= len(input.stderr) else "stderr",
                duration_ms=input.duration_ms,
            )
        case e.HookErrored():
            return evolve(input, subject=f"its message is {_TOO_LARGE}")
        case e.ToolReturned():
            return evolve(input, output=f"The tool's result is {_TOO_LARGE}.", response=None, is_error=True)
        case e.ModelResponded() | e.SummaryReceived():
            return e.ModelFailed(agent=input.agent, request=input.request, error=f"the reply is {_TOO_LARGE}")
    raise InputError(f"the input is {_TOO_LARGE}")
