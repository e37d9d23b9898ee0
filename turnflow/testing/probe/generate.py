"""The sessions to try on a set of hooks, the likeliest to show a fault first."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from random import Random
from typing import TypeVar

from attrs import evolve

from turnflow.config.hookset import HookSet
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALL_GUARDS, CALLS, CALLS_AND_BATCH, OF_SUBAGENTS, STOPS, Moment
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.hosts.codex.tools import is_mcp, patch_in_shell
from turnflow.testing.portable import own_uses
from turnflow.testing.probe import inputs
from turnflow.testing.probe.dialects import DIALECTS, Twist
from turnflow.testing.probe.plans import PLAIN_CALL, PROMPT, Plan, PlannedTurn, after_long_work
from turnflow.testing.probe.words import examples, fitting_its_condition, vocabulary, words_in
from turnflow.testing.replies import Reply, bash, call, edit, read

_PROMPTS: frozenset[Moment] = frozenset({Moment.PROMPT})
_COMPACTION = frozenset({Moment.BEFORE_COMPACTION, Moment.AFTER_COMPACTION, Moment.SESSION_START})
ORDINARY = "ordinary turns"
LARGE_INPUT = "large input"
_RISKY = "risky commands"
_ODD_ANSWERS = "null and odd last messages"

_FIRST_RISKY = 9
_SHAPES = ("{0} && {1}", "{0}\n{1}", "cd src; {0}", "  {0}", "CI=1 {0}", '{0} "é b"', "({0}) 2>&1 | tail")
_T = TypeVar("_T")
_MOST_WORDS = 2000
_SAMPLES = 6
_CALLS_A_SESSION = 12
_TURNS_A_SESSION = 6
# Each twist, what the report calls it, and the events that it brings about or bears on.
_TWISTS: Sequence[tuple[Twist, str, frozenset[Moment]]] = (
    ("interrupt", "interrupts", frozenset({Moment.INTERRUPT, Moment.AFTER_REQUEST, Moment.SESSION_END})),
    (
        "subagent",
        "subagents",
        frozenset({*OF_SUBAGENTS, *CALLS, *_PROMPTS}),
    ),
    ("compact", "compaction", _COMPACTION | {Moment.BEFORE_REQUEST, Moment.BEFORE_SUBAGENT_STOP}),
    ("auto_compact", "compaction", _COMPACTION),
    ("resume", "resumed sessions", frozenset({Moment.SESSION_START, Moment.SESSION_END})),
    ("clear", "cleared sessions", frozenset({Moment.SESSION_START, Moment.SESSION_END})),
    ("steer", "steering", frozenset({Moment.PROMPT, Moment.AFTER_REQUEST})),
    ("error", "model errors", frozenset({Moment.AFTER_REQUEST, Moment.TURN_FAILED, Moment.SESSION_END})),
)


class Generator:
    def __init__(self, sources: Mapping[str, str], hooks: HookSet, seed: int, size: int) -> None:
        """`sources` holds each hook's text by its id. `size` bounds the inputs drawn for one purpose."""
        self._host = HOSTS[hooks.host]
        self._dialect = DIALECTS[self._host]
        self._agent_types = hooks.setup.settings.agent_types or ()
        self._handlers = handlers = hooks.handlers
        self._sources = sources
        self._moments = {MOMENT_OF[handler.event] for handler in handlers}
        self._random = Random(seed)
        self._size = size
        self._all_words = {handler.id: words_in(sources[handler.id]) for handler in handlers}
        self._words = {
            handler.id: [*fitting_its_condition(handler), *self._some(self._all_words[handler.id])]
            for handler in handlers
        }

    def ordinary(self) -> Iterator[Plan]:
        work = (PLAIN_CALL, inputs.PLAIN_EDIT, inputs.FAILING_TEST)
        yield Plan((PlannedTurn(),), ORDINARY, STOPS)
        yield Plan((PlannedTurn(calls=work),), ORDINARY, asks=Moment.APPROVAL in self._moments)
        if any("transcript_path" in self._sources[handler.id] for handler in self._of(STOPS)):
            yield after_long_work(Plan((PlannedTurn(),), "long sessions", STOPS))

    def first(self) -> Iterator[Plan]:
        """A little of everything, so that a short budget leaves out no kind of fault."""
        yield from self._calls(_RISKY, map(bash, inputs.RISKY_COMMANDS[:_FIRST_RISKY]), CALL_GUARDS)
        yield from self._answers(_ODD_ANSWERS, inputs.ANSWERS[:3])
        yield from self._twists()
        yield from self._prompts("odd prompts", inputs.PROMPTS)
        mcp = [call(tool, args, output="ok") for tool in self._mcp_tools() for args in inputs.MCP_ARGUMENTS]
        yield from self._calls("MCP and built-in tools", (*mcp, *self._dialect.own_calls))
        failing = [call(tool, output="Not found.", exit_code=1) for tool in self._mcp_tools()[:1]]
        yield from self._calls(
            "failed calls", (inputs.FAILING_TEST, *failing), frozenset({Moment.TOOL_FAILED})
        )
        yield from self._calls(self._dialect.edits, (*inputs.ODD_PATCHES, edit(inputs.GUARDED_FILES[0])))
        odd = (*map(bash, inputs.ODD_COMMANDS), bash("cat notes", output=inputs.NON_ASCII))
        yield from self._calls("quotes and non-ASCII text", odd)
        yield from self._large(inputs.LARGE)

    def last(self) -> Iterator[Plan]:
        """More of each kind, and mixtures drawn by the seed."""
        yield from self._answers(_ODD_ANSWERS, inputs.ANSWERS[3:])
        yield from self._calls(_RISKY, map(bash, inputs.RISKY_COMMANDS[_FIRST_RISKY:]), CALL_GUARDS)
        yield from self._calls(self._dialect.edits, map(edit, inputs.GUARDED_FILES[1:]), CALL_GUARDS)
        yield from self._calls("reading files", self._reads(inputs.GUARDED_FILES), CALL_GUARDS)
        yield from self._calls("ordinary commands", map(bash, inputs.ORDINARY_COMMANDS))
        # A hook may read `permission_mode`, or keep state from turn to turn.
        turns = (
            PlannedTurn(calls=(bash(inputs.RISKY_COMMANDS[0]), bash(inputs.RISKY_COMMANDS[2]))),
            PlannedTurn(),
        )
        yield Plan(turns, _RISKY, asks=Moment.APPROVAL not in self._moments)
        # A Stop hook may read the transcript.
        texts = (inputs.NON_ASCII, inputs.filler(inputs.LARGE))
        yield Plan((PlannedTurn(calls=tuple(bash("cat notes", output=text) for text in texts)),), LARGE_INPUT)
        for _ in range(self._size // _CALLS_A_SESSION):
            yield self._mixture()
        yield from self._large(inputs.HUGE)

    def other_words(self, handlers: Iterable[Handler]) -> list[Plan]:
        """Those that the first draw left out, for hooks that have not stepped in yet."""
        left = (
            (hook, [word for word in self._all_words[hook.id] if word not in self._words[hook.id]])
            for hook in handlers
        )
        return _interleaved(self._words_of(hook, words[:_MOST_WORDS]) for hook, words in left if words)

    def samples_for(self, handler: Handler, seen: Plan | None) -> Iterator[tuple[Plan, bool]]:
        """Sessions that both hosts can play, each with whether its input is edits. It ran in `seen`."""
        moment, words = MOMENT_OF[handler.event], self._words[handler.id]
        everything = vocabulary(self._sources[handler.id])
        # A word that was a file's name already is likelier than one that we made into one.
        paths = sorted(
            self.paths_for(handler), key=lambda path: "." not in path or path.endswith("/notes.txt")
        )
        new = [*inputs.NEW_FILES, *[path for path in paths if "probe_" in path][:_SAMPLES]]
        edits = [edit(path, inputs.UNTIDY) for path in new]
        if moment in CALLS:
            text = "\n".join((*words, everything))
            for path in (inputs.GUARDED_FILES[0], inputs.TEST_FILE, *paths[:_SAMPLES]):
                edits += [edit(path, text), *[edit(path, text, old="old")] * (moment in CALL_GUARDS)]
            edits += [inputs.PLAIN_EDIT, inputs.SECRET_EDIT]
            commands = [PLAIN_CALL, inputs.FAILING_TEST, bash("make", output=everything)]
            commands += map(bash, (*inputs.RISKY_COMMANDS[:3], *words[:_SAMPLES]))
            for calls, is_edit in ((edits, True), (commands, False)):
                if fitting := tuple(reply for reply in calls if self._fires(handler, reply)):
                    turn = PlannedTurn(calls=fitting, rounds=0)
                    yield Plan((turn,), asks=moment is Moment.APPROVAL), is_edit
        elif seen is None:
            return
        elif moment is Moment.PROMPT:
            prompts = dict.fromkeys((PROMPT, *inputs.PROMPTS[:2], everything or PROMPT))
            yield Plan(tuple(PlannedTurn(prompt=prompt, rounds=0) for prompt in prompts)), False
        elif moment in STOPS:
            first = seen.turns[0]
            turn = PlannedTurn(
                calls=tuple(edits), twist=first.twist if first.twist == "subagent" else None, role=first.role
            )
            yield after_long_work(Plan((turn,))), False
        elif all(turn.twist != "clear" for turn in seen.turns):
            yield evolve(seen, turns=tuple(evolve(turn, calls=(PLAIN_CALL,)) for turn in seen.turns)), False

    def _twists(self) -> Iterator[Plan]:
        for twist, topic, events in _TWISTS:
            if twist == "clear" and twist not in self._host.openings:
                continue
            turn = PlannedTurn(calls=(PLAIN_CALL,), twist=twist)
            before = (evolve(turn, twist=None),) if twist in ("compact", "resume", "clear") else ()
            after = (PlannedTurn(),) if twist in ("compact", "interrupt") else ()
            variants = [turn]
            if twist == "subagent":
                variants = [evolve(turn, role=role) for role in self._roles()]
            elif twist == "error":
                variants = [evolve(turn, status=status) for status in self._dialect.error_statuses]
            yield from (Plan((*before, variant, *after), topic, events) for variant in variants)

    def _reads(self, paths: Iterable[str]) -> list[Reply]:
        """Where the host has no tool for reading, its commands are tried already."""
        has_a_tool = inputs.PLAIN_READ in self._dialect.own_calls
        return [read(path, output="A line.\n") for path in paths if has_a_tool]

    def _mixture(self) -> Plan:
        draw = self._random
        own = [word for handler in self._of(CALLS) for word in self._words[handler.id]]
        commands = [*inputs.RISKY_COMMANDS, *inputs.ORDINARY_COMMANDS, *inputs.ODD_COMMANDS, *own]
        mixed = [bash(draw.choice(_SHAPES).format(*draw.sample(commands, 2))) for _ in range(4)]
        calls = (*mixed, draw.choice(inputs.ODD_PATCHES), mixed[0], mixed[0])
        turn = PlannedTurn(
            prompt=draw.choice(inputs.PROMPTS[2:]), calls=calls, answer=draw.choice(inputs.ANSWERS)
        )
        return Plan((turn,), "random mixtures, with retries", asks=draw.random() < 0.5)

    def paths_for(self, handler: Handler) -> list[str]:
        """The files that its own words suggest."""
        return _paths_in(self._words[handler.id])

    def own_words(self) -> list[Plan]:
        return _interleaved(self._words_of(handler, self._words[handler.id]) for handler in self._handlers)

    def _words_of(self, handler: Handler, words: Sequence[str]) -> Iterator[Plan]:
        topic = "words from the hooks' own scripts"
        everything = vocabulary(self._sources[handler.id])
        texts = [text for text in (*words, everything, "\n".join(words)) if text]
        plans: Iterable[Plan] = ()
        if MOMENT_OF[handler.event] in CALLS_AND_BATCH:
            paths = self._some(_paths_in(words))
            calls = _interleaved((map(bash, words), map(edit, paths), self._reads(paths)))
            if handler.condition:
                fitting = fitting_its_condition(handler)
                calls += [edit(path, old="old") for path in fitting]
                calls += [bash(f"{start} {word}") for start in fitting for word in words[1:]]
            calls += [bash(f"echo {everything}"), edit("src/probe_example.py", everything)]
            if MOMENT_OF[handler.event] not in CALL_GUARDS:
                calls.append(bash("make", output="\n".join(texts)))
            if MOMENT_OF[handler.event] is Moment.TOOL_FAILED:
                calls = [{**reply, "result": {**reply["result"], "exit_code": 1}} for reply in calls]
            events: frozenset[Moment] = frozenset({Moment.BEFORE_TOOL, MOMENT_OF[handler.event]})
            plans = self._calls(topic, [reply for reply in calls if self._fires(handler, reply)], events)
        elif MOMENT_OF[handler.event] is Moment.PROMPT:
            plans = self._prompts(topic, texts)
        elif MOMENT_OF[handler.event] in STOPS:
            plans = self._answers(topic, texts)
        return (
            evolve(plan, only=handler) for plan in plans if MOMENT_OF[handler.event] in (plan.aims_at or ())
        )

    def _large(self, size: int) -> Iterator[Plan]:
        text = inputs.filler(size)
        mcp = [call(tool, {"content": text}) for tool in self._mcp_tools()[:1]]
        yield from self._calls(LARGE_INPUT, (*inputs.large_calls(size), *mcp))
        yield from self._prompts(LARGE_INPUT, [text])
        if size == inputs.LARGE:  # no answer or tool result that a host passes on is larger
            yield from self._answers(LARGE_INPUT, [text])
            yield from self._calls(LARGE_INPUT, [bash("cat build.log", output=text)])

    def _calls(
        self, topic: str, calls: Iterable[Reply], events: frozenset[Moment] = CALLS_AND_BATCH
    ) -> Iterator[Plan]:
        seen = [reply for reply in calls if any(self._fires(hook, reply) for hook in self._of(events))]
        asks = Moment.APPROVAL in events & self._moments
        for start in range(0, len(seen), _CALLS_A_SESSION):
            turn = PlannedTurn(calls=tuple(seen[start : start + _CALLS_A_SESSION]))
            yield Plan((turn,), topic, events, asks=asks, overlap=True)

    def _prompts(self, topic: str, prompts: Sequence[str]) -> Iterator[Plan]:
        yield from self._turns(topic, Moment.PROMPT, [PlannedTurn(prompt=prompt) for prompt in prompts])

    def _answers(self, topic: str, answers: Sequence[str | None]) -> Iterator[Plan]:
        # A session each, as a Stop hook may spend its tries once in a session.
        for answer in answers:
            yield from self._turns(topic, Moment.BEFORE_STOP, [PlannedTurn(answer=answer)])
            subagents = [PlannedTurn(answer=answer, twist="subagent", role=role) for role in self._roles()]
            yield from self._turns(topic, Moment.BEFORE_SUBAGENT_STOP, subagents)

    def _turns(self, topic: str, moment: Moment, turns: Sequence[PlannedTurn]) -> Iterator[Plan]:
        for start in range(0, len(turns) if moment in self._moments else 0, _TURNS_A_SESSION):
            yield Plan(tuple(turns[start : start + _TURNS_A_SESSION]), topic, frozenset({moment}))

    def _roles(self) -> list[str | None]:
        """An `agent_type` for each subagent hook. None is the default one."""
        roles = [
            hook.agent_type or self._role_for(hook.matcher)
            for hook in self._handlers
            if hook.agent_type or MOMENT_OF[hook.event] in OF_SUBAGENTS
        ]
        return list(dict.fromkeys(roles)) or [None]

    def _role_for(self, matcher: str | None) -> str | None:
        if self._host.matches(matcher, (self._dialect.default_role,)):
            return None
        known = (role for role in self._agent_types if self._host.matches(matcher, (role,)))
        return next(known, examples(matcher or "")[0].strip())

    def _fires(self, handler: Handler, reply: Reply) -> bool:
        host, uses = self._host, own_uses(self._host, reply["call"], reply["args"])
        tools = [name for name, _ in uses] + ["apply_patch" for use in uses if patch_in_shell(*use)]
        names = tuple(name for tool in tools for name in host.tools.hook_names(tool))
        return host.events[handler.event].matches_on is None or host.matches(handler.matcher, names)

    def _mcp_tools(self) -> list[str]:
        """One tool that each matcher selects, and those that the scripts name."""
        tools = []
        for handler in self._of(CALLS):
            named = [*examples((handler.matcher or "").replace(".*", "probe")), *self._words[handler.id]]
            guesses = [
                self._host.tools.mcp.plain_name(name) + end
                for name in named
                if is_mcp(name)
                for end in ("", "probe", "__probe")
            ]
            whole = [name for name in guesses if re.fullmatch(r"mcp__[\w-]+__[\w-]+", name, re.ASCII)]
            fitting = [
                name for name in (*whole, *inputs.MCP_TOOLS) if self._host.matches(handler.matcher, (name,))
            ]
            tools += fitting[:6]
        return list(dict.fromkeys(tools))

    def _of(self, events: frozenset[Moment]) -> list[Handler]:
        return [handler for handler in self._handlers if MOMENT_OF[handler.event] in events]

    def _some(self, words: list[str]) -> list[str]:
        return self._random.sample(words, min(len(words), self._size))


def _paths_in(words: Iterable[str]) -> list[str]:
    paths = []
    for word in words:
        if re.fullmatch(r"[\w./~-]+", word):
            name = word.lstrip("/")
            paths.append(f"{name}notes.txt" if word.endswith("/") else name)
            if word[0] == ".":
                paths.append(f"src/probe_example{word}")
            elif "." not in word:
                paths.append(f"{name.rstrip('/')}/notes.txt")
    return [path for path in dict.fromkeys(paths) if path]


def _interleaved(groups: Iterable[Iterable[_T]]) -> list[_T]:
    """So that a short budget gives each group its share."""
    return [item for item in chain.from_iterable(zip_longest(*groups)) if item is not None]
