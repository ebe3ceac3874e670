"""The daily tick: what is due, running it, and saying what it did."""
