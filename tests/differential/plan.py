"""What is drawn and shrunk. A host's `build` turns a plan into a case.

The shrinker drops items of lists and keys of dicts, and resets other fields to their defaults. It leaves
tuples whole. `build` takes the races out of whatever plan it gets, so a shrunk plan has none either.
"""

from collections.abc import Callable

from attrs import Factory, frozen
from hypothesis.strategies import SearchStrategy


@frozen
class Answer:
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0  # A negative code is a signal.
    harmless: bool = False  # It neither decides nor fails.


@frozen
class Hook:
    name: str
    event: str
    answers: list[Answer] = Factory(list)  # One for each run; later runs print nothing.
    repeats: bool = False  # Later runs repeat the last answer instead.
    type: str = "command"
    source: str = "user"
    matcher: str | None = None
    options: dict = Factory(dict)  # Further keys of the handler.
    is_async: bool = False
    trust: str = "trusted"


@frozen
class Move:
    """Replies that make sense only together, such as a spawn and its wait."""

    replies: tuple[dict, ...]
    needs: frozenset[str]  # What a host's `build` must know of them.
    subagent: list["Move"] = Factory(list)


@frozen
class Step:
    action: tuple[str, object]  # Such as ("prompt", "go").
    opening: tuple[dict, ...]  # The replies that come before those of the moves.
    moves: list[Move] = Factory(list)
    approvals: list[str] = Factory(list)
    trigger: tuple[str, dict] | None = None  # A steer or an interrupt.


@frozen
class Server:
    name: str
    tools: list[dict] = Factory(list)
    options: dict = Factory(dict)


@frozen
class Plan:
    hooks: list[Hook] = Factory(list)
    steps: list[Step] = Factory(list)
    servers: list[Server] = Factory(list)
    rules: list[tuple[str, str]] = Factory(list)  # Each is a decision and what it applies to.
    settings: dict = Factory(dict)  # The scenario's.
    config: dict = Factory(dict)  # The host's, as the user wrote it.
    quirks: dict = Factory(dict)  # Choices that only the host's `build` understands.


@frozen
class Host:
    """All that the driver knows of a host."""

    plans: SearchStrategy[Plan]
    build: Callable[[Plan], dict]
    recorder: str  # Its path in tests/conformance.
    binary_flag: str
    turnflow_flags: tuple[str, ...] = ()
    refuses_root: bool = False
