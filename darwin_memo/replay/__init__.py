"""Drawing new lessons from settled tasks and from notes."""
