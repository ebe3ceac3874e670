"""What `learn` proposed, and no person has decided on."""

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Decision, Learning, Lesson, order, short
from darwin_memo.lessons.holding import screen
from darwin_memo.store.folder import Store

# The `source` of a proposal.
LEARNED = "learn"


class Doubted(Struct, frozen=True):
    """An active lesson, and the evidence on which `learn` proposes to remove it."""

    id: str
    text: str
    evidence: tuple[str, ...]


def held_proposals(store: Store) -> list[str]:
    """The ids that one command may decide together. A lesson's own fields could be forged, so the runs name them."""
    waiting = []
    with store.transaction() as tx:
        proposed = (lesson for run in tx.every(Learning) for lesson in run.proposed)
        for account in filter(None, map(tx.state.follow, proposed)):
            if account.status != "held":
                continue
            if reason := screen(tx.get(Lesson, account.id)):
                store.tell(f"Left out {short(account.id)}: {reason}. Decide on it by its id.")
            else:
                waiting.append(account.id)
    if not waiting:
        raise MemoError("No proposal of `learn` is waiting. See what else waits with: darwin-memo review")
    return waiting


def doubted_lessons(store: Store) -> list[Doubted]:
    """A later decision on the lesson, or a new version of it, ends the doubt."""
    doubted = {}
    with store.transaction() as tx:
        doubts = [(doubt, order(run)) for run in tx.every(Learning) for doubt in run.doubted]
        decided = {decision.lesson: order(decision) for decision in tx.every(Decision)} if doubts else {}
        for doubt, raised in doubts:
            account = tx.state.accounts.get(doubt.lesson)
            if account and account.status == "active" and decided.get(doubt.lesson, raised) <= raised:
                doubted[account.id] = Doubted(account.id, tx.get(Lesson, account.id).text, doubt.evidence)
    return list(doubted.values())
