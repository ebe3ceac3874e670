import math

import pytest
from msgspec.structs import replace

from darwin_memo.ledger import credit
from darwin_memo.ledger.credit import Evidence
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.records import Feedback, Lesson
from darwin_memo.ledger.state import Totals
from tests.histories import LESSONS, TICKETS, stamp, ticket

A, B, C = LESSONS[:3]
STORED = [Lesson(**stamp(each, 1), text="text") for each in (A, B, C)]


def shares(*records):
    state = fold([*STORED, *records])
    return credit.shares(state.tickets.values(), state, Economy())


def decided(outcome, share=1.0, record=(0, 0), others=(0, 0), **settings):
    state = fold(STORED)
    state.totals = Totals(tasks=record[0] + others[0], broke=record[1] + others[1])
    account = replace(state.accounts[A], tasks=record[0], broke=record[1])
    return credit.entry(account, share, credit.Outcome(**{"accepted": True} | outcome), state, Economy(**settings))


def test_without_feedback_the_best_ranked_lesson_takes_a_full_share():
    assert shares(ticket(TICKETS[0], 2, [A, B])) == {A: 1, B: 0.25}


@pytest.mark.parametrize(("applied", "expected"), [((B,), {A: 0, B: 1}), ((), {A: 0, B: 0})])
def test_with_feedback_only_applied_lessons_share(applied, expected):
    said = Feedback(**stamp(900, 3), by="agent", ticket=TICKETS[0], applied=applied)
    assert shares(ticket(TICKETS[0], 2, [A, B]), said) == expected


def test_a_lesson_takes_its_largest_share_in_the_task_once():
    assert shares(ticket(TICKETS[0], 2, [A, B, C]), ticket(TICKETS[1], 3, [B, A, C])) == {A: 1, B: 1, C: 0.25}


def test_the_change_follows_the_formula():
    entry = decided({"fixed": 2, "broke": 3}, share=0.25, record=(3, 1), others=(15, 2))
    blame = 1 - (2 / 20) / (2 / 4)
    assert entry.blame == pytest.approx(blame)
    assert entry.change == pytest.approx(0.25 * 0.6 * (math.tanh(2) - blame * math.tanh(3)))


def test_a_lesson_is_not_blamed_for_the_usual_rate_of_regressions():
    assert decided({"broke": 1}, record=(9, 0), others=(15, 4)).change == 0


@pytest.mark.parametrize(
    ("signs", "outcome", "rest"),
    [
        ({"said": "applied"}, {}, 180),
        ({"share": 0.25}, {}, 0),
        ({"share": 1.0}, {}, 180),
        ({"said": "ignored", "share": 1.0}, {}, 0),
        ({"said": "applied"}, {"broke": 1}, 0),
        ({"said": "applied"}, {"accepted": False}, 0),
    ],
)
def test_only_a_lesson_with_a_full_share_in_an_accepted_clean_task_rests(signs, outcome, rest):
    state, outcome = fold(STORED), credit.Outcome(**{"accepted": True} | outcome)
    assert credit.entry_by_standing(state.accounts[A], Evidence(**signs), outcome, state, Economy()).rest == rest


def test_an_unaccepted_task_is_blamed_and_not_paid():
    assert decided({"accepted": False, "fixed": 5, "broke": 1}).change == pytest.approx(-0.6 * math.tanh(1))


def test_reproductions_earn_half_weight_only_when_opted_in():
    assert decided({"reproduced": 2}).change == 0
    assert decided({"reproduced": 2}, credit_reproductions=True).change == pytest.approx(0.6 * math.tanh(1))


def test_a_regression_counts_double_only_on_a_record_that_is_clearly_worse():
    def weight(record, **more):
        return decided({"broke": 1}, record=record, others=(100, 15), **more).weight

    assert [weight((0, 0)), weight((8, 1)), weight((2, 1)), weight((2, 1), share=0.25)] == [1, 1, 2, 1]
    assert [weight((8, 1), share=0.25), weight((8, 5), share=0.25)] == [0, 1]
    mild, usual = (decided({"broke": 1}, record=(2, 1), repeat_weight=each).change for each in (1, 2))
    assert usual == pytest.approx(2 * mild)
