"""The product's own ledger as a curator, in the words that release 0.1.0 knows too."""

from collections.abc import Callable, Sequence
from typing import Any

from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.state import State
from paper.experiments.world import LESSONS, Seen, Use, Word

_BINDING = r.Binding(commit="0" * 40, fingerprint="", paths=())


class Ledger:
    """Writes the records that a query, feedback, a settlement and a tick would, and folds them.

    `plan_upkeep` is handed in because releases keep it in different modules.
    """

    def __init__(self, economy: Economy, plan_upkeep: Callable[..., Any]) -> None:
        self._economy, self._plan_upkeep, self._state, self._seq = economy, plan_upkeep, State(), 0
        self._rates = economy.upkeep()
        lessons = [r.Lesson(**self._stamp(), text="A lesson.", start=economy.start) for _ in LESSONS]
        self._ids = [lesson.id for lesson in lessons]
        for lesson in lessons:
            apply(self._state, lesson)

    def keeps(self, lesson: int) -> bool:
        return self._state.accounts[self._ids[lesson]].status == "active"

    def observe(self, use: Use) -> None:
        served = tuple(self._ids[each.lesson] for each in use.served)
        ticket = r.Ticket(
            **self._stamp(), repository="", task="", caller="", binding=_BINDING, served=served, **self._sights(use)
        )
        apply(self._state, ticket)
        if use.served[0].said:
            apply(self._state, r.Feedback(**self._stamp(), by="agent", ticket=ticket.id, **self._feedback(use)))
        outcome = credit.Outcome(accepted=True, fixed=use.fixed, broke=use.broke)
        settlement = r.Settlement(
            **self._stamp(),
            tickets=(ticket.id,),
            by="ci",
            repository="",
            task="",
            base=_BINDING.commit,
            head=_BINDING.commit,
            fingerprint="",
            accepted=True,
            cap=self._economy.cap,
            entries=tuple(self._entries(ticket.id, use.served, outcome)),
            fixed=r.Cases(use.fixed),
            broke=r.Cases(use.broke),
        )
        apply(self._state, settlement)

    def end_day(self) -> None:
        state, economy = self._state, self._economy
        plan = self._plan_upkeep(state, [], economy)
        rates = {"cap": economy.cap, "upkeep": self._rates, "enrolled": plan.enrolled, "removed": plan.removed}
        apply(state, r.Tick(**self._stamp(), number=state.totals.tick + 1, day="", **rates))
        state.steps.clear()
        state.tickets.clear()

    def _sights(self, use: Use) -> dict[str, Any]:
        return {}

    def _feedback(self, use: Use) -> dict[str, Any]:
        return {"applied": self._called(use, "applied")}

    def _entries(self, ticket: str, served: Sequence[Seen], outcome: credit.Outcome) -> list[r.Entry]:
        state, economy = self._state, self._economy
        shares = credit.shares([state.tickets[ticket]], state, economy)
        return [credit.entry(state.accounts[each], shares[each], outcome, state, economy) for each in shares]

    def _called(self, use: Use, word: Word) -> tuple[str, ...]:
        return tuple(self._ids[each.lesson] for each in use.served if each.said == word)

    def _stamp(self) -> dict[str, Any]:
        self._seq += 1
        return {"format": r.FORMAT, "id": f"{self._seq:016x}", "seq": self._seq, "at": "2026-01-01T00:00:00Z"}
