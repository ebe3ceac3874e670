"""What a person should look at in an active lesson, and an agent should be warned of."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Lesson, has_check, short
from darwin_memo.ledger.room import is_discredited
from darwin_memo.ledger.state import Account, State

# These ask a person to change the lesson, and tell an agent nothing.
FLAGS_FOR_PEOPLE = ("unrelated", "overruled", "unapproved")
# A lesson is flagged once its recent tasks have given it such a standing this often.
_UNRELATED_TO_FLAG = 3
_OVERRULED_TO_FLAG = 2


class Flag(Struct, frozen=True):
    """A reason to look at a lesson. `other` is another lesson's id."""

    kind: Literal["disputed", "empty", "overwrote", "contradicts", "stale", "unrelated", "overruled", "unapproved"]
    reason: str
    other: str | None = None


def flags(account: Account, state: State, economy: Economy) -> list[Flag]:
    if account.status != "active":
        return []
    raised = []
    if account.disputed:
        raised.append(Flag("disputed", "An agent disputed it."))
    if account.energy == 0 and not account.pinned:
        if economy.lifetime(account.kind) is None:
            raised.append(Flag("empty", "It is out of energy, and no tick removes its kind."))
        elif account.rule and is_discredited(account, state.totals):
            raised.append(Flag("empty", "Its record is against it, and no tick removes a rule that its file holds."))
    if account.overwrote:
        reason = f"It replaced {short(account.overwrote)}, an edit made in parallel. Compare the two."
        raised.append(Flag("overwrote", reason, account.overwrote))
    for other in contradicted(account, state):
        raised.append(Flag("contradicts", f"It seems to contradict {short(other)}.", other))
    gone = [path for path in state.citation(account.id).gone if path not in account.excused]
    if gone:
        verb = "is" if len(gone) == 1 else "are"
        raised.append(Flag("stale", f"It may be stale: {', '.join(gone)} {verb} gone."))
    raised.extend(_flags_from_recent_tasks(account))
    return raised


def unapproved_flags(lesson: Lesson, account: Account) -> list[Flag]:
    """The flag for a check that no person has approved, if the lesson has one."""
    if not has_check(lesson) or account.status != "active" or account.vouched:
        return []
    if not lesson.check_waits:
        return [Flag("unapproved", "An agent wrote its check, which only reminds until it is approved.")]
    cause = f"Its rule has changed in {lesson.source}. " if lesson.rule else ""
    return [Flag("unapproved", f"{cause}Its check only reminds until it is approved for these words.")]


def contradicted(account: Account, state: State) -> list[str]:
    """The lessons that it contradicts. That lasts while both are active, until a person has confirmed both."""
    lessons = []
    for other in state.accounts_of(account.conflicts):
        both_confirmed = other.id in account.excused and account.id in other.excused
        if other.status == "active" and not both_confirmed and not are_both_kept(account, other):
            lessons.append(other.id)
    return lessons


def are_both_kept(one: Account, other: Account) -> bool:
    """Whether a person saw the two side by side, as they are worded now, and kept both."""
    return other.id in one.apart and one.id in other.apart


def _flags_from_recent_tasks(account: Account) -> Iterator[Flag]:
    tasks = len(account.recent)
    unrelated = account.recent.count("unrelated")
    overruled = account.recent.count("overruled")
    caught = account.recent.count("caught")
    if unrelated >= _UNRELATED_TO_FLAG and 2 * unrelated > tasks:
        advice = "Narrow its paths or cues, reword it so that it names what it is about, or remove it."
        yield Flag("unrelated", f"It was unrelated to {unrelated} of its last {tasks} tasks. {advice}")
    if account.checks.reminds:
        fates = account.checks.recent_fates
        times = fates.count("overruled")
        fact = f"Its check only reminds: it was overruled in {times} of its last {len(fates)} findings."
        yield Flag("overruled", f"{fact} Narrow its pattern or paths, confirm it as it is, or remove it.")
    elif overruled >= _OVERRULED_TO_FLAG and overruled >= caught:
        fact = f"It was overruled in {overruled} of its last {overruled + caught} findings."
        yield Flag("overruled", f"{fact} Narrow its pattern or paths, reword it so that people see why, or remove it.")
