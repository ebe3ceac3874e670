"""Running the fixed evaluation on base and head, and comparing the two."""
