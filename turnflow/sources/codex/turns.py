"""How a rollout's turns start, take input and end."""

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Block, StartedBy
from turnflow.sources.codex.calls import Calls
from turnflow.sources.codex.messages import Message, is_v2_task
from turnflow.sources.codex.steps import Steps
from turnflow.sources.codex.threads import Thread
from turnflow.sources.narrator import Narrator, Place, SeenTurn
from turnflow.sources.recent import Recent
from turnflow.sources.rows import Row, mapping, string


class Turns:
    """One thread's."""

    def __init__(self, narrator: Narrator, thread: Thread, calls: Calls, seen: Recent) -> None:
        self.thread = thread
        self.steps = Steps(narrator, inherits_totals=thread.inherits_totals)
        self.marked = False
        """The file marks its turns, as 0.104 and later do. Before that, each prompt starts one."""
        self.objective: str | None = None
        self.error: str | None = None
        self.planned = False
        self._narrator = narrator
        self._calls = calls
        self._seen = seen
        self._id: str | None = None
        self._attributed = False
        self._attributes = False
        """Any turn so far was attributed."""

    def start(self, event: Row) -> None:
        turn_id = string(event.get("turn_id")) or self.thread.derive_turn_id("")
        if self._narrator.turn and turn_id == self._id:
            return
        self.leave()
        self.marked = True
        attribution = mapping(event.get("turn_attribution"))
        self._open(turn_id, stated=True)
        self._attributed = bool(attribution)
        self._attributes |= self._attributed
        if attribution.get("turn_trigger") == "goal":
            self.started_by("goal")

    def current(self) -> SeenTurn:
        """The open turn, even if its start is not in the file."""
        if self._narrator.turn:
            return self._narrator.turn
        turn = self._open(self.thread.derive_turn_id(""), stated=False)
        self._narrator.gap("missing_start")
        return turn

    def started_by(self, origin: StartedBy) -> None:
        self._narrator.amend(
            e.TurnStarted, started_by=origin, objective=self.objective if origin == "goal" else None
        )

    def _open(self, turn_id: str, *, stated: bool, at: Place | None = None) -> SeenTurn:
        narrator, thread = self._narrator, self.thread
        if not narrator.in_session:
            narrator.open_session(thread.opening, inferred=True)
        copied = thread.copied(turn_id, narrator.row.get("ordinal"))
        if stated and not copied:
            thread.ancestor = None
        self._id = turn_id if stated else None
        self.error, self.planned, self._attributed = None, False, False
        start = e.TurnStarted(
            turn_id=turn_id,
            started_by="parent" if thread.is_subagent and not copied else "user",
            inherited=self._seen.repeats(turn_id) or copied,
        )
        return narrator.start_turn(start, not stated, at)

    # Input

    def prompt(self, text: str, *, inferred: bool = False, at: Place | None = None) -> None:
        self.steps.cut_off()
        if not self.marked:
            self.leave(at)
            self._open(self.thread.derive_turn_id(text), stated=False, at=at)
        self.current()
        self._narrator.accept_prompt(text, inferred, at)
        if self.marked:
            self._narrator.settle()

    def mail(self, sender: str, text: str, at: Place, *, is_notice: bool = False) -> None:
        narrator, turn = self._narrator, self._narrator.turn
        if turn is None:
            return
        is_first = not turn.steps and not turn.prompted
        if is_first and is_v2_task(text):
            narrator.accept_prompt(text, at=at)
            return
        narrator.finish_step()
        # A v1 notice that comes with tool results repeats what `wait_agent` returned.
        if not (is_notice and turn.last_calls):
            narrator.add_cause("subagent", at[0], text)
        narrator.emit(e.MailDelivered(sender=sender or None, text=text), at=at)

    def take_injected(self, message: Message) -> None:
        """A message in the user's role that no input event has claimed."""
        narrator, turn = self._narrator, self._narrator.turn
        if turn is None:
            return
        if blocks := message.blocks:
            narrator.block_stop(blocks, message.place)
        elif message.is_goal:
            self._pursue_goal(turn, message)
        elif (sender := message.notifier) is not None:
            self.mail(sender, message.text, message.place, is_notice=True)
        elif message.text.startswith("<user_shell_command>") and not turn.steps and not turn.prompted:
            self.started_by("command")

    def take_developer(self, message: Message) -> None:
        narrator, turn = self._narrator, self._narrator.turn
        if turn is None:
            return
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
            narrator.block_stop([Block(hook=None, reason=message.text)], message.place, inferred=True)
            return
        # The versions that label it write a tool hook's context before the call's output.
        follows_outputs = follows_step and stated and not turn.open_calls and not self._calls.scripts_run
        if follows_answer or follows_outputs:
            inferred = not (stated and follows_answer)
            narrator.add_cause("async_hook", narrator.line, message.text, inferred=inferred)
        call = next(iter(turn.open_calls), None)
        narrator.emit(e.ContextAdded(call=call, text=message.text), inferred=not stated)

    def _pursue_goal(self, turn: SeenTurn, message: Message) -> None:
        self.objective = message.objective or self.objective
        if turn.steps:
            self._narrator.add_cause("goal", message.place[0], self.objective)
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
            self._end(e.TurnCompleted())
        else:
            self._end(self._silent_ending(turn), inferred=True)

    def _silent_ending(self, turn: SeenTurn) -> e.TurnEnded:
        """Of a turn that ended with neither an answer nor an error."""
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
            self._narrator.emit(e.PromptRejected(), inferred=True)
        return e.TurnCompleted(reason="prompt_rejected")

    def abort(self, event: Row) -> None:
        if self._ending(event):
            self._end(e.TurnInterrupted())

    def leave(self, at: Place | None = None) -> None:
        """Something else begins, or the file ends, and the open turn has no end on record."""
        turn = self._narrator.turn
        if turn is None:
            return
        self.steps.cut_off()
        ending: e.TurnEnded = e.TurnAbandoned()
        if self.error:
            ending = e.TurnFailed(error=self.error)
        elif not self.marked and turn.steps and not turn.last_calls and self.steps.answered:
            ending = e.TurnCompleted()
        self._end(ending, inferred=True, at=at)

    def _ending(self, event: Row) -> SeenTurn | None:
        """Readies the open turn for its end. None if the event is a late one of an earlier turn."""
        turn = self._narrator.turn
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
        self._narrator.end_turn(ending, inferred, at)
