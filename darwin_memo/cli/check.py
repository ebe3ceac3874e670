"""check."""

import sys

import click

from darwin_memo.base.text import one_line
from darwin_memo.checks import check as checking
from darwin_memo.cli.context import REFUSED, Context, command, say
from darwin_memo.cues.lines import EXCUSE
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short


@command("check")
@click.option("--base", metavar="REV", help="What the change is meant for. The default is the default branch.")
def check(context: Context, base: str | None) -> None:
    """Find the lines of your change that a lesson forbids.

    It looks at what the work tree adds since it left the default branch, and exits with 1 on a finding.
    """
    result = checking.check(context.store, base)
    context.show(result, _describe)
    if result.findings:
        sys.exit(REFUSED)


def _describe(result: checking.Checked) -> None:
    for each in result.findings:
        say(f"{each.where()}: {each.code}", f"    [{short(each.lesson)}] {one_line(each.text, 400)}")
    say(*(f"{each.where()}: excused from [{short(each.lesson)}]: {each.excuse}" for each in result.excused))
    for lesson in dict.fromkeys(each.lesson for each in result.unapproved):
        first = next(each for each in result.unapproved if each.lesson == lesson)
        say(f"{first.where()}: [{short(lesson)}] would forbid this, once approved. See `darwin-memo review`.")
    if result.findings:
        say(f"{count(len(result.findings), 'finding')}. Change the line, or add the comment `{EXCUSE} REASON`.")
    elif result.lessons:
        say(f"No finding since {short(result.base)}, by {count(result.lessons, 'lesson')} with a forbid.")
    else:
        say('No approved lesson forbids anything yet. Add one with: darwin-memo add "why" --forbid PATTERN')
