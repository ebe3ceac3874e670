"""The commands that run lessons' checks: check on the current change, and backtest on past ones."""

import os
import sys
from functools import partial
from pathlib import Path

import click

from darwin_memo.base.text import one_line, period_bounds
from darwin_memo.checks.backtest import DEFAULT_CHANGES, Backtest, LessonBacktest, backtest, stored_checks
from darwin_memo.checks.check import Checked, check
from darwin_memo.checks.current_change import Scope
from darwin_memo.cli.context import PATH, REFUSED, Context, command, say, say_indented
from darwin_memo.cues.lines import EXCUSE, Finding
from darwin_memo.ledger.records import short
from darwin_memo.ledger.wording import count
from darwin_memo.store.folder import Store

_MAX_UNREAD_FILES = 10
_MAX_FINDINGS = 3
_VERDICTS = {
    "stays": "On this record the tick keeps the lesson and its check.",
    "reminds": (
        "Most of its recent findings were merged unmended: the tick keeps the lesson, and its check only reminds."
    ),
    "goes": "People hardly ever mended a finding: the tick removes such a lesson, unless it is pinned or a rule.",
}


@command("check")
@click.option("--base", metavar="REV", help="What the change is meant for. The default is the default branch.")
@click.option("--staged", is_flag=True, help="Judge only what the next commit adds. This is the default in a git hook.")
@click.option("--message", type=PATH, metavar="FILE", help="The next commit's message, which may hold an excuse.")
def check_command(context: Context, base: str | None, staged: bool, message: Path | None) -> None:
    """Find the lines of your change that a lesson forbids, and the files that it still needs.

    It looks at what the work tree adds since it left the default branch, and exits with 1 on a finding.
    """
    scope: Scope = "staged"
    if not staged and not message:
        scope = _scope_from_environment(context.store)
    head = "HEAD"
    if scope == "commits":
        head = os.environ["PRE_COMMIT_TO_REF"]
        # A push begins in the middle of its branch, whose earlier commits may meet an obligation.
        if not base and "PRE_COMMIT_REMOTE_NAME" not in os.environ:
            base = os.environ.get("PRE_COMMIT_FROM_REF")
    result = check(context.store, base, scope, head=head, message=_read_commit_message(message))
    context.show(result, partial(_describe_checked, context.store))
    if result.findings:
        sys.exit(REFUSED)


def _scope_from_environment(store: Store) -> Scope:
    """Choose what to check by the variables that git and the pre-commit framework set for a hook."""
    if "GIT_INDEX_FILE" in os.environ:
        return "staged"
    if not os.environ.get("PRE_COMMIT"):
        return "work tree"
    if os.environ.get("PRE_COMMIT_TO_REF"):
        return "commits"
    has_nothing_staged = store.git.ask("diff", "--cached", "--quiet") is not None
    return "tracked" if has_nothing_staged else "staged"


def _read_commit_message(file: Path | None) -> str:
    """Read the message without git's comments, and without the diff that `commit --verbose` puts below them."""
    if file is None:
        return ""
    above_diff = file.read_text(errors="replace").partition("------------------------ >8 ")[0]
    return "\n".join(line for line in above_diff.split("\n") if not line.startswith("#"))


def _describe_checked(store: Store, result: Checked) -> None:
    for finding in result.findings:
        _say_finding(finding, result)
    for finding in result.excused:
        say(f"{finding.where()}: excused from [{short(finding.lesson)}]: {finding.excuse}")
    for finding in _first_of_each_lesson(result.reminders):
        _say_finding(finding, result, " (only a reminder)")
    for finding in _first_of_each_lesson(result.unapproved):
        would = "would forbid this"
        if finding.is_obligation:
            would = f"would say that this {finding.code}"
        say(f"{finding.where()}: [{short(finding.lesson)}] {would}, once approved. See `darwin-memo review`.")
    for finding in result.unjudged:
        _say_finding(finding, result, " (cannot judge needs_run: only an agent's hooks see what was run)")
    for file in result.unread[:_MAX_UNREAD_FILES]:
        say(f"{file.path}: not read ({file.reason})")
    if len(result.unread) > _MAX_UNREAD_FILES:
        say(f"{count(len(result.unread) - _MAX_UNREAD_FILES, 'more file')} not read. `--json` lists them.")

    if result.findings:
        _say_how_to_excuse(store, result)
    elif not result.lessons:
        say('No lesson can make `check` fail yet. Add one with: darwin-memo add "why" --forbid PATTERN')
    elif result.scope == "staged":
        say("No finding in what is staged.")
    else:
        say(f"No finding since {short(result.base)}.")


def _say_finding(finding: Finding, result: Checked, remark: str = "") -> None:
    say(f"{finding.where()}: {finding.code}{remark}", f"    [{short(finding.lesson)}] {one_line(finding.text, 400)}")
    if record := result.records.get(finding.lesson):
        say(f"    {record}")


def _first_of_each_lesson(findings: list[Finding]) -> list[Finding]:
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(finding.lesson, finding)
    return list(first.values())


def _say_how_to_excuse(store: Store, result: Checked) -> None:
    summary = f"{count(len(result.findings), 'finding')}."
    if any(not finding.is_obligation for finding in result.findings):
        summary += f" Change the line, or add the comment `{EXCUSE} REASON`."
    say(summary)
    obligations = [finding for finding in result.findings if finding.is_obligation]
    if not obligations:
        return
    with store.transaction() as tx:
        excuse = f"{EXCUSE} {short(tx.recorded_id(obligations[0].lesson))} REASON"
    if result.scope == "staged":
        say(f"To go without a file, put `{excuse}` in a comment that you stage, or first run:")
        say(f"    git commit --only --allow-empty -m '{excuse}'")
    else:
        say(f"To go without a file, put `{excuse}` in a comment or a commit message.")


@command("backtest")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--since", metavar="DATE", help=f"From this day on, instead of the last {DEFAULT_CHANGES} changes.")
@click.option("--until", metavar="DATE", help="Up to the end of this day.")
@click.option("--no-fetch", is_flag=True, help="Do not ask origin for pull requests. Some drafts may not be seen.")
@click.option(
    "--all", "everything", is_flag=True, help=f"List every finding, not only a lesson's last {_MAX_FINDINGS}."
)
def backtest_command(
    context: Context, ids: tuple[str, ...], since: str | None, until: str | None, no_fetch: bool, everything: bool
) -> None:
    """Replay past changes through lessons' checks: what they catch, and what people overruled.

    Without IDs, it takes every active or held lesson that has a check. It records nothing.
    """
    start, end = period_bounds(since, until)
    lessons = stored_checks(context.store, ids)
    result = backtest(context.store, lessons, since=start, until=end, fetch=not no_fetch)
    context.show(result, partial(_describe_backtest, everything=everything or bool(ids)))


def _describe_backtest(result: Backtest, everything: bool) -> None:
    if not result.lessons:
        say("No active or held lesson has a check. Give one a check with: darwin-memo edit ID --forbid or --needs")
        return
    say(f"Replayed {count(result.changes, 'accepted change')}, {result.drafts:,} of them corrected after the draft.")
    if result.routine:
        say(f"Left out as a bot's, a release or a revert: {result.routine:,}.")
    if result.drafts_unseen:
        say(f"Drafts that were not seen, so that nothing could be caught in them: {result.drafts_unseen:,}.")
    for lesson in result.lessons:
        say("", f"{short(lesson.id)}  {one_line(lesson.text, 108)}")
        say_indented(_record_lines(lesson, everything), 10)


def _record_lines(lesson: LessonBacktest, everything: bool) -> list[str]:
    """How one lesson's check did, with its findings from the newest to the oldest."""
    lines = ["No change put it to the test."]
    if lesson.applied:
        lines = [lesson.sentence, _VERDICTS[lesson.verdict]]
    if lesson.untestable:
        lines.append("Its needs_run cannot be backtested: a command that was run leaves no trace in git.")
    listed = lesson.findings if everything else lesson.findings[-_MAX_FINDINGS:]
    for finding in reversed(listed):
        place = finding.path
        if finding.line is not None:
            place += f":{finding.line}"
        lines.append(f"  {finding.fate:<9} {finding.change:<8} {place}: {finding.code}")
    if earlier := len(lesson.findings) - len(listed):
        lines.append(f"  ... and {earlier:,} earlier, which --all lists.")
    return lines
