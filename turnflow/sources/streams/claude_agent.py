"""One agent of Claude Code's stream. The transcript's reader keeps the account of its turns."""

from collections import Counter

from turnflow.lifecycle.values import StartedBy
from turnflow.sources.claude.calls import INTERRUPTED
from turnflow.sources.claude.transcript import TranscriptReader
from turnflow.sources.problems import Problems
from turnflow.sources.rows import Row, mapping, objects, required, text_of
from turnflow.sources.streams.claude_rows import transcript_row


class StreamAgent(TranscriptReader):
    def __init__(self, problems: Problems, unknown_types: Counter[str], facts: Row) -> None:
        super().__init__(problems, unknown_types, keeps_whole_texts=True)
        self.facts = facts
        """What a transcript repeats on every row, and a stream says once."""
        self._partial: Row = {}
        self._follows_boundary = False

    def take_streamed(self, row: Row) -> None:
        row = transcript_row(row)
        if row["type"] == "stream_event":
            self._take_partial(row, required(row, "event", dict))
        elif row["type"] == "user":
            self._take_user(row, required(row, "message", dict).get("content"))
        else:
            self._follows_boundary = row.get("subtype") == "compact_boundary"
            self._pass_on(row)

    def attach(self, attachment: Row | None, row: Row) -> None:
        if attachment:
            time = transcript_row(row).get("timestamp")
            self._pass_on({"type": "attachment", "attachment": attachment, "timestamp": time})

    def start_turn(self, row: Row, started_by: StartedBy) -> None:
        """The stream has no row for the prompt, unless it was asked to replay them."""
        self.emitter.row = transcript_row(row) | self.facts
        self._turns.start(self.emitter.row, started_by)

    def end_turn(self, row: Row) -> None:
        self.emitter.row = transcript_row(row)
        self._turns.end(stated=True)

    def _pass_on(self, row: Row) -> None:
        self.emitter.row = row | self.facts
        self.take(self.emitter.row)

    def _take_user(self, row: Row, content: object) -> None:
        turn, text = self.emitter.turn, text_of(content)
        has_results = any(block.get("type") == "tool_result" for block in objects(content))
        if self._follows_boundary and not has_results and not row.get("isReplay"):
            row["isCompactSummary"] = True
        elif turn and turn.steps and not has_results and not text.startswith(INTERRUPTED):
            # In a stream only a `result` ends a turn, so no text in the middle of one starts the next.
            if row.get("isReplay") and not row.get("isMeta"):
                self.attach({"type": "queued_command", "prompt": content}, row)
                return
            row["isMeta"] = True
        self._follows_boundary = False
        self._pass_on(row)

    def _take_partial(self, row: Row, event: Row) -> None:
        """Whole rows are printed before their reply is over. Only its last delta has the output's tokens."""
        if event.get("type") == "message_start":
            self._partial = required(event, "message", dict)
        elif event.get("type") == "message_delta" and self._partial and self.emitter.turn:
            final = {name: value for name, value in mapping(event.get("usage")).items() if value is not None}
            ending: Row = {
                "content": [],
                "stop_reason": mapping(event.get("delta")).get("stop_reason"),
                "usage": mapping(self._partial.get("usage")) | final,
            }
            self._pass_on(row | {"type": "assistant", "message": self._partial | ending})
            self._partial = {}
