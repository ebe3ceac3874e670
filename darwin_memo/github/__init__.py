"""What runs in GitHub Actions: the evaluate workflow's steps, the sweep that settles finished tasks, and `verify`."""
