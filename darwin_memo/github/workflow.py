"""The steps of the evaluate workflow. They write nothing to the store, and fail only on a broken set-up."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.evaluation.report import Report, conclude
from darwin_memo.github import api, job
from darwin_memo.github.api import GitHub, Missing, PullRequest, Unavailable, dispatch_command
from darwin_memo.github.job import Trigger, append_to, read_trigger, run_url
from darwin_memo.github.pull_requests import Arrivals, as_task
from darwin_memo.github.runs import Runs, edits_workflow
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Feedback
from darwin_memo.store.commits import added_events, added_tickets
from darwin_memo.store.folder import Store
from darwin_memo.tasks import settle
from darwin_memo.tasks.evaluate import Change, Overrides, attempt
from darwin_memo.tasks.settle import Judgement, Terms

# JOINED merges:
# What a run on the default branch evaluates: a direct push, and each merged pull request that has no report.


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
        if pull is None or not self._is_merged(pull) or not api.fetch(git, pull.head.sha):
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


# JOINED workflow:
# The steps of the evaluate workflow. They write nothing to the store, and fail only on a broken set-up.


class Plan(Struct, frozen=True, kw_only=True):
    """`changes` are what to evaluate, each as TARGET..HEAD."""

    evaluate: bool
    reason: str
    shards: list[int]
    changes: list[str] = []


def plan(store: Store) -> Plan:
    """Decide whether there is a task here, before the project is installed."""
    api.act_as_workflow(store.git)
    trigger = read_trigger(store.git, store.default_branch())
    spans, notes = _spans(store, trigger)
    if changes := _changes(store, spans):
        reason = f"Evaluating {count(sum(len(each.tickets) for each in changes), 'ticket')}."
        shards = list(range(1, _shards(store, changes) + 1))
        result = Plan(evaluate=True, reason=" ".join((reason, *notes)), shards=shards, changes=list(map(str, spans)))
    else:
        result = Plan(evaluate=False, reason=" ".join(notes) or _no_ticket(store), shards=[1])
    outputs = {"evaluate": json.dumps(result.evaluate), "shards": json.dumps(result.shards)}
    outputs["changes"] = " ".join(result.changes)
    append_to("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
    append_to("GITHUB_STEP_SUMMARY", job.planned(notes) if result.evaluate else job.skipped(result.reason))
    append_to("GITHUB_STEP_SUMMARY", job.new_lessons(_new_lessons(store, spans), store.root.name))
    append_to("GITHUB_STEP_SUMMARY", job.disputes(_disputed(store, spans)))
    return result


def evaluate(store: Store, output: Path, shard: int, planned: str = "") -> Judgement | Plan:
    """`planned` holds the plan's changes. Each gets a report and a summary, and the last one's result is returned."""
    trigger = read_trigger(store.git, store.default_branch())
    spans, notes = ([_span(store, each) for each in planned.split()], []) if planned.strip() else _whole(store, trigger)
    changes = _changes(store, spans)
    if not changes:
        reason = " ".join(notes) or _no_ticket(store)
        append_to("GITHUB_STEP_SUMMARY", job.skipped(reason))
        return Plan(evaluate=False, reason=reason, shards=[1])
    shards = _shards(store, changes)
    if shard > shards:
        raise MemoError(f"There is no shard {shard}: the target branch sets evaluation.shards to {shards}.")
    folders = [output / each.head for each in changes] if changes[1:] else [output]
    return [_attempt(store, trigger, *each, shard, shards) for each in zip(changes, folders, strict=True)][-1]


def _attempt(store: Store, trigger: Trigger, change: Change, output: Path, shard: int, shards: int) -> Judgement | Plan:
    output.mkdir(parents=True, exist_ok=True)
    # Whoever asks again may have mended how the tests are run. What they are stays as the target had it.
    now = store.config().evaluation
    mended = Overrides(python=now.python, setup=now.setup, timeout=now.timeout) if trigger.asked_for else Overrides()
    report, detail = attempt(store, change, output, mended, run=run_url(), shard=(shard - 1, shards), unattended=True)
    verdict = report.verdict
    if shards > 1 and not (report.abstained or verdict.could_break or verdict.fixed):
        reason = f"No case of shard {shard} passes on either side. The sweep judges all {shards} shards together."
        append_to("GITHUB_STEP_SUMMARY", job.skipped(reason))
        return Plan(evaluate=True, reason=reason, shards=list(range(1, shards + 1)))
    # For the summary alone, this shard stands for the whole.
    alone = replace(report, shard=(0, 1))
    with store.transaction() as tx:
        landed = _is_on_default_branch(store, trigger)
        judgement = settle.settle_task(store, tx, [alone], alone, Terms(by="ci", write=False, waive=landed))
    judgement = replace(judgement, reason=f"{judgement.reason} {detail}".strip())
    append_to("GITHUB_STEP_SUMMARY", job.attempt(judgement, shard, shards, trigger.pull_request is not None))
    return judgement


def _whole(store: Store, trigger: Trigger) -> tuple[list[Span], list[str]]:
    """The event's own change, or why there is none."""
    if trigger.event == "merge_group":
        return [], ["This run is for the merge queue. Its pull requests had their own."]
    if (pull := trigger.pull_request) and pull.draft:
        return [], ["This pull request is a draft."]
    if pull and not pull.from_fork and pull.head.ref == store.default_branch():
        return [], ["This pull request comes from the default branch. Its tasks had their own runs."]
    if trigger.target is None or not all(map(store.git.obtain, (trigger.head, trigger.target))):
        return [], ["There is no earlier commit to compare with."]
    return [Span(trigger.target, trigger.head)], []


def _spans(store: Store, trigger: Trigger) -> tuple[list[Span], list[str]]:
    """What to evaluate, and what to say of the rest."""
    spans, notes = _whole(store, trigger)
    if not spans or not _is_on_default_branch(store, trigger):
        return spans, notes
    if trigger.asked_for:
        return _asked_for(_merges(store), trigger.asked_for, trigger.head)
    try:
        if trigger.event == "push":
            return _merges(store).of_push(spans[0]) if _changes(store, spans) else (spans, [])
        merges = _merges(store)
        if pull := merges.pull_of(trigger.head):
            spans, notes = _asked_for(merges, pull.number, trigger.head)
    except MemoError as error:
        store.tell(f"Could not ask whether this merges a pull request, so it is evaluated whole. {error}")
    hint = "Only the last change was looked at. For an earlier pull request, give its number as the input pull_request."
    return spans, notes if trigger.event == "push" else [*notes, hint]


def _asked_for(merges: Merges, number: int, tip: str) -> tuple[list[Span], list[str]]:
    span = merges.of_pull(number, tip)
    return ([span], []) if span else ([], [f"#{number} brought no ticket."])


def _merges(store: Store) -> Merges:
    return Merges(store, GitHub.from_environment(store.git, store.notify))


def _is_on_default_branch(store: Store, trigger: Trigger) -> bool:
    return trigger.pull_request is None and os.environ.get("GITHUB_REF") == f"refs/heads/{store.default_branch()}"


def _span(store: Store, written: str) -> Span:
    target, dots, head = written.partition("..")
    if not dots:
        raise MemoError(f"--changes takes TARGET..HEAD, as `github plan` gives them, and not {written[:90]!r}.")
    return Span(store.git.resolve(target), store.git.resolve(head))


def _changes(store: Store, spans: list[Span]) -> list[Change]:
    """Those that hold a ticket."""
    found = ((span, *added_tickets(store, *span)) for span in spans)
    return [
        Change(tickets=tickets, records=records, head=span.head, target=span.target)
        for span, tickets, records in found
        if tickets
    ]


def _new_lessons(store: Store, spans: list[Span]) -> int:
    added = ("diff", "--name-only", "--no-renames", "--diff-filter=A")
    folder = f"{store.root.name}/lessons"
    listed = (store.git.ask(*added, f"{span.target}...{span.head}", "--", folder) or "" for span in spans)
    return sum(len(names.splitlines()) for names in listed)


def _disputed(store: Store, spans: list[Span]) -> list[str]:
    events = (each for span in spans for each in added_events(store, *span))
    return sorted({lesson for each in events if isinstance(each, Feedback) for lesson in each.disputed})


def _no_ticket(store: Store) -> str:
    return (
        "This change holds no ticket, the record that lessons were served. That is normal if none was. "
        f"Otherwise the ticket is still uncommitted, in {store.root.name}/."
    )


def _shards(store: Store, changes: list[Change]) -> int:
    return store.config_at(changes[0].target).evaluation.shards
