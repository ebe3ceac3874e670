"""Reading and checking lessons on their way in."""
