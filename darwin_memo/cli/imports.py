"""import."""

from collections import Counter
from pathlib import Path

import click

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.ledger.reasons import count, day, some
from darwin_memo.lessons.importers.unknown_keys import UnknownKey
from darwin_memo.lessons.imports import Imported, import_files, undo_import
from darwin_memo.lessons.mirrors.sentences import sentences
from darwin_memo.lessons.mirrors.undo import Undone

_KEYS_LISTED = 10


@command("import")
@click.argument("files", type=PATH, nargs=-1)
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--external", is_flag=True, help="The files are from outside the team: hold every lesson for review.")
@click.option("--undo", is_flag=True, help="Remove what the last import added, or all that came from FILES.")
def import_(context: Context, files: tuple[Path, ...], dry_run: bool, external: bool, undo: bool) -> None:
    """Add the lessons in rule files, notes, JSON Lines or another store.

    Without FILES, it reads every rule file in the project: AGENTS.md, CLAUDE.md, Cursor's and Copilot's.
    From then on their lessons follow them: at each tick, or at once when you import again.
    """
    if undo and external:
        raise click.UsageError("--undo does not go with --external.")
    if undo:
        context.show(undo_import(context.store, files, dry_run=dry_run), _describe_undone)
    else:
        context.show(import_files(context.store, files, dry_run=dry_run, external=external), _describe)


def _describe(result: Imported) -> None:
    for lesson in result.preview:
        details = "; ".join(filter(None, (lesson.source, lesson.when, ", ".join(lesson.paths))))
        say(f"+ {one_line(lesson.text, 110)}", f"    {one_line(details, 108)}" if details else None)
    followed = ", ".join(f"{number:,} {what}" for what, number in Counter(s.what for s in result.followed).items())
    more = len(result.unknown_keys) - _KEYS_LISTED
    say(
        f"{'Would add' if result.dry_run else 'Added'} {count(result.added, 'lesson')} from "
        f"{count(len(result.files), 'file')}; skipped {count(result.duplicates, 'duplicate')}.",
        f"Of the lessons imported before, {followed}:" if followed else None,
        *(f"  {line}" for line in sentences(result.followed)),
        f"{result.removed:,} more come as removed. See them with: darwin-memo list --all" if result.removed else None,
        f"{result.held:,} more are held. See them with: darwin-memo review" if result.held else None,
        *(f"Not read: {each.file}, named in {each.named_in}: {each.reason}." for each in result.unread),
        *map(_unknown_key, result.unknown_keys[:_KEYS_LISTED]),
        f"Not read: {count(more, 'more key')}, which --json lists." if more > 0 else None,
        "Take the new ones back with: darwin-memo import --undo" if result.added and not result.dry_run else None,
    )


def _unknown_key(unknown: UnknownKey) -> str:
    hint = f" Did you mean `{unknown.near}`?" if unknown.near else ""
    return f"Not read: the key `{unknown.key}`, in {count(unknown.lessons, 'lesson')} of {unknown.file}.{hint}"


def _describe_undone(result: Undone) -> None:
    say(
        f"{'Would remove' if result.dry_run else 'Removed'} {count(len(result.removed), 'lesson')}, imported on "
        f"{day(result.imported)}{f' from {some(result.files)}' if result.files else ''}.",
        None if result.dry_run else "Importing them again brings them back, with their history.",
    )
