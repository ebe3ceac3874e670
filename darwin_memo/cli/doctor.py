"""doctor."""

import sys

import click

from darwin_memo.cli.context import REFUSED, Context, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.setup.doctor.checkup import Diagnosis, diagnose


@command("doctor")
@click.option("--evaluate", is_flag=True, help="Also install the project and run its tests, in a fresh clone of HEAD.")
def doctor(context: Context, evaluate: bool) -> None:
    """Check the store and its set-up, and say why it is not learning."""
    diagnosis = diagnose(context.store, evaluate=evaluate)
    context.show(diagnosis, _describe)
    if not diagnosis.ok:
        sys.exit(REFUSED)


def _describe(diagnosis: Diagnosis) -> None:
    for each in diagnosis.findings:
        level = each.level.upper() if each.level == "problem" else each.level
        say(f"{level:<8} {each.check:<12} {' '.join(each.message.split())}", each.remedy and f"{'':<21} {each.remedy}")
    problems = sum(each.level == "problem" for each in diagnosis.findings)
    say("", f"Found {count(problems, 'problem')}." if problems else "Found no problem.")
