"""add."""

from typing import Any

import click

from darwin_memo.base.secrets import MASK
from darwin_memo.base.text import one_line
from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.cue_options import cue_options
from darwin_memo.ledger.records import KINDS, ORIGINS, short
from darwin_memo.lessons.add import not_applied_notice
from darwin_memo.lessons.draft import draft
from darwin_memo.tasks.saving import Compared, add_lesson

_EDIT_OPTIONS = {"kind": "--kind KIND", "when": "--when TEXT", "paths": "--path GLOB"}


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


def _describe(lesson: Compared) -> None:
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
    elif lesson.not_applied:
        say(not_applied_notice(lesson, lesson.not_applied))
    if options := [_EDIT_OPTIONS[field] for field in lesson.not_applied if field in _EDIT_OPTIONS]:
        say(f"Change it with: darwin-memo edit {name} {' '.join(options)}")
    say(*lesson.warnings)
    for other in lesson.look_alikes:
        verb = "seems to contradict" if other.relation == "contradiction" else "looks like"
        say(f"It {verb} {short(other.id)}: {one_line(other.text, 200)}")
    if lesson.look_alikes and lesson.status == "active":
        closest = short(lesson.look_alikes[0].id)
        say(f"Decide with: darwin-memo resolve {closest} {name} --keep {name} (or {closest}, or both)")
