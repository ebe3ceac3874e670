"""How many removed lessons a search passed over."""

from collections.abc import Sequence

from msgspec.structs import replace

from darwin_memo.lessons.search import ACTIVE, Filters, search
from darwin_memo.store.folder import Store


def left_out(
    store: Store,
    text: str,
    *,
    limit: int = 10,
    paths: Sequence[str] = (),
    filters: Filters = ACTIVE,
    as_of: str | None = None,
) -> int:
    """Those that would have been among its results."""
    if {"removed", "all"} & set(filters.statuses):
        return 0
    wider = replace(filters, statuses=(*filters.statuses, "removed"))
    found = search(store, text, limit=limit, paths=paths, filters=wider, as_of=as_of)
    return sum(each.status == "removed" for each in found)
