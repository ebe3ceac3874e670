"""What `learn` proposed, and no person has decided on."""

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Decision, Learning, Lesson, order, short
from darwin_memo.lessons.holding import screen
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# The `source` of a proposal.
LEARNED = "learn"


class Doubted(Struct, frozen=True):
    """An active lesson, and the evidence on which `learn` proposes to remove it."""

    id: str
    text: str
    evidence: tuple[str, ...]


def held_proposals(store: Store) -> list[str]:
    """The ids that one command may decide together."""
    with store.transaction() as tx:
        proposals = waiting_proposals(tx)
    waiting = []
    for lesson, suspicion in proposals.items():
        if suspicion:
            store.tell(f"Left out {short(lesson)}: {suspicion}. Decide on it by its id.")
        else:
            waiting.append(lesson)
    if not waiting:
        raise MemoError("No proposal of `learn` is waiting. See what else waits with: darwin-memo review")
    return waiting


def waiting_proposals(tx: Transaction) -> dict[str, str | None]:
    """By id, with what is suspect in each. A lesson's own fields could be forged, so the runs name them."""
    proposed = (lesson for run in tx.every(Learning) for lesson in run.proposed)
    accounts = filter(None, map(tx.state.follow, proposed))
    return {account.id: screen(tx.get(Lesson, account.id)) for account in accounts if account.status == "held"}


def doubted_lessons(store: Store) -> list[Doubted]:
    with store.transaction() as tx:
        return doubted_in(tx)


def doubted_in(tx: Transaction) -> list[Doubted]:
    """A later decision on the lesson, or a new version of it, ends the doubt."""
    doubted = {}
    doubts = [(doubt, order(run)) for run in tx.every(Learning) for doubt in run.doubted]
    decided = {decision.lesson: order(decision) for decision in tx.every(Decision)} if doubts else {}
    for doubt, raised in doubts:
        account = tx.state.accounts.get(doubt.lesson)
        if account and account.status == "active" and decided.get(doubt.lesson, raised) <= raised:
            doubted[account.id] = Doubted(account.id, tx.get(Lesson, account.id).text, doubt.evidence)
    return list(doubted.values())
