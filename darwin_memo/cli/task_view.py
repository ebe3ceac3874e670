"""One task, for people."""

from darwin_memo.base.text import one_line
from darwin_memo.cli.context import say
from darwin_memo.cli.impact import seconds_in_words, tokens_in_words
from darwin_memo.cli.tables import table
from darwin_memo.ledger.reasons import day
from darwin_memo.ledger.records import Cases, short
from darwin_memo.web.views.tasks import Task


def describe_task(task: Task) -> None:
    span = f"from {short(task.base)}{f' to {short(task.head)}' if task.head else ''}"
    say(f"{short(task.id)}  {task.name} ({task.status}, {day(task.at)}), {span}.")
    say(task.summary, f"Tokens served: {tokens_in_words(task.cost)}. Evaluation: {seconds_in_words(task.cost)}.")
    repaired = task.cases.get("repaired", Cases())
    for sort, cases in task.cases.items():
        if sort == "broke":
            cases = Cases(cases.count - repaired.count, tuple(case for case in cases.ids if case not in repaired.ids))
        say(*(f"  {sort:<10}  {case}" for case in cases.ids))
        say(f"  {sort:<10}  ...and {more:,} more" if (more := cases.count - len(cases.ids)) else None)
    rows = [
        (
            short(each.lesson.id),
            " at ".join(filter(None, (each.standing, each.where))),
            *(f"{each.share:g}", f"{each.change:+.2f}", one_line(each.lesson.text, 100)),
        )
        for each in task.lessons
    ]
    if rows:
        say("")
        table(("id", "standing", "share", "change", "lesson"), rows)
    for stake in task.lessons:
        if stake.outside:
            say(f"{short(stake.lesson.id)} is not blamed for what broke outside its paths.")
