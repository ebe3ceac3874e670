"""Each check's record in the accepted changes that ticks have read."""

from collections import defaultdict

from msgspec import Struct

from darwin_memo.checks.course import Judged, Stretch, stretches
from darwin_memo.ledger.checks import fates
from darwin_memo.ledger.reasons import check_sentence
from darwin_memo.ledger.records import Acceptance, Fate, Tick, has_check
from darwin_memo.ledger.state import Status
from darwin_memo.store.transaction import Transaction

_FINDINGS_LISTED = 10


class Finding(Struct, frozen=True, kw_only=True):
    fate: Fate
    commit: str
    pull_request: int | None
    where: str


class Check(Struct, frozen=True, kw_only=True):
    """It only reminds if it is not `approved`, or if it `reminds` for being overruled.

    `findings` are the last few, oldest first. One that has only `needs_run` is not `testable` by accepted changes.
    """

    id: str
    text: str
    status: Status
    approved: bool
    reminds: bool
    testable: bool
    applied: int
    caught: int
    overruled: int
    sentence: str
    course: list[Stretch]
    findings: list[Finding]


def checks(tx: Transaction) -> list[Check]:
    """The active ones, those with the most findings first, and then the removed ones that have a record."""
    judged, listed = _judged(tx), []
    for lesson, account in tx.lessons():
        record = account.checks
        if has_check(lesson) and (account.status == "active" or (account.status == "removed" and record.applied)):
            check = Check(
                id=lesson.id,
                text=lesson.text,
                status=account.status,
                approved=account.vouched,
                reminds=record.reminds,
                testable=bool(lesson.forbid or lesson.needs),
                applied=record.applied,
                caught=record.caught,
                overruled=record.overruled,
                sentence=check_sentence(account),
                course=stretches([Judged(change.day, change.name, fate) for change, fate in judged[lesson.id]]),
                findings=_findings(tx, lesson.id, judged[lesson.id]),
            )
            listed.append(check)
    return sorted(listed, key=lambda check: (check.status, -check.caught - check.overruled, -check.applied))


def _judged(tx: Transaction) -> defaultdict[str, list[tuple[Acceptance, Fate]]]:
    """By the id of each lesson's newest version. A change that two branches' ticks read counts once."""
    judged = defaultdict(list)
    for tick in tx.every(Tick):
        for change in tick.accepted or ():
            if tx.state.judged.get(change.key) != tick.id:
                continue
            for lesson, fate in fates(change):
                if account := tx.state.follow(lesson, merges=False):
                    judged[account.id].append((change, fate))
    return judged


def _findings(tx: Transaction, lesson: str, judged: list[tuple[Acceptance, Fate]]) -> list[Finding]:
    findings = []
    for change, fate in judged:
        for version, where in (change.caught | change.overruled).items():
            account = tx.state.follow(version, merges=False)
            if account and account.id == lesson:
                findings.append(Finding(fate=fate, commit=change.commit, pull_request=change.pull_request, where=where))
    return findings[-_FINDINGS_LISTED:]
