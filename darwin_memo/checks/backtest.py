"""Replays accepted changes through lessons' checks, comparing each draft with what was accepted. Nothing is recorded.

`replay` gives the results change by change, as the tick needs them. `backtest` sums them up for each lesson.
"""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.accepted import DRAFT_SECONDS, AcceptedChange, Span, accepted_changes
from darwin_memo.checks.commits import default_tip
from darwin_memo.checks.findings import GIT_CHECKS, CheckResults, has_git_check, has_needed_file, judge
from darwin_memo.cues.changes import PATCH_OPTIONS, ChangedFile, read_patch
from darwin_memo.cues.lines import Finding
from darwin_memo.ledger import rulings
from darwin_memo.ledger.reasons import describe_check
from darwin_memo.ledger.records import CHECKS, FORMAT, Check, Fate, Lesson, has_check, short
from darwin_memo.ledger.state import CheckRecord
from darwin_memo.lessons.draft import Draft
from darwin_memo.store.folder import Store
from darwin_memo.store.worktrees import lacked_objects

# How many of the latest changes a backtest replays, unless it is given a time.
DEFAULT_CHANGES = 500
_MAX_STRETCHES = 40
_SPANS_AT_ONCE = 1000

Verdict = Literal["stays", "reminds", "goes", "untested"]


class CheckInChange(NamedTuple):
    """What became of one lesson's check in one change.

    `finding` is the first that was overruled or caught. The result is `met` if the accepted change has what the lesson
    `needs`, and `excused` if each of its accepted findings had an excuse.
    """

    fate: Fate
    finding: Finding | None = None
    met: bool = False
    excused: bool = False


class Replayed(NamedTuple):
    """A change, with its accepted `files` and their `findings`. `results` has each lesson whose check applied, by id.

    A routine change, such as a bot's or a release, has neither findings nor results.
    """

    change: AcceptedChange
    files: list[ChangedFile]
    results: dict[str, CheckInChange]
    findings: Sequence[Finding] = ()


class FateInChange(NamedTuple):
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


class LessonBacktest(Struct, frozen=True, kw_only=True):
    """One lesson's backtest. Its check `applied` to so many changes.

    `verdict` is what the tick makes of such a record, pins aside. `findings` and `course`, the record over time, are
    oldest first. `untestable` names its checks that leave no trace in git.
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
    lessons: list[LessonBacktest]


def backtest(
    store: Store,
    lessons: Sequence[Lesson | Draft],
    *,
    since: int | None = None,
    until: int | None = None,
    fetch: bool = True,
) -> Backtest:
    """Tests the lessons on the default branch's last changes, or on all `since` a time. The store need not exist."""
    changes = []
    if any(has_git_check(lesson) for lesson in lessons) and store.git.commit("HEAD"):
        last = DEFAULT_CHANGES if since is None else None
        changes = accepted_changes(store, default_tip(store), since=since, until=until, last=last, fetch=fetch)
    return backtest_on(store, lessons, changes)


def backtest_on(store: Store, lessons: Sequence[Lesson | Draft], changes: Sequence[AcceptedChange]) -> Backtest:
    """Tests the lessons on these changes. The results are in the order of `lessons`, and a draft's id is its index."""
    with_ids = [as_lesson(lesson, str(index)) for index, lesson in enumerate(lessons)]
    tallies = {lesson.id: _Tally() for lesson in with_ids}
    not_routine = [change for change in changes if not change.is_routine]
    counted = []
    for replayed in replay(store, with_ids, not_routine):
        counted.append(replayed.change)
        for lesson_id, result in replayed.results.items():
            tallies[lesson_id].add(replayed.change, result)
    tested = [tallies[lesson.id].sum_up(lesson) for lesson in with_ids]
    return Backtest(
        changes=len(counted),
        drafts=sum(change.draft is not None for change in counted),
        drafts_unseen=sum(change.is_draft_unseen for change in counted),
        routine=len(changes) - len(not_routine),
        lessons=tested,
    )


def as_lesson(lesson: Lesson | Draft, draft_id: str) -> Lesson:
    """A draft as a lesson with this id, which is stored nowhere. A lesson is returned as it is."""
    if isinstance(lesson, Lesson):
        return lesson
    return Lesson(format=FORMAT, id=draft_id, seq=0, at="", **asdict(lesson))


def stored_checks(store: Store, prefixes: Sequence[str] = ()) -> list[Lesson]:
    """The lessons with these ids, or else the active and held ones that have a check. Paths have today's names."""
    with store.transaction() as tx:
        lessons = []
        if prefixes:
            ids = [tx.lesson_id(prefix) for prefix in prefixes]
            lessons = [tx.get(Lesson, lesson_id) for lesson_id in dict.fromkeys(ids)]
        else:
            for lesson, account in tx.lessons():
                if account.status in ("active", "held") and has_check(lesson):
                    lessons.append(lesson)
        for lesson in lessons:
            if not has_check(lesson):
                raise MemoError(f"Lesson {short(lesson.id)} has no check. Give it one with: edit --forbid or --needs.")
        return [tx.state.for_checking(lesson) for lesson in lessons]


class _Tally:
    """Collects one lesson's results, change by change."""

    def __init__(self) -> None:
        self._record = CheckRecord()
        self._findings: list[PastFinding] = []
        self._fates: list[FateInChange] = []

    def add(self, change: AcceptedChange, result: CheckInChange) -> None:
        self._record = rulings.record_with_change(
            self._record, result.fate, met=result.met, excused=result.excused, name=change.name
        )
        self._fates.append(FateInChange(change.day, change.name, result.fate))
        if result.finding:
            self._findings.append(_past_finding(change, result.fate, result.finding))

    def sum_up(self, lesson: Lesson) -> LessonBacktest:
        untestable = [kind for kind in CHECKS if getattr(lesson, kind) and kind not in GIT_CHECKS]
        return LessonBacktest(
            id=lesson.id,
            text=lesson.text,
            applied=self._record.applied,
            caught=self._record.caught,
            overruled=self._record.overruled,
            sentence=describe_check(self._record),
            verdict=_verdict(self._record),
            untestable=untestable,
            findings=self._findings,
            course=stretches(self._fates),
        )


def _past_finding(change: AcceptedChange, fate: Fate, finding: Finding) -> PastFinding:
    commit = change.span.head
    if fate == "caught" and change.draft:
        commit = change.draft.head
    return PastFinding(
        fate=fate,
        change=change.name,
        pull_request=change.pull_request,
        subject=_for_display(change.subject),
        commit=commit,
        check=finding.check,
        path=finding.path,
        line=finding.line,
        code=finding.code,
    )


@lru_cache(maxsize=1)
def _for_display(subject: str) -> str:
    return printable(one_line(mask(subject), 160))


def _verdict(record: CheckRecord) -> Verdict:
    if not record.applied:
        return "untested"
    if rulings.is_abandoned(record):
        return "goes"
    if rulings.is_mostly_overruled(record):
        return "reminds"
    return "stays"


def stretches(changes: Sequence[FateInChange]) -> list[Stretch]:
    """A check's record over time, in few enough stretches to be drawn.

    They are oldest first, like the changes. All but the oldest are of one length.
    """
    length = max(1, math.ceil(len(changes) / _MAX_STRETCHES))
    newest_first = []
    for end in range(len(changes), 0, -length):
        part = changes[max(0, end - length) : end]
        fates = Counter(judged.fate for judged in part)
        stretch = Stretch(
            since=part[0].day,
            until=part[-1].day,
            first=part[0].change,
            last=part[-1].change,
            kept=fates["kept"],
            caught=fates["caught"],
            overruled=fates["overruled"],
        )
        newest_first.append(stretch)
    return newest_first[::-1]


def replay(store: Store, lessons: Sequence[Lesson], changes: Sequence[AcceptedChange]) -> Iterator[Replayed]:
    """Judges the changes in order. It leaves out those that touch only the store, or whose files a partial clone lacks.

    A direct push is held back for as long as a follow-up to it could still meet its obligations.
    """
    lessons = [lesson for lesson in lessons if has_git_check(lesson)]
    waiting: list[Replayed] = []
    for replayed in _replay_separately(store, lessons, changes):
        while waiting and not _follows_up(replayed.change, waiting[0].change):
            yield waiting.pop(0)
        waiting = [_with_follow_up(earlier, replayed, lessons) for earlier in waiting]
        waiting.append(replayed)
    yield from waiting


def _follows_up(change: AcceptedChange, earlier: AcceptedChange) -> bool:
    """Whether both are single commits that one person pushed directly, within the time that a draft takes."""
    for pushed in (change, earlier):
        if pushed.pull_request or len(pushed.commits) > 1:
            return False
    return change.author == earlier.author and change.at - earlier.at <= DRAFT_SECONDS


def _with_follow_up(earlier: Replayed, follow_up: Replayed, lessons: Sequence[Lesson]) -> Replayed:
    """Counts an earlier commit's `needs` as met if its follow-up brings the needed file, and owes none itself."""
    unmet = {finding.lesson for finding in earlier.findings if finding.check == "needs"}
    met = set()
    for lesson in lessons:
        if lesson.id in unmet and lesson.id not in follow_up.results and has_needed_file(lesson, follow_up.files):
            met.add(lesson.id)
    if not met:
        return earlier
    remaining = [finding for finding in earlier.findings if finding.check != "needs" or finding.lesson not in met]
    new_results = _results([], CheckResults(applied=met, met=met, findings=remaining))
    return earlier._replace(results=earlier.results | new_results, findings=remaining)


def _replay_separately(
    store: Store, lessons: Sequence[Lesson], changes: Sequence[AcceptedChange]
) -> Iterator[Replayed]:
    spans = []
    for change in changes:
        spans.append(change.span)
        if draft := _draft_to_judge(change, lessons):
            spans.append(draft)
    files_of_spans = _read_spans(store, spans)
    for change in changes:
        files = next(files_of_spans)
        draft_files = []
        if _draft_to_judge(change, lessons):
            draft_files = next(files_of_spans)
        if not files:
            continue
        if change.is_routine:
            yield Replayed(change, files, results={})
        else:
            messages = [f"{commit.subject}\n{commit.body}" for commit in change.commits]
            accepted = judge(lessons, files, messages)
            results = _results(_draft_findings(lessons, draft_files, files), accepted)
            yield Replayed(change, files, results, accepted.findings)


def _draft_to_judge(change: AcceptedChange, lessons: Sequence[Lesson]) -> Span | None:
    return change.draft if lessons and not change.is_routine else None


def _draft_findings(lessons: Sequence[Lesson], draft: list[ChangedFile], accepted: list[ChangedFile]) -> list[Finding]:
    # A draft that has no file in common with what was accepted is other work, from which the branch was started.
    draft_paths = {file.path for file in draft}
    is_same_work = any(file.path in draft_paths for file in accepted)
    if draft == accepted or not is_same_work:
        return []
    return judge(lessons, draft).findings


def _results(draft_findings: Sequence[Finding], accepted: CheckResults) -> dict[str, CheckInChange]:
    """A check was overruled if the accepted change has a finding, caught if only the draft has one, and else kept."""
    results = {lesson_id: CheckInChange("kept", met=lesson_id in accepted.met) for lesson_id in accepted.applied}
    # Both loops go backwards, so that each lesson ends up with its first finding.
    for finding in reversed(draft_findings):
        results[finding.lesson] = CheckInChange("caught", finding, met=finding.lesson in accepted.met)
    unexcused = {finding.lesson for finding in accepted.findings if not finding.excuse}
    for finding in reversed(accepted.findings):
        results[finding.lesson] = CheckInChange("overruled", finding, excused=finding.lesson not in unexcused)
    return results


def _read_spans(store: Store, spans: Sequence[Span]) -> Iterator[list[ChangedFile]]:
    """The files of each span, in order. A span whose files a partial clone lacks has none, since nothing is fetched."""
    offline = store.offline(
        "Changes whose files are not here were left out. "
        f"To fetch them, run: git log --first-parent --patch -{max(len(spans), 100)} >/dev/null"
    )
    done = 0
    while done < len(spans):
        for patch in _patches(offline, spans[done : done + _SPANS_AT_ONCE]):
            done += 1
            yield read_patch(offline.git, patch)


def _patches(store: Store, spans: Sequence[Span]) -> list[str]:
    """The spans' patches, from one git process. They end with an empty one at the first span that it could not read."""
    # Git prints a line that is no commit as it is, so this marks the end of each patch that is whole.
    feed = "".join(f"{span.head} {span.base}\n\x01\n" for span in spans)
    options = ("--stdin", "-r", "--no-commit-id", *PATCH_OPTIONS)
    process = store.git.call("diff-tree", *options, *store.project_pathspec, feed=feed.encode())
    if process.returncode and not lacked_objects(process):
        raise MemoError(f"git diff-tree failed in {store.project}: {' '.join(os.fsdecode(process.stderr).split())}")
    patches = f"\n{os.fsdecode(process.stdout)}".split("\n\x01")[:-1]
    if process.returncode:
        patches.append("")
    return patches
