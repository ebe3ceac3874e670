"""Finding the lessons that bear on a query."""
