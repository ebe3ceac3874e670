"""Reads from a task's commits what became of each lesson. No report's word is taken for it."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from msgspec.structs import replace

from darwin_memo.base.secrets import mask
from darwin_memo.checks.check import checks_at
from darwin_memo.checks.findings import findings
from darwin_memo.cues import changes
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.index import is_prose
from darwin_memo.cues.lines import covers
from darwin_memo.evaluation.report import Report
from darwin_memo.ledger import credit
from darwin_memo.ledger.credit import Evidence, said_of
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Lesson, Settlement
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.work import is_touched

# JOINED reach:
# Tells from Python's imports which changed files a broken test can have met.

# Code with one of these may run any file, whatever it imports.
_UNFORESEEABLE = re.compile(rb"importlib|__import__|subprocess|runpy|pkgutil|entry_points|pytest_plugins")


class Reach:
    """Reads the files of the commit `head`, and only those that it comes to."""

    def __init__(self, store: Store, head: str) -> None:
        self._store, self._head = store, head
        self._imports: dict[str, set[str] | None] = {}

    def breaks_outside(
        self, cases: Collection[str], changed: Collection[str], is_inside: Callable[[str], bool]
    ) -> set[str]:
        """The cases that import a changed file which is not inside, and none which is. In doubt, a case is not one."""
        inside = {path for path in changed if is_inside(path) and not is_prose(path)}
        outside = {path for path in changed if not is_inside(path)}
        if not (cases and outside) or not inside <= self._files:
            return set()
        found = set()
        for case in cases:
            reached = self._reached_by(case.partition("::")[0])
            if reached & outside and not reached & inside:
                found.add(case)
        return found

    @cached_property
    def _files(self) -> set[str]:
        return {
            path for path in self._store.git.tree(self._head, without=self._store.root.name) if path.endswith(".py")
        }

    @cached_property
    def _modules(self) -> dict[str, set[str]]:
        """Each file under every name that it may have, since any of its folders may be on Python's path."""
        modules = defaultdict(set)
        for path in self._files:
            parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                modules[".".join(parts[start:])].add(path)
        return modules

    def _reached_by(self, test_file: str) -> set[str]:
        """Empty where imports do not tell."""
        waiting = [path for path in self._files if f"/{path}".endswith(f"/{test_file}")]
        beside = (str(folder / "conftest.py") for path in waiting for folder in PurePosixPath(path).parents)
        waiting += self._files.intersection(beside)
        reached: set[str] = set()
        while waiting:
            path = waiting.pop()
            if path not in self._imports:
                self._imports[path] = self._imported_by(path)
            imported = self._imports[path]
            if imported is None:
                return set()
            reached.add(path)
            waiting += imported - reached
        return reached

    def _imported_by(self, path: str) -> set[str] | None:
        source = self._store.git.read(f"{self._head}:./{path}")[0] or b""
        if _UNFORESEEABLE.search(source):
            return None
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return None
        files: set[str] = set()
        for parts in _imported_names(tree, path):
            for length in range(1, len(parts) + 1):
                files |= self._modules.get(".".join(parts[:length]), set())
        return files


def _imported_names(tree: ast.Module, path: str) -> Iterator[list[str]]:
    """Each dotted name, in its parts."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name.split(".")
        elif isinstance(node, ast.ImportFrom):
            package = path.split("/")[: -node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            for alias in node.names:
                yield [*package, *module, alias.name]


# JOINED signs:
# Reads from a task's commits what became of each lesson. No report's word is taken for it.


def read_evidence(
    store: Store, tx: Transaction, task: Settlement, reports: Sequence[Report], target: str | None, economy: Economy
) -> dict[str, Evidence]:
    """For the lessons that were served, and for those whose `forbid` the work met though nobody showed them."""
    tickets = [tx.state.tickets[each] for each in task.tickets if each in tx.state.tickets]
    shares = credit.shares(tickets, tx.state, economy)
    evidence = {lesson: replace(each, share=shares[lesson]) for lesson, each in said_of(tickets, tx.state).items()}
    files = _change(store, task.base, task.head)
    evidence = _briefed_and_touched(tx, tickets, files or [], economy) | evidence
    forbids = _forbids(store, tx, target or task.base) if files is not None else {}
    final = _first_findings(forbids, files or [])
    attempts = {(each.binding.commit, each.head) for each in reports if each.head != task.head and forbids}
    found = {head: _first_findings(forbids, _change(store, base, head) or []) for base, head in sorted(attempts)}
    earlier = {lesson: where for each in found.values() for lesson, where in each.items()}
    if not any(ticket.withheld for ticket in tickets):
        evidence = {lesson: Evidence() for lesson in (*final, *earlier)} | evidence
    reach, changed = Reach(store, task.head), [file.path for file in files or []]
    briefed = {account.id for ticket in tickets for account in map(tx.state.follow, ticket.briefed) if account}
    for identifier, each in list(evidence.items()):
        lesson = tx.get(Lesson, identifier)
        lesson = replace(lesson, paths=tx.state.paths(identifier, lesson.paths))
        heeded = (report for report in reports if identifier not in found.get(report.head, ()))
        unwarned = {case for report in heeded for case in report.verdict.broke}
        outside = reach.breaks_outside(task.broke.ids, changed, covers(lesson.paths)) if lesson.paths else set()
        evidence[identifier] = replace(
            each,
            # A hook's word on a finding counts only for a check that the target really has.
            sights=each.sights if identifier in forbids else each.sights - {"finding"},
            finding=final.get(identifier),
            earlier=earlier.get(identifier),
            warned=frozenset(case for report in reports for case in report.verdict.broke if case not in unwarned),
            outside=frozenset(outside),
            elsewhere=files is not None and _misses(lesson, files),
        )
        if not lesson.paths and _only_stood_in_the_brief(evidence[identifier], identifier in briefed):
            del evidence[identifier]
    return evidence


def _only_stood_in_the_brief(evidence: Evidence, is_briefed: bool) -> bool:
    """A lesson without paths does so in every task, so that no task's outcome says anything about it."""
    shows_more = evidence.said or evidence.sights or evidence.finding or evidence.earlier
    return is_briefed and evidence.share < 1 and not shows_more


def _briefed_and_touched(
    tx: Transaction, tickets: Sequence[TicketState], files: Sequence[Changed], economy: Economy
) -> dict[str, Evidence]:
    """The lessons of the brief whose paths the change touched, be it only in a commit after the ticket's."""
    evidence = {}
    paths = [file.path for file in files]
    for ticket in tickets:
        share = economy.served_share if ticket.applied is None else 0.0
        for lesson in ticket.briefed:
            if (account := tx.state.follow(lesson)) and is_touched(tx, account.id, paths):
                evidence[account.id] = Evidence(share=share)
    return evidence


def _change(store: Store, base: str, head: str) -> list[Changed] | None:
    """None where a commit is not at hand."""
    return changes.between(store, base, head) if store.git.commit(base) and store.git.commit(head) else None


def _forbids(store: Store, tx: Transaction, commit: str) -> dict[str, Lesson]:
    """Under the id that stands for each now. Obligations are the tick's to judge."""
    checks = checks_at(store, tx, commit) if store.git.commit(commit) else []
    lessons = [replace(lesson, needs=None) for lesson in checks if lesson.forbid]
    return {account.id: lesson for lesson in lessons if (account := tx.state.follow(lesson.id))}


def _first_findings(forbids: dict[str, Lesson], files: Sequence[Changed]) -> dict[str, str]:
    """An excused line counts like any other."""
    now = {lesson.id: identifier for identifier, lesson in forbids.items()}
    return {now[each.lesson]: mask(each.where()) for each in reversed(findings(list(forbids.values()), files))}


def _misses(lesson: Lesson, files: Sequence[Changed]) -> bool:
    return bool(lesson.paths) and not any(covers(lesson.paths)(file.path) for file in files)
