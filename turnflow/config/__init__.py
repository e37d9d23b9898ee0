"""Discovers the hooks that Codex would load, and keeps their trust."""
