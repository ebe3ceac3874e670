"""Finds the runs that bear on a task."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from darwin_memo.base.dates import days_ago
from darwin_memo.base.git import Git
from darwin_memo.ci.github.finished import WINDOW_DAYS, Finished
from darwin_memo.ci.github.models import PullRequest, Run
from darwin_memo.ci.github.runs import History
from darwin_memo.ci.landing import Arrivals
from darwin_memo.ledger.state import TicketState

# GitHub lets a run be re-run for 30 days.
_RERUN_DAYS = 31


class Evidence(NamedTuple):
    """`attempts` are runs of pull requests, each beside its own. `landed` ran on the default branch."""

    attempts: list[tuple[Finished, Run]]
    landed: list[Run]

    @property
    def _newest(self) -> Run | None:
        every = [*(run for _, run in self.attempts), *self.landed]
        return max(every, key=lambda run: (run.updated_at, run.run_attempt, run.id), default=None)

    @property
    def address(self) -> str | None:
        """Of the run that ended last. It changes with a re-run too."""
        return f"{run.html_url}/attempts/{run.run_attempt}" if (run := self._newest) else None

    @property
    def updated(self) -> str:
        return run.updated_at if (run := self._newest) else ""


class Push(NamedTuple):
    tickets: list[str]
    runs: list[Run]


class Finder:
    def __init__(
        self, git: Git, history: History, branch: str, arrivals: Arrivals, landed: Mapping[str, TicketState]
    ) -> None:
        self._git, self._history, self._branch, self._arrivals, self._landed = git, history, branch, arrivals, landed
        self._window, self._recently = days_ago(WINDOW_DAYS), days_ago(_RERUN_DAYS)
        self._pushes: dict[str, dict[str, Push]] = {}

    def reach(self, began: Iterable[str]) -> str:
        """How far back to list runs: all that can be re-run, and a day before `began`, for a writer's wrong clock."""
        first = max(self._window, min(began, default="9"))
        return self._recently if first > days_ago(_RERUN_DAYS - 1) else earlier(first, hours=24)[:10]

    def evidence(self, task: Finished, kin: Sequence[Finished], since: str) -> Evidence:
        runs, pushes, ids = self._history.since(since), self.pushes(since), task.ids
        attempts: dict[int, tuple[Finished, Run]] = {}
        for source in (task, *kin):
            for run in self._of_pull(source, source.pull_request, runs) if source.pull_request else ():
                attempts.setdefault(run.id, (source, run))
        landed = pushes[task.head].runs if task.head in pushes else []
        if pull := task.pull_request:
            landed = [run for push in pushes.values() if not ids.isdisjoint(push.tickets) for run in push.runs]
            landed += [run for run in runs if run.event == "workflow_dispatch" and run.asked_for == pull.number]
        return Evidence(list(attempts.values()), [run for run in landed if task.accepted and run.is_on(self._branch)])

    def pushes(self, since: str) -> dict[str, Push]:
        """Each tip of the default branch that has a run and brought open tickets, oldest first."""
        if since not in self._pushes:
            runs: dict[str, list[Run]] = defaultdict(list)
            for run in self._history.since(since):
                if run.is_on(self._branch) and not run.asked_for:
                    runs[run.head_sha].append(run)
            brought = self._arrivals.by_push(runs)
            # The first that is listed seems to bring all that came before it.
            for head in list(brought)[:1]:
                brought[head] = [each for each in brought[head] if self._landed[each].opened >= since]
            self._pushes[since] = {head: Push(tickets, runs[head]) for head, tickets in brought.items() if tickets}
        return self._pushes[since]

    def _of_pull(self, task: Finished, pull: PullRequest, runs: Sequence[Run]) -> list[Run]:
        """By commit, and by branch for the heads that a force-push replaced."""
        source, commits = pull.head.repo, set(self._git.run("rev-list", f"{task.fork}..{task.head}").split())

        def belongs(run: Run) -> bool:
            # Forks may share a branch's name, and a later pull request may use it again.
            named = run.head_branch == pull.head.ref and pull.created_at <= run.created_at <= (pull.closed_at or "")
            same_source = (run.head_repository and run.head_repository.id) == (source and source.id)
            return (named and same_source) or (run.head_sha in commits and (same_source or source is None))

        started = (run for run in runs if run.event in ("pull_request", "workflow_dispatch") and belongs(run))
        return [run for run in started if not run.is_on(self._branch)]


def earlier(moment: str, *, hours: int) -> str:
    """A record's day need not exist, since only its shape is checked."""
    try:
        return f"{datetime.fromisoformat(moment[:19]) - timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"
    except ValueError:
        return moment
