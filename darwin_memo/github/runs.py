"""The evaluate workflow's runs: finding those of a task, reading their reports, and checking the reports.

A report is data from a change that nobody may have reviewed. It is trusted for how the tests went, and for nothing
that git can show.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import days_ago
from darwin_memo.evaluation.report import MAX_ARCHIVE_BYTES, Report, read_archive
from darwin_memo.github import api
from darwin_memo.github.api import (
    WORKFLOW_FILE,
    WORKFLOW_PATH,
    Artifact,
    GitHub,
    NotFound,
    PermanentlyGone,
    Run,
    Unavailable,
)
from darwin_memo.github.pull_requests import WINDOW_DAYS, ClosedTask, TicketArrivals
from darwin_memo.ledger.records import short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.tasks.by_hand import check_report

_ARTIFACT_PREFIX = "darwin-memo-"
# GitHub lets a run be re-run for 30 days.
_RERUN_DAYS = 31
# Times are compared as text, and this sorts after all of them.
_END_OF_TIME = "9"


class TaskRuns(NamedTuple):
    """The runs that bear on a task.

    `attempts` ran for pull requests, and each stands beside its pull request. `landed` ran on the default branch.
    """

    attempts: list[tuple[ClosedTask, Run]]
    landed: list[Run]

    @property
    def attempt_runs(self) -> list[Run]:
        return [run for _, run in self.attempts]

    @property
    def last_url(self) -> str | None:
        """The address of the run that ended last. It changes with a re-run too."""
        run = self._last_run()
        return f"{run.html_url}/attempts/{run.run_attempt}" if run else None

    @property
    def last_updated_at(self) -> str:
        run = self._last_run()
        return run.updated_at if run else ""

    def _last_run(self) -> Run | None:
        runs = self.attempt_runs + self.landed
        return max(runs, key=lambda run: (run.updated_at, run.run_attempt, run.id), default=None)


class Push(NamedTuple):
    tickets: list[str]
    runs: list[Run]


class Runs:
    """Lists the evaluate workflow's runs, and downloads each one's reports once.

    `retention_days` is the shortest time for which any artifact that was listed is kept.
    """

    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._reports: dict[tuple[int, int], list[Report] | MemoError] = {}
        self.retention_days: int | None = None

    def is_ours(self, run: Run) -> bool:
        return run.path.partition("@")[0] == WORKFLOW_PATH and run.repository.id == self._github.repository.id

    def newest_first(self, **filters: str) -> Iterator[Run]:
        """Our workflow's runs. With a filter, GitHub asks a search index, which stops at 1,000 and can omit any."""
        # GitHub answers 404 until the workflow has been pushed.
        with suppress(NotFound):
            for run in self._github.pages(f"/actions/workflows/{WORKFLOW_FILE}/runs", Run, "workflow_runs", **filters):
                if self.is_ours(run):
                    yield run

    def reports(self, run: Run) -> list[Report]:
        """A run's reports. Each gets this run's address, whatever run it named itself."""
        key = (run.id, run.run_attempt)
        if key not in self._reports:
            try:
                self._reports[key] = self._read_artifacts(run)
            except Unavailable:
                raise
            except MemoError as refusal:
                self._reports[key] = refusal
        reports_or_refusal = self._reports[key]
        if isinstance(reports_or_refusal, MemoError):
            raise reports_or_refusal
        return reports_or_refusal

    def _read_artifacts(self, run: Run) -> list[Report]:
        reports = []
        has_artifact = False
        for artifact in self._github.pages(f"/actions/runs/{run.id}/artifacts", Artifact, "artifacts"):
            is_of_this_run = artifact.workflow_run is None or artifact.workflow_run.id == run.id
            if artifact.name.startswith(_ARTIFACT_PREFIX) and is_of_this_run:
                has_artifact = True
                self._note_retention(artifact)
                if not artifact.expired:
                    reports += self._download(artifact)
        if has_artifact and not reports:
            raise NotFound(f"The artifact for {short(run.head_sha)} has expired.")
        return [replace(report, run=run.html_url) for report in reports]

    def _note_retention(self, artifact: Artifact) -> None:
        with suppress(ValueError, TypeError):
            created = datetime.fromisoformat(artifact.created_at or "")
            expires = datetime.fromisoformat(artifact.expires_at or "")
            days = round((expires - created).total_seconds() / 86_400)
            if self.retention_days is None or days < self.retention_days:
                self.retention_days = days

    def _download(self, artifact: Artifact) -> list[Report]:
        if artifact.size_in_bytes > MAX_ARCHIVE_BYTES:
            raise MemoError(f"Artifact {artifact.id} is larger than the limit.")
        with tempfile.TemporaryFile() as file:
            try:
                self._github.download(f"/actions/artifacts/{artifact.id}/zip", file, MAX_ARCHIVE_BYTES)
            except PermanentlyGone:
                return []
            except NotFound as error:  # If it was deleted just now, the next listing will say so.
                raise Unavailable(f"Artifact {artifact.id} is listed, and did not come. {error}") from None
            return read_archive(file, f"artifact {artifact.id}")


class RunFinder:
    """Finds the runs of tasks. It lists every run, without a filter that could omit one, but only as far as needed.

    `landed_tickets` are the open tickets that have reached the default branch, by id.
    """

    def __init__(
        self, store: Store, runs: Runs, branch: str, tip: str, landed_tickets: Mapping[str, TicketState]
    ) -> None:
        self._git = store.git
        self._branch = branch
        self._landed_tickets = landed_tickets
        self._arrivals = TicketArrivals(store, tip, landed_tickets)
        self._window_start = days_ago(WINDOW_DAYS)
        self._rerun_start = days_ago(_RERUN_DAYS)
        self._pushes: dict[str, dict[str, Push]] = {}
        self._listing = runs.newest_first()
        self._listed: dict[int, Run] = {}
        self._listed_back_to = _END_OF_TIME
        self._listing_error: Unavailable | None = None

    def search_start(self, start_times: Iterable[str] = ()) -> str:
        """The time from which to look for the runs of work that began at these times.

        It covers every run that can still be re-run, and a day before the work, in case its author's clock was wrong.
        """
        earliest = max(self._window_start, min(start_times, default=_END_OF_TIME))
        if earliest > days_ago(_RERUN_DAYS - 1):
            return self._rerun_start
        return hours_before(earliest, 24)[:10]

    def runs_of(self, task: ClosedTask, earlier_tasks: Sequence[ClosedTask], since: str) -> TaskRuns:
        """The runs of a task, with those of the pull requests in `earlier_tasks` as further attempts."""
        runs = self._runs_since(since)
        attempts: dict[int, tuple[ClosedTask, Run]] = {}
        for source in (task, *earlier_tasks):
            for run in self._pull_request_runs(source, runs):
                attempts.setdefault(run.id, (source, run))
        landed = self._landed_runs(task, runs, self.pushes(since))
        return TaskRuns(list(attempts.values()), landed)

    def pushes(self, since: str) -> dict[str, Push]:
        """Each tip of the default branch that has a run and brought open tickets, oldest first."""
        if since not in self._pushes:
            self._pushes[since] = self._find_pushes(since)
        return self._pushes[since]

    def _find_pushes(self, since: str) -> dict[str, Push]:
        runs_by_head: dict[str, list[Run]] = defaultdict(list)
        for run in self._runs_since(since):
            if run.is_on(self._branch) and not run.requested_pull:
                runs_by_head[run.head_sha].append(run)
        pushes = {}
        for index, (head, tickets) in enumerate(self._arrivals.by_push(runs_by_head).items()):
            if index == 0:  # The oldest push that is listed seems to bring all that came before it.
                tickets = [ticket for ticket in tickets if self._landed_tickets[ticket].opened >= since]
            if tickets:
                pushes[head] = Push(tickets, runs_by_head[head])
        return pushes

    def _runs_since(self, since: str) -> list[Run]:
        """The runs that were created at this time or later, oldest first."""
        while self._listed_back_to >= since:
            # A listing that broke off yields nothing more, which must not pass for its end.
            if self._listing_error:
                raise self._listing_error
            try:
                run = next(self._listing, None)
            except Unavailable as error:
                self._listing_error = error
                raise
            if run is None:
                break
            self._listed[run.id] = run
            self._listed_back_to = run.created_at
        recent = [run for run in self._listed.values() if run.created_at >= since]
        return sorted(recent, key=lambda run: run.id)

    def _pull_request_runs(self, task: ClosedTask, runs: Sequence[Run]) -> list[Run]:
        """The runs of a task's pull request: found by commit, and by branch for heads that a force-push replaced."""
        pull = task.pull_request
        if pull is None:
            return []
        commits = set(self._git.run("rev-list", f"{task.fork}..{task.head}").split())
        source_id = pull.head.repo and pull.head.repo.id
        own_runs = []
        for run in runs:
            if run.event not in ("pull_request", "workflow_dispatch") or run.is_on(self._branch):
                continue
            # Forks may share a branch's name, and a later pull request may use it again.
            same_source = (run.head_repository and run.head_repository.id) == source_id
            ran_while_open = pull.created_at <= run.created_at <= (pull.closed_at or "")
            matches_branch = same_source and ran_while_open and run.head_branch == pull.head.ref
            matches_commit = run.head_sha in commits and (same_source or source_id is None)
            if matches_branch or matches_commit:
                own_runs.append(run)
        return own_runs

    def _landed_runs(self, task: ClosedTask, runs: Sequence[Run], pushes: Mapping[str, Push]) -> list[Run]:
        """The runs on the default branch that may have evaluated a task after it landed."""
        if not task.accepted:
            return []
        if task.pull_request is None:
            return pushes[task.head].runs if task.head in pushes else []
        ticket_ids = task.ticket_ids
        landed = []
        for push in pushes.values():
            if not ticket_ids.isdisjoint(push.tickets):
                landed += push.runs
        for run in runs:
            if run.requested_pull == task.pull_request.number and run.is_on(self._branch):
                landed.append(run)
        return landed


def hours_before(moment: str, hours: int) -> str:
    """An earlier time, or the same if it is not a real one. Only the shape of a record's time is checked."""
    try:
        return f"{datetime.fromisoformat(moment[:19]) - timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"
    except ValueError:
        return moment


def check_attempt_report(store: Store, task: ClosedTask, tip: str, run: Run, report: Report) -> None:
    """Raise unless git agrees with a report from a run of the task's pull request."""
    git = store.git
    trunk = task.trunk or tip
    require_untouched_workflow(store, trunk, run.head_sha)
    if report.head != run.head_sha:
        raise MemoError(f"The run for {short(run.head_sha)} holds a report of another commit.")
    name = f"The report for {short(run.head_sha)}"
    target = _checked_target(store, report, name)
    fork = task.fork if run.head_sha == task.head else git.merge_base(trunk, run.head_sha)
    if fork and not report.abstained and not git.is_ancestor(fork, report.binding.commit):
        raise MemoError(f"{name} has a base from before the change left its target.")
    # Settings are read from the target, so a report may not pass off a commit of its own change as one.
    if not git.is_ancestor(target, trunk) and store.config_at(target) != store.config_at(trunk):
        raise MemoError(f"{name} names a target that was never its target.")


def check_landed_report(store: Store, tip: str, run: Run, report: Report) -> None:
    """Raise unless git agrees with a report from a run on the default branch, of a change that had landed by then."""
    git = store.git
    if not (git.is_ancestor(report.head, run.head_sha) and git.is_ancestor(run.head_sha, tip)):
        raise MemoError(f"The run for {short(run.head_sha)} holds a report of another commit.")
    target = _checked_target(store, report, f"The report for {short(report.head)}")
    # Whoever names a pull request in a dispatch trusts the workflow as it now is.
    if not run.requested_pull:
        require_untouched_workflow(store, target, run.head_sha)


def _checked_target(store: Store, report: Report, name: str) -> str:
    """Fetch the commits that a report names, make the checks that every report gets, and return its target."""
    if report.target is None:
        raise MemoError(f"{name} has a base from before the change left its target.")
    for commit in (report.target, report.binding.tests):
        if commit:
            api.fetch(store.git, commit)
    check_report(store, report, name)
    return report.target


def require_untouched_workflow(store: Store, trunk: str, head: str) -> None:
    if not api.fetch(store.git, head):
        raise MemoError(f"Commit {short(head)} was force-pushed away, and cannot be fetched.")
    if edits_workflow(store, trunk, head):
        raise MemoError(f"The change at {short(head)} edits the evaluate workflow, so its reports are not believed.")


def edits_workflow(store: Store, trunk: str, head: str) -> bool:
    """Whether a change edits the evaluate workflow or the wheel that it installs. A change runs its own copies."""
    fork = store.git.merge_base(trunk, head)
    if fork is None:
        return True
    paths = (f":/{WORKFLOW_PATH}", f"{store.root.name}/*.whl")
    return bool(store.git.names("diff", "--name-only", fork, head, "--", *paths))
