"""Conversations and notes that stay on this machine."""
