"""The product's own ledger as a curator, in the words that every release knows."""

from collections.abc import Sequence
from typing import Any

from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.state import State
from paper.experiments.world import LESSONS, Use

_BINDING = r.Binding(commit="0" * 40, fingerprint="", paths=())


class Ledger:
    """Writes the records that a query, a settlement and a tick would, and folds them. Each release plans its own tick.

    `fields` are those of each lesson beside its text.
    """

    def __init__(self, economy: Economy, fields: Sequence[dict[str, Any]] = ({},) * len(LESSONS)) -> None:
        self.economy, self.state, self._seq = economy, State(), 0
        self._rates = economy.upkeep()
        self.lessons = [r.Lesson(**self._stamp(), text="A lesson.", start=economy.start, **more) for more in fields]
        self.ids = [lesson.id for lesson in self.lessons]
        for lesson in self.lessons:
            apply(self.state, lesson)

    def keeps(self, lesson: int) -> bool:
        return self.state.accounts[self.ids[lesson]].status == "active"

    def delivers(self, lesson: int) -> bool:
        return self.keeps(lesson)

    def observe(self, use: Use) -> None:
        fields = self.ticket_fields(use)
        if fields is None:
            return
        ticket = r.Ticket(**self._stamp(), repository="", task="", caller="", binding=_BINDING, **fields)
        apply(self.state, ticket)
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
            cap=self.economy.cap,
            entries=tuple(self.entries(ticket.id, use, outcome)),
            fixed=r.Cases(use.fixed),
            broke=r.Cases(use.broke),
        )
        apply(self.state, settlement)

    def end_day(self) -> None:
        rates = {"cap": self.economy.cap, "upkeep": self._rates}
        apply(self.state, r.Tick(**self._stamp(), number=self.state.totals.tick + 1, day="", **rates, **self.plan()))
        self.state.steps.clear()
        self.state.tickets.clear()

    def ticket_fields(self, use: Use) -> dict[str, Any] | None:
        """None where the task opens no ticket."""
        return {"served": tuple(self.ids[seen.lesson] for seen in use.served)} if use.served else None

    def entries(self, ticket: str, use: Use, outcome: credit.Outcome) -> list[r.Entry]:
        state, economy = self.state, self.economy
        shares = credit.shares([state.tickets[ticket]], state, economy)
        return [credit.entry(state.accounts[lesson], shares[lesson], outcome, state, economy) for lesson in shares]

    def plan(self) -> dict[str, Any]:
        """What the next tick decides."""
        raise NotImplementedError

    def _stamp(self) -> dict[str, Any]:
        self._seq += 1
        return {"format": r.FORMAT, "id": f"{self._seq:016x}", "seq": self._seq, "at": "2026-01-01T00:00:00Z"}
