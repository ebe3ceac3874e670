"""What lessons' checks find in a change, be it the one at hand or one that was accepted."""
