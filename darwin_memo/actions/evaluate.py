"""Evaluate a task: run one attempt, keep its report, and settle unless told not to."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.actions import settle
from darwin_memo.actions.settle import Judgement, Terms
from darwin_memo.actions.tickets import landed
from darwin_memo.errors import Abstain, MemoError
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.baseline import baseline, nearest_target
from darwin_memo.evaluation.report import REPORT_NAME, RESULT_FILES, Report, write_report
from darwin_memo.evaluation.suite import Project
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import FORMAT, TicketEvent, short
from darwin_memo.ledger.state import TicketState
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
    judgement = settle.settle_with_earlier_attempts(store, [report], terms)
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
    if target == head and git.branch() is None:
        target = None
    return Change(tickets=tickets, records=records, head=head, target=target)


def events_of(tx: Transaction, tickets: Sequence[TicketState]) -> tuple[TicketEvent, ...]:
    return tuple(cast(TicketEvent, tx.find(record)) for ticket in tickets for record in ticket.records)


def _own_tickets(store: Store, tx: Transaction, head: str, target: str | None) -> list[TicketState]:
    pending = tx.pending()
    inherited = landed(store, pending, [target]) if target else set()
    own = [ticket for ticket in pending if ticket.id not in inherited]
    if not own and target:
        # A ticket that reached the default branch ahead of any work is still this task's.
        outside = ("--", ":/", f":(exclude){store.root.name}")
        own = [t for t in pending if store.git.ask("diff", "--quiet", t.binding.commit, target, *outside) is not None]
    if own:
        return own
    if inherited:
        raise MemoError(
            f"This branch has no pending ticket of its own ({count(len(inherited), 'ticket')} came from the default "
            "branch). Query first, or name one with --ticket."
        )
    raise MemoError("There is no pending ticket to evaluate. A query that serves a lesson opens one.")


def attempt(
    store: Store,
    change: Change,
    folder: Path,
    overrides: Overrides,
    *,
    run: str | None = None,
    shard: tuple[int, int] = (0, 1),
) -> tuple[Report, str]:
    """Run the evaluation into `folder`. Returns the report, and detail on an abstention that it does not hold."""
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
        run=run,
        shard=shard,
    )
    try:
        binding, moved = baseline(store, change.tickets, change.head, change.target)
        if binding.commit == change.head:
            raise MemoError(
                f"Head is still the base, {short(change.head)}: the work is not committed yet. Commit it first."
            )
        report = replace(report, binding=binding, moved=moved)
        project = Project(store, _settings(store, change.target or binding.commit, binding.commit, overrides))
        verdict = Attempt(project, folder, store.progress, shard).run(binding, change.head)
    except Abstain as abstention:
        return write_report(replace(report, abstained=abstention.reason), folder), abstention.detail
    return write_report(replace(report, verdict=verdict), folder), ""


def _settings(store: Store, trusted: str, base: str, overrides: Overrides) -> Evaluation:
    """What the evaluation is comes from the base, and how to run it from the target: never from the change.

    An uncommitted edit of how to run it is the operator's own, like a flag.
    """
    fixed, here = store.config_at(base).evaluation, store.config().evaluation
    target, committed = store.config_at(trusted).evaluation, store.config_at("HEAD").evaluation
    chosen = {"reruns": target.reruns}
    for name, flag in asdict(overrides).items():
        edited = getattr(here, name) != getattr(committed, name)
        chosen[name] = flag if flag is not None else getattr(here if edited else target, name)
    settings = replace(fixed, **chosen)
    if replace(here, **{name: flag for name, flag in asdict(overrides).items() if flag is not None}) != settings:
        store.tell("The evaluation settings in config.yaml differ from the base's. A task is judged by its base's.")
    return settings
