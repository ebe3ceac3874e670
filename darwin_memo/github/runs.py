"""Our workflow's runs and their artifacts. Whatever they hold is data from a change that nobody may have reviewed."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.evaluation.report import ARCHIVE_LIMIT, Report, read_archive
from darwin_memo.github import api
from darwin_memo.github.api import (
    ARTIFACT_PREFIX,
    WORKFLOW_FILE,
    WORKFLOW_PATH,
    Artifact,
    GitHub,
    Gone,
    Missing,
    Run,
    Unavailable,
)
from darwin_memo.github.pull_requests import Finished
from darwin_memo.ledger.records import short
from darwin_memo.store.folder import Store
from darwin_memo.tasks.by_hand import check_report

# JOINED runs:
# Our workflow's runs and their artifacts. Whatever they hold is data from a change that nobody may have reviewed.


class Runs:
    """`retention` is the fewest days for which an artifact that was listed is kept."""

    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._reports: dict[tuple[int, int], list[Report] | MemoError] = {}
        self.retention: int | None = None

    def is_ours(self, run: Run) -> bool:
        return run.path.partition("@")[0] == WORKFLOW_PATH and run.repository.id == self._github.repository.id

    def listed(self, **filters: str) -> Iterator[Run]:
        """Newest first. With a filter, GitHub asks a search index, which stops at 1,000 runs and can omit any."""
        # GitHub answers 404 until the workflow has been pushed.
        with suppress(Missing):
            runs = self._github.pages(f"/actions/workflows/{WORKFLOW_FILE}/runs", Run, "workflow_runs", **filters)
            yield from filter(self.is_ours, runs)

    def reports(self, run: Run) -> list[Report]:
        """A run's reports, named after the run rather than by themselves."""
        key = run.id, run.run_attempt
        if key not in self._reports:
            try:
                self._reports[key] = self._read(run)
            except Unavailable:
                raise
            except MemoError as refusal:
                self._reports[key] = refusal
        if isinstance(found := self._reports[key], MemoError):
            raise found
        return found

    def _read(self, run: Run) -> list[Report]:
        reports = []
        expired = False
        for artifact in self._github.pages(f"/actions/runs/{run.id}/artifacts", Artifact, "artifacts"):
            origin = artifact.workflow_run
            if artifact.name.startswith(ARTIFACT_PREFIX) and (origin is None or origin.id == run.id):
                self._note_retention(artifact)
                found = [] if artifact.expired else self._download(artifact)
                expired |= not found
                reports += found
        if expired and not reports:
            raise Missing(f"The artifact for {short(run.head_sha)} has expired.")
        return [replace(report, run=run.html_url) for report in reports]

    def _note_retention(self, artifact: Artifact) -> None:
        with suppress(ValueError, TypeError):
            kept = datetime.fromisoformat(artifact.expires_at or "") - datetime.fromisoformat(artifact.created_at or "")
            days = round(kept.total_seconds() / 86_400)
            self.retention = days if self.retention is None else min(days, self.retention)

    def _download(self, artifact: Artifact) -> list[Report]:
        if artifact.size_in_bytes > ARCHIVE_LIMIT:
            raise MemoError(f"Artifact {artifact.id} is larger than the limit.")
        with tempfile.TemporaryFile() as file:
            try:
                self._github.download(f"/actions/artifacts/{artifact.id}/zip", file, ARCHIVE_LIMIT)
            except Gone:
                return []
            except Missing as error:  # If it was deleted just now, the next listing will say so.
                raise Unavailable(f"Artifact {artifact.id} is listed, and did not come. {error}") from None
            return read_archive(file, f"artifact {artifact.id}")


class History:
    """Every run, read back from now only as far as is asked for. No filter is used, so none is omitted."""

    def __init__(self, runs: Runs) -> None:
        self._unread = runs.listed()
        self._read: dict[int, Run] = {}
        self._reached = "9"
        self._trouble: Unavailable | None = None

    def since(self, moment: str) -> list[Run]:
        """Oldest first."""
        while self._reached >= moment:
            # A listing that broke off yields nothing more, which must not pass for its end.
            if self._trouble:
                raise self._trouble
            try:
                run = next(self._unread, None)
            except Unavailable as trouble:
                self._trouble = trouble
                raise
            if run is None:
                break
            self._read[run.id], self._reached = run, run.created_at
        return sorted((run for run in self._read.values() if run.created_at >= moment), key=lambda run: run.id)


# JOINED belief:
# Which reports to believe. A run's word is taken for how its tests went, and for nothing that git can show.


def edits_workflow(store: Store, trunk: str, head: str) -> bool:
    """A change runs its own copy of the workflow, and of the wheel that the workflow installs."""
    fork = store.git.merge_base(trunk, head)
    watched = (f":/{WORKFLOW_PATH}", f"{store.root.name}/*.whl")
    return fork is None or bool(store.git.names("diff", "--name-only", fork, head, "--", *watched))


def require_untouched_workflow(store: Store, trunk: str, head: str) -> None:
    if not api.fetch(store.git, head):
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
        api.fetch(store.git, commit)
    check_report(store, report, name)
    return report.target
