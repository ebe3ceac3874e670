"""Plans which duplicates a tick merges, and writes the versions that they are merged into."""

from msgspec.structs import replace

from darwin_memo.ledger.economy import plan_merges
from darwin_memo.ledger.records import Lesson, Merge, cues_of
from darwin_memo.lessons.add import new_lesson
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.duplicates import Family, Survey
from darwin_memo.lessons.relation import meaningful_words
from darwin_memo.store.transaction import Transaction


def merges_for(tx: Transaction, survey: Survey, empty: frozenset[str]) -> tuple[Merge, ...]:
    """The merges of the next tick, which leaves the `empty` lessons without energy.

    Where the duplicates add something to the lesson that is kept, this writes the new version that the tick lets in.
    """
    economy = tx.config.economy
    merges = []
    for family in survey.families(economy, empty):
        planned = plan_merges(_merges_into_keeper(tx, family), tx.state, economy)
        into = family.keeper.id
        if family.survivor != family.keeper:
            into = _write_survivor(tx, family)
        for merge in planned:
            merges.append(replace(merge, into=into))
    return tuple(merges)


def _merges_into_keeper(tx: Transaction, family: Family) -> list[Merge]:
    """One for each duplicate. It is a rediscovery if its words are its own, and its writer had not seen the keeper."""
    keeper = family.keeper
    if all(meaningful_words(duplicate.text) == meaningful_words(keeper.text) for duplicate in family.duplicates):
        return [Merge(duplicate.id, keeper.id) for duplicate in family.duplicates]
    known = _lessons_leading_to(tx, keeper)
    merges = []
    for duplicate in family.duplicates:
        is_copy = any(_is_copy(duplicate, lesson) for lesson in known)
        is_rediscovered = not is_copy and not _were_served_before(tx, known, duplicate)
        merges.append(Merge(duplicate.id, keeper.id, rediscovered=is_rediscovered))
        known.append(duplicate)
    return merges


def _lessons_leading_to(tx: Transaction, keeper: Lesson) -> list[Lesson]:
    """The keeper's versions, and the lessons that it has taken in before."""
    lessons = []
    for lesson, _ in tx.lessons():
        current = tx.state.follow(lesson.id)
        if current and current.id == keeper.id:
            lessons.append(lesson)
    return lessons


def _is_copy(lesson: Lesson, other: Lesson) -> bool:
    """Whether the two have the same words, or came with two imports of the same source."""
    if lesson.source and lesson.source == other.source and lesson.batch != other.batch:
        return True
    return meaningful_words(lesson.text) == meaningful_words(other.text)


def _were_served_before(tx: Transaction, lessons: list[Lesson], duplicate: Lesson) -> bool:
    """Whether a ticket that the duplicate's writer could have seen holds one of the lessons."""
    ids = {lesson.id for lesson in lessons}
    for ticket in tx.state.tickets.values():
        is_earlier = ticket.seq < duplicate.seq and ticket.opened < duplicate.at
        if is_earlier and not ids.isdisjoint([*ticket.ranks, *ticket.briefed]):
            return True
    return False


def _write_survivor(tx: Transaction, family: Family) -> str:
    """Writes the version that has what the duplicates add, and returns its id.

    It is held and has no energy, so that it takes effect only with the tick, and on only one of two branches that make
    the same merge.
    """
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
    reason = "it adds what the lesson's duplicates had, and comes in with their merge"
    duplicates = tuple(duplicate.id for duplicate in family.duplicates)
    version = new_lesson(tx, draft, held=reason, start=0, replaces=survivor.id, derived=duplicates)
    tx.append(version)
    return version.id
