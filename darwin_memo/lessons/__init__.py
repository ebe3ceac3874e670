"""Lessons: adding, importing, finding, showing, curating and forgetting them."""
