"""What lessons' checks would have done on the changes that a repository has accepted. Nothing is recorded."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.accepted import DRAFT_SECONDS, AcceptedChange, Span, accepted_changes
from darwin_memo.checks.commits import default_tip
from darwin_memo.checks.findings import Judgement, has_needed_file, judge
from darwin_memo.cues.changes import PATCH_OPTIONS, Changed, outside, read_patch
from darwin_memo.cues.lines import AddedLines, Finding
from darwin_memo.ledger import checks
from darwin_memo.ledger.reasons import record_sentence
from darwin_memo.ledger.records import FORMAT, Check, Fate, Lesson, has_check, short
from darwin_memo.ledger.state import CheckRecord
from darwin_memo.lessons.draft import Draft
from darwin_memo.store.folder import Store
from darwin_memo.store.worktrees import lacked_objects

# JOINED course:
# A check's record over time, in few enough stretches to be drawn.

_MOST_STRETCHES = 40


class Judged(NamedTuple):
    """What became of a check in the accepted `change` of this name."""

    day: str
    change: str
    fate: Fate


class Stretch(Struct, frozen=True, kw_only=True):
    """Changes that followed one another, from the `first` to the `last`."""

    since: str
    until: str
    first: str
    last: str
    kept: int
    caught: int
    overruled: int


def stretches(changes: Sequence[Judged]) -> list[Stretch]:
    """Oldest first, like the changes. All but the oldest are of one length."""
    length = math.ceil(len(changes) / _MOST_STRETCHES) or 1
    course = []
    for end in range(len(changes), 0, -length):
        run = changes[max(0, end - length) : end]
        fates = Counter(judged.fate for judged in run)
        stretch = Stretch(
            since=run[0].day,
            until=run[-1].day,
            first=run[0].change,
            last=run[-1].change,
            kept=fates["kept"],
            caught=fates["caught"],
            overruled=fates["overruled"],
        )
        course.append(stretch)
    return course[::-1]


# JOINED diffs:
# Reads the files of many changes from one git process.

_SPANS_AT_ONCE = 1000


def diffs(store: Store, spans: Sequence[Span]) -> Iterator[list[Changed] | None]:
    """The files of each span, in order. None for one whose files a partial clone lacks, since nothing is fetched."""
    offline = store.offline(
        "Changes whose files are not here were left out. "
        f"To fetch them, run: git log --first-parent --patch -{max(len(spans), 100)} >/dev/null"
    )
    done = 0
    while done < len(spans):
        for patch in _patches(offline, spans[done : done + _SPANS_AT_ONCE]):
            done += 1
            yield None if patch is None else read_patch(offline.git, patch)


def _patches(store: Store, spans: Sequence[Span]) -> list[str | None]:
    """Ends with None at the first span that git could not read."""
    # Git prints a line that is no commit as it is, here after each patch that is whole.
    feed = "".join(f"{span.head} {span.base}\n\x01\n" for span in spans)
    options = ("--stdin", "-r", "--no-commit-id", *PATCH_OPTIONS)
    done = store.git.call("diff-tree", *options, *outside(store), feed=feed.encode())
    if done.returncode and not lacked_objects(done):
        raise MemoError(f"git diff-tree failed in {store.project}: {' '.join(os.fsdecode(done.stderr).split())}")
    whole = f"\n{os.fsdecode(done.stdout)}".split("\n\x01")[:-1]
    return [*whole, None] if done.returncode else [*whole]


# JOINED replay:
# Replays accepted changes through lessons' checks, comparing each draft with what was accepted.


class Result(NamedTuple):
    """`finding` is the first that was overruled or caught. `met`: the accepted change has what the lesson `needs`.

    It is `excused` if each of its accepted findings had an excuse.
    """

    fate: Fate
    finding: Finding | None = None
    met: bool = False
    excused: bool = False


class Replayed(NamedTuple):
    """`files` are those accepted, with their `findings`. `results` has each lesson whose check applied, by id.

    A routine change, such as a bot's or a release, has neither findings nor results.
    """

    change: AcceptedChange
    files: list[Changed]
    results: dict[str, Result]
    findings: Sequence[Finding] = ()


def replay(store: Store, lessons: Sequence[Lesson], changes: Sequence[AcceptedChange]) -> Iterator[Replayed]:
    """In the order of `changes`, without those that touch only the store, or whose files a partial clone lacks."""
    checks = [lesson for lesson in lessons if lesson.forbid or lesson.needs]
    waiting: list[Replayed] = []
    for replayed in _one_by_one(store, checks, changes):
        while waiting and not _follows_up(replayed.change, waiting[0].change):
            yield waiting.pop(0)
        waiting = [_completed_by(replayed, earlier, checks) for earlier in waiting]
        waiting.append(replayed)
    yield from waiting


def _follows_up(change: AcceptedChange, earlier: AcceptedChange) -> bool:
    """Whether both were pushed directly by one person, within the time that a draft takes."""
    are_direct = not any(pushed.pull_request or pushed.commits[1:] for pushed in (change, earlier))
    return are_direct and change.author == earlier.author and change.at - earlier.at <= DRAFT_SECONDS


def _completed_by(later: Replayed, earlier: Replayed, checks: Sequence[Lesson]) -> Replayed:
    """A commit that brings a needed file, and owes none itself, meets what the commits just before it left open."""
    unmet = {finding.lesson for finding in earlier.findings if finding.check == "needs"}.difference(later.results)
    met = {lesson.id for lesson in checks if lesson.id in unmet and has_needed_file(lesson, later.files)}
    if not met:
        return earlier
    left = [finding for finding in earlier.findings if finding.check != "needs" or finding.lesson not in met]
    anew = _results([], Judgement(met, met, left))
    return earlier._replace(results=earlier.results | anew, findings=left)


def _one_by_one(store: Store, checks: Sequence[Lesson], changes: Sequence[AcceptedChange]) -> Iterator[Replayed]:
    spans = [span for change in changes for span in (change.span, _judged_draft(change, checks)) if span]
    read = diffs(store, spans)
    for change in changes:
        files = next(read)
        draft = next(read) if _judged_draft(change, checks) else None
        if files and change.is_routine:
            yield Replayed(change, files, {})
        elif files:
            final = judge(checks, files)
            yield Replayed(change, files, _results(_draft_findings(checks, draft or [], files), final), final.findings)


def _judged_draft(change: AcceptedChange, checks: Sequence[Lesson]) -> Span | None:
    return change.draft if checks and not change.is_routine else None


def _draft_findings(lessons: Sequence[Lesson], draft: list[Changed], accepted: list[Changed]) -> list[Finding]:
    """A draft that has no file in common with what was accepted is other work, from which the branch was started."""
    if draft == accepted or {file.path for file in draft}.isdisjoint(file.path for file in accepted):
        return []
    matching = {lesson.id for lesson in AddedLines(draft).met(lessons)}
    return judge([lesson for lesson in lessons if lesson.needs or lesson.id in matching], draft).findings


def _results(drafted: Sequence[Finding], final: Judgement) -> dict[str, Result]:
    results = {lesson: Result("kept", met=lesson in final.met) for lesson in final.applied}
    for finding in reversed(drafted):
        results[finding.lesson] = Result("caught", finding, finding.lesson in final.met)
    unexcused = {finding.lesson for finding in final.findings if not finding.excuse}
    for finding in reversed(final.findings):
        results[finding.lesson] = Result("overruled", finding, excused=finding.lesson not in unexcused)
    return results


# JOINED backtest:
# What lessons' checks would have done on the changes that a repository has accepted. Nothing is recorded.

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
