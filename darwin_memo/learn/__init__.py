"""`learn`: proposes lessons from the corrections in a repository's own history.

Start at `run.py`. It has the evidence gathered (`gather.py`), gets lessons by counting (`counted.py`) and from the
user's agent (`agent.py`), verifies them (`verify.py`), and holds the rest for approval.
"""
