"""Real tasks from a repository's history, done by a language model through the hooks and MCP."""
