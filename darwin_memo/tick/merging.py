"""Which lessons a tick makes one."""

from collections.abc import Iterator

from msgspec.structs import replace

from darwin_memo.ledger.economy import plan_merges
from darwin_memo.ledger.records import Lesson, Merge, cues_of
from darwin_memo.lessons.add import new_lesson
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.duplicates import Family, Survey
from darwin_memo.lessons.relation import canonical
from darwin_memo.store.transaction import Transaction


def merges_for(tx: Transaction, survey: Survey, empty: frozenset[str]) -> tuple[Merge, ...]:
    """For the next tick, which leaves the `empty` lessons without energy. Writes the versions that it will let in."""
    economy = tx.config.economy
    merges: list[Merge] = []
    for family in survey.families(economy, empty):
        planned = plan_merges(_pairs(tx, family), tx.state, economy)
        into = family.keeper.id if family.survivor == family.keeper else _write_survivor(tx, family)
        merges += [replace(merge, into=into) for merge in planned]
    return tuple(merges)


def _pairs(tx: Transaction, family: Family) -> Iterator[Merge]:
    """A duplicate is a rediscovery if its words are its own, and it was not written with the keeper in view."""
    keeper = family.keeper
    if all(canonical(duplicate.text) == canonical(keeper.text) for duplicate in family.duplicates):
        yield from (Merge(duplicate.id, keeper.id) for duplicate in family.duplicates)
        return
    # Its versions, and the lessons that it has taken in before.
    known = [lesson for lesson, _ in tx.lessons() if (now := tx.state.follow(lesson.id)) and now.id == keeper.id]
    for duplicate in family.duplicates:
        is_copy = any(_is_copy(duplicate, lesson) for lesson in known)
        yield Merge(duplicate.id, keeper.id, rediscovered=not is_copy and not _was_served(tx, known, duplicate))
        known.append(duplicate)


def _is_copy(lesson: Lesson, other: Lesson) -> bool:
    is_imported_again = lesson.source and lesson.source == other.source and lesson.batch != other.batch
    return bool(is_imported_again) or canonical(lesson.text) == canonical(other.text)


def _was_served(tx: Transaction, known: list[Lesson], duplicate: Lesson) -> bool:
    """Whether a ticket that the duplicate's writer could have seen holds one of the known lessons."""
    ids = {lesson.id for lesson in known}
    earlier = (ticket for ticket in tx.state.tickets.values() if ticket.seq < duplicate.seq)
    return any(ticket.opened < duplicate.at and ids & {*ticket.ranks, *ticket.briefed} for ticket in earlier)


def _write_survivor(tx: Transaction, family: Family) -> str:
    """Held and empty, so that it takes effect only with the tick, and on one branch of two that make the same merge."""
    survivor = family.survivor
    draft = Draft(
        text=survivor.text,
        when=survivor.when,
        kind=survivor.kind,
        paths=survivor.paths,
        origin=survivor.origin,
        source=survivor.source,
        evidence=survivor.evidence,
        **cues_of(survivor),
    )
    held = "it adds what the lesson's duplicates had, and comes in with their merge"
    duplicates = tuple(duplicate.id for duplicate in family.duplicates)
    version = new_lesson(tx, draft, held=held, start=0, replaces=survivor.id, derived=duplicates)
    tx.append(version)
    return version.id
