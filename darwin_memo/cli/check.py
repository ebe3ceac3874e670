"""check."""

import os
import sys
from pathlib import Path

import click

from darwin_memo.base.text import one_line
from darwin_memo.checks import check as checking
from darwin_memo.checks.at_hand import Scope
from darwin_memo.cli.context import PATH, REFUSED, Context, command, say
from darwin_memo.cues.lines import EXCUSE, Finding
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.store.folder import Store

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
