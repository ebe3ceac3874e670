"""The flags that an edit does not answer, and that the new version therefore keeps."""

from msgspec.structs import replace

from darwin_memo.ledger.records import CHECKS, Lesson, has_check
from darwin_memo.store.transaction import Transaction


def still_flagged(tx: Transaction, version: Lesson) -> tuple[str, ...] | None:
    """The lessons that a version contradicts as the old one did, and the missing files that it still cites."""
    old, citation = tx.state.accounts.get(version.replaces or ""), tx.state.cited.get(version.replaces or "")
    cited = "\n".join((version.text, version.when or "", *version.paths))
    gone = [path for path in (citation.gone if citation else ()) if path in cited]
    others = [each for each in (old.conflicts if old else ()) if _contradicts(tx, version, each)]
    return (*others, *gone) or None


def with_carried_check(tx: Transaction, version: Lesson, old: Lesson) -> Lesson:
    """Notes on a version what it keeps of the old check. Whoever rewords a lesson has not judged that."""
    if not has_check(old):
        return version
    carries = any(set(getattr(version, check) or ()).intersection(getattr(old, check) or ()) for check in CHECKS)
    if carries and not tx.account(old.id).vouched:
        version = replace(version, check_waits=True)
    if _reach(tx, version) == _reach(tx, old):
        version = replace(version, same_check=True)
    return version


def _reach(tx: Transaction, lesson: Lesson) -> list[set[str]]:
    """All that decides where its check has a finding."""
    patterns = [getattr(lesson, check) for check in CHECKS]
    if lesson.needs or lesson.needs_run:
        patterns.append(lesson.on_code)
    return [set(items or ()) for items in (tx.state.paths(lesson.id, lesson.paths), *patterns)]


def _contradicts(tx: Transaction, version: Lesson, other: str) -> bool:
    from darwin_memo.lessons.compare.consolidation import contradicts

    if other not in tx.state.accounts or tx.state.accounts[other].status == "superseded":
        return False
    return contradicts(tx.get(Lesson, other), version, tx.state.cited)
