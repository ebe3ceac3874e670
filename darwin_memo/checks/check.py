"""The findings of the change at hand, sorted by what they mean for it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.text import printable
from darwin_memo.checks.catches import note_findings
from darwin_memo.checks.current_change import AtHand, Scope, at_hand
from darwin_memo.checks.findings import findings, obliging_paths
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.lines import AddedLines, Finding, covers
from darwin_memo.ledger.reasons import check_sentence
from darwin_memo.ledger.records import CHECKS, Decision, Lesson, Record
from darwin_memo.ledger.state import Account
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_VOUCHING = ("approve", "confirm", "restore")


class Unread(Struct, frozen=True):
    path: str
    reason: str


class Checked(Struct, frozen=True, kw_only=True):
    """Only `findings` refuse a change. `lessons` counts those that could have made one.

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
    unread: list[Unread] = []
    records: dict[str, str] = {}


def check(
    store: Store, base: str | None = None, scope: Scope = "work tree", *, head: str = "HEAD", message: str = ""
) -> Checked:
    """Judges what has changed since the work left `base`, by today's lessons. `message` is the next commit's."""
    change = at_hand(store, base, scope, head)
    change.messages.append(message)
    with store.transaction() as tx:
        lessons = list(active_checks(tx))
        accounts = {lesson.id: tx.state.accounts[lesson.id] for lesson in lessons}
    checked = judged(change, lessons, accounts)
    if lessons:
        faulted = {finding.lesson for finding in checked.findings}
        note_findings(store, change, [lesson for lesson in lessons if lesson.id in faulted], checked.findings)
    return checked


def active_checks(tx: Transaction) -> list[Lesson]:
    index = CueIndex(tx)
    return [index.scoped(lesson) for lesson in index.having(*CHECKS)]


def judged(change: AtHand, lessons: Sequence[Lesson], accounts: dict[str, Account]) -> Checked:
    files = change.files if lessons else []
    found = findings(lessons, files, change.messages)
    unjudged = _runs_needed(lessons, files, change.messages)
    for earlier in change.not_new_in:
        if found or unjudged:
            new = change.since(earlier)
            found, unjudged = _brought_by(new, found, lessons, files), _brought_by(new, unjudged, lessons, files)
    strict = {lesson.id for lesson in lessons if accounts[lesson.id].makes_findings and (lesson.forbid or lesson.needs)}
    checked = Checked(
        base=change.base, scope=change.scope, lessons=len(strict), unjudged=unjudged, unread=_unread(lessons, files)
    )
    for finding in found:
        account = accounts[finding.lesson]
        if finding.excuse:
            if account.makes_findings:
                checked.excused.append(finding)
        elif account.makes_findings:
            checked.findings.append(finding)
        elif account.vouched:
            checked.reminders.append(finding)
        else:
            checked.unapproved.append(finding)
        if sentence := check_sentence(account):
            checked.records[account.id] = sentence
    return checked


def _runs_needed(lessons: Sequence[Lesson], files: Sequence[Changed], messages: Sequence[str]) -> list[Finding]:
    lines, needed = AddedLines(files), []
    for lesson in lessons:
        paths = obliging_paths(lesson, files, lines) if lesson.needs_run else []
        if paths and not lines.excuse(lesson, messages):
            code = printable(f"needs a passing run of {' or '.join(lesson.needs_run or ())}")
            needed.append(
                Finding(lesson=lesson.id, check="needs_run", path=paths[0], line=None, code=code, text=lesson.text)
            )
    return needed


def _brought_by(
    new: Sequence[Changed], found: list[Finding], lessons: Sequence[Lesson], files: Sequence[Changed]
) -> list[Finding]:
    """The findings for which `new`, a part of the change's `files`, has to answer."""
    places = {(printable(file.path), *file.place(number)) for file in new for number in file.added}
    paths = {printable(file.path) for file in new}
    by_id, lines, brought = {lesson.id: lesson for lesson in lessons}, AddedLines(files), []
    for finding in found:
        if finding.line is None:
            obliging = [path for path in obliging_paths(by_id[finding.lesson], files, lines) if path in paths]
            brought += [replace(finding, path=path) for path in obliging[:1]]
        elif (finding.path, finding.line, finding.cell) in places:
            brought.append(finding)
    return brought


def _unread(lessons: Sequence[Lesson], files: Sequence[Changed]) -> list[Unread]:
    scopes = {lesson.paths for lesson in lessons if lesson.forbid or lesson.on_code}
    unread = []
    for file in files:
        if file.unread and not file.deleted and any(covers(paths)(file.path) for paths in scopes):
            unread.append(Unread(printable(file.path), file.unread))
    return unread


def _approves(record: Record, lesson: Lesson) -> bool:
    if isinstance(record, Decision):
        return record.action in _VOUCHING and not (record.by or record.check_waits)
    return record is lesson and lesson.origin == "user" and not lesson.check_waits


def checks_at(store: Store, tx: Transaction, commit: str) -> list[Lesson]:
    """The approved, active lessons with a `forbid` or `needs`, as a commit holds them."""
    name = store.root.name
    listed = store.git.ask("grep", "-z", "-l", "--no-color", "-E", '"(forbid|needs)"', commit, "--", f"{name}/lessons")
    paths = [each.removeprefix(f"{commit}:{name}/") for each in (listed or "").split("\0") if each]
    records = map(commits.parsed, paths, commits.contents(store, commit, paths))
    lessons = [each for each in records if isinstance(each, Lesson) and each.id in tx.state.accounts]
    lessons = [lesson for lesson in lessons if lesson.forbid or lesson.needs]
    steps = {lesson.id: tx.steps(lesson.id) for lesson in lessons}
    causes = {step.record: record for each in steps.values() for step in each if (record := tx.find(step.record))}
    there = commits.contents(store, commit, map(codec.path_of, causes.values()))
    held = {record for record, content in zip(causes, there, strict=True) if content is not None}
    chosen = []
    for lesson in lessons:
        history = [step for step in steps[lesson.id] if step.record in held]
        behind = [lesson, *(causes[step.record] for step in history)]
        if history and history[-1].status == "active" and any(_approves(record, lesson) for record in behind):
            chosen.append(replace(lesson, paths=tx.state.paths(lesson.id, lesson.paths)))
    return chosen
