"""Imported rules mirror their files: what has changed there, and following it."""
