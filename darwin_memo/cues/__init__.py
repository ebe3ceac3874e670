"""Where lessons meet the work: the names, paths and patterns in a change, a command or its output."""
