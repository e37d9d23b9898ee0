"""How a rollout's turns start, take input and end."""

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Block, StartedBy
from turnflow.sources.codex.calls import RolloutCalls
from turnflow.sources.codex.messages import SHELL_COMMAND, RoleMessage, is_from_automation, is_v2_task
from turnflow.sources.codex.steps import RolloutSteps
from turnflow.sources.codex.threads import RolloutThread
from turnflow.sources.emitter import EventEmitter, Place, SeenTurn
from turnflow.sources.recent import Recent
from turnflow.sources.rows import Row, mapping, string


class RolloutTurns:
    """The turns of one thread."""

    def __init__(
        self, emitter: EventEmitter, thread: RolloutThread, calls: RolloutCalls, seen: Recent
    ) -> None:
        self.thread = thread
        self.steps = RolloutSteps(emitter, inherits_totals=thread.inherits_totals)
        self.marked = False
        """The file marks its turns, as 0.104 and later do. Before that, each prompt starts one."""
        self.objective: str | None = None
        self.error: str | None = None
        self.planned = False
        self._emitter = emitter
        self._calls = calls
        self._seen = seen
        self._id: str | None = None
        self._attributed = False
        self._attributes = False
        """Any turn so far was attributed."""
        self._is_interrupt_marked = False
        self._aborted_at: Place | None = None
        """In the oldest files, the items of a step come after the abort that ended it."""

    @property
    def has_begun(self) -> bool:
        """Whether the thread has had a turn."""
        return self.marked or self._emitter.turn is not None

    def start(self, event: Row) -> None:
        turn_id = string(event.get("turn_id")) or self.thread.derive_turn_id("")
        if self._emitter.turn and turn_id == self._id:
            return
        self.leave()
        self.marked = True
        attribution = mapping(event.get("turn_attribution"))
        self._open(turn_id, stated=True)
        self._attributed = bool(attribution)
        self._attributes |= self._attributed
        trigger = string(attribution.get("turn_trigger"))
        if trigger == "goal":
            self.started_by("goal")
        elif trigger.startswith("automation_") and not trigger.endswith("_run_now"):
            self.started_by("schedule")

    def current(self) -> SeenTurn:
        """The open turn, even if its start is not in the file."""
        if self._emitter.turn:
            return self._emitter.turn
        turn = self._open(self.thread.derive_turn_id(""), stated=False)
        self._emitter.gap("missing_start")
        return turn

    def started_by(self, origin: StartedBy) -> None:
        self._emitter.amend(
            e.TurnStarted, started_by=origin, objective=self.objective if origin == "goal" else None
        )

    def _open(self, turn_id: str, *, stated: bool, at: Place | None = None) -> SeenTurn:
        emitter, thread = self._emitter, self.thread
        if not emitter.in_session:
            emitter.open_session(thread.opening, inferred=True)
        copied = thread.copied(turn_id, emitter.row.get("ordinal"))
        if stated and not copied:
            thread.ancestor = None
        self._id = turn_id if stated else None
        self.error, self._aborted_at = None, None
        self.planned = self._attributed = self._is_interrupt_marked = False
        start = e.TurnStarted(
            turn_id=turn_id,
            started_by="parent" if thread.is_subagent and not copied else "user",
            inherited=self._seen.repeats(turn_id) or copied,
        )
        return emitter.start_turn(start, not stated, at)

    # Input

    def prompt(self, text: str, *, inferred: bool = False, at: Place | None = None) -> None:
        self.steps.cut_off()
        if not self.marked:
            self.leave(at)
            self._open(self.thread.derive_turn_id(text), stated=False, at=at)
        turn = self.current()
        if not (turn.steps or turn.prompted):
            if not self._attributed and is_from_automation(text):
                self.started_by("schedule")
            elif turn.started_by == "task_notification":
                self.started_by("user")  # The mail had only waited for this turn.
        self._emitter.accept_prompt(text, inferred, at)
        if self.marked:
            self._emitter.settle()

    def mail(self, sender: str, text: str, at: Place, *, is_notice: bool = False) -> None:
        emitter, turn = self._emitter, self._emitter.turn
        if turn is None:
            return
        is_first = not turn.steps and not turn.prompted
        if is_first and is_v2_task(text):
            emitter.accept_prompt(text, at=at)
            return
        if is_first and turn.started_by == "user":
            self.started_by("task_notification")
        emitter.finish_step()
        # A v1 notice that comes with tool results repeats what `wait_agent` returned.
        if not (is_notice and turn.last_calls):
            emitter.add_cause("subagent", at[0], text)
        emitter.emit(e.MailDelivered(sender=sender or None, text=text), at=at)

    def take_injected(self, message: RoleMessage) -> None:
        """A message in the user's role that no input event has claimed."""
        emitter, turn = self._emitter, self._emitter.turn
        if turn is None:
            return
        self._is_interrupt_marked |= message.marks_interrupt
        if blocks := message.blocks:
            emitter.block_stop(blocks, message.place)
        elif message.is_goal:
            self._pursue_goal(turn, message)
        elif (sender := message.notifier) is not None:
            self.mail(sender, message.text, message.place, is_notice=True)
        elif message.text.startswith(SHELL_COMMAND) and not turn.steps and not turn.prompted:
            self.started_by("command")

    def take_developer(self, message: RoleMessage) -> None:
        emitter, turn = self._emitter, self._emitter.turn
        if turn is None:
            return
        self._is_interrupt_marked |= message.marks_interrupt
        if message.is_goal:
            self._pursue_goal(turn, message)
            return
        stated = "hooks.additional_context" in message.labels
        if not stated and (message.is_injected or not (turn.prompted or turn.steps)):
            return
        # After a prompt or a compaction it is the context of their hooks, and causes nothing.
        follows_step = turn.steps and all(c.kind not in ("user_input", "compaction") for c in turn.causes)
        follows_answer = follows_step and not turn.last_calls
        if follows_answer and not stated and self.thread.has_untagged_stop_hooks:
            emitter.block_stop([Block(hook=None, reason=message.text)], message.place, inferred=True)
            return
        # The versions that label it write a tool hook's context before the call's output.
        follows_outputs = follows_step and stated and not turn.open_calls and not self._calls.scripts_run
        if follows_answer or follows_outputs:
            inferred = not (stated and follows_answer)
            emitter.add_cause("async_hook", emitter.line, message.text, inferred=inferred)
        call = next(iter(turn.open_calls), None)
        emitter.emit(e.ContextAdded(call=call, text=message.text), inferred=not stated)

    def _pursue_goal(self, turn: SeenTurn, message: RoleMessage) -> None:
        self.objective = message.objective or self.objective
        if turn.steps:
            self._emitter.add_cause("goal", message.place[0], self.objective)
        elif not turn.prompted:
            self.started_by("goal")

    # Endings

    def complete(self, event: Row) -> None:
        turn = self._ending(event)
        if turn is None:
            return
        if error := event.get("error"):
            self._end(e.TurnFailed(error=string(mapping(error).get("message") or error) or None))
        elif event.get("last_agent_message") or self.planned:
            if (step := self._emitter.step) and not step.has_calls:
                step.text = step.text or string(event.get("last_agent_message")) or None
            self._end(e.TurnCompleted())
        else:
            self._end(self._silent_ending(turn), inferred=True)

    def _silent_ending(self, turn: SeenTurn) -> e.TurnEnded:
        """How a turn ended that shows neither an answer nor an error."""
        if self.error:
            return e.TurnFailed(error=self.error)
        kinds = {cause.kind for cause in turn.causes} - {"subagent"}
        if turn.steps and not turn.last_calls and not kinds:
            return e.TurnCompleted()
        if turn.steps or turn.prompted or turn.started_by == "goal":
            # The model was due to be asked. If no request failed, a hook stood in the way.
            if not (self.thread.states_errors or self.steps.has_usage_records):
                return e.TurnFailed()
            if "compaction" in kinds or not (turn.steps or turn.prompted):
                return e.TurnCompleted(reason="start_stopped")
        elif turn.started_by == "command":
            return e.TurnCompleted(reason="compacted" if turn.compacted else "answered")
        if not turn.steps:
            if turn.started_by == "task_notification":
                self.started_by("user")  # The mail had only waited for the prompt that was refused.
            self._emitter.emit(e.PromptRejected(), inferred=True)
        return e.TurnCompleted(reason="prompt_rejected")

    def abort(self, event: Row) -> None:
        if not self._ending(event):
            return
        if not self.marked:
            self._aborted_at = self._emitter.place
        elif event.get("reason") == "budget_limited":
            self._end(e.TurnCompleted(reason="budget"))
        elif event.get("reason") == "replaced":
            self._end(e.TurnInterrupted(by="new_task"))
        else:
            is_users = self._is_interrupt_marked or not self.thread.marks_interrupts
            self._end(e.TurnInterrupted(by="user" if is_users else "unknown"))

    def leave(self, at: Place | None = None) -> None:
        """Something else begins, or the file ends, and the open turn has no end on record."""
        turn = self._emitter.turn
        if turn is None:
            return
        self.steps.cut_off()
        if self._aborted_at:
            self._end(e.TurnInterrupted(), at=self._aborted_at)
            return
        ending: e.TurnEnded = e.TurnAbandoned()
        if self.error:
            ending = e.TurnFailed(error=self.error)
        elif not self.marked and turn.steps and not turn.last_calls and self.steps.answered:
            ending = e.TurnCompleted()
        self._end(ending, inferred=True, at=at)

    def _ending(self, event: Row) -> SeenTurn | None:
        """Readies the open turn for its end. None if the event is a late one of an earlier turn."""
        turn = self._emitter.turn
        if turn is None or (self._id is not None and (event.get("turn_id") or self._id) != self._id):
            return None
        if not (event.get("last_agent_message") or self.planned):
            self.steps.cut_off()
        # From 0.177 every turn but a command's says what triggered it.
        if not (turn.prompted or turn.steps or self._attributed) and (turn.compacted or self._attributes):
            self.started_by("command")
        return turn

    def _end(self, ending: e.TurnEnded, *, inferred: bool = False, at: Place | None = None) -> None:
        self._calls.end_turn()
        self._emitter.end_turn(ending, inferred, at)
