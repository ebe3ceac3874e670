"""Anchoring: receipts, Solana, Arweave and keys. `receipts` and `keyring` need no extra."""
