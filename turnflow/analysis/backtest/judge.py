"""Runs the new hooks at each point: in order within a session, and sessions side by side."""

import asyncio
import heapq
from collections.abc import Callable, Generator, Iterator
from contextlib import AsyncExitStack, closing
from functools import cache, partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attrs import Factory, evolve, frozen

from turnflow.analysis.backtest.compare import MAX_TEXT, compare, is_long_command
from turnflow.analysis.backtest.narrowing import marked, objectionable_part
from turnflow.analysis.backtest.outcome import UNKNOWN, RunVerdict, objected, passed
from turnflow.analysis.backtest.past import past_outcome, was_unseen
from turnflow.analysis.backtest.relocation import Relocation
from turnflow.analysis.backtest.result import Backtest, Change, HookTally
from turnflow.analysis.backtest.survey import Source, Survey, turn_key
from turnflow.analysis.backtest.transcripts import (
    OwnTranscript,
    TranscriptFolder,
    TranscriptLines,
    Transcripts,
)
from turnflow.config.hookset import HookSet
from turnflow.errors import TurnflowError
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALL_GUARDS
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.points import HookPoint
from turnflow.places import path_text
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.scratch import Venue, Workspace
from turnflow.sources import SessionFile, open_session
from turnflow.sources.points import SeenPoint, points_in
from turnflow.sources.session import raw_lines

Progress = Callable[[float, float], object]
_Item = tuple[str, Source, SeenPoint | TranscriptLines | None]

_Stdin = Callable[[], dict[str, Any]]

_ITEMS_BETWEEN_PAUSES = 64
_NARROWED_ALIKE, _NARROWED_IN_A_SESSION = 3, 20
_SAME_REASON = 60


@frozen
class Version:
    """A set of hooks, where it runs, and what its runs come to."""

    hooks: HookSet
    venue: Venue
    tallies: dict[str, HookTally]

    @property
    def handlers(self) -> list[Handler]:
        """Those of the events that are judged."""
        return [tally.handler for tally in self.tallies.values()]


@frozen
class _Side:
    """One version of the hooks, at work on one session."""

    version: Version
    workspace: Workspace
    runner: HookRunner


@frozen
class _LongCommand:
    """A change that is about some part of a long command."""

    changes: list[Change]
    index: int
    side: _Side
    handler: Handler
    stdin: dict[str, Any]


@frozen
class _SessionSetting:
    """What the hooks of one session share."""

    new: _Side
    old: _Side | None
    transcripts: TranscriptFolder
    long_commands: list[_LongCommand] = Factory(list)


class Judge:
    def __init__(
        self,
        new: Version,
        old: Version | None,
        survey: Survey,
        result: Backtest,
        progress: Progress | None,
        setup: str | None,
    ) -> None:
        self._setup = setup
        self._survey = survey
        self._result = result
        self._new, self._old = new, old
        self._host = HOSTS[new.hooks.host]
        self._sessions = survey.sessions()
        self._changes: dict[Source, list[Change]] = {source: [] for source in survey.sources}
        self._problems: dict[Source, list[str]] = {source: [] for source in survey.sources}
        self._progress = progress
        self._reached = {source: 0 for session in self._sessions for source in session}
        self._lines_done, self._lines = 0, sum(source.lines for source in self._reached)

    async def judge_all(self, jobs: int) -> None:
        waiting = iter(self._sessions)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(jobs, len(self._sessions))):
                    group.create_task(self._work(waiting))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        for source in self._survey.sources:
            self._result.changed += sorted(self._changes[source], key=lambda change: change.line)
            self._result.problems += self._problems[source]

    async def _work(self, waiting: Iterator[list[Source]]) -> None:
        for sources in waiting:
            async with AsyncExitStack() as stack:
                setting = await self._set_up(stack)
                folder = setting.transcripts
                streams = [stack.enter_context(closing(self._items(source, folder))) for source in sources]
                # A subagent's points fall between its parent's, as they did then.
                for number, (_, source, item) in enumerate(heapq.merge(*streams, key=lambda item: item[0])):
                    if isinstance(item, TranscriptLines):
                        folder.append(item)
                    elif item:
                        await self._judge(item, source, setting)
                    if number % _ITEMS_BETWEEN_PAUSES == 0:
                        await asyncio.sleep(0)  # The other jobs' hooks and Ctrl-C get their turn.
                # These runs come last, so that no point meets the state that they leave.
                for long in setting.long_commands:
                    await self._narrow(long)

    async def _set_up(self, stack: AsyncExitStack) -> _SessionSetting:
        new = await self._side(self._new, stack)
        old = await self._side(self._old, stack) if self._old else None
        temporary = Path(stack.enter_context(TemporaryDirectory(prefix="turnflow-backtest-")))
        copy = str(new.workspace.cwd) if new.workspace.root else None
        return _SessionSetting(new, old, TranscriptFolder(self._host, temporary, copy))

    async def _side(self, version: Version, stack: AsyncExitStack) -> _Side:
        workspace = stack.enter_context(version.venue.lend())
        if self._setup and version.tallies:
            await workspace.set_up(self._setup)
        runner = HookRunner(workspace.prepared(version.hooks), workspace.cwd, workspace.env)
        stack.push_async_callback(runner.aclose)
        await runner.start_servers(version.handlers)
        return _Side(version, workspace, runner)

    def _items(self, source: Source, folder: TranscriptFolder) -> Generator[_Item, None, None]:
        yield source.began, source, None  # A file is opened only when its time has come.
        problems, file = self._problems[source], source.name
        try:
            with open_session(source.path, detail=True) as session, closing(raw_lines(source.path)) as lines:
                is_own = session.kind.transcript_of == self._host.name
                yield from self._items_of(
                    session, source, OwnTranscript(folder, lines) if is_own else Transcripts(folder)
                )
            problems += (f"{file}:{problem.line}: {problem.message}" for problem in session.problems)
            if unlisted := session.problem_count - len(session.problems):
                problems.append(f"{file}: {unlisted} more lines have problems")
        except TurnflowError as error:  # It has changed since the survey.
            problems.append(path_text(str(error)))
        self._reach(source, source.lines)

    def _items_of(
        self, session: SessionFile, source: Source, transcripts: Transcripts | OwnTranscript
    ) -> Iterator[_Item]:
        time, is_copy = source.began, dict[str | None, bool]()
        for item in points_in(session, self._survey.family, self._host):
            if isinstance(item, SeenPoint):
                if not (is_copy.get(item.record.event.agent) or was_unseen(item)):
                    if isinstance(transcripts, OwnTranscript):
                        yield time, source, transcripts.lines_before(item)
                    yield time, source, item
                continue
            time, event = item.time or time, item.event
            if isinstance(event, e.TurnStarted):
                is_copy[event.agent] = (
                    event.inherited or turn_key(transcripts.opening, item, event) in source.copies
                )
            self._reach(source, item.line)
            if lines := transcripts.lines(item):
                yield time, source, lines

    async def _judge(self, seen: SeenPoint, source: Source, setting: _SessionSetting) -> None:
        result, point = self._result, seen.point
        event, lacks = self._host.event_at[point.moment], seen.lacks
        cut_short = any(run.verdict is None and run.due.mode != "async" for run in seen.runs)
        if source.holds_inputs and cut_short and not setting.old:
            lacks = "the hooks that ran there were cut short"
        if event not in result.events:
            if not setting.old and past_outcome(seen, self._host).word not in (
                passed(point.moment).word,
                UNKNOWN,
            ):
                result.unjudged[event] += 1
        elif lacks:
            result.gaps[event, lacks] += 1
        else:
            result.points[event] += 1
            stdin = cache(partial(setting.transcripts.stdin_at, point))
            old_runs = await self._run_all(setting.old, point, stdin) if setting.old else None
            runs = await self._run_all(setting.new, point, stdin)
            if change := compare(self._host, source.name, seen, runs, old_runs):
                self._changes[source].append(change)
                self._note_if_long(self._changes[source], setting, point, stdin)
            has_hooks = any(handler.event == event for handler in self._new.handlers)
            block = objected(self._host, point.moment, None).word
            if has_hooks and not setting.old and past_outcome(seen, self._host).word == block:
                result.blocks.note_recorded_block(event, is_repeated=change is None)

    async def _run_all(self, side: _Side, point: HookPoint, stdin: _Stdin) -> list[RunVerdict]:
        """Together, as in the host. Async hooks are awaited too, so that their failures show."""
        event, order = self._host.event_at[point.moment], count()
        declared = [handler for handler in side.version.handlers if handler.event == event]
        handlers = [hook for hook in self._host.selected(declared, point) if isinstance(hook, Handler)]
        relocation = Relocation(self._host, side.workspace, point.opening.cwd)

        async def run(handler: Handler) -> RunVerdict:
            ended = await side.runner.run(handler, relocation.stdin(handler, stdin()))
            verdict = self._host.verdict_of(handler, ended)
            side.version.tallies[handler.id].add(verdict, ended.duration_ms)
            return RunVerdict(handler.id, relocation.verdict(verdict), next(order), handler.is_async)

        if len(handlers) < 2:
            return [await run(handler) for handler in handlers]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run(handler)) for handler in handlers]
        return [task.result() for task in tasks]

    def _note_if_long(
        self, changes: list[Change], setting: _SessionSetting, point: HookPoint, stdin: _Stdin
    ) -> None:
        """Only in a scratch copy is a hook given commands that no session holds."""
        change, noted = changes[-1], setting.long_commands
        side = setting.new if change.is_by_new_hook else setting.old
        tally = side.version.tallies.get(change.hook or "") if side and side.workspace.root else None
        if not (side and tally and change.reason and point.moment in CALL_GUARDS) or change.fault:
            return
        alike = sum(each.changes[each.index].reason == change.reason for each in noted)
        if (
            is_long_command(self._host, point)
            and alike < _NARROWED_ALIKE
            and len(noted) < _NARROWED_IN_A_SESSION
        ):
            sent = Relocation(self._host, side.workspace, point.opening.cwd).stdin(tally.handler, stdin())
            noted.append(_LongCommand(changes, len(changes) - 1, side, tally.handler, sent))

    async def _narrow(self, long: _LongCommand) -> None:
        change, tool_input, restored = (
            long.changes[long.index],
            long.stdin["tool_input"],
            long.side.workspace.restored,
        )
        command, said = tool_input["command"], change.reason or ""

        async def objects(part: str) -> bool:
            ended = await long.side.runner.run(
                long.handler, {**long.stdin, "tool_input": {**tool_input, "command": part}}
            )
            reason = self._host.verdict_of(long.handler, ended).reason
            # A piece of a command may be refused for another reason, such as its unclosed quote.
            return bool(reason) and restored(reason or "").partition(restored(part))[0][:_SAME_REASON] in said

        if span := await objectionable_part(command, objects):
            long.changes[long.index] = evolve(change, part=restored(marked(command, span))[:MAX_TEXT])

    def _reach(self, source: Source, line: int) -> None:
        gained = min(line, source.lines) - self._reached[source]
        if self._progress and gained > 0:
            self._reached[source] += gained
            self._lines_done += gained
            self._progress(self._lines_done, self._lines)
