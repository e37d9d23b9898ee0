"""A bounded model checker over the real core: `explore` tries every order in which a session can go."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from turnflow.config.inline import InlineHooks, inline_hooks
from turnflow.errors import InputError
from turnflow.hooks.values import inexact_part
from turnflow.hooks.verdict import PermissionMode
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.invariants.checker import AnyInvariant
from turnflow.lifecycle.values import Answer, ApprovalPolicy, Ruling, Sandbox
from turnflow.render.text import plural
from turnflow.runtime.player import PathLike
from turnflow.runtime.scenario import ScenarioSettings
from turnflow.runtime.scenario_files import structured
from turnflow.testing import answers
from turnflow.testing.exploration.orders import BadOrderError, Order, bad_order, order_of
from turnflow.testing.exploration.questions import HAPPENED, Condition, Happening, question
from turnflow.testing.exploration.scripts import May, ModelScript, ScriptStep, hook_answers, may
from turnflow.testing.exploration.search import Searched, Stop, search
from turnflow.testing.exploration.space import LATE, Space
from turnflow.testing.repertoire import Repertoire

__all__ = ["BadOrderError", "Exploration", "Happening", "May", "Order", "explore", "may"]

SPARE_STEPS = 4
"""Beyond its script a model takes this many steps: a last answer, and those that steers and hooks add."""


class Exploration:
    """Every order within some bounds, all of which have passed the checks."""

    def __init__(
        self, space: Space, invariants: Iterable[AnyInvariant], max_states: int, log_folder: PathLike | None
    ) -> None:
        self._space, self._max_states, self._log_folder = space, max_states, log_folder
        searched = self._search(invariants)
        self.bounds: Mapping[str, int] = {**space.bounds, "steps": space.steps}
        self.states, self.transitions = searched.states, searched.transitions
        self.cut_short = searched.cut_short
        """The states in which a model would reply, but for the bound on steps."""
        self.never_ran = [hook.label for hook in space.opening.handlers if hook.id not in searched.hooks_run]
        """The hooks that no order has reached."""
        self._kinds = searched.kinds

    @property
    def caveats(self) -> list[str]:
        """Sentences on what no order has tried."""
        found = []
        if self.cut_short:
            found.append(
                f"In {plural(self.cut_short, 'state')} the turn would go on past the bound on steps."
            )
        if self.never_ran:
            found.append(f"No order runs {', '.join(self.never_ran)}.")
        if self._space.repertoire.subagent_script and e.SubagentSpawned not in self._kinds:
            found.append("No order starts a subagent, so none of its steps was tried.")
        if e.ToolRefused in self._kinds and e.ToolStarted not in self._kinds:
            found.append("No call runs, and the host refuses one as unknown or malformed.")
        return found

    def find(self, condition: Condition, *later: Condition) -> Order | None:
        """A shortest order in which `condition` is met, and then each of `later`. None if there is none."""
        stop = self._ask(condition, *later)
        return order_of(self._space, stop, self._log_folder) if stop else None

    def never(self, condition: Condition, *later: Condition) -> None:
        """Raises BadOrderError with the order that `find` gives, if it gives one."""
        __tracebackhide__ = True
        if stop := self._ask(condition, *later):
            raise bad_order(self._space, stop, self._log_folder)

    def __repr__(self) -> str:
        bounds = ", ".join(f"{name}={bound}" for name, bound in self.bounds.items() if bound)
        title = HOSTS[self._space.opening.host].title
        verdict = f"Every check holds in {self.states:,} states on {title}, within {bounds}."
        return "\n".join((verdict, *self.caveats))

    def _ask(self, *conditions: Condition) -> Stop | None:
        stop = self._search([question(conditions)], expected=HAPPENED).stop
        if stop is None and self.caveats:
            # Nobody prints an exploration whose test passes.
            warnings.warn(" ".join(("explore found no such order.", *self.caveats)), stacklevel=3)
        return stop

    def _search(self, invariants: Iterable[AnyInvariant], expected: str | None = None) -> Searched:
        __tracebackhide__ = True
        searched = search(self._space, invariants, max_states=self._max_states)
        if searched.stop and searched.stop.check != expected:
            raise bad_order(self._space, searched.stop, self._log_folder)
        if searched.is_unfinished:
            raise InputError(
                f"there are more than max_states={self._max_states:,} states, so not every order was tried. "
                "Raise it, lower a bound such as steers, or give fewer answers."
            )
        return searched


def explore(
    *replies: ScriptStep,
    hooks: InlineHooks | None = None,
    host: e.HostName = "codex",
    subagent: Sequence[ScriptStep] = (),
    prompt: str = "Fix the failing test.",
    invariants: Iterable[AnyInvariant] = (),
    approval_policy: ApprovalPolicy | None = None,
    sandbox: Sandbox | None = None,
    permission_mode: PermissionMode | None = None,
    auto_compact_token_limit: int | None = None,
    max_stop_continuations: int | None = 25,
    rulings: Sequence[Ruling] = (),
    approvals: Sequence[Answer] = ("approve", "deny"),
    prompts: int = 1,
    steers: int = 1,
    interrupts: int = 1,
    closes: int = 1,
    crashes: int = 1,
    resumes: int = 0,
    compactions: int = 0,
    late_answers: int = 0,
    steps: int | None = None,
    max_states: int = 100_000,
    log_folder: PathLike | None = None,
) -> Exploration:
    """Visits every state of a session in which the model gives `replies`. No call or command is executed.

    Raises BadOrderError, with the shortest such order, if an invariant fails, a state is stuck or a turn
    cannot end. docs/reference/explore.md explains the arguments.
    """
    __tracebackhide__ = True
    rules, cwd = HOSTS[_one_of("host", host, HOSTS)], Path.cwd()
    bounds = {"prompts": prompts, "steers": steers, "interrupts": interrupts, "closes": closes}
    bounds |= {"crashes": crashes, "resumes": resumes, "compactions": compactions, LATE: late_answers}
    steps = len(replies) + len(subagent) + SPARE_STEPS if steps is None else steps
    for name, bound in {**bounds, "steps": steps, "max_states": max_states}.items():
        if type(bound) is not int or bound < 0:
            raise InputError(f"{name} must be a whole number of 0 or more, not {bound!r:.80}")
    lists = {"subagent": subagent, "invariants": invariants, "rulings": rulings, "approvals": approvals}
    for name, items in lists.items():
        if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
            raise InputError(f"{name} must be a list, not {items!r:.80}")
    if not isinstance(prompt, str) or inexact_part(prompt):
        raise InputError(f"prompt must be a text that a log can hold, not {prompt!r:.80}")
    if not approvals:
        raise InputError("approvals is empty, so the user could never answer")
    chosen = {"approval_policy": approval_policy, "sandbox": sandbox, "permission_mode": permission_mode}
    limits = {
        "auto_compact_token_limit": auto_compact_token_limit,
        "max_stop_continuations": max_stop_continuations,
    }
    loaded = inline_hooks({} if hooks is None else hooks, rules, cwd)
    opening = e.SessionOpened(
        session_id="explored",
        cwd=str(cwd),
        model="scripted",
        settings=structured("explore", chosen | limits, ScenarioSettings).over(rules.default_settings, rules),
        handlers=loaded.handlers,
        host=host,
    )
    script = ModelScript(rules)
    main, own = script.steps(replies), script.steps(subagent)
    given = [answers.ruling(_one_of("rulings", each, get_args(Ruling))) for each in rulings]
    repertoire = Repertoire(
        hooks=hook_answers(loaded, rules),
        script=main,
        subagent_script=own,
        replies=script.last_answer(replies),
        checks=[answers.checking() if rulings else answers.checking_as_host],
        rulings=given or [answers.ruling_as_host],
        approvals=[answers.approving(_one_of("approvals", each, get_args(Answer))) for each in approvals],
        results=[script.result],
    )
    space = Space(opening, repertoire, {name: n for name, n in bounds.items() if n}, steps, prompt)
    return Exploration(space, invariants, max_states, log_folder)


def _one_of(name: str, value: Any, allowed: Iterable[str]) -> Any:
    if value not in [*allowed]:
        raise InputError(f"{name}: {value!r:.80} is none of {', '.join(allowed)}")
    return value
