"""Add the lessons in files: all of them, or none."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import is_within
from darwin_memo.ledger.reasons import count, some
from darwin_memo.ledger.records import Action, Decision, Lesson, Record
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import plain
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Arrival, Draft, distrust, overreach
from darwin_memo.lessons.lineage import RULE_FILE, lineages, lost_its_pin, was_served
from darwin_memo.rules.claude_memory import Offers, is_memory, memory_files, memory_folders, read_memory
from darwin_memo.rules.discovery import IGNORED, Unread, is_ignored, listed, rule_files_in
from darwin_memo.rules.follow import Followed, Step, Twins, follow
from darwin_memo.rules.formats import UnknownKey, holds_rules, read_file, take_unknown_keys
from darwin_memo.rules.rule_files import MARKDOWN
from darwin_memo.rules.sources import Sources
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, new_id

# JOINED undo:
# Takes back an import. Its lessons are removed and its files no longer followed, until they are imported again.


class Undone(Struct, frozen=True, kw_only=True):
    """`imported` is when the first of the `removed` lessons came."""

    removed: list[str]
    files: list[str]
    imported: str
    dry_run: bool


def undo(store: Store, places: Collection[str] = (), *, dry_run: bool = False) -> Undone:
    """The last import that still has a lesson; or all that came from these files and folders of the project."""
    with store.transaction() as tx:
        tx.withdraw()
        accounts = [each for each in (_from(tx, places) if places else _last(tx)) if each.status != "removed"]
        if not accounts:
            raise MemoError(f"No lesson from {some(list(places)) or 'an import'} is left, so there is nothing to undo.")
        for account in () if dry_run else accounts:
            actions: tuple[Action, ...] = ("unpin", "remove") if account.pinned else ("remove",)
            note = "its import was undone."
            tx.append(
                *(Decision(**tx.stamp(), action=each, lesson=account.id, note=note, by="undo") for each in actions)
            )
        sources = (tx.get(Lesson, account.id).source for account in accounts)
        return Undone(
            removed=[account.id for account in accounts],
            files=sorted(set(filter(None, sources))),
            imported=min(account.created for account in accounts),
            dry_run=dry_run,
        )


def undone_twin(tx: Transaction, draft: Draft) -> str | None:
    """A lesson that says this and was served until its import was undone, unless another has taken its place."""
    twins = (each for each in tx.twins(draft.text, draft.paths) if plain(each.when) == plain(draft.when))
    accounts = [account for twin in twins if (account := tx.state.follow(twin.id))]
    undone = accounts and all(each.removed_by == "undo" for each in accounts)
    return accounts[0].id if undone and was_served(tx, accounts[0].id) else None


def _from(tx: Transaction, places: Collection[str]) -> list[Account]:
    rules = lineages(tx, places)
    return [each.account for each in rules if any(is_within(each.file, p) or each.mirror.via == p for p in places)]


def _last(tx: Transaction) -> list[Account]:
    """With the rules that ticks have added since from what it was the first to import."""
    lessons = list(tx.lessons())
    live = {account.id: account for _, account in lessons if account.status not in ("removed", "superseded")}
    cohorts = {account.cohort for account in live.values()}
    batch = next((each.batch for each, _ in reversed(lessons) if each.batch in cohorts), None)
    first = {each.rule.via: each.batch for each, _ in reversed(lessons) if each.rule}
    later = {each.head.id for each in lineages(tx) if batch and first.get(each.mirror.via) == batch}
    return [account for account in live.values() if account.cohort == batch or account.id in later]


# JOINED imports:
# Add the lessons in files: all of them, or none.


class Imported(Struct, frozen=True, kw_only=True):
    """`removed` came as removed from another store. A dry run has the new lessons in `preview`.

    `followed` is what became of the rules that had been imported before. `from_memory` of the held lessons are
    from Claude Code's memory, and `personal` are its files about the user, which were left out.
    """

    added: int
    duplicates: int
    held: int
    removed: int
    files: list[str]
    dry_run: bool
    preview: list[Draft]
    unread: list[Unread] = []
    followed: list[Step] = []
    unknown_keys: list[UnknownKey] = []
    from_memory: int = 0
    personal: list[str] = []


def import_files(
    store: Store, paths: Sequence[Path], *, dry_run: bool = False, external: bool = False, claude_memory: bool = False
) -> Imported:
    """A folder stands for the rule files in it, and no path at all for those of the whole project."""
    folders = memory_folders(store) if claude_memory else []
    roots, others, notes, unread = _sorted_out(store, paths if folders else paths or [store.project])
    notes += [file for folder in folders for file in memory_files(folder)]
    arrivals, unknown_keys = _read(others)
    memory = read_memory(store, notes, with_personal=notes == list(paths) and len(notes) == 1)
    arrivals += memory.arrivals
    if len(arrivals) > 1000:
        store.progress(f"Importing {count(len(arrivals), 'lesson')}")
    if external:
        arrivals = [replace(arrival, draft=replace(arrival.draft, origin="external")) for arrival in arrivals]
    arrivals = [replace(arrival, held=distrust(arrival.draft) or arrival.held) for arrival in arrivals]
    with store.transaction() as tx:
        if dry_run:
            tx.abandon()
        batch = new_id()
        rules = _follow(store, tx, roots, batch, external) if roots else Followed()
        offers = Offers(store, tx, memory.keys)
        new, returning = _new(tx, [arrival for arrival in arrivals if not offers.was_refused(arrival.draft)])
        if not dry_run:
            records = [record for arrival, held in new for record in _records(tx, arrival, held, batch)]
            tx.append(*records)
            offers.note(record for record in records if isinstance(record, Lesson))
            for lesson in returning:
                _bring_back(tx, lesson)
    removed = sum(arrival.removed for arrival, _ in new)
    held = sum(reason is not None and not arrival.removed for arrival, reason in new)
    steps = Counter(step.what for step in rules.steps)
    return Imported(
        added=len(new) - held - removed + len(returning) + steps["added"],
        duplicates=len(arrivals) - len(new) - len(returning) + rules.known,
        held=held + steps["held"],
        removed=removed,
        files=[*rules.files, *others.values(), *memory.files],
        unread=[*rules.unread, *unread],
        dry_run=dry_run,
        preview=[*rules.drafts, *(arrival.draft for arrival, _ in new)] if dry_run else [],
        followed=[step for step in rules.steps if step.what not in ("added", "held")],
        unknown_keys=unknown_keys,
        from_memory=sum(offers.has(arrival.draft) for arrival, _ in new),
        personal=memory.personal,
    )


def _bring_back(tx: Transaction, lesson: str) -> None:
    note = "it was imported again."
    tx.append(Decision(**tx.stamp(), action="restore", lesson=lesson, note=note, by="undo"))
    if lost_its_pin(tx, [lesson]):
        tx.append(Decision(**tx.stamp(), action="pin", lesson=lesson, note=note, by="undo"))


def _read(files: dict[Path, str]) -> tuple[list[Arrival], list[UnknownKey]]:
    arrivals, unknown_keys = [], []
    for file, name in files.items():
        read, unknown = take_unknown_keys(read_file(file, name), name)
        arrivals += read
        unknown_keys += unknown
    return arrivals, unknown_keys


def undo_import(store: Store, paths: Sequence[Path] = (), *, dry_run: bool = False) -> Undone:
    places = [os.path.relpath(os.path.realpath(path), store.project) for path in paths]
    if stray := next((path for path, place in zip(paths, places, strict=True) if place.split("/")[0] == ".."), None):
        raise MemoError(f"{stray} is not in the project. To take back the last import, name no file.")
    return undo(store, places, dry_run=dry_run)


def _follow(store: Store, tx: Transaction, roots: list[str], batch: str, external: bool) -> Followed:
    followed = follow(tx, Sources(store, named=roots), roots, batch, external=external)
    if not (followed.files or followed.unread or followed.steps):
        raise _nothing_in(store.project)
    return followed


def _nothing_in(folder: Path) -> MemoError:
    return MemoError(f"There is no rule file in {folder}, such as AGENTS.md or .cursorrules. Name a file to import.")


def _sorted_out(store: Store, paths: Sequence[Path]) -> tuple[list[str], dict[Path, str], list[Path], list[Unread]]:
    """The project's own places, which lessons will mirror; files that are only read now; Claude's notes; the rest."""
    roots, others, notes, unread = [], {}, [], []
    for path in paths:
        if path.is_dir() and is_memory(store, path):
            notes += memory_files(path)
            continue
        folder = path.resolve()
        inside = path.is_dir() and folder.is_relative_to(store.project)
        if inside and (folder == store.project or rule_files_in(store.project, folder)):
            roots.append(str(folder.relative_to(store.project)))
            continue
        for file in _files(store, path):
            if file != path and (private := _behind_link(store, file)):
                unread.append(private)
            elif file.suffix == ".md" and is_memory(store, file.resolve().parent):
                notes.append(file)
            elif name := _own_name(store, file):
                roots.append(name)
            else:
                others[file] = _name(store, file)
    return roots, others, notes, unread


def _behind_link(store: Store, file: Path) -> Unread | None:
    """What a link in a folder leads to, if that is not to be shared. The person named only the folder."""
    real, link = file.resolve(), _name(store, file)
    if real == file:
        return None
    if real.is_relative_to(store.project):
        name = str(real.relative_to(store.project))
        is_private = name.startswith(".git/") or is_ignored(store.project, name)
        return Unread(name, link, IGNORED) if is_private else None
    if file.is_relative_to(store.project):
        return Unread(link, link, "it leads out of the project")
    return Unread(real.name, link, IGNORED) if real.is_file() and is_ignored(real.parent, real.name) else None


def _files(store: Store, path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    folder = path.resolve()
    top = store.project if folder.is_relative_to(store.project) else folder.parent.parent
    found = [top / name for name in rule_files_in(top, folder)]
    if not found:
        found = [file for file in listed(folder) if file.suffix.lower() in MARKDOWN and file.is_file()]
    if top != store.project:
        found = [file for file in found if not file.is_symlink()]
    if not found:
        raise _nothing_in(path)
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


def _new(tx: Transaction, arrivals: Sequence[Arrival]) -> tuple[list[tuple[Arrival, str | None]], set[str]]:
    """Each with the reason to hold it, if there is one; and the lessons that are back after an import was undone."""
    twins, new, returning = Twins(), [], set()
    for arrival in arrivals:
        draft = arrival.draft
        if not arrival.removed and not arrival.held and (undone := undone_twin(tx, draft)):
            returning.add(undone)
            continue
        revives = not arrival.removed and (draft.source is None or bool(arrival.held and _was_undone(tx, draft)))
        existing, held = precedent(tx, draft, revives=revives)
        if existing is None and twins.admit(draft):
            new.append((arrival, arrival.held or held or overreach(draft, tx.config.strict)))
    return new, returning


def _was_undone(tx: Transaction, draft: Draft) -> bool:
    return all(tx.state.accounts[twin.id].removed_by == "undo" for twin in tx.twins(draft.text, draft.paths))


def _records(tx: Transaction, arrival: Arrival, held: str | None, batch: str) -> list[Record]:
    start = None if arrival.energy is None else min(max(arrival.energy, 0.0), tx.config.economy.cap)
    lesson = new_lesson(tx, arrival.draft, held=held, batch=batch, start=start)
    if not (arrival.removed or (arrival.pinned and not held)):
        return [lesson]
    note = "as in the store that it came from"
    return [lesson, Decision(**tx.stamp(), action="remove" if arrival.removed else "pin", lesson=lesson.id, note=note)]
