"""add."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import MASK
from darwin_memo.base.text import one_line, unhidden
from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.tables import named, particulars
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import KINDS, ORIGINS, Action, short
from darwin_memo.lessons import decide as curate
from darwin_memo.lessons import decide as resolving
from darwin_memo.lessons import decide as undoing
from darwin_memo.lessons import edit as editing
from darwin_memo.lessons import forget as forgetting
from darwin_memo.lessons.add import not_applied_notice
from darwin_memo.lessons.draft import draft
from darwin_memo.lessons.inspect import mentioned_by
from darwin_memo.lessons.review import held_proposals
from darwin_memo.lessons.views import LessonView
from darwin_memo.tasks.saving import Compared, add_lesson

# JOINED cue_options:
# The options by which `add` and `edit` take a lesson's cues and checks.

_OPTIONS = (
    ("--on-code", "RE", "Serve it when an added line under its paths matches. RE2."),
    ("--on-command", "RE", "Serve it when a shell command matches. RE2."),
    ("--on-error", "RE", "Serve it when a command's output matches. RE2."),
    ("--forbid", "RE", "An added line under its paths that matches is wrong. RE2."),
    ("--needs", "GLOB", "A change to its paths must also change such a file."),
    ("--needs-run", "RE", "After an edit of its paths, a command that matches must pass. RE2."),
)


def cue_options(*, clearing: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def given(_: click.Context, __: click.Parameter, patterns: tuple[str, ...]) -> Any:
        return () if clearing and patterns == ("",) else patterns or None

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        more = "Repeatable; '' clears them." if clearing else "Repeatable."
        for flag, metavar, summary in reversed(_OPTIONS):
            option = click.option(flag, metavar=metavar, multiple=True, callback=given, help=f"{summary} {more}")
            function = option(function)
        return function

    return decorate


# JOINED lessons:
# add.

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


# JOINED curate:
# A person's decisions on lessons.

_note_option = click.option("--note", metavar="TEXT", help="Why. It is committed, and shown by `why`.")


def _outcomes(context: Context, lessons: Sequence[tuple[str, LessonView]]) -> Iterator[str]:
    """What was done to each, what became of it, and what still waits."""
    others = mentioned_by(context.store, [view for _, view in lessons])
    for done, view in lessons:
        yield f"{done} {short(view.id)}, with energy {view.energy:.2f}: {one_line(view.text, 80)}"
        back = view.status == "removed" and not view.draft
        yield view.reason
        yield from [f"Bring it back with: darwin-memo restore {short(view.id)}"] if back else ()
        yield from (f"Still flagged: {flag.reason}" for flag in view.flags)
        yield from (f"  {named(other)}" for other in others[view.id] if not back)


def _replaced(context: Context, lessons: Sequence[LessonView]) -> Iterator[str]:
    for view in lessons:
        if view.replaces:
            old = mentioned_by(context.store, [view], [view.replaces])[view.id][0]
            yield f"{short(view.id)} stands in the place{', with the pin,' * view.pinned} of {named(old)}"


def _decision(action: Action, done: str, summary: str) -> click.Command:
    @command(action, help=summary)
    @click.argument("ids", metavar="ID...", nargs=-1)
    @_note_option
    def decide(context: Context, ids: tuple[str, ...], note: str | None, learned: bool = False) -> None:
        if learned and ids:
            raise click.UsageError("Give ids or --learned, but not both.")
        if not (learned or ids):
            raise click.UsageError("Missing argument 'ID...'.")
        decided = curate.decide_all(context.store, action, ids or held_proposals(context.store), note)

        def describe(_: object) -> None:
            say(*_outcomes(context, [(done, view) for view in decided.lessons]))
            say(*_replaced(context, decided.lessons if action in ("approve", "restore") else ()))
            say("Take all this back with: darwin-memo undo" if decided.decisions[1:] else None)

        context.show(decided.lessons[0] if len(ids) == 1 else decided, describe)

    if action in ("approve", "reject"):
        decide.params.insert(
            1, click.Option(["--learned"], is_flag=True, help="All that `learn` proposed, and no other.")
        )
    return decide


pin = _decision("pin", "Pinned", "Keep a lesson whatever its energy.")
unpin = _decision("unpin", "Unpinned", "Let ticks remove or merge a lesson again.")
confirm = _decision("confirm", "Confirmed", "Say that a lesson still holds. Pauses its upkeep.")
refute = _decision("refute", "Refuted", "Say that a lesson misled. Takes energy and ends its rest.")
remove = _decision("remove", "Removed", "Stop serving a lesson. Reversible.")
restore = _decision("restore", "Restored", "Bring back a removed or merged lesson.")
approve = _decision("approve", "Approved", "Let a held lesson be served.")
reject = _decision("reject", "Rejected", "Turn down a held lesson.")


@command("edit")
@click.argument("lesson", metavar="ID")
@click.argument("text", required=False)
@click.option("--text", "text_option", metavar="TEXT", help="The same as TEXT.")
@click.option("--when", metavar="TEXT", help="The new situation; '' clears it.")
@click.option("--kind", type=click.Choice(KINDS))
@click.option("--path", "paths", metavar="GLOB", multiple=True, help="The new paths; '' clears them. Repeatable.")
@cue_options(clearing=True)
def edit(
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
    wording = text_option if text is None else text
    version = editing.edit(context.store, lesson, wording, when=when, kind=kind, paths=paths or None, **cues)
    masked = f"{version.text}{version.when}".count(MASK) > f"{wording}{when}".count(MASK) and (wording or when)
    context.report(
        version,
        f"The new version is {short(version.id)}, with energy {version.energy:.2f}.",
        f"It is stored with secrets masked: {one_line(version.text, 200)}" if masked else None,
        version.reason if version.status == "held" else None,
        *(f"Still flagged: {flag.reason}" for flag in version.flags),
    )


@command("undo")
@click.argument("lessons", metavar="[ID]...", nargs=-1)
def undo(context: Context, lessons: tuple[str, ...]) -> None:
    """Take back the last command's decisions, or the last one on each ID.

    It works until the next tick, while nothing else has happened to the lesson.
    """

    def describe(result: undoing.Undone) -> None:
        say(*_outcomes(context, [(f"Undid the {result.undone[view.id]} of", view) for view in result.lessons]))

    context.show(undoing.undo(context.store, lessons), describe)


@command("resolve")
@click.argument("one", metavar="ID")
@click.argument("other", metavar="ID")
@click.option("--keep", metavar="ID|both", required=True, help="What is kept is confirmed, and the other is removed.")
@_note_option
def resolve(context: Context, one: str, other: str, keep: str, note: str | None) -> None:
    """Choose between two lessons that look alike or contradict.

    If you keep both, the pair is not offered again or merged until one of them is reworded.
    """

    def describe(result: curate.Decided) -> None:
        say(*_outcomes(context, [("Kept" if view.status == "active" else "Removed", view) for view in result.lessons]))

    context.show(resolving.resolve(context.store, one, other, keep, note), describe)


@command("forget")
@click.argument("lesson", metavar="ID")
@click.argument("others", metavar="[ID]...", nargs=-1)
@click.option("--only", is_flag=True, help="Erase these and their versions, and leave their copies.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def forget(context: Context, lesson: str, others: tuple[str, ...], only: bool, yes: bool) -> None:
    """Erase a lesson, its versions and its copies. Not reversible.

    Given the id of an event that `doctor` names, it erases that event's names of tests and files, reason or note.
    """
    chosen = [lesson, *others] if yes else _ask_which(context, [lesson, *others], only)
    result = forgetting.forget(context.store, *chosen, only=only or not yes)
    leftovers = [
        f"  {each.kind} {each.id if each.kind == 'file' else short(each.id)}: {each.advice}" for each in result.derived
    ]
    keys = f", and destroyed {count(result.keys_destroyed, 'bundle key')}" if result.keys_destroyed else ""
    erased = f"Erased {', '.join(map(short, result.forgotten))}{keys}."
    if result.adapters_deleted:
        erased += "\nWeights that had learned it were deleted. `darwin-memo adapter train` makes new ones."
    context.show(result, lambda done: say(erased, "Derived from it:" if leftovers else None, *leftovers, done.notice))


def _ask_which(context: Context, lessons: list[str], only: bool) -> list[str]:
    family = forgetting.would_forget(context.store, *lessons, only=only)
    going = {each.id for each in forgetting.would_forget(context.store, *lessons, only=True)}
    events = forgetting.named_events(context.store, *lessons)
    if events:
        what = f"the names, reason or note of {count(len(events), 'event')} for good"
        if not sys.stdin.isatty():
            raise MemoError(f"This would erase {what}{', and the lessons' if family else ''}. Add --yes.")
        click.confirm(f"Erase {what}?", abort=True, err=True)
        if len(events) == len(lessons):
            return lessons
    if not sys.stdin.isatty():
        raise MemoError(_unasked(family, going))
    for member in family:
        context.notice(f"  {short(member.id)}  {unhidden(one_line(member.text, 80))}")
        context.notice(f"            {particulars(member)}")
    for member in family:
        if member.id not in going and click.confirm(f"Erase the copy {short(member.id)} too?", err=True):
            going.update(member.takes)
    click.confirm(f"Erase {count(len(going) or 1, 'lesson')} for good?", abort=True, err=True)
    return [*lessons, *sorted(going)]


def _unasked(family: Sequence[LessonView], going: set[str]) -> str:
    erased = f"This would erase {count(len(family) or 1, 'lesson')} for good"
    each = ", ".join(f"{short(member.id)} ({particulars(member)})" for member in family)
    only = "" if going.issuperset(member.id for member in family) else " with --only to leave the copies,"
    return f"{erased}: {each or 'a damaged file'}. Add --yes,{only} or use `remove`."
