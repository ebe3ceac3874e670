"""What memory did in the last days, and what that cost. It counts records, and says nothing of what was saved."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.text import calendar_day
from darwin_memo.ledger.records import (
    Abstention,
    Acceptance,
    Consultation,
    Fate,
    Lesson,
    Origin,
    Seconds,
    Settlement,
    Sight,
    Tick,
    Ticket,
    short,
)
from darwin_memo.ledger.rulings import fates
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.tasks.tickets import events_of

DEFAULT_DAYS = 30
# What the MCP server lists, which every request of a connected agent carries. A test holds it to the real listing.
TOOL_TOKENS = 440
CountedEventKind = Literal["caught", "error", "learned"]
IsRecent = Callable[[str], bool]


class TaskRecords(Struct, kw_only=True):
    """A task's tickets, and every verdict that it has had.

    `id` is its settlement's, or else its ticket's. `name` tells it from every other task. `verdicts` are oldest first,
    and include the settlements whose place another has taken.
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
        for verdict in self.verdicts:
            if verdict.id == self.settlement.amends:
                return verdict.at
        return self.settlement.at


class Cost(Struct, kw_only=True):
    """What a task cost in tokens and in evaluation. `task` is a settlement's id, or else a ticket's.

    It is `uncounted` if a record of what it was served has no tokens, and `untimed` if its verdict has no seconds.
    """

    task: str
    name: str
    at: str
    tokens: int = 0
    uncounted: bool = False
    seconds: Seconds | None = None
    untimed: bool = False


class JudgedFinding(Struct):
    """A finding that was caught or overruled: in a settled `task`, in an accepted `change`, or in both at once."""

    lesson: str
    fate: Fate
    at: str
    where: str | None
    task: TaskRecords | None = None
    change: Acceptance | None = None


class LessonText(Struct, frozen=True):
    """The version of a lesson that stands for it now. One that was forgotten has no `text`."""

    id: str
    text: str | None


class CountedEvent(Struct, frozen=True, kw_only=True):
    """One thing that is counted: a catch, an error at which lessons were served, or a learned lesson.

    `task` is a settlement's id, or else a ticket's, and `name` is that task's. A catch has its finding in `where`, if
    that was recorded, and the accepted `commit` and `pull_request` in which a tick saw it. One that no settlement saw
    has no task. An error that went away is `mended`.
    """

    kind: CountedEventKind
    at: str
    lessons: list[LessonText]
    task: str | None = None
    name: str | None = None
    where: str | None = None
    commit: str | None = None
    pull_request: int | None = None
    mended: bool = False
    origin: Origin | None = None
    source: str | None = None


class Figures(Struct, frozen=True, kw_only=True):
    """The totals from the start of the day `since` to the end of `until`, in UTC.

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
    deeds: list[CountedEvent]
    costs: list[Cost]


def impact(store: Store, *, days: int = DEFAULT_DAYS, as_of: str | None = None) -> Impact:
    day = calendar_day(as_of)
    with store.view(day) as tx:
        return impact_in(tx, days, day)


def impact_in(tx: Transaction, days: int = DEFAULT_DAYS, until: str | None = None) -> Impact:
    until = until or now()[:10]
    first_day = max(1, date.fromisoformat(until).toordinal() - days + 1)
    since = str(date.fromordinal(first_day))

    def is_recent(moment: str) -> bool:
        return since <= moment[:10] <= until

    tasks = records_by_task(tx)
    findings = [finding for finding in _judged_findings(tx, tasks) if is_recent(finding.at)]
    caught = [_catch(tx, finding) for finding in findings if finding.fate == "caught"]
    errors = [error for error in _errors(tx, tasks) if is_recent(error.at)]
    new = [lesson for lesson in tx.every(Lesson) if is_recent(lesson.at) and not lesson.replaces]
    written = [lesson for lesson in new if not (lesson.batch or lesson.rule)]
    learned = _learned(tx, written)
    costs = _recent_costs(tx, tasks, is_recent)
    seconds = _total(cost.seconds for cost in costs) or Seconds()
    figures = Figures(
        days=days,
        since=since,
        until=until,
        caught=len(caught),
        overruled=len(findings) - len(caught),
        errors=len(errors),
        mended=sum(error.mended for error in errors),
        learned=len(learned),
        by_agents=sum(lesson.origin == "agent" for lesson in learned),
        held=sum(_status(tx, lesson) == "held" for lesson in written),
        imported=len(new) - len(written),
        tasks=len(costs),
        tokens=sum(cost.tokens for cost in costs),
        tool_tokens=TOOL_TOKENS,
        uncounted=sum(cost.uncounted for cost in costs),
        ci_seconds=seconds.ci,
        local_seconds=seconds.local,
        untimed=sum(cost.untimed for cost in costs),
    )
    deeds = sorted(caught + errors + learned, key=lambda deed: deed.at, reverse=True)
    return Impact(figures=figures, deeds=deeds, costs=costs)


def records_by_task(tx: Transaction) -> list[TaskRecords]:
    """The settled tasks in their order, then the other tickets in theirs."""
    tasks = []
    task_of_ticket = {}
    unclaimed = dict(tx.state.tickets.items())
    for settlement in tx.every(Settlement):
        tickets = [unclaimed.pop(ticket_id) for ticket_id in settlement.tickets if ticket_id in unclaimed]
        task = TaskRecords(id=settlement.id, name=settlement.task, tickets=tickets, settlement=settlement)
        tasks.append(task)
        task_of_ticket.update(dict.fromkeys(settlement.tickets, task))
    for ticket in sorted(unclaimed.values(), key=lambda ticket: (ticket.seq, ticket.id)):
        task = TaskRecords(id=ticket.id, name=ticket.task, tickets=[ticket])
        tasks.append(task)
        task_of_ticket[ticket.id] = task
    _attach_verdicts(tx, task_of_ticket)
    _make_names_unique(tasks)
    return tasks


def servings(tx: Transaction, tickets: Iterable[TicketState]) -> list[Ticket | Consultation]:
    """The records of what these tickets were served."""
    return [event for event in events_of(tx, list(tickets)) if isinstance(event, Ticket | Consultation)]


def cost_of(tx: Transaction, task: TaskRecords, is_recent: IsRecent = lambda moment: True) -> Cost:
    """Counts only the task's recent records. Without any, `at` is empty."""
    served = [serving for serving in servings(tx, task.tickets) if is_recent(serving.at)]
    evaluations = [(at, seconds) for at, seconds in _evaluation_times(task) if is_recent(at)]
    moments = [serving.at for serving in served] + [at for at, _ in evaluations]
    durations = [seconds for _, seconds in evaluations]
    return Cost(
        task=task.id,
        name=task.name,
        at=max(moments, default=""),
        tokens=sum(serving.tokens or 0 for serving in served),
        uncounted=any(serving.served and serving.tokens is None for serving in served),
        seconds=_total(durations),
        untimed=bool(durations) and durations[-1] is None,
    )


def counted_changes(tx: Transaction, tick: Tick) -> list[Acceptance]:
    """The accepted changes that a tick read, without those that another branch's tick read first."""
    return [change for change in tick.accepted or () if tx.state.judged.get(change.key) == tick.id]


def findings_in(change: Acceptance) -> Iterator[JudgedFinding]:
    places = change.caught | change.overruled
    for lesson, fate in fates(change):
        if fate != "kept":
            yield JudgedFinding(lesson, fate, change.day, places[lesson] or None, change=change)


def _attach_verdicts(tx: Transaction, task_of_ticket: dict[str, TaskRecords]) -> None:
    """One abstention can stand for several tickets, which were evaluated together. It goes to the first."""
    verdicts: list[Settlement | Abstention] = list(tx.every(Abstention))
    verdicts += [*tx.void_records(Settlement), *tx.every(Settlement)]
    for verdict in sorted(verdicts, key=lambda verdict: verdict.at):
        for ticket_id in verdict.tickets:
            if ticket_id in task_of_ticket:
                task_of_ticket[ticket_id].verdicts.append(verdict)
                break


def _make_names_unique(tasks: list[TaskRecords]) -> None:
    namesakes = Counter(task.name for task in tasks)
    for task in tasks:
        if namesakes[task.name] > 1:
            ticket_id = task.tickets[0].id if task.tickets else task.id
            task.name += f" (ticket {short(ticket_id)})"


def _judged_findings(tx: Transaction, tasks: Sequence[TaskRecords]) -> list[JudgedFinding]:
    """Each finding once, whether a settlement recorded it, a tick, or both."""
    findings = []
    settled: dict[tuple[str, Fate, str], JudgedFinding] = {}
    for task in tasks:
        if task.settlement is None:
            continue
        for entry in task.settlement.entries:
            if entry.standing == "caught" or entry.standing == "overruled":
                finding = JudgedFinding(entry.lesson, entry.standing, task.settled_at, entry.where, task=task)
                findings.append(finding)
                for key in _keys(tx, finding, _ids_of_work(task.settlement)):
                    settled.setdefault(key, finding)
    for tick in tx.every(Tick):
        for change in counted_changes(tx, tick):
            for finding in findings_in(change):
                same = [settled[key] for key in _keys(tx, finding, _ids_of_work(change)) if key in settled]
                if same:
                    same[0].change = change
                    same[0].where = same[0].where or finding.where
                else:
                    findings.append(finding)
    return findings


def _keys(tx: Transaction, finding: JudgedFinding, work_ids: list[str]) -> list[tuple[str, Fate, str]]:
    """Two findings are the same if they share one of these keys."""
    account = tx.state.follow(finding.lesson)
    lesson = account.id if account else finding.lesson
    return [(lesson, finding.fate, work_id) for work_id in work_ids]


def _ids_of_work(work: Settlement | Acceptance) -> list[str]:
    """A task and a change are the same work if they share a ticket, their commit, or their pull request."""
    if isinstance(work, Acceptance):
        return [*work.tickets, work.commit, work.name]
    ids = [*work.tickets, work.head]
    if work.pull_request:
        ids.append(f"#{work.pull_request.rpartition('/')[2]}")
    return ids


def _catch(tx: Transaction, finding: JudgedFinding) -> CountedEvent:
    deed = CountedEvent(kind="caught", at=finding.at, lessons=[_lesson_text(tx, finding.lesson)], where=finding.where)
    if finding.task:
        deed = replace(deed, task=finding.task.id, name=finding.task.name)
    if finding.change:
        deed = replace(deed, commit=finding.change.commit, pull_request=finding.change.pull_request)
    return deed


def _errors(tx: Transaction, tasks: Sequence[TaskRecords]) -> Iterator[CountedEvent]:
    """The errors at which lessons were served. A ticket does not tell one error from the next, so it counts once."""
    for task in tasks:
        for ticket in task.tickets:
            lessons = [lesson for lesson in _served_at_error(ticket.sights) if lesson not in ticket.unrelated]
            if not lessons:
                continue
            moments = []
            for serving in servings(tx, [ticket]):
                if any(lesson in lessons for lesson in _served_at_error(serving.sights or {})):
                    moments.append(serving.at)
            named = [_lesson_text(tx, lesson) for lesson in lessons]
            mended = any("mended" in ticket.sights[lesson] for lesson in lessons)
            yield CountedEvent(
                kind="error", at=min(moments), lessons=named, task=task.id, name=task.name, mended=mended
            )


def _served_at_error(sights_by_lesson: dict[str, tuple[Sight, ...]]) -> list[str]:
    return [lesson for lesson, sights in sights_by_lesson.items() if "error" in sights]


def _learned(tx: Transaction, written: list[Lesson]) -> list[CountedEvent]:
    """The written lessons that are still active. Two branches' same proposal counts once, at the earlier time."""
    deeds = {}
    for lesson in reversed(written):
        if _status(tx, lesson) == "active":
            named = _lesson_text(tx, lesson.id)
            deed = CountedEvent(
                kind="learned", at=lesson.at, lessons=[named], origin=lesson.origin, source=lesson.source
            )
            deeds[named.id] = deed
    return list(deeds.values())


def _lesson_text(tx: Transaction, lesson: str) -> LessonText:
    account = tx.state.follow(lesson)
    if account is None:
        return LessonText(lesson, None)
    return LessonText(account.id, tx.get(Lesson, account.id).text)


def _status(tx: Transaction, lesson: Lesson) -> str | None:
    account = tx.state.follow(lesson.id, merges=False)
    return account.status if account else None


def _recent_costs(tx: Transaction, tasks: Sequence[TaskRecords], is_recent: IsRecent) -> list[Cost]:
    """The costs of the tasks that have recent records, newest first."""
    costs = [cost_of(tx, task, is_recent) for task in tasks]
    recent = [cost for cost in costs if cost.at]
    return sorted(recent, key=lambda cost: (cost.at, cost.task), reverse=True)


def _evaluation_times(task: TaskRecords) -> Iterator[tuple[str, Seconds | None]]:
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


def _total(durations: Iterable[Seconds | None]) -> Seconds | None:
    """The sum of those that are known, or None if none is."""
    known = [seconds for seconds in durations if seconds]
    if not known:
        return None
    return Seconds(sum(seconds.ci for seconds in known), sum(seconds.local for seconds in known))
