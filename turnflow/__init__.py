"""Run, replay and explain a coding agent's turn, with OpenAI Codex's hook semantics."""
