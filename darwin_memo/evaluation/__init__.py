"""Runs the evaluation, which is the tests as they were before the work, on base and head, and compares the two.

Start with `attempt`. It takes the test files from `suite`, runs them on each `side`, and has `comparison` reach a
verdict, which goes into a `report`. `probe`, `imports` and `examples` run in the project's interpreter, not in ours.
"""
