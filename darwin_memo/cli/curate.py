"""A person's decisions on a lesson."""

import sys

import click

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line
from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.cue_options import cue_options
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import KINDS, Action, short
from darwin_memo.lessons import curate
from darwin_memo.lessons import forget as forgetting
from darwin_memo.lessons.views import LessonView


def _decision(action: Action, done: str, summary: str) -> click.Command:
    @command(action, help=summary)
    @click.argument("lesson", metavar="ID")
    @click.option("--note", metavar="TEXT", help="Why. It is committed, and shown by `why`.")
    def decide(context: Context, lesson: str, note: str | None) -> None:
        def describe(view: LessonView) -> None:
            back = f"Bring it back with: darwin-memo restore {short(view.id)}"
            say(
                f"{done} {short(view.id)}, with energy {view.energy:.2f}.",
                back if view.status == "removed" and not view.draft else view.reason,
            )

        context.show(curate.decide(context.store, action, lesson, note), describe)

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
    version = curate.edit(context.store, lesson, wording, when=when, kind=kind, paths=paths or None, **cues)
    held = version.reason if version.status == "held" else None
    context.show(version, lambda new: say(f"The new version is {short(new.id)}, with energy {new.energy:.2f}.", held))


@command("forget")
@click.argument("lesson", metavar="ID")
@click.option("--yes", is_flag=True, help="Do not ask.")
def forget(context: Context, lesson: str, yes: bool) -> None:
    """Erase a lesson, its versions and its copies. Not reversible."""
    if not yes:
        family = forgetting.would_forget(context.store, lesson)
        if not sys.stdin.isatty():
            raise MemoError(
                f"This would erase {count(len(family) or 1, 'lesson')} for good. Add --yes, or use `remove`."
            )
        for member in family:
            context.notice(f"  {short(member.id)}  {member.status:<10}  {one_line(member.text, 80)}")
        click.confirm(f"Erase {count(len(family) or 1, 'lesson')} for good?", abort=True, err=True)
    result = forgetting.forget(context.store, lesson)
    leftovers = [
        f"  {each.kind} {each.id if each.kind == 'file' else short(each.id)}: {each.advice}" for each in result.derived
    ]
    keys = f", and destroyed {count(result.keys_destroyed, 'bundle key')}" if result.keys_destroyed else ""
    erased = f"Erased {', '.join(map(short, result.forgotten))}{keys}."
    context.show(result, lambda done: say(erased, "Derived from it:" if leftovers else None, *leftovers, done.notice))
