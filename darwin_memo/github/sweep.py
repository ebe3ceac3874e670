"""The sweep: catch up on every finished task, take lessons from comments, run the ticks that are due, and commit.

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
from darwin_memo.github.api import GitHub, Missing, Unavailable
from darwin_memo.github.catch_up import NO_REPORT, CatchUp, Swept
from darwin_memo.github.comments import Learned
from darwin_memo.github.job import append_to
from darwin_memo.github.publish import SUBJECT, Publisher
from darwin_memo.github.runs import Runs
from darwin_memo.ledger.reasons import count
from darwin_memo.lessons.prompt import marked_files
from darwin_memo.optional.anchor import require_extra
from darwin_memo.optional.anchor.endpoints import Busy
from darwin_memo.serving.blocks import renewed_files
from darwin_memo.store.commits import Snapshot
from darwin_memo.store.folder import Store
from darwin_memo.tick.accepted import read_accepted
from darwin_memo.tick.due import due_days, learning_due
from darwin_memo.tick.run import Ticked, run_ticks

_TRIES = 5


class Sweep(Struct, kw_only=True):
    """`incomplete` says why GitHub could not be asked about everything. The next sweep does the rest.

    `staged`: the commit is on the sweep's branch, and next week's pull request will bring it.
    `rendered` are the files whose block differed from the brief. `learning` says that it is time to run `learn`.
    """

    result: Literal["unchanged", "planned", "pushed", "proposed", "staged", "deferred"]
    tasks: list[Swept] = []
    lessons: list[Learned] = []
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
        added = sum(each.result in ("added", "held") for each in self.lessons)
        took = f", took {count(added, 'lesson')} from comments" if added else ""
        ticks = count(self.tick.ticks if self.tick else 0, "tick")
        renewed = f" Renewed the brief in {count(len(self.rendered), 'rule file')}." if self.rendered else ""
        changes = self.tick.changes if self.tick else 0
        checked = f" Settled the checks on {count(changes, 'accepted change')}." if changes else ""
        return f"Settled {count(settled, 'task')}{took} and ran {ticks}.{checked}{renewed}"


def sweep(store: Store, *, repository: str | None = None, dry_run: bool = False) -> Sweep:
    """Works on a copy of the default branch's store, so the work tree and its lessons are never written to."""
    git = store.git
    git.require_version()
    github = GitHub.from_environment(git, store.notify, repository)
    api.act_as_workflow(git)
    if git.is_shallow():
        git.deepen()
    runs = Runs(github)
    for attempt in range(_TRIES):
        with tempfile.TemporaryDirectory(prefix="darwin-memo-sweep-") as scratch:
            if result := _try(store, github, runs, Path(scratch), dry_run, first=attempt == 0):
                protected = result.result in ("proposed", "staged", "deferred")
                result.advice += publish.on_retention(runs.retention, protected=protected)
                if github.is_enterprise_server and any(NO_REPORT in each.reason for each in result.tasks):
                    result.advice.append(publish.ENTERPRISE_SERVER)
                _write_job_summary(result)
                return result
        store.notify("Another push came first. Starting again from the new tip.")
    raise MemoError(f"The push was overtaken {_TRIES} times. Nothing is lost: the next sweep will catch up.")


def _write_job_summary(result: Sweep) -> None:
    if result.result != "deferred":
        plan = result.tick.plan if result.tick else []
        append_to("GITHUB_STEP_SUMMARY", job.swept(result.summary(), plan, result.learning))


def _try(store: Store, github: GitHub, runs: Runs, scratch: Path, dry_run: bool, first: bool) -> Sweep | None:
    publisher = Publisher(store.git, github)
    # A person who asks for a sweep gets one. The schedule is held to one commit a day and one pull request a week.
    scheduled = os.environ.get("GITHUB_EVENT_NAME", "workflow_dispatch") != "workflow_dispatch"
    if scheduled and publisher.has_committed_today():
        return Sweep(result="deferred")
    snapshot = Snapshot(store, publisher.tip, scratch)
    if publisher.staged:
        snapshot.carry_over(publisher.staged)
    carried = snapshot.changes()
    result = _catch_up(snapshot.store, github, runs, publisher)
    with snapshot.store.transaction() as tx:
        snapshot.rule_files = renewed_files(snapshot.store, tx, publisher.tip)
    if os.environ.get("DARWIN_MEMO_ANCHOR_KEY") and not dry_run:
        _anchor(snapshot.store, publisher.tip, result, may_pay=first)
        result.advice += publish.on_anchor_key(github) if os.environ.get("GITHUB_ACTIONS") == "true" else []
    may_propose = not (scheduled and publisher.is_quiet_week()) or publish.is_short(runs.retention, protected=True)
    has_news = snapshot.changes() != carried or _has_new_blocks(snapshot, publisher)
    awaits_proposal = (carried or snapshot.rule_files) and may_propose and not publisher.proposal
    if not has_news and not awaits_proposal:
        return result
    result.rendered = list(snapshot.rule_files)
    if dry_run:
        result.result = "planned"
        return result
    published = publisher.publish(snapshot.commit(f"{SUBJECT}\n\n{result.summary()}"), may_propose=may_propose)
    if published is None:
        return None
    if published.result == "deferred":
        return Sweep(result="deferred", pull_request=published.pull_request)
    result.result, result.commit, result.pull_request = published.result, published.commit, published.pull_request
    result.advice += [publish.UNSIGNED] if published.lacks_signature else []
    return result


def _has_new_blocks(snapshot: Snapshot, publisher: Publisher) -> bool:
    """A block is never carried over. It is written anew into the tip's file, so the pull request stays mergeable."""
    if not publisher.staged:
        return bool(snapshot.rule_files)
    changed = snapshot.store.git.names("diff", "--name-only", "--relative", f"{publisher.staged}^", publisher.staged)
    staged = set(marked_files(snapshot.store, publisher.staged)).intersection(changed)
    return not snapshot.rule_files_match(publisher.staged, staged.union(snapshot.rule_files))


def _catch_up(store: Store, github: GitHub, runs: Runs, publisher: Publisher) -> Sweep:
    tip = publisher.tip
    tasks = CatchUp(store, github, runs, tip)
    tasks.settle_all()
    result = Sweep(result="unchanged", tasks=tasks.tasks, incomplete=tasks.incomplete)
    result.learning = learning_due(store)
    if tasks.holds_tick:
        return result
    try:
        for lesson in comments.learn(store, github, tip, publisher.reviewed()):
            result.lessons.append(lesson)
    except (Unavailable, Missing) as trouble:
        result.incomplete = f"The comments could not be read. {trouble}"
    accepted = read_accepted(store, tip)
    with store.transaction() as tx:
        result.tick = run_ticks(store, tx, due_days(store, tx, tip), accepted, tip)
    return result


def _anchor(store: Store, tip: str, result: Sweep, may_pay: bool) -> None:
    """Its failure holds up no settlement."""
    try:
        require_extra()
        from darwin_memo.optional.anchor.post import anchor_if_due

        result.anchor = anchor_if_due(store, tip, may_pay)
    except Busy as refusal:
        cure = "If this goes on, put an endpoint of your own in DARWIN_MEMO_RPC."
        result.advice.append(f"{refusal} The next sweep will anchor. {cure}")
    except MemoError as error:
        result.anchor_failed = str(error)
