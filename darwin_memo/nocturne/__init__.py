"""What a tick does beyond upkeep: replay and consolidation."""
