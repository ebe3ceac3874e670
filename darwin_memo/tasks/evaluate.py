"""Evaluate a task: run one attempt, keep its report, and settle unless told not to."""

import shutil
import time
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.ledger.records import FORMAT, Settlement, short
from darwin_memo.store.config import Evaluation
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import new_id, now
from darwin_memo.tasks import waive
from darwin_memo.tasks.change import Change, once_more, settled_in_hand, work_in_hand
from darwin_memo.tasks.evaluation.attempt import Attempt
from darwin_memo.tasks.evaluation.baseline import baseline
from darwin_memo.tasks.evaluation.masking import mask, mask_log
from darwin_memo.tasks.evaluation.report import REPORT_NAME, RESULT_FILES, Report, write_report
from darwin_memo.tasks.evaluation.suite import Project
from darwin_memo.tasks.settle import Judgement, Terms
from darwin_memo.tasks.settle_files import local_attempts, settle_with_earlier_attempts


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
        waive.refuse_waiver(settled, terms)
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
