"""A job summary in Markdown. Test names and lesson text stay text in it."""

import re

from darwin_memo.base.text import one_line, printable
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.tasks.evaluation.failures import failing_on_head
from darwin_memo.tasks.settle import Judgement

# GitHub drops a summary of over 1 MiB. The report in the artifact lists everything.
SHOWN = 50


def code(text: str, width: int = 300) -> str:
    """As a code span, in which GitHub reads no markup and makes no link, mention or emoji."""
    line = printable(one_line(text, width))
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def cell(text: str) -> str:
    """A table's cells are split at pipes before code spans are read, and backslashes can undo an escape."""
    return code(text).replace("|", "¦")


def skipped(reason: str) -> str:
    return f"## darwin-memo: nothing to evaluate\n\n{reason}\n\nNo test was run: this job is not a test gate.\n"


def planned(notes: list[str]) -> str:
    return "".join(f"{note}\n\n" for note in notes)


def new_lessons(number: int, store: str) -> str:
    said = f"This change adds {count(number, 'lesson')} in {code(f'{store}/lessons')}, which agents will be shown."
    return f"\n{said} Review that like code.\n\n" if number else ""


def disputes(lessons: list[str]) -> str:
    names = ", ".join(f"`{short(each)}`" for each in lessons[:SHOWN])
    effect = "Hooks hold back what only an agent stands behind, until you decide with `darwin-memo review`."
    return f"\nThis change disputes {count(len(lessons), 'lesson')}: {names}. {effect}\n\n" if lessons else ""


def swept(outcome: str, plan: list[str], learning: str | None) -> str:
    lines = ["## darwin-memo: the sweep", "", outcome, "", *(f"- {code(step)}" for step in plan[:SHOWN])]
    if plan[SHOWN:]:
        lines.append(f"- and {len(plan) - SHOWN:,} more, in the job's log")
    if learning:
        lines += ["", learning]
    return "\n".join([*lines, ""])


def attempt(judgement: Judgement, shard: int, shards: int, pull_request: bool) -> str:
    abstained = judgement.result == "abstained"
    title = "abstained" if abstained else f"{len(judgement.fixed)} fixed, {len(judgement.broke)} broke"
    excused = {*judgement.waivable, *judgement.waived}
    if judgement.broke and excused.issuperset(judgement.broke):
        title += ", all of them tests that this change updates"
    if judgement.reproduced:
        own = count(len(judgement.reproduced), "new or edited test")
        title = f"{own} would fail without this change. Existing tests: {title}"
    if failing := failing_on_head(judgement.left_out):
        title += ", but head is not green"
    unless_merged = bool(judgement.waivable and not judgement.waived)
    change = "Change if not merged" if unless_merged else "Provisional change"
    lines = [
        f"## darwin-memo: {title}{f' (shard {shard} of {shards})' if shards > 1 else ''}",
        "",
        code(judgement.reason, 1000) if abstained else judgement.reason,
        "",
        f"Base `{short(judgement.base)}`, head `{short(judgement.head)}`, evaluation `{short(judgement.fingerprint)}`.",
        "",
        "### Lessons consulted",
        "",
        f"| Lesson | Text | Share | {change} | Energy after | Standing |",
        "|---|---|--:|--:|--:|---|",
        *(
            f"| `{short(each.id)}` | {cell(each.text)} | {each.share:g} | {each.change:+.2f} | {each.energy:.2f} "
            f"| {each.standing or ''}{f' at {cell(each.where)}' if each.where else ''} |"
            for each in judgement.lessons[:SHOWN]
        ),
    ]
    for shown, now in list(judgement.successors.items())[:SHOWN]:
        lines += ["", f"The agent was shown `{short(shown)}`, which `{short(now)}` has replaced since."]
    if unless_merged:
        lines += ["", "Once this is merged, the tests that it updates on purpose cost nothing."]
    if resting := [f"`{short(each.id)}`" for each in judgement.lessons[:SHOWN] if each.rest]:
        lines += [
            "",
            f"Only a fixed test adds energy. But once this is merged, these stop losing it: {', '.join(resting)}.",
        ]
    if records := [each for each in judgement.lessons[:SHOWN] if each.findings]:
        lines += ["", "Their checks so far:", "", *(f"- `{short(each.id)}`: {code(each.findings)}" for each in records)]
    left_out = [f"{case}: {why}" for case, why in judgement.left_out.items() if case not in failing]
    once = "if this is merged" if pull_request else "once this is on the default branch"
    waived = "Waived" if judgement.waived else f"Waived {once}"
    for heading, cases in (
        ("Fixed", judgement.fixed),
        ("Broke", [case for case in judgement.broke if case not in excused]),
        (f"{waived}, since head's own tests pass or drop them", judgement.waivable or judgement.waived),
        ("Failing on head, and not counted", [f"{case}: {why}" for case, why in failing.items()]),
        ("Flaky", judgement.flaky),
        ("Reproduced: new or edited tests that fail on base and pass on head", judgement.reproduced),
        ("Left out", left_out),
    ):
        if cases:
            lines += ["", f"### {heading} ({len(cases):,})", "", *(f"- {code(case)}" for case in cases[:SHOWN])]
            lines += [f"- and {len(cases) - SHOWN:,} more, in the artifact's report"] if cases[SHOWN:] else []
    closing = "No energy moves, and the ticket stays pending."
    if not abstained:
        scope = "this shard" if shards > 1 else "this attempt"
        closing = (
            "A lesson's energy is how long it will be kept, and its share is its part in this task's credit or blame. "
            f"These changes come from {scope} alone, and count only once the pull request is merged or closed."
        )
    return "\n".join([*lines, "", f"{closing} This job is not a test gate.", ""])
