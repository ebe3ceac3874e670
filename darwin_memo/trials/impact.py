"""What memory did in the last days, and what that cost. It counts records, and says nothing of what was saved."""

from collections.abc import Iterator
from datetime import date
from typing import Literal

from msgspec import Struct

from darwin_memo.base.dates import calendar_day
from darwin_memo.ledger.records import Lesson, Origin
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.trials.costs import TOOL_TOKENS, Cost, Recent, costs, servings
from darwin_memo.trials.dossiers import Dossier, dossiers
from darwin_memo.trials.findings import Judged, judged_findings

DAYS = 30
DeedKind = Literal["caught", "error", "learned"]


class Named(Struct, frozen=True):
    """A lesson as it stands now. One that was forgotten has no `text`."""

    id: str
    text: str | None


class Deed(Struct, frozen=True, kw_only=True):
    """One thing that is counted. `task` is a settlement's id, or else a ticket's, and `name` is that task's.

    A catch has its finding in `where`, if that was recorded, and the accepted `commit` and `pull_request` in which a
    tick saw it. One that no settlement saw has no task. An error that went away is `mended`.
    """

    kind: DeedKind
    at: str
    lessons: list[Named]
    task: str | None = None
    name: str | None = None
    where: str | None = None
    commit: str | None = None
    pull_request: int | None = None
    mended: bool = False
    origin: Origin | None = None
    source: str | None = None


class Figures(Struct, frozen=True, kw_only=True):
    """From the start of the day `since` to the end of `until`, in UTC.

    `overruled` findings stayed in accepted changes. `held` lessons and `imported` ones are not among the `learned`.
    Of so many `tasks`, the `uncounted` lack tokens and the `untimed` lack seconds. Beside its `tokens`, an agent
    that has the MCP tools pays `tool_tokens` in every request.
    """

    days: int
    since: str
    until: str
    caught: int
    overruled: int
    errors: int
    mended: int
    learned: int
    by_agents: int
    held: int
    imported: int
    tasks: int
    tokens: int
    tool_tokens: int
    uncounted: int
    ci_seconds: int
    local_seconds: int
    untimed: int


class Impact(Struct, frozen=True, kw_only=True):
    """The figures, and all that they count, newest first."""

    figures: Figures
    deeds: list[Deed]
    costs: list[Cost]


def impact(store: Store, *, days: int = DAYS, as_of: str | None = None) -> Impact:
    day = calendar_day(as_of)
    with store.view(day) as tx:
        return impact_in(tx, days, day)


def impact_in(tx: Transaction, days: int = DAYS, until: str | None = None) -> Impact:
    until = until or now()[:10]
    since = str(date.fromordinal(max(1, date.fromisoformat(until).toordinal() - days + 1)))

    def recent(moment: str) -> bool:
        return since <= moment[:10] <= until

    tasks = dossiers(tx)
    findings = [finding for finding in judged_findings(tx, tasks) if recent(finding.at)]
    new = [lesson for lesson in tx.every(Lesson) if recent(lesson.at) and not lesson.replaces]
    written = [lesson for lesson in new if not (lesson.batch or lesson.rule)]
    caught = [_catch(tx, finding) for finding in findings if finding.fate == "caught"]
    errors = [error for task in tasks for error in _errors(tx, task, recent)]
    learned = list(_learned(tx, written))
    spent = costs(tx, tasks, recent)
    figures = Figures(
        days=days,
        since=since,
        until=until,
        caught=len(caught),
        overruled=len(findings) - len(caught),
        errors=len(errors),
        mended=sum(each.mended for each in errors),
        learned=len(learned),
        by_agents=sum(each.origin == "agent" for each in learned),
        held=sum(_status(tx, lesson) == "held" for lesson in written),
        imported=len(new) - len(written),
        tasks=len(spent),
        tokens=sum(each.tokens for each in spent),
        tool_tokens=TOOL_TOKENS,
        uncounted=sum(each.uncounted for each in spent),
        ci_seconds=sum(each.seconds.ci for each in spent if each.seconds),
        local_seconds=sum(each.seconds.local for each in spent if each.seconds),
        untimed=sum(each.untimed for each in spent),
    )
    deeds = sorted([*caught, *errors, *learned], key=lambda each: each.at, reverse=True)
    return Impact(figures=figures, deeds=deeds, costs=spent)


def _named(tx: Transaction, lesson: str) -> Named:
    account = tx.state.follow(lesson)
    return Named(account.id, tx.get(Lesson, account.id).text) if account else Named(lesson, None)


def _catch(tx: Transaction, finding: Judged) -> Deed:
    task, change = finding.task, finding.change
    return Deed(
        kind="caught",
        at=finding.at,
        lessons=[_named(tx, finding.lesson)],
        task=task.id if task else None,
        name=task.name if task else None,
        where=finding.where,
        commit=change.commit if change else None,
        pull_request=change.pull_request if change else None,
    )


def _errors(tx: Transaction, task: Dossier, recent: Recent) -> Iterator[Deed]:
    """A ticket does not tell one error from the next, so it counts once."""
    for ticket in task.tickets:
        if not (met := _met_at_an_error(ticket)):
            continue
        at = min(
            each.at for each in servings(tx, [ticket]) if any("error" in (each.sights or {}).get(m, ()) for m in met)
        )
        if recent(at):
            yield Deed(
                kind="error",
                at=at,
                lessons=[_named(tx, lesson) for lesson in met],
                task=task.id,
                name=task.name,
                mended=any("mended" in ticket.sights[lesson] for lesson in met),
            )


def _met_at_an_error(ticket: TicketState) -> list[str]:
    return [lesson for lesson, seen in ticket.sights.items() if "error" in seen and lesson not in ticket.unrelated]


def _status(tx: Transaction, lesson: Lesson) -> str | None:
    account = tx.state.follow(lesson.id, merges=False)
    return account.status if account else None


def _learned(tx: Transaction, written: list[Lesson]) -> Iterator[Deed]:
    """Not what was rejected, removed or found to be a duplicate. Two branches' same proposal counts once."""
    first = {_named(tx, lesson.id): lesson for lesson in reversed(written) if _status(tx, lesson) == "active"}
    return (
        Deed(kind="learned", at=lesson.at, lessons=[named], origin=lesson.origin, source=lesson.source)
        for named, lesson in first.items()
    )
