"""Decides the store's real events anew under another economy. The tasks and their outcomes stay as they were."""

from collections.abc import Iterable

from msgspec.structs import replace

from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.plan_tick import plan_upkeep
from darwin_memo.ledger.room import Room
from darwin_memo.ledger.standings import signs_in
from darwin_memo.ledger.state import State


class Replay:
    """`missed` counts the shares that went to lessons which this economy would already have removed."""

    def __init__(self, records: Iterable[r.Record], actual: Economy, economy: Economy, room: Room) -> None:
        self.state, self.missed = State(), 0
        self._actual, self._economy, self._room = actual, economy, room
        self._pending: set[str] = set()
        for record in records:
            apply(self.state, self._decided(record))
            self.state.steps.clear()

    def _decided(self, record: r.Record) -> r.Record:
        economy, state = self._economy, self.state
        match record:
            case r.Lesson() if record.start == self._actual.start:
                return replace(record, start=economy.start)
            case r.Ticket():
                self._pending.add(record.id)
            case r.Settlement():
                return replace(record, cap=economy.cap, entries=tuple(self._entries(record)))
            case r.Decision(action="confirm") if (account := state.follow(record.lesson)) and account.removed_by:
                return record  # With the starting energy, it would bring back a lesson that these settings starve.
            case r.Decision() if account := state.follow(record.lesson):
                energy, rest = economy.terms(record.action, account.kind)
                return replace(record, energy=energy, rest=record.rest if record.absorbs else rest)
            case r.Tick() if record.number > state.totals.tick:
                self._pending = {each for each in self._pending if state.tickets[each].status == "pending"}
                plan = plan_upkeep(state, [state.tickets[each] for each in self._pending], economy, self._room)
                return replace(
                    record, cap=economy.cap, upkeep=economy.upkeep(), expired=plan.expired, removed=plan.removed
                )
        return record

    def _entries(self, task: r.Settlement) -> Iterable[r.Entry]:
        state, economy = self.state, self._economy
        outcome = credit.Outcome(
            accepted=task.accepted, fixed=task.fixed.count, broke=task.broke.count, reproduced=task.reproduced.count
        )
        tickets = [state.tickets[each] for each in task.tickets if each in state.tickets]
        shares = credit.shares(tickets, state, economy)
        for lesson, entry in credit.judged(task, state).items():
            account, share = state.accounts[lesson], shares.get(lesson, entry.share)
            if account.status == "removed":
                self.missed += entry.share > 0
            elif entry.standing is None:
                yield credit.entry(account, share, outcome, state, economy)
            else:
                spared = replace(outcome, warned=outcome.broke) if entry.rest or entry.outside else outcome
                anew = credit.entry_by_standing(account, signs_in(entry, share), spared, state, economy)
                yield replace(anew, outside=entry.outside)
