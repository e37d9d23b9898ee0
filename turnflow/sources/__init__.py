"""Reads our logs, Codex's rollouts and Claude Code's transcripts as one kind of event stream."""

from turnflow.sources.problems import NotASessionError, Problem
from turnflow.sources.session import SessionFile, open_session

__all__ = ["NotASessionError", "Problem", "SessionFile", "open_session"]
