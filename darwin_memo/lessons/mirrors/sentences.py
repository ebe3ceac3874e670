"""What following the rule files did, in sentences."""

from collections.abc import Iterator, Sequence

from darwin_memo.base.text import one_line
from darwin_memo.ledger.records import short
from darwin_memo.lessons.mirrors.follow import Step
from darwin_memo.lessons.mirrors.pairing import lead_ins, without_lead_in

_LISTED = 20
_SAID = {
    "changed": "Reword {lesson}, as {file} has it now.",
    "left": "Remove {lesson}: it is no longer a rule of {file}.",
    "held": "Hold {lesson} from {file} for review.",
    "returned": "Restore {lesson}: it is a rule of {file}.",
    "added": "Add {lesson} from {file}.",
    "moved": "Update {lesson} to the heading, paths and place that it has in {file}.",
}


def sentences(steps: Sequence[Step]) -> Iterator[str]:
    """The weightiest first, each without a lead-in that it shares with others."""
    shared = lead_ins([step.text for step in steps], [])
    for step in sorted(steps, key=lambda step: (not step.check_waits, list(_SAID).index(step.what)))[:_LISTED]:
        own = without_lead_in(step.text, shared)
        said = _SAID[step.what].format(lesson=f"{short(step.lesson)} ({one_line(own, 50)})", file=step.file)
        yield f"{said} Its check only reminds until it is approved." if step.check_waits else said
    if unlisted := len(steps[_LISTED:]):
        yield f"Follow {unlisted:,} more changes in the rule files."
