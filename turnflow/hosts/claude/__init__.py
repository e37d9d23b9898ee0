"""Claude Code's rules. `host.py` puts them together."""
