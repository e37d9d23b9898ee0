"""Runs the new hooks at each point: in order within a session, and sessions side by side."""

import asyncio
import heapq
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AsyncExitStack, closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attrs import evolve

from turnflow.analysis.backtest.compare import compare
from turnflow.analysis.backtest.logged import LogRebuilder
from turnflow.analysis.backtest.observed import ObservedRebuilder
from turnflow.analysis.backtest.outcome import UNKNOWN, Run, passed
from turnflow.analysis.backtest.points import Point, Rebuilder
from turnflow.analysis.backtest.relocation import Relocation
from turnflow.analysis.backtest.result import Backtest, Change
from turnflow.analysis.backtest.survey import Source, Survey
from turnflow.analysis.backtest.transcripts import Folder, Lines, Transcripts
from turnflow.config.hookset import HookSet
from turnflow.errors import TurnflowError
from turnflow.hooks.handler import Handler
from turnflow.hooks.matcher import matches
from turnflow.lifecycle.events import HookDue
from turnflow.lifecycle.machines import DECIDED
from turnflow.lifecycle.rules.dispatch import completion
from turnflow.lifecycle.state import OpenRun, State
from turnflow.places import path_text
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.scratch import Venue
from turnflow.sources import open_session

Progress = Callable[[float, float], object]
_Item = tuple[str, Source, Point | Lines | None]

_ITEMS_BETWEEN_PAUSES = 64


class Judge:
    def __init__(
        self, hooks: HookSet, survey: Survey, result: Backtest, venue: Venue, progress: Progress | None
    ) -> None:
        self._survey = survey
        self._result = result
        self._hooks = hooks
        self._venue = venue
        self._handlers = [tally.handler for tally in result.hooks.values()]
        self._state = State(handlers={handler.id: handler for handler in self._handlers})
        self._sessions = survey.sessions()
        self._changes: dict[Source, list[Change]] = {source: [] for source in survey.sources}
        self._problems: dict[Source, list[str]] = {source: [] for source in survey.sources}
        self._progress = progress
        self._reached = {source: 0 for session in self._sessions for source in session}
        self._lines_done, self._lines = 0, sum(source.lines for source in self._reached)

    def run(self, jobs: int) -> None:
        """In a thread of its own, as a notebook has a loop running. No hook outlives the call."""
        loop = asyncio.new_event_loop()
        task = loop.create_task(self._judge_all(jobs))
        with closing(loop), ThreadPoolExecutor(1) as pool:
            try:
                judging = pool.submit(loop.run_until_complete, task)
                # A signal that the other thread receives is acted on only when this one wakes.
                while not wait([judging], timeout=0.1).done:
                    pass
                judging.result()
            finally:
                loop.call_soon_threadsafe(task.cancel)

    async def _judge_all(self, jobs: int) -> None:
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
                workspace = stack.enter_context(self._venue.lend())
                runner = HookRunner(workspace.prepared(self._hooks), workspace.cwd, workspace.env)
                stack.push_async_callback(runner.servers.close)
                await runner.start_servers(self._handlers)
                temporary = Path(stack.enter_context(TemporaryDirectory(prefix="turnflow-backtest-")))
                folder = Folder(temporary, str(workspace.cwd) if workspace.root else None)
                streams = [stack.enter_context(closing(self._items(source, folder))) for source in sources]
                # A subagent's points fall between its parent's, as they did then.
                for number, (_, source, item) in enumerate(heapq.merge(*streams, key=lambda item: item[0])):
                    if isinstance(item, Lines):
                        folder.append(item)
                    elif item and item.fired:
                        await self._judge(item, source, folder, runner, Relocation(workspace, item.cwd))
                    if item:
                        self._reach(source, item.line)
                    if number % _ITEMS_BETWEEN_PAUSES == 0:
                        await asyncio.sleep(0)  # for the other jobs' hooks, and for Ctrl-C

    def _items(self, source: Source, folder: Folder) -> Generator[_Item, None, None]:
        yield source.began, source, None  # so that a file is opened only when its time has come
        problems, file = self._problems[source], source.name
        try:
            with open_session(source.path, detail=True) as session:
                rebuilder: Rebuilder
                parts = source, Transcripts(folder), self._result.events
                if session.state.machines is DECIDED:
                    rebuilder = LogRebuilder(*parts)
                else:
                    rebuilder = ObservedRebuilder(*parts, session.state, self._survey)
                for item in rebuilder.rebuild(session):
                    yield item.time, source, item
            problems += (f"{file}:{problem.line}: {problem.message}" for problem in session.problems)
            if unlisted := session.problem_count - len(session.problems):
                problems.append(f"{file}: {unlisted} more lines have problems")
        except TurnflowError as error:  # it has changed since the survey
            problems.append(path_text(str(error)))
        self._reach(source, source.lines)

    async def _judge(
        self, point: Point, source: Source, folder: Folder, runner: HookRunner, relocation: Relocation
    ) -> None:
        result, event = self._result, point.event
        if event not in result.events:
            if point.before.word not in (passed(event).word, UNKNOWN):
                result.unjudged[event] += 1
        elif point.lacks:
            result.gaps[event, point.lacks] += 1
        else:
            result.points[event] += 1
            names, runs = point.names, []
            if handlers := [h for h in self._handlers if h.event == event and matches(h.matcher, names)]:
                folder.write()
                runs = await self._run_all(runner, handlers, relocation.stdin(point.stdin))
                runs = [evolve(run, verdict=relocation.verdict(run.verdict)) for run in runs]
            if change := compare(source.name, point, runs):
                self._changes[source].append(change)

    async def _run_all(self, runner: HookRunner, handlers: list[Handler], stdin: dict[str, Any]) -> list[Run]:
        """Together, as in Codex. Async hooks are awaited too, so that their failures show."""
        order = count()
        if len(handlers) == 1:
            return [await self._run(runner, handlers[0], stdin, order)]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._run(runner, handler, stdin, order)) for handler in handlers]
        return [task.result() for task in tasks]

    async def _run(
        self, runner: HookRunner, handler: Handler, stdin: dict[str, Any], order: Iterator[int]
    ) -> Run:
        ended = await runner.run(handler, stdin)
        due = HookDue(run=0, hook=handler.id, event=handler.event)
        verdict = completion(self._state, OpenRun(due, result=ended)).verdict
        self._result.hooks[handler.id].add(verdict, ended.duration_ms)
        return Run(handler.id, verdict, next(order), handler.is_async)

    def _reach(self, source: Source, line: int) -> None:
        gained = min(line, source.lines) - self._reached[source]
        if self._progress and gained > 0:
            self._reached[source] += gained
            self._lines_done += gained
            self._progress(self._lines_done, self._lines)
