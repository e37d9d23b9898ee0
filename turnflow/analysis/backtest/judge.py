"""Runs the new hooks at each point: in order within a session, and sessions side by side."""

import asyncio
import heapq
from collections.abc import Callable, Generator, Iterator
from contextlib import AsyncExitStack, closing
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attrs import evolve, frozen

from turnflow.analysis.backtest.compare import compare
from turnflow.analysis.backtest.outcome import UNKNOWN, RunVerdict, objected, passed
from turnflow.analysis.backtest.past import past_outcome, was_unseen
from turnflow.analysis.backtest.relocation import Relocation
from turnflow.analysis.backtest.result import Backtest, Change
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
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.places import path_text
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.scratch import Venue, Workspace
from turnflow.sources import SessionFile, open_session
from turnflow.sources.points import SeenPoint, points_in
from turnflow.sources.session import raw_lines

Progress = Callable[[float, float], object]
_Item = tuple[str, Source, SeenPoint | TranscriptLines | None]

_ITEMS_BETWEEN_PAUSES = 64


@frozen
class _SessionSetting:
    """What the hooks of one session share."""

    workspace: Workspace
    runner: HookRunner
    transcripts: TranscriptFolder


class Judge:
    def __init__(
        self,
        hooks: HookSet,
        survey: Survey,
        result: Backtest,
        venue: Venue,
        progress: Progress | None,
        setup: str | None,
    ) -> None:
        self._setup = setup
        self._survey = survey
        self._result = result
        self._hooks = hooks
        self._host = HOSTS[hooks.host]
        self._venue = venue
        self._handlers = [tally.handler for tally in result.hooks.values()]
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

    async def _set_up(self, stack: AsyncExitStack) -> _SessionSetting:
        workspace = stack.enter_context(self._venue.lend())
        if self._setup:
            await workspace.set_up(self._setup)
        runner = HookRunner(workspace.prepared(self._hooks), workspace.cwd, workspace.env)
        stack.push_async_callback(runner.aclose)
        await runner.start_servers(self._handlers)
        temporary = Path(stack.enter_context(TemporaryDirectory(prefix="turnflow-backtest-")))
        return _SessionSetting(
            workspace,
            runner,
            TranscriptFolder(self._host, temporary, str(workspace.cwd) if workspace.root else None),
        )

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
        if source.holds_inputs and any(run.verdict is None and run.due.mode != "async" for run in seen.runs):
            lacks = "the hooks that ran there were cut short"
        if event not in result.events:
            if past_outcome(seen, self._host).word not in (passed(point.moment).word, UNKNOWN):
                result.unjudged[event] += 1
        elif lacks:
            result.gaps[event, lacks] += 1
        else:
            result.points[event] += 1
            runs, declared = [], [handler for handler in self._handlers if handler.event == event]
            if handlers := [
                hook for hook in self._host.selected(declared, point) if isinstance(hook, Handler)
            ]:
                relocation = Relocation(self._host, setting.workspace, point.opening.cwd)
                stdin = setting.transcripts.stdin_at(point)
                runs = await self._run_all(setting.runner, handlers, partial(relocation.stdin, stdin=stdin))
                runs = [evolve(run, verdict=relocation.verdict(run.verdict)) for run in runs]
            if change := compare(self._host, source.name, seen, runs):
                self._changes[source].append(change)
            block = objected(self._host, point.moment, None).word
            if declared and past_outcome(seen, self._host).word == block:
                result.blocks.note_recorded_block(event, is_repeated=change is None)

    async def _run_all(
        self, runner: HookRunner, handlers: list[Handler], stdin_for: Callable[[Handler], dict[str, Any]]
    ) -> list[RunVerdict]:
        """Together, as in the host. Async hooks are awaited too, so that their failures show."""
        order = count()

        async def run(handler: Handler) -> RunVerdict:
            ended = await runner.run(handler, stdin_for(handler))
            verdict = self._host.verdict_of(handler, ended)
            self._result.hooks[handler.id].add(verdict, ended.duration_ms)
            return RunVerdict(handler.id, verdict, next(order), handler.is_async)

        if len(handlers) == 1:
            return [await run(handlers[0])]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run(handler)) for handler in handlers]
        return [task.result() for task in tasks]

    def _reach(self, source: Source, line: int) -> None:
        gained = min(line, source.lines) - self._reached[source]
        if self._progress and gained > 0:
            self._reached[source] += gained
            self._lines_done += gained
            self._progress(self._lines_done, self._lines)
