"""OpenAI Codex's rules. `host.py` puts them together."""
