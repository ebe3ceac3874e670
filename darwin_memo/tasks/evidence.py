"""Reads from a task's commits what part each lesson played in it. No report's word is taken for that."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base.secrets import mask
from darwin_memo.checks.check import checks_at
from darwin_memo.checks.findings import judge
from darwin_memo.cues import changes
from darwin_memo.cues.changes import ChangedFile
from darwin_memo.cues.index import is_prose
from darwin_memo.cues.lines import lesson_path_test
from darwin_memo.evaluation.report import Report
from darwin_memo.ledger import credit
from darwin_memo.ledger.credit import Evidence
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Lesson, Settlement
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.work import is_touched, paths_of

# Code with one of these may run any file, whatever it imports.
_MAY_RUN_ANY_FILE = re.compile(rb"importlib|__import__|subprocess|runpy|pkgutil|entry_points|pytest_plugins")


class _Findings(NamedTuple):
    """Where each lesson's `forbid` had its first finding, as PATH:LINE.

    `final` is for the task's last head, `by_attempt` for each of its other heads, and `earlier` for those together.
    """

    final: dict[str, str]
    by_attempt: dict[str, dict[str, str]]
    earlier: dict[str, str]


def read_evidence(
    store: Store,
    tx: Transaction,
    settlement: Settlement,
    reports: Sequence[Report],
    target: str | None,
    economy: Economy,
) -> dict[str, Evidence]:
    """The evidence on the lessons that were served, and on those whose `forbid` had a finding though they were not."""
    tickets = tx.state.tickets_of(settlement)
    files = _changed_files(store, settlement.base, settlement.head)
    changed_paths = [file.path for file in files or []]
    forbids = {}
    if files is not None:
        forbids = _forbidding_lessons(store, tx, target or settlement.base)
    task_findings = _read_findings(store, forbids, files or [], settlement.head, reports)

    # The lessons that may have played a part, with what the tickets say of them.
    candidates: dict[str, Evidence] = {}
    if not any(ticket.withheld for ticket in tickets):
        candidates |= dict.fromkeys([*task_findings.final, *task_findings.earlier], Evidence())
    candidates |= _briefed_and_touched(tx, tickets, changed_paths, economy)
    candidates |= _served(tx, tickets, economy)

    imports = ImportGraph(store, settlement.head)
    briefed = _briefed(tx, tickets)
    evidence_by_lesson = {}
    for lesson, evidence in candidates.items():
        evidence = replace(
            evidence,
            finding=task_findings.final.get(lesson),
            earlier=task_findings.earlier.get(lesson),
            warned=_cases_warned_of(lesson, reports, task_findings),
        )
        if lesson not in forbids:
            # A hook's word on a finding counts only for a check that the target really has.
            evidence = replace(evidence, sights=evidence.sights - {"finding"})
        paths = paths_of(tx, lesson)
        if paths:
            outside = imports.breaks_outside(settlement.broke.ids, changed_paths, lesson_path_test(paths))
            is_elsewhere = files is not None and not is_touched(tx, lesson, changed_paths)
            evidence = replace(evidence, outside=frozenset(outside), elsewhere=is_elsewhere)
        elif lesson in briefed and not _played_a_part(evidence):
            # A lesson without paths is in the brief of every task, so no task's outcome says anything about it.
            continue
        evidence_by_lesson[lesson] = evidence
    return evidence_by_lesson


def _changed_files(store: Store, base: str, head: str) -> list[ChangedFile] | None:
    """None where a commit is not at hand."""
    if store.git.commit(base) and store.git.commit(head):
        return changes.between(store, base, head)
    return None


def _forbidding_lessons(store: Store, tx: Transaction, commit: str) -> dict[str, Lesson]:
    """The commit's lessons with a `forbid`, under the id that stands for each now. `needs` is the tick's to judge."""
    if not store.git.commit(commit):
        return {}
    lessons = {}
    for lesson in checks_at(store, tx, commit):
        current = tx.state.follow(lesson.id)
        if lesson.forbid and current:
            lessons[current.id] = replace(lesson, needs=None)
    return lessons


def _read_findings(
    store: Store, forbids: dict[str, Lesson], files: Sequence[ChangedFile], final_head: str, reports: Sequence[Report]
) -> _Findings:
    if not forbids:
        return _Findings(final={}, by_attempt={}, earlier={})
    final = _first_findings(forbids, files)
    attempts = {(report.binding.commit, report.head) for report in reports if report.head != final_head}
    by_attempt = {}
    for base, head in sorted(attempts):
        by_attempt[head] = _first_findings(forbids, _changed_files(store, base, head) or [])
    earlier: dict[str, str] = {}
    for places in by_attempt.values():
        earlier |= places
    return _Findings(final, by_attempt, earlier)


def _first_findings(forbids: dict[str, Lesson], files: Sequence[ChangedFile]) -> dict[str, str]:
    """The place of each lesson's first finding. An excused line counts like any other."""
    current_ids = {lesson.id: current_id for current_id, lesson in forbids.items()}
    places = {}
    for finding in reversed(judge(list(forbids.values()), files).findings):
        places[current_ids[finding.lesson]] = mask(finding.where())
    return places


def _briefed_and_touched(
    tx: Transaction, tickets: Sequence[TicketState], changed_paths: Sequence[str], economy: Economy
) -> dict[str, Evidence]:
    """The lessons of the brief whose paths the change touched, be it only in a commit after the ticket's."""
    evidence = {}
    for ticket in tickets:
        share = economy.served_share if ticket.applied is None else 0.0
        for lesson in ticket.briefed:
            current = tx.state.follow(lesson)
            if current and is_touched(tx, current.id, changed_paths):
                evidence[current.id] = Evidence(share=share)
    return evidence


def _served(tx: Transaction, tickets: Sequence[TicketState], economy: Economy) -> dict[str, Evidence]:
    """The lessons that the tickets served, each with its share and with what the agent and the hooks said of it."""
    shares = credit.shares(tickets, tx.state, economy)
    on_tickets = credit.evidence_from_tickets(tickets, tx.state)
    return {lesson: replace(evidence, share=shares[lesson]) for lesson, evidence in on_tickets.items()}


def _briefed(tx: Transaction, tickets: Sequence[TicketState]) -> set[str]:
    """The lessons of the tickets' briefs, under the ids that stand for them now."""
    lessons = set()
    for ticket in tickets:
        for lesson in ticket.briefed:
            if current := tx.state.follow(lesson):
                lessons.add(current.id)
    return lessons


def _cases_warned_of(lesson: str, reports: Sequence[Report], task_findings: _Findings) -> frozenset[str]:
    """The cases that broke only in earlier attempts in which the lesson had a finding."""
    with_finding: set[str] = set()
    without_finding: set[str] = set()
    for report in reports:
        if lesson in task_findings.by_attempt.get(report.head, ()):
            with_finding.update(report.verdict.broke)
        else:
            without_finding.update(report.verdict.broke)
    return frozenset(with_finding - without_finding)


def _played_a_part(evidence: Evidence) -> bool:
    """Whether anything shows that a lesson did more than stand in the brief."""
    return bool(evidence.share >= 1 or evidence.said or evidence.sights or evidence.finding or evidence.earlier)


class ImportGraph:
    """Tells from Python's imports which changed files a broken test can have run.

    It reads the files of the commit `head`, and only those that it comes to.
    """

    def __init__(self, store: Store, head: str) -> None:
        self._store = store
        self._head = head
        self._imports: dict[str, set[str] | None] = {}

    def breaks_outside(
        self, cases: Collection[str], changed: Collection[str], is_inside: Callable[[str], bool]
    ) -> set[str]:
        """The cases that import a changed file which is not inside, and none which is. In doubt, a case is not one."""
        inside = {path for path in changed if is_inside(path) and not is_prose(path)}
        outside = {path for path in changed if not is_inside(path)}
        if not cases or not outside or not inside.issubset(self._python_files):
            return set()
        broken_from_outside = set()
        for case in cases:
            reached = self._reached_by(case.partition("::")[0])
            if reached & outside and not reached & inside:
                broken_from_outside.add(case)
        return broken_from_outside

    @cached_property
    def _python_files(self) -> set[str]:
        tree = self._store.git.tree(self._head, without=self._store.root.name)
        return {path for path in tree if path.endswith(".py")}

    @cached_property
    def _files_by_module(self) -> dict[str, set[str]]:
        """Each file under every name that it may have, since any of its folders may be on Python's path."""
        modules = defaultdict(set)
        for path in self._python_files:
            parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                modules[".".join(parts[start:])].add(path)
        return modules

    def _reached_by(self, test_file: str) -> set[str]:
        """The files that a test file loads, directly or not. Empty where imports do not tell."""
        waiting = self._loaded_by_pytest(test_file)
        reached: set[str] = set()
        while waiting:
            path = waiting.pop()
            if path not in self._imports:
                self._imports[path] = self._imported_by(path)
            imported = self._imports[path]
            if imported is None:
                return set()
            reached.add(path)
            waiting |= imported - reached
        return reached

    def _loaded_by_pytest(self, test_file: str) -> set[str]:
        """Every file that the name may mean, and the `conftest.py` files above those."""
        paths = set()
        for path in self._python_files:
            if f"/{path}".endswith(f"/{test_file}"):
                paths.add(path)
                paths.update(str(folder / "conftest.py") for folder in PurePosixPath(path).parents)
        return paths & self._python_files

    def _imported_by(self, path: str) -> set[str] | None:
        """The project's files that this one imports. None if it cannot be parsed, or may run others too."""
        source = self._store.git.read(f"{self._head}:./{path}")[0] or b""
        if _MAY_RUN_ANY_FILE.search(source):
            return None
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return None
        files: set[str] = set()
        for parts in _imported_names(tree, path):
            for length in range(1, len(parts) + 1):
                files |= self._files_by_module.get(".".join(parts[:length]), set())
        return files


def _imported_names(tree: ast.Module, path: str) -> Iterator[list[str]]:
    """Each dotted name that the file imports, in its parts."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name.split(".")
        elif isinstance(node, ast.ImportFrom):
            parts = []
            if node.level:
                parts += path.split("/")[: -node.level]
            if node.module:
                parts += node.module.split(".")
            for alias in node.names:
                yield [*parts, alias.name]
