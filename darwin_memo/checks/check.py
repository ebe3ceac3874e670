"""Chooses the lessons that judge a change, and sorts their findings by what they mean for it."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.text import printable
from darwin_memo.checks.catches import note_findings
from darwin_memo.checks.current_change import CurrentChange, Scope, find_current_change
from darwin_memo.checks.findings import GIT_CHECKS, has_git_check, judge, needed_runs, obliging_paths
from darwin_memo.cues.changes import ChangedFile
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.lines import AddedLines, Finding, lesson_path_test
from darwin_memo.ledger.reasons import describe_check
from darwin_memo.ledger.records import CHECKS, Decision, Lesson, Record
from darwin_memo.ledger.state import Account
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_APPROVING_ACTIONS = ("approve", "confirm", "restore")


class UncheckedFile(Struct, frozen=True):
    path: str
    reason: str


class Checked(Struct, frozen=True, kw_only=True):
    """The result of `check`. Only `findings` refuse a change. `lessons` counts those that could have made one.

    `unapproved` and `reminders` come from checks that only remind: no person has approved them, or they were overruled
    too often. `unjudged` are the `needs_run` that apply, and `unread` the files that a pattern should have been tried
    on. `records` says for a lesson with a finding how its check has fared.
    """

    base: str
    scope: Scope = "commits"
    lessons: int = 0
    findings: list[Finding] = []
    excused: list[Finding] = []
    unapproved: list[Finding] = []
    reminders: list[Finding] = []
    unjudged: list[Finding] = []
    unread: list[UncheckedFile] = []
    records: dict[str, str] = {}


def check(
    store: Store, base: str | None = None, scope: Scope = "work tree", *, head: str = "HEAD", message: str = ""
) -> Checked:
    """Judges what has changed since the work left `base`, by today's lessons. `message` is the next commit's."""
    change = find_current_change(store, base, scope, head)
    change.messages.append(message)
    with store.transaction() as tx:
        lessons = active_checks(tx)
        accounts = {lesson.id: tx.state.accounts[lesson.id] for lesson in lessons}
    checked = check_change(change, lessons, accounts)
    if lessons:
        ids_with_findings = {finding.lesson for finding in checked.findings}
        lessons_with_findings = [lesson for lesson in lessons if lesson.id in ids_with_findings]
        note_findings(store, change, lessons_with_findings, checked.findings)
    return checked


def active_checks(tx: Transaction) -> list[Lesson]:
    """The active lessons that have a check. Their paths have today's names."""
    return [tx.state.for_checking(lesson) for lesson in CueIndex(tx).lessons_with(*CHECKS)]


def check_change(change: CurrentChange, lessons: Sequence[Lesson], accounts: dict[str, Account]) -> Checked:
    """Runs the lessons' checks on the change, and sorts the findings. Nothing is noted."""
    files = change.files if lessons else []
    findings = judge(lessons, files, change.messages).findings
    runs = needed_runs(lessons, files, change.messages)
    for commit in change.not_new_in:
        if findings or runs:
            new_part = change.files_since(commit)
            reopened = set()
            if commit in change.parents:
                reopened = _reopened_since(change, commit, findings, lessons)
            findings = _caused_by(new_part, findings, lessons, files, reopened)
            runs = _caused_by(new_part, runs, lessons, files)
    can_refuse = {lesson.id for lesson in lessons if accounts[lesson.id].makes_findings and has_git_check(lesson)}
    unread = _unread_files(lessons, files)
    checked = Checked(base=change.base, scope=change.scope, lessons=len(can_refuse), unjudged=runs, unread=unread)
    for finding in findings:
        _add_finding(checked, finding, accounts[finding.lesson])
    return checked


def _reopened_since(
    change: CurrentChange, parent: str, findings: list[Finding], lessons: Sequence[Lesson]
) -> set[Finding]:
    """The open findings that were not open at a parent commit, as when the next one deletes a needed file or excuse."""
    open_now = [finding for finding in findings if not finding.excuse]
    if not open_now:
        return set()
    earlier = judge(lessons, change.files_at(parent), change.messages).findings
    open_before = {(finding.lesson, finding.code) for finding in earlier if not finding.excuse}
    return {finding for finding in open_now if (finding.lesson, finding.code) not in open_before}


def _caused_by(
    part: Sequence[ChangedFile],
    findings: list[Finding],
    lessons: Sequence[Lesson],
    files: Sequence[ChangedFile],
    reopened: Collection[Finding] = (),
) -> list[Finding]:
    """The findings for which a `part` of the change's `files` has to answer: its own, and those that it `reopened`."""
    paths_in_part = set()
    places_in_part = set()
    for file in part:
        path = printable(file.path)
        paths_in_part.add(path)
        for number in file.added:
            place = file.place(number)
            places_in_part.add((path, place.line, place.cell))
    lessons_by_id = {lesson.id: lesson for lesson in lessons}
    lines = AddedLines(files)
    caused = []
    for finding in findings:
        if finding in reopened:
            caused.append(finding)
        elif finding.is_obligation:
            causes = [path for path in obliging_paths(lessons_by_id[finding.lesson], lines) if path in paths_in_part]
            if causes:
                caused.append(replace(finding, path=causes[0]))
        elif (finding.path, finding.line, finding.cell) in places_in_part:
            caused.append(finding)
    return caused


def _unread_files(lessons: Sequence[Lesson], files: Sequence[ChangedFile]) -> list[UncheckedFile]:
    """The files that a pattern should have been tried on, but whose lines could not be read."""
    searched_paths = {lesson.paths for lesson in lessons if lesson.forbid or lesson.on_code}
    unread = []
    for file in files:
        if file.unread and not file.deleted and any(lesson_path_test(paths)(file.path) for paths in searched_paths):
            unread.append(UncheckedFile(printable(file.path), file.unread))
    return unread


def _add_finding(checked: Checked, finding: Finding, account: Account) -> None:
    if finding.excuse:
        if account.makes_findings:
            checked.excused.append(finding)
    elif account.makes_findings:
        checked.findings.append(finding)
    elif account.vouched:
        checked.reminders.append(finding)
    else:
        checked.unapproved.append(finding)
    if sentence := describe_check(account.checks):
        checked.records[account.id] = sentence


def checks_at(store: Store, tx: Transaction, commit: str) -> list[Lesson]:
    """The lessons with one of the `GIT_CHECKS` that are active and approved by the records that a commit holds."""
    lessons = [lesson for lesson in _lessons_with_git_checks(store, commit) if lesson.id in tx.state.accounts]
    steps = {lesson.id: tx.steps(lesson.id) for lesson in lessons}
    record_ids = []
    for lesson_steps in steps.values():
        for step in lesson_steps:
            record_ids.append(step.record)
    committed = _committed_records(store, tx, commit, record_ids)
    approved = []
    for lesson in lessons:
        history = [step for step in steps[lesson.id] if step.record in committed]
        if not history or history[-1].status != "active":
            continue
        if _is_approved_by_its_author(lesson) or any(_is_approval(committed[step.record]) for step in history):
            approved.append(tx.state.with_current_paths(lesson))
    return approved


def _lessons_with_git_checks(store: Store, commit: str) -> list[Lesson]:
    folder = store.root.name
    field = f'"({"|".join(GIT_CHECKS)})"'
    entries = store.git.ask_names("grep", "-l", "--no-color", "-E", field, commit, "--", f"{folder}/lessons")
    paths = [entry.removeprefix(f"{commit}:{folder}/") for entry in entries]
    lessons = []
    for path, content in zip(paths, commits.contents(store, commit, paths), strict=False):
        record = commits.record_or_none(path, content)
        if isinstance(record, Lesson) and has_git_check(record):
            lessons.append(record)
    return lessons


def _committed_records(store: Store, tx: Transaction, commit: str, record_ids: list[str]) -> dict[str, Record]:
    """Those of the records that both the store and the commit hold, by id."""
    records = {}
    for record_id in record_ids:
        if record := tx.find(record_id):
            records[record_id] = record
    paths = [codec.path_of(record) for record in records.values()]
    committed = {}
    for record_id, content in zip(records, commits.contents(store, commit, paths), strict=True):
        if content is not None:
            committed[record_id] = records[record_id]
    return committed


def _is_approved_by_its_author(lesson: Lesson) -> bool:
    """Whether a person wrote it, and did not merely carry over a check that waits for approval."""
    return lesson.origin == "user" and not lesson.check_waits


def _is_approval(record: Record) -> bool:
    """Whether it is a person's decision that approves a lesson's check."""
    if not isinstance(record, Decision):
        return False
    return record.action in _APPROVING_ACTIONS and not (record.by or record.check_waits)
