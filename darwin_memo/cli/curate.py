"""A person's decisions on lessons."""

import sys
from collections.abc import Iterator, Sequence

import click

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import MASK
from darwin_memo.base.text import one_line, unhidden
from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.cue_options import cue_options
from darwin_memo.cli.tables import named, particulars
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import KINDS, Action, short
from darwin_memo.lessons import curate
from darwin_memo.lessons import edit as editing
from darwin_memo.lessons import forget as forgetting
from darwin_memo.lessons import resolve as resolving
from darwin_memo.lessons import undo as undoing
from darwin_memo.lessons.learned import held_proposals
from darwin_memo.lessons.mentions import mentioned_by
from darwin_memo.lessons.views import LessonView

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
