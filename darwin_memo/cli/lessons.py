"""add and import."""

from pathlib import Path
from typing import Any

import click

from darwin_memo.base.secrets import MASK
from darwin_memo.base.text import one_line
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.cli.cue_options import cue_options
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import KINDS, ORIGINS, short
from darwin_memo.lessons import add as adding
from darwin_memo.lessons.draft import draft
from darwin_memo.tasks.repaired import add_lesson


@command("add")
@click.argument("text")
@click.option("--when", metavar="TEXT", help="The situation that the lesson is for.")
@click.option("--kind", type=click.Choice(KINDS), help="Sets its upkeep. The default is fact.")
@click.option("--path", "paths", metavar="GLOB", multiple=True, help="Files that it is about. Repeatable.")
@click.option("--source", metavar="TEXT", help="Where it was learned.")
@click.option("--origin", type=click.Choice(ORIGINS), default="user", help="Who wrote it. External text is held.")
@click.option("--replaces", metavar="ID", help="The lesson that this one corrects.")
@cue_options()
def add(context: Context, text: str, replaces: str | None, **fields: Any) -> None:
    """Add a lesson. A duplicate returns the existing one."""
    context.show(add_lesson(context.store, draft(text, **fields), replaces), _describe)


def _describe(lesson: adding.Added) -> None:
    name = short(lesson.id)
    if lesson.duplicate:
        say(f"Already stored as {name}, with energy {lesson.energy:.2f}: {lesson.text}")
    elif lesson.replaces:
        say(f"Added {name} ({lesson.kind}, energy {lesson.energy:.2f}), a new version of {short(lesson.replaces)}.")
    else:
        say(f"Added {name} ({lesson.kind}, energy {lesson.energy:.2f}).")
    if MASK in f"{lesson.text}{lesson.when}{lesson.source}" and not lesson.duplicate:
        say(f"It is stored with secrets masked: {one_line(lesson.text, 200)}")
    if lesson.status == "held":
        say(lesson.reason, f"Let it be served with: darwin-memo approve {name}")


@command("import")
@click.argument("files", type=PATH, nargs=-1)
@click.option("--dry-run", is_flag=True, help="Show the lessons that would be added.")
@click.option("--external", is_flag=True, help="The files are from outside the team: hold every lesson for review.")
def import_(context: Context, files: tuple[Path, ...], dry_run: bool, external: bool) -> None:
    """Add the lessons in rule files, notes, JSON Lines or another store.

    Without FILES, it reads every rule file in the project: AGENTS.md, CLAUDE.md, Cursor's and Copilot's.
    """
    from darwin_memo.lessons.imports import Imported, import_files

    def describe(result: Imported) -> None:
        for lesson in result.preview:
            details = "; ".join(filter(None, (lesson.source, lesson.when, ", ".join(lesson.paths))))
            say(f"+ {one_line(lesson.text, 110)}", f"    {one_line(details, 108)}" if details else None)
        say(
            f"{'Would add' if dry_run else 'Added'} {count(result.added, 'lesson')} from "
            f"{count(len(result.files), 'file')}; skipped {count(result.duplicates, 'duplicate')}.",
            f"{result.removed:,} more come as removed. See them with: darwin-memo list --all"
            if result.removed
            else None,
            f"{result.held:,} more are held. See them with: darwin-memo review" if result.held else None,
            *(f"Not read: {each.file}, named in {each.named_in}: {each.reason}." for each in result.unread),
        )

    context.show(import_files(context.store, files, dry_run=dry_run, external=external), describe)
