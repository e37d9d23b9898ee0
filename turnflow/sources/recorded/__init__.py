"""A session file's turns as data: the inputs that it shows, and what it shows came of them."""

from turnflow.sources.recorded.collector import StretchCollector, recorded_turns
from turnflow.sources.recorded.kept import answer_lists, raw_answers_in
from turnflow.sources.recorded.outputs import stdout_for
from turnflow.sources.recorded.parts import (
    Arrival,
    Lack,
    RecordedAnswer,
    RecordedCall,
    RecordedCompaction,
    RecordedTurn,
    Stretch,
)

__all__ = [
    "Arrival",
    "Lack",
    "RecordedAnswer",
    "RecordedCall",
    "RecordedCompaction",
    "RecordedTurn",
    "Stretch",
    "StretchCollector",
    "answer_lists",
    "raw_answers_in",
    "recorded_turns",
    "stdout_for",
]
