"""Lessons: adding, editing, finding, comparing and showing them, deciding on them, and forgetting them."""
