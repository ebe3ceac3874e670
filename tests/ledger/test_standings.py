import random

import pytest
from msgspec.structs import replace

from darwin_memo.ledger import credit, reasons
from darwin_memo.ledger.credit import Evidence
from darwin_memo.ledger.economy import Economy, accrue
from darwin_memo.ledger.flags import flags
from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.records import Decision, Lesson
from darwin_memo.ledger.room import Room, plan_upkeep
from darwin_memo.ledger.state import State
from tests.histories import settlement, stamp, tick

ECONOMY, LESSON, AT = Economy(), "1" * 16, "billing/refund.py:40"
CLEAN, BROKE, REJECTED = (
    credit.Outcome(accepted=True),
    credit.Outcome(accepted=True, broke=1),
    credit.Outcome(accepted=False),
)
HEEDED, OVERRULED = Evidence(earlier=AT), Evidence(finding=AT)


class Life:
    def __init__(self, **fields):
        self.state, self.seq = State(), 1
        self.lesson = Lesson(**stamp(LESSON, 1), text="Never round with float.", **fields)
        apply(self.state, self.lesson)

    @property
    def account(self):
        return accrue(self.state.accounts[LESSON], self.state)

    def write(self, make):
        self.seq += 1
        apply(self.state, make(self.seq, self.seq))

    def task(self, signs, outcome=CLEAN):
        entry = credit.entry_by_standing(self.account, signs, outcome, self.state, ECONOMY)
        self.write(lambda *at: settlement(*at, [], [entry], broke=outcome.broke))
        return entry

    def decide(self, action):
        energy, rest = ECONOMY.terms(action, "fact")
        self.write(lambda *at: Decision(**stamp(*at), action=action, lesson=LESSON, energy=energy, rest=rest))

    def day(self):
        room = Room(100, lambda _: self.lesson, lambda _: 10, lambda _: False)
        plan, number = plan_upkeep(self.state, [], ECONOMY, room), self.state.totals.tick + 1
        self.write(lambda *at: tick(*at, number, 1 / 180, enrolled=plan.enrolled, removed=plan.removed))

    def flags(self):
        return [flag.kind for flag in flags(self.account, self.state, ECONOMY)]


@pytest.mark.parametrize(
    ("signs", "outcome", "standing", "share", "blamed", "rests"),
    [
        (Evidence(finding=AT, said="applied", share=1), CLEAN, "overruled", 0, True, False),
        (Evidence(finding=AT, said="applied", share=1), BROKE, "ignored", 0, False, False),
        (Evidence(finding=AT, share=1), REJECTED, "ignored", 0, False, False),
        (Evidence(said="ignored", earlier=AT, share=1), BROKE, "ignored", 0, False, False),
        (Evidence(earlier=AT, said="unrelated"), CLEAN, "caught", 1, False, True),
        (Evidence(sights=frozenset(["finding"])), CLEAN, "caught", 1, False, True),
        (Evidence(earlier=AT), credit.Outcome(accepted=True, broke=2, warned=2), "caught", 1, False, True),
        (Evidence(earlier=AT), credit.Outcome(accepted=True, broke=2, warned=1), "caught", 1, True, False),
        (Evidence(earlier=AT, share=0.25), REJECTED, "served", 0.25, False, False),
        (Evidence(said="applied", elsewhere=True), CLEAN, "applied", 1, False, True),
        (Evidence(said="applied"), BROKE, "applied", 1, True, False),
        (Evidence(said="unrelated", share=1), BROKE, "unrelated", 0, False, False),
        (Evidence(elsewhere=True, share=1), CLEAN, "unrelated", 0, False, False),
        (Evidence(elsewhere=True, share=1, sights=frozenset(["command"])), CLEAN, "served", 1, False, True),
        (
            Evidence(elsewhere=True, share=0.25, sights=frozenset(["error", "mended"])),
            CLEAN,
            "served",
            0.25,
            False,
            True,
        ),
        (Evidence(share=1), CLEAN, "served", 1, False, True),
        (Evidence(share=1), BROKE, "served", 1, True, False),
        (Evidence(share=0.25), CLEAN, "served", 0.25, False, False),
        (Evidence(share=0), CLEAN, "served", 0, False, False),
    ],
)
def test_the_first_standing_that_fits_decides_share_blame_and_rest(signs, outcome, standing, share, blamed, rests):
    entry = Life().task(signs, outcome)
    assert (entry.standing, entry.share, entry.change < 0, entry.rest > 0) == (standing, share, blamed, rests)
    assert entry.change <= 0


@pytest.mark.parametrize("heeded", [0, 200])
def test_four_overrulings_running_remove_a_lesson_whatever_its_past(heeded):
    life = Life(kind="preference")
    for _ in range(heeded):
        life.task(HEEDED)
    statuses = [life.task(OVERRULED) and life.account.status for _ in range(4)]
    assert statuses == ["active", "active", "active", "removed"]
    life.decide("restore")
    life.task(OVERRULED)
    assert life.account.status == "active"


def test_a_pin_outlasts_being_overruled():
    life = Life()
    life.decide("pin")
    for _ in range(5):
        life.task(OVERRULED)
    assert (life.account.status, life.account.energy, life.flags()) == ("active", 0, ["overruled"])


@pytest.mark.parametrize("days_between_findings", [1, 7, 30])
def test_a_lesson_that_is_heeded_nine_times_in_ten_lasts_a_year(days_between_findings):
    for seed in range(10):
        life, chance = Life(), random.Random(seed)
        outcomes = (each for _ in range(37) for each in chance.sample([OVERRULED, *[HEEDED] * 9], 10))
        for day in range(365):
            if day % days_between_findings == 0:
                life.task(next(outcomes))
            life.day()
        assert life.account.status == "active" and life.account.energy > 0.5


def test_one_that_is_overruled_every_other_time_runs_out():
    life = Life()
    for _ in range(10):
        life.task(HEEDED)
        life.task(OVERRULED)
    life.day()
    assert life.account.energy == 0


def test_the_reason_counts_findings_and_says_confirmed_only_of_a_person():
    life = Life()
    for signs in [*[HEEDED] * 7, OVERRULED]:
        life.task(signs)
    lesson = Lesson(**stamp(LESSON, 1), text="Never round with float.")
    reason = reasons.explain_status(lesson, life.account, life.state.totals, ECONOMY, False, "room")
    assert "Caught 7 times, overruled once. Last: t, billing/refund.py:40." in reason
    blamed = replace(life.account, broke=1, last_break="t, test_refund")
    reason = reasons.explain_status(lesson, blamed, life.state.totals, ECONOMY, False, "room")
    assert (reason.count("Last:"), "test_refund" in reason) == (1, True)
    assert "confirm" not in reason and life.account.confirmed is None
    life.decide("confirm")
    assert life.account.confirmed


def test_a_lesson_that_keeps_being_unrelated_is_flagged_until_a_person_confirms_it():
    life = Life()
    assert [life.task(Evidence(elsewhere=True)) and life.flags() for _ in range(3)] == [[], [], ["unrelated"]]
    assert (life.account.tasks, life.account.rest_until) == (0, 0)
    life.decide("confirm")
    assert life.flags() == []
