"""Reads our logs, and the files and streams of Codex and Claude Code, as one kind of event stream."""

from turnflow.sources.problems import NotASessionError, Problem
from turnflow.sources.session import SessionFile, open_session

__all__ = ["NotASessionError", "Problem", "SessionFile", "open_session"]
