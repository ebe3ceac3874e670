"""The commands that look for lessons: query, search and index."""

from collections.abc import Sequence
from functools import partial
from typing import get_args

import click

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.tables import join_present, lesson_table
from darwin_memo.ledger.records import KINDS, short
from darwin_memo.ledger.state import Status
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.search import Filters, Found, count_removed_matches, search
from darwin_memo.search.embed import build_index
from darwin_memo.tasks.query import Answer, JudgedLesson, query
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
def query_command(
    context: Context, text: str, paths: tuple[str, ...], task: str | None, limit: int | None, explain: bool
) -> None:
    """Get the lessons for a task, and open or join its ticket."""
    answer = query(context.store, text, Caller(task), paths=paths, limit=limit, explain=explain)
    context.show(answer, partial(_describe_answer, explain=explain))


def _describe_answer(answer: Answer, explain: bool) -> None:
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
def search_command(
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
    filters = Filters(kinds=kinds, statuses=statuses, since=since, until=until)
    lessons = search(context.store, text, limit=limit, paths=paths, filters=filters, as_of=as_of)
    removed = count_removed_matches(context.store, text, limit=limit, paths=paths, filters=filters, as_of=as_of)
    context.show({"lessons": lessons, "left_out": removed}, lambda _: _describe_matches(lessons, removed, explain))


def _describe_matches(lessons: Sequence[Found], removed: int, explain: bool) -> None:
    if explain and lessons:
        _explain(lessons)
    else:
        lesson_table(lessons, "No lesson matches.")
    if removed:
        say(f"Left out {count(removed, 'removed lesson')}. To see them, add: --status removed")


def _explain(lessons: Sequence[Found]) -> None:
    for lesson in lessons:
        explanation = lesson.explanation
        scores = f"words {explanation.words:.2f} ({', '.join(explanation.matched) or 'none shared'})"
        if explanation.meaning is not None:
            scores += f"; meaning {explanation.meaning:.2f}"
        say(f"{short(lesson.id)}  {one_line(lesson.text, 90)}")
        say(f"          Relevance {explanation.relevance:.2f}: {join_present('; ', scores, explanation.scope)}.")
        say(f"          Nearest to: {one_line(explanation.passage, 80)}")
        if isinstance(lesson, JudgedLesson):
            say(f"          {lesson.verdict}")


@command("index")
def index(context: Context) -> None:
    """Download the model and embed every lesson now, instead of in the background."""
    result = build_index(context.store)
    lessons = count(result.lessons, "lesson")
    context.report(result, f"Indexed {lessons}, of which {result.embedded:,} needed a new vector.")
