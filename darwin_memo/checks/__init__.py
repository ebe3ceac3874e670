"""What lessons' checks find in a change: the one at hand, or those that a branch has accepted.

Each kind of check is decided in `findings.py`.
"""
