"""Rule files such as AGENTS.md: finding them, cutting them into rules, and importing and following those rules."""
