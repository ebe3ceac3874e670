"""Add the lessons in files: all of them, or none."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Decision, Record
from darwin_memo.ledger.wording import plain, same_capitals, twin_key
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Arrival, Draft
from darwin_memo.lessons.holding import distrust, overreach
from darwin_memo.lessons.importers.files import read_file
from darwin_memo.lessons.importers.rule_files import RULE_FILE
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, new_id


class Imported(Struct, frozen=True, kw_only=True):
    """`removed` came as removed from another store. A dry run has the new lessons in `preview`."""

    added: int
    duplicates: int
    held: int
    removed: int
    files: list[str]
    dry_run: bool
    preview: list[Draft]


def import_files(store: Store, paths: Sequence[Path], *, dry_run: bool = False, external: bool = False) -> Imported:
    """A folder stands for the rule files in it, and no path at all for those of the whole project."""
    files = {file: _name(store, file) for path in paths or [store.project] for file in _files(store, path)}
    arrivals = [arrival for file, name in files.items() for arrival in read_file(file, name)]
    if len(arrivals) > 1000:
        store.progress(f"Importing {count(len(arrivals), 'lesson')}")
    if external:
        arrivals = [replace(arrival, draft=replace(arrival.draft, origin="external")) for arrival in arrivals]
    arrivals = [replace(arrival, held=distrust(arrival.draft) or arrival.held) for arrival in arrivals]
    with store.transaction() as tx:
        new = _new(tx, arrivals)
        if not dry_run:
            batch = new_id()
            tx.append(*(record for arrival, held in new for record in _records(tx, arrival, held, batch)))
    removed = sum(arrival.removed for arrival, _ in new)
    held = sum(reason is not None and not arrival.removed for arrival, reason in new)
    return Imported(
        added=len(new) - held - removed,
        duplicates=len(arrivals) - len(new),
        held=held,
        removed=removed,
        files=list(files.values()),
        dry_run=dry_run,
        preview=[arrival.draft for arrival, _ in new] if dry_run else [],
    )


def _files(store: Store, path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    from darwin_memo.base.git import Git

    listed = Git(path).ask("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = listed.split("\0") if listed is not None else (str(each.relative_to(path)) for each in path.rglob("*"))
    inside = (path / name for name in sorted(names) if name)
    files = [file for file in inside if file.is_file() and not file.is_symlink()]
    found = [file for file in files if RULE_FILE.fullmatch(str(file.absolute()))]
    if not found and path.resolve() != store.project:
        found = [file for file in files if file.suffix in (".md", ".mdc")]
    if not found:
        raise MemoError(f"There is no rule file in {path}, such as AGENTS.md or .cursorrules. Name a file to import.")
    return found


def _name(store: Store, file: Path) -> str:
    """Never a path of this machine, since it will be committed."""
    place = file.parent.resolve() / file.name
    if place.is_relative_to(store.project):
        return str(place.relative_to(store.project))
    return known[2] if (known := RULE_FILE.fullmatch(str(place))) else file.name


def _new(tx: Transaction, arrivals: Sequence[Arrival]) -> list[tuple[Arrival, str | None]]:
    """Each with the reason to hold it, if there is one."""
    situations: dict[str, list[Draft]] = {}
    new = []
    for arrival in arrivals:
        draft = arrival.draft
        twins = situations.setdefault(twin_key(draft.text, draft.paths), [])
        taken = {plain(twin.when) for twin in twins[-100:] if same_capitals(twin.text, draft.text)}
        existing, held = precedent(tx, draft, revives=not arrival.removed and draft.source is None)
        if existing is None and not (plain(draft.when) in taken or (taken and not draft.when)):
            twins.append(draft)
            new.append((arrival, arrival.held or held or overreach(draft, tx.config.strict)))
    return new


def _records(tx: Transaction, arrival: Arrival, held: str | None, batch: str) -> list[Record]:
    start = None if arrival.energy is None else min(max(arrival.energy, 0.0), tx.config.economy.cap)
    lesson = new_lesson(tx, arrival.draft, held=held, batch=batch, start=start)
    if not (arrival.removed or (arrival.pinned and not held)):
        return [lesson]
    note = "as in the store that it came from"
    return [lesson, Decision(**tx.stamp(), action="remove" if arrival.removed else "pin", lesson=lesson.id, note=note)]
