"""Which reports to believe. A run's word is taken for how its tests went, and for nothing that git can show."""

from darwin_memo.base.errors import MemoError
from darwin_memo.ci.github import remote
from darwin_memo.ci.github.finished import Finished
from darwin_memo.ci.github.models import WORKFLOW_PATH, Run
from darwin_memo.ledger.records import short
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evaluation.report import Report
from darwin_memo.tasks.settle_files import check_report


def edits_workflow(store: Store, trunk: str, head: str) -> bool:
    """A change runs its own copy of the workflow, and of the wheel that the workflow installs."""
    fork = store.git.merge_base(trunk, head)
    watched = (f":/{WORKFLOW_PATH}", f"{store.root.name}/*.whl")
    return fork is None or bool(store.git.names("diff", "--name-only", fork, head, "--", *watched))


def require_untouched_workflow(store: Store, trunk: str, head: str) -> None:
    if not remote.fetch(store.git, head):
        raise MemoError(f"Commit {short(head)} was force-pushed away, and cannot be fetched.")
    if edits_workflow(store, trunk, head):
        raise MemoError(f"The change at {short(head)} edits the evaluate workflow, so its reports are not believed.")


def check_attempt(store: Store, task: Finished, trunk: str, run: Run, report: Report) -> None:
    """A report from a run of a pull request."""
    git, name = store.git, f"The report for {short(run.head_sha)}"
    if report.head != run.head_sha:
        raise MemoError(f"The run for {short(run.head_sha)} holds a report of another commit.")
    target = _checked_target(store, report, name)
    fork = task.fork if run.head_sha == task.head else git.merge_base(trunk, run.head_sha)
    if fork and not report.abstained and not git.is_ancestor(fork, report.binding.commit):
        raise MemoError(f"{name} has a base from before the change left its target.")
    # Settings are read from the target, so a report may not pass off a commit of its own change as one.
    if not git.is_ancestor(target, trunk) and store.config_at(target) != store.config_at(trunk):
        raise MemoError(f"{name} names a target that was never its target.")


def check_landed(store: Store, tip: str, run: Run, report: Report) -> None:
    """A report from a run on the default branch, of a change that had landed by then."""
    git = store.git
    if not (git.is_ancestor(report.head, run.head_sha) and git.is_ancestor(run.head_sha, tip)):
        raise MemoError(f"The run for {short(run.head_sha)} holds a report of another commit.")
    target = _checked_target(store, report, f"The report for {short(report.head)}")
    # Whoever names a pull request in a dispatch vouches for the workflow as it now is.
    if not run.asked_for:
        require_untouched_workflow(store, target, run.head_sha)


def _checked_target(store: Store, report: Report, name: str) -> str:
    if report.target is None:
        raise MemoError(f"{name} has a base from before the change left its target.")
    for commit in filter(None, (report.target, report.binding.tests)):
        remote.fetch(store.git, commit)
    check_report(store, report, name)
    return report.target
