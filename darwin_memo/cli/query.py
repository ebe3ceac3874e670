"""query, search and index."""

from collections.abc import Sequence
from typing import get_args

import click

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.tables import lesson_table
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import KINDS, short
from darwin_memo.ledger.state import Status
from darwin_memo.lessons import search as searching
from darwin_memo.lessons.search import left_out
from darwin_memo.search import embed
from darwin_memo.tasks import query as querying
from darwin_memo.tasks.tickets import Caller

path_option = click.option("--path", "paths", metavar="FILE", multiple=True, help="A file involved. Repeatable.")
explain_option = click.option(
    "--explain", is_flag=True, help="Say why each lesson ranked where it did, and is served or not."
)


@command("query")
@click.argument("text")
@path_option
@click.option("--task", metavar="NAME", help="Queries with one name share a ticket.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="The most lessons to serve.")
@explain_option
def query(
    context: Context, text: str, paths: tuple[str, ...], task: str | None, limit: int | None, explain: bool
) -> None:
    """Get the lessons for a task, and open or join its ticket."""

    def describe(answer: querying.Answer) -> None:
        say(answer.text())
        if explain and answer.lessons:
            say("")
            _explain(answer.lessons)
        if answer.passed_over:
            say("", "The nearest that are not served:")
            _explain(answer.passed_over)
        if answer.ticket:
            say("", f"Ticket {short(answer.ticket)}. {answer.notice}")
        elif answer.notice:
            say("", answer.notice)

    context.show(querying.query(context.store, text, Caller(task), paths=paths, limit=limit, explain=explain), describe)


@command("search")
@click.argument("text")
@path_option
@click.option("--limit", type=click.IntRange(min=1), metavar="N", default=10, show_default=True)
@click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, help="Repeatable.")
@click.option("--status", "statuses", type=click.Choice([*get_args(Status), "all"]), multiple=True, default=["active"])
@click.option("--since", metavar="DATE", help="Added on this day or later.")
@click.option("--until", metavar="DATE", help="Added on this day or earlier.")
@click.option("--as-of", metavar="DATE", help="Search the store as it was at the end of this day.")
@explain_option
def search(
    context: Context,
    text: str,
    paths: tuple[str, ...],
    limit: int,
    kinds: tuple[str, ...],
    statuses: tuple[str, ...],
    since: str | None,
    until: str | None,
    as_of: str | None,
    explain: bool,
) -> None:
    """Search lessons, weak matches included. Records nothing."""
    filters = searching.Filters(kinds=kinds, statuses=statuses, since=since, until=until)
    found = searching.search(context.store, text, limit=limit, paths=paths, filters=filters, as_of=as_of)
    removed = left_out(context.store, text, limit=limit, paths=paths, filters=filters, as_of=as_of)

    def describe(_: object) -> None:
        if explain and found:
            _explain(found)
        else:
            lesson_table(found, "No lesson matches.")
        say(f"Left out {count(removed, 'removed lesson')}. To see them, add: --status removed" if removed else None)

    context.show({"lessons": found, "left_out": removed}, describe)


def _explain(lessons: Sequence[searching.Found]) -> None:
    for lesson in lessons:
        why = lesson.explanation
        parts = [f"words {why.words:.2f} ({', '.join(why.matched) or 'none shared'})"]
        parts += [] if why.meaning is None else [f"meaning {why.meaning:.2f}"]
        say(
            f"{short(lesson.id)}  {one_line(lesson.text, 90)}",
            f"          Relevance {why.relevance:.2f}: {'; '.join(filter(None, (*parts, why.scope)))}.",
            f"          Nearest to: {one_line(why.passage, 80)}",
        )
        if isinstance(lesson, querying.Judged):
            say(f"          {lesson.verdict}")


@command("index")
def index(context: Context) -> None:
    """Download the model and embed every lesson now, instead of in the background."""
    context.show(
        embed.build_index(context.store),
        lambda done: say(f"Indexed {count(done.lessons, 'lesson')}, of which {done.embedded:,} needed a new vector."),
    )
