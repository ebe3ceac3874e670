"""Evaluate a task: run one attempt, keep its report, and settle unless told not to."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.actions import settle
from darwin_memo.actions.reports import settle_with_earlier_attempts
from darwin_memo.actions.settle import Judgement, Terms
from darwin_memo.actions.tickets import events_of, landed
from darwin_memo.errors import Abstain, MemoError
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.baseline import baseline, nearest_target
from darwin_memo.evaluation.masking import mask_log
from darwin_memo.evaluation.report import REPORT_NAME, RESULT_FILES, Report, write_report
from darwin_memo.evaluation.suite import Project
from darwin_memo.intake.secrets import mask
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import FORMAT, TicketEvent, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.codec import event_path
from darwin_memo.store.config import Evaluation
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, new_id, now


class Overrides(Struct, frozen=True, kw_only=True):
    """How to run on this machine. None of these changes what the evaluation is."""

    python: str | None = None
    setup: str | None = None
    timeout: float | None = None


class Change(Struct, frozen=True, kw_only=True):
    """A task to evaluate. `records` are its tickets' events, and `target` the tip that it is meant for."""

    tickets: Sequence[TicketState]
    records: tuple[TicketEvent, ...]
    head: str
    target: str | None


def evaluate(
    store: Store,
    *,
    ticket: str | None = None,
    head: str = "HEAD",
    output: Path | None = None,
    terms: Terms,
    overrides: Overrides,
) -> Judgement:
    change = work_in_hand(store, ticket, head, terms)
    if output:
        output.mkdir(parents=True, exist_ok=True)
    folder = store.local("attempts", change.tickets[0].id, new_id())
    try:
        report, detail = attempt(store, change, folder, overrides)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    if output:
        for name in RESULT_FILES:
            (output / name).unlink(missing_ok=True)
        shutil.copytree(folder, output, dirs_exist_ok=True, copy_function=shutil.copyfile)
    judgement = settle_with_earlier_attempts(store, [report], terms)
    reason = f"{judgement.reason} {detail}".strip()
    return replace(judgement, reason=reason, report=str((output or folder) / REPORT_NAME))


def work_in_hand(store: Store, ticket: str | None, revision: str, terms: Terms) -> Change:
    """The named ticket, or the work tree's pending ones that were not inherited from the default branch."""
    git = store.git
    head = git.resolve(revision)
    branch = store.default_branch()
    target = nearest_target(git, git.tips(branch), head)
    on_default = git.branch() == branch and head == git.resolve()
    if on_default or (target and head != target and git.is_ancestor(head, target)):
        target = None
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


def _outside(store: Store) -> tuple[str, ...]:
    return "--", ":/", f":(exclude){store.root.name}"


def _unchanged(store: Store, one: str, other: str) -> bool:
    return store.git.ask("diff", "--quiet", one, other, *_outside(store)) is not None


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
        project = Project(store, _settings(store, report, overrides))
        try:
            report = replace(
                report, verdict=Attempt(project, folder, store.progress, shard).run(report.binding, change.head)
            )
        except Abstain as abstention:
            report, detail = replace(report, abstained=abstention.reason), mask(abstention.detail)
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
