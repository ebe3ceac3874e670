"""What `init` and its kin write into a repository."""
