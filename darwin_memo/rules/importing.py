"""Imports the lessons in files, all of them or none, and takes an import back."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import is_within
from darwin_memo.ledger.records import Decision, Lesson, Record
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import count, first_few, plain
from darwin_memo.lessons.add import find_precedent, new_lesson
from darwin_memo.lessons.draft import Draft, ImportedDraft, reason_to_hold, reason_to_hold_agents_draft
from darwin_memo.lessons.lineage import RULE_FILE, lineages, lost_its_pin, was_served
from darwin_memo.lessons.review import as_draft, open_drafts
from darwin_memo.rules.claude_memory import is_memory, memory_files, memory_folders, new_drafts, read_memory
from darwin_memo.rules.discovery import IGNORED, Unread, is_ignored, rule_files_in, unignored_files
from darwin_memo.rules.follow import Followed, RuleStep, SeenDrafts, follow
from darwin_memo.rules.formats import UnknownKey, holds_rules, read_file
from darwin_memo.rules.rule_files import MARKDOWN
from darwin_memo.rules.sources import Sources
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.transaction import Transaction, new_id


class Imported(Struct, frozen=True, kw_only=True):
    """`removed` came as removed from another store. A dry run has the new lessons in `preview`.

    `followed` is what became of the rules that had been imported before. `from_memory` of the held lessons are
    drafts from Claude Code's memory, and `personal` are its files about the user, which were left out.
    """

    added: int
    duplicates: int
    held: int
    removed: int
    files: list[str]
    dry_run: bool
    preview: list[Draft]
    unread: list[Unread] = []
    followed: list[RuleStep] = []
    unknown_keys: list[UnknownKey] = []
    from_memory: int = 0
    personal: list[str] = []


class Undone(Struct, frozen=True, kw_only=True):
    """`imported` is when the first of the `removed` lessons came."""

    removed: list[str]
    files: list[str]
    imported: str
    dry_run: bool


class _Targets(Struct):
    """What an import was given, by how it is read.

    `roots` are the project's own files and folders, which their lessons will follow. `read_once` are other files,
    each with the name that its lessons give as their source. `memories` are Claude Code's.
    """

    roots: list[str] = []
    read_once: dict[Path, str] = {}
    memories: list[Path] = []
    unread: list[Unread] = []


def import_files(
    store: Store, paths: Sequence[Path], *, dry_run: bool = False, external: bool = False, claude_memory: bool = False
) -> Imported:
    """A folder stands for the rule files in it, and no path at all for those of the whole project."""
    targets = _find_targets(store, paths, claude_memory)
    arrivals = []
    unknown_keys = []
    for file, name in targets.read_once.items():
        file_arrivals, file_keys = read_file(file, name)
        arrivals += file_arrivals
        unknown_keys += file_keys
    is_single_memory = len(paths) == 1 and targets.memories == list(paths)
    memory = read_memory(store, targets.memories, with_personal=is_single_memory)
    arrivals += memory.arrivals
    if len(arrivals) > 1000:
        store.progress(f"Importing {count(len(arrivals), 'lesson')}")
    arrivals = [_screened(arrival, external) for arrival in arrivals]

    with store.transaction() as tx:
        if dry_run:
            tx.abandon()
        batch = new_id()
        rules = Followed()
        if targets.roots:
            rules = follow(tx, Sources(store, named=targets.roots), targets.roots, batch, external=external)
            if not (rules.files or rules.unread or rules.steps):
                raise _no_rule_file(store.project)
        unknown, returning = _new_and_returning(tx, arrivals)
        new = [arrival for arrival in unknown if not memory.includes(arrival.draft)]
        private = [arrival.draft for arrival in unknown if memory.includes(arrival.draft)]
        notes = new_drafts(store, tx, memory, private, batch) if private else []
        if not dry_run:
            _append_lessons(tx, new, batch)
            for note in notes:
                tx.afterwards.append(partial(store.drafts.put, note.id, note))
            for lesson_id in returning:
                _bring_back(tx, lesson_id)

    removed = sum(arrival.removed for arrival in new)
    held = sum(arrival.held is not None and not arrival.removed for arrival in new)
    steps = Counter(step.what for step in rules.steps)
    preview = rules.drafts + [arrival.draft for arrival in new] + [as_draft(note) for note in notes]
    return Imported(
        added=len(new) - held - removed + len(returning) + steps["added"],
        duplicates=len(arrivals) - len(new) - len(notes) - len(returning) + rules.unchanged,
        held=held + len(notes) + steps["held"],
        removed=removed,
        files=[*rules.files, *targets.read_once.values(), *memory.files],
        unread=rules.unread + targets.unread,
        dry_run=dry_run,
        preview=preview if dry_run else [],
        followed=[step for step in rules.steps if step.what not in ("added", "held")],
        unknown_keys=unknown_keys,
        from_memory=len(notes),
        personal=memory.personal,
    )


def undo_import(store: Store, paths: Sequence[Path] = (), *, dry_run: bool = False) -> Undone:
    """Removes what is left of the last import, drafts too, or all lessons that came from these files and folders.

    Their files are no longer followed, until they are imported again.
    """
    names = []
    for path in paths:
        name = os.path.relpath(os.path.realpath(path), store.project)
        if name.split("/")[0] == "..":
            raise MemoError(f"{path} is not in the project. To take back the last import, name no file.")
        names.append(name)
    with store.transaction() as tx:
        tx.withdraw()
        if names:
            accounts = _imported_from(tx, names)
            notes: list[LocalDraft] = []
        else:
            accounts, notes = _last_import(store, tx)
        if not accounts and not notes:
            raise MemoError(f"No lesson from {first_few(names) or 'an import'} is left, so there is nothing to undo.")
        files = set()
        for account in accounts:
            if not dry_run:
                _take_back(tx, account)
            if source := tx.get(Lesson, account.id).source:
                files.add(source)
        for note in notes:
            if not dry_run:
                tx.afterwards.append(partial(store.drafts.delete, note.id))
            files.add(note.source)
        return Undone(
            removed=[account.id for account in accounts] + [note.id for note in notes],
            files=sorted(files),
            imported=min([account.created for account in accounts] + [note.at for note in notes]),
            dry_run=dry_run,
        )


def _find_targets(store: Store, paths: Sequence[Path], claude_memory: bool) -> _Targets:
    folders = memory_folders(store) if claude_memory else []
    if not paths and not folders:
        paths = [store.project]
    targets = _Targets()
    for path in paths:
        real = path.resolve()
        is_own_folder = path.is_dir() and real.is_relative_to(store.project)
        if path.is_dir() and is_memory(store, path):
            targets.memories += memory_files(path)
        elif is_own_folder and (real == store.project or rule_files_in(store.project, real)):
            targets.roots.append(str(real.relative_to(store.project)))
        elif path.is_dir():
            for file in _files_in(store, path):
                if unread := _unshared_link_target(store, file):
                    targets.unread.append(unread)
                else:
                    _add_target(store, file, targets)
        else:
            _add_target(store, path, targets)
    for folder in folders:
        targets.memories += memory_files(folder)
    return targets


def _files_in(store: Store, path: Path) -> list[Path]:
    """A folder's rule files, or else all of its Markdown."""
    folder = path.resolve()
    # A folder elsewhere may be one such as `.cursor/rules`, whose files are known by the two names above them.
    top = store.project if folder.is_relative_to(store.project) else folder.parent.parent
    files = [top / name for name in rule_files_in(top, folder)]
    if not files:
        files = [file for file in unignored_files(folder) if file.suffix.lower() in MARKDOWN and file.is_file()]
    if top != store.project:
        files = [file for file in files if not file.is_symlink()]
    if not files:
        raise _no_rule_file(path)
    return files


def _no_rule_file(folder: Path) -> MemoError:
    return MemoError(f"There is no rule file in {folder}, such as AGENTS.md or .cursorrules. Name a file to import.")


def _unshared_link_target(store: Store, file: Path) -> Unread | None:
    """What a link in a folder leads to, if that is not to be shared. The person named only the folder."""
    real = file.resolve()
    if real == file:
        return None
    link = _source_name(store, file)
    if real.is_relative_to(store.project):
        name = str(real.relative_to(store.project))
        if name.startswith(".git/") or is_ignored(store.project, name):
            return Unread(name, link, IGNORED)
    elif file.is_relative_to(store.project):
        return Unread(link, link, "it leads out of the project")
    elif real.is_file() and is_ignored(real.parent, real.name):
        return Unread(real.name, link, IGNORED)
    return None


def _add_target(store: Store, file: Path, targets: _Targets) -> None:
    if file.suffix == ".md" and is_memory(store, file.resolve().parent):
        targets.memories.append(file)
    elif name := _name_to_follow(store, file):
        targets.roots.append(name)
    else:
        targets.read_once[file] = _source_name(store, file)


def _name_to_follow(store: Store, file: Path) -> str | None:
    """The file's name in the project, if it is a rule file or notes that the project holds."""
    for path in (Path(os.path.abspath(file)), file.parent.resolve() / file.name):
        if path.is_relative_to(store.project):
            name = str(path.relative_to(store.project))
            is_linked = os.path.realpath(path) != str(path)
            if (is_linked and RULE_FILE.fullmatch(name)) or (not is_linked and holds_rules(path)):
                return name
    return None


def _source_name(store: Store, file: Path) -> str:
    """What a file's lessons give as their source. It is never a path of this machine, since it will be committed."""
    path = file.parent.resolve() / file.name
    if path.is_relative_to(store.project):
        return str(path.relative_to(store.project))
    rule_file = RULE_FILE.fullmatch(str(path))
    return rule_file[2] if rule_file else file.name


def _screened(arrival: ImportedDraft, external: bool) -> ImportedDraft:
    """The arrival, held for review if it is suspicious or external."""
    draft = arrival.draft
    if external:
        draft = replace(draft, origin="external")
    return replace(arrival, draft=draft, held=reason_to_hold(draft) or arrival.held)


def _new_and_returning(tx: Transaction, arrivals: Sequence[ImportedDraft]) -> tuple[list[ImportedDraft], set[str]]:
    """The arrivals that the store lacks, held where they must be; and the lessons that are back after an undo."""
    seen = SeenDrafts()
    new = []
    returning = set()
    for arrival in arrivals:
        draft = arrival.draft
        if not arrival.removed and not arrival.held:
            undone = _undone_twin(tx, draft)
            if undone:
                returning.add(undone)
                continue
        existing, repeats_removed = find_precedent(tx, draft, revives=_may_revive(tx, arrival))
        if existing is None and seen.add(draft):
            held = arrival.held or repeats_removed or reason_to_hold_agents_draft(draft, tx.config.strict)
            new.append(replace(arrival, held=held))
    return new, returning


def _undone_twin(tx: Transaction, draft: Draft) -> str | None:
    """A lesson that says this and was served until its import was undone, unless another has taken its place."""
    accounts = []
    for twin in tx.twins(draft.text, draft.paths):
        account = tx.state.follow(twin.id)
        if account and plain(twin.when) == plain(draft.when):
            accounts.append(account)
    if accounts and all(account.removed_by == "undo" for account in accounts) and was_served(tx, accounts[0].id):
        return accounts[0].id
    return None


def _may_revive(tx: Transaction, arrival: ImportedDraft) -> bool:
    """Whether an arrival that repeats a removed lesson from the same source is offered for review again."""
    draft = arrival.draft
    if arrival.removed:
        return False
    if draft.source is None:
        return True
    if not arrival.held:
        return False
    return all(tx.state.accounts[twin.id].removed_by == "undo" for twin in tx.twins(draft.text, draft.paths))


def _append_lessons(tx: Transaction, arrivals: list[ImportedDraft], batch: str) -> None:
    """Adds a lesson for each arrival, removed or pinned as it was in its store."""
    note = "as in the store that it came from"
    records: list[Record] = []
    for arrival in arrivals:
        start = arrival.energy
        if start is not None:
            start = min(max(start, 0.0), tx.config.economy.cap)
        lesson = new_lesson(tx, arrival.draft, held=arrival.held, batch=batch, start=start)
        records.append(lesson)
        if arrival.removed:
            records.append(Decision(**tx.stamp(), action="remove", lesson=lesson.id, note=note))
        elif arrival.pinned and not arrival.held:
            records.append(Decision(**tx.stamp(), action="pin", lesson=lesson.id, note=note))
    tx.append(*records)


def _bring_back(tx: Transaction, lesson_id: str) -> None:
    note = "it was imported again."
    tx.append(Decision(**tx.stamp(), action="restore", lesson=lesson_id, note=note, by="undo"))
    if lost_its_pin(tx, [lesson_id]):
        tx.append(Decision(**tx.stamp(), action="pin", lesson=lesson_id, note=note, by="undo"))


def _imported_from(tx: Transaction, names: Collection[str]) -> list[Account]:
    """The lessons that came from these files and folders, and have not been removed."""
    accounts = []
    for lesson in lineages(tx, names):
        is_named = lesson.mirror.via in names or any(is_within(lesson.file, name) for name in names)
        if is_named and lesson.account.status != "removed":
            accounts.append(lesson.account)
    return accounts


def _last_import(store: Store, tx: Transaction) -> tuple[list[Account], list[LocalDraft]]:
    """The lessons and open drafts of the last import that has any left, with what ticks have added from its files."""
    lessons = list(tx.lessons())
    live = [account for _, account in lessons if account.status not in ("removed", "superseded")]
    live_batches = {account.cohort for account in live}
    waiting = [note for note in open_drafts(store, tx) if note.batch]
    live_batches.update(note.batch for note in waiting if note.batch)
    notes = [note for note in store.drafts if note.batch in live_batches]
    note_batches = {note.batch for note in notes}
    batch = None
    imported_at = ""
    first_batch_of_root: dict[str, str | None] = {}
    for lesson, _ in lessons:
        if lesson.batch in live_batches and lesson.batch not in note_batches:
            batch, imported_at = lesson.batch, lesson.at
        if lesson.rule:
            first_batch_of_root.setdefault(lesson.rule.via, lesson.batch)
    # An approved note's lesson dates from its approval, so only its draft says when it was imported.
    for note in notes:
        if note.at >= imported_at:
            batch, imported_at = note.batch, note.at
    added_since = {rule.head.id for rule in lineages(tx) if batch and first_batch_of_root.get(rule.mirror.via) == batch}
    accounts = [account for account in live if account.cohort == batch or account.id in added_since]
    return accounts, [note for note in waiting if note.batch == batch]


def _take_back(tx: Transaction, account: Account) -> None:
    note = "its import was undone."
    if account.pinned:
        tx.append(Decision(**tx.stamp(), action="unpin", lesson=account.id, note=note, by="undo"))
    tx.append(Decision(**tx.stamp(), action="remove", lesson=account.id, note=note, by="undo"))
