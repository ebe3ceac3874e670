"""The HTTP door: the dashboard, its JSON API, and MCP."""
