"""The sweep: catch up on every finished task, run the ticks that are due, and commit.

It keeps no state of its own. What is settled is read from the default branch, so a run that is cancelled,
repeated or overtaken leaves nothing to repair.
"""

import os
import tempfile
import time
from pathlib import Path
from typing import Literal

from msgspec import Struct

from darwin_memo.anchor.extra import require_extra
from darwin_memo.base.dates import days_ago
from darwin_memo.base.errors import MemoError
from darwin_memo.ci.catch_up import CatchUp, Swept
from darwin_memo.ci.github import publish
from darwin_memo.ci.github.api import GitHub, Unavailable
from darwin_memo.ci.github.models import SWEEP_BRANCH, PullRequest
from darwin_memo.ci.github.runs import Runs
from darwin_memo.ledger.reasons import count
from darwin_memo.store.folder import Store
from darwin_memo.store.snapshot import Snapshot
from darwin_memo.tick.due import due_days
from darwin_memo.tick.run import Ticked, run_ticks

_TRIES = 5
_DAY = 86_400
_PULL_REQUEST_BODY = (
    "Settlements and ticks that the sweep could not push to the protected branch. It updates this pull request "
    "weekly. Merge it by any method; `darwin-memo verify` checks each settlement against its run."
)


class Sweep(Struct, kw_only=True):
    """`incomplete` says why GitHub could not be asked about everything. The next sweep does the rest."""

    result: Literal["unchanged", "planned", "pushed", "proposed", "deferred"]
    tasks: list[Swept] = []
    tick: Ticked | None = None
    commit: str | None = None
    pull_request: str | None = None
    incomplete: str | None = None
    anchor: str | None = None
    anchor_failed: str | None = None

    def summary(self) -> str:
        settled = sum(task.result == "settled" for task in self.tasks)
        return f"Settled {count(settled, 'task')} and ran {count(self.tick.ticks if self.tick else 0, 'tick')}."


def sweep(store: Store, *, repository: str | None = None, dry_run: bool = False) -> Sweep:
    """Works on a copy of the default branch's store, so the work tree and its lessons are never written to."""
    git = store.git
    github = GitHub.from_environment(git, store.notify, repository)
    publish.act_as_workflow(git)
    if git.is_shallow():
        git.deepen()
    runs = Runs(github)
    for attempt in range(_TRIES):
        with tempfile.TemporaryDirectory(prefix="darwin-memo-sweep-") as scratch:
            if result := _try(store, github, runs, Path(scratch), dry_run, first=attempt == 0):
                return result
        store.notify("Another push came first. Starting again from the new tip.")
    raise MemoError(f"The push was overtaken {_TRIES} times. Nothing is lost: the next sweep will catch up.")


def _try(store: Store, github: GitHub, runs: Runs, scratch: Path, dry_run: bool, first: bool) -> Sweep | None:
    git, branch = store.git, github.repository.default_branch
    tip = publish.remote_tip(git, branch)
    if tip is None:
        raise MemoError(f"origin has no branch {branch}. Is it the repository {github.name}?")
    # A person who asks for a sweep gets one. The schedule is held to one commit a day, or a week if protected.
    scheduled = os.environ.get("GITHUB_EVENT_NAME", "workflow_dispatch") != "workflow_dispatch"
    if scheduled and publish.last_sweep(git, tip) // _DAY == time.time() // _DAY:
        return Sweep(result="deferred")

    own_tip = publish.remote_tip(git, SWEEP_BRANCH)
    owner = github.name.partition("/")[0]
    latest = next(github.pages("/pulls", PullRequest, head=f"{owner}:{SWEEP_BRANCH}", state="all"), None)
    proposal = latest if latest and latest.state == "open" and own_tip else None
    snapshot = Snapshot(store, tip, scratch)
    if proposal and own_tip:
        snapshot.carry_over(own_tip)
    carried = snapshot.changes()
    result = _catch_up(snapshot.store, github, runs, tip)
    if os.environ.get("DARWIN_MEMO_ANCHOR_KEY") and not dry_run:
        _anchor(snapshot.store, tip, result, may_pay=first)
    if snapshot.changes() == carried:
        return result
    if dry_run:
        result.result = "planned"
        return result

    commit = snapshot.commit(f"{publish.SUBJECT}\n\n{result.summary()}")
    outcome = publish.push(git, commit, branch)
    if outcome == "protected":
        updated = proposal and own_tip and publish.last_sweep(git, own_tip) > time.time() - 6.5 * _DAY
        if scheduled and (updated or (latest and (latest.closed_at or "") > days_ago(6.5))):
            return Sweep(result="deferred", pull_request=proposal.html_url if proposal else None)
        outcome = publish.push(git, commit, SWEEP_BRANCH, replacing=own_tip or "")
        if outcome == "protected":
            raise MemoError(f"Both {branch} and {SWEEP_BRANCH} are protected. Let the workflow push to the latter.")
        if outcome == "done":
            result.pull_request = (proposal or _propose(github, branch)).html_url
    if outcome == "overtaken":
        return None
    result.result, result.commit = "proposed" if result.pull_request else "pushed", commit
    return result


def _catch_up(store: Store, github: GitHub, runs: Runs, tip: str) -> Sweep:
    result = Sweep(result="unchanged")
    try:
        for task in CatchUp(store, github, runs, tip).settle_all():
            result.tasks.append(task)
    except Unavailable as trouble:
        # No tick either: a settlement that is still out there might have saved a lesson from it.
        result.incomplete = str(trouble)
        return result
    with store.transaction() as tx:
        result.tick = run_ticks(store, tx, due_days(store, tx, tip), tip)
    return result


def _anchor(store: Store, tip: str, result: Sweep, may_pay: bool) -> None:
    """Its failure holds up no settlement."""
    try:
        require_extra()
        from darwin_memo.anchor.schedule import anchor_if_due

        result.anchor = anchor_if_due(store, tip, may_pay)
    except MemoError as error:
        result.anchor_failed = str(error)


def _propose(github: GitHub, branch: str) -> PullRequest:
    try:
        return github.post(
            "/pulls", PullRequest, title=publish.SUBJECT, head=SWEEP_BRANCH, base=branch, body=_PULL_REQUEST_BODY
        )
    except MemoError as error:
        raise MemoError(
            f"{branch} is protected, so the sweep pushed to {SWEEP_BRANCH}, but it could not open a pull request. "
            f"Allow that under Settings, Actions, General, or open one by hand. {error}"
        ) from None
