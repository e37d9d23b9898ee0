"""Codex rollouts of every generation."""
