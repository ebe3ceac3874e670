"""import."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import click
from msgspec.structs import replace

from darwin_memo import audit as auditing
from darwin_memo.audit import Audit, Audited
from darwin_memo.base.text import one_line
from darwin_memo.checks.recent import COMMITS
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.ledger.reasons import count, day, some
from darwin_memo.ledger.records import short
from darwin_memo.rules.follow import lead_ins, sentences, without_lead_in
from darwin_memo.rules.formats import UnknownKey
from darwin_memo.rules.importing import Imported, Undone, import_files, undo_import
from darwin_memo.store.worktrees import refuse_left_out

# JOINED imports:
# import.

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


# JOINED audit:
# audit.

_LISTED, _WIDTH = 10, 116
_RELATIONS = {"contradiction": "Seem to contradict", "duplicate": "Say the same", "alike": "Look alike"}


@command("audit")
@click.option(
    "--commits",
    type=click.IntRange(1, auditing.COMMITS_LIMIT),
    default=COMMITS,
    metavar="N",
    help=f"How many past commits to try the cues on. The default is {COMMITS}.",
)
@click.option("--all", "everything", is_flag=True, help=f"List every rule, not only the first {_LISTED} of a kind.")
def audit(context: Context, commits: int, everything: bool) -> None:
    """Say what the rule files cost, and which rules are stale, repeated or unused.

    It writes nothing, and works before `init`. The store's other lessons are audited along with the rules.
    """
    if context.place and (context.place / "config.yaml").exists():
        store = context.store
    else:
        store = auditing.store_or_project(context.place or Path.cwd(), context.notice, context.progress)
    refuse_left_out(store.project, [store.root / "config.yaml"])
    store = store.offline("Files outside the checkout were not read, so a name may seem rarer than it is.")
    limit = None if everything else _LISTED
    context.show(auditing.audit(store, commits), lambda result: say(*_lines(result, limit)))


def _lines(result: Audit, limit: int | None) -> Iterator[str]:
    if not _has_rule_files(result) and not result.lessons:
        yield "There is nothing to audit: no rule file, such as AGENTS.md or .cursorrules, and no lesson."
        return
    result = replace(result, lessons=list(_in_own_words(result.lessons)))
    rules = [each for each in result.lessons if each.file]
    others = len(result.lessons) - len(rules)
    files = len({*(each.file for each in result.files), *(each.file for each in rules)})
    yield f"{count(len(rules), 'rule')} in {count(files, 'file')}" + (
        f", and {count(others, 'other lesson')}." if others else "."
    )
    for section in (_cost, _stale, _pairs, _cues):
        yield from section(result, limit)
    if rules and not any(each.stored for each in rules):
        yield ""
        yield "Nothing was written. To have rules served when the work meets them: darwin-memo init, then import."


def _has_rule_files(result: Audit) -> bool:
    """Also those above the project's folder, which only the clients' costs name."""
    return bool(result.files or result.unread) or any(client.files for client in result.clients)


def _in_own_words(lessons: Sequence[Audited]) -> Iterator[Audited]:
    for _, group in groupby(lessons, lambda each: each.file):
        rules = list(group)
        shared = lead_ins([each.text for each in rules], [])
        yield from (replace(each, text=without_lead_in(each.text, shared)) for each in rules)


def _listed(items: Sequence[list[str]], limit: int | None) -> Iterator[str]:
    yield from (line for item in items[:limit] for line in item)
    if limit and items[limit:]:
        yield f"  ... and {len(items) - limit:,} more, which --all lists."


def _named(lesson: Audited, before: str = "  ") -> str:
    place = f"{lesson.file}:{lesson.line}" if lesson.file else None
    start = f"{before}{' '.join(filter(None, (short(lesson.id) * lesson.stored, place)))}  "
    return start + one_line(lesson.text, max(60, _WIDTH - len(start)))


def _cost(result: Audit, limit: int | None) -> Iterator[str]:
    if not _has_rule_files(result):
        return
    yield from ("", "Tokens in every conversation, at about four characters a token")
    by_files = sorted(result.clients, key=lambda each: (-each.tokens, each.files))
    for (tokens, files), alike in groupby(by_files, lambda each: (each.tokens, each.files)):
        titles = ", ".join(each.title for each in alike)
        yield f"  {tokens:>7,}  {titles}: {some(files) or 'none of these files, by default'}"
    for client in result.clients:
        if client.cut_at:
            yield f"{client.title} reads only the first {client.cut_at:,} bytes of its files, and drops the rest."
    always = {file for client in result.clients for file in client.files}
    if rest := [each for each in result.files if each.file not in always]:
        yield f"The other files hold {sum(each.tokens for each in rest):,} tokens. These clients load none at the start"
        yield from _listed([[f"  {each.tokens:>7,}  {each.file}"] for each in rest], limit)
    if unread := [f"{each.file} ({each.reason})" for each in result.unread if "look like" not in each.reason]:
        yield f"Not read: {', '.join(unread)}."


def _stale(result: Audit, limit: int | None) -> Iterator[str]:
    stale = [each for each in result.lessons if each.gone]
    doubt = " This clone is shallow, so what went earlier cannot be seen." * result.shallow
    yield ""
    yield f"Naming a file, identifier or command that git once had, and has no more: {len(stale) or 'none'}.{doubt}"
    yield from _listed([[_named(each), *map(_fate, each.gone)] for each in stale], limit)


def _fate(gone: auditing.Gone) -> str:
    fate = f"became {gone.now}" if gone.now else "went"
    return f"      {gone.name} {fate} in {short(gone.commit)}, on {gone.day}"


def _pairs(result: Audit, limit: int | None) -> Iterator[str]:
    lessons = {each.id: each for each in result.lessons}
    copied = [[_named(each), f"      again at {some(each.also)}"] for each in result.lessons if each.also]
    if not copied and not result.pairs:
        yield from ("", "No two rules were found to repeat or contradict each other.")
    if copied:
        yield from ("", f"Repeated word for word: {count(len(copied), 'rule')}", *_listed(copied, limit))
    for relation, title in _RELATIONS.items():
        if pairs := [each for each in result.pairs if each.relation == relation]:
            advice = ", for you to judge" * (relation != "duplicate")
            yield from ("", f"{title}{advice}: {count(len(pairs), 'pair')}")
            yield from _listed(
                [[_named(lessons[a.one], "  - "), _named(lessons[a.other], "    ")] for a in pairs], limit
            )


def _cues(result: Audit, limit: int | None) -> Iterator[str]:
    met = sorted((each for each in result.lessons if each.met), key=lambda each: -each.met)
    unmet = [each for each in result.lessons if each.cues and not each.met]
    quiet = [each for each in unmet if not {"on_command", "on_error", "needs_run"} & {*each.cues}]
    yield ""
    yield "A cue brings up a rule when an edit has its pattern, a rare name that it quotes, or a file that few rules"
    yield "are about. A rule from a folder's own rule file, or with globs, is brought up only by edits there."
    yield f"With a cue that fires on the last {count(result.commits, 'commit')}: {len(met) or 'none'}."
    yield from _listed([_fired(each) for each in met], limit)
    if quiet:
        yield f"With a cue that fires on none of them: {len(quiet):,}. That does not make a rule wrong or needless."
        yield from _listed([[_named(each)] for each in quiet], None) if limit is None else ()
    if unseen := len(unmet) - len(quiet):
        yield f"With a cue for commands or errors, which leave no trace in git: {unseen:,}."
    if bare := [each for each in result.lessons if not each.cues]:
        yield f"Without a cue: {len(bare):,}. A rule without a cue cannot be judged this way."
        yield from _listed([[_named(each)] for each in bare], None) if limit is None else ()
        yield "Once rules are imported, the MCP prompt give_cues has your agent write cues for those that can have one."


def _fired(lesson: Audited) -> list[str]:
    lines = [_named(lesson, f"  {lesson.met:>4} by {' and '.join(lesson.met_by):<13} ")]
    if lesson.findings:
        first = lesson.samples[0]
        found = f"It forbids {count(lesson.findings, 'line')}"
        if "needs" in lesson.cues:
            found = f"Its check has {count(lesson.findings, 'finding')}"
        lines.append(f"       {found}, such as {first.where()} in {first.commit}.")
    return lines
