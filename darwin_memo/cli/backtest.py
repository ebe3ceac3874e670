"""backtest."""

from collections.abc import Iterator

import click

from darwin_memo.base.dates import period
from darwin_memo.base.text import one_line
from darwin_memo.checks import backtest as backtesting
from darwin_memo.checks.backtest import CHANGES, Backtest, PastFinding, Tested
from darwin_memo.cli.context import Context, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short

_LISTED = 3
_INDENT = " " * 10
_VERDICTS = {
    "stays": "On this record the tick keeps the lesson and its check.",
    "reminds": "People accepted most of its recent findings: the tick keeps the lesson, and its check only reminds.",
    "goes": "People hardly ever mended a finding: the tick removes such a lesson, unless it is pinned or a rule.",
}


@command("backtest")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--since", metavar="DATE", help=f"From this day on, instead of the last {CHANGES} changes.")
@click.option("--until", metavar="DATE", help="Up to the end of this day.")
@click.option("--no-fetch", is_flag=True, help="Do not ask origin for pull requests. Some drafts may not be seen.")
@click.option("--all", "everything", is_flag=True, help=f"List every finding, not only a lesson's last {_LISTED}.")
def backtest(
    context: Context, ids: tuple[str, ...], since: str | None, until: str | None, no_fetch: bool, everything: bool
) -> None:
    """Replay past changes through lessons' checks: what they catch, and what people overruled.

    Without IDs, it takes every active or held lesson that has a check. It records nothing.
    """
    first, last = period(since, until)
    lessons = backtesting.stored_checks(context.store, ids)
    result = backtesting.backtest(context.store, lessons, since=first, until=last, fetch=not no_fetch)
    context.show(result, lambda _: say(*_lines(result, everything or bool(ids))))


def _lines(result: Backtest, everything: bool) -> Iterator[str]:
    if not result.lessons:
        yield "No active or held lesson has a check. Give one a check with: darwin-memo edit ID --forbid or --needs"
        return
    yield f"Replayed {count(result.changes, 'accepted change')}, {result.drafts:,} of them corrected after the draft."
    if result.routine:
        yield f"Left out as a bot's, a release or a revert: {result.routine:,}."
    if result.drafts_unseen:
        yield f"Drafts that were not seen, so that nothing could be caught in them: {result.drafts_unseen:,}."
    for lesson in result.lessons:
        yield ""
        yield f"{short(lesson.id)}  {one_line(lesson.text, 108)}"
        yield from (_INDENT + line for line in _record(lesson, everything))


def _record(lesson: Tested, everything: bool) -> Iterator[str]:
    if lesson.applied:
        yield lesson.sentence
        yield _VERDICTS[lesson.verdict]
    else:
        yield "No change put it to the test."
    if lesson.untestable:
        yield "Its needs_run cannot be backtested: a command that was run leaves no trace in git."
    listed = lesson.findings if everything else lesson.findings[-_LISTED:]
    yield from map(_finding, reversed(listed))
    if earlier := len(lesson.findings) - len(listed):
        yield f"  ... and {earlier:,} earlier, which --all lists."


def _finding(finding: PastFinding) -> str:
    place = finding.path if finding.line is None else f"{finding.path}:{finding.line}"
    return f"  {finding.fate:<9} {finding.change:<8} {place}: {finding.code}"
