"""Whether a person stands behind a lesson. If one does, no agent can replace it."""

from darwin_memo.ledger.records import Lesson
from darwin_memo.store.transaction import Transaction


def persons_word(tx: Transaction, lesson: str) -> str | None:
    """In words that follow `which`."""
    if tx.state.accounts[lesson].pinned:
        return "is pinned"
    if tx.get(Lesson, lesson).origin == "user":
        return "a person wrote"
    steps = tx.steps(lesson)
    decided = tx.state.accounts[lesson].vouched or any(s.cause in ("approve", "confirm", "restore") for s in steps)
    return "a person vouched for" if decided or tx.state.accounts[lesson].held else None
