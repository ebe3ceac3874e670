"""add and import."""

from pathlib import Path

import click

from darwin_memo.actions import add as adding
from darwin_memo.cli.door import PATH, Door, command, say
from darwin_memo.intake.drafts import draft
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import KINDS, short


@command("add")
@click.argument("text")
@click.option("--when", metavar="TEXT", help="The situation that the lesson is for.")
@click.option("--kind", type=click.Choice(KINDS), help="Sets its upkeep. The default is fact.")
@click.option("--path", "paths", metavar="GLOB", multiple=True, help="Files that it is about. Repeatable.")
@click.option("--source", metavar="TEXT", help="Where it was learned.")
def add(door: Door, text: str, when: str | None, kind: str | None, paths: tuple[str, ...], source: str | None) -> None:
    """Add a lesson. A duplicate returns the existing one."""
    door.show(adding.add(door.store, draft(text, when=when, kind=kind, paths=paths, source=source)), _describe)


def _describe(lesson: adding.Added) -> None:
    name = short(lesson.id)
    if lesson.duplicate:
        say(f"Already stored as {name}, with energy {lesson.energy:.2f}: {lesson.text}")
    else:
        say(f"Added {name} ({lesson.kind}, energy {lesson.energy:.2f}).")
    if lesson.status == "held":
        say(lesson.reason, f"Let it be served with: darwin-memo approve {name}")


@command("import")
@click.argument("files", type=PATH, nargs=-1, required=True)
def import_(door: Door, files: tuple[Path, ...]) -> None:
    """Add the lessons in JSON Lines files: all of them, or none."""

    def describe(result: adding.Imported) -> None:
        say(f"Added {count(result.added, 'lesson')}; skipped {count(result.duplicates, 'duplicate')}.")
        if result.held:
            say(f"Held {result.held} more. See them with: darwin-memo review")

    door.show(adding.import_files(door.store, files), describe)
