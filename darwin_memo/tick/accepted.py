"""Reads what became of lessons' checks in the changes that the default branch has accepted since the last tick."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base.secrets import mask
from darwin_memo.checks.accepted import accepted_changes
from darwin_memo.checks.backtest import Replayed, replay
from darwin_memo.checks.catches import early_catches, note_files
from darwin_memo.cues.changes import fork_point
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Acceptance, Consultation, Lesson, Record, Tick
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import places_on

# Of a longer backlog only the newest changes count, as they weigh most anyway.
_MOST_CHANGES = 2000
_CURSORS_TRIED = 30


class Read(NamedTuple):
    """The changes up to the commit `through` in which a check applied, oldest first."""

    changes: list[Acceptance]
    through: str | None


class _Check(NamedTuple):
    """A lesson with a check, and the file of the record that made it active."""

    lesson: Lesson
    activated_by: str


def read_accepted(store: Store, revision: str = "HEAD") -> Read:
    """Holds the store's lock only for moments, since it may have to fetch pull requests."""
    with store.transaction() as tx:
        checks = _active_checks(tx)
        cursors = [tick.through for tick in tx.every(Tick) if tick.through] if checks else []
    tip = _accepted_tip(store, revision) if checks else None
    start = tip and (_last_read(store, cursors, tip) or _first_arrival(store, checks.values(), tip))
    if not (tip and start):
        return Read([], None)
    changes = []
    unread = accepted_changes(store, tip, after=start, last=_MOST_CHANGES)
    for replayed in replay(store, [check.lesson for check in checks.values()], unread):
        if in_force := _in_force(store, checks, replayed):
            changes.append(_acceptance(store, replayed, in_force))
    # A shallow clone may have hidden changes, which the next whole one must still find.
    return Read(changes, None if store.git.is_shallow() else tip)


def _accepted_tip(store: Store, revision: str) -> str | None:
    """The newest commit of `revision` that the default branch has."""
    git, branch = store.git, store.default_branch()
    if revision != "HEAD" or git.branch() == branch:
        return git.commit(revision)
    head = git.commit("HEAD")
    shares_history = head and any(git.merge_base(tip, head) for tip in git.tips(branch))
    return fork_point(store) if shares_history else None


def _active_checks(tx: Transaction) -> dict[str, _Check]:
    checks = {}
    for lesson, account in tx.lessons():
        if account.status == "active" and (lesson.forbid or lesson.needs):
            scoped = replace(lesson, paths=tx.state.paths(lesson.id, lesson.paths))
            checks[lesson.id] = _Check(scoped, codec.path_of(_activation(tx, lesson)))
    return checks


def _activation(tx: Transaction, lesson: Lesson) -> Record:
    """The lesson itself, or what last approved or restored it."""
    record: Record = lesson
    was_active = False
    for step in tx.steps(lesson.id):
        if step.status == "active" and not was_active:
            record = tx.find(step.record) or lesson
        was_active = step.status == "active"
    return record


def _last_read(store: Store, cursors: list[str], tip: str) -> str | None:
    """Where an earlier tick stopped. History may have been rewritten since, so that not every such commit is in it."""
    newest = list(dict.fromkeys(reversed(cursors)))[:_CURSORS_TRIED]
    return next((commit for commit in newest if store.git.is_ancestor(commit, tip)), None)


def _first_arrival(store: Store, checks: Collection[_Check], tip: str) -> str | None:
    """The commit that brought the oldest of these checks to the branch."""
    paths = "".join(f"{store.root.name}/{check.activated_by}\n" for check in checks)
    options = ("--first-parent", "--no-show-signature", "--format=%H", "--stdin")
    arrivals = store.git.run("log", *options, feed=f"{tip}\n--\n{paths}".encode()).split()
    return arrivals[-1] if arrivals else None


def _in_force(store: Store, checks: dict[str, _Check], replayed: Replayed) -> list[str]:
    """The checks that applied to a change, and that the branch had before it."""
    applied = sorted(replayed.results)
    files = commits.contents(store, replayed.change.span.base, (checks[lesson].activated_by for lesson in applied))
    return [lesson for lesson, content in zip(applied, files, strict=True) if content is not None]


def _acceptance(store: Store, replayed: Replayed, lessons: list[str]) -> Acceptance:
    change, early = replayed.change, _caught_early(store, replayed)
    kept, met, caught, overruled = [], [], {}, {}
    for lesson in lessons:
        result = replayed.results[lesson]
        place = mask(result.finding.where()) if result.finding else ""
        if result.fate == "overruled":
            overruled[lesson] = place
        elif result.fate == "caught" or lesson in early:
            caught[lesson] = place
        elif result.met:
            met.append(lesson)
        else:
            kept.append(lesson)
    tickets: list[TicketState] = []
    if caught or overruled:
        with store.transaction() as tx:
            tickets = _tickets_of(store, tx, replayed)
            shown = places_on(tx, tickets)
        for note in note_files(store):
            if note.counted == change.span.head:
                shown = note.places | shown
        caught = {lesson: place or shown.get(lesson, "") for lesson, place in caught.items()}
    return Acceptance(
        key=_key(replayed),
        commit=change.span.head,
        day=change.day,
        pull_request=change.pull_request,
        kept=tuple(kept),
        met=tuple(met),
        caught=caught,
        overruled=overruled,
        excused=tuple(lesson for lesson in overruled if replayed.results[lesson].excused),
        tickets=tuple(ticket.id for ticket in tickets),
    )


def _tickets_of(store: Store, tx: Transaction, replayed: Replayed) -> list[TicketState]:
    """Those to which the change added a record."""
    options = ("--name-only", "--relative", "--no-renames", "--diff-filter=A")
    tickets = {}
    for path in store.git.names("diff", *options, *replayed.change.span, "--", f"{store.root.name}/events"):
        record = tx.find(codec.id_of(path))
        if ticket := tx.state.tickets.get(record.ticket if isinstance(record, Consultation) else codec.id_of(path)):
            tickets[ticket.id] = ticket
    return list(tickets.values())


def _caught_early(store: Store, replayed: Replayed) -> set[str]:
    with store.transaction() as tx:
        accounts = map(tx.state.follow, early_catches(store, tx, replayed))
        return {account.id for account in accounts if account}


def _key(replayed: Replayed) -> str:
    """From what the change says and does, not from its commit, which a rebase would alter."""
    lines = [(file.path, file.added, file.removed) for file in replayed.files]
    return digest(ascii((replayed.change.subject, lines)))[:16]
