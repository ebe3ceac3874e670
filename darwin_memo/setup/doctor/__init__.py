"""The checks behind `doctor`. None of them changes anything."""
