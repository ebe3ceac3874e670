"""The commands that find out whether memory pays: impact, trial and report."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import click

from darwin_memo.agents.clients import CLIENTS
from darwin_memo.base.text import one_line
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.cli.tables import join_present, seconds_in_words, table, tokens_in_words
from darwin_memo.impact import DEFAULT_DAYS, Cost, CountedEvent, Figures, Impact, impact
from darwin_memo.ledger.records import short
from darwin_memo.ledger.wording import count, day, times
from darwin_memo.optional.trials import report
from darwin_memo.optional.trials.saved import ARMS
from darwin_memo.optional.trials.trial import Design, Tried, run_trial
from darwin_memo.optional.trials.verdicts import ArmSummary, Estimate, in_percentage_points

_MAX_DEEDS = 10
_MAX_LESSONS = 50
_POSITIVE = click.IntRange(min=1)
_AMOUNT = click.FloatRange(0, 1e6)
_ARM_TITLES = {"none": "no memory", "file": "a plain file", "memory": "memory", "irrelevant": "irrelevant lessons"}
_STOP_MESSAGES = {
    "budget": "Stopped at the budget.",
    "unknown cost": "Stopped: the agent's output gave no cost, so the budget cannot be kept. Use --max-runs instead.",
    "runs": "Stopped at --max-runs.",
    "time": "Stopped at --max-minutes.",
}


@command("impact")
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", default=DEFAULT_DAYS, show_default=True)
@click.option("--as-of", metavar="DATE", help="The days up to the end of that one, in UTC.")
@click.option("--all", "everything", is_flag=True, help="List all that is counted, and each task's cost.")
def impact_command(context: Context, days: int, as_of: str | None, everything: bool) -> None:
    """Count mistakes caught, errors met and lessons learned, and what they cost."""
    context.show(impact(context.store, days=days, as_of=as_of), partial(_describe_impact, everything=everything))


def _describe_impact(result: Impact, everything: bool) -> None:
    say(*figures_in_words(result.figures))
    deeds = result.deeds if everything else result.deeds[:_MAX_DEEDS]
    if deeds:
        rows = []
        for deed in deeds:
            for lesson in deed.lessons:
                text = one_line(lesson.text or "(forgotten)", 100)
                rows.append((deed.at[:10], _what_happened(deed), _task_or_commit(deed), short(lesson.id), text))
        say("")
        table(("date", "what", "task", "id", "lesson"), rows)
        if more := len(result.deeds) - len(deeds):
            say(f"--all lists {more:,} more.")
    if everything and result.costs:
        cost_rows = [_cost_row(cost) for cost in result.costs]
        say("")
        table(("date", "id", "tokens", "evaluation", "task"), cost_rows)
    say("", "These are counts of what was recorded, and show no saving. `darwin-memo trial` can measure one.")


def figures_in_words(figures: Figures) -> list[str]:
    overruled = "none overruled"
    if figures.overruled:
        overruled = f"{figures.overruled:,} more overruled"
    rows = (
        ("Mistakes caught", f"{figures.caught:,}", overruled),
        ("Errors met by a lesson", f"{figures.errors:,}", f"{figures.mended:,} then went away"),
        ("Lessons learned", f"{figures.learned:,}", f"{figures.by_agents:,} from agents; {figures.held:,} more held"),
        _tokens_row(figures),
        _minutes_row(figures),
    )
    width = max(len(value) for _, value, _ in rows)
    lines = [f"  {name:<22}  {value:>{width}}  {note}".rstrip() for name, value, note in rows]
    return [f"From {day(figures.since)} to {day(figures.until)}:", *lines]


def _tokens_row(figures: Figures) -> tuple[str, str, str]:
    tools = f"{figures.tool_tokens:,} more a request for the tools' definitions"
    note = join_present("; ", _not_recorded(figures.uncounted), tools)
    if figures.uncounted and not figures.tokens:
        return "Tokens served", "-", note
    return "Tokens served", f"{figures.tokens:,}", f"in {count(figures.tasks, 'task')}; {note}"


def _minutes_row(figures: Figures) -> tuple[str, str, str]:
    note = _not_recorded(figures.untimed)
    if figures.local_seconds:
        note = join_present("; ", f"{_minutes(figures.local_seconds)} min outside CI", note)
    if figures.untimed and not figures.ci_seconds:
        return "CI minutes", "-", note
    return "CI minutes", _minutes(figures.ci_seconds), note


def _not_recorded(tasks: int) -> str:
    return f"not recorded for {count(tasks, 'task')}" if tasks else ""


def _minutes(seconds: int) -> str:
    """Minutes, rounded up to a tenth so that a cost never reads as none."""
    tenths = math.ceil(seconds / 6)
    return f"{tenths / 10:,.1f}".removesuffix(".0")


def _what_happened(deed: CountedEvent) -> str:
    if deed.kind == "learned":
        return f"learned ({deed.origin})"
    if deed.kind == "caught" and deed.where:
        return f"caught at {deed.where}"
    if deed.kind == "error" and deed.mended:
        return "error, went away"
    return deed.kind


def _task_or_commit(deed: CountedEvent) -> str:
    if deed.task:
        return f"{short(deed.task)} {one_line(deed.name or '', 50)}"
    if deed.commit and deed.pull_request:
        return f"{short(deed.commit)} #{deed.pull_request}"
    return short(deed.commit or "")


def _cost_row(cost: Cost) -> tuple[str, ...]:
    return cost.at[:10], short(cost.task), tokens_in_words(cost), seconds_in_words(cost), one_line(cost.name, 60)


@command("trial")
@click.option("--agent", metavar="COMMAND", help="A shell command. It gets the prompt on stdin, and for {prompt}.")
@click.option("--client", type=click.Choice(list(CLIENTS)), help="Whose hooks to use, if the command does not show it.")
@click.option("--since", metavar="DATE", help="Take the first tasks from that day on, and not the newest.")
@click.option("--arm", type=click.Choice(ARMS), help="Run only this arm. The arms can run side by side.")
@click.option("--lesson", metavar="ID", help="Give only this lesson.")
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
@click.option("--seed", type=int, default=0, help="Sets the order of arms. Another seed is another trial.")
@click.option("--dry-run", is_flag=True, help="Find the tasks, and run no agent.")
def trial_command(context: Context, **design: Any) -> None:
    """Run your agent on past commits: without lessons, with a plain file, and with our hooks."""
    try:
        context.show(run_trial(context.store, Design(**design)), _describe_trial)
    except KeyboardInterrupt:
        context.notice("The finished runs are kept. The same command goes on.")
        raise


def _describe_trial(result: Tried) -> None:
    if result.study is None:
        for task in result.tasks:
            say(f"{short(task.commit)}  {count(len(task.cases), 'case'):>9}  {one_line(task.text, 80)}")
        say(f"Found {count(len(result.tasks), 'task')}. A trial would make {count(result.planned, 'run')}.")
        return
    cost = "an unknown cost" if result.cost is None else f"${result.cost:.2f}"
    progress = f"{result.done} of {count(result.planned, 'run')} done, at {cost}."
    if result.stopped in _STOP_MESSAGES:
        progress += f" {_STOP_MESSAGES[result.stopped]} The same command goes on."
    say(progress, "")
    _describe_study(result.study)


@command("report")
@click.option("--trial", "name", metavar="ID", help="Only this trial.")
@click.option("--what-if", type=PATH, metavar="CONFIG", help="Replay the real events under this file's economy.")
@click.option("--as-of", metavar="DATE", help="As it stood at the end of that day, in UTC.")
def report_command(context: Context, name: str | None, what_if: Path | None, as_of: str | None) -> None:
    """Say whether memory pays here, by the trials and the holdout."""
    if what_if and as_of:
        raise click.UsageError("--what-if replays every event, so it takes no --as-of.")
    if what_if:
        context.show(report.what_if(context.store, what_if), _describe_what_if)
    else:
        context.show(report.report(context.store, name, as_of=as_of), partial(_describe_report, as_of=as_of))


def _describe_what_if(result: report.WhatIf) -> None:
    replayed = result.replayed.get("active", 0)
    actual = result.actual.get("active", 0)
    active = f"{count(replayed, 'lesson')} would be active, instead of {actual:,}"
    say(result.label, f"After {count(result.tasks, 'task')} and {count(result.ticks, 'tick')}, {active}.")
    if result.missed:
        say(f"{count(result.missed, 'use')} went to lessons that would have been gone by then.")
    if not result.lessons:
        say("No lesson would differ.")
        return
    rows = []
    for lesson in result.lessons[:_MAX_LESSONS]:
        actual_state = f"{lesson.status} {lesson.energy:.2f}"
        replayed_state = f"{lesson.replayed_status} {lesson.replayed_energy:.2f}"
        rows.append((short(lesson.id), actual_state, replayed_state, one_line(lesson.text, 80)))
    table(("id", "actual", "replayed", "lesson"), rows)
    if more := len(result.lessons) - len(rows):
        say(f"{more:,} more differ; --json lists them.")


def _describe_report(result: report.Report, as_of: str | None) -> None:
    for number, study in enumerate(result.studies):
        if number:
            say("")
        _describe_study(study)
    if not result.studies:
        reason = "nothing was measured by then" if as_of else "nothing is measured yet"
        say(f"Inconclusive: {reason}. Run `darwin-memo trial`, or set holdout.share in config.yaml.")
    if result.standings:
        counts = ", ".join(f"{standing} {times(number)}" for standing, number in result.standings.items())
        say("", f"Standings in settled tasks: {counts}.")
    for check in result.checks[:_MAX_LESSONS]:
        say(f"  {short(check.id)}  {one_line(check.text, 100)}", f"            {check.findings}")


def _describe_study(study: report.Study) -> None:
    say(study.title)
    if study.agent:
        say(f"Agent: {one_line(study.agent, 200)}")
    say(study.comparison.summary)
    if study.comparison.against_file:
        say(study.comparison.against_file)
    for warning in study.warnings:
        say(f"Warning: {warning}")
    say("")
    rows = [_arm_row(arm) for arm in study.comparison.arms]
    if rows:
        table(("arm", "tasks / runs", "success", "regressions", "served", "used", "cost per resolved"), rows)
        say("Served and used are tokens a run. Intervals are 95%.")
    if any(arm.findings is not None for arm in study.comparison.arms):
        say("")
        count_rows = [_counts_row(arm) for arm in study.comparison.arms]
        table(("arm", "tool calls", "findings left", "repeated failures"), count_rows)
        say("")
    for difference in study.comparison.differences:
        success = in_percentage_points(difference.success)
        figures = f"success {success}; regressions {in_percentage_points(difference.regressions)}"
        if difference.cost_per_resolved:
            figures += f"; cost per resolved task {_estimate_in_words(difference.cost_per_resolved, '{:+.2f}')} USD"
        say(f"Against {_ARM_TITLES[difference.against]}: {figures}.")
    if study.changes:
        say("", "In the trial's own store:")
        change_rows = []
        for change in study.changes:
            change_rows.append((short(change.task), change.what, short(change.lesson), one_line(change.text, 100)))
        table(("task", "what", "id", "lesson"), change_rows)


def _counts_row(arm: ArmSummary) -> tuple[str, ...]:
    totals = (arm.tool_calls, arm.findings, arm.repeated_failures)
    return _ARM_TITLES[arm.arm], *("unknown" if total is None else f"{total:,}" for total in totals)


def _arm_row(arm: ArmSummary) -> tuple[str, ...]:
    success = _estimate_in_words(arm.success, "{:.0%}")
    regressions = _estimate_in_words(arm.regressions, "{:.0%}")
    used = "unknown" if arm.tokens is None else f"{arm.tokens:,.0f}"
    cost = _estimate_in_words(arm.cost_per_resolved, "${:.2f}")
    return _ARM_TITLES[arm.arm], f"{arm.tasks} / {arm.runs}", success, regressions, f"{arm.served:,.0f}", used, cost


def _estimate_in_words(estimate: Estimate | None, template: str) -> str:
    if estimate is None:
        return "unknown"
    value = template.format(estimate.value)
    if estimate.low is None:
        return value
    return f"{value} ({template.format(estimate.low)} to {template.format(estimate.high)})"
