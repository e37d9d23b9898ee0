"""Plays a recording under its recorded answers and, in step with that, under new hooks."""

import uuid
from collections.abc import Sequence
from contextlib import AsyncExitStack
from itertools import takewhile
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow import places
from turnflow.analysis.backtest.relocation import Relocation
from turnflow.analysis.rerun import comparison
from turnflow.analysis.rerun.feeder import HookedFeeder, HookResult
from turnflow.analysis.rerun.outcome import Departure, FailedHook, Rerun, ShortTurn
from turnflow.analysis.rerun.recording import RecordedScenario
from turnflow.analysis.rerun.restoring import TurnRestorer
from turnflow.analysis.rerun.stand_ins import StandIns
from turnflow.config.hookset import HookSet
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import State
from turnflow.lifecycle.step import RULES_VERSION, Batch, step
from turnflow.lifecycle.work import RunHook
from turnflow.log.line import FORMAT_VERSION
from turnflow.log.writer import LogWriter
from turnflow.runtime.driver import Subscriber
from turnflow.runtime.limits import loggable
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.scratch import Workspace
from turnflow.runtime.views import Views, new_log_path, spill, spill_folder
from turnflow.sources.recorded import RecordedTurn, Stretch


class Rerunner:
    def __init__(
        self,
        recording: RecordedScenario,
        hooks: HookSet | None = None,
        workspace: Workspace | None = None,
        *,
        log: Path | None = None,
        state_folder: Path | None = None,
        on_record: Subscriber | None = None,
    ) -> None:
        """Without `hooks` and their `workspace`, it plays the recorded answers and starts no process."""
        self._recording, self._host = recording, HOSTS[recording.host]
        self._turns = list(TurnRestorer(recording).turns())
        self._id, self._folder = str(uuid.uuid4()), state_folder or places.state_folder()
        self._workspace = workspace or Workspace(cwd=Path(recording.recorded.cwd))
        self._hooks = hooks and self._workspace.prepared(hooks)
        self._cwd = recording.recorded.cwd or str(self._workspace.cwd)
        self._relocation = Relocation(self._host, self._workspace, self._cwd)
        self._on_record = on_record
        self._transcripts = self._folder / "transcripts" if hooks else None
        self.result = Rerun(
            log or new_log_path(self._folder, self._id),
            hooks or HookSet(host=recording.host),
            as_recorded=hooks is None,
            missing=recording.missing,
        )
        self._views = Views(self._transcripts, self.result.log)

    async def play(self) -> Rerun:
        async with AsyncExitStack() as resources:
            self._log = LogWriter.create(self.result.log, durable=False)
            resources.callback(self._log.close)
            recorded = StandIns(self._host, self._turns)
            self._old = self._new = HookedFeeder(
                self._opening(recorded), recorded, step if self._hooks else self._take
            )
            if self._hooks:
                self._runner = HookRunner(self._hooks, self._workspace.cwd, self._workspace.env)
                resources.push_async_callback(self._runner.aclose)
                await self._runner.start_servers(self._hooks.handlers)
                goals = StandIns(self._host, self._turns, only_goals=True)
                self._new = HookedFeeder(self._opening(goals, self._hooks), goals, self._take, self._run_hook)
            self._take(
                self._new.state, e.LogStarted(format=FORMAT_VERSION, rules=RULES_VERSION, origin="scenario")
            )
            await self._play_turns()
            self.result.step_starts[self._new.state.seq + 1] = None
            await self._new.close()
        return self.result

    async def _play_turns(self) -> None:
        result = self.result
        for index, turn in enumerate(self._turns):
            result.step_starts[self._new.state.seq + 1] = index + 1
            result.turns, result.turns_left = index + 1, len(self._turns) - index - 1
            if self._new is not self._old and self._differs_in_waking(index):
                return
            await self._play_turn(turn)
            if result.departure:
                return
        if self._new.wakings:
            self._depart(self._turns[-1], self._turns[-1].stretches[-1], kind="woken", **self._waker())

    def _differs_in_waking(self, index: int) -> bool:
        """A turn that a hook started needs one of the new hooks to start it."""
        result, turn = self.result, self._turns[index]
        was_woken = _was_woken(turn)
        if was_woken:
            event = self._host.event_at[Moment.BEFORE_STOP]
            result.blocks.note_recorded_block(event, is_repeated=bool(self._new.wakings))
        if was_woken and not self._new.wakings:
            chain = list(takewhile(_was_woken, self._turns[index:]))
            spared = [stretch for each in chain for stretch in _unasked_after(each.stretches[0])]
            self._depart(turn, turn.stretches[0], spared, kind="not_started")
            result.turns_left -= len(chain) - 1
        elif self._new.wakings and not was_woken:
            before = self._turns[index - 1]
            self._depart(before, before.stretches[-1], kind="woken", **self._waker())
            result.turns_left += 1
        return result.departure is not None

    async def _play_turn(self, turn: RecordedTurn) -> None:
        feeders = list(dict.fromkeys((self._old, self._new)))
        for stretch in turn.stretches:
            if stretch.reply and not self._old.ruled.request:
                self._cut_short(turn, turn.stretches[stretch.number - 1])
                break
            for feeder in feeders:
                await self._play_stretch(feeder, turn, stretch)
            if len(feeders) > 1 and self._compare(turn, stretch):
                return
        else:
            assert turn.ending
            for feeder in (each for each in feeders if each.ruled.ending is None):
                feeder.end(turn.ending)
                await feeder.run_hooks()
            if self._old.ruled.ending is None:
                self._cut_short(turn, turn.stretches[-1])
        for feeder in (each for each in feeders if each.state.busy):
            await feeder.close()

    async def _play_stretch(self, feeder: HookedFeeder, turn: RecordedTurn, stretch: Stretch) -> None:
        if request := stretch.reply and feeder.ruled.request:
            feeder.reply(stretch, request)
        elif feeder.wakings:
            feeder.wake(stretch)
        else:
            if (
                any(answer.moment is Moment.SESSION_START for answer in stretch.answers)
                and not stretch.compactions
            ):
                await feeder.close()
            feeder.start(turn, stretch)
        await feeder.run_hooks()

    def _compare(self, turn: RecordedTurn, stretch: Stretch) -> bool:
        """Returns whether the session departs here."""
        result, old, new = self.result, self._old, self._new
        repeated = comparison.objections(new)
        for objection in comparison.objections(old):
            result.blocks.note_recorded_block(objection[0], is_repeated=objection in repeated)
        for run, fault in comparison.failures(new):
            fault = evolve(fault, subject=fault.subject and self._workspace.restored(fault.subject))
            first = FailedHook(
                event=run.event, hook=new.state.handlers[run.hook].label, line=stretch.line, fault=fault
            )
            result.failed_hooks.setdefault(run.hook, first).runs += 1
        if found := comparison.parting(stretch, old, new, self._relocation.as_recorded):
            spared = _unasked_after(stretch) if found["kind"] == "ends_earlier" else []
            self._depart(turn, stretch, spared, **found)
        elif result.reworded_line is None and comparison.words_for_the_model(
            old
        ) != comparison.words_for_the_model(new):
            result.reworded_line = stretch.line
        return bool(found)

    def _depart(
        self, turn: RecordedTurn, stretch: Stretch, spared: Sequence[Stretch] = (), **facts: Any
    ) -> None:
        if facts.get("reason"):
            facts["reason"] = self._workspace.restored(facts["reason"])
        self.result.departure = Departure(
            turn=turn.number,
            step=stretch.number,
            line=stretch.line,
            steps_left=sum(each.reply is not None for each in spared),
            tokens_left=comparison.tokens_of(spared),
            **facts,
        )

    def _cut_short(self, turn: RecordedTurn, stretch: Stretch) -> None:
        self.result.short_turns.append(ShortTurn(turn=turn.number, step=stretch.number, line=stretch.line))

    def _waker(self) -> dict[str, Any]:
        state, ended = self._new.state, self._new.wakings[0]
        handler = state.handlers[state.runs[ended.run].due.hook]
        return {"hook": handler.label, "reason": self._host.verdict_of(handler, ended).wake_text}

    def _opening(self, stand_ins: StandIns, hooks: HookSet | None = None) -> e.SessionOpened:
        """The recording says when history is compacted and when a request fails for good."""
        origin = self._recording.recorded
        settings = evolve(
            self._host.default_settings,
            auto_compact_token_limit=None,
            max_retries=0,
            max_stop_continuations=origin.max_stop_continuations,
            host_stop_cap=origin.host_stop_cap,
        )
        return e.SessionOpened(
            session_id=self._id,
            host=self._host.name,
            cwd=self._cwd,
            model=origin.model,
            settings=settings,
            handlers=(*(hooks.handlers if hooks else ()), *stand_ins.handlers.values()),
            withheld=hooks.withheld if hooks else (),
            transcript_folder=str(self._transcripts) if self._transcripts else None,
            spill_folder=str(spill_folder(self._folder)),
        )

    def _take(self, state: State, input: e.Input) -> Batch:
        batch = step(state, loggable(state, input))
        for record in self._log.append(batch.events, None):
            self._views.apply(record)
            if isinstance(record.event, e.OutputSpilled):
                spill(record.event)
            self.result.records.append(record)
            if self._on_record:
                self._on_record(record)
        return batch

    async def _run_hook(self, work: RunHook) -> HookResult:
        self._views.write_transcripts([None])
        stdin = self._relocation.stdin(work.handler, work.stdin | {"cwd": str(self._workspace.cwd)})
        return await self._runner.run(work.handler, stdin, run=work.run)


def _unasked_after(stretch: Stretch) -> list[Stretch]:
    """The later steps of its turn, as far as the user's next input, whose work would be done anyway."""
    later: list[Stretch] = []
    while stretch.following and not (
        stretch.reply and any(each.kind == "user_input" for each in stretch.arrivals)
    ):
        later.append(stretch := stretch.following)
    return later


def _was_woken(turn: RecordedTurn) -> bool:
    return turn.start.started_by == "hook" and all(
        each.kind != "user_input" for each in turn.stretches[0].arrivals
    )
