"""The store as git's commits hold it."""

from collections.abc import Iterable

from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.records import Record, TicketEvent
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec
from darwin_memo.store.folder import Store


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
