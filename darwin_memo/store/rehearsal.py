"""A transaction that leaves no trace, not even a cache."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from darwin_memo.store import database, scan
from darwin_memo.store.cache import Cache
from darwin_memo.store.config import Config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


@contextmanager
def rehearsal(store: Store) -> Iterator[Transaction]:
    """On a copy in memory. Before `init`, that is an empty store with the default settings."""
    with closing(database.in_memory()) as db:
        cache, config = Cache(db), Config()
        if (store.root / "config.yaml").exists():
            cache.catch_up(store.root, scan.folders(store.root))
            config = store.config()
        yield Transaction(cache, config)
