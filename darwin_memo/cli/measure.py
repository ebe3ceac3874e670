"""impact."""

from pathlib import Path
from typing import Any

import click

from darwin_memo import impact as counting
from darwin_memo.base.text import one_line
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.cli.tables import table
from darwin_memo.impact import Cost
from darwin_memo.ledger.reasons import count, day, times
from darwin_memo.ledger.records import short
from darwin_memo.optional.trials import report as reporting
from darwin_memo.optional.trials import trial as trying
from darwin_memo.optional.trials.verdicts import Estimate, points

# JOINED impact:
# impact.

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


# JOINED trials:
# trial and report.

_POSITIVE = click.IntRange(min=1)
_AMOUNT = click.FloatRange(0, 1e6)
_ARMS = {"none": "no memory", "memory": "memory", "irrelevant": "irrelevant lessons"}
_STOPS = {
    "budget": "Stopped at the budget.",
    "unknown cost": "Stopped: the agent's output gave no cost, so the budget cannot be kept. Use --max-runs instead.",
    "runs": "Stopped at --max-runs.",
    "time": "Stopped at --max-minutes.",
}
_SHOWN_TRIALS = 50


@command("trial")
@click.option("--agent", metavar="COMMAND", help="A shell command. It gets the prompt on stdin, and for {prompt}.")
@click.option("--lesson", metavar="ID", help="Serve this one lesson to every task.")
@click.option("--tasks", type=_POSITIVE, metavar="N", default=20, show_default=True)
@click.option(
    "--repeats", type=_POSITIVE, metavar="N", default=1, show_default=True, help="Runs of a task in each arm."
)
@click.option("--depth", type=_POSITIVE, metavar="N", default=300, show_default=True, help="Commits to look through.")
@click.option("--include-later", is_flag=True, help="Also serve lessons written after a task. The report warns.")
@click.option("--own-tests", is_flag=True, help="Judge by each commit's own test files, not the whole suite.")
@click.option("--budget", type=_AMOUNT, metavar="USD", help="Start no run once the trial has cost this much.")
@click.option("--max-runs", type=_POSITIVE, metavar="N", help="Stop after this many more runs.")
@click.option("--max-minutes", type=_AMOUNT, metavar="N", help="Start no run after this time.")
@click.option("--agent-timeout", type=click.FloatRange(1, 604_800), metavar="SECONDS", default=1800, show_default=True)
@click.option("--seed", type=int, default=0, help="Sets the order. Another seed is another trial.")
@click.option("--dry-run", is_flag=True, help="Find the tasks, and run no agent.")
def trial(context: Context, **design: Any) -> None:
    """Run your agent on past commits, with and without lessons. Run it again to resume."""

    def describe(result: trying.Tried) -> None:
        if result.study is None:
            say(
                *(
                    f"{short(each.commit)}  {count(len(each.cases), 'case'):>9}  {one_line(each.text, 80)}"
                    for each in result.tasks
                )
            )
            say(f"Found {count(len(result.tasks), 'task')}. A trial would make {count(result.planned, 'run')}.")
            return
        cost = "an unknown cost" if result.cost is None else f"${result.cost:.2f}"
        stopped = f" {_STOPS[result.stopped]} The same command goes on." if result.stopped in _STOPS else ""
        say(f"{result.done} of {count(result.planned, 'run')} done, at {cost}.{stopped}", "")
        _describe_study(result.study)

    try:
        context.show(trying.trial(context.store, trying.Design(**design)), describe)
    except KeyboardInterrupt:
        context.notice("The finished runs are kept. The same command goes on.")
        raise


@command("report")
@click.option("--trial", "name", metavar="ID", help="Only this trial.")
@click.option("--what-if", type=PATH, metavar="CONFIG", help="Replay the real events under this file's economy.")
@click.option("--as-of", metavar="DATE", help="As it stood at the end of that day, in UTC.")
def report(context: Context, name: str | None, what_if: Path | None, as_of: str | None) -> None:
    """Say whether memory pays here, by the trials and the holdout."""

    def describe(found: reporting.Report) -> None:
        for number, study in enumerate(found.studies):
            say("" if number else None)
            _describe_study(study)
        if not found.studies:
            lacking = "nothing was measured by then" if as_of else "nothing is measured yet"
            say(f"Inconclusive: {lacking}. Run `darwin-memo trial`, or set holdout.share in config.yaml.")
        if found.standings:
            counts = ", ".join(f"{standing} {times(number)}" for standing, number in found.standings.items())
            say("", f"Standings in settled tasks: {counts}.")
        for each in found.checks[:_SHOWN_TRIALS]:
            say(f"  {short(each.id)}  {one_line(each.text, 100)}", f"            {each.findings}")

    if what_if and as_of:
        raise click.UsageError("--what-if replays every event, so it takes no --as-of.")
    if what_if:
        context.show(reporting.what_if(context.store, what_if), _describe_replay)
    else:
        context.show(reporting.report(context.store, name, as_of=as_of), describe)


def _shown(found: Estimate | None, form: str) -> str:
    if found is None:
        return "unknown"
    span = f" ({form.format(found.low)} to {form.format(found.high)})" if found.low is not None else ""
    return form.format(found.value) + span


def _describe_study(study: reporting.Study) -> None:
    found = study.comparison
    say(
        study.title,
        study.agent and f"Agent: {one_line(study.agent, 200)}",
        found.summary,
        *(f"Warning: {each}" for each in study.warnings),
        "",
    )
    rows = [
        (
            *(
                _ARMS[arm.arm],
                f"{arm.tasks} / {arm.runs}",
                _shown(arm.success, "{:.0%}"),
                _shown(arm.regressions, "{:.0%}"),
            ),
            *(
                f"{arm.served:,.0f}",
                "unknown" if arm.tokens is None else f"{arm.tokens:,.0f}",
                _shown(arm.cost_per_resolved, "${:.2f}"),
            ),
        )
        for arm in found.arms
    ]
    if rows:
        table(("arm", "tasks / runs", "success", "regressions", "served", "used", "cost per resolved"), rows)
        say("Served and used are tokens a run. Intervals are 95%.")
    for each in found.differences:
        cost = (
            f"; cost per resolved task {_shown(each.cost_per_resolved, '{:+.2f}')} USD"
            if each.cost_per_resolved
            else ""
        )
        rates = f"success {points(each.success)}; regressions {points(each.regressions)}"
        say(f"Against {_ARMS[each.against]}: {rates}{cost}.")


def _describe_replay(found: reporting.WhatIf) -> None:
    replayed, actual = (counts.get("active", 0) for counts in (found.replayed, found.actual))
    active = f"{count(replayed, 'lesson')} would be active, instead of {actual:,}"
    say(found.label, f"After {count(found.tasks, 'task')} and {count(found.ticks, 'tick')}, {active}.")
    say(f"{count(found.missed, 'use')} went to lessons that would have been gone by then." if found.missed else None)
    rows = [
        (
            short(each.id),
            f"{each.status} {each.energy:.2f}",
            f"{each.replayed_status} {each.replayed_energy:.2f}",
            one_line(each.text, 80),
        )
        for each in found.lessons[:_SHOWN_TRIALS]
    ]
    table(("id", "actual", "replayed", "lesson"), rows) if rows else say("No lesson would differ.")
    say(
        f"{len(found.lessons) - _SHOWN_TRIALS:,} more differ; --json lists them."
        if found.lessons[_SHOWN_TRIALS:]
        else None
    )
