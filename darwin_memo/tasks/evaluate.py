"""Evaluates a task: works out which one is meant, runs one attempt, keeps its report, and settles unless told not to.

`settle_ci` does the same from JUnit reports that some other CI has made, and runs nothing.
"""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.secrets import clean
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.baseline import find_baseline, nearest_target, newest_pulled_commit
from darwin_memo.evaluation.comparison import Verdict, compare
from darwin_memo.evaluation.junit import read_sides
from darwin_memo.evaluation.masking import mask, mask_log
from darwin_memo.evaluation.report import REPORT_NAME, RESULT_FILES, Report, seal_report, write_report
from darwin_memo.evaluation.suite import Project
from darwin_memo.ledger.records import FORMAT, Settlement, TicketEvent, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.ledger.wording import count
from darwin_memo.store.config import Evaluation
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, new_id, now
from darwin_memo.tasks.by_hand import local_attempts, refuse_waiver, settle_with_earlier_attempts, settlement_of
from darwin_memo.tasks.settle import Judgement, Terms, refuse_repeat, settle_task
from darwin_memo.tasks.tickets import belongs_to_another_branch, events_of, landed_ticket_ids, ticket_path
from darwin_memo.tasks.work import record_branch_work


class TaskToEvaluate(Struct, frozen=True, kw_only=True):
    """A task to evaluate. `records` are its tickets' events, and `target` the tip that it is meant for."""

    tickets: Sequence[TicketState]
    records: tuple[TicketEvent, ...]
    head: str
    target: str | None


class Overrides(Struct, frozen=True, kw_only=True):
    """How to run on this machine. None of these changes what the evaluation is."""

    python: str | None = None
    setup: str | None = None
    timeout: float | None = None


class _LocalAttempt(NamedTuple):
    """An attempt that this work tree keeps in `folder`. `detail` says more on an abstention than the report does."""

    folder: Path
    report: Report
    detail: str = ""


def evaluate(
    store: Store,
    *,
    ticket: str | None = None,
    head: str = "HEAD",
    output: Path | None = None,
    terms: Terms,
    overrides: Overrides,
) -> Judgement:
    """Evaluates the pending task or, for a waiver, one that is settled already. `output` gets a copy of the files."""
    settled = None
    if terms.waive and terms.write:
        settled = _settlement_to_waive(store, ticket, head)
    if settled:
        refuse_waiver(settled, terms)
        change = _settled_change(store, settled, head)
    else:
        change = _pending_change(store, ticket, head, terms)
    if output:
        output.mkdir(parents=True, exist_ok=True)

    result = _attempt_behind(store, settled, change.head) if settled else None
    if result is None:
        result = _run_local_attempt(store, change, overrides)
    if output:
        _copy_attempt(result.folder, output)

    judgement = settle_with_earlier_attempts(store, [result.report], terms)
    reason = f"{judgement.reason} {result.detail}".strip()
    folder = output or result.folder
    return replace(judgement, reason=reason, report=str(folder / REPORT_NAME))


def settle_ci(
    store: Store,
    ticket: str,
    base_xml: Sequence[Path],
    head_xml: Sequence[Path],
    terms: Terms,
    *,
    head: str = "HEAD",
    run: str | None = None,
) -> Judgement:
    """Settles from JUnit reports. The caller is trusted that both sides ran the base's tests: nothing is rerun."""
    change = _pending_change(store, ticket, head, terms)
    report = bound_report(store, change)
    report = replace(report, run=clean(run, "run"))
    if not report.abstained:
        try:
            report = replace(report, verdict=_compare_junit(base_xml, head_xml))
        except Abstain as abstention:
            report = replace(report, abstained=abstention.reason)
    files = {}
    for side, paths in (("base", base_xml), ("head", head_xml)):
        for number, path in enumerate(paths):
            files[f"{side}-{number}.xml"] = path
    report = seal_report(report, files)
    with store.transaction() as tx:
        return settle_task(store, tx, [report], report, terms)


def run_attempt(
    store: Store,
    change: TaskToEvaluate,
    folder: Path,
    overrides: Overrides,
    *,
    run: str | None = None,
    shard: tuple[int, int] = (0, 1),
    unattended: bool = False,
) -> tuple[Report, str]:
    """Runs the evaluation into `folder`. Returns the report, and detail on an abstention that it does not hold."""
    report = bound_report(store, change, unattended=unattended)
    report = replace(report, run=run, shard=shard)
    if report.abstained:
        return write_report(report, folder), ""

    project = Project(store, _evaluation_settings(store, report, overrides))
    started = time.monotonic()
    detail = ""
    try:
        verdict = Attempt(project, folder, store.progress, shard).run(report.binding, change.head)
        report = replace(report, verdict=verdict)
    except Abstain as abstention:
        report = replace(report, abstained=abstention.reason)
        detail = mask(abstention.detail)
    report = replace(report, seconds=round(time.monotonic() - started, 1))
    for log in (folder / "base.log", folder / "head.log"):
        if log.is_file():
            mask_log(log)
    return write_report(report, folder), detail


def _settlement_to_waive(store: Store, ticket: str | None, revision: str) -> Settlement | None:
    """The named ticket's settlement; else, unless new work waits, that of this work tree's last task."""
    head = store.git.resolve(revision)
    target = _target_of(store, head)
    with store.transaction() as tx:
        if ticket is not None:
            return settlement_of(tx, [tx.ticket(ticket).id])
        named_head = None if revision == "HEAD" else head
        if _has_new_work(store, tx.pending(), named_head, target):
            return None
        settlements = [settlement for settlement in tx.every(Settlement) if tx.state.tickets_of(settlement)]
    return _last_settlement_here(store, settlements, head)


def _target_of(store: Store, head: str) -> str | None:
    """The tip that the work is meant for. There is none for work on the default branch, or behind its tip."""
    git = store.git
    default_branch = store.default_branch()
    target = nearest_target(git, git.tips(default_branch), head)
    if git.branch() == default_branch and head == git.resolve():
        return None
    if target and head != target and git.is_ancestor(head, target):
        return None
    return target


def _has_new_work(store: Store, pending: Sequence[TicketState], head: str | None, target: str | None) -> bool:
    """Whether `head`, or else the work tree, has changed since one of this branch's own tickets was bound."""
    inherited = _inherited(store, pending, target)
    own = [ticket for ticket in pending if ticket.id not in inherited]
    return any(_differs(store, ticket.binding.commit, head) for ticket in own)


def _inherited(store: Store, tickets: Sequence[TicketState], target: str | None) -> set[str]:
    """The ids of the tickets that the target holds already."""
    if target is None:
        return set()
    return landed_ticket_ids(store, tickets, [target])


def _differs(store: Store, commit: str, other: str | None = None) -> bool:
    """Whether a file outside the store differs between a commit and the `other`, or else the work tree."""
    commits = [commit]
    if other:
        commits.append(other)
    return store.git.ask("diff", "--quiet", *commits, "--", ":/", f":(exclude){store.root.name}") is None


def _last_settlement_here(store: Store, settlements: list[Settlement], head: str) -> Settlement | None:
    """The newest at this head; else the newest that was evaluated here; else the newest by hand in its history."""
    for settlement in reversed(settlements):
        if settlement.head == head:
            return settlement
    for settlement in reversed(settlements):
        if any((store.root / "local/attempts" / ticket).is_dir() for ticket in settlement.tickets):
            return settlement
    for settlement in reversed(settlements):
        if settlement.by != "ci" and store.git.is_ancestor(settlement.head, head):
            return settlement
    return None


def _settled_change(store: Store, settled: Settlement, revision: str) -> TaskToEvaluate:
    """A settled task as it was judged, whatever has been committed or merged since, unless a head is named."""
    with store.transaction() as tx:
        tickets = tx.state.tickets_of(settled)
        records = events_of(tx, tickets)
    head = settled.head if revision == "HEAD" else store.git.resolve(revision)
    return TaskToEvaluate(tickets=tickets, records=records, head=head, target=settled.base)


def _pending_change(store: Store, ticket: str | None, revision: str, terms: Terms) -> TaskToEvaluate:
    """The task of the named ticket, or of the pending tickets that were not inherited from the default branch."""
    git = store.git
    head = git.resolve(revision)
    target = _target_of(store, head)
    if ticket is None and _is_checked_out(store, head):
        with store.transaction() as tx:
            record_branch_work(store, tx)
    with store.transaction() as tx:
        tickets = _own_tickets(store, tx, head, target) if ticket is None else [tx.ticket(ticket)]
        if terms.write:
            refuse_repeat(tx, tickets, terms.by)
        records = events_of(tx, tickets)
    if target == head and (git.branch() is None or (ticket and landed_ticket_ids(store, tickets, [head]))):
        # The work is on the default branch already, so the bound commit is the only base there is.
        target = None
    if target is None and revision == "HEAD" and git.branch() == store.default_branch():
        target = newest_pulled_commit(store, tickets[0], head)
    _refuse_uncommitted_work(store, tickets, head)
    return TaskToEvaluate(tickets=tickets, records=records, head=head, target=target)


def _is_checked_out(store: Store, commit: str) -> bool:
    return commit == store.git.resolve()


def _own_tickets(store: Store, tx: Transaction, head: str, target: str | None) -> list[TicketState]:
    """The pending tickets of the work that leads to `head`. Raises if there is none."""
    pending = tx.pending()
    if _is_checked_out(store, head):
        pending = [ticket for ticket in pending if not belongs_to_another_branch(store, ticket)]
    inherited = _inherited(store, pending, target)
    own = [ticket for ticket in pending if ticket.id not in inherited]
    if not own and target:
        # A ticket that reached the default branch ahead of any work is still this task's.
        own = [ticket for ticket in pending if not _differs(store, ticket.binding.commit, target)]
    if len(own) > 1 and not target:
        return _tickets_of_one_task(store, own, head)
    if own:
        return own
    if inherited:
        raise MemoError(
            f"This branch has no pending ticket of its own ({count(len(inherited), 'ticket')} came from the default "
            "branch). Query first, or name one with --ticket."
        )
    raise MemoError("There is no pending ticket to evaluate. A query that serves a lesson opens one.")


def _tickets_of_one_task(store: Store, tickets: list[TicketState], head: str) -> list[TicketState]:
    """Those that no merge brought, or else all. On the default branch, each merge's tickets are a task of their own."""
    merged_tips = {ticket.id: _merged_tip(store, ticket, head) for ticket in tickets}
    direct = [ticket for ticket in tickets if merged_tips[ticket.id] is None]
    if direct:
        return direct
    if len(set(merged_tips.values())) == 1:
        return tickets
    options = [f"--ticket {short(ticket)} --head {short(tip)}" for ticket, tip in merged_tips.items() if tip]
    raise MemoError(
        f"The pending tickets came with different merges. Evaluate each task by itself: {'; '.join(options)}"
    )


def _merged_tip(store: Store, ticket: TicketState, head: str) -> str | None:
    """The tip of the branch whose merge brought the ticket to `head`. None if no merge did."""
    output = store.git.run("log", "--first-parent", "--format=%H %P", "-1", head, "--", ticket_path(store, ticket))
    parents = output.split()[1:]
    return parents[1] if len(parents) > 1 else None


def _refuse_uncommitted_work(store: Store, tickets: Sequence[TicketState], head: str) -> None:
    """Raises if the files have changed, and none of the task's commits holds any work."""
    if not _is_checked_out(store, head) or not _differs(store, head):
        return
    if not any(_differs(store, ticket.binding.commit, head) for ticket in tickets):
        raise MemoError(
            f"Nothing outside {store.root.name}/ has changed between the base and {short(head)}, but your files "
            "have: the work is not committed yet. Commit it first."
        )


def _attempt_behind(store: Store, settled: Settlement, head: str) -> _LocalAttempt | None:
    """The attempt that a task was settled from, if this work tree made it."""
    for path, report in local_attempts(store, settled.tickets).items():
        if report.hash in settled.reports and report.head == head and not report.abstained:
            return _LocalAttempt(path.parent, report)
    return None


def _run_local_attempt(store: Store, change: TaskToEvaluate, overrides: Overrides) -> _LocalAttempt:
    folder = store.local("attempts", change.tickets[0].id, new_id())
    try:
        report, detail = run_attempt(store, change, folder, overrides)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return _LocalAttempt(folder, report, detail)


def _copy_attempt(folder: Path, output: Path) -> None:
    if output.resolve() == folder:
        return
    for name in RESULT_FILES:
        (output / name).unlink(missing_ok=True)
    shutil.copytree(folder, output, dirs_exist_ok=True, copy_function=shutil.copyfile)


def bound_report(store: Store, change: TaskToEvaluate, *, unattended: bool = False) -> Report:
    """A report with its base and evaluation, and no verdict yet. If `unattended`, an error becomes an abstention."""
    first = change.tickets[0]
    report = Report(
        format=FORMAT,
        at=now(),
        repository=first.repository,
        task=first.task,
        records=change.records,
        binding=first.binding,
        moved=False,
        head=change.head,
        target=change.target,
    )
    try:
        binding, moved = find_baseline(store, change.tickets, change.head, change.target)
        if binding.commit == change.head:
            raise MemoError(
                f"Head is still the base, {short(change.head)}: the work is not committed yet. Commit it first."
            )
    except MemoError as error:
        if unattended or isinstance(error, Abstain):
            return replace(report, abstained=str(error))
        raise
    return replace(report, binding=binding, moved=moved)


def _evaluation_settings(store: Store, report: Report, overrides: Overrides) -> Evaluation:
    """The target's settings, never the change's. An uncommitted edit of how to run is the operator's, like a flag."""
    trusted = store.config_at(report.target, report.binding.commit).evaluation
    in_work_tree = store.config().evaluation
    committed = store.config_at("HEAD").evaluation
    edits = {}
    flags = {}
    for name, flag in asdict(overrides).items():
        if getattr(in_work_tree, name) != getattr(committed, name):
            edits[name] = getattr(in_work_tree, name)
        if flag is not None:
            flags[name] = flag
    if replace(trusted, **edits) != in_work_tree:
        store.tell("The evaluation settings here differ from the target's. A task is judged by its target's.")
    return replace(trusted, **(edits | flags))


def _compare_junit(base_xml: Sequence[Path], head_xml: Sequence[Path]) -> Verdict:
    base, head = read_sides(base_xml, head_xml)
    verdict = compare([base], [head])
    if not (verdict.could_break or verdict.fixed):
        raise Abstain(
            "No case passes on base and none was fixed, so none could have broken. "
            "Read the failures in the reports: the environment may be at fault."
        )
    return verdict
