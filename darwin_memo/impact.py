"""What memory did in the last days, and what that cost. It counts records, and says nothing of what was saved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from typing import Literal

from msgspec import Struct

from darwin_memo.base.text import calendar_day
from darwin_memo.ledger.checks import fates
from darwin_memo.ledger.records import (
    Abstention,
    Acceptance,
    Consultation,
    Fate,
    Lesson,
    Origin,
    Seconds,
    Settlement,
    Tick,
    Ticket,
    short,
)
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.tasks.tickets import events_of

# JOINED dossiers:
# Gathers each task's records: its tickets, and every verdict that it has had.


class Dossier(Struct, kw_only=True):
    """`id` is its settlement's, or else its ticket's. `name` tells it from every other task.

    `verdicts` are oldest first, and include the settlements whose place another has taken.
    """

    id: str
    name: str
    tickets: list[TicketState]
    settlement: Settlement | None = None
    verdicts: list[Settlement | Abstention] = []

    @property
    def settled_at(self) -> str:
        """A waiver leaves a task at the time of the settlement that it amends."""
        if self.settlement is None:
            return ""
        amended = (verdict for verdict in self.verdicts if verdict.id == self.settlement.amends)
        return next(amended, self.settlement).at


def dossiers(tx: Transaction) -> list[Dossier]:
    """The settled tasks in their order, then the other tickets in theirs."""
    found, of_ticket = [], {}
    tickets = dict(tx.state.tickets.items())
    for settlement in tx.every(Settlement):
        own = [tickets.pop(ticket) for ticket in settlement.tickets if ticket in tickets]
        found.append(Dossier(id=settlement.id, name=settlement.task, tickets=own, settlement=settlement))
        of_ticket.update(dict.fromkeys(settlement.tickets, found[-1]))
    for ticket in sorted(tickets.values(), key=lambda ticket: (ticket.seq, ticket.id)):
        found.append(Dossier(id=ticket.id, name=ticket.task, tickets=[ticket]))
        of_ticket[ticket.id] = found[-1]
    verdicts: list[Settlement | Abstention] = [
        *tx.every(Abstention),
        *tx.passed_over(Settlement),
        *tx.every(Settlement),
    ]
    for verdict in sorted(verdicts, key=lambda verdict: verdict.at):
        # One abstention can stand for several tickets, which were evaluated together. It goes to the first.
        if owner := next(filter(None, map(of_ticket.get, verdict.tickets)), None):
            owner.verdicts.append(verdict)
    _tell_apart(found)
    return found


def _tell_apart(tasks: list[Dossier]) -> None:
    namesakes = Counter(task.name for task in tasks)
    for task in tasks:
        if namesakes[task.name] > 1:
            task.name += f" (ticket {short(task.tickets[0].id if task.tickets else task.id)})"


# JOINED costs:
# What each task cost in tokens and in evaluation, as far as its records say.

Servings = list[Ticket | Consultation]
Recent = Callable[[str], bool]
# What the MCP server lists, which every request of a connected agent carries. A test holds it to the real listing.
TOOL_TOKENS = 440


class Cost(Struct, kw_only=True):
    """`task` is a settlement's id, or else a ticket's.

    It is `uncounted` if a record of what it was served has no tokens, and `untimed` if its verdict has no seconds.
    """

    task: str
    name: str
    at: str
    tokens: int = 0
    uncounted: bool = False
    seconds: Seconds | None = None
    untimed: bool = False


def servings(tx: Transaction, tickets: Iterable[TicketState]) -> Servings:
    return [each for each in events_of(tx, list(tickets)) if isinstance(each, Ticket | Consultation)]


def cost_of(tx: Transaction, task: Dossier, recent: Recent = lambda moment: True) -> Cost:
    """Of its records that are `recent`. Without any, `at` is empty."""
    served = [serving for serving in servings(tx, task.tickets) if recent(serving.at)]
    times = [(at, seconds) for at, seconds in _times(task) if recent(at)]
    timed = [seconds for _, seconds in times if seconds]
    return Cost(
        task=task.id,
        name=task.name,
        at=max([serving.at for serving in served] + [at for at, _ in times], default=""),
        tokens=sum(serving.tokens or 0 for serving in served),
        uncounted=any(serving.served and serving.tokens is None for serving in served),
        seconds=Seconds(sum(took.ci for took in timed), sum(took.local for took in timed)) if timed else None,
        untimed=bool(times) and times[-1][1] is None,
    )


def costs(tx: Transaction, tasks: Iterable[Dossier], recent: Recent) -> list[Cost]:
    """Of the tasks that have `recent` records, newest first."""
    found = (cost_of(tx, task, recent) for task in tasks)
    return sorted((cost for cost in found if cost.at), key=lambda cost: (cost.at, cost.task), reverse=True)


def _times(task: Dossier) -> Iterator[tuple[str, Seconds | None]]:
    """When each verdict came, and the time that it added. Its own seconds hold the attempts before it too."""
    counted = Seconds()
    for verdict in task.verdicts:
        added = None
        if verdict.seconds:
            added = Seconds(max(0, verdict.seconds.ci - counted.ci), max(0, verdict.seconds.local - counted.local))
            counted = Seconds(counted.ci + added.ci, counted.local + added.local)
        is_waiver = isinstance(verdict, Settlement) and verdict.amends
        if not is_waiver or added not in (None, Seconds()):
            yield verdict.at, added


# JOINED findings:
# The findings that were caught or overruled, each once, whether a settlement tells of it, a tick, or both.


class Judged(Struct, kw_only=True):
    """A lesson's finding in a settled `task`, in an accepted `change`, or in a change that is that task's."""

    lesson: str
    fate: Fate
    at: str
    where: str | None
    task: Dossier | None = None
    change: Acceptance | None = None


def judged_findings(tx: Transaction, tasks: Sequence[Dossier]) -> list[Judged]:
    found = list(_of_tasks(tasks))
    settled: defaultdict[tuple[str, Fate, str], list[Judged]] = defaultdict(list)
    for finding in found:
        if finding.task and finding.task.settlement:
            for mark in _marks_of_task(finding.task.settlement):
                settled[_newest(tx, finding.lesson), finding.fate, mark].append(finding)
    for tick in tx.every(Tick):
        for change in counted_changes(tx, tick):
            for finding in findings_in(change):
                lesson = _newest(tx, finding.lesson)
                same = [twin for mark in _marks_of_change(change) for twin in settled[lesson, finding.fate, mark]]
                if same:
                    same[0].change, same[0].where = change, same[0].where or finding.where
                else:
                    found.append(finding)
    return found


def counted_changes(tx: Transaction, tick: Tick) -> list[Acceptance]:
    """Without those that another branch's tick read first."""
    return [change for change in tick.accepted or () if tx.state.judged.get(change.key) == tick.id]


def findings_in(change: Acceptance) -> Iterator[Judged]:
    places = change.caught | change.overruled
    for lesson, fate in fates(change):
        if fate != "kept":
            yield Judged(lesson=lesson, fate=fate, at=change.day, where=places[lesson] or None, change=change)


def _of_tasks(tasks: Sequence[Dossier]) -> Iterator[Judged]:
    for task in tasks:
        for entry in task.settlement.entries if task.settlement else ():
            if entry.standing == "caught" or entry.standing == "overruled":
                yield Judged(lesson=entry.lesson, fate=entry.standing, at=task.settled_at, where=entry.where, task=task)


def _marks_of_task(task: Settlement) -> list[str]:
    """A task and a change are the same work if they share a ticket, their commit, or their pull request."""
    pull_request = [f"#{task.pull_request.rpartition('/')[2]}"] if task.pull_request else []
    return [*task.tickets, task.head, *pull_request]


def _marks_of_change(change: Acceptance) -> list[str]:
    return [*change.tickets, change.commit, change.name]


def _newest(tx: Transaction, lesson: str) -> str:
    account = tx.state.follow(lesson)
    return account.id if account else lesson


# JOINED impact:
# What memory did in the last days, and what that cost. It counts records, and says nothing of what was saved.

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
