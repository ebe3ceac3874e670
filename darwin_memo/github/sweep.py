"""The sweep: settle every finished task, take lessons from comments, run the ticks that are due, and commit.

It keeps no state of its own. What is settled is read from the default branch, so a run that is cancelled,
repeated or overtaken leaves nothing to repair.
"""

import os
import tempfile
from pathlib import Path
from typing import Literal

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.github import api, comments, job, publish
from darwin_memo.github.api import GitHub, NotFound, Unavailable
from darwin_memo.github.catch_up import NO_REPORT, CatchUp, SweptTask
from darwin_memo.github.comments import CommentLesson
from darwin_memo.github.publish import COMMIT_SUBJECT, Publisher
from darwin_memo.github.runs import Runs
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.prompt import marked_files
from darwin_memo.serving.blocks import renewed_files
from darwin_memo.store.commits import Snapshot
from darwin_memo.store.folder import Store
from darwin_memo.tick.accepted import read_accepted
from darwin_memo.tick.due import due_days, learning_reminder
from darwin_memo.tick.run import Ticked, run_ticks

_MAX_TRIES = 5


class Sweep(Struct, kw_only=True):
    """What a sweep did. `result` says what became of its commit:

    - unchanged: there was nothing new to commit.
    - planned: this was a dry run.
    - pushed: it is on the default branch.
    - proposed: the default branch is protected, so it is in `pull_request`.
    - staged: it is on the sweep's own branch, and next week's pull request will bring it.
    - deferred: the schedule has had its commit for today, or `pull_request` is in the merge queue.

    `rendered` are the rule files in which the brief was renewed. `incomplete` says why GitHub could not be asked
    about everything; the next sweep does the rest. `learning` says that it is time to run `learn`.
    """

    result: Literal["unchanged", "planned", "pushed", "proposed", "staged", "deferred"]
    tasks: list[SweptTask] = []
    lessons: list[CommentLesson] = []
    tick: Ticked | None = None
    rendered: list[str] = []
    commit: str | None = None
    pull_request: str | None = None
    incomplete: str | None = None
    anchor: str | None = None
    anchor_failed: str | None = None
    advice: list[str] = []
    learning: str | None = None

    def summary(self) -> str:
        settled = sum(task.result == "settled" for task in self.tasks)
        added = sum(lesson.result in ("added", "held") for lesson in self.lessons)
        ticks = self.tick.ticks if self.tick else 0
        summary = f"Settled {count(settled, 'task')}"
        if added:
            summary += f", took {count(added, 'lesson')} from comments"
        summary += f" and ran {count(ticks, 'tick')}."
        if self.tick and self.tick.changes:
            summary += f" Settled the checks on {count(self.tick.changes, 'accepted change')}."
        if self.rendered:
            summary += f" Renewed the brief in {count(len(self.rendered), 'rule file')}."
        return summary


def sweep(store: Store, *, repository: str | None = None, dry_run: bool = False) -> Sweep:
    """Sweep, and start again whenever another push reaches the branch first.

    It works on a copy of the default branch's store, so the work tree and its lessons are never written to.
    """
    git = store.git
    git.require_version()
    github = GitHub.from_environment(git, store.notify, repository)
    api.act_as_workflow(git)
    if git.is_shallow():
        git.deepen()

    runs = Runs(github)  # Shared by all tries, so that no artifact is downloaded twice.
    for tries in range(_MAX_TRIES):
        result = _sweep_once(store, github, runs, dry_run=dry_run, is_first_try=tries == 0)
        if result is not None:
            _advise_on_settings(result, github, runs)
            _write_job_summary(result)
            return result
        store.notify("Another push came first. Starting again from the new tip.")
    raise MemoError(f"The push was overtaken {_MAX_TRIES} times. Nothing is lost: the next sweep will catch up.")


def _sweep_once(store: Store, github: GitHub, runs: Runs, *, dry_run: bool, is_first_try: bool) -> Sweep | None:
    """Sweep from the default branch's present tip. None if another push came first."""
    publisher = Publisher(store.git, github)
    if _is_scheduled() and publisher.has_committed_today():
        return Sweep(result="deferred")

    with tempfile.TemporaryDirectory(prefix="darwin-memo-sweep-") as scratch:
        snapshot = Snapshot(store, publisher.tip, Path(scratch))
        if publisher.staged:
            snapshot.carry_over(publisher.staged)
        carried_over = snapshot.changes()

        result = _settle_and_tick(snapshot.store, github, runs, publisher)
        with snapshot.store.transaction() as tx:
            snapshot.rule_files = renewed_files(snapshot.store, tx, publisher.tip)
        if os.environ.get("DARWIN_MEMO_ANCHOR_KEY") and not dry_run:
            _anchor(snapshot.store, github, publisher.tip, result, may_pay=is_first_try)

        may_propose = _may_open_pull_request(publisher, runs)
        has_news = snapshot.changes() != carried_over or _rule_files_changed(snapshot, publisher.staged)
        needs_pull_request = (carried_over or snapshot.rule_files) and may_propose and not publisher.open_pull
        if not has_news and not needs_pull_request:
            return result
        result.rendered = list(snapshot.rule_files)
        if dry_run:
            result.result = "planned"
            return result
        return _commit_and_publish(snapshot, publisher, result, may_propose=may_propose)


def _is_scheduled() -> bool:
    """Whether this sweep started without a person asking for it.

    A person who asks for a sweep gets one. The schedule is held to one commit a day and one pull request a week.
    """
    return os.environ.get("GITHUB_EVENT_NAME", "workflow_dispatch") != "workflow_dispatch"


def _settle_and_tick(store: Store, github: GitHub, runs: Runs, publisher: Publisher) -> Sweep:
    """Settle the finished tasks, take the lessons in comments, and run the ticks that are due."""
    tip = publisher.tip
    catch_up = CatchUp(store, github, runs, tip)
    catch_up.settle_all()
    result = Sweep(
        result="unchanged", tasks=catch_up.tasks, incomplete=catch_up.incomplete, learning=learning_reminder(store)
    )
    if catch_up.tick_must_wait:
        return result

    try:
        # One at a time, so that those which were taken before a failure are still reported.
        for lesson in comments.take_lessons(store, github, tip, publisher.reviewed_heads()):
            result.lessons.append(lesson)
    except (Unavailable, NotFound) as error:
        result.incomplete = f"The comments could not be read. {error}"

    accepted = read_accepted(store, tip)
    with store.transaction() as tx:
        result.tick = run_ticks(store, tx, due_days(store, tx, tip), accepted, tip)
    return result


def _anchor(store: Store, github: GitHub, tip: str, result: Sweep, *, may_pay: bool) -> None:
    """Anchor the store if that is due. A failure is only noted in `result`, so it holds up no settlement."""
    from darwin_memo.optional.anchor import require_extra
    from darwin_memo.optional.anchor.endpoints import Busy

    try:
        require_extra()
        from darwin_memo.optional.anchor.post import anchor_if_due

        result.anchor = anchor_if_due(store, tip, may_pay)
    except Busy as error:
        remedy = "If this goes on, put an endpoint of your own in DARWIN_MEMO_RPC."
        result.advice.append(f"{error} The next sweep will anchor. {remedy}")
    except MemoError as error:
        result.anchor_failed = str(error)
    if api.in_actions() and not publish.is_anchor_key_restricted(github):
        result.advice.append(f"The anchoring key may be open to other branches. {publish.ANCHOR_KEY_ADVICE}")


def _may_open_pull_request(publisher: Publisher, runs: Runs) -> bool:
    """The schedule waits a week after its last pull request, unless the artifacts would expire meanwhile."""
    must_wait = _is_scheduled() and publisher.closed_a_pull_this_week()
    return not must_wait or publish.is_retention_short(runs.retention_days, protected=True)


def _rule_files_changed(snapshot: Snapshot, staged: str | None) -> bool:
    """Whether this sweep leaves the rule files otherwise than the staged commit does, or else the tip.

    A rule file is never carried over. The brief is written anew into the tip's, so the pull request stays mergeable.
    """
    if not staged:
        return bool(snapshot.rule_files)
    staged_paths = snapshot.store.git.names("diff", "--name-only", "--relative", f"{staged}^", staged)
    staged_rule_files = set(marked_files(snapshot.store, staged)).intersection(staged_paths)
    return not snapshot.rule_files_match(staged, staged_rule_files.union(snapshot.rule_files))


def _commit_and_publish(snapshot: Snapshot, publisher: Publisher, result: Sweep, *, may_propose: bool) -> Sweep | None:
    """Commit the snapshot, push it, and note in `result` where it went. None if another push came first."""
    commit = snapshot.commit(f"{COMMIT_SUBJECT}\n\n{result.summary()}")
    published = publisher.publish(commit, may_propose=may_propose)
    if published is None:
        return None
    if published.result == "deferred":
        return Sweep(result="deferred", pull_request=published.pull_request)
    result.result = published.result
    result.commit = published.commit
    result.pull_request = published.pull_request
    if published.lacks_signature:
        result.advice.append(publish.UNSIGNED_ADVICE)
    return result


def _advise_on_settings(result: Sweep, github: GitHub, runs: Runs) -> None:
    """Add advice on the settings of the repository that make it lose reports."""
    protected = result.result in ("proposed", "staged", "deferred")
    if publish.is_retention_short(runs.retention_days, protected=protected):
        result.advice.append(publish.retention_advice(runs.retention_days or 0, protected=protected))
    if github.is_enterprise_server and any(NO_REPORT in task.reason for task in result.tasks):
        result.advice.append(publish.ENTERPRISE_SERVER_ADVICE)


def _write_job_summary(result: Sweep) -> None:
    if result.result == "deferred":
        return
    tick_steps = result.tick.plan if result.tick else []
    job.write_summary(job.sweep_summary(result.summary(), tick_steps, result.learning))
