"""A store whose rules are always as their files have them now.

What a tick would record of a changed rule file is there at once, as provisional records in the cache. So the work tree
stays clean, and every command sees the same lessons.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec

from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.writes import replace_file

# The watched files, one to a line, for the hooks that do not open the store.
_WATCHED_FILE = "rule-files"
_MAX_HASHED_BYTES = 1 << 20
_HAS_IMPORTS = """
SELECT 1 FROM records WHERE type = 'Lesson' AND (instr(body, '"rule"') OR instr(body, '"batch"')) LIMIT 1
"""
_COUNT_RECORDS = """
SELECT count(*), coalesce(max(n), 0) FROM records
WHERE type IN ('Lesson', 'Decision', 'Retraction', 'Forgetting', 'Tick') AND n NOT IN provisional
"""


class _Inputs(msgspec.Struct):
    """What the provisional records were made from: the store's place and records, and a hash of each file."""

    root: bytes
    records: tuple[int, int]
    marks: dict[str, int]


class LiveStore(Store):
    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with super().transaction() as tx:
            _renew_provisional(self, tx)
            yield tx


def _renew_provisional(store: Store, tx: Transaction) -> None:
    """Makes the provisional records anew, if the store or a watched file has changed since they were made."""
    row = tx.db.execute("SELECT body FROM followed").fetchone()
    before = msgspec.json.decode(row[0], type=_Inputs) if row else _Inputs(b"", (0, 0), {})
    now = _Inputs(os.fsencode(store.root), tx.db.execute(_COUNT_RECORDS).fetchone(), _hashes(store, before.marks))
    if now == before:
        return
    if now.root != before.root:
        # The cache came from another work tree. If both wrote lessons with its ids, their branches would conflict.
        tx.withdraw()
    watched = _follow(store, tx)
    # The earlier hashes win, so that a file that changed while it was read is read again.
    earlier_hashes = {name: now.marks[name] for name in watched if name in now.marks}
    now.marks = _hashes(store, watched) | earlier_hashes
    tx.db.execute("INSERT OR REPLACE INTO followed VALUES (0, ?)", (msgspec.json.encode(now),))
    tx.db.commit()
    if store.writable and (watched or before.marks):
        replace_file(store.local() / _WATCHED_FILE, "\n".join(watched).encode())


def _follow(store: Store, tx: Transaction) -> list[str]:
    """Makes the provisional records. Returns the files and folders whose change would change a rule."""
    if not tx.db.execute(_HAS_IMPORTS).fetchone():
        return []
    from darwin_memo.rules.follow import follow
    from darwin_memo.rules.sources import Sources

    sources = Sources(store)
    follow(tx, sources, provisional=True)
    for name in sources.broken:
        store.tell(f"{name} cannot be read, so its rules stay as they were recorded. `darwin-memo import` says why.")
    tx.make_provisional()
    return [name for name in sources.watched() if name.isprintable()]


def _hashes(store: Store, names: Iterable[str]) -> dict[str, int]:
    return {name: _hash(os.path.join(store.project, name)) for name in names}


def _hash(path: str) -> int:
    """A hash of a folder's names, or of a file's contents. It is -1 for what cannot be read."""
    try:
        if not os.path.isfile(path):
            return zlib.crc32(os.fsencode("/".join(sorted(os.listdir(path)))))
        with open(path, "rb") as file:
            file.seek(max(0, os.path.getsize(path) - _MAX_HASHED_BYTES))
            return zlib.crc32(file.read())
    except OSError:
        return -1
