"""Ways to decide which lessons stay. Every one with energy is the product's own ledger, under other settings."""

from collections import Counter
from typing import Any

from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.plan_tick import plan_upkeep
from darwin_memo.ledger.state import State
from paper.experiments.world import LESSONS, Use

_BINDING = r.Binding(commit="0" * 40, fingerprint="", paths=())


class TimeToLive:
    """Every lesson goes after so many days: 0 is no memory, and more than a year keeps everything."""

    def __init__(self, days: int) -> None:
        self._left = days

    def keeps(self, lesson: int) -> bool:
        return self._left > 0

    def observe(self, use: Use) -> None:
        pass

    def end_day(self) -> None:
        self._left -= 1


class Strikes:
    """A regression strikes the lessons applied, else the first served. A clean task `forgives` part of a strike."""

    def __init__(self, limit: float, forgives: float = 0.0) -> None:
        self._limit, self._forgives = limit, forgives
        self._strikes: dict[int, float] = Counter()

    def keeps(self, lesson: int) -> bool:
        return self._strikes[lesson] < self._limit

    def observe(self, use: Use) -> None:
        for lesson in use.served[:1] if use.applied is None else use.applied:
            self._strikes[lesson] = max(0, self._strikes[lesson] + (1 if use.broke else -self._forgives))

    def end_day(self) -> None:
        pass


class Ledger:
    """Writes the records that a query, feedback, a settlement and a tick would, and folds them."""

    def __init__(self, economy: Economy) -> None:
        self._economy, self._state, self._seq = economy, State(), 0
        lessons = [r.Lesson(**self._stamp(), text=sort, start=economy.start) for sort in LESSONS]
        self._ids = [lesson.id for lesson in lessons]
        for lesson in lessons:
            apply(self._state, lesson)

    def _stamp(self) -> dict[str, Any]:
        self._seq += 1
        return {"format": r.FORMAT, "id": f"{self._seq:016x}", "seq": self._seq, "at": "2026-01-01T00:00:00Z"}

    def keeps(self, lesson: int) -> bool:
        return self._state.accounts[self._ids[lesson]].status == "active"

    def observe(self, use: Use) -> None:
        state, economy = self._state, self._economy
        served = tuple(self._ids[each] for each in use.served)
        ticket = r.Ticket(**self._stamp(), repository="", task="", caller="", binding=_BINDING, served=served)
        apply(state, ticket)
        if use.applied is not None:
            applied = tuple(self._ids[each] for each in use.applied)
            apply(state, r.Feedback(**self._stamp(), by="agent", ticket=ticket.id, applied=applied))
        outcome = credit.Outcome(accepted=True, fixed=use.fixed, broke=use.broke)
        shares = credit.shares([state.tickets[ticket.id]], state, economy)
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
            cap=economy.cap,
            entries=tuple(credit.entry(state.accounts[each], shares[each], outcome, state, economy) for each in shares),
            fixed=r.Cases(use.fixed),
            broke=r.Cases(use.broke),
        )
        apply(state, settlement)

    def end_day(self) -> None:
        state, economy = self._state, self._economy
        plan = plan_upkeep(state, [], economy)
        rates = {"cap": economy.cap, "upkeep": economy.upkeep(), "enrolled": plan.enrolled, "removed": plan.removed}
        apply(state, r.Tick(**self._stamp(), number=state.totals.tick + 1, day="", **rates))
        state.steps.clear()
