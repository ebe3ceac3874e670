"""What we need of the SQLite that came with this Python."""

import sqlite3
import sys
from contextlib import closing

from darwin_memo.base.errors import MemoError


def require_fts5() -> str:
    """Returns SQLite's version."""
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE trial USING fts5(words)")
    except sqlite3.OperationalError:
        raise MemoError(
            f"Search needs SQLite with FTS5, and the SQLite {sqlite3.sqlite_version} of {sys.executable} lacks it. "
            "Install darwin-memo with another Python, such as python.org's or uv's."
        ) from None
    return sqlite3.sqlite_version
