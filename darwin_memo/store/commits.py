"""The store as git's commits hold it."""

import os
from collections.abc import Iterable, Iterator, Mapping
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

# JOINED commits:
# The store as git's commits hold it.


def changed_paths(store: Store, *revisions: str, kinds: str, folder: str = "") -> list[str]:
    """Paths under the store that differ between two commits, or between one and the work tree."""
    name = store.root.name
    options = ("--name-only", "--relative", "--no-renames", f"--diff-filter={kinds}")
    found = store.git.names("diff", *options, *revisions, "--", f"{name}/{folder}")
    return [path.removeprefix(f"{name}/") for path in found]


def contents(store: Store, commit: str, paths: Iterable[str]) -> list[bytes | None]:
    return store.git.read(*(f"{commit}:./{store.root.name}/{path}" for path in paths))


def parsed(path: str, content: bytes | None) -> Record | None:
    try:
        return codec.parse(path, content or b"")[0]
    except ValueError:
        return None


def added_events(store: Store, before: str, head: str) -> Iterable[Record | None]:
    paths = list(filter(codec.RECORD_PATH.fullmatch, changed_paths(store, before, head, kinds="A", folder="events")))
    return map(parsed, paths, contents(store, head, paths))


def added_tickets(store: Store, before: str, head: str) -> tuple[list[TicketState], tuple[TicketEvent, ...]]:
    """The tickets that `head` holds and `before` does not, abandoned ones aside, and their events."""
    records = added_events(store, before, head)
    events: list[TicketEvent] = [record for record in records if isinstance(record, TicketEvent)]
    tickets = [ticket for ticket in fold(events).tickets.values() if ticket.status == "pending"]
    kept = {record for ticket in tickets for record in ticket.records}
    return tickets, tuple(event for event in events if event.id in kept)


# JOINED snapshot:
# The store of a commit, to read or to add to without touching the work tree.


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
        found = source.git.read(*(entries[path].object for path in paths))
        self._committed = {path: content or b"" for path, content in zip(paths, found, strict=True)}
        self._write(self._committed)

    def carry_over(self, earlier: str) -> None:
        """Take in the records that an earlier sweep has put on its own branch."""
        fork = self.store.git.merge_base(self._tip, earlier) or self._tip
        paths = list(filter(codec.RECORD_PATH.fullmatch, changed_paths(self.store, fork, earlier, kinds="AM")))
        found = zip(paths, contents(self.store, earlier, paths), strict=True)
        self._write({path: data or b"" for path, data in found if path not in self._committed or codec.is_erased(data)})

    def _write(self, files: Mapping[str, bytes]) -> None:
        for path, content in files.items():
            (self.store.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.store.root / path).write_bytes(content)

    def changes(self) -> list[str]:
        root = self.store.root
        paths = (str(path.relative_to(root)) for each in ("lessons/*", "events/*/*") for path in root.glob(each))
        return sorted(path for path in paths if self._committed.get(path) != (root / path).read_bytes())

    def rule_files_match(self, earlier: str, names: Iterable[str]) -> bool:
        """Whether an earlier sweep's commit has these files as this one would leave them."""
        for name in names:
            theirs, at_tip = self.store.git.read(f"{earlier}:./{name}", f"{self._tip}:./{name}")
            if theirs != self.rule_files.get(name, at_tip):
                return False
        return True

    def commit(self, message: str) -> str:
        source, paths = self.store.git, self.changes()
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


# JOINED rehearsal:
# A transaction that leaves no trace, not even a cache.


@contextmanager
def rehearsal(store: Store) -> Iterator[Transaction]:
    """On a copy in memory. Before `init`, that is an empty store with the default settings."""
    with closing(database.in_memory()) as db:
        cache, config = Cache(db), Config()
        if (store.root / "config.yaml").exists():
            cache.catch_up(store.root, scan.folders(store.root))
            config = store.config()
        yield Transaction(cache, config)
