"""The `task` commands, which work with tickets, and evaluate and settle their tasks."""

import math
import os
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import ABSTAINED, PATH, Context, command, say
from darwin_memo.cli.tables import join_present, seconds_in_words, short_ids, table, tokens_in_words
from darwin_memo.evaluation.comparison import failing_on_head
from darwin_memo.ledger.records import Cases, short
from darwin_memo.ledger.wording import count, day
from darwin_memo.lessons.views import TicketView
from darwin_memo.tasks import amend
from darwin_memo.tasks.by_hand import settle_files
from darwin_memo.tasks.evaluate import Overrides, evaluate, settle_ci
from darwin_memo.tasks.settle import Judgement, Terms
from darwin_memo.tasks.tickets import Caller, list_tickets

if TYPE_CHECKING:
    from darwin_memo.web.task_views import Task

_MAX_CASES = 10
ticket_option = click.option("--ticket", metavar="ID", help="The ticket, if not the current one.")
task_option = click.option("--task", "name", metavar="NAME", help="The name that the query was given.")
rejected_option = click.option("--rejected", is_flag=True, help="The work was not accepted: blame only, no credit.")
waive_option = click.option(
    "--waive", is_flag=True, help="Accept broken cases that head's own tests pass or drop, also after settling."
)


@click.group("task")
def task_group() -> None:
    """Work with tickets: bind, applied, list, show, abandon, evaluate."""


@command("bind", task_group)
@click.option("--base", metavar="REV", help="The commit to measure against.")
@click.option("--path", "paths", metavar="PATH", multiple=True, help="Where the evaluation's files are. Repeatable.")
@click.option("--tests", metavar="REV", help="A commit that holds acceptance tests.")
@ticket_option
@task_option
def _bind(
    context: Context, base: str | None, paths: tuple[str, ...], tests: str | None, ticket: str | None, name: str | None
) -> None:
    """Name another base or evaluation for a ticket. Opens one if none is pending."""
    bound = amend.bind(context.store, Caller(name), ticket=ticket, base=base, paths=paths, tests=tests)
    source = f"{', '.join(bound.paths) or 'no tests'} from {short(bound.tests or bound.base)}"
    message = f"Ticket {short(bound.id)} is bound to {short(bound.base)}, and will be evaluated with {source}."
    context.report(bound, message)


@command("applied", task_group)
@click.argument("lessons", metavar="ID...", nargs=-1)
@click.option("--none", is_flag=True, help="None of the served lessons was applied.")
@click.option("--only", is_flag=True, help="Replace what was said before, instead of adding to it.")
@click.option("--ignored", metavar="ID", multiple=True, help="It bore on the task, and was not followed. Repeatable.")
@click.option("--unrelated", metavar="ID", multiple=True, help="It had nothing to do with the task. Repeatable.")
@ticket_option
@task_option
def _applied(
    context: Context, lessons: tuple[str, ...], none: bool, only: bool, name: str | None, **options: Any
) -> None:
    """Say which served lessons were applied. Only those share in the outcome."""
    names_lessons = lessons or options["ignored"] or options["unrelated"]
    if (lessons and none) or not (names_lessons or none):
        raise click.UsageError("Give the lessons' ids, or else --none.")
    # None leaves what was said before, while an empty tuple says that no lesson was applied.
    applied = None
    if lessons or none:
        applied = lessons
    result = amend.feedback(context.store, Caller(name), "operator", applied=applied, only=only or none, **options)
    message = "No ticket is pending."
    if result.ticket:
        message = f"Ticket {short(result.ticket)} applied {short_ids(result.applied or ()) or 'no lesson'}."
    context.report(result, message)


@command("list", task_group)
@click.option("--all", "everything", is_flag=True, help="Settled, abandoned and expired tickets too.")
@click.option(
    "--outcome",
    type=click.Choice(("caught", "overruled", "broke", "fixed")),
    help="Only the tickets of tasks with this outcome, pending or not.",
)
def _list(context: Context, everything: bool, outcome: str | None) -> None:
    """List the pending tickets."""
    from darwin_memo.web import task_views

    with context.store.transaction() as tx:
        tasks = task_views.tasks(tx, context.store)
    task_names: dict[str, str] = {}
    for task in tasks:
        if outcome is None or outcome in task.outcomes:
            task_names.update(dict.fromkeys(task.tickets, task.name))
    tickets = list_tickets(context.store, everything=everything or outcome is not None)
    if outcome:
        tickets = [ticket for ticket in tickets if ticket.id in task_names]
    context.show(tickets, partial(_describe_tickets, task_names=task_names, outcome=outcome), under="tickets")


def _describe_tickets(tickets: list[TicketView], task_names: dict[str, str], outcome: str | None) -> None:
    rows = []
    for ticket in tickets:
        name = one_line(task_names.get(ticket.id, ticket.task), 50)
        lessons = short_ids(ticket.lessons, " ")
        if ticket.withheld:
            lessons += " (holdout)"
        if ticket.abstained:
            lessons += f" Abstained: {ticket.abstained}"
        rows.append((short(ticket.id), ticket.status, ticket.opened[:10], short(ticket.base), name, lessons))
    if rows:
        table(("ticket", "status", "opened", "base", "task", "lessons"), rows)
    elif outcome:
        say(f"No task has the outcome {outcome}.")
    else:
        say("No ticket is pending.")


@command("show", task_group)
@click.argument("identifier", metavar="ID")
def _show(context: Context, identifier: str) -> None:
    """Show one task, by its ticket or settlement: its cases, its lessons and its cost."""
    from darwin_memo.web import task_views

    with context.store.transaction() as tx:
        task = task_views.find(task_views.tasks(tx, context.store), identifier)
    context.show(task, _describe_task)


def _describe_task(task: "Task") -> None:
    commits = f"from {short(task.base)}"
    if task.head:
        commits += f" to {short(task.head)}"
    say(f"{short(task.id)}  {task.name} ({task.status}, {day(task.at)}), {commits}.")
    say(task.summary, f"Tokens served: {tokens_in_words(task.cost)}. Evaluation: {seconds_in_words(task.cost)}.")
    repaired = task.cases.get("repaired", Cases())
    for title, cases in task.cases.items():
        if title == "broke":
            still_broken = [case for case in cases.ids if case not in repaired.ids]
            _say_cases(title, still_broken, cases.count - repaired.count)
        else:
            _say_cases(title, cases.ids, cases.count)
    rows = []
    for stake in task.lessons:
        standing = join_present(" at ", stake.standing, stake.where)
        text = one_line(stake.lesson.text, 100)
        rows.append((short(stake.lesson.id), standing, f"{stake.share:g}", f"{stake.change:+.2f}", text))
    if rows:
        say("")
        table(("id", "standing", "share", "change", "lesson"), rows)
    for stake in task.lessons:
        if stake.outside:
            say(f"{short(stake.lesson.id)} is not blamed for what broke outside its paths.")


def _say_cases(title: str, listed: Sequence[str], total: int) -> None:
    for case in listed:
        say(f"  {title:<10}  {case}")
    if more := total - len(listed):
        say(f"  {title:<10}  ...and {more:,} more")


@command("abandon", task_group)
@click.argument("identifier", metavar="[TICKET]", required=False)
@ticket_option
@task_option
def _abandon(context: Context, identifier: str | None, ticket: str | None, name: str | None) -> None:
    """Close a ticket without settling it. No energy moves."""
    closed = amend.abandon(context.store, Caller(name), ticket or identifier)
    context.report(closed, f"Abandoned ticket {short(closed.id)} ({closed.task}).")


@command("evaluate", task_group)
@click.option("--ticket", metavar="ID", help="One ticket, instead of all of this work's.")
@click.option("--head", metavar="REV", default="HEAD", show_default=True, help="The commit that holds the work.")
@click.option("--output", type=PATH, metavar="DIR", help="Put the report, results and logs here.")
@click.option("--no-settle", is_flag=True, help="Report only. Regressions still count when the task settles.")
@rejected_option
@waive_option
@click.option("--python", metavar="PATH", help="The project's interpreter.")
@click.option("--setup", metavar="COMMAND", help="Run in each checkout first, in a fresh virtual environment.")
@click.option("--timeout", type=click.FloatRange(0, 604_800, min_open=True), metavar="SECONDS", help="For each run.")
def _evaluate(
    context: Context,
    ticket: str | None,
    head: str,
    output: Path | None,
    no_settle: bool,
    rejected: bool,
    waive: bool,
    python: str | None,
    setup: str | None,
    timeout: float | None,
) -> None:
    """Run the fixed evaluation on base and head, and settle the task."""
    if timeout is not None and math.isnan(timeout):
        raise click.BadParameter("it must be a number", param_hint="--timeout")
    if python and "/" in python:
        python = os.path.abspath(python)
    terms = Terms(accepted=not rejected, waive=waive, write=not no_settle)
    overrides = Overrides(python=python, setup=setup, timeout=timeout)
    judgement = evaluate(context.store, ticket=ticket, head=head, output=output, terms=terms, overrides=overrides)
    rerun = ["task", "evaluate", "--ticket", short(judgement.tickets[0])]
    if no_settle:
        rerun = ["settle", os.path.relpath(judgement.report or ".")]
        if rejected:
            rerun.append("--rejected")
    _show_judgement(context, judgement, rerun)


@command("settle", task_group)
@click.argument("reports", type=PATH, nargs=-1, required=True)
@rejected_option
@waive_option
def _settle(context: Context, reports: tuple[Path, ...], rejected: bool, waive: bool) -> None:
    """Settle one task from its reports: files, folders or artifacts."""
    judgement = settle_files(context.store, reports, Terms(accepted=not rejected, waive=waive))
    paths = [str(report) for report in reports]
    _show_judgement(context, judgement, ["settle", *paths])


@command("settle-ci", task_group)
@click.option("--ticket", metavar="ID", required=True)
@click.option("--base-xml", type=PATH, metavar="FILE", required=True, multiple=True, help="The base's tests on base.")
@click.option("--head-xml", type=PATH, metavar="FILE", required=True, multiple=True, help="The base's tests on head.")
@click.option("--head", metavar="REV", default="HEAD", show_default=True, help="The commit that holds the work.")
@click.option("--run", metavar="URL", help="The CI run that made the reports.")
@click.option("--no-settle", is_flag=True, help="Report only.")
@rejected_option
def _settle_ci(
    context: Context,
    ticket: str,
    base_xml: tuple[Path, ...],
    head_xml: tuple[Path, ...],
    head: str,
    run: str | None,
    no_settle: bool,
    rejected: bool,
) -> None:
    """Settle a ticket from JUnit XML that your own CI made."""
    terms = Terms(by="ci", accepted=not rejected, write=not no_settle)
    _show_judgement(context, settle_ci(context.store, ticket, base_xml, head_xml, terms, head=head, run=run))


def _show_judgement(context: Context, judgement: Judgement, rerun: Sequence[str] = ()) -> None:
    """Print a judgement, and exit if it abstained. `rerun` is the command that waives this task when given --waive."""
    waive_command = None
    if rerun:
        words = ["darwin-memo", *rerun]
        if context.place is not None:
            words += ["--store", str(context.place)]
        waive_command = shlex.join([*words, "--waive"])
    context.show(judgement, partial(_describe_judgement, waive_command=waive_command))
    if judgement.result == "abstained":
        sys.exit(ABSTAINED)


def _describe_judgement(judgement: Judgement, waive_command: str | None) -> None:
    task = f"task {judgement.task} ({short(judgement.base)} to {short(judgement.head)})"
    if judgement.result == "abstained":
        outcome = "Its settlement stands" if judgement.amends else "The ticket stays pending"
        say(f"Abstained on {task}. {judgement.reason}", f"{outcome}, and no energy moved.")
    else:
        say(f"{judgement.result.capitalize()} {task}. {judgement.reason}")
    for title, cases in _cases_by_title(judgement).items():
        _say_cases(title, cases[:_MAX_CASES], len(cases))
    if judgement.lessons and judgement.result != "abstained":
        _describe_energy_changes(judgement)
    if judgement.waivable and waive_command:
        broken = count(len(judgement.waivable), "broken case")
        say("", f"Head's own tests pass or drop {broken}. If that was meant, take the blame off with:")
        say(f"  {waive_command}")
    if judgement.report:
        say("", f"Report and logs: {os.path.relpath(os.path.dirname(judgement.report))}")


def _cases_by_title(judgement: Judgement) -> dict[str, Sequence[str]]:
    failing = failing_on_head(judgement.left_out)
    return {
        "fixed": judgement.fixed,
        "broke": sorted(set(judgement.broke).difference(judgement.repaired)),
        "repaired": judgement.repaired,
        "waived": judgement.waived,
        "flaky": judgement.flaky,
        "reproduced": judgement.reproduced,
        "fails": [f"{case}: {reason}" for case, reason in failing.items()],
        "left out": [f"{case}: {reason}" for case, reason in judgement.left_out.items() if case not in failing],
    }


def _describe_energy_changes(judgement: Judgement) -> None:
    say("")
    if judgement.result != "settled":
        say("If it were settled now:")
    rows = []
    for lesson in judgement.lessons:
        standing = join_present(" at ", lesson.standing, lesson.where)
        numbers = (f"{lesson.share:g}", f"{lesson.change:+.2f}", f"{lesson.energy:.2f}")
        rows.append((short(lesson.id), standing, *numbers, one_line(lesson.text, 100)))
    table(("id", "standing", "share", "change", "energy", "lesson"), rows)
