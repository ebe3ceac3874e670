"""The parts that a team can do without. Saving, serving, settling and ticking load them only when they need them."""
