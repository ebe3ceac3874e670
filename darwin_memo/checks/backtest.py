"""What lessons' checks would have done on the changes that a repository has accepted. Nothing is recorded."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.accepted import AcceptedChange, accepted_changes
from darwin_memo.checks.branch_line import default_tip
from darwin_memo.checks.course import Judged, Stretch, stretches
from darwin_memo.checks.replay import replay
from darwin_memo.cues.lines import Finding
from darwin_memo.ledger import checks
from darwin_memo.ledger.reasons import record_sentence
from darwin_memo.ledger.records import FORMAT, Check, Fate, Lesson, has_check, short
from darwin_memo.ledger.state import CheckRecord
from darwin_memo.lessons.draft import Draft
from darwin_memo.store.folder import Store

CHANGES = 500
Verdict = Literal["stays", "reminds", "goes", "untested"]


class PastFinding(Struct, frozen=True, kw_only=True):
    """A change's first finding. `commit` has it: the draft's head if it was caught, and else the one that landed."""

    fate: Fate
    change: str
    pull_request: int | None
    subject: str
    commit: str
    check: Check
    path: str
    line: int | None
    code: str


class Tested(Struct, frozen=True, kw_only=True):
    """Its check `applied` to so many changes. `verdict` is what the tick makes of such a record, pins aside.

    `findings` and its `course` are oldest first. `untestable` names its checks that leave no trace in git.
    """

    id: str
    text: str
    applied: int
    caught: int
    overruled: int
    sentence: str
    verdict: Verdict
    untestable: list[Check]
    findings: list[PastFinding]
    course: list[Stretch]


class Backtest(Struct, frozen=True, kw_only=True):
    """Of the `changes` that were replayed, `drafts` were corrected after their draft. `routine` ones were left out."""

    changes: int
    drafts: int
    drafts_unseen: int
    routine: int
    lessons: list[Tested]


def backtest(
    store: Store,
    lessons: Sequence[Lesson | Draft],
    *,
    since: int | None = None,
    until: int | None = None,
    fetch: bool = True,
) -> Backtest:
    """On the default branch: its last `CHANGES`, or all `since` a time. The store need not exist."""
    changes = []
    if any(lesson.forbid or lesson.needs for lesson in lessons) and store.git.commit("HEAD"):
        last = CHANGES if since is None else None
        changes = accepted_changes(store, default_tip(store), since=since, until=until, last=last, fetch=fetch)
    return backtest_on(store, lessons, changes)


def backtest_on(store: Store, lessons: Sequence[Lesson | Draft], changes: Sequence[AcceptedChange]) -> Backtest:
    """The results are in the order of `lessons`. A draft's id is its place among them."""
    tried = [as_lesson(lesson, str(place)) for place, lesson in enumerate(lessons)]
    records = {lesson.id: CheckRecord() for lesson in tried}
    findings: dict[str, list[PastFinding]] = {lesson.id: [] for lesson in tried}
    judged: dict[str, list[Judged]] = {lesson.id: [] for lesson in tried}
    judging = [change for change in changes if not change.is_routine]
    counted = []
    for replayed in replay(store, tried, judging):
        change = replayed.change
        counted.append(change)
        for lesson, result in replayed.results.items():
            records[lesson] = checks.after(
                records[lesson], result.fate, met=result.met, excused=result.excused, name=change.name
            )
            judged[lesson].append(Judged(change.day, change.name, result.fate))
            if result.finding:
                findings[lesson].append(_past_finding(change, result.fate, result.finding))
    return Backtest(
        changes=len(counted),
        drafts=sum(change.draft is not None for change in counted),
        drafts_unseen=sum(change.is_draft_unseen for change in counted),
        routine=len(changes) - len(judging),
        lessons=[_tested(lesson, records[lesson.id], findings[lesson.id], judged[lesson.id]) for lesson in tried],
    )


def as_lesson(lesson: Lesson | Draft, name: str) -> Lesson:
    """A draft as a lesson with this id, which is stored nowhere."""
    return lesson if isinstance(lesson, Lesson) else Lesson(format=FORMAT, id=name, seq=0, at="", **asdict(lesson))


def stored_checks(store: Store, prefixes: Sequence[str] = ()) -> list[Lesson]:
    """The lessons with these ids, or else the active and held ones that have a check. Paths have today's names."""
    with store.transaction() as tx:
        if prefixes:
            lessons = [tx.get(Lesson, lesson) for lesson in dict.fromkeys(map(tx.lesson_id, prefixes))]
        else:
            living = [lesson for lesson, account in tx.lessons() if account.status in ("active", "held")]
            lessons = list(filter(has_check, living))
        for lesson in lessons:
            if not has_check(lesson):
                raise MemoError(f"Lesson {short(lesson.id)} has no check. Give it one with: edit --forbid or --needs.")
        return [replace(lesson, paths=tx.state.paths(lesson.id, lesson.paths)) for lesson in lessons]


def _past_finding(change: AcceptedChange, fate: Fate, finding: Finding) -> PastFinding:
    span = change.draft if fate == "caught" and change.draft else change.span
    return PastFinding(
        fate=fate,
        change=change.name,
        pull_request=change.pull_request,
        subject=_shown(change.subject),
        commit=span.head,
        check=finding.check,
        path=finding.path,
        line=finding.line,
        code=finding.code,
    )


@lru_cache(maxsize=1)
def _shown(subject: str) -> str:
    return printable(one_line(mask(subject), 160))


def _tested(lesson: Lesson, record: CheckRecord, findings: list[PastFinding], judged: list[Judged]) -> Tested:
    return Tested(
        id=lesson.id,
        text=lesson.text,
        applied=record.applied,
        caught=record.caught,
        overruled=record.overruled,
        sentence=record_sentence(record),
        verdict=_verdict(record),
        untestable=["needs_run"] if lesson.needs_run else [],
        findings=findings,
        course=stretches(judged),
    )


def _verdict(record: CheckRecord) -> Verdict:
    if not record.applied:
        return "untested"
    if checks.is_abandoned(record):
        return "goes"
    return "reminds" if checks.cries_wolf(record) else "stays"
