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
_SHARED = (
    "Claude Code's memory is private, but a held or rejected lesson is a file that your team gets with your next\n"
    "commit. Before then, erase what should stay private with: darwin-memo forget ID"
)


@command("import")
@click.argument("files", type=PATH, nargs=-1)
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--external", is_flag=True, help="The files are from outside the team: hold every lesson for review.")
@click.option(
    "--claude-memory", is_flag=True, help="Read Claude Code's memory of this project, and hold it for review."
)
@click.option("--undo", is_flag=True, help="Remove what the last import added, or all that came from FILES.")
def import_(
    context: Context, files: tuple[Path, ...], dry_run: bool, external: bool, claude_memory: bool, undo: bool
) -> None:
    """Add the lessons in rule files, notes, JSON Lines or another store.

    Without FILES, it reads every rule file in the project: AGENTS.md, CLAUDE.md, Cursor's and Copilot's.
    From then on their lessons follow them: at each tick, or at once when you import again.
    """
    if undo and (external or claude_memory):
        raise click.UsageError(f"--undo does not go with {'--external' if external else '--claude-memory'}.")
    if undo:
        context.show(undo_import(context.store, files, dry_run=dry_run), _describe_undone)
    else:
        imported = import_files(context.store, files, dry_run=dry_run, external=external, claude_memory=claude_memory)
        context.show(imported, _describe)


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
        _held(result) if result.held else None,
        _SHARED if result.from_memory else None,
        _personal(result.personal) if result.personal else None,
        *(f"Not read: {each.file}, named in {each.named_in}: {each.reason}." for each in result.unread),
        *map(_unknown_key, result.unknown_keys[:_KEYS_LISTED]),
        f"Not read: {count(more, 'more key')}, which --json lists." if more > 0 else None,
        "Take the new ones back with: darwin-memo import --undo" if result.added and not result.dry_run else None,
    )


def _held(result: Imported) -> str:
    if result.dry_run:
        return f"{result.held:,} more would be held for review."
    return f"{result.held:,} more are held. See them with: darwin-memo review"


def _personal(names: list[str]) -> str:
    return f"Left out, since it is about you and not the project: {some(names)}. To share a file, import it by itself."


def _unknown_key(unknown: UnknownKey) -> str:
    hint = f" Did you mean `{unknown.near}`?" if unknown.near else ""
    return f"Not read: the key `{unknown.key}`, in {count(unknown.lessons, 'lesson')} of {unknown.file}.{hint}"


def _describe_undone(result: Undone) -> None:
    say(
        f"{'Would remove' if result.dry_run else 'Removed'} {count(len(result.removed), 'lesson')}, imported on "
        f"{day(result.imported)}{f' from {some(result.files)}' if result.files else ''}.",
        None if result.dry_run else "Importing them again brings them back, with their history.",
    )
