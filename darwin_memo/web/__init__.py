"""The dashboard, its JSON API, and MCP over HTTP."""
