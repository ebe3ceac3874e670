"""Settling tasks in CI: the evaluate workflow, the sweep and `verify`."""
