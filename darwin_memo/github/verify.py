"""Check that a change only adds to the store's history, and claims no settlement that CI did not make."""

import math
import os
import re
from collections import Counter, defaultdict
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
from darwin_memo.github import runs as belief
from darwin_memo.github.api import GitHub, Missing, Run, Unavailable
from darwin_memo.github.pull_requests import before_landing
from darwin_memo.github.runs import Runs
from darwin_memo.ledger.hashing import record_leaf
from darwin_memo.ledger.records import Abstention, Newer, Settlement, TicketEvent, short
from darwin_memo.lessons.forget import erased_file
from darwin_memo.store import codec, scan
from darwin_memo.store.commits import changed_paths, contents, parsed
from darwin_memo.store.config import newer_notice
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evidence import read_evidence

# JOINED reverts:
# Tells the events that a revert takes out with their work from those that someone merely deleted.

_NAMED = re.compile(r"This reverts commit ([0-9a-f]{7,64})")
Lines = Counter[tuple[str, str]]


def reverted(store: Store, fork: str, deleted: Sequence[str]) -> set[str]:
    """Of the events deleted since `fork`, the ones of tickets whose commit was reverted. None of them moved energy."""
    wanted = {
        codec.id_of(path): path
        for path, content in zip(deleted, contents(store, fork, deleted), strict=True)
        if isinstance(parsed(path, content), TicketEvent | Abstention)
    }
    if not wanted:
        return set()
    reverts = _reverts(store, fork)
    change = _lines(store, fork)
    undone = set()
    for commit, events in _carriers(store, fork).items():
        if (paths := {wanted[event] for event in events if event in wanted}) and store.git.commit(f"{commit}^"):
            undoing = _lines(store, commit, f"{commit}^")
            named = (revert for target, revert in reverts if commit.startswith(target))
            # A squash may drop the message, and a resolved conflict may change the lines: either sign will do.
            if _holds(change, undoing) or any(_touches(_lines(store, f"{each}^", each), undoing) for each in named):
                undone |= paths
    return undone


def _reverts(store: Store, fork: str) -> list[tuple[str, str]]:
    """Each commit that a message since `fork` says it reverts, and the commit that says so."""
    messages = store.git.names("log", "--format=%H %B", f"{fork}..HEAD")
    return [(target, message.split()[0]) for message in messages for target in _NAMED.findall(message)]


def _carriers(store: Store, fork: str) -> dict[str, list[str]]:
    """The events that each commit added. A merge carries those of its branch."""
    listing = ("--full-history", "--diff-merges=first-parent", "--no-renames", "--diff-filter=A", "--name-only")
    log = store.git.run("log", *listing, "--format=%x01%H", fork, "--", f"{store.root.name}/events")
    carried: dict[str, list[str]] = defaultdict(list)
    for commit, *paths in map(str.splitlines, log.split("\x01")[1:]):
        carried[commit] += [codec.id_of(path.strip('"')) for path in paths]
    return carried


def _lines(store: Store, *revisions: str) -> Lines:
    """How many of each line each file outside the store gains or loses. The empty line stands for the file."""
    options = ("--unified=0", "--no-renames", "--no-color", "--no-ext-diff", "--no-prefix")
    patch = store.git.run("diff", *options, *revisions, "--", ":/", f":(exclude){store.root.name}")
    lines: Lines = Counter()
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        file = section.partition("\n")[0]
        lines[file, ""] = 1
        for line in section.partition("\n@@")[2].split("\n"):
            if line.startswith(("+", "-")) and line[1:].strip():
                lines[file, line[1:].strip()] += 1 if line[0] == "+" else -1
    return lines


def _holds(change: Lines, undoing: Lines) -> bool:
    return bool(undoing) and all(change[line] * gain > 0 for line, gain in undoing.items() if gain)


def _touches(revert: Lines, undoing: Lines) -> bool:
    return not undoing or not revert.keys().isdisjoint(undoing)


# JOINED verify:
# Check that a change only adds to the store's history, and claims no settlement that CI did not make.

_AFRESH = "Keep artifacts for longer, and close this pull request: the sweep starts afresh, and says what to run again."


class Verified(Struct, frozen=True, kw_only=True):
    """`problems` maps a path under the store to what is wrong with it. `reverted` events went with their work.

    `unchecked` of the problems are settlements that GitHub could not be asked about.
    """

    ok: bool
    base: str
    added: int
    problems: dict[str, str]
    reverted: int = 0
    unchecked: int = 0


def verify(store: Store, base: str | None = None) -> Verified:
    """Compare the work tree with the commit at which it left `base`."""
    git, name = store.git, store.root.name
    api.act_as_workflow(git)
    head = git.resolve()
    branch = os.environ.get("GITHUB_BASE_REF") or store.default_branch()
    target = git.resolve(base) if base else nearest_target(git, git.tips(branch), head)
    fork = target and git.merge_base(target, head)
    if not fork:
        raise MemoError(f"No history is shared with {base or branch}. Fetch it in full, or name another with --base.")
    deleted = changed_paths(store, fork, kinds="D", folder="events")
    undone = reverted(store, fork, deleted)
    problems = {path: "the event was deleted" for path in deleted if path not in undone}
    edited = changed_paths(store, fork, kinds="MT", folder="events")
    for path, before in zip(edited, contents(store, fork, edited), strict=True):
        if not _same(before or b"", f"{store.root}/{path}"):
            problems[path] = "the event was edited"
    untracked = (path.removeprefix(f"{name}/") for path in git.names("ls-files", "--others", "--", f"{name}/events"))
    added = [
        path for path in (*changed_paths(store, fork, kinds="A", folder="events"), *untracked) if path.endswith(".json")
    ]
    backing, unchecked = _Backing(store, fork), 0
    for path in added if base or branch == store.default_branch() else _not_landed(store, added):
        try:
            record = codec.parse(path, scan.read(f"{store.root}/{path}"))[0]
        except ValueError as fault:
            problems[path] = str(fault)
            continue
        if isinstance(record, Newer) and record.type == "settlement":
            problems[path] = "a newer release wrote this settlement, so it cannot be checked. Run `darwin-memo upgrade`"
        elif isinstance(record, Newer):
            store.tell(newer_notice(name, [path]))
        elif isinstance(record, Settlement) and record.by == "ci":
            try:
                backing.check(record)
            except Unavailable as trouble:
                unchecked += 1
                problems[path] = f"this ci settlement could not be checked. {str(trouble).rstrip('.')}"
            except MemoError as refusal:
                problems[path] = f"no run backs this ci settlement. {str(refusal).rstrip('.')}"
    return Verified(
        ok=not problems, base=fork, added=len(added), reverted=len(undone), unchecked=unchecked, problems=problems
    )


def _not_landed(store: Store, paths: list[str]) -> list[str]:
    """A release, or a layer of a stack, brings the default branch's own events to a branch that lacks them."""
    held = contents(store, f"refs/remotes/origin/{store.default_branch()}", paths)
    return [path for path, old in zip(paths, held, strict=True) if not (old and _same(old, f"{store.root}/{path}"))]


def _same(before: bytes, path: str) -> bool:
    """Whether a file holds the event as it was, or as `forget` leaves it."""
    try:
        old, new = text.decode(before).encode(), record_leaf(text.decode(scan.read(path)).encode())
        return new == record_leaf(old) or new == record_leaf(erased_file(old))
    except (ValueError, RecursionError):
        return False


class _Backing:
    def __init__(self, store: Store, trunk: str) -> None:
        self._store = store
        self._trunk = trunk

    @cached_property
    def _github(self) -> GitHub:
        try:
            return GitHub.from_environment(self._store.git, self._store.notify)
        except MemoError as error:
            raise Unavailable(str(error)) from None

    def _reports(self, run: Run, settlement: Settlement) -> list[Report]:
        """Those at the settlement's head. Its shards may lie in other runs for the same commit."""
        store, runs = self._store, Runs(self._github)
        landed = run.is_on(self._github.repository.default_branch)
        if not runs.is_ours(run) or not (landed or run.head_sha == settlement.head):
            raise MemoError(f"Run {run.id} is of another workflow or commit.")
        if not api.fetch(store.git, run.head_sha):
            raise Unavailable(f"Its head, {short(run.head_sha)}, is gone, so nothing shows which workflow ran.")
        if not landed:
            before = before_landing(store.git, self._trunk, run.head_sha)
            belief.require_untouched_workflow(store, before or self._trunk, run.head_sha)
        reports: list[Report] = []
        for one in chain([run], runs.listed(head_sha=run.head_sha)):
            try:
                found = [each for each in runs.reports(one) if each.hash in settlement.reports and each not in reports]
            except Missing as expired:
                raise MemoError(f"{expired} {_AFRESH}") from None
            reports += [each for each in found if each.head == settlement.head]
            for report in found if landed else ():
                belief.check_landed(store, self._trunk, one, report)
            if reports and len({each.shard for each in reports if not each.abstained}) >= reports[0].shard[1]:
                break
        return reports

    def check(self, settlement: Settlement) -> None:
        """The run must be ours and for that head, hold the reports, and show at least the credit that is claimed."""
        number = re.search(r"/actions/runs/([0-9]+)$", settlement.run or "")
        if number is None:
            raise MemoError("It names no run of GitHub Actions.")
        try:
            run = self._github.get(f"/actions/runs/{number[1]}", Run)
        except Missing:
            raise MemoError(f"This repository has no run {number[1]}.") from None
        reports = self._reports(run, settlement)
        tickets = {ticket.id: ticket for report in reports for ticket in report.tickets}
        if not reports or not tickets.keys() >= set(settlement.tickets):
            raise MemoError(f"Run {run.id} holds no report with its hashes and tickets.")
        verdict = conclude(reports, settlement.head)
        economy = self._store.config_at(self._trunk).economy
        earned = len(verdict.fixed) + economy.credit_reproductions * economy.reproduction_weight * len(
            verdict.reproduced
        )
        most = economy.stake * math.tanh(earned) + 1e-6
        if settlement.fixed.count > len(verdict.fixed) or any(e.change > e.share * most for e in settlement.entries):
            raise MemoError(f"It claims more credit than run {run.id} shows.")
        with self._store.transaction() as tx:
            served = [tx.state.follow(lesson) for ticket in tickets.values() for lesson in ticket.ranks]
            evidence = read_evidence(self._store, tx, settlement, reports, reports[-1].target, economy)
            checks = [
                tx.state.follow(each.id) for each in checks_at(self._store, tx, reports[-1].target or self._trunk)
            ]
            for entry in settlement.entries:
                account = tx.state.follow(entry.lesson)
                if account not in served and not (account in checks and entry.where):
                    raise MemoError(f"It names a lesson that the tickets of run {run.id} were not served.")
                found = account and account.id in evidence and evidence[account.id].finding
                if entry.standing in ("overruled", "caught") and bool(found) != (entry.standing == "overruled"):
                    raise MemoError(f"Its change does not show that lesson {short(entry.lesson)} was {entry.standing}.")
