"""task ... and settle."""

import math
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import ABSTAINED, PATH, Context, command, say
from darwin_memo.cli.measure import seconds_in_words, tokens_in_words
from darwin_memo.cli.tables import table
from darwin_memo.evaluation.comparison import failing_on_head
from darwin_memo.ledger.reasons import count, day
from darwin_memo.ledger.records import Cases, short
from darwin_memo.lessons.views import TicketView
from darwin_memo.tasks import amend, tickets
from darwin_memo.tasks import evaluate as evaluating
from darwin_memo.tasks.by_hand import settle_files
from darwin_memo.tasks.evaluate import settle_ci
from darwin_memo.tasks.settle import Judgement, Terms
from darwin_memo.tasks.tickets import Caller
from darwin_memo.web import task_views
from darwin_memo.web.task_views import Task

# JOINED task_view:
# One task, for people.


def describe_task(task: Task) -> None:
    span = f"from {short(task.base)}{f' to {short(task.head)}' if task.head else ''}"
    say(f"{short(task.id)}  {task.name} ({task.status}, {day(task.at)}), {span}.")
    say(task.summary, f"Tokens served: {tokens_in_words(task.cost)}. Evaluation: {seconds_in_words(task.cost)}.")
    repaired = task.cases.get("repaired", Cases())
    for sort, cases in task.cases.items():
        if sort == "broke":
            cases = Cases(cases.count - repaired.count, tuple(case for case in cases.ids if case not in repaired.ids))
        say(*(f"  {sort:<10}  {case}" for case in cases.ids))
        say(f"  {sort:<10}  ...and {more:,} more" if (more := cases.count - len(cases.ids)) else None)
    rows = [
        (
            short(each.lesson.id),
            " at ".join(filter(None, (each.standing, each.where))),
            *(f"{each.share:g}", f"{each.change:+.2f}", one_line(each.lesson.text, 100)),
        )
        for each in task.lessons
    ]
    if rows:
        say("")
        table(("id", "standing", "share", "change", "lesson"), rows)
    for stake in task.lessons:
        if stake.outside:
            say(f"{short(stake.lesson.id)} is not blamed for what broke outside its paths.")


# JOINED tasks:
# task ... and settle.

_SHOWN_CASES = 10
ticket_option = click.option("--ticket", metavar="ID", help="The ticket, if not the current one.")
task_option = click.option("--task", "name", metavar="NAME", help="The name that the query was given.")
rejected_option = click.option("--rejected", is_flag=True, help="The work was not accepted: blame only, no credit.")
waive_option = click.option(
    "--waive", is_flag=True, help="Accept broken cases that head's own tests pass or drop, also after settling."
)


@click.group()
def task() -> None:
    """Work with tickets: bind, applied, list, show, abandon, evaluate."""


@command("bind", task)
@click.option("--base", metavar="REV", help="The commit to measure against.")
@click.option("--path", "paths", metavar="PATH", multiple=True, help="Where the evaluation's files are. Repeatable.")
@click.option("--tests", metavar="REV", help="A commit that holds acceptance tests.")
@ticket_option
@task_option
def _bind(
    context: Context, base: str | None, paths: tuple[str, ...], tests: str | None, ticket: str | None, name: str | None
) -> None:
    """Name another base or evaluation for a ticket. Opens one if none is pending."""

    def describe(bound: TicketView) -> None:
        where = f"{', '.join(bound.paths) or 'no tests'} from {short(bound.tests or bound.base)}"
        say(f"Ticket {short(bound.id)} is bound to {short(bound.base)}, and will be evaluated with {where}.")

    context.show(amend.bind(context.store, Caller(name), ticket=ticket, base=base, paths=paths, tests=tests), describe)


@command("applied", task)
@click.argument("lessons", metavar="ID...", nargs=-1)
@click.option("--none", is_flag=True, help="None of the served lessons was applied.")
@click.option("--only", is_flag=True, help="Replace what was said before, instead of adding to it.")
@click.option("--ignored", metavar="ID", multiple=True, help="It bore on the task, and was not followed. Repeatable.")
@click.option("--unrelated", metavar="ID", multiple=True, help="It had nothing to do with the task. Repeatable.")
@ticket_option
@task_option
def _applied(context: Context, lessons: tuple[str, ...], none: bool, only: bool, name: str | None, **said: Any) -> None:
    """Say which served lessons were applied. Only those share in the outcome."""
    if (lessons and none) or not (lessons or none or said["ignored"] or said["unrelated"]):
        raise click.UsageError("Give the lessons' ids, or else --none.")

    def describe(result: amend.Acknowledged) -> None:
        applied = ", ".join(map(short, result.applied or ())) or "no lesson"
        say(f"Ticket {short(result.ticket)} applied {applied}." if result.ticket else "No ticket is pending.")

    applied = lessons if lessons or none else None
    context.show(
        amend.feedback(context.store, Caller(name), "operator", applied=applied, only=only or none, **said), describe
    )


@command("list", task)
@click.option("--all", "everything", is_flag=True, help="Settled, abandoned and expired tickets too.")
@click.option(
    "--outcome",
    type=click.Choice(("caught", "overruled", "broke", "fixed")),
    help="Only the tickets of tasks with this outcome, pending or not.",
)
def _list(context: Context, everything: bool, outcome: str | None) -> None:
    """List the pending tickets."""

    with context.store.transaction() as tx:
        found = [task for task in task_views.tasks(tx, context.store) if outcome in (None, *task.outcomes)]
    names = {ticket: task.name for task in found for ticket in task.tickets}
    nothing = f"No task has the outcome {outcome}." if outcome else "No ticket is pending."

    def describe(listed: list[TicketView]) -> None:
        rows = [
            (
                *(
                    short(each.id),
                    each.status,
                    each.opened[:10],
                    short(each.base),
                    one_line(names.get(each.id, each.task), 50),
                ),
                " ".join([*map(short, each.lessons), *["(holdout)"] * bool(each.withheld)])
                + (f" Abstained: {each.abstained}" if each.abstained else ""),
            )
            for each in listed
        ]
        table(("ticket", "status", "opened", "base", "task", "lessons"), rows) if rows else say(nothing)

    listed = tickets.list_tickets(context.store, everything=everything or outcome is not None)
    context.show([ticket for ticket in listed if not outcome or ticket.id in names], describe, under="tickets")


@command("show", task)
@click.argument("given", metavar="ID")
def _show(context: Context, given: str) -> None:
    """Show one task, by its ticket or settlement: its cases, its lessons and its cost."""
    from darwin_memo.web import task_views

    with context.store.transaction() as tx:
        found = task_views.find(task_views.tasks(tx, context.store), given)
    context.show(found, describe_task)


@command("abandon", task)
@click.argument("given", metavar="[TICKET]", required=False)
@ticket_option
@task_option
def _abandon(context: Context, given: str | None, ticket: str | None, name: str | None) -> None:
    """Close a ticket without settling it. No energy moves."""
    closed = amend.abandon(context.store, Caller(name), ticket or given)
    context.show(closed, lambda each: say(f"Abandoned ticket {short(each.id)} ({each.task})."))


@command("evaluate", task)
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
    interpreter = os.path.abspath(python) if python and "/" in python else python
    judgement = evaluating.evaluate(
        context.store,
        ticket=ticket,
        head=head,
        output=output,
        terms=Terms(accepted=not rejected, waive=waive, write=not no_settle),
        overrides=evaluating.Overrides(python=interpreter, setup=setup, timeout=timeout),
    )
    again = ["task", "evaluate", "--ticket", short(judgement.tickets[0])]
    if no_settle:
        again = ["settle", os.path.relpath(judgement.report or "."), *["--rejected"] * rejected]
    show_judgement(context, judgement, again)


@command("settle", task)
@click.argument("reports", type=PATH, nargs=-1, required=True)
@rejected_option
@waive_option
def settle(context: Context, reports: tuple[Path, ...], rejected: bool, waive: bool) -> None:
    """Settle one task from its reports: files, folders or artifacts."""
    judgement = settle_files(context.store, reports, Terms(accepted=not rejected, waive=waive))
    show_judgement(context, judgement, ["settle", *map(str, reports)])


@command("settle-ci", task)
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
    show_judgement(context, settle_ci(context.store, ticket, base_xml, head_xml, terms, head=head, run=run))


def show_judgement(context: Context, judgement: Judgement, again: Sequence[str] = ()) -> None:
    """`again` is the command that waives this task when it is given --waive."""
    store = () if context.place is None else ("--store", str(context.place))
    waiver = shlex.join(["darwin-memo", *again, *store, "--waive"]) if again else None
    context.show(judgement, lambda each: _describe(each, waiver))
    if judgement.result == "abstained":
        sys.exit(ABSTAINED)


def _describe(judgement: Judgement, waiver: str | None) -> None:
    span = f"task {judgement.task} ({short(judgement.base)} to {short(judgement.head)})"
    if judgement.result == "abstained":
        stands = "Its settlement stands" if judgement.amends else "The ticket stays pending"
        say(f"Abstained on {span}. {judgement.reason}", f"{stands}, and no energy moved.")
    else:
        say(f"{judgement.result.capitalize()} {span}. {judgement.reason}")
    failing = failing_on_head(judgement.left_out)
    red = [f"{case}: {why}" for case, why in failing.items()]
    left_out = [f"{case}: {why}" for case, why in judgement.left_out.items() if case not in failing]
    listed = {
        sort: getattr(judgement, sort) for sort in ("fixed", "broke", "repaired", "waived", "flaky", "reproduced")
    }
    listed["broke"] = sorted(set(judgement.broke).difference(judgement.repaired))
    for title, cases in (*listed.items(), ("fails", red), ("left out", left_out)):
        say(*(f"  {title:<10}  {case}" for case in cases[:_SHOWN_CASES]))
        if cases[_SHOWN_CASES:]:
            say(f"  {title:<10}  ...and {len(cases) - _SHOWN_CASES:,} more")
    if judgement.lessons and judgement.result != "abstained":
        say("" if judgement.result == "settled" else "\nIf it were settled now:")
        rows = (
            (
                short(each.id),
                " at ".join(filter(None, (each.standing, each.where))),
                *(f"{each.share:g}", f"{each.change:+.2f}", f"{each.energy:.2f}", one_line(each.text, 100)),
            )
            for each in judgement.lessons
        )
        table(("id", "standing", "share", "change", "energy", "lesson"), rows)
    if judgement.waivable and waiver:
        broken = count(len(judgement.waivable), "broken case")
        say(f"\nHead's own tests pass or drop {broken}. If that was meant, take the blame off with:", f"  {waiver}")
    if judgement.report:
        say(f"\nReport and logs: {os.path.relpath(os.path.dirname(judgement.report))}")
