"""The MCP server: what an agent may do, and nothing more."""
