"""impact."""

import click

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import Context, command, say
from darwin_memo.cli.tables import table
from darwin_memo.ledger.reasons import count, day
from darwin_memo.ledger.records import short
from darwin_memo.trials import impact as counting
from darwin_memo.trials.costs import Cost

_SHOWN = 10


@command("impact")
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", default=counting.DAYS, show_default=True)
@click.option("--as-of", metavar="DATE", help="The days up to the end of that one, in UTC.")
@click.option("--all", "everything", is_flag=True, help="List all that is counted, and each task's cost.")
def impact(context: Context, days: int, as_of: str | None, everything: bool) -> None:
    """Count mistakes caught, errors met and lessons learned, and what they cost."""

    def describe(found: counting.Impact) -> None:
        say(*figures_in_words(found.figures))
        if deeds := found.deeds if everything else found.deeds[:_SHOWN]:
            say("")
            table(("date", "what", "task", "id", "lesson"), (row for deed in deeds for row in _rows(deed)))
            say(f"--all lists {more:,} more." if (more := len(found.deeds) - len(deeds)) else None)
        if everything and found.costs:
            say("")
            table(("date", "id", "tokens", "evaluation", "task"), map(_cost_row, found.costs))
        say("", "These are counts of what was recorded, and show no saving. `darwin-memo trial` can measure one.")

    context.show(counting.impact(context.store, days=days, as_of=as_of), describe)


def figures_in_words(found: counting.Figures) -> list[str]:
    def noted(known: str, lacking: int) -> str:
        return "; ".join(filter(None, (known, f"not recorded for {count(lacking, 'task')}" if lacking else "")))

    local = f"{_minutes(found.local_seconds)} min outside CI" if found.local_seconds else ""
    served = f"in {count(found.tasks, 'task')}" if found.tokens or not found.uncounted else ""
    tools = f"{found.tool_tokens:,} more a request for the tools' definitions"
    tokens = "-" if found.uncounted and not found.tokens else f"{found.tokens:,}"
    minutes = "-" if found.untimed and not found.ci_seconds else _minutes(found.ci_seconds)
    rows = (
        (
            "Mistakes caught",
            f"{found.caught:,}",
            f"{found.overruled:,} more overruled" if found.overruled else "none overruled",
        ),
        ("Errors met by a lesson", f"{found.errors:,}", f"{found.mended:,} then went away"),
        ("Lessons learned", f"{found.learned:,}", f"{found.by_agents:,} from agents; {found.held:,} more held"),
        ("Tokens served", tokens, f"{noted(served, found.uncounted)}; {tools}"),
        ("CI minutes", minutes, noted(local, found.untimed)),
    )
    width = max(len(value) for _, value, _ in rows)
    span = f"From {day(found.since)} to {day(found.until)}:"
    return [span, *(f"  {name:<22}  {value:>{width}}  {note}".rstrip() for name, value, note in rows)]


def _minutes(seconds: int) -> str:
    """Rounded up to a tenth, so that a cost never reads as none."""
    return f"{-(-seconds // 6) / 10:,.1f}".removesuffix(".0")


def _rows(deed: counting.Deed) -> list[tuple[str, ...]]:
    what = {
        "caught": f"caught at {deed.where}" if deed.where else "caught",
        "error": "error, went away" if deed.mended else "error",
        "learned": f"learned ({deed.origin})",
    }[deed.kind]
    task = f"{short(deed.task)} {one_line(deed.name or '', 50)}" if deed.task else ""
    if deed.commit and not task:
        task = f"{short(deed.commit)} #{deed.pull_request}" if deed.pull_request else short(deed.commit)
    return [
        (deed.at[:10], what, task, short(each.id), one_line(each.text or "(forgotten)", 100)) for each in deed.lessons
    ]


def _cost_row(cost: Cost) -> tuple[str, ...]:
    return cost.at[:10], short(cost.task), tokens_in_words(cost), seconds_in_words(cost), one_line(cost.name, 60)


def tokens_in_words(cost: Cost) -> str:
    if cost.uncounted:
        return f"over {cost.tokens:,}" if cost.tokens else "not recorded"
    return f"{cost.tokens:,}"


def seconds_in_words(cost: Cost) -> str:
    if cost.seconds is None:
        return "not recorded" if cost.untimed else "none counted"
    places = ((cost.seconds.ci, "in CI"), (cost.seconds.local, "locally"))
    return " and ".join(f"{seconds:,} s {place}" for seconds, place in places if seconds) or "0 s"
