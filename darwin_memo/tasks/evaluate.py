"""Evaluate a task: run one attempt, keep its report, and settle unless told not to."""

import shutil
import time
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.secrets import clean
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.baseline import baseline, nearest_target
from darwin_memo.evaluation.comparison import Verdict, compare
from darwin_memo.evaluation.junit import read_sides
from darwin_memo.evaluation.masking import mask, mask_log
from darwin_memo.evaluation.report import REPORT_NAME, RESULT_FILES, Report, sealed, write_report
from darwin_memo.evaluation.suite import Project
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import FORMAT, Settlement, TicketEvent, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.codec import event_path
from darwin_memo.store.config import Evaluation
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, new_id, now
from darwin_memo.tasks import by_hand, settle
from darwin_memo.tasks import by_hand as waive
from darwin_memo.tasks.by_hand import local_attempts, settle_with_earlier_attempts
from darwin_memo.tasks.settle import Judgement, Terms
from darwin_memo.tasks.tickets import events_of, is_another_branchs, landed
from darwin_memo.tasks.work import ticket_branch_work

# JOINED change:
# Which task a person means: its tickets, its head and its target.


class Change(Struct, frozen=True, kw_only=True):
    """A task to evaluate. `records` are its tickets' events, and `target` the tip that it is meant for."""

    tickets: Sequence[TicketState]
    records: tuple[TicketEvent, ...]
    head: str
    target: str | None


def work_in_hand(store: Store, ticket: str | None, revision: str, terms: Terms) -> Change:
    """The named ticket, or the work tree's pending ones that were not inherited from the default branch."""
    git = store.git
    head, target = _ends(store, revision)
    if ticket is None and head == git.resolve():
        with store.transaction() as tx:
            ticket_branch_work(store, tx)
    with store.transaction() as tx:
        tickets = [tx.ticket(ticket)] if ticket is not None else _own_tickets(store, tx, head, target)
        if terms.write:
            settle.refuse_repeat(tx, [each.id for each in tickets], terms.by)
        records = events_of(tx, tickets)
    # Already on the default branch and yet named by commit: the bound commit is the only base there is.
    if target == head and (git.branch() is None or (ticket and landed(store, tickets, [head]))):
        target = None
    if head == git.resolve() and git.ask("diff", "--quiet", head, *_outside(store)) is None:
        _require_work(store, tickets, head)
    return Change(tickets=tickets, records=records, head=head, target=target)


def once_more(store: Store, settled: Settlement, revision: str) -> Change:
    """A settled task as it was judged, whatever has been committed or merged since, unless a head is named."""
    with store.transaction() as tx:
        tickets = [tx.state.tickets[each] for each in settled.tickets if each in tx.state.tickets]
        records = events_of(tx, tickets)
    head = settled.head if revision == "HEAD" else store.git.resolve(revision)
    return Change(tickets=tickets, records=records, head=head, target=settled.base)


def settled_in_hand(store: Store, ticket: str | None, revision: str) -> Settlement | None:
    """The named ticket's settlement; else, unless new work waits, that of this work tree's last task."""
    git = store.git
    head, target = _ends(store, revision)
    with store.transaction() as tx:
        if ticket is not None:
            return waive.settlement_of(tx, [tx.ticket(ticket).id])
        pending = tx.pending()
        inherited = landed(store, pending, [target]) if target else set()
        work = () if revision == "HEAD" else (head,)
        if any(each.id not in inherited and not _unchanged(store, each.binding.commit, *work) for each in pending):
            return None
        tasks = [each for each in tx.every(Settlement) if any(map(tx.state.tickets.get, each.tickets))][::-1]
    at_head = (each for each in tasks if each.head == head)
    made_here = (each for each in tasks if any((store.root / "local/attempts" / t).is_dir() for t in each.tickets))
    by_hand = (each for each in tasks if each.by != "ci" and git.is_ancestor(each.head, head))
    return next(chain(at_head, made_here, by_hand), None)


def _ends(store: Store, revision: str) -> tuple[str, str | None]:
    """The head, and the tip that it is meant for. There is none for work on the default branch."""
    git = store.git
    head = git.resolve(revision)
    branch = store.default_branch()
    target = nearest_target(git, git.tips(branch), head)
    on_default = git.branch() == branch and head == git.resolve()
    return head, None if on_default or (target and head != target and git.is_ancestor(head, target)) else target


def _outside(store: Store) -> tuple[str, ...]:
    return "--", ":/", f":(exclude){store.root.name}"


def _unchanged(store: Store, *commits: str) -> bool:
    """Between two commits, or between one and the work tree."""
    return store.git.ask("diff", "--quiet", *commits, *_outside(store)) is not None


def _require_work(store: Store, tickets: Sequence[TicketState], head: str) -> None:
    if all(_unchanged(store, ticket.binding.commit, head) for ticket in tickets):
        raise MemoError(
            f"Nothing outside {store.root.name}/ has changed between the base and {short(head)}, but your files "
            "have: the work is not committed yet. Commit it first."
        )


def _one_task(store: Store, tickets: list[TicketState], head: str) -> list[TicketState]:
    """On the default branch, the tickets that each merge brought are a task of their own."""
    merges = {}
    for ticket in tickets:
        path = f"{store.root.name}/{event_path(ticket.id, ticket.opened)}"
        commits = store.git.run("log", "--first-parent", "--format=%H %P", "-1", head, "--", path).split()
        merges[ticket.id] = commits[2] if commits[2:] else None
    direct = [ticket for ticket in tickets if merges[ticket.id] is None]
    if direct or len(set(merges.values())) < 2:
        return direct or tickets
    options = "; ".join(f"--ticket {short(ticket)} --head {short(tip or head)}" for ticket, tip in merges.items())
    raise MemoError(f"The pending tickets came with different merges. Evaluate each task by itself: {options}")


def _own_tickets(store: Store, tx: Transaction, head: str, target: str | None) -> list[TicketState]:
    pending = tx.pending()
    if head == store.git.resolve():
        pending = [ticket for ticket in pending if not is_another_branchs(store, ticket)]
    inherited = landed(store, pending, [target]) if target else set()
    own = [ticket for ticket in pending if ticket.id not in inherited]
    if not own and target:
        # A ticket that reached the default branch ahead of any work is still this task's.
        own = [ticket for ticket in pending if _unchanged(store, ticket.binding.commit, target)]
    if own:
        return own if target or len(own) == 1 else _one_task(store, own, head)
    if inherited:
        raise MemoError(
            f"This branch has no pending ticket of its own ({count(len(inherited), 'ticket')} came from the default "
            "branch). Query first, or name one with --ticket."
        )
    raise MemoError("There is no pending ticket to evaluate. A query that serves a lesson opens one.")


# JOINED evaluate:
# Evaluate a task: run one attempt, keep its report, and settle unless told not to.


class Overrides(Struct, frozen=True, kw_only=True):
    """How to run on this machine. None of these changes what the evaluation is."""

    python: str | None = None
    setup: str | None = None
    timeout: float | None = None


def evaluate(
    store: Store,
    *,
    ticket: str | None = None,
    head: str = "HEAD",
    output: Path | None = None,
    terms: Terms,
    overrides: Overrides,
) -> Judgement:
    settled = settled_in_hand(store, ticket, head) if terms.waive and terms.write else None
    if settled:
        by_hand.refuse_waiver(settled, terms)
    change = once_more(store, settled, head) if settled else work_in_hand(store, ticket, head, terms)
    if output:
        output.mkdir(parents=True, exist_ok=True)
    folder, report, detail = (settled and _kept(store, settled, change.head)) or _run(store, change, overrides)
    if output and output.resolve() != folder:
        for name in RESULT_FILES:
            (output / name).unlink(missing_ok=True)
        shutil.copytree(folder, output, dirs_exist_ok=True, copy_function=shutil.copyfile)
    judgement = settle_with_earlier_attempts(store, [report], terms)
    reason = f"{judgement.reason} {detail}".strip()
    return replace(judgement, reason=reason, report=str((output or folder) / REPORT_NAME))


def _run(store: Store, change: Change, overrides: Overrides) -> tuple[Path, Report, str]:
    folder = store.local("attempts", change.tickets[0].id, new_id())
    try:
        return folder, *attempt(store, change, folder, overrides)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _kept(store: Store, settled: Settlement, head: str) -> tuple[Path, Report, str] | None:
    """The attempt that a task was settled from, if this work tree made it."""
    for path, report in local_attempts(store, settled.tickets).items():
        if report.hash in settled.reports and report.head == head and not report.abstained:
            return path.parent, report, ""
    return None


def bound_report(store: Store, change: Change, *, unattended: bool = False) -> Report:
    """A report that has its base and evaluation, and no verdict yet. `unattended`, a refusal abstains instead."""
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
        binding, moved = baseline(store, change.tickets, change.head, change.target)
        if binding.commit == change.head:
            raise MemoError(
                f"Head is still the base, {short(change.head)}: the work is not committed yet. Commit it first."
            )
    except MemoError as error:
        if not (unattended or isinstance(error, Abstain)):
            raise
        return replace(report, abstained=str(error))
    return replace(report, binding=binding, moved=moved)


def attempt(
    store: Store,
    change: Change,
    folder: Path,
    overrides: Overrides,
    *,
    run: str | None = None,
    shard: tuple[int, int] = (0, 1),
    unattended: bool = False,
) -> tuple[Report, str]:
    """Run the evaluation into `folder`. Returns the report, and detail on an abstention that it does not hold."""
    report, detail = replace(bound_report(store, change, unattended=unattended), run=run, shard=shard), ""
    if not report.abstained:
        project, began = Project(store, _settings(store, report, overrides)), time.monotonic()
        try:
            report = replace(
                report, verdict=Attempt(project, folder, store.progress, shard).run(report.binding, change.head)
            )
        except Abstain as abstention:
            report, detail = replace(report, abstained=abstention.reason), mask(abstention.detail)
        report = replace(report, seconds=round(time.monotonic() - began, 1))
        for log in filter(Path.is_file, (folder / "base.log", folder / "head.log")):
            mask_log(log)
    return write_report(report, folder), detail


def _settings(store: Store, report: Report, overrides: Overrides) -> Evaluation:
    """The target's settings, never the change's. An uncommitted edit of how to run is the operator's, like a flag."""
    trusted = store.config_at(report.target, report.binding.commit).evaluation
    here, committed = store.config().evaluation, store.config_at("HEAD").evaluation
    edited = {
        name: getattr(here, name) for name in asdict(overrides) if getattr(here, name) != getattr(committed, name)
    }
    if replace(trusted, **edited) != here:
        store.tell("The evaluation settings here differ from the target's. A task is judged by its target's.")
    return replace(trusted, **edited | {name: flag for name, flag in asdict(overrides).items() if flag is not None})


# JOINED settle_junit:
# Settle a ticket from two JUnit reports that some other CI has made.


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
    """The caller vouches that both reports come from the base's tests. Nothing is rerun."""
    report = replace(bound_report(store, work_in_hand(store, ticket, head, terms)), run=clean(run, "run"))
    if not report.abstained:
        try:
            report = replace(report, verdict=_verdict(base_xml, head_xml))
        except Abstain as abstention:
            report = replace(report, abstained=abstention.reason)
    files = {
        f"{side}-{n}.xml": path
        for side, paths in (("base", base_xml), ("head", head_xml))
        for n, path in enumerate(paths)
    }
    report = sealed(report, files)
    with store.transaction() as tx:
        return settle.settle_task(store, tx, [report], report, terms)


def _verdict(base_xml: Sequence[Path], head_xml: Sequence[Path]) -> Verdict:
    base, head = read_sides(base_xml, head_xml)
    verdict = compare([base], [head])
    if not (verdict.could_break or verdict.fixed):
        raise Abstain(
            "No case passes on base and none was fixed, so none could have broken. "
            "Read the failures in the reports: the environment may be at fault."
        )
    return verdict
