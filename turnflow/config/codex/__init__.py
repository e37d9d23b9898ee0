"""Codex's discovery of hooks."""
