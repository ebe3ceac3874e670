"""The steps of the evaluate workflow. They write nothing to the store, and fail only on a broken set-up."""

import json
import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ci import summary
from darwin_memo.ci.github.api import GitHub
from darwin_memo.ci.github.event import Trigger, append_to, read_trigger, run_url
from darwin_memo.ci.github.models import PullRequest
from darwin_memo.ledger.reasons import count
from darwin_memo.store.commits import added_tickets
from darwin_memo.store.folder import Store
from darwin_memo.tasks import settle
from darwin_memo.tasks.change import Change
from darwin_memo.tasks.evaluate import Overrides, attempt
from darwin_memo.tasks.settle import Judgement, Terms


class Plan(Struct, frozen=True, kw_only=True):
    evaluate: bool
    reason: str
    shards: list[int]


def plan(store: Store) -> Plan:
    """Decide whether there is a task here, before the project is installed."""
    trigger = read_trigger(store.git, store.default_branch())
    change = _change(store, trigger)
    if isinstance(change, str):
        result = Plan(evaluate=False, reason=change, shards=[1])
    elif pull := _merged_by(store, trigger):
        result = Plan(
            evaluate=False, reason=f"This push merges #{pull.number}, which had its own evaluation.", shards=[1]
        )
    else:
        shards = list(range(1, _shards(store, change) + 1))
        result = Plan(evaluate=True, reason=f"Evaluating {count(len(change.tickets), 'ticket')}.", shards=shards)
    append_to("GITHUB_OUTPUT", f"evaluate={json.dumps(result.evaluate)}\nshards={json.dumps(result.shards)}\n")
    if not result.evaluate:
        append_to("GITHUB_STEP_SUMMARY", summary.skipped(result.reason))
    return result


def evaluate(store: Store, output: Path, shard: int) -> Judgement | Plan:
    trigger = read_trigger(store.git, store.default_branch())
    change = _change(store, trigger)
    if isinstance(change, str):
        append_to("GITHUB_STEP_SUMMARY", summary.skipped(change))
        return Plan(evaluate=False, reason=change, shards=[1])
    shards = _shards(store, change)
    if shard > shards:
        raise MemoError(f"There is no shard {shard}: the target branch sets evaluation.shards to {shards}.")
    output.mkdir(parents=True, exist_ok=True)
    report, detail = attempt(
        store, change, output, Overrides(), run=run_url(), shard=(shard - 1, shards), unattended=True
    )
    verdict = report.verdict
    if shards > 1 and not (report.abstained or verdict.could_break or verdict.fixed):
        reason = f"No case of shard {shard} passes on either side. The sweep judges all {shards} shards together."
        append_to("GITHUB_STEP_SUMMARY", summary.skipped(reason))
        return Plan(evaluate=True, reason=reason, shards=list(range(1, shards + 1)))
    # For the summary alone, this shard stands for the whole.
    alone = replace(report, shard=(0, 1))
    with store.transaction() as tx:
        landed = trigger.pull_request is None and os.environ.get("GITHUB_REF") == f"refs/heads/{store.default_branch()}"
        judgement = settle.settle_task(store, tx, [alone], alone, Terms(by="ci", write=False, waive=landed))
    judgement = replace(judgement, reason=f"{judgement.reason} {detail}".strip())
    append_to("GITHUB_STEP_SUMMARY", summary.attempt(judgement, shard, shards, trigger.pull_request is not None))
    return judgement


def _change(store: Store, trigger: Trigger) -> Change | str:
    """The task, or why there is none."""
    if trigger.pull_request and trigger.pull_request.draft:
        return "This pull request is a draft."
    if trigger.target is None or not all(map(store.git.obtain, (trigger.head, trigger.target))):
        return "There is no earlier commit to compare with."
    tickets, records = added_tickets(store, trigger.target, trigger.head)
    if not tickets:
        return f"This change holds no ticket. If lessons were consulted, commit {store.root.name}/ with the work."
    return Change(tickets=tickets, records=records, head=trigger.head, target=trigger.target)


def _shards(store: Store, change: Change) -> int:
    return store.config_at(change.target).evaluation.shards


def _merged_by(store: Store, trigger: Trigger) -> PullRequest | None:
    if trigger.event != "push":
        return None
    try:
        pulls = GitHub.from_environment(store.git, store.notify).pages(f"/commits/{trigger.head}/pulls", PullRequest)
        return next((pull for pull in pulls if pull.merged_at and pull.base.ref == store.default_branch()), None)
    except MemoError as error:
        store.tell(f"Could not ask whether this push merges a pull request, so it is evaluated. {error}")
        return None
