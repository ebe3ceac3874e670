"""What a person should look at in an active lesson, and an agent should be warned of."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import Lesson, has_check, short
from darwin_memo.ledger.room import is_discredited
from darwin_memo.ledger.state import Account, State

# These ask a person to change the lesson, and tell an agent nothing.
FOR_PEOPLE = ("unrelated", "overruled", "unapproved")
_OFTEN = 3


class Flag(Struct, frozen=True):
    """`other` is another lesson's id."""

    kind: Literal["disputed", "empty", "overwrote", "contradicts", "stale", "unrelated", "overruled", "unapproved"]
    reason: str
    other: str | None = None


def flags(account: Account, state: State, economy: Economy) -> list[Flag]:
    found: list[Flag] = []
    if account.status != "active":
        return found
    if account.disputed:
        found.append(Flag("disputed", "An agent disputed it."))
    if account.energy == 0 and economy.lifetime(account.kind) is None and not account.pinned:
        found.append(Flag("empty", "It is out of energy, and no tick removes its kind."))
    elif account.energy == 0 and account.rule and not account.pinned and is_discredited(account, state.totals):
        found.append(Flag("empty", "Its record is against it, and no tick removes a rule that its file holds."))
    if other := account.overwrote:
        found.append(
            Flag("overwrote", f"It replaced {short(other)}, an edit made in parallel. Compare the two.", other)
        )
    for other in contradicted(account, state):
        found.append(Flag("contradicts", f"It seems to contradict {short(other)}.", other))
    citation = state.cited.get(account.id)
    if citation and (gone := [path for path in citation.gone if path not in account.excused]):
        found.append(Flag("stale", f"It may be stale: {', '.join(gone)} {'are' if gone[1:] else 'is'} gone."))
    found += _unheeded(account)
    return found


def unapproved(lesson: Lesson, account: Account) -> list[Flag]:
    if not has_check(lesson) or account.status != "active" or account.vouched:
        return []
    if not lesson.check_waits:
        return [Flag("unapproved", "An agent wrote its check, which only reminds until it is approved.")]
    cause = f"Its rule has changed in {lesson.source}. " if lesson.rule else ""
    return [Flag("unapproved", f"{cause}Its check only reminds until it is approved for these words.")]


def _unheeded(account: Account) -> Iterator[Flag]:
    tasks = len(account.recent)
    unrelated, overruled, caught = map(account.recent.count, ("unrelated", "overruled", "caught"))
    if unrelated >= _OFTEN and 2 * unrelated > tasks:
        advice = "Narrow its paths or cues, reword it so that it names what it is about, or remove it."
        yield Flag("unrelated", f"It was unrelated to {unrelated} of its last {tasks} tasks. {advice}")
    if account.checks.reminds:
        mended = account.checks.mended
        said = f"Its check only reminds: it was overruled in {mended.count(False)} of its last {len(mended)} findings."
        yield Flag("overruled", f"{said} Narrow its pattern or paths, confirm it as it is, or remove it.")
    elif overruled >= _OFTEN - 1 and overruled >= caught:
        advice = "Narrow its pattern or paths, reword it so that people see why, or remove it."
        said = f"It was overruled in {overruled} of its last {overruled + caught} findings."
        yield Flag("overruled", f"{said} {advice}")


def contradicted(account: Account, state: State) -> list[str]:
    """A contradiction stands while both lessons are active, until a person has confirmed both."""
    return [
        other.id
        for other in filter(None, map(state.accounts.get, account.conflicts))
        if other.status == "active"
        and not (other.id in account.excused and account.id in other.excused)
        and not resolved(account, other)
    ]


def resolved(one: Account, other: Account) -> bool:
    """Whether a person saw the two side by side, as they are worded now, and kept both."""
    return other.id in one.apart and one.id in other.apart
