"""Add the lessons in files: all of them, or none."""

import os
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
from darwin_memo.lessons.importers.discovery import Unread, discover, listed, rule_files_in
from darwin_memo.lessons.importers.files import blamed_on, holds_rules, read_file
from darwin_memo.lessons.importers.rule_files import MARKDOWN, RULE_FILE, numbered_rules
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
    unread: list[Unread] = []


def import_files(store: Store, paths: Sequence[Path], *, dry_run: bool = False, external: bool = False) -> Imported:
    """A folder stands for the rule files in it, and no path at all for those of the whole project."""
    named = [file for path in paths or [store.project] for file in _files(store, path)]
    own = {file: name for file in named if (name := _own_name(store, file))}
    found = discover(store.project, own.values())
    others = {file: _name(store, file) for file in named if file not in own}
    arrivals = [arrival for file, name in others.items() for arrival in read_file(file, name)]
    for each in found.files:
        with blamed_on(store.project / each.name):
            arrivals += [Arrival(rule) for rule, _ in numbered_rules(each.text, each.name, each.paths)]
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
        files=[*(each.name for each in found.files), *others.values()],
        unread=found.unread,
        dry_run=dry_run,
        preview=[arrival.draft for arrival, _ in new] if dry_run else [],
    )


def _files(store: Store, path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    folder = path.resolve()
    top = store.project if folder.is_relative_to(store.project) else folder.parent.parent
    found = [top / name for name in rule_files_in(top, folder)]
    if not found and folder != store.project:
        found = [file for file in listed(folder) if file.suffix.lower() in MARKDOWN and file.is_file()]
    if top != store.project:
        found = [file for file in found if not file.is_symlink()]
    if not found:
        raise MemoError(f"There is no rule file in {path}, such as AGENTS.md or .cursorrules. Name a file to import.")
    return found


def _own_name(store: Store, file: Path) -> str | None:
    """The name of a rule file or of notes that the project holds."""
    for place in (Path(os.path.abspath(file)), file.parent.resolve() / file.name):
        if place.is_relative_to(store.project):
            name = str(place.relative_to(store.project))
            linked = os.path.realpath(place) != str(place)
            if (linked and RULE_FILE.fullmatch(name)) or (not linked and holds_rules(place)):
                return name
    return None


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
