"""A scripted week in a small real repository."""
