"""Readers of what `codex exec --json` and `claude -p --output-format stream-json` print."""
