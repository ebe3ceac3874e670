"""What any part may use: errors, git, processes, text, path and code patterns, and checks for secrets and orders."""
