"""Coding agents: connecting their clients, and the hooks that they call."""
