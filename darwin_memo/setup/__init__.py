"""Setting a repository up, and keeping it so: `init`, `upgrade` and `doctor`."""
