"""Reads what a project's own GitHub workflows say about running its tests."""
