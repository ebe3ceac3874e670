"""The steps of the evaluate workflow. They write nothing to the store, and fail only on a broken set-up."""

import json
import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ci import summary
from darwin_memo.ci.github import remote
from darwin_memo.ci.github.api import GitHub
from darwin_memo.ci.github.event import Trigger, append_to, read_trigger, run_url
from darwin_memo.ci.merges import Merges, Span
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Feedback
from darwin_memo.store.commits import added_events, added_tickets
from darwin_memo.store.folder import Store
from darwin_memo.tasks import settle
from darwin_memo.tasks.change import Change
from darwin_memo.tasks.evaluate import Overrides, attempt
from darwin_memo.tasks.settle import Judgement, Terms


class Plan(Struct, frozen=True, kw_only=True):
    """`changes` are what to evaluate, each as TARGET..HEAD."""

    evaluate: bool
    reason: str
    shards: list[int]
    changes: list[str] = []


def plan(store: Store) -> Plan:
    """Decide whether there is a task here, before the project is installed."""
    remote.act_as_workflow(store.git)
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
    append_to("GITHUB_STEP_SUMMARY", summary.planned(notes) if result.evaluate else summary.skipped(result.reason))
    append_to("GITHUB_STEP_SUMMARY", summary.new_lessons(_new_lessons(store, spans), store.root.name))
    append_to("GITHUB_STEP_SUMMARY", summary.disputes(_disputed(store, spans)))
    return result


def evaluate(store: Store, output: Path, shard: int, planned: str = "") -> Judgement | Plan:
    """`planned` holds the plan's changes. Each gets a report and a summary, and the last one's result is returned."""
    trigger = read_trigger(store.git, store.default_branch())
    spans, notes = ([_span(store, each) for each in planned.split()], []) if planned.strip() else _whole(store, trigger)
    changes = _changes(store, spans)
    if not changes:
        reason = " ".join(notes) or _no_ticket(store)
        append_to("GITHUB_STEP_SUMMARY", summary.skipped(reason))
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
        append_to("GITHUB_STEP_SUMMARY", summary.skipped(reason))
        return Plan(evaluate=True, reason=reason, shards=list(range(1, shards + 1)))
    # For the summary alone, this shard stands for the whole.
    alone = replace(report, shard=(0, 1))
    with store.transaction() as tx:
        landed = _is_on_default_branch(store, trigger)
        judgement = settle.settle_task(store, tx, [alone], alone, Terms(by="ci", write=False, waive=landed))
    judgement = replace(judgement, reason=f"{judgement.reason} {detail}".strip())
    append_to("GITHUB_STEP_SUMMARY", summary.attempt(judgement, shard, shards, trigger.pull_request is not None))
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
