"""Turns a file's points into those of the host that is to judge them, which may be another than wrote it."""

import re
from collections.abc import Iterable, Iterator

from attrs import evolve

from turnflow.hooks.moments import CALL_GUARDS, Moment
from turnflow.hosts import CLAUDE, CODEX, HOSTS
from turnflow.hosts.claude.rules.subagents import DEFAULT_TYPE
from turnflow.hosts.codex.tools import patch_in_shell
from turnflow.hosts.equivalents import equivalent_calls
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.points import HookPoint, result_moment
from turnflow.lifecycle.state import EndedCall
from turnflow.lifecycle.values import Call
from turnflow.sources.claude.transcript import slash_command, typed_prompt
from turnflow.sources.points.seen import SeenPoint
from turnflow.sources.session import SessionFile

_TURNED_AWAY = re.compile("<tool_use_error>(?!File does not exist)")
"""Older versions turned a missing file away too. Today its call runs, and fails."""
_LINE_NUMBER = re.compile(r"^ *\d+[\t→]", re.MULTILINE)
_EXIT_CODE = re.compile(r"\AExit code \d+\n?")
_MAX_BATCH = 1000


class Translator:
    def __init__(self, session: SessionFile, host: Host) -> None:
        self._session = session
        self._host = host
        self._writer = HOSTS[session.kind.host or "codex"]
        self._batches: dict[str | None, list[SeenPoint]] = {}
        """By agent, the points before the calls of its latest reply."""
        self._endings: dict[str | None, dict[str, tuple[e.ToolReturned | None, Record | None]]] = {}

    def all(self, items: Iterable[SeenPoint | Record]) -> Iterator[SeenPoint | Record]:
        for item in items:
            if isinstance(item, SeenPoint):
                yield from (seen for seen in self._points(item) if seen.point.moment in self._host.event_at)
                continue
            if isinstance(item.event, e.SessionOpened):
                self._writer = HOSTS[self._session.kind.host or item.event.host]
            if Moment.AFTER_BATCH in self._host.event_at and not self._is_exact:
                yield from self._follow_batch(item)
            yield self._record(item)

    @property
    def _is_exact(self) -> bool:
        """Whether the host's own rules reported these points."""
        return self._session.holds_inputs and self._writer is self._host

    def _record(self, record: Record) -> Record:
        """A transcript that is written from the records shows one call in place of each."""
        event = record.event
        if self._writer is self._host:
            return record
        if isinstance(event, e.ToolReturned):
            return evolve(record, event=evolve(event, response=None))
        if isinstance(event, e.ToolCalled) and event.args is not None:
            for name, args in equivalent_calls(self._host.name, event.name, event.args):
                return evolve(record, event=evolve(event, name=name, args=args))
        return record

    def _points(self, seen: SeenPoint) -> Iterator[SeenPoint]:
        point = seen.point
        if self._is_exact or self._writer is self._host is CODEX:
            yield seen
            return
        if self._writer is not self._host:
            seen = evolve(seen, recorded=point)
        if self._host is CLAUDE:
            if self._is_unseen_by_claude(seen):
                return
            seen = evolve(seen, point=self._as_claudes(point))
        elif point.prompt and slash_command(point.prompt) is not None:
            seen = evolve(seen, lacks="Codex does not have Claude Code's slash commands")
        for each in self._for_each_call(seen, point.call) if point.call else [seen]:
            if each.point.moment is Moment.BEFORE_TOOL and Moment.AFTER_BATCH in self._host.event_at:
                batch = self._batches.setdefault(each.record.event.agent, [])
                batch += [each] * (len(batch) < _MAX_BATCH)
            yield each

    def _is_unseen_by_claude(self, seen: SeenPoint) -> bool:
        """A subagent's task is no prompt there, and a call that fails the tool's own check fires no hook."""
        point, result = seen.point, seen.call.result if seen.call else None
        if point.call and patch_in_shell(point.call.name, point.call.args):
            return self._writer is CODEX
        if result and result.is_error and _TURNED_AWAY.match(result.output):
            return True
        return point.moment is Moment.PROMPT and point.agent is not None

    def _as_claudes(self, point: HookPoint) -> HookPoint:
        settings = point.opening.settings
        if self._writer is not CLAUDE:
            settings = CLAUDE.chosen_settings(settings, settings.approval_policy, None, None)
        return evolve(
            point,
            opening=evolve(point.opening, settings=settings),
            prompt=point.prompt and typed_prompt(point.prompt),
            prompt_id=point.turn_id or None,
            agent_type=DEFAULT_TYPE if point.agent_type == "default" else point.agent_type,
            ruling="needs_approval" if point.moment is Moment.APPROVAL else None,
        )

    def _for_each_call(self, seen: SeenPoint, call: Call) -> Iterator[SeenPoint]:
        """A patch of several files stands for several calls."""
        uses = [(call.name, call.args)]
        if self._writer is not self._host and call.args is not None:
            uses = equivalent_calls(self._host.name, call.name, call.args)
            if not uses:
                lacks = f"{self._host.title} has no tool like {call.name}"
                yield evolve(
                    seen, lacks=seen.lacks if seen.point.moment is Moment.APPROVAL and seen.lacks else lacks
                )
        for name, args in uses:
            if seen.lacks or self._writer is self._host or self._host.tools.is_well_formed(name, args):
                point = evolve(seen.point, call=evolve(call, name=name, args=args), fed_command=None)
                if point.call and point.result and point.moment not in CALL_GUARDS:
                    point.result = self._result(point.call, point.result, point.cwd)
                    point.moment = result_moment(point.result)
                yield evolve(seen, point=point)

    def _result(self, call: Call, result: e.ToolReturned, cwd: str) -> e.ToolReturned:
        """In the shape that the host's tool returns, and a failure if the host takes it for one."""
        tools, output = (
            self._host.tools,
            _EXIT_CODE.sub("", result.output) if result.is_error else result.output,
        )
        if self._host is CODEX:
            return evolve(
                result, output=output, response=None, is_error=result.is_error and not result.exit_code
            )
        if self._writer is self._host and (result.response is not None or result.is_error):
            return result
        if not tools.is_well_formed(call.name, call.args):
            return evolve(result, response=None)
        output = _LINE_NUMBER.sub("", output) if call.name == "Read" else output
        return tools.made_up(call, output, result.exit_code or int(result.is_error), cwd)

    def _follow_batch(self, record: Record) -> Iterator[SeenPoint]:
        """A batch is over when the model is asked again."""
        event = record.event
        endings = self._endings.setdefault(event.agent, {})
        if isinstance(event, e.ToolReturned):
            endings[event.call] = event, None
        elif isinstance(event, e.ToolEnded):
            endings[event.call] = endings.get(event.call, (None, None))[0], record
        elif isinstance(event, e.TurnContinued | e.TurnEnded):
            batch = self._batches.pop(event.agent, [])
            del self._endings[event.agent]
            if not batch or isinstance(event, e.TurnEnded):
                return
            ended, last = [], batch[0].record
            for seen in batch:
                call = seen.point.call
                result, end = endings.get(call.id if call else "", (None, None))
                if call and end and isinstance(end.event, e.ToolEnded):
                    ended.append(
                        EndedCall(call, result and self._result(call, result, seen.point.cwd), end.event)
                    )
                    last = max(last, end, key=lambda each: each.line)
            lacks = next((seen.lacks for seen in batch if seen.lacks), None)
            point = evolve(batch[0].point, moment=Moment.AFTER_BATCH, call=None, batch=tuple(ended))
            yield SeenPoint(point, last, lacks, lines_seen=last.line)
