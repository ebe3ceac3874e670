"""The kinds of file that lessons are imported from."""
