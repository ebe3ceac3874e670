"""Today's ledger as a curator: with the brief, standings, checks that accepted changes settle, and room."""

import random
from typing import Any

from msgspec.structs import replace

from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.credit import evidence_from_tickets
from darwin_memo.ledger.economy import Economy, accrue
from darwin_memo.ledger.room import Room, place_in_line, plan_upkeep
from darwin_memo.ledger.rulings import decide_ruling, records_after
from paper.experiments.ledger import Ledger
from paper.experiments.world import Seen, Setting, Traits, Use, traits

_PLACE = "module.py:1"


def room_for(count: int, lessons: list[r.Lesson]) -> Room:
    """Every lesson is one token long, and none is a rule."""
    by_id = {lesson.id: lesson for lesson in lessons}
    return Room(tokens=count, lesson=by_id.__getitem__, size=lambda _: 1, is_rule=lambda _: False)


class FullBlame(Ledger):
    """No standings, checks or room: a lesson goes as soon as it has no energy."""

    def plan(self) -> dict[str, Any]:
        upkeep = plan_upkeep(self.state, [], self.economy, room_for(0, self.lessons))
        return {"enrolled": upkeep.enrolled, "removed": upkeep.removed}


class Today(Ledger):
    """Without `spares`, a lesson that has run out goes as if its room were needed."""

    def __init__(self, economy: Economy, setting: Setting, seed: int, *, spares: bool = True) -> None:
        self._traits = traits(seed, setting.cues)
        super().__init__(economy, [_fields(has) for has in self._traits])
        self._brief_size = setting.room
        self._room = room_for(setting.room if spares else 0, self.lessons)
        # The order of the lessons must not favour a sort.
        self._age = random.Random(seed).sample(range(len(self.lessons)), len(self.lessons))
        self._accepted: list[r.Acceptance] = []
        self._brief = self._choose_brief()

    def delivers(self, lesson: int) -> bool:
        """A lesson that the brief left out comes only by a cue, a path or a check."""
        has = self._traits[lesson]
        return self.keeps(lesson) and (lesson in self._brief or has.is_cued or has.has_paths or has.forbids)

    def observe(self, use: Use) -> None:
        super().observe(use)
        checked = [seen for seen in use.served if self._traits[seen.lesson].forbids and not seen.elsewhere]
        if checked:
            self._accepted.append(self._acceptance(checked))

    def end_day(self) -> None:
        super().end_day()
        self._accepted.clear()
        self._brief = self._choose_brief()

    def ticket_fields(self, use: Use) -> dict[str, Any]:
        """The lessons that cues brought, then those whose paths the change touched. Others leave no trace."""
        brought, touched = [], []
        for seen in use.served:
            has = self._traits[seen.lesson]
            if has.is_cued or seen.finding:
                brought.append(self.ids[seen.lesson])
            elif has.has_paths and not seen.elsewhere:
                touched.append(self.ids[seen.lesson])
        sights = {self.ids[seen.lesson]: ("finding",) for seen in use.served if seen.finding}
        return {"served": (*brought, *touched), "briefed": tuple(touched), "sights": sights}

    def entries(self, ticket: str, use: Use, outcome: credit.Outcome) -> list[r.Entry]:
        state, economy, tickets = self.state, self.economy, [self.state.tickets[ticket]]
        shares, said, entries = credit.shares(tickets, state, economy), evidence_from_tickets(tickets, state), []
        for seen in use.served:
            lesson = self.ids[seen.lesson]
            if lesson in shares:
                finding = _PLACE if seen.finding == "left" else None
                evidence = replace(said[lesson], share=shares[lesson], finding=finding, elsewhere=seen.elsewhere)
                entries.append(credit.entry_by_standing(state.accounts[lesson], evidence, outcome, state, economy))
        return entries

    def plan(self) -> dict[str, Any]:
        state, economy = self.state, self.economy
        rulings = []
        for lesson, record in records_after(self._accepted, state).items():
            if state.accounts[lesson].status == "active":
                rulings.append(decide_ruling(state.accounts[lesson], record, economy))
        upkeep = plan_upkeep(state, [], economy, self._room, rulings=rulings)
        checks = {"accepted": tuple(self._accepted), "rulings": tuple(rulings)}
        return {"enrolled": upkeep.enrolled, "removed": upkeep.removed, **checks}

    def _acceptance(self, checked: list[Seen]) -> r.Acceptance:
        def having(finding: str | None) -> list[str]:
            return [self.ids[seen.lesson] for seen in checked if seen.finding == finding]

        return r.Acceptance(
            key=self._stamp()["id"],
            commit="0" * 40,
            day="",
            kept=tuple(having(None)),
            caught=dict.fromkeys(having("removed"), _PLACE),
            overruled=dict.fromkeys(having("left"), _PLACE),
        )

    def _choose_brief(self) -> set[int]:
        def place(lesson: int) -> tuple[Any, ...]:
            return place_in_line(self.lessons[lesson], accrue(self.state.accounts[self.ids[lesson]], self.state))

        active = [lesson for lesson in self._age if self.keeps(lesson)]
        if len(active) > self._brief_size:
            active.sort(key=place)
        return set(active[: self._brief_size])


def _fields(has: Traits) -> dict[str, Any]:
    return {
        "paths": ("module.py",) if has.has_paths else (),
        "on_code": ("pattern",) if has.is_cued else None,
        "forbid": ("pattern",) if has.forbids else None,
    }
