"""check."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from darwin_memo.base.text import one_line, period
from darwin_memo.checks import backtest as backtesting
from darwin_memo.checks import check as checking
from darwin_memo.checks.backtest import CHANGES, Backtest, PastFinding, Tested
from darwin_memo.checks.current_change import Scope
from darwin_memo.cli.context import PATH, REFUSED, Context, command, say
from darwin_memo.cues.lines import EXCUSE, Finding
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.store.folder import Store

# JOINED check:
# check.

_UNREAD_SHOWN = 10


@command("check")
@click.option("--base", metavar="REV", help="What the change is meant for. The default is the default branch.")
@click.option("--staged", is_flag=True, help="Judge only what the next commit adds. This is the default in a git hook.")
@click.option("--message", type=PATH, metavar="FILE", help="The next commit's message, which may hold an excuse.")
def check(context: Context, base: str | None, staged: bool, message: Path | None) -> None:
    """Find the lines of your change that a lesson forbids, and the files that it still needs.

    It looks at what the work tree adds since it left the default branch, and exits with 1 on a finding.
    """
    scope = "staged" if staged or message else _scope(context.store)
    head = "HEAD"
    if scope == "commits":
        head = os.environ["PRE_COMMIT_TO_REF"]
        # A push begins in the middle of its branch, whose earlier commits may meet an obligation.
        if not base and "PRE_COMMIT_REMOTE_NAME" not in os.environ:
            base = os.environ.get("PRE_COMMIT_FROM_REF")
    result = checking.check(context.store, base, scope, head=head, message=_written_in(message) if message else "")
    context.show(result, _describe)
    if result.findings:
        sys.exit(REFUSED)


def _scope(store: Store) -> Scope:
    """What the caller is about, by the variables that git and the pre-commit framework set for a hook."""
    if "GIT_INDEX_FILE" in os.environ:
        return "staged"
    if not os.environ.get("PRE_COMMIT"):
        return "work tree"
    if os.environ.get("PRE_COMMIT_TO_REF"):
        return "commits"
    has_nothing_staged = store.git.ask("diff", "--cached", "--quiet") is not None
    return "tracked" if has_nothing_staged else "staged"


def _written_in(message: Path) -> str:
    """Without git's comments, and the diff that `commit --verbose` puts below them."""
    written = message.read_text(errors="replace").partition("------------------------ >8 ")[0]
    return "\n".join(line for line in written.split("\n") if not line.startswith("#"))


def _describe(result: checking.Checked) -> None:
    for finding in result.findings:
        _say_finding(finding, result)
    for finding in result.excused:
        say(f"{finding.where()}: excused from [{short(finding.lesson)}]: {finding.excuse}")
    for finding in _first_of_each_lesson(result.reminders):
        _say_finding(finding, result, " (only a reminder)")
    for finding in _first_of_each_lesson(result.unapproved):
        would = "would forbid this" if finding.line else f"would say that this {finding.code}"
        say(f"{finding.where()}: [{short(finding.lesson)}] {would}, once approved. See `darwin-memo review`.")
    for finding in result.unjudged:
        _say_finding(finding, result, " (cannot judge needs_run: only an agent's hooks see what was run)")
    for file in result.unread[:_UNREAD_SHOWN]:
        say(f"{file.path}: not read ({file.reason})")
    if result.unread[_UNREAD_SHOWN:]:
        say(f"{count(len(result.unread) - _UNREAD_SHOWN, 'more file')} not read. `--json` lists them.")
    say(*_closing(result))


def _say_finding(finding: Finding, result: checking.Checked, remark: str = "") -> None:
    say(f"{finding.where()}: {finding.code}{remark}", f"    [{short(finding.lesson)}] {one_line(finding.text, 400)}")
    if record := result.records.get(finding.lesson):
        say(f"    {record}")


def _first_of_each_lesson(found: list[Finding]) -> list[Finding]:
    first: dict[str, Finding] = {}
    for finding in found:
        first.setdefault(finding.lesson, finding)
    return list(first.values())


def _closing(result: checking.Checked) -> list[str]:
    if not result.findings:
        if not result.lessons:
            return ['No lesson makes findings yet. Add one with: darwin-memo add "why" --forbid PATTERN']
        judged = "in what is staged" if result.scope == "staged" else f"since {short(result.base)}"
        return [f"No finding {judged}, by {count(result.lessons, 'lesson')} with a check."]
    lines = [f"{count(len(result.findings), 'finding')}."]
    if any(finding.line for finding in result.findings):
        lines[0] += f" Change the line, or add the comment `{EXCUSE} REASON`."
    if obligations := [finding for finding in result.findings if finding.line is None]:
        excuse = f"{EXCUSE} {short(obligations[0].lesson)} REASON"
        if result.scope == "staged":
            lines.append(f"To go without a file, put `{excuse}` in a comment that you stage, or first run:")
            lines.append(f"    git commit --only --allow-empty -m '{excuse}'")
        else:
            lines.append(f"To go without a file, put `{excuse}` in a comment or a commit message.")
    return lines


# JOINED backtest:
# backtest.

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
