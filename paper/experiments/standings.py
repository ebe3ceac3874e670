"""Today's ledger as a curator: each lesson is settled by its standing."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.plan_tick import plan_upkeep
from darwin_memo.ledger.standings import said_of
from paper.experiments.ledger import Ledger
from paper.experiments.world import Seen, Use


class Standings(Ledger):
    def __init__(self, economy: Economy) -> None:
        super().__init__(economy, plan_upkeep)

    def _sights(self, use: Use) -> dict[str, Any]:
        return {"sights": {self._ids[each.lesson]: ("finding",) for each in use.served if each.finding}}

    def _feedback(self, use: Use) -> dict[str, Any]:
        return {word: self._called(use, word) for word in ("applied", "ignored", "unrelated")}

    def _entries(self, ticket: str, served: Sequence[Seen], outcome: credit.Outcome) -> list[r.Entry]:
        state, economy, tickets = self._state, self._economy, [self._state.tickets[ticket]]
        shares, said, entries = credit.shares(tickets, state, economy), said_of(tickets, state), []
        for each in served:
            lesson = self._ids[each.lesson]
            signs = replace(
                said[lesson],
                share=shares[lesson],
                finding="module.py:1" if each.finding == "left" else None,
                elsewhere=each.elsewhere,
                touched=each.touched,
            )
            entries.append(credit.entry_by_standing(state.accounts[lesson], signs, outcome, state, economy))
        return entries
