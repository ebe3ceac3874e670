"""Finding the texts that bear on a query, by words and by meaning."""
