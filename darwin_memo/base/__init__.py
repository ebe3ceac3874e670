"""What any part may use: git, text, errors, and the masking of secrets."""
