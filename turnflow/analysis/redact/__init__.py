"""Writes a copy of a session file that holds its structure and none of its contents."""

from turnflow.analysis.redact.copying import Redaction, RedactionError, redact

__all__ = ["Redaction", "RedactionError", "redact"]
