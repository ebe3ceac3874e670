"""Which lessons a tick makes one."""

from darwin_memo.ledger.merges import plan_merges
from darwin_memo.ledger.records import Merge
from darwin_memo.lessons.compare.consolidation import Survey
from darwin_memo.store.transaction import Transaction


def merges_for(tx: Transaction, survey: Survey, empty: frozenset[str]) -> tuple[Merge, ...]:
    """For the next tick, which leaves the `empty` lessons without energy."""
    economy = tx.config.economy
    return plan_merges(survey.merges(economy, empty), tx.state, economy)
