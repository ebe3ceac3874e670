"""One module a use case. Every door calls these."""
