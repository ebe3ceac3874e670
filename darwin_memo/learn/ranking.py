"""Backtests the candidates, and puts those that stand in order."""

from collections.abc import Sequence

from msgspec.structs import replace

from darwin_memo.checks.accepted import AcceptedChange
from darwin_memo.checks.backtest import backtest_on
from darwin_memo.learn.known import says_the_same
from darwin_memo.learn.obligations import TESTS
from darwin_memo.learn.verify import Candidate, Dropped
from darwin_memo.ledger.records import has_check
from darwin_memo.lessons.compare.likeness import Embed
from darwin_memo.lessons.draft import EVIDENCE_LIMIT
from darwin_memo.store.folder import Store


def backtested(
    store: Store, candidates: Sequence[Candidate], changes: Sequence[AcceptedChange], dropped: list[Dropped]
) -> list[Candidate]:
    """Those that history does not overrule, by the tick's own rule. The others join `dropped`."""
    checked = [candidate for candidate in candidates if candidate.draft.forbid or candidate.draft.needs]
    if not checked:
        return list(candidates)
    store.progress("Replaying past changes through the checks")
    going = []
    results = backtest_on(store, [candidate.draft for candidate in checked], changes).lessons
    for candidate, tested in zip(checked, results, strict=True):
        candidate.applied, candidate.caught, candidate.overruled = tested.applied, tested.caught, tested.overruled
        if tested.applied:
            candidate.figures = tested.sentence
        if tested.verdict == "goes":
            going.append(candidate)
            dropped.append(Dropped(candidate.draft.text, f"Accepted changes overrule it. {tested.sentence}"))
        elif tested.verdict == "reminds" and _only_asks_for_a_test(candidate):
            going.append(candidate)
        elif tested.verdict == "reminds":
            candidate.draft = replace(candidate.draft, forbid=(), needs=())
            candidate.notes.append("Its check was taken off: people accepted most of its recent findings.")
    return [candidate for candidate in candidates if candidate not in going]


def _only_asks_for_a_test(candidate: Candidate) -> bool:
    """Whether counting found that code needs a test, and not where. Without its check, that tells an agent nothing."""
    places = (glob.removesuffix("**") for glob in candidate.draft.needs or ())
    return candidate.is_counted and any(map(TESTS.fullmatch, places))


def distinct(candidates: Sequence[Candidate], embed: Embed, dropped: list[Dropped]) -> list[Candidate]:
    """Of two that say the same the first stays, with the evidence of both."""
    kept: list[Candidate] = []
    for candidate in candidates:
        first = next((other for other in kept if _are_rivals(candidate, other, embed)), None)
        if first is None:
            kept.append(candidate)
            continue
        evidence = dict.fromkeys((*(first.draft.evidence or ()), *(candidate.draft.evidence or ())))
        first.draft = replace(first.draft, evidence=tuple(evidence)[:EVIDENCE_LIMIT])
        if not first.figures:
            first.figures = candidate.figures
        dropped.append(Dropped(candidate.draft.text, "Another proposal of this run says the same."))
    return kept


def _are_rivals(later: Candidate, first: Candidate, embed: Embed) -> bool:
    if any(lesson in first.replaced for lesson in later.replaced):
        return True
    adds_a_check = has_check(later.draft) and not has_check(first.draft)
    return not adds_a_check and says_the_same(later.written, first.written, embed)


def best_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Checks by how many more drafts they caught than people overruled; then what was counted; lone evidence last."""

    def doubtfulness(candidate: Candidate) -> tuple[int, bool, bool]:
        catches = max(0, candidate.caught - candidate.overruled)
        has_counted_check = bool(candidate.figures) and has_check(candidate.draft)
        return -catches, not has_counted_check, len(candidate.draft.evidence or ()) < 2

    return sorted(candidates, key=doubtfulness)
