"""A task, from the query that opens its ticket to its settlement."""
