"""A stand-in for Claude Code, through which any language model can be the agent of `darwin-memo trial`."""
