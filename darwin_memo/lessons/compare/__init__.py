"""Which lessons repeat, refine or contradict one another."""
