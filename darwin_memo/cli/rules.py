"""The commands that read rule files: import and audit."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import click
from msgspec.structs import replace

from darwin_memo.audit import COMMITS_LIMIT, Audit, Audited, audit
from darwin_memo.base.text import one_line
from darwin_memo.checks.recent import DEFAULT_COMMITS
from darwin_memo.cli.context import PATH, Context, command, say, say_indented
from darwin_memo.cli.tables import join_present
from darwin_memo.ledger.records import short
from darwin_memo.ledger.wording import count, day, first_few
from darwin_memo.rules.follow import describe_steps, shared_lead_ins, without_lead_in
from darwin_memo.rules.importing import Imported, Undone, import_files, undo_import
from darwin_memo.store.worktrees import refuse_left_out

_MAX_UNKNOWN_KEYS = 10
_MAX_RULES = 10
_LINE_WIDTH = 116
_CUES_UNSEEN_IN_GIT = {"on_command", "on_error", "needs_run"}
_RELATIONS = {
    "contradiction": "Seem to contradict, for you to judge",
    "duplicate": "Say the same",
    "alike": "Look alike, for you to judge",
}


@command("import")
@click.argument("files", type=PATH, nargs=-1)
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--external", is_flag=True, help="The files are from outside the team: hold every lesson for review.")
@click.option(
    "--claude-memory", is_flag=True, help="Read Claude Code's memory of this project, and hold it for review."
)
@click.option("--undo", is_flag=True, help="Remove what the last import added, or all that came from FILES.")
def import_command(
    context: Context, files: tuple[Path, ...], dry_run: bool, external: bool, claude_memory: bool, undo: bool
) -> None:
    """Add the lessons in rule files, notes, JSON Lines or another store.

    Without FILES, it reads every rule file in the project: AGENTS.md, CLAUDE.md, Cursor's and Copilot's.
    From then on their lessons follow them: at each tick, or at once when you import again.
    """
    if undo and external:
        raise click.UsageError("--undo does not go with --external.")
    if undo and claude_memory:
        raise click.UsageError("--undo does not go with --claude-memory.")
    if undo:
        context.show(undo_import(context.store, files, dry_run=dry_run), _describe_undone)
    else:
        imported = import_files(context.store, files, dry_run=dry_run, external=external, claude_memory=claude_memory)
        context.show(imported, _describe_imported)


def _describe_undone(result: Undone) -> None:
    lessons = f"{count(len(result.removed), 'lesson')}, imported on {day(result.imported)}"
    if result.files:
        lessons += f" from {first_few(result.files)}"
    if result.dry_run:
        say(f"Would remove {lessons}.")
    else:
        say(f"Removed {lessons}.", "Importing them again brings them back.")


def _describe_imported(result: Imported) -> None:
    for lesson in result.preview:
        say(f"+ {one_line(lesson.text, 110)}")
        if details := join_present("; ", lesson.source, lesson.when, ", ".join(lesson.paths)):
            say(f"    {one_line(details, 108)}")
    added = "Would add" if result.dry_run else "Added"
    files = count(len(result.files), "file")
    say(f"{added} {count(result.added, 'lesson')} from {files}; skipped {count(result.duplicates, 'duplicate')}.")
    if result.followed:
        changes = Counter(change.what for change in result.followed)
        summary = ", ".join(f"{number:,} {what}" for what, number in changes.items())
        say(f"Of the lessons imported before, {summary}:")
    say_indented(describe_steps(result.followed))
    if result.removed:
        say(f"{result.removed:,} more come as removed. See them with: darwin-memo list --all")
    if result.held and result.dry_run:
        say(f"{result.held:,} more would be held for review.")
    elif result.held:
        say(f"{result.held:,} more are held. See them with: darwin-memo review")
    if result.from_memory:
        say("A note from Claude Code's memory stays on this machine, out of git, until you approve it.")
    _describe_not_imported(result)
    if result.added and not result.dry_run:
        say("Take the new ones back with: darwin-memo import --undo")


def _describe_not_imported(result: Imported) -> None:
    if result.personal:
        names = first_few(result.personal)
        say(f"Left out, since it is about you and not the project: {names}. To share a file, import it by itself.")
    for unread in result.unread:
        say(f"Not read: {unread.file}, named in {unread.named_in}: {unread.reason}.")
    for unknown in result.unknown_keys[:_MAX_UNKNOWN_KEYS]:
        line = f"Not read: the key `{unknown.key}`, in {count(unknown.lessons, 'lesson')} of {unknown.file}."
        if unknown.near:
            line += f" Did you mean `{unknown.near}`?"
        say(line)
    if len(result.unknown_keys) > _MAX_UNKNOWN_KEYS:
        say(f"Not read: {count(len(result.unknown_keys) - _MAX_UNKNOWN_KEYS, 'more key')}, which --json lists.")


@command("audit")
@click.option(
    "--commits",
    type=click.IntRange(1, COMMITS_LIMIT),
    default=DEFAULT_COMMITS,
    metavar="N",
    help=f"How many past commits to try the cues on. The default is {DEFAULT_COMMITS}.",
)
@click.option("--all", "everything", is_flag=True, help=f"List every rule, not only the first {_MAX_RULES} of a kind.")
def audit_command(context: Context, commits: int, everything: bool) -> None:
    """Say what the rule files cost, and which rules are stale, repeated or unused.

    It writes nothing, and works before `init`. The store's other lessons are audited along with the rules.
    """
    store = context.store_or_project()
    refuse_left_out(store.project, [store.root / "config.yaml"])
    store = store.offline("Files outside the checkout were not read, so a name may seem rarer than it is.")
    limit = None if everything else _MAX_RULES
    context.show(audit(store, commits), partial(_describe_audit, limit=limit))


def _describe_audit(result: Audit, limit: int | None) -> None:
    # Rule files above the project's folder are named only in the clients' costs.
    has_rule_files = result.files or result.unread or any(client.files for client in result.clients)
    if not has_rule_files and not result.lessons:
        say("There is nothing to audit: no rule file, such as AGENTS.md or .cursorrules, and no lesson.")
        return
    result = replace(result, lessons=_without_lead_ins(result.lessons))
    rules = [lesson for lesson in result.lessons if lesson.file]
    files = {source.file for source in result.files} | {rule.file for rule in rules}
    summary = f"{count(len(rules), 'rule')} in {count(len(files), 'file')}"
    if others := len(result.lessons) - len(rules):
        summary += f", and {count(others, 'other lesson')}"
    say(f"{summary}.")
    if has_rule_files:
        _describe_cost(result, limit)
    _describe_stale(result, limit)
    _describe_repeats(result, limit)
    _describe_firing_cues(result, limit)
    _describe_silent_cues(result, limit)
    if rules and not any(rule.stored for rule in rules):
        say("", "Nothing was written. To have rules served when the work meets them: darwin-memo init, then import.")


def _without_lead_ins(lessons: Sequence[Audited]) -> list[Audited]:
    """Cut off the opening words that the rules of one file share, so that a short line shows what differs."""
    shortened = []
    for _, group in groupby(lessons, lambda lesson: lesson.file):
        rules = list(group)
        texts = [rule.text for rule in rules]
        shared = shared_lead_ins(texts)
        for rule in rules:
            shortened.append(replace(rule, text=without_lead_in(rule.text, shared)))
    return shortened


def _describe_cost(result: Audit, limit: int | None) -> None:
    say("", "Tokens in every conversation, at about four characters a token")
    costliest_first = sorted(result.clients, key=lambda client: (-client.tokens, client.files))
    for (tokens, files), clients in groupby(costliest_first, lambda client: (client.tokens, client.files)):
        titles = ", ".join(client.title for client in clients)
        say(f"  {tokens:>7,}  {titles}: {first_few(files) or 'none of these files, by default'}")
    loaded_at_start: set[str] = set()
    for client in result.clients:
        loaded_at_start.update(client.files)
        if client.cut_at:
            say(f"{client.title} reads only the first {client.cut_at:,} bytes of its files, and drops the rest.")
    others = [source for source in result.files if source.file not in loaded_at_start]
    if others:
        tokens = sum(source.tokens for source in others)
        say(f"The other files hold {tokens:,} tokens. These clients load none at the start")
        items = [[f"  {source.tokens:>7,}  {source.file}"] for source in others]
        _say_items(items, limit)
    unread = [f"{source.file} ({source.reason})" for source in result.unread if "look like" not in source.reason]
    if unread:
        say(f"Not read: {', '.join(unread)}.")


def _describe_stale(result: Audit, limit: int | None) -> None:
    items = [_stale_rule_lines(lesson) for lesson in result.lessons if lesson.gone]
    title = f"Naming a file, identifier or command that git once had, and has no more: {len(items) or 'none'}."
    if result.shallow:
        title += " This clone is shallow, so what went earlier cannot be seen."
    say("", title)
    _say_items(items, limit)


def _stale_rule_lines(lesson: Audited) -> list[str]:
    lines = [_rule_line(lesson)]
    for gone in lesson.gone:
        fate = f"became {gone.now}" if gone.now else "went"
        lines.append(f"      {gone.name} {fate} in {short(gone.commit)}, on {gone.day}")
    return lines


def _describe_repeats(result: Audit, limit: int | None) -> None:
    copies = [[_rule_line(rule), f"      again at {first_few(rule.also)}"] for rule in result.lessons if rule.also]
    if copies:
        say("", f"Repeated word for word: {count(len(copies), 'rule')}")
        _say_items(copies, limit)
    elif not result.pairs:
        say("", "No two rules were found to repeat or contradict each other.")
    lessons = {lesson.id: lesson for lesson in result.lessons}
    for relation, title in _RELATIONS.items():
        items = []
        for pair in result.pairs:
            if pair.relation == relation:
                items.append([_rule_line(lessons[pair.one], "  - "), _rule_line(lessons[pair.other], "    ")])
        if items:
            say("", f"{title}: {count(len(items), 'pair')}")
            _say_items(items, limit)


def _describe_firing_cues(result: Audit, limit: int | None) -> None:
    most_fired_first = sorted(result.lessons, key=lambda lesson: -lesson.met)
    items = [_fired_rule_lines(lesson) for lesson in most_fired_first if lesson.met]
    say("")
    say("A cue brings up a rule when an edit has its pattern, a rare name that it quotes, or a file that few rules")
    say("are about. A rule from a folder's own rule file, or with globs, is brought up only by edits there.")
    say(f"With a cue that fires on the last {count(result.commits, 'commit')}: {len(items) or 'none'}.")
    _say_items(items, limit)


def _fired_rule_lines(lesson: Audited) -> list[str]:
    lines = [_rule_line(lesson, f"  {lesson.met:>4} by {' and '.join(lesson.met_by):<13} ")]
    if lesson.findings:
        sample = lesson.samples[0]
        findings = f"It forbids {count(lesson.findings, 'line')}"
        if "needs" in lesson.cues:
            findings = f"Its check has {count(lesson.findings, 'finding')}"
        lines.append(f"       {findings}, such as {sample.where()} in {sample.commit}.")
    return lines


def _describe_silent_cues(result: Audit, limit: int | None) -> None:
    """Count the rules that no cue brought up. Only --all lists them."""
    unfired = [lesson for lesson in result.lessons if lesson.cues and not lesson.met]
    silent = [_rule_line(lesson) for lesson in unfired if _CUES_UNSEEN_IN_GIT.isdisjoint(lesson.cues)]
    if silent:
        say(f"With a cue that fires on none of them: {len(silent):,}. That does not make a rule wrong or needless.")
        if limit is None:
            say(*silent)
    if unseen := len(unfired) - len(silent):
        say(f"With a cue for commands or errors, which leave no trace in git: {unseen:,}.")
    without_cue = [_rule_line(lesson) for lesson in result.lessons if not lesson.cues]
    if without_cue:
        say(f"Without a cue: {len(without_cue):,}. A rule without a cue cannot be judged this way.")
        if limit is None:
            say(*without_cue)
        say("Once rules are imported, the MCP prompt give_cues has your agent write cues for those that can have one.")


def _say_items(items: Sequence[list[str]], limit: int | None) -> None:
    """Print the first items, each of one or more lines, and count the rest."""
    for lines in items[:limit]:
        say(*lines)
    if limit and len(items) > limit:
        say(f"  ... and {len(items) - limit:,} more, which --all lists.")


def _rule_line(lesson: Audited, prefix: str = "  ") -> str:
    labels = []
    if lesson.stored:
        labels.append(short(lesson.id))
    if lesson.file:
        labels.append(f"{lesson.file}:{lesson.line}")
    start = f"{prefix}{' '.join(labels)}  "
    return start + one_line(lesson.text, max(60, _LINE_WIDTH - len(start)))
