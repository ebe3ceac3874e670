"""Reads changes from git, and finds the lessons that a change, a file, a command or its output brings up."""
