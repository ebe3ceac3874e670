"""The commands that change lessons: add, edit, a person's decisions, undo, resolve and forget."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import MASK
from darwin_memo.base.text import one_line, reveal_invisible
from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.tables import mention_in_words, short_ids
from darwin_memo.ledger.records import KINDS, ORIGINS, Action, short
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.add import not_applied_notice
from darwin_memo.lessons.decide import Decided, Undone, decide_all, resolve, undo
from darwin_memo.lessons.draft import make_draft
from darwin_memo.lessons.edit import edit
from darwin_memo.lessons.inspect import mentioned_by
from darwin_memo.lessons.review import held_proposals
from darwin_memo.lessons.views import LessonView
from darwin_memo.store.folder import Store
from darwin_memo.tasks.saving import SavedLesson, add_lesson

_CUE_OPTIONS = (
    ("--on-code", "RE", "Serve it when an added line under its paths matches. RE2."),
    ("--on-command", "RE", "Serve it when a shell command matches. RE2."),
    ("--on-error", "RE", "Serve it when a command's output matches. RE2."),
    ("--forbid", "RE", "An added line under its paths that matches is wrong. RE2."),
    ("--needs", "GLOB", "A change to its paths must also change such a file."),
    ("--needs-run", "RE", "After an edit of its paths, a command that matches must pass. RE2."),
)
_EDIT_OPTIONS = {"kind": "--kind KIND", "when": "--when TEXT", "paths": "--path GLOB"}
_note_option = click.option("--note", metavar="TEXT", help="Why. It is committed, and shown by `why`.")


def _cue_options(*, clearing: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each cue and check. One that is not used arrives as None."""

    def parse(_: click.Context, __: click.Parameter, patterns: tuple[str, ...]) -> tuple[str, ...] | None:
        if clearing and patterns == ("",):
            return ()
        return patterns or None

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        usage = "Repeatable; '' clears them." if clearing else "Repeatable."
        for flag, metavar, summary in reversed(_CUE_OPTIONS):
            option = click.option(flag, metavar=metavar, multiple=True, callback=parse, help=f"{summary} {usage}")
            function = option(function)
        return function

    return decorate


@command("add")
@click.argument("text")
@click.option("--when", metavar="TEXT", help="The situation that the lesson is for.")
@click.option("--kind", type=click.Choice(KINDS), help="Sets its upkeep. The default is fact.")
@click.option("--path", "paths", metavar="GLOB", multiple=True, help="Files that it is about. Repeatable.")
@click.option("--source", metavar="TEXT", help="Where it was learned.")
@click.option("--origin", type=click.Choice(ORIGINS), default="user", help="Who wrote it. External text is held.")
@click.option("--replaces", metavar="ID", help="The lesson that this one corrects.")
@_cue_options()
def add(context: Context, text: str, replaces: str | None, **fields: Any) -> None:
    """Add a lesson. A duplicate returns the existing one."""
    context.show(add_lesson(context.store, make_draft(text, **fields), replaces), _describe_added)


def _describe_added(lesson: SavedLesson) -> None:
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
    options = [_EDIT_OPTIONS[field] for field in lesson.not_applied if field in _EDIT_OPTIONS]
    if options:
        say(f"Change it with: darwin-memo edit {name} {' '.join(options)}")
    say(*lesson.warnings)
    for other in lesson.look_alikes:
        verb = "seems to contradict" if other.relation == "contradiction" else "looks like"
        say(f"It {verb} {short(other.id)}: {one_line(other.text, 200)}")
    if lesson.look_alikes and lesson.status == "active":
        closest = short(lesson.look_alikes[0].id)
        say(f"Decide with: darwin-memo resolve {closest} {name} --keep {name} (or {closest}, or both)")


@command("edit")
@click.argument("lesson", metavar="ID")
@click.argument("text", required=False)
@click.option("--text", "text_option", metavar="TEXT", help="The same as TEXT.")
@click.option("--when", metavar="TEXT", help="The new situation; '' clears it.")
@click.option("--kind", type=click.Choice(KINDS))
@click.option("--path", "paths", metavar="GLOB", multiple=True, help="The new paths; '' clears them. Repeatable.")
@_cue_options(clearing=True)
def edit_command(
    context: Context,
    lesson: str,
    text: str | None,
    text_option: str | None,
    when: str | None,
    kind: str | None,
    paths: tuple[str, ...],
    **cues: tuple[str, ...] | None,
) -> None:
    """Write a new version of a lesson. It inherits the balance."""
    if text is None:
        text = text_option
    version = edit(context.store, lesson, text, when=when, kind=kind, paths=paths or None, **cues)
    lines = [f"The new version is {short(version.id)}, with energy {version.energy:.2f}."]
    has_new_masks = f"{version.text}{version.when}".count(MASK) > f"{text}{when}".count(MASK)
    if has_new_masks and (text or when):
        lines.append(f"It is stored with secrets masked: {one_line(version.text, 200)}")
    if version.status == "held":
        lines.append(version.reason)
    for flag in version.flags:
        lines.append(f"Still flagged: {flag.reason}")
    context.report(version, *lines)


def _decision_command(action: Action, verb: str, summary: str) -> click.Command:
    @command(action, help=summary)
    @click.argument("ids", metavar="ID...", nargs=-1)
    @_note_option
    def decide(context: Context, ids: tuple[str, ...], note: str | None, learned: bool = False) -> None:
        if learned and ids:
            raise click.UsageError("Give ids or --learned, but not both.")
        if not (learned or ids):
            raise click.UsageError("Missing argument 'ID...'.")
        decided = decide_all(context.store, action, ids or held_proposals(context.store), note)
        result = decided.lessons[0] if len(ids) == 1 else decided
        context.show(result, lambda _: _describe_decided(context.store, decided, action, verb))

    if action in ("approve", "reject"):
        option = click.Option(["--learned"], is_flag=True, help="All that `learn` proposed, and no other.")
        decide.params.insert(1, option)
    return decide


# `main.load_command` looks for a command among its module's variables.
pin = _decision_command("pin", "Pinned", "Keep a lesson whatever its energy.")
unpin = _decision_command("unpin", "Unpinned", "Let ticks remove or merge a lesson again.")
confirm = _decision_command("confirm", "Confirmed", "Say that a lesson still holds. Pauses its upkeep.")
refute = _decision_command("refute", "Refuted", "Say that a lesson misled. Takes energy and ends its rest.")
remove = _decision_command("remove", "Removed", "Stop serving a lesson. Reversible.")
restore = _decision_command("restore", "Restored", "Bring back a removed or merged lesson.")
approve = _decision_command("approve", "Approved", "Let a held lesson be served.")
reject = _decision_command("reject", "Rejected", "Turn down a held lesson.")


def _describe_decided(store: Store, decided: Decided, action: Action, verb: str) -> None:
    _say_outcomes(store, decided.lessons, lambda _: verb)
    for lesson in decided.lessons:
        if lesson.replaces and action in ("approve", "restore"):
            replaced = mentioned_by(store, [lesson], [lesson.replaces])[lesson.id][0]
            place = "the place, with the pin," if lesson.pinned else "the place"
            say(f"{short(lesson.id)} stands in {place} of {mention_in_words(replaced)}")
    if len(decided.decisions) > 1:
        say("Take all this back with: darwin-memo undo")


def _say_outcomes(store: Store, lessons: Sequence[LessonView], verb_for: Callable[[LessonView], str]) -> None:
    """Say what was done to each lesson and what still waits. Of a single lesson, also say what became of it."""
    mentions = mentioned_by(store, lessons)
    for lesson in lessons:
        done = f"{verb_for(lesson)} {short(lesson.id)}"
        can_be_restored = lesson.status == "removed" and not lesson.draft
        if len(lessons) > 1:
            say(f"{done}: {one_line(lesson.text, 60)}")
        else:
            say(f"{done}, with energy {lesson.energy:.2f}: {one_line(lesson.text, 80)}", lesson.reason)
            if can_be_restored:
                say(f"Bring it back with: darwin-memo restore {short(lesson.id)}")
        for flag in lesson.flags:
            say(f"Still flagged: {flag.reason}")
        if not can_be_restored:
            for mention in mentions[lesson.id]:
                say(f"  {mention_in_words(mention)}")


@command("undo")
@click.argument("lessons", metavar="[ID]...", nargs=-1)
def undo_command(context: Context, lessons: tuple[str, ...]) -> None:
    """Take back the last command's decisions, or the last one on each ID.

    It works until the next tick, while nothing else has happened to the lesson.
    """
    context.show(undo(context.store, lessons), partial(_describe_undone, context.store))


def _describe_undone(store: Store, result: Undone) -> None:
    _say_outcomes(store, result.lessons, lambda lesson: f"Undid the {result.undone[lesson.id]} of")


@command("resolve")
@click.argument("one", metavar="ID")
@click.argument("other", metavar="ID")
@click.option("--keep", metavar="ID|both", required=True, help="What is kept is confirmed, and the other is removed.")
@_note_option
def resolve_command(context: Context, one: str, other: str, keep: str, note: str | None) -> None:
    """Choose between two lessons that look alike or contradict.

    If you keep both, the pair is not offered again or merged until one of them is reworded.
    """
    result = resolve(context.store, one, other, keep, note)
    context.show(result, lambda _: _describe_resolved(context.store, result.lessons))


def _describe_resolved(store: Store, lessons: Sequence[LessonView]) -> None:
    for lesson in lessons:
        _say_outcomes(store, [lesson], _kept_or_removed)


def _kept_or_removed(lesson: LessonView) -> str:
    return "Kept" if lesson.status == "active" else "Removed"


@command("forget")
@click.argument("lesson", metavar="ID")
@click.argument("others", metavar="[ID]...", nargs=-1)
@click.option("--only", is_flag=True, help="Erase these and their versions, and leave their copies.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def forget_command(context: Context, lesson: str, others: tuple[str, ...], only: bool, yes: bool) -> None:
    """Erase a lesson, its versions and its copies. Not reversible.

    Given the id of an event that `doctor` names, it erases that event's names of tests and files, reason or note.
    """
    from darwin_memo.lessons.forget import forget

    ids = [lesson, *others]
    if not yes:
        ids = _ask_what_to_forget(context, ids, only)
        only = True  # The ids now include every copy that is to go.
    result = forget(context.store, *ids, only=only)
    erased = f"Erased {short_ids(result.forgotten)}"
    if result.keys_destroyed:
        erased += f", and destroyed {count(result.keys_destroyed, 'bundle key')}"
    lines = [f"{erased}."]
    if result.adapters_deleted:
        lines.append("Weights that had learned it were deleted. `darwin-memo adapter train` makes new ones.")
    if result.derived:
        lines.append("Derived from it:")
    for leftover in result.derived:
        name = leftover.id if leftover.kind == "file" else short(leftover.id)
        lines.append(f"  {leftover.kind} {name}: {leftover.advice}")
    context.report(result, *lines, result.notice)


def _ask_what_to_forget(context: Context, ids: list[str], only: bool) -> list[str]:
    """Have a person confirm the erasure and choose among the copies. Return the ids of all that is to go."""
    from darwin_memo.lessons.forget import named_events, would_forget

    candidates = would_forget(context.store, *ids, only=only)
    chosen = {lesson.id for lesson in would_forget(context.store, *ids, only=True)}
    events = named_events(context.store, *ids)
    if events:
        _confirm_erasing_events(len(events), has_lessons=bool(candidates))
        if len(events) == len(ids):
            return ids
    if not sys.stdin.isatty():
        raise MemoError(_refusal_without_terminal(candidates, chosen))
    for lesson in candidates:
        context.notice(f"  {short(lesson.id)}  {reveal_invisible(one_line(lesson.text, 80))}")
        context.notice(f"            {_particulars(lesson)}")
    for lesson in candidates:
        if lesson.id not in chosen and click.confirm(f"Erase the copy {short(lesson.id)} too?", err=True):
            chosen.update(lesson.takes)
    click.confirm(f"Erase {count(len(chosen) or 1, 'lesson')} for good?", abort=True, err=True)
    return [*ids, *sorted(chosen)]


def _confirm_erasing_events(events: int, has_lessons: bool) -> None:
    what = f"the names, reason or note of {count(events, 'event')} for good"
    if not sys.stdin.isatty():
        if has_lessons:
            what += ", and the lessons"
        raise MemoError(f"This would erase {what}. Add --yes.")
    click.confirm(f"Erase {what}?", abort=True, err=True)


def _refusal_without_terminal(candidates: Sequence[LessonView], chosen: set[str]) -> str:
    erased = f"This would erase {count(len(candidates) or 1, 'lesson')} for good"
    listing = ", ".join(f"{short(lesson.id)} ({_particulars(lesson)})" for lesson in candidates)
    advice = "Add --yes,"
    if any(lesson.id not in chosen for lesson in candidates):
        advice += " with --only to leave the copies,"
    return f"{erased}: {listing or 'a damaged file'}. {advice} or use `remove`."


def _particulars(lesson: LessonView) -> str:
    """The status, origin and scope, which tell two lessons with one text apart."""
    text: str = lesson.status
    if lesson.pinned:
        text += ", pinned"
    text += f", from {lesson.origin}; paths: {', '.join(lesson.paths) or 'any'}"
    if lesson.when:
        text += f"; when: {one_line(lesson.when, 80)}"
    return text
