"""The daily tick, which keeps the store in order: it charges upkeep, and merges, removes and proposes lessons."""
