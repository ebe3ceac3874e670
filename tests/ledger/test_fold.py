from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from darwin_memo.ledger import reasons
from darwin_memo.ledger.economy import accrue
from darwin_memo.ledger.fold import fold, void_ids
from darwin_memo.ledger.records import Decision, Entry, Forgetting, Lesson, Merge, Retraction, Settlement
from tests.histories import CAP, LESSONS, TICKETS, histories, settlement, stamp, tick, ticket

A, B, C = LESSONS[:3]
T = TICKETS[0]


def lesson(identifier, seq=1, **fields):
    return Lesson(**stamp(identifier, seq), text="text", **fields)


def paid(identifier, seq, change, to=A, by="operator"):
    return settlement(identifier, seq, [T], [Entry(lesson=to, share=1, change=change)], by)


def standing(records, identifier=A):
    state = fold(records)
    account = accrue(state.accounts[identifier], state)
    return account.status, pytest.approx(account.energy)


@pytest.mark.slow
@settings(max_examples=300)
@given(histories(), st.randoms(use_true_random=False))
def test_any_order_of_arrival_gives_one_state_and_repeats_change_nothing(records, random):
    arrived = records + random.sample(records, 3)
    random.shuffle(arrived)
    assert fold(arrived) == fold(records)


@pytest.mark.slow
@settings(max_examples=300)
@given(histories())
def test_balances_stay_in_bounds_and_every_step_has_a_reason(records):
    state = fold(records)
    by_id = {record.id: record for record in records}
    assert all(0 <= accrue(account, state).energy <= CAP for account in state.accounts.values())
    for step in state.steps:
        assert 0 <= step.energy <= CAP
        assert reasons.explain_step(step, by_id[step.record])
    for identifier, account in state.accounts.items():
        assert state.follow(identifier).status not in ("merged", "superseded")
        assert not (account.pinned and account.status != "active")


@pytest.mark.slow
@settings(max_examples=300)
@given(histories())
def test_a_task_counts_once(records):
    state = fold(records)
    applied = [each for each in records if isinstance(each, Settlement) and each.id not in void_ids(records)]
    assert max(Counter(t for each in applied for t in each.tickets).values(), default=1) == 1
    assert state.totals.tasks == len(applied)
    payments = Counter((step.record, step.lesson) for step in state.steps if step.cause == "settled")
    assert max(payments.values(), default=1) == 1


@pytest.mark.slow
@settings(max_examples=300)
@given(histories())
def test_only_settlements_and_people_add_energy(records):
    quiet = [each for each in records if not isinstance(each, Settlement | Decision)]
    state = fold(quiet)
    assert sum(accrue(each, state).energy for each in state.accounts.values()) <= len(LESSONS)
    assert all(each.energy <= 1 for each in state.accounts.values())


def test_ci_overrules_an_earlier_operator_and_otherwise_the_first_settlement_wins():
    start = [lesson(A), ticket(T, 2, [A]), paid(900, 3, 0.5), paid(901, 4, 0.25)]
    assert standing(start) == ("active", 1.5)
    assert standing([*start, paid(902, 9, -0.5, by="ci"), paid(903, 10, 3, by="ci")]) == ("active", 0.5)


def test_two_ticks_with_one_number_charge_once():
    assert standing([lesson(A), tick(900, 2, 1, enrolled=(A,)), tick(901, 2, 1, enrolled=(A,))]) == ("active", 0.75)


def test_a_lesson_from_an_old_branch_pays_only_from_the_tick_that_enrols_it():
    ticks = [tick(900 + n, 1 + n, n) for n in range(1, 9)]
    assert standing([lesson(A), *ticks]) == ("active", 1)
    assert standing([lesson(A), *ticks, tick(950, 20, 9, enrolled=(A,))]) == ("active", 0.75)


def test_each_tick_charges_its_own_rate():
    assert standing([lesson(A), tick(900, 2, 1, 0.1, enrolled=(A,)), tick(901, 3, 2, 0.5)]) == ("active", 0.4)


@pytest.mark.parametrize("pinned_at", [2, 9])
def test_a_pin_on_another_branch_beats_removal_and_merging(pinned_at):
    pin = Decision(**stamp(800, pinned_at), action="pin", lesson=A)
    assert standing([lesson(A), pin, tick(900, 5, 1, 1.0, enrolled=(A,), removed=(A,))]) == ("active", 0)
    assert standing([lesson(A), lesson(B), pin, tick(900, 5, 1, merged=(Merge(A, B),))]) == ("active", 1)


def test_only_a_decision_can_be_taken_back():
    records = [lesson(A), paid(900, 2, 2), Decision(**stamp(800, 3), action="refute", lesson=A, energy=1)]
    undone = [Retraction(**stamp(700 + n, 4), decision=x.id, action="refute", lesson=A) for n, x in enumerate(records)]
    assert standing([*records, *undone]) == ("active", 3)


def test_decisions_without_the_newer_terms_fold_as_they_always_did():
    def decided(seq, action, to, **terms):
        return Decision(**stamp(800 + seq, seq), action=action, lesson=to, **terms)

    assert standing([lesson(A), decided(2, "refute", A, energy=1), decided(3, "confirm", A, rest=9)]) == ("active", 0)
    both = [lesson(A), lesson(B, 2, replaces=A, held="why"), decided(3, "reject", B), decided(4, "restore", B)]
    assert [standing(both, each)[0] for each in (A, B)] == ["active", "active"]


def test_a_merge_into_a_lesson_that_is_not_active_is_ignored():
    gone = Decision(**stamp(800, 2), action="remove", lesson=B)
    assert standing([lesson(A), lesson(B), gone, tick(900, 5, 1, merged=(Merge(A, B),))]) == ("active", 1)


def test_a_late_settlement_brings_back_a_starved_lesson_but_not_one_that_a_person_removed():
    starved = tick(900, 5, 1, 1.0, enrolled=(A,), removed=(A,))
    assert standing([lesson(A), starved]) == ("removed", 0)
    assert standing([lesson(A), starved, paid(901, 6, 0.4)]) == ("active", 0.4)
    assert standing([lesson(A), starved, paid(901, 4, 0.4)]) == ("active", 0.4)
    removed = Decision(**stamp(800, 2), action="remove", lesson=A)
    assert standing([lesson(A), removed, paid(901, 6, 0.4)])[0] == "removed"


def test_a_late_settlement_follows_versions_and_merges_and_pays_the_survivor_once():
    entries = [Entry(lesson=A, share=1, change=0.4), Entry(lesson=C, share=0.25, change=0.1)]
    records = [lesson(A), lesson(C), lesson(B, 2, replaces=A), tick(900, 3, 1, merged=(Merge(C, B),))]
    assert standing([*records, settlement(901, 4, [T], entries)], B) == ("active", 1.4)


def test_parallel_edits_leave_one_version_with_the_one_balance():
    records = [lesson(A), paid(900, 2, 2), lesson(B, 3, replaces=A), lesson(C, 3, replaces=A)]
    assert [standing(records, each) for each in (A, B, C)] == [("superseded", 0), ("superseded", 0), ("active", 3)]


def test_forgetting_takes_versions_that_its_writer_never_saw():
    records = [
        lesson(A),
        lesson(B, 2, replaces=A),
        lesson(C, 9, replaces=B),
        Forgetting(**stamp(900, 3), lessons={A: ""}),
    ]
    assert set(fold(records[:-1]).accounts) == {A, B, C}
    assert not fold(records).accounts
