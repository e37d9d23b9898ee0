"""Reads the messages between `codex app-server` and its client as one stream of events for each thread."""

from turnflow.sources.app_server.stream import StreamReader

__all__ = ["StreamReader"]
