"""Which records the fold passes over, wherever they stand in the order."""

from collections import defaultdict
from collections.abc import Iterable

from darwin_memo.ledger.records import Decision, Forgetting, Lesson, Record, Retraction, Settlement, order


def contends(record: Record) -> bool:
    """Whether `void` needs to see this record."""
    if isinstance(record, Lesson):
        return record.replaces is not None
    return isinstance(record, Settlement | Forgetting | Decision | Retraction)


def void(records: Iterable[Record]) -> set[str]:
    """The ids of forgotten lessons, of decisions taken back, and of settlements whose ticket another has taken."""
    settlements: list[Settlement] = []
    erased: list[str] = []
    decisions: set[str] = set()
    retracted: set[str] = set()
    versions: defaultdict[str, list[str]] = defaultdict(list)
    for record in records:
        if isinstance(record, Settlement):
            settlements.append(record)
        elif isinstance(record, Forgetting):
            erased.extend(record.lessons)
        elif isinstance(record, Decision):
            decisions.add(record.id)
        elif isinstance(record, Retraction):
            retracted.add(record.decision)
        elif isinstance(record, Lesson) and record.replaces:
            versions[record.replaces].append(record.id)

    passed_over = decisions & retracted
    while erased:
        lesson = erased.pop()
        passed_over.add(lesson)
        erased.extend(versions.pop(lesson, ()))

    taken: set[str] = set()
    for settlement in sorted(settlements, key=lambda each: (each.by != "ci", order(each))):
        if taken.isdisjoint(settlement.tickets):
            taken.update(settlement.tickets)
        else:
            passed_over.add(settlement.id)
    return passed_over
