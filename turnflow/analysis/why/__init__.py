"""Explains why the turns of a session continued, and why they ended."""

from turnflow.analysis.why.explanation import Explanation, explain, why
from turnflow.analysis.why.listener import Listener
from turnflow.analysis.why.loops import Loop
from turnflow.analysis.why.turn import Continuation, ExplainedTurn

__all__ = ["Continuation", "ExplainedTurn", "Explanation", "Listener", "Loop", "explain", "why"]
