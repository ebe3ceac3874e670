"""Imported rules mirror their files: what has changed there, following it, and not serving what is outdated."""
