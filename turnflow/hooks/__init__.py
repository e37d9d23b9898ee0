"""Codex's hook protocol, pure: what a hook is told, what its answer means, how answers fold."""
