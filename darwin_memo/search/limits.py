"""How large a query may be."""

from collections.abc import Sequence

from darwin_memo.base.errors import MemoError

QUERY_LIMIT = 100_000
PATHS_LIMIT = 1_000


def check_query(text: str, paths: Sequence[str] = (), limit: int | None = None) -> None:
    length = len(text) + sum(map(len, paths))
    if not text.strip():
        raise MemoError("The query is empty. Describe the task in a few words.")
    if length > QUERY_LIMIT:
        raise MemoError(f"The query has {length:,} characters, and the limit is {QUERY_LIMIT:,}. Shorten it.")
    if len(paths) > PATHS_LIMIT:
        raise MemoError(f"The query names {len(paths):,} paths, and the limit is {PATHS_LIMIT:,}. Name their folders.")
    if limit is not None and limit < 1:
        raise MemoError(f"The limit must be 1 or more, not {limit}.")
