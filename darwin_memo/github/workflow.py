"""The steps of the evaluate workflow: `plan`, `check` and `evaluate`. They write nothing to the store."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.checks.check import Checked, active_checks, check_change
from darwin_memo.checks.current_change import find_current_change
from darwin_memo.evaluation.report import Report, conclude
from darwin_memo.github import api, job
from darwin_memo.github.api import GitHub, NotFound, PullRequest, Unavailable, dispatch_command
from darwin_memo.github.job import Trigger
from darwin_memo.github.pull_requests import TicketArrivals, task_of_pull
from darwin_memo.github.runs import Runs, edits_workflow
from darwin_memo.ledger.records import Feedback
from darwin_memo.ledger.wording import count
from darwin_memo.store.commits import Snapshot, added_events, added_tickets, contents
from darwin_memo.store.folder import Store
from darwin_memo.tasks import settle
from darwin_memo.tasks.evaluate import Overrides, TaskToEvaluate, run_attempt
from darwin_memo.tasks.settle import Judgement, Terms


class Plan(Struct, frozen=True, kw_only=True):
    """Whether there is something to evaluate, and why. `changes` are what to evaluate, each as TARGET..HEAD."""

    evaluate: bool
    reason: str
    shards: list[int]
    changes: list[str] = []


class Annotated(Checked, frozen=True, kw_only=True):
    """What the checks found, with the `commands` that Actions turns into annotations.

    `gate` says that the target branch makes a finding fail the job.
    """

    gate: bool = False
    commands: tuple[str, ...] = ()


class _Span(NamedTuple):
    """The commits of one change."""

    target: str
    head: str

    def __str__(self) -> str:
        return f"{self.target}..{self.head}"


class _Selection(NamedTuple):
    """The spans to evaluate, and notes on why others are not."""

    spans: list[_Span]
    notes: list[str]


def plan(store: Store) -> Plan:
    """Decide whether there is a task here, before the project is installed."""
    api.act_as_workflow(store.git)
    trigger = job.read_trigger(store.git, store.default_branch())
    spans, notes = _select_spans(store, trigger)
    changes = _changes_with_tickets(store, spans)
    if changes:
        tickets = sum(len(change.tickets) for change in changes)
        result = Plan(
            evaluate=True,
            reason=" ".join([f"Evaluating {count(tickets, 'ticket')}.", *notes]),
            shards=list(range(1, _shard_count(store, changes) + 1)),
            changes=[str(span) for span in spans],
        )
        summary = "".join(f"{note}\n\n" for note in notes)
    else:
        result = _nothing_to_evaluate(store, notes)
        summary = job.skipped_summary(result.reason)
    job.write_output("evaluate", json.dumps(result.evaluate))
    job.write_output("shards", json.dumps(result.shards))
    job.write_output("changes", " ".join(result.changes))
    job.write_summary(summary)
    _point_out_lesson_changes(store, spans)
    return result


def check(store: Store) -> Annotated:
    """Run the lessons' checks on the change. Lessons and settings are the target's, so it cannot switch them off."""
    git = store.git
    trigger = job.read_trigger(git, store.default_branch())
    head = trigger.head
    target = trigger.target
    if not (target and git.obtain(head) and git.obtain(target)):
        return Annotated(base=head)
    fork = git.merge_base(target, head)
    if not fork or contents(store, target, ["config.yaml"]) == [None]:
        return Annotated(base=fork or head)

    with tempfile.TemporaryDirectory() as scratch, Snapshot(store, target, Path(scratch)).store.transaction() as tx:
        lessons = active_checks(tx)
        accounts = {lesson.id: tx.state.accounts[lesson.id] for lesson in lessons}
    approved = [lesson for lesson in lessons if accounts[lesson.id].vouched]
    checked = check_change(find_current_change(store, target, "commits", head), approved, accounts)
    gate = store.config_at(target).gate
    if checked.findings or checked.excused or checked.reminders or checked.unread:
        job.write_summary(job.check_summary(checked, gate))

    folder = os.path.relpath(store.project, git.top)
    level = "error" if gate else "warning"
    commands = [job.finding_annotation(level, finding, folder) for finding in checked.findings]
    commands += [job.finding_annotation("notice", finding, folder) for finding in checked.reminders]
    return Annotated(**asdict(checked), gate=gate, commands=tuple(commands))


def evaluate(store: Store, output: Path, shard: int, planned: str) -> Judgement | Plan:
    """Run one shard of each change in `planned`, or else of the event's own change. Only a broken set-up raises.

    Each change gets a report in `output` and a summary. The last one's result is returned.
    """
    trigger = job.read_trigger(store.git, store.default_branch())
    spans = [_parse_span(store, text) for text in planned.split()]
    notes: list[str] = []
    if not spans:
        spans, notes = _event_span(store, trigger)
    changes = _changes_with_tickets(store, spans)
    if not changes:
        skipped = _nothing_to_evaluate(store, notes)
        job.write_summary(job.skipped_summary(skipped.reason))
        return skipped
    shards = _shard_count(store, changes)
    if shard > shards:
        raise MemoError(f"There is no shard {shard}: the target branch sets evaluation.shards to {shards}.")
    for change in changes:
        folder = output / change.head if len(changes) > 1 else output
        result = _evaluate_change(store, trigger, change, folder, shard, shards)
    return result


def _select_spans(store: Store, trigger: Trigger) -> _Selection:
    """Choose what to evaluate. On the default branch, that depends on which pull requests were merged."""
    selection = _event_span(store, trigger)
    if not selection.spans or not _is_on_default_branch(store, trigger):
        return selection
    if trigger.requested_pull:
        return _MergedPulls(store).select_pull(trigger.requested_pull, trigger.head)
    try:
        if trigger.event != "push":
            merged_pulls = _MergedPulls(store)
            pull = merged_pulls.pull_of(trigger.head)
            if pull:
                selection = merged_pulls.select_pull(pull.number, trigger.head)
        elif _changes_with_tickets(store, selection.spans):
            selection = _MergedPulls(store).select_from_push(selection.spans[0])
    except MemoError as error:
        store.tell(f"Could not ask whether this merges a pull request, so it is evaluated whole. {error}")
    if trigger.event != "push":
        selection.notes.append(
            "Only the last change was looked at. "
            "For an earlier pull request, give its number as the input pull_request."
        )
    return selection


def _event_span(store: Store, trigger: Trigger) -> _Selection:
    """The event's own change, or why there is none."""
    pull = trigger.pull_request
    if trigger.event == "merge_group":
        return _Selection([], ["This run is for the merge queue. Its pull requests had their own."])
    if pull and pull.draft:
        return _Selection([], ["This pull request is a draft."])
    if pull and not pull.from_fork and pull.head.ref == store.default_branch():
        return _Selection([], ["This pull request comes from the default branch. Its tasks had their own runs."])
    if trigger.target is None or not (store.git.obtain(trigger.head) and store.git.obtain(trigger.target)):
        return _Selection([], ["There is no earlier commit to compare with."])
    return _Selection([_Span(trigger.target, trigger.head)], [])


def _is_on_default_branch(store: Store, trigger: Trigger) -> bool:
    return trigger.pull_request is None and job.runs_on(store.default_branch())


def _changes_with_tickets(store: Store, spans: list[_Span]) -> list[TaskToEvaluate]:
    changes = []
    for span in spans:
        tickets, records = added_tickets(store, span.target, span.head)
        if tickets:
            changes.append(TaskToEvaluate(tickets=tickets, records=records, head=span.head, target=span.target))
    return changes


def _shard_count(store: Store, changes: list[TaskToEvaluate]) -> int:
    return store.config_at(changes[0].target).evaluation.shards


def _nothing_to_evaluate(store: Store, notes: list[str]) -> Plan:
    reason = " ".join(notes) or (
        "This change holds no ticket, the record that lessons were served. That is normal if none was. "
        f"Otherwise the ticket is still uncommitted, in {store.root.name}/."
    )
    return Plan(evaluate=False, reason=reason, shards=[1])


def _point_out_lesson_changes(store: Store, spans: list[_Span]) -> None:
    """Tell reviewers, in the job's summary, of the lessons that the change adds or disputes."""
    diff = ("diff", "--name-only", "--no-renames", "--diff-filter=A")
    added = 0
    disputed: set[str] = set()
    for span in spans:
        paths = store.git.ask(*diff, f"{span.target}...{span.head}", "--", f"{store.root.name}/lessons") or ""
        added += len(paths.splitlines())
        for event in added_events(store, span.target, span.head):
            if isinstance(event, Feedback):
                disputed.update(event.disputed)
    if added:
        job.write_summary(job.new_lessons_summary(added, store.root.name))
    if disputed:
        job.write_summary(job.disputes_summary(sorted(disputed)))


def _parse_span(store: Store, text: str) -> _Span:
    target, dots, head = text.partition("..")
    if not dots:
        raise MemoError(f"--changes takes TARGET..HEAD, as `github plan` gives them, and not {text[:90]!r}.")
    return _Span(store.git.resolve(target), store.git.resolve(head))


def _evaluate_change(
    store: Store, trigger: Trigger, change: TaskToEvaluate, output: Path, shard: int, shards: int
) -> Judgement | Plan:
    output.mkdir(parents=True, exist_ok=True)
    settings = store.config().evaluation
    overrides = Overrides()
    if trigger.requested_pull:
        # Whoever asks again may have mended how the tests are run. What they are stays as the target had it.
        overrides = Overrides(python=settings.python, setup=settings.setup, timeout=settings.timeout)
    report, detail = run_attempt(
        store, change, output, overrides, run=job.run_url(), shard=(shard - 1, shards), unattended=True
    )
    if shards > 1 and not (report.abstained or report.verdict.could_break or report.verdict.fixed):
        reason = f"No case of shard {shard} passes on either side. The sweep judges all {shards} shards together."
        job.write_summary(job.skipped_summary(reason))
        return Plan(evaluate=True, reason=reason, shards=list(range(1, shards + 1)))

    # For the summary alone, this shard stands for the whole.
    as_whole = replace(report, shard=(0, 1))
    with store.transaction() as tx:
        terms = Terms(by="ci", write=False, waive=_is_on_default_branch(store, trigger))
        judgement = settle.settle_task(store, tx, [as_whole], as_whole, terms)
    judgement = replace(judgement, reason=f"{judgement.reason} {detail}".strip())
    job.write_summary(job.attempt_summary(judgement, shard, shards, trigger.pull_request is not None))
    return judgement


class _MergedPulls:
    """Chooses what a run on the default branch evaluates: a direct push, or merged pull requests that lack a report."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._github = GitHub.from_environment(store.git, store.notify)
        self._runs = Runs(self._github)
        self._branch = store.default_branch()
        self._pulls_by_commit: dict[str, PullRequest | None] = {}

    def pull_of(self, commit: str) -> PullRequest | None:
        """The pull request that brought a commit to the default branch."""
        if commit not in self._pulls_by_commit:
            pulls = self._github.pages(f"/commits/{commit}/pulls", PullRequest)
            merged = (pull for pull in pulls if pull.was_merged_into(self._branch))
            self._pulls_by_commit[commit] = next(merged, None)
        return self._pulls_by_commit[commit]

    def select_from_push(self, push: _Span) -> _Selection:
        """Choose among the pull requests that a push merges. A merge queue or a stack lands several at once.

        The push is evaluated whole if any of its tickets came without a pull request.
        """
        git = self._store.git
        commits = git.run("rev-list", "--first-parent", "--reverse", str(push)).split()
        if not commits or git.commit(f"{commits[0]}^") != push.target:
            return _Selection([push], [])
        selection = _Selection([], [])
        for pull, span in self._split_by_pull(push.target, commits):
            if not _changes_with_tickets(self._store, [span]):
                continue
            if pull is None:
                return _Selection([push], [])
            reason = self._reason_to_skip(pull, span.target, push.head)
            if reason:
                selection.notes.append(f"This push merges #{pull.number}, {reason}")
            else:
                selection.spans.append(span)
        return selection

    def _split_by_pull(self, before: str, commits: Sequence[str]) -> Iterator[tuple[PullRequest | None, _Span]]:
        while commits:
            pull = self.pull_of(commits[0])
            last = self._last_index_of(pull, commits)
            yield pull, _Span(before, commits[last])
            before = commits[last]
            commits = commits[last + 1 :]

    def _last_index_of(self, pull: PullRequest | None, commits: Sequence[str]) -> int:
        """Where the first commit's pull request ends. Its commits lie side by side, so bisecting saves requests."""
        low = 0
        high = len(commits) - 1
        if self.pull_of(commits[high]) == pull:
            return high
        while high - low > 1:
            middle = (low + high) // 2
            if self.pull_of(commits[middle]) == pull:
                low = middle
            else:
                high = middle
        return low

    def _reason_to_skip(self, pull: PullRequest, before_pull: str, push_head: str) -> str | None:
        """Why a merged pull request is not evaluated now, as the end of a sentence. None if it should be."""
        remedy = f"To evaluate it as it landed: {dispatch_command(pull.number)}."
        if edits_workflow(self._store, before_pull, push_head):
            return f"and edits the evaluate workflow, so its reports might not be believed. {remedy}"
        head = pull.head.sha
        runs = [run for run in self._runs.newest_first(head_sha=head) if not run.is_on(self._branch)]
        if any(run.is_running for run in runs):
            return f"whose own evaluation is still running. That may leave no report. {remedy}"
        reports: list[Report] = []
        for run in runs:
            try:
                reports += [report for report in self._runs.reports(run) if report.head == head]
            except Unavailable:
                raise
            except MemoError as refusal:
                self._store.tell(str(refusal))
        reported_shards = {report.shard for report in reports}
        if not reports or len(reported_shards) < reports[0].shard[1]:
            return None
        try:
            conclude(reports, head)
        except Abstain:
            return f"whose own evaluation abstained. Mend the cause that its summary gives. {remedy}"
        return "which had its own evaluation."

    def select_pull(self, number: int, tip: str) -> _Selection:
        """Choose a merged pull request as it landed, so that no code runs that was not merged."""
        git = self._store.git
        try:
            pull = self._github.get(f"/pulls/{number}", PullRequest)
        except NotFound:
            pull = None
        if pull is None or not pull.was_merged_into(self._branch) or not api.fetch(git, pull.head.sha):
            raise MemoError(f"There is no pull request #{number} that was merged into {self._branch}.")
        task = task_of_pull(self._store, pull, pull, tip)
        span = None
        if not git.is_ancestor(task.head, tip):
            span = self._rewritten_span(number, task.ticket_ids, tip)
        elif task.fork and task.tickets:
            span = _Span(task.fork, task.head)
        if span is None:
            return _Selection([], [f"#{number} brought no ticket."])
        return _Selection([span], [])

    def _rewritten_span(self, number: int, ticket_ids: set[str], tip: str) -> _Span | None:
        """The commits that a squash or a rebase made of a pull request, found from one that added its tickets."""

        def is_own(commit: str) -> bool:
            pull = self.pull_of(commit)
            return pull is not None and pull.number == number

        git = self._store.git
        for commit in TicketArrivals(self._store, tip, ticket_ids).by_commit:
            if not is_own(commit):
                continue
            earlier = git.run("rev-list", "--first-parent", commit).split()
            later = git.run("rev-list", "--ancestry-path", "--topo-order", "--reverse", f"{commit}..{tip}").split()
            own_earlier = list(takewhile(is_own, earlier))
            own_later = [commit, *takewhile(is_own, later)]
            return _Span(target=earlier[len(own_earlier)], head=own_later[-1])
        return None
