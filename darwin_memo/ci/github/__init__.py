"""GitHub as the engine: its API, its events, and which of its artifacts to believe."""
