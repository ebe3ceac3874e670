"""The flags that an edit does not answer, and that the new version therefore keeps."""

from darwin_memo.ledger.records import Lesson
from darwin_memo.store.transaction import Transaction


def still_flagged(tx: Transaction, version: Lesson) -> tuple[str, ...] | None:
    """The lessons that a version contradicts as the old one did, and the missing files that it still cites."""
    old, citation = tx.state.accounts.get(version.replaces or ""), tx.state.cited.get(version.replaces or "")
    cited = "\n".join((version.text, version.when or "", *version.paths))
    gone = [path for path in (citation.gone if citation else ()) if path in cited]
    others = [each for each in (old.conflicts if old else ()) if _contradicts(tx, version, each)]
    return (*others, *gone) or None


def _contradicts(tx: Transaction, version: Lesson, other: str) -> bool:
    from darwin_memo.lessons.compare.consolidation import contradicts

    if other not in tx.state.accounts or tx.state.accounts[other].status == "superseded":
        return False
    return contradicts(tx.get(Lesson, other), version, tx.state.cited)
