"""Claude Code's config: its settings files, plugins, agents and MCP servers, and the trust in a folder."""
