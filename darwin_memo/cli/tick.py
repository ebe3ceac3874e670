"""tick and ticks."""

from collections.abc import Iterator

import click

from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.tables import table
from darwin_memo.ledger.records import short
from darwin_memo.tick import run as ticking

_FATES = {"caught": "caught a mistake", "overruled": "was overruled"}


@command("tick")
@click.option("--count", type=click.IntRange(1, ticking.TICKS_LIMIT), metavar="N", help="How many ticks to run.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and write nothing.")
@click.option("--if-due", is_flag=True, help="One tick for each day with commits that has not had one.")
def tick(context: Context, count: int | None, dry_run: bool, if_due: bool) -> None:
    """Settle checks, charge upkeep, replay, merge duplicates, and make room."""
    context.show(ticking.tick(context.store, count=count, dry_run=dry_run, if_due=if_due), _describe)


@command("ticks")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", default=50, show_default=True)
def ticks(context: Context, limit: int) -> None:
    """List what the last ticks did."""
    from darwin_memo.web import tick_views as viewing

    def rows(tick: viewing.TickView) -> Iterator[tuple[str, ...]]:
        sorts = ("removed", "merged", "proposed", "flagged", "moved", "reminding")
        deeds = ", ".join(f"{len(lessons):,} {sort}" for sort in sorts if (lessons := getattr(tick, sort)))
        yield short(tick.id), str(tick.number), tick.at[:10], f"{tick.summary} {deeds}." if deeds else tick.summary
        for change in tick.changes:
            name = f"{short(change.commit)} (#{change.pull_request})" if change.pull_request else short(change.commit)
            for finding in change.findings:
                place = f" at {finding.where}" if finding.where else ""
                yield "", "", "", f"In {name}, {short(finding.lesson.id)} {_FATES[finding.fate]}{place}."
        for lesson in tick.abandoned:
            yield "", "", "", f"Removed {short(lesson.id)}: accepted changes kept overruling it."

    def describe(listed: list[viewing.TickView]) -> None:
        if listed:
            table(("id", "tick", "ran", "what it did"), (row for tick in listed for row in rows(tick)))
        else:
            say("No tick has run yet.")

    with context.store.transaction() as tx:
        found = viewing.ticks(tx, tx.all_steps())[:limit]
    context.show(found, describe, under="ticks")


def _describe(result: ticking.Ticked) -> None:
    if not result.ticks:
        say("No tick is due: every day with a commit has had one.", *result.plan)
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
