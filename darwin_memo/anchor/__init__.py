"""Anchoring the store's hash in public, and checking it. `receipts` and `latest` need no extra."""
