"""query and search."""

import click

from darwin_memo.actions import query as querying
from darwin_memo.actions.tickets import Caller
from darwin_memo.cli.door import Door, command, say
from darwin_memo.cli.tables import lesson_table
from darwin_memo.ledger.records import short


@command("query")
@click.argument("text")
@click.option("--path", "paths", metavar="FILE", multiple=True, help="A file that the task touches. Repeatable.")
@click.option("--task", metavar="NAME", help="Queries with one name share a ticket.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="The most lessons to serve.")
def query(door: Door, text: str, paths: tuple[str, ...], task: str | None, limit: int | None) -> None:
    """Get the lessons for a task, and open or join its ticket."""
    door.show(querying.query(door.store, text, Caller(task), paths=paths, limit=limit), _describe)


def _describe(answer: querying.Answer) -> None:
    if not answer.ticket:
        say("No lesson applies. No ticket was opened.")
        return
    for rank, lesson in enumerate(answer.lessons, start=1):
        say(f"{rank}. [{short(lesson.id)}] {lesson.text}", lesson.when and f"   When: {lesson.when}")
    say("", f"Ticket {short(answer.ticket)}. {answer.notice}", "Say what you used with: darwin-memo task applied ID...")


@command("search")
@click.argument("text")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", default=10, show_default=True)
def search(door: Door, text: str, limit: int) -> None:
    """Rank the lessons for some words, without a ticket."""
    found = querying.search(door.store, text, limit=limit)
    door.show(found, lambda lessons: lesson_table(lessons, "No lesson matches."), under="lessons")
