"""The `github` commands, which are the workflows' steps, and `verify`."""

import sys
from pathlib import Path

import click

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import PATH, REFUSED, Context, command, say
from darwin_memo.github import api, job, workflow
from darwin_memo.github.sweep import Sweep, sweep
from darwin_memo.github.verify import Verified, verify_history
from darwin_memo.ledger.records import short
from darwin_memo.ledger.wording import count


@click.group()
def github() -> None:
    """The workflows' steps: plan, check, evaluate, sweep."""


@command("plan", github)
def _plan(context: Context) -> None:
    """In Actions: say whether this change holds a task, and in how many shards."""
    plan = workflow.plan(context.store)
    context.report(plan, plan.reason)


@command("check", github)
def _check(context: Context) -> None:
    """In Actions: annotate what the lessons' checks find. Exits with 1 only if the setting `gate` says so."""
    result = workflow.check(context.store)
    context.report(result, *result.commands, f"darwin-memo: {count(len(result.findings), 'finding')}.")
    if result.gate and result.findings:
        sys.exit(REFUSED)


@command("evaluate", github)
@click.option("--output", type=PATH, metavar="DIR", required=True, help="Where the artifact's files go.")
@click.option("--shard", type=click.IntRange(min=1), metavar="N", default=1, show_default=True)
@click.option("--changes", metavar="TEXT", default="", help="The plan's output of that name. Else the event's change.")
def _evaluate(context: Context, output: Path, shard: int, changes: str) -> None:
    """In Actions: run one attempt and write the job summary. Exits with 0 whatever it finds."""
    result = workflow.evaluate(context.store, output, shard, changes)
    context.report(result, f"darwin-memo: {one_line(result.reason, 1000)}")


@command("sweep", github)
@click.option("--repo", metavar="OWNER/NAME", help="The repository, if origin does not tell.")
@click.option("--dry-run", is_flag=True, help="Show what would be settled, and push nothing.")
def _sweep(context: Context, repo: str | None, dry_run: bool) -> None:
    """Settle finished tasks, take /lesson comments, run due ticks, and push. Needs GITHUB_TOKEN."""
    result = sweep(context.store, repository=repo, dry_run=dry_run)
    context.show(result, _describe_sweep)
    for advice in result.advice:
        if api.in_actions():
            context.notice(job.annotation("warning", advice, title="darwin-memo"))
        else:
            context.notice(advice)
    if result.incomplete:
        context.notice(f"darwin-memo: {result.incomplete} Nothing is lost: the next sweep will catch up.")
    if result.anchor_failed:
        context.notice(f"darwin-memo: The store was not anchored. {result.anchor_failed}")
    if result.incomplete or result.anchor_failed:
        sys.exit(REFUSED)


def _describe_sweep(result: Sweep) -> None:
    for task in result.tasks:
        say(f"Task {task.task}: {task.result}. {one_line(task.reason, 500)}")
    for lesson in result.lessons:
        line = f"Comment {lesson.source}: {lesson.result}"
        if lesson.id:
            line += f" as {short(lesson.id)}"
        if lesson.reason:
            line += f" ({one_line(lesson.reason, 300)})"
        say(f"{line}.")
    if result.tick:
        say(*result.tick.plan)
    if result.anchor:
        say(f"Anchored: {result.anchor}")
    for rule_file in result.rendered:
        say(f"Renew the brief in {rule_file}.")
    say(result.learning, _where_the_commit_went(result))


def _where_the_commit_went(result: Sweep) -> str:
    match result.result:
        case "unchanged":
            return "Nothing new to commit."
        case "deferred":
            if result.pull_request:
                return f"{result.pull_request} is in the merge queue. The next sweep will catch up."
            return "The schedule has had its commit for today. Run the workflow by hand to sweep at once."
        case "staged":
            return f"{result.summary()} The branch is protected, so it waits for next week's pull request."
        case "planned":
            return f"{result.summary()} This was a dry run, so nothing was pushed."
        case "pushed":
            return f"{result.summary()} Pushed {short(result.commit or '')}; `git pull` brings it here."
        case "proposed":
            return f"{result.summary()} The branch is protected, so it is in {result.pull_request}."


@command("verify")
@click.option("--base", metavar="REF", help="What the change is meant for. The default is its target branch.")
def verify(context: Context, base: str | None) -> None:
    """Check that this change only adds to the history.

    It fails if an event was edited or deleted, or a ci settlement has no run behind it.
    """
    result = verify_history(context.store, base)
    context.report(result, *_verification_lines(result, context.store.root.name))
    if not result.ok:
        sys.exit(REFUSED)


def _verification_lines(result: Verified, store_name: str) -> list[str]:
    lines = [f"{store_name}/{path}: {problem}." for path, problem in result.problems.items()]
    base = short(result.base)
    if result.ok:
        lines.append(f"History is intact since {base}: {count(result.added, 'event')} added, none changed.")
        if result.reverted:
            lines.append(f"A revert took out {count(result.reverted, 'ticket event')} with the work.")
    elif result.unchecked == len(result.problems):
        lines.append(
            "What could not be checked may well be sound, so do not drop it. Mend the cause, and verify again."
        )
    else:
        lines.append(f"Take edited or deleted events back from {base}, and drop the unbacked ones.")
    return lines
