"""Checks that a change only adds to the store's history, and claims no settlement that CI did not make.

The one deletion that it allows is a revert's, which takes out a ticket's events with their work.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

from msgspec import Struct

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.checks.check import checks_at
from darwin_memo.evaluation.baseline import nearest_target
from darwin_memo.evaluation.report import Report, conclude
from darwin_memo.github import api
from darwin_memo.github.api import GitHub, NotFound, Run, Unavailable
from darwin_memo.github.pull_requests import before_landing, events_by_commit
from darwin_memo.github.runs import Runs, check_landed_report, require_untouched_workflow
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.hashing import record_leaf
from darwin_memo.ledger.records import Abstention, Newer, Settlement, TicketEvent, short
from darwin_memo.lessons.forget import erased_event_content
from darwin_memo.store import codec, scan
from darwin_memo.store.commits import changed_paths, contents, record_or_none
from darwin_memo.store.config import newer_notice
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evidence import read_evidence

_REVERT_MESSAGE = re.compile(r"This reverts commit ([0-9a-f]{7,64})")
_EXPIRED_ADVICE = (
    "Keep artifacts for longer, and close this pull request: the sweep starts afresh, and says what to run again."
)
# For each file and line, how many copies of it a diff adds, or removes if negative. The empty line stands for the file.
_LineChanges = Counter[tuple[str, str]]


class Verified(Struct, frozen=True, kw_only=True):
    """What `verify` found. `problems` maps a path under the store to what is wrong with it.

    `reverted` counts the events that went with their work, and `unchecked` those of the problems that are settlements
    which GitHub could not be asked about.
    """

    ok: bool
    base: str
    added: int
    problems: dict[str, str]
    reverted: int = 0
    unchecked: int = 0


def verify_history(store: Store, base: str | None) -> Verified:
    """Compare the work tree with the commit at which it left `base`, or else its target branch."""
    git = store.git
    api.act_as_workflow(git)
    head = git.resolve()
    branch = os.environ.get("GITHUB_BASE_REF") or store.default_branch()
    target = git.resolve(base) if base else nearest_target(git, git.tips(branch), head)
    fork = target and git.merge_base(target, head)
    if not fork:
        raise MemoError(f"No history is shared with {base or branch}. Fetch it in full, or name another with --base.")

    deleted = changed_paths(store, fork, kinds="D", folder="events")
    reverted = _reverted_events(store, fork, deleted)
    problems = {path: "the event was deleted" for path in deleted if path not in reverted}
    modified = changed_paths(store, fork, kinds="MT", folder="events")
    for path in _differing_from(store, fork, modified):
        problems[path] = "the event was edited"

    added = _added_events(store, fork)
    to_check = added
    if not base and branch != store.default_branch():
        # A release, or a layer of a stack, brings the default branch's own events to a branch that lacks them.
        to_check = _differing_from(store, f"refs/remotes/origin/{store.default_branch()}", added)
    checker = _NewEventChecker(store, fork)
    for path in to_check:
        problem = checker.problem_with(path)
        if problem is not None:
            problems[path] = problem
    return Verified(
        ok=not problems,
        base=fork,
        added=len(added),
        problems=problems,
        reverted=len(reverted),
        unchecked=checker.unchecked,
    )


def _reverted_events(store: Store, fork: str, deleted: Sequence[str]) -> set[str]:
    """Of the events deleted since `fork`, those of tickets whose commit was reverted. None of them moved energy."""
    paths_by_id = {}
    for path, content in zip(deleted, contents(store, fork, deleted), strict=True):
        if isinstance(record_or_none(path, content), TicketEvent | Abstention):
            paths_by_id[codec.id_of(path)] = path
    if not paths_by_id:
        return set()
    named_reverts = _named_reverts(store, fork)
    whole_change = _line_changes(store, fork)
    reverted = set()
    # With this option, a merge counts as adding the events of its branch.
    for commit, events in events_by_commit(store, fork, "--diff-merges=first-parent").items():
        paths = {paths_by_id[event] for event in events if event in paths_by_id}
        if not paths or not store.git.commit(f"{commit}^"):
            continue
        reverts = [revert for named, revert in named_reverts if commit.startswith(named)]
        if _is_undone(store, commit, whole_change, reverts):
            reverted |= paths
    return reverted


def _named_reverts(store: Store, fork: str) -> list[tuple[str, str]]:
    """Pairs of a commit that a message since `fork` says it reverts, and the commit that says so."""
    pairs = []
    for entry in store.git.names("log", "--format=%H %B", f"{fork}..HEAD"):
        for named in _REVERT_MESSAGE.findall(entry):
            pairs.append((named, entry.split()[0]))
    return pairs


def _is_undone(store: Store, commit: str, whole_change: _LineChanges, reverts: Sequence[str]) -> bool:
    """Whether the change undoes every line of a commit, or one of the `reverts` that name it touches its files.

    Either will do, since a squash may drop the message, and a resolved conflict may change the lines.
    """
    inverse = _line_changes(store, commit, f"{commit}^")
    if not inverse:  # The commit changed nothing outside the store, so only a message can tell.
        return bool(reverts)
    if all(whole_change[line] * gain > 0 for line, gain in inverse.items() if gain):
        return True
    return any(inverse.keys() & _line_changes(store, f"{revert}^", revert).keys() for revert in reverts)


def _line_changes(store: Store, *revisions: str) -> _LineChanges:
    """The lines that files outside the store gain or lose between two commits, or between one and the work tree."""
    options = ("--unified=0", "--no-renames", "--no-color", "--no-ext-diff", "--no-prefix")
    patch = store.git.run("diff", *options, *revisions, "--", ":/", f":(exclude){store.root.name}")
    changes: _LineChanges = Counter()
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        file = section.partition("\n")[0]
        changes[file, ""] = 1
        hunks = section.partition("\n@@")[2]
        for line in hunks.split("\n"):
            content = line[1:].strip()
            if content and line.startswith("+"):
                changes[file, content] += 1
            elif content and line.startswith("-"):
                changes[file, content] -= 1
    return changes


def _differing_from(store: Store, commit: str, paths: list[str]) -> list[str]:
    """Those of the work tree's events that a commit lacks, or has in another form."""
    differing = []
    for path, committed in zip(paths, contents(store, commit, paths), strict=True):
        if not (committed and _holds_same_event(f"{store.root}/{path}", committed)):
            differing.append(path)
    return differing


def _holds_same_event(path: str, committed: bytes) -> bool:
    """Whether a file holds the event as it was committed, or as `forget` leaves it."""
    try:
        original = text.decode(committed).encode()
        current_hash = record_leaf(text.decode(scan.read(path)).encode())
        return current_hash == record_leaf(original) or current_hash == record_leaf(erased_event_content(original))
    except (ValueError, RecursionError):
        return False


def _added_events(store: Store, fork: str) -> list[str]:
    """The paths under the store of the events that are new since `fork`, tracked or not."""
    name = store.root.name
    untracked = store.git.names("ls-files", "--others", "--", f"{name}/events")
    paths = changed_paths(store, fork, kinds="A", folder="events")
    paths += [path.removeprefix(f"{name}/") for path in untracked]
    return [path for path in paths if path.endswith(".json")]


class _NewEventChecker:
    """Checks that new events can be read, and that a run backs each settlement by CI.

    `unchecked` counts the settlements that GitHub could not be asked about.
    """

    def __init__(self, store: Store, trunk: str) -> None:
        self._store = store
        self._trunk = trunk
        self.unchecked = 0

    def problem_with(self, path: str) -> str | None:
        try:
            record = codec.parse(path, scan.read(f"{self._store.root}/{path}"))[0]
        except ValueError as error:
            return str(error)
        if isinstance(record, Newer):
            if record.type == "settlement":
                return "a newer release wrote this settlement, so it cannot be checked. Run `darwin-memo upgrade`"
            self._store.tell(newer_notice(self._store.root.name, [path]))
        elif isinstance(record, Settlement) and record.by == "ci":
            try:
                self._check_settlement(record)
            except Unavailable as error:
                self.unchecked += 1
                return f"this ci settlement could not be checked. {str(error).rstrip('.')}"
            except MemoError as refusal:
                return f"no run backs this ci settlement. {str(refusal).rstrip('.')}"
        return None

    @cached_property
    def _github(self) -> GitHub:
        try:
            return GitHub.from_environment(self._store.git, self._store.notify)
        except MemoError as error:
            raise Unavailable(str(error)) from None

    def _check_settlement(self, settlement: Settlement) -> None:
        """Raise unless its run is ours and for its head, holds its reports, and shows all that it claims."""
        run = self._named_run(settlement)
        reports = self._reports(run, settlement)
        if not reports or not set(settlement.tickets).issubset(_served_by_ticket(reports)):
            raise MemoError(f"Run {run.id} holds no report with its hashes and tickets.")
        verdict = conclude(reports, settlement.head)
        economy = self._store.config_at(self._trunk).economy
        if _claims_too_much(settlement, len(verdict.fixed), len(verdict.reproduced), economy):
            raise MemoError(f"It claims more credit than run {run.id} shows.")
        self._check_lessons(settlement, run, reports, economy)

    def _named_run(self, settlement: Settlement) -> Run:
        address = re.search(r"/actions/runs/([0-9]+)$", settlement.run or "")
        if address is None:
            raise MemoError("It names no run of GitHub Actions.")
        run_id = address[1]
        try:
            return self._github.get(f"/actions/runs/{run_id}", Run)
        except NotFound:
            raise MemoError(f"This repository has no run {run_id}.") from None

    def _reports(self, run: Run, settlement: Settlement) -> list[Report]:
        """The settlement's reports at its head. Its shards may lie in other runs for the same commit."""
        store = self._store
        runs = Runs(self._github)
        on_default_branch = run.is_on(self._github.repository.default_branch)
        if not runs.is_ours(run) or not (on_default_branch or run.head_sha == settlement.head):
            raise MemoError(f"Run {run.id} is of another workflow or commit.")
        if not api.fetch(store.git, run.head_sha):
            raise Unavailable(f"Its head, {short(run.head_sha)}, is gone, so nothing shows which workflow ran.")
        if not on_default_branch:
            trunk = before_landing(store.git, self._trunk, run.head_sha) or self._trunk
            require_untouched_workflow(store, trunk, run.head_sha)

        reports: list[Report] = []
        for candidate in chain([run], runs.newest_first(head_sha=run.head_sha)):
            try:
                named = [report for report in runs.reports(candidate) if report.hash in settlement.reports]
            except NotFound as expired:
                raise MemoError(f"{expired} {_EXPIRED_ADVICE}") from None
            unseen = [report for report in named if report not in reports]
            for report in unseen:
                if on_default_branch:
                    check_landed_report(store, self._trunk, candidate, report)
                if report.head == settlement.head:
                    reports.append(report)
            finished_shards = {report.shard for report in reports if not report.abstained}
            if reports and len(finished_shards) >= reports[0].shard[1]:
                break
        return reports

    def _check_lessons(self, settlement: Settlement, run: Run, reports: list[Report], economy: Economy) -> None:
        """Raise unless each lesson was served or has a check that applied, and its standing fits the change."""
        target = reports[-1].target
        with self._store.transaction() as tx:
            served = []
            for lesson_ids in _served_by_ticket(reports).values():
                served += [tx.state.follow(lesson_id) for lesson_id in lesson_ids]
            evidence = read_evidence(self._store, tx, settlement, reports, target, economy)
            with_checks = [tx.state.follow(lesson.id) for lesson in checks_at(self._store, tx, target or self._trunk)]
            for entry in settlement.entries:
                account = tx.state.follow(entry.lesson)
                if account not in served and not (account in with_checks and entry.where):
                    raise MemoError(f"It names a lesson that the tickets of run {run.id} were not served.")
                finding_remains = bool(account and account.id in evidence and evidence[account.id].finding)
                is_overruled = entry.standing == "overruled"
                if entry.standing in ("overruled", "caught") and finding_remains != is_overruled:
                    raise MemoError(f"Its change does not show that lesson {short(entry.lesson)} was {entry.standing}.")


def _served_by_ticket(reports: Sequence[Report]) -> dict[str, list[str]]:
    """For each ticket in the reports, the ids of the lessons that it was served."""
    by_ticket = {}
    for report in reports:
        for ticket in report.tickets:
            by_ticket[ticket.id] = list(ticket.ranks)
    return by_ticket


def _claims_too_much(settlement: Settlement, fixed: int, reproduced: int, economy: Economy) -> bool:
    """Whether a settlement claims more fixes, or gives a lesson more energy, than these numbers of cases earn."""
    if settlement.fixed.count > fixed:
        return True
    earned = float(fixed)
    if economy.credit_reproductions:
        earned += economy.reproduction_weight * reproduced
    max_credit = economy.stake * math.tanh(earned) + 1e-6
    return any(entry.change > entry.share * max_credit for entry in settlement.entries)
