"""tick."""

import click

from darwin_memo.cli.context import Context, command, say
from darwin_memo.tick import run as ticking


@command("tick")
@click.option("--count", type=click.IntRange(1, ticking.TICKS_LIMIT), metavar="N", help="How many ticks to run.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and write nothing.")
@click.option("--if-due", is_flag=True, help="One tick for each day with commits that has not had one.")
def tick(context: Context, count: int | None, dry_run: bool, if_due: bool) -> None:
    """Charge upkeep, replay, merge duplicates, and remove what has run out."""
    context.show(ticking.tick(context.store, count=count, dry_run=dry_run, if_due=if_due), _describe)


def _describe(result: ticking.Ticked) -> None:
    if not result.ticks:
        say("No tick is due: every day with a commit has had one.")
        return
    span = f"tick {result.tick}" if result.ticks == 1 else f"ticks {result.tick - result.ticks + 1} to {result.tick}"
    say(
        f"{'Would run' if result.dry_run else 'Ran'} {span}:",
        "  Charge upkeep.",
        *(f"  {line}" for line in result.plan),
    )
    if result.dry_run:
        say("Nothing was written.")
        return
    if result.removed or result.merged:
        say("Bring a lesson back with: darwin-memo restore ID")
    if result.proposed or result.drafted or result.conflicts or result.stale:
        say("See what waits for a decision with: darwin-memo review")
