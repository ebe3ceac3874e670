"""The commands that run ticks, and list what past ones did."""

from typing import TYPE_CHECKING

import click

from darwin_memo.cli.context import Context, command, say, say_indented
from darwin_memo.cli.tables import table
from darwin_memo.ledger.records import short
from darwin_memo.tick.run import TICKS_LIMIT, Ticked, tick

if TYPE_CHECKING:
    from darwin_memo.web.tick_views import TickView

_FATES = {"caught": "caught a mistake", "overruled": "was overruled"}


@command("tick")
@click.option("--count", type=click.IntRange(1, TICKS_LIMIT), metavar="N", help="How many ticks to run.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and write nothing.")
@click.option("--if-due", is_flag=True, help="One tick for each day with commits that has not had one.")
def tick_command(context: Context, count: int | None, dry_run: bool, if_due: bool) -> None:
    """Settle checks, charge upkeep, replay, merge duplicates, and make room."""
    context.show(tick(context.store, count=count, dry_run=dry_run, if_due=if_due), _describe_ticked)


def _describe_ticked(result: Ticked) -> None:
    if not result.ticks:
        say("No tick is due: every day with a commit has had one.", *result.plan)
        return
    ran = "Would run" if result.dry_run else "Ran"
    if result.ticks == 1:
        say(f"{ran} tick {result.tick}:")
    else:
        say(f"{ran} ticks {result.tick - result.ticks + 1} to {result.tick}:")
    say_indented(["Charge upkeep.", *result.plan])
    if result.dry_run:
        say("Nothing was written.")
        return
    if result.removed or result.merged:
        say("Bring a lesson back with: darwin-memo restore ID")
    if result.proposed or result.drafted or result.conflicts or result.stale:
        say("See what waits for a decision with: darwin-memo review")


@command("ticks")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", default=50, show_default=True)
def ticks_command(context: Context, limit: int) -> None:
    """List what the last ticks did."""
    from darwin_memo.web import tick_views

    with context.store.transaction() as tx:
        views = tick_views.ticks(tx, tx.all_steps())[:limit]
    context.show(views, _describe_ticks, under="ticks")


def _describe_ticks(views: list["TickView"]) -> None:
    if not views:
        say("No tick has run yet.")
        return
    rows = []
    for view in views:
        rows.append((short(view.id), str(view.number), view.at[:10], _summary(view)))
        for sentence in _check_outcomes(view):
            rows.append(("", "", "", sentence))
    table(("id", "tick", "ran", "what it did"), rows)


def _summary(view: "TickView") -> str:
    counts = []
    for action in ("removed", "merged", "proposed", "flagged", "moved", "reminding"):
        if lessons := getattr(view, action):
            counts.append(f"{len(lessons):,} {action}")
    if not counts:
        return view.summary
    return f"{view.summary} {', '.join(counts)}."


def _check_outcomes(view: "TickView") -> list[str]:
    """A sentence for each finding that the tick settled, and for each lesson that it removed for being overruled."""
    sentences = []
    for change in view.changes:
        name = short(change.commit)
        if change.pull_request:
            name += f" (#{change.pull_request})"
        for finding in change.findings:
            outcome = _FATES[finding.fate]
            if finding.where:
                outcome += f" at {finding.where}"
            sentences.append(f"In {name}, {short(finding.lesson.id)} {outcome}.")
    for lesson in view.abandoned:
        sentences.append(f"Removed {short(lesson.id)}: accepted changes kept overruling it.")
    return sentences
