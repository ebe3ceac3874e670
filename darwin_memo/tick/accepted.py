"""Reads what became of lessons' checks in the changes that the default branch has accepted since the last tick."""

from collections.abc import Collection
from typing import NamedTuple

from darwin_memo.base.secrets import mask
from darwin_memo.checks.accepted import accepted_changes
from darwin_memo.checks.backtest import Replayed, replay
from darwin_memo.checks.catches import early_catches, note_files
from darwin_memo.checks.findings import has_git_check
from darwin_memo.cues.changes import fork_point
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Acceptance, Consultation, Lesson, Record, Tick
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import places_on

# Of a longer backlog only the newest changes count, as they weigh most anyway.
_MAX_CHANGES = 2000
_MAX_STOPS_TRIED = 30


class Accepted(NamedTuple):
    """The changes up to the commit `through` in which a check applied, oldest first."""

    changes: list[Acceptance]
    through: str | None


class _Check(NamedTuple):
    """A lesson with a check, and the file of the record that made it active."""

    lesson: Lesson
    activated_by: str


def read_accepted(store: Store, revision: str = "HEAD") -> Accepted:
    """Replays the active checks on the changes that no tick has read.

    It holds the store's lock only for moments, since it may have to fetch pull requests.
    """
    nothing = Accepted(changes=[], through=None)
    with store.transaction() as tx:
        checks = _active_checks(tx)
        if not checks:
            return nothing
        stops = [tick.through for tick in tx.every(Tick) if tick.through]
    tip = _accepted_tip(store, revision)
    if not tip:
        return nothing
    start = _last_stop(store, stops, tip) or _first_arrival(store, checks.values(), tip)
    if not start:
        return nothing

    unread = accepted_changes(store, tip, after=start, last=_MAX_CHANGES)
    lessons = [check.lesson for check in checks.values()]
    changes = []
    for replayed in replay(store, lessons, unread):
        if in_force := _checks_in_force(store, checks, replayed):
            changes.append(_acceptance(store, replayed, in_force))
    if store.git.is_shallow():
        # A shallow clone may have hidden changes, which the next whole one must still find.
        return Accepted(changes, through=None)
    return Accepted(changes, through=tip)


def _active_checks(tx: Transaction) -> dict[str, _Check]:
    checks = {}
    for lesson, account in tx.lessons():
        if account.status == "active" and has_git_check(lesson):
            activated_by = codec.path_of(_activating_record(tx, lesson))
            checks[lesson.id] = _Check(tx.state.for_checking(lesson), activated_by)
    return checks


def _activating_record(tx: Transaction, lesson: Lesson) -> Record:
    """The lesson itself, or what last approved or restored it."""
    record: Record = lesson
    was_active = False
    for step in tx.steps(lesson.id):
        if step.status == "active" and not was_active:
            record = tx.find(step.record) or lesson
        was_active = step.status == "active"
    return record


def _accepted_tip(store: Store, revision: str) -> str | None:
    """The newest commit of `revision` that the default branch has."""
    git = store.git
    default_branch = store.default_branch()
    if revision != "HEAD" or git.branch() == default_branch:
        return git.commit(revision)
    head = git.commit("HEAD")
    if head and any(git.merge_base(tip, head) for tip in git.tips(default_branch)):
        return fork_point(store)
    return None


def _last_stop(store: Store, stops: list[str], tip: str) -> str | None:
    """The newest commit at which a tick stopped reading and that is still in the history, which may be rewritten."""
    newest_first = list(dict.fromkeys(reversed(stops)))
    for commit in newest_first[:_MAX_STOPS_TRIED]:
        if store.git.is_ancestor(commit, tip):
            return commit
    return None


def _first_arrival(store: Store, checks: Collection[_Check], tip: str) -> str | None:
    """The commit that brought the oldest of these checks to the branch."""
    paths = "".join(f"{store.root.name}/{check.activated_by}\n" for check in checks)
    options = ("--first-parent", "--no-show-signature", "--format=%H", "--stdin")
    arrivals = store.git.run("log", *options, feed=f"{tip}\n--\n{paths}".encode()).split()
    return arrivals[-1] if arrivals else None


def _checks_in_force(store: Store, checks: dict[str, _Check], replayed: Replayed) -> list[str]:
    """The lessons whose checks applied to a change, and that were active on the branch before it."""
    lessons = sorted(replayed.results)
    paths = [checks[lesson].activated_by for lesson in lessons]
    contents = commits.contents(store, replayed.change.span.base, paths)
    return [lesson for lesson, content in zip(lessons, contents, strict=True) if content is not None]


def _acceptance(store: Store, replayed: Replayed, lessons: list[str]) -> Acceptance:
    """Sorts the lessons by what became of their checks in one change."""
    caught_early = _caught_early(store, replayed)
    kept = []
    met = []
    caught = {}
    overruled = {}
    excused = []
    for lesson in lessons:
        result = replayed.results[lesson]
        place = mask(result.finding.where()) if result.finding else ""
        if result.fate == "overruled":
            overruled[lesson] = place
            if result.excused:
                excused.append(lesson)
        elif result.fate == "caught" or lesson in caught_early:
            caught[lesson] = place
        elif result.met:
            met.append(lesson)
        else:
            kept.append(lesson)

    tickets: list[TicketState] = []
    if caught or overruled:
        tickets, shown_at = _tickets_and_places(store, replayed)
        for lesson, place in caught.items():
            caught[lesson] = place or shown_at.get(lesson, "")
    change = replayed.change
    return Acceptance(
        key=_change_key(replayed),
        commit=change.span.head,
        day=change.day,
        pull_request=change.pull_request,
        kept=tuple(kept),
        met=tuple(met),
        caught=caught,
        overruled=overruled,
        excused=tuple(excused),
        tickets=tuple(ticket.id for ticket in tickets),
    )


def _caught_early(store: Store, replayed: Replayed) -> set[str]:
    """The lessons whose findings a hook or `check` showed during the work, under the ids that stand for them now."""
    lessons = set()
    with store.transaction() as tx:
        for lesson in early_catches(store, tx, replayed):
            if current := tx.state.follow(lesson):
                lessons.add(current.id)
    return lessons


def _tickets_and_places(store: Store, replayed: Replayed) -> tuple[list[TicketState], dict[str, str]]:
    """The tickets to which the change added a record, and where a hook or `check` showed each lesson's finding."""
    span = replayed.change.span
    with store.transaction() as tx:
        tickets_by_id = {}
        for path in commits.changed_paths(store, span.base, span.head, kinds="A", folder="events"):
            identifier = codec.id_of(path)
            record = tx.find(identifier)
            if isinstance(record, Consultation):
                identifier = record.ticket
            if identifier in tx.state.tickets:
                tickets_by_id[identifier] = tx.state.tickets[identifier]
        tickets = list(tickets_by_id.values())
        places = places_on(tx, tickets)
    for note in note_files(store):
        if note.counted == span.head:
            places = note.places | places
    return tickets, places


def _change_key(replayed: Replayed) -> str:
    """A hash of what the change says and does, and not of its commit, which a rebase would alter."""
    lines = [(file.path, file.added, file.removed) for file in replayed.files]
    return digest(ascii((replayed.change.subject, lines)))[:16]
