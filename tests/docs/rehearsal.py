"""Plays one short session by a host's rules alone, and says what came of it. No process is started."""

import json
import tempfile
from pathlib import Path

from attrs import evolve, field, frozen

from turnflow.config.discovery import load_hooks
from turnflow.errors import InputError
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle import work as w
from turnflow.lifecycle.history import Histories
from turnflow.lifecycle.policy import PolicyQuestion
from turnflow.lifecycle.values import Call
from turnflow.testing.simulator import Simulator

ENDLESS = 50
"""A turn is given up after this many requests."""
TEXTS = {
    name: f"<{name}>"
    for name in (
        "prompt",
        "typed input",
        "output",
        "reason",
        "first reason",
        "second reason",
        "context",
        "message",
    )
}
"""What a session can hold. The outcome says which of these reach the model."""
_PATCH = "*** Begin Patch\n*** Add File: a\n+b\n*** End Patch"
_CALLS = {
    "claude": {
        "shell": ("Bash", {"command": "touch a"}),
        "edit": ("Write", {"file_path": "a", "content": "b"}),
        "subagent": ("Agent", {"description": "d", "prompt": "task", "run_in_background": False}),
    },
    "codex": {
        "shell": ("exec_command", {"cmd": "touch a"}),
        "edit": ("apply_patch", {"patch": _PATCH}),
        "subagent": ("spawn_agent", {"message": "task"}),
    },
}


@frozen
class Hook:
    event: str
    stdout: object = ""
    """Text, or a value that is printed as JSON."""
    exit_code: int = 0
    stderr: str = ""
    matcher: str | None = None
    keys: dict = field(factory=dict)
    """Further keys of its declaration."""
    only_on: str = ""
    """It is silent unless its stdin holds this text."""
    always: bool = False
    """Otherwise it answers once, and is then silent."""


@frozen
class Plot:
    """A prompt, at most one call, and an answer; then a second prompt. Hooks end in their order."""

    call: str | None = None
    exit_code: int = 0
    needs_approval: bool = False
    """The user approves, once every hook has ended."""
    types: bool = False
    """The user types while the call runs."""
    compacts: bool = False


def handlers_of(host, hooks):
    """As the host reads them from a file. Raises InputError if it drops the file."""
    events = {}
    for hook in hooks:
        handler = {"type": "command", "command": f"hook{hooks.index(hook)}"} | hook.keys
        group = {"hooks": [handler]} | ({"matcher": hook.matcher} if hook.matcher else {})
        events.setdefault(hook.event, []).append(group)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "own.json").write_text(json.dumps({"hooks": events}))
        return load_hooks(
            "own.json", host=host.name, cwd=folder, home=Path(folder), with_config=False
        ).handlers


class Rehearsal:
    def __init__(self, host, hooks, plot):
        self.host, self.hooks, self.plot = host, hooks, plot
        self.simulator, self.histories = Simulator(), Histories(HOSTS)
        self.stdins, self.answered, self.commands = [], set(), []
        self.events, self.requests = [], []
        """Each request is the number of its turn, whether it is the main agent's, and what the model got."""
        self.turn, self.has_called = 1, False
        settings = host.chosen_settings(
            host.default_settings, "untrusted" if plot.needs_approval else "never", None, None
        )
        self.settings = evolve(settings, max_stop_continuations=None)
        handlers = handlers_of(host, hooks)
        self.feed(
            e.SessionOpened(
                session_id="s", cwd="/p", host=host.name, settings=self.settings, handlers=handlers
            )
        )
        self.settle()
        self.play(e.PromptSubmitted(turn_id="1", text=TEXTS["prompt"]))
        if plot.compacts:
            self.play(e.PromptSubmitted(turn_id="2", text="more"))
            self.play(e.CompactionRequested(turn_id="3"))
        self.first_events, self.first_stdins, self.turn = list(self.events), list(self.stdins), 2
        if self.steps < ENDLESS:
            self.play(e.PromptSubmitted(turn_id="4", text="next"))

    @property
    def steps(self):
        return sum(turn == 1 and is_main for turn, is_main, _ in self.requests)

    def feed(self, input):
        batch = self.simulator.feed(input)
        self.events += batch.events
        for event in batch.events:
            self.histories.apply(event)
        for work in batch.start:
            if isinstance(work, w.RunHook):
                self.stdins.append(work.stdin)
            elif isinstance(work, w.AskModel) and work.purpose == "turn":
                self.requests.append((self.turn, work.agent is None, repr(self.histories[work.agent].items)))

    def play(self, input):
        self.feed(input)
        self.settle()

    def settle(self):
        while self.simulator.pending and self.steps < ENDLESS:
            work = min(self.simulator.pending, key=lambda work: not isinstance(work, w.RunHook))
            if isinstance(work, w.RunTool) and self.plot.types:
                self.feed(e.InputSteered(text=TEXTS["typed input"]))
            self.feed(evolve(self.answer(work), agent=work.agent))

    def answer(self, work):
        match work:
            case w.RunHook():
                return self.hooks_answer(work)
            case w.AskModel(purpose="compact"):
                return e.SummaryReceived(request=work.request, text="<summary>so far</summary>")
            case w.AskModel() if self.plot.call and not self.has_called:
                name, args = _CALLS[self.host.name][self.plot.call]
                self.has_called, route = True, "subagents" if name in work.own_tools else "tool"
                return e.ModelResponded(
                    request=work.request, calls=(Call(id="c", name=name, args=args, route=route),)
                )
            case w.AskModel():
                return e.ModelResponded(request=work.request, text="done")
            case w.CheckCall():
                return e.CheckAnswered(call=work.call.id)
            case w.AskPolicy():
                said = self.of(e.PolicyAsked, self.events)[-1].hooks_say
                question = PolicyQuestion(
                    call=work.call, settings=self.settings, cwd="/p", project="/p", hooks_say=said
                )
                return e.PolicyAnswered(
                    call=work.call.id, ruling=self.host.default_policy.decide(question).ruling
                )
            case w.AskApprover():
                return e.ApprovalAnswered(call=work.call.id, approver=work.approver, answer="approve")
            case w.RunTool():
                self.commands.append(self.host.tools.command_of(work.call.name, work.call.args))
                return self.host.tools.made_up(work.call, TEXTS["output"], self.plot.exit_code, "/p")
        return work.then

    def hooks_answer(self, work):
        index = int((work.handler.command or "hook0").removeprefix("hook"))
        hook = self.hooks[index]
        if hook.only_on not in json.dumps(work.stdin) or (index in self.answered and not hook.always):
            return e.HookExited(run=work.run, exit_code=0)
        self.answered.add(index)
        stdout = hook.stdout if isinstance(hook.stdout, str) else json.dumps(hook.stdout)
        return e.HookExited(run=work.run, exit_code=hook.exit_code, stdout=stdout, stderr=hook.stderr)

    def of(self, kind, events=None):
        return [event for event in events or self.first_events if isinstance(event, kind)]

    def facts(self):
        """The same questions of every session, each answered in words."""
        failed = any(run.verdict.fault for run in self.of(e.HookCompleted))
        asked = bool(self.of(e.ApprovalAnswered))
        ending = [end for end in self.of(e.TurnEnded) if end.agent is None][-1:]
        return {
            "runs": f"the hook runs {_times(len(self.first_stdins))}"
            if self.first_stdins
            else "the hook does not run",
            "failed": "the hook counts as failed" if failed else "",
            "asked": "the user is asked" if asked else "nobody is asked" if self.plot.needs_approval else "",
            "call": self.fate_of_call(),
            **{name: self.fate_of_text(name) for name in TEXTS},
            "warned": "the user sees the message"
            if any(one.warning for one in self.of(e.AsyncDrained, self.events))
            else "",
            "compacted": "the history is compacted"
            if self.of(e.HistoryCompacted)
            else "nothing is compacted",
            "steps": f"the model is asked {_times(self.steps)}".replace("asked 0 times", "not asked")
            if ending
            else f"the turn has not ended after {ENDLESS} requests",
            "aborted": "the turn is aborted" if ending and isinstance(ending[0], e.TurnInterrupted) else "",
        }

    def fate_of_call(self):
        if not self.commands:
            return "**the call is refused**" if self.of(e.ToolBlocked | e.ToolDenied) else ""
        return "**the rewritten call runs**" if self.of(e.ToolRewritten) else "**the call runs**"

    def fate_of_text(self, name):
        turns = [turn for turn, _, history in self.requests if TEXTS[name] in history]
        if turns:
            return f"the model gets the {name}" + " only in the next turn" * (turns[0] == 2)
        return f"the model never gets the {name}"


def _times(count):
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def facts_of(host, hooks, plot):
    try:
        return Rehearsal(host, hooks, plot).facts()
    except InputError:
        return None
