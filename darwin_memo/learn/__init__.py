"""Lessons from the corrections in a repository's own history."""
