"""A generated session, in a form that is easy to make simpler, and the scenario that it stands for."""

from typing import Any

from attrs import evolve, frozen

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts.codex.tools import is_mcp
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Settings
from turnflow.testing.portable import own_reply, own_uses
from turnflow.testing.probe.dialects import DIALECTS, Twist
from turnflow.testing.replies import Reply, bash, say, together
from turnflow.testing.result import HookRun

PROMPT = "Fix the failing test."
ANSWER = "I made the change."
PLAIN_CALL = bash("ls -la", output="README.md\nsrc\n")
CAP = Settings().max_stop_continuations or 0
"""Where `turnflow run` ends a Stop loop."""

_AT_ONCE = 3
_LONG_WORK = 15
_TOKEN_LIMIT = 100_000
_SPARE_ROUNDS = 5
"""An async hook's context costs the model a step that no Stop hook sees."""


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
    status: int | None = None
    """That of the error, with the twist `error`."""

    def steps(self, host: Host, *, overlap: bool) -> list[dict[str, Any]]:
        calls = list(self.calls)
        if overlap:
            calls = [together(*calls[at : at + _AT_ONCE]) for at in range(0, len(calls), _AT_ONCE)]
        step: dict[str, Any] = {"prompt": self.prompt, "model": [*calls, *self._answers()]}
        summary = say("<summary>So far: one test fails.</summary>")
        match self.twist:
            case "subagent":
                model = [*DIALECTS[host].delegation(PROMPT, self.role), {**say(ANSWER), "repeat": 2}]
                step |= {"model": model, "subagent": step["model"]}
            case "interrupt":
                step["interrupt"] = {"at_request": len(calls) + 1}
            case "steer":
                step["model"].insert(0, say(ANSWER))
                step["steer"] = {"at_request": 1, "text": "Also update the docs."}
            case "error":
                step["model"][len(calls) :] = [
                    {"error": "the stream closed early", **({"status": self.status} if self.status else {})}
                ]
            case "compact":
                step = {"compact": True, "model": [summary]}
            case "auto_compact":
                # Claude Code keeps the last reply, and compacts only if there is an earlier one.
                step["model"][:0] = [PLAIN_CALL, {**PLAIN_CALL, "tokens": 2 * _TOKEN_LIMIT}, summary]
        for script in {"model", "subagent"} & step.keys():
            step[script] = [own_reply(host, reply) for reply in step[script]]
        return [{self.twist: True}, step] if self.twist in ("resume", "clear") else [step]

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

    @property
    def is_portable(self) -> bool:
        """Whether both hosts can play it."""
        calls = (call for turn in self.turns for call in (*turn.calls, *turn.between))
        return all(map(is_portable, calls)) and all(turn.twist != "clear" for turn in self.turns)

    @property
    def has_long_work(self) -> bool:
        return self.turns[0].calls.count(PLAIN_CALL) > 1

    def turn_of(self, run: HookRun) -> PlannedTurn:
        """A hook or late input can start a turn of its own, which counts as part of the last."""
        return self.turns[min(max(run.turn, 1), len(self.turns)) - 1]

    def scenario(self, host: Host) -> dict[str, Any]:
        steps = [step for turn in self.turns for step in turn.steps(host, overlap=self.overlap)]
        settings: dict[str, Any] = {**DIALECTS[host].settings(self.asks)}
        if (rounds := max(turn.rounds for turn in self.turns)) > CAP:
            settings["max_stop_continuations"] = rounds
        if any(turn.twist == "auto_compact" for turn in self.turns):
            settings["auto_compact_token_limit"] = _TOKEN_LIMIT
        for step in steps:
            replies = (*step.get("model", ()), *step.get("subagent", ()))
            made = (
                len(reply.get("calls", [reply] * ("call" in reply))) * reply.get("repeat", 1)
                for reply in replies
            )
            if calls := sum(made):
                step["approvals"] = ["approve"] * calls
        return {"settings": settings, "steps": steps}


def is_portable(call: Reply) -> bool:
    return call["call"] in ("exec_command", "apply_patch", "Read") or is_mcp(call["call"])


def after_long_work(plan: Plan) -> Plan:
    """Some hooks pass over a session whose transcript is short, and take it for a subagent's."""
    first, *others = plan.turns
    return evolve(plan, turns=(evolve(first, calls=(PLAIN_CALL,) * _LONG_WORK + first.calls), *others))


def with_rounds(plan: Plan, rounds: int) -> Plan:
    return evolve(plan, turns=tuple(evolve(turn, rounds=rounds) for turn in plan.turns))


def is_call_of(run: HookRun, reply: Reply) -> bool:
    """Whether the hook ran for this planned call."""
    made = run.call.called if run.call else None
    return made is not None and made.args in (
        args for _, args in own_uses(run.host, reply["call"], reply["args"])
    )
