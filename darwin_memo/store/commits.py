"""The store apart from the work tree: as a commit holds it, or as a copy in memory."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.records import Record, TicketEvent
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec, database, scan
from darwin_memo.store.cache import Cache
from darwin_memo.store.config import Config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


def changed_paths(store: Store, *revisions: str, kinds: str, folder: str = "") -> list[str]:
    """Paths under the store that differ between two commits, or between one and the work tree."""
    name = store.root.name
    options = ("--name-only", "--relative", "--no-renames", f"--diff-filter={kinds}")
    paths = store.git.names("diff", *options, *revisions, "--", f"{name}/{folder}")
    return [path.removeprefix(f"{name}/") for path in paths]


def _changed_records(store: Store, before: str, after: str, kinds: str, folder: str = "") -> list[str]:
    paths = changed_paths(store, before, after, kinds=kinds, folder=folder)
    return [path for path in paths if codec.RECORD_PATH.fullmatch(path)]


def contents(store: Store, commit: str, paths: Iterable[str]) -> list[bytes | None]:
    objects = [f"{commit}:./{store.root.name}/{path}" for path in paths]
    return store.git.read(*objects)


def record_or_none(path: str, content: bytes | None) -> Record | None:
    try:
        return codec.parse(path, content or b"")[0]
    except ValueError:
        return None


def added_events(store: Store, before: str, head: str) -> Iterable[Record | None]:
    paths = _changed_records(store, before, head, kinds="A", folder="events")
    return (record_or_none(path, content) for path, content in zip(paths, contents(store, head, paths), strict=True))


def added_tickets(store: Store, before: str, head: str) -> tuple[list[TicketState], tuple[TicketEvent, ...]]:
    """The tickets that `head` holds and `before` does not, abandoned ones aside, and their events."""
    records = added_events(store, before, head)
    events: list[TicketEvent] = [record for record in records if isinstance(record, TicketEvent)]
    tickets = [ticket for ticket in fold(events).tickets.values() if ticket.status == "pending"]
    event_ids: set[str] = set()
    for ticket in tickets:
        event_ids.update(ticket.records)
    return tickets, tuple(event for event in events if event.id in event_ids)


@contextmanager
def transaction_in_memory(store: Store) -> Iterator[Transaction]:
    """A transaction in memory, which leaves not even a cache. Before `init`, it has no records and default settings."""
    with closing(database.in_memory()) as db:
        cache = Cache(db)
        config = Config()
        if (store.root / "config.yaml").exists():
            cache.catch_up(store.root, scan.folders(store.root))
            config = store.config()
        yield Transaction(cache, config)


class Snapshot:
    """A copy of the default branch's store in a scratch folder, with the repository's git behind it.

    `rule_files` are new contents for files that the commit has, by their paths from the project's folder.
    """

    def __init__(self, source: Store, tip: str, scratch: Path) -> None:
        self._scratch = scratch
        self._tip = tip
        self.rule_files: dict[str, bytes] = {}
        name = source.root.name
        self.store = source.with_records_at(scratch / name)
        entries = {path.removeprefix(f"{name}/"): entry for path, entry in source.git.tree(tip, name).items()}
        if "config.yaml" not in entries:
            raise MemoError(f"The default branch has no {name}/config.yaml yet. Commit and push the store first.")
        paths = [path for path in entries if path == "config.yaml" or codec.RECORD_PATH.fullmatch(path)]
        blobs = [entries[path].object for path in paths]
        self._committed: dict[str, bytes] = {}
        for path, content in zip(paths, source.git.read(*blobs), strict=True):
            self._committed[path] = content or b""
            self._write(path, content)

    def carry_over(self, earlier: str) -> None:
        """Take in the records that an earlier sweep has put on its own branch."""
        fork = self.store.git.merge_base(self._tip, earlier) or self._tip
        paths = _changed_records(self.store, fork, earlier, kinds="AM")
        for path, content in zip(paths, contents(self.store, earlier, paths), strict=True):
            if path not in self._committed or codec.is_erased(content):
                self._write(path, content)

    def _write(self, path: str, content: bytes | None) -> None:
        file = self.store.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content or b"")

    def changes(self) -> list[str]:
        """The paths of the records that the commit lacks or has otherwise."""
        root = self.store.root
        paths = []
        for file in (*root.glob("lessons/*"), *root.glob("events/*/*")):
            path = str(file.relative_to(root))
            if self._committed.get(path) != file.read_bytes():
                paths.append(path)
        return sorted(paths)

    def rule_files_match(self, earlier: str, names: Iterable[str]) -> bool:
        """Whether an earlier sweep's commit has these files as this one would leave them."""
        for name in names:
            theirs, at_tip = self.store.git.read(f"{earlier}:./{name}", f"{self._tip}:./{name}")
            if theirs != self.rule_files.get(name, at_tip):
                return False
        return True

    def commit(self, message: str) -> str:
        """Make a commit of the changes on top of the tip, through an index of its own, and return its id."""
        source = self.store.git
        paths = self.changes()
        git = Git(source.top, source.env | {"GIT_INDEX_FILE": str(self._scratch / "index")})
        files = os.fsencode("".join(f"{self.store.root / path}\n" for path in paths))
        blobs = git.run("hash-object", "-w", "--no-filters", "--stdin-paths", feed=files).split()
        folder = (self.store.project / self.store.root.name).relative_to(source.top)
        listing = "".join(f"100644 {blob}\t{folder}/{path}\0" for blob, path in zip(blobs, paths, strict=True))
        for name, content in self.rule_files.items():
            mode = source.tree(self._tip, f":(literal){name}")[name].mode
            blob = git.run("hash-object", "-w", "--no-filters", "--stdin", feed=content)
            listing += f"{mode} {blob}\t{folder.parent / name}\0"
        git.run("read-tree", self._tip)
        git.run("update-index", "-z", "--index-info", feed=os.fsencode(listing))
        return git.run("commit-tree", git.run("write-tree"), "-p", self._tip, feed=f"{message}\n".encode())
