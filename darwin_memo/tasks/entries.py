"""Works out a settlement's entries, so that work which two tickets share is counted once for each lesson."""

from collections.abc import Sequence

from msgspec.structs import replace

from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.standings import Signs
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import landed

NAME_LIMIT = 500


def entries(
    store: Store,
    tx: Transaction,
    task: r.Settlement,
    signs: dict[str, Signs],
    economy: Economy,
    overruled: Sequence[r.Settlement] = (),
) -> tuple[r.Entry, ...]:
    """A lesson that another ticket has already settled on the same commits takes only what is new since."""
    cases = _named(task)
    theirs = {step.record for lesson in signs for step in tx.steps(lesson) if step.cause == "settled"}
    suspects = [
        each
        for each in (tx.get(r.Settlement, record) for record in sorted(theirs))
        if each.base == task.base or cases & _named(each)
    ]
    same_work = [each for each in suspects if each not in overruled and _overlaps(store, tx, each, task)]
    found = []
    for lesson, seen in signs.items():
        counted = [earlier for earlier in same_work if lesson in credit.sharers(earlier, tx.state)]
        outcome = credit.Outcome(
            accepted=task.accepted,
            fixed=_uncounted(task.fixed, [each.fixed for each in counted if each.accepted]),
            broke=_uncounted(task.broke, [cases for each in counted for cases in (each.broke, each.waived)]),
            reproduced=_uncounted(task.reproduced, [each.reproduced for each in counted if each.accepted]),
        )
        warned = {case[:NAME_LIMIT] for case in seen.warned | seen.outside}.intersection(task.broke.ids)
        if task.broke.count:
            outcome = replace(outcome, warned=min(outcome.broke, len(warned)), regressed=True)
        entry = credit.entry_by_standing(tx.account(lesson), seen, outcome, tx.state, economy, overruled)
        if entry.share and seen.outside and outcome.warned == outcome.broke:
            entry = replace(entry, outside=True)
        if entry.share:
            repeated = bool(counted) and not (outcome.fixed or outcome.broke or outcome.reproduced)
        else:
            before = (credit.judged(earlier, tx.state).get(lesson) for earlier in same_work)
            repeated = any(each and each.standing == entry.standing for each in before)
        found.append(r.Entry(lesson=lesson, share=0.0, change=0.0) if repeated else entry)
    return tuple(sorted(found, key=lambda entry: -entry.share))


def _named(task: r.Settlement) -> set[str]:
    return {*task.fixed.ids, *task.broke.ids, *task.waived.ids, *task.reproduced.ids}


def _uncounted(cases: r.Cases, earlier: list[r.Cases]) -> int:
    named = {case for each in earlier for case in each.ids}
    unnamed = sum(each.count - len(each.ids) for each in earlier)
    return max(0, cases.count - sum(case in named for case in cases.ids) - unnamed)


def _overlaps(store: Store, tx: Transaction, earlier: r.Settlement, task: r.Settlement) -> bool:
    """Whether this task holds work that an earlier settlement judged, as it was then or rebased."""
    git = store.git
    if git.is_ancestor(earlier.head, task.base) or git.is_ancestor(task.head, earlier.base):
        return False
    if git.is_ancestor(earlier.head, task.head) or git.is_ancestor(task.head, earlier.head):
        return True
    tickets = [ticket for each in earlier.tickets if (ticket := tx.state.tickets.get(each))]
    return bool(landed(store, tickets, [task.head]) - landed(store, tickets, [task.base]))
