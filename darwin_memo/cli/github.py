"""github ... and verify."""

import os
import sys
from pathlib import Path

import click

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import PATH, REFUSED, Context, command, say
from darwin_memo.github import job, workflow
from darwin_memo.github import sweep as sweeping
from darwin_memo.github import verify as verifying
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short


@click.group()
def github() -> None:
    """The workflows' steps: plan, check, evaluate, sweep."""


@command("plan", github)
def _plan(context: Context) -> None:
    """In Actions: say whether this change holds a task, and in how many shards."""
    context.show(workflow.plan(context.store), lambda plan: say(plan.reason))


@command("check", github)
def _check(context: Context) -> None:
    """In Actions: annotate what the lessons' checks find. Exits with 1 only if the setting `gate` says so."""
    result = job.annotate(context.store)
    context.report(result, *result.commands, f"darwin-memo: {count(len(result.findings), 'finding')}.")
    if result.gate and result.findings:
        sys.exit(REFUSED)


@command("evaluate", github)
@click.option("--output", type=PATH, metavar="DIR", required=True, help="Where the artifact's files go.")
@click.option("--shard", type=click.IntRange(min=1), metavar="N", default=1, show_default=True)
@click.option("--changes", metavar="TEXT", default="", help="The plan's output of that name. Else the event's change.")
def _evaluate(context: Context, output: Path, shard: int, changes: str) -> None:
    """In Actions: run one attempt and write the job summary. Exits with 0 whatever it finds."""
    context.show(
        workflow.evaluate(context.store, output, shard, changes),
        lambda result: say(f"darwin-memo: {one_line(result.reason, 1000)}"),
    )


@command("sweep", github)
@click.option("--repo", metavar="OWNER/NAME", help="The repository, if origin does not tell.")
@click.option("--dry-run", is_flag=True, help="Show what would be settled, and push nothing.")
def _sweep(context: Context, repo: str | None, dry_run: bool) -> None:
    """Settle finished tasks, take /lesson comments, run due ticks, and push. Needs GITHUB_TOKEN."""
    result = sweeping.sweep(context.store, repository=repo, dry_run=dry_run)
    context.show(result, _describe_sweep)
    in_actions = os.environ.get("GITHUB_ACTIONS") == "true"
    for each in result.advice:
        context.notice(job.command("warning", each, title="darwin-memo") if in_actions else each)
    if result.incomplete:
        context.notice(f"darwin-memo: {result.incomplete} Nothing is lost: the next sweep will catch up.")
    if result.anchor_failed:
        context.notice(f"darwin-memo: The store was not anchored. {result.anchor_failed}")
    if result.incomplete or result.anchor_failed:
        sys.exit(REFUSED)


def _describe_sweep(result: sweeping.Sweep) -> None:
    say(*(f"Task {task.task}: {task.result}. {one_line(task.reason, 500)}" for task in result.tasks))
    for each in result.lessons:
        lesson = f" as {short(each.id)}" if each.id else ""
        say(f"Comment {each.source}: {each.result}{lesson}{f' ({one_line(each.reason, 300)})' if each.reason else ''}.")
    say(*(result.tick.plan if result.tick else ()), result.anchor and f"Anchored: {result.anchor}")
    say(*(f"Renew the brief in {name}." for name in result.rendered), result.learning)
    say(
        {
            "unchanged": "Nothing new to commit.",
            "deferred": f"{result.pull_request} is in the merge queue. The next sweep will catch up."
            if result.pull_request
            else "The schedule has had its commit for today. Run the workflow by hand to sweep at once.",
            "staged": f"{result.summary()} The branch is protected, so it waits for next week's pull request.",
            "planned": f"{result.summary()} This was a dry run, so nothing was pushed.",
            "pushed": f"{result.summary()} Pushed {short(result.commit or '')}; `git pull` brings it here.",
            "proposed": f"{result.summary()} The branch is protected, so it is in {result.pull_request}.",
        }[result.result]
    )


@command("verify")
@click.option("--base", metavar="REF", help="What the change is meant for. The default is its target branch.")
def verify(context: Context, base: str | None) -> None:
    """Check that this change only adds to the history.

    It fails if an event was edited or deleted, or a ci settlement has no run behind it.
    """

    def describe(found: verifying.Verified) -> None:
        say(*(f"{context.store.root.name}/{path}: {problem}." for path, problem in found.problems.items()))
        if found.ok:
            say(f"History is intact since {short(found.base)}: {count(found.added, 'event')} added, none changed.")
            if found.reverted:
                say(f"A revert took out {count(found.reverted, 'ticket event')} with the work.")
        elif found.unchecked == len(found.problems):
            say("What could not be checked may well be sound, so do not drop it. Mend the cause, and verify again.")
        else:
            say(f"Take edited or deleted events back from {short(found.base)}, and drop the unbacked ones.")

    result = verifying.verify(context.store, base)
    context.show(result, describe)
    if not result.ok:
        sys.exit(REFUSED)
