"""What a run on the default branch evaluates: a direct push, and each merged pull request that has no report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.ci.belief import edits_workflow
from darwin_memo.ci.github import remote
from darwin_memo.ci.github.api import GitHub, Missing, Unavailable
from darwin_memo.ci.github.finished import as_task
from darwin_memo.ci.github.models import PullRequest, dispatch_command
from darwin_memo.ci.github.runs import Runs
from darwin_memo.ci.landing import Arrivals
from darwin_memo.store.commits import added_tickets
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evaluation.report import Report
from darwin_memo.tasks.evaluation.task import conclude


class Span(NamedTuple):
    target: str
    head: str

    def __str__(self) -> str:
        return f"{self.target}..{self.head}"


class Merges:
    def __init__(self, store: Store, github: GitHub) -> None:
        self._store, self._github, self._runs = store, github, Runs(github)
        self._branch = store.default_branch()
        self._pulls: dict[str, PullRequest | None] = {}

    def pull_of(self, commit: str) -> PullRequest | None:
        """The pull request that brought a commit to the default branch."""
        if commit not in self._pulls:
            pulls = self._github.pages(f"/commits/{commit}/pulls", PullRequest)
            self._pulls[commit] = next(filter(self._is_merged, pulls), None)
        return self._pulls[commit]

    def _is_merged(self, pull: PullRequest) -> bool:
        return bool(pull.merged_at) and pull.destination.ref == self._branch

    def of_push(self, push: Span) -> tuple[list[Span], list[str]]:
        """What to evaluate, and why not the rest. A merge queue or a stack lands several pull requests at once."""
        git = self._store.git
        commits = git.run("rev-list", "--first-parent", "--reverse", str(push)).split()
        if not commits or git.commit(f"{commits[0]}^") != push.target:
            return [push], []
        spans, notes = [], []
        for pull, span in self._landings(push.target, commits):
            if not added_tickets(self._store, *span)[0]:
                continue
            if pull is None:
                return [push], []
            if note := self._why_not(pull, Span(span.target, push.head)):
                notes.append(f"This push merges #{pull.number}, {note}")
            else:
                spans.append(span)
        return spans, notes

    def _landings(self, before: str, commits: Sequence[str]) -> Iterator[tuple[PullRequest | None, Span]]:
        """A pull request's commits lie side by side, so a long push takes few requests."""
        while commits:
            pull, low, high = self.pull_of(commits[0]), 0, len(commits) - 1
            if self.pull_of(commits[high]) == pull:
                low = high
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if self.pull_of(commits[middle]) == pull else (low, middle)
            yield pull, Span(before, commits[low])
            before, commits = commits[low], commits[low + 1 :]

    def _why_not(self, pull: PullRequest, rest: Span) -> str | None:
        """`rest` reaches from before the pull request to the commit whose workflow is running."""
        again = f"To evaluate it as it landed: {dispatch_command(pull.number)}."
        if edits_workflow(self._store, *rest):
            return f"and edits the evaluate workflow, so its reports might not be believed. {again}"
        runs = [run for run in self._runs.listed(head_sha=pull.head.sha) if not run.is_on(self._branch)]
        if any(run.under_way for run in runs):
            return f"whose own evaluation is still running. That may leave no report. {again}"
        reports: list[Report] = []
        for run in runs:
            try:
                reports += [each for each in self._runs.reports(run) if each.head == pull.head.sha]
            except Unavailable:
                raise
            except MemoError as refusal:
                self._store.tell(str(refusal))
        if not reports or len({each.shard for each in reports}) < reports[0].shard[1]:
            return None
        with suppress(Abstain):
            conclude(reports, pull.head.sha)
            return "which had its own evaluation."
        return f"whose own evaluation abstained. Mend the cause that its summary gives. {again}"

    def of_pull(self, number: int, tip: str) -> Span | None:
        """A merged pull request as it landed, so that no code runs that was not merged. None if it has no ticket."""
        store, git, pull = self._store, self._store.git, None
        with suppress(Missing):
            pull = self._github.get(f"/pulls/{number}", PullRequest)
        if pull is None or not self._is_merged(pull) or not remote.fetch(git, pull.head.sha):
            raise MemoError(f"There is no pull request #{number} that was merged into {self._branch}.")
        task = as_task(store, pull, pull, tip)
        if git.is_ancestor(task.head, tip):
            return Span(task.fork, task.head) if task.fork and task.tickets else None

        def is_own(commit: str) -> bool:
            return (found := self.pull_of(commit)) is not None and found.number == number

        known = next(filter(is_own, Arrivals(store, tip, task.ids).added), None)
        if known is None:
            return None
        before = git.run("rev-list", "--first-parent", known).split()
        after = git.run("rev-list", "--ancestry-path", "--topo-order", "--reverse", f"{known}..{tip}").split()
        return Span(before[len(list(takewhile(is_own, before)))], [known, *takewhile(is_own, after)][-1])
