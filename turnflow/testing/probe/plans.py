"""A generated session, in a form that is easy to make simpler, and the scenario that it stands for."""

from typing import Any, Literal

from attrs import frozen

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.lifecycle.values import Settings
from turnflow.testing.replies import Reply, bash, call, say, together

PROMPT = "Fix the failing test."
ANSWER = "I made the change."
PLAIN_CALL = bash("ls -la", output="README.md\nsrc\n")
CAP = Settings().max_stop_continuations or 0
"""Where `turnflow run` ends a Stop loop."""

_AT_ONCE = 3
_TOKEN_LIMIT = 100_000
_SPARE_ROUNDS = 5
"""An async hook's context costs the model a step that no Stop hook sees."""

Twist = Literal["subagent", "interrupt", "steer", "error", "compact", "auto_compact", "resume"]


@frozen(kw_only=True)
class PlannedTurn:
    prompt: str = PROMPT
    calls: tuple[Reply, ...] = ()
    answer: str | None = ANSWER
    rounds: int = 1
    """How often the model comes back after a Stop hook's block."""
    between: tuple[Reply, ...] = ()
    """The calls that it makes each time."""
    works_first: bool = False
    """Whether it makes them before its first answer too, and so meets a counter as they leave it."""
    rewords: bool = False
    """Whether each of its answers is new."""
    twist: Twist | None = None
    """With `subagent`, all but the prompt is a subagent's doing."""
    role: str | None = None
    """That subagent's `agent_type`."""

    def steps(self, *, overlap: bool) -> list[dict[str, Any]]:
        calls = list(self.calls)
        if overlap:
            calls = [together(*calls[at : at + _AT_ONCE]) for at in range(0, len(calls), _AT_ONCE)]
        step: dict[str, Any] = {"prompt": self.prompt, "model": [*calls, *self._answers()]}
        summary = say("So far: one test fails.")
        match self.twist:
            case "subagent":
                wait = {"call": "wait_agent", "args": {"targets": ["$subagent"], "timeout_ms": 3_600_000}}
                role = {"agent_type": self.role} if self.role else {}
                spawn = {"call": "spawn_agent", "args": {"message": PROMPT, **role}}
                step |= {"model": [spawn, wait, {**say(ANSWER), "repeat": 2}], "subagent": step["model"]}
            case "interrupt":
                step["interrupt"] = {"at_request": len(calls) + 1}
            case "steer":
                step["model"].insert(0, say(ANSWER))
                step["steer"] = {"at_request": 1, "text": "Also update the docs."}
            case "error":
                step["model"][len(calls) :] = [{"error": "the stream closed early"}]
            case "compact":
                step = {"compact": True, "model": [summary]}
            case "auto_compact":
                step["model"][:0] = [{**PLAIN_CALL, "tokens": 2 * _TOKEN_LIMIT}, summary]
            case "resume":
                return [{"resume": True}, step]
        return [step]

    def _answers(self) -> list[Reply]:
        rounds = self.rounds + (_SPARE_ROUNDS if self.rounds >= CAP else 0)
        if not (self.between or self.rewords):
            return [say(self.answer) | ({"repeat": rounds + 1} if rounds else {})]
        replies = [*(self.between if self.works_first else ()), say(self.answer)]
        for number in range(2, rounds + 2):
            reworded = f"{self.answer or ''} That was attempt {number}.".strip()
            replies += [*self.between, say(reworded if self.rewords else self.answer)]
        return replies


@frozen
class Plan:
    turns: tuple[PlannedTurn, ...]
    topic: str = ""
    """What it covers, for the report."""
    aims_at: frozenset[Moment] | None = None
    """To save time, the search leaves out hooks of other events. None is every event."""
    asks: bool = False
    """Whether each call needs approval, which the user gives."""
    only: Handler | None = None
    """The search leaves out the other hooks of this one's event."""
    overlap: bool = False
    """Whether the model makes several calls at once, which saves time."""

    def scenario(self) -> dict[str, Any]:
        steps = [step for turn in self.turns for step in turn.steps(overlap=self.overlap)]
        settings: dict[str, Any] = {"approval_policy": "untrusted" if self.asks else "on-request"}
        settings["sandbox"] = "workspace-write"
        if (rounds := max(turn.rounds for turn in self.turns)) > CAP:
            settings["max_stop_continuations"] = rounds
        if any(turn.twist == "auto_compact" for turn in self.turns):
            settings["auto_compact_token_limit"] = _TOKEN_LIMIT
        for step in steps:
            replies = (*step.get("model", ()), *step.get("subagent", ()))
            made = (call for reply in replies for call in reply.get("calls", [reply]))
            if calls := sum(call.get("repeat", 1) for call in made if "result" in call):
                step["approvals"] = ["approve"] * calls
        return {"settings": settings, "steps": steps}


def goal_call(retries: int = 1) -> Reply:
    """The call with which a model ends a goal."""
    return call("update_goal", {"status": "complete"}) | ({"repeat": retries} if retries > 1 else {})
