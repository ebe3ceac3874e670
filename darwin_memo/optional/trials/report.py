"""Says what is known about whether memory pays here: from trials, from the holdout, or from a replay."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.text import calendar_day, read_text
from darwin_memo.impact import servings
from darwin_memo.ledger import credit
from darwin_memo.ledger.economy import Economy, accrue
from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.reasons import describe_findings
from darwin_memo.ledger.records import Decision, Entry, Exposure, Lesson, Record, Settlement, Standing, Tick, Ticket
from darwin_memo.ledger.room import Room, plan_upkeep
from darwin_memo.ledger.state import State, Status
from darwin_memo.ledger.wording import count
from darwin_memo.optional.trials.saved import Arm, Run, Trial, all_trials, records_of, runs_of
from darwin_memo.optional.trials.verdicts import Comparison, Verdict, compare
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store import codec
from darwin_memo.store.config import CONFIG_LIMIT, load_yaml, parse_config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import exposures

REPLAY_LABEL = (
    "A replay, not a measurement: the same tasks with the same outcomes, under another policy. "
    "It cannot say how those tasks would have gone with other lessons."
)


class LessonChange(Struct, frozen=True, kw_only=True):
    """`what` is a field of `StoreChanges`. `text` is empty where the trial's records are not at hand."""

    task: str
    what: str
    lesson: str
    text: str


class Study(Struct, frozen=True, kw_only=True):
    """`id` is a trial's, or `holdout`. `agent` is the trial's command. `changes` are those of its own store."""

    id: str
    title: str
    comparison: Comparison
    warnings: list[str]
    agent: str | None = None
    changes: list[LessonChange] = []


class Check(Struct, frozen=True, kw_only=True):
    """A lesson that has had findings, and what became of them."""

    id: str
    text: str
    caught: int
    overruled: int
    findings: str


class Report(Struct, frozen=True, kw_only=True):
    """Trials come first, the newest ahead. `verdict` is that of the first study.

    `standings` counts those of all lessons in all settled tasks. They are no measure of what memory saves.
    """

    verdict: Verdict
    studies: list[Study]
    standings: dict[Standing, int] = {}
    checks: list[Check] = []


class Fate(Struct, frozen=True, kw_only=True):
    id: str
    text: str
    status: Status
    energy: float
    replayed_status: Status
    replayed_energy: float


class WhatIf(Struct, frozen=True, kw_only=True):
    """`lessons` are those whose status or energy would differ. `missed` counts uses of ones that would be gone."""

    replay: bool = True
    label: str = REPLAY_LABEL
    tasks: int
    ticks: int
    actual: dict[Status, int]
    replayed: dict[Status, int]
    missed: int
    lessons: list[Fate]


def report(store: Store, trial: str | None = None, *, as_of: str | None = None) -> Report:
    day = calendar_day(as_of)
    with store.view(day) as tx:
        return report_in(store, tx, trial, day)


def report_in(store: Store, tx: Transaction, trial: str | None = None, until: str | None = None) -> Report:
    """The report on all studies, or on the trials whose id begins with `trial`. `until` is the last day of runs."""
    chosen = [plan for plan in all_trials(store) if plan.id.startswith(trial or "")]
    if trial and not chosen:
        raise Missing(f"No trial has the id {trial[:40]!r}. `darwin-memo report` shows them all.")
    studies = [_trial_study(store, plan, until) for plan in chosen]
    if not trial:
        studies = [study for study in studies if study.comparison.arms]
        if holdout := _holdout_study(tx):
            studies.append(holdout)
    verdict = studies[0].comparison.verdict if studies else "inconclusive"
    return Report(verdict=verdict, studies=studies, checks=_checks(tx), standings=_count_standings(tx))


def _trial_study(store: Store, trial: Trial, until: str | None) -> Study:
    runs = runs_of(store, trial)
    if until:
        runs = [run for run in runs if (run.at or trial.at)[:10] <= until]
    title = f"Trial {trial.id[:8]} of {trial.at[:10]}, seed {trial.seed}"
    if trial.lesson:
        title += f", with only lesson {trial.lesson[:8]}"
    comparison = compare(runs, paired=True)
    warnings = list(_trial_warnings(trial, runs))
    changes = _lesson_changes(store, trial, runs)
    return Study(
        id=trial.id, title=title, agent=trial.agent or None, comparison=comparison, warnings=warnings, changes=changes
    )


def _lesson_changes(store: Store, trial: Trial, runs: list[Run]) -> list[LessonChange]:
    """What the checks caught and which lessons came or went, in the order of the runs."""
    texts = {}
    changes = []
    for run in sorted(runs, key=lambda run: run.at or ""):
        if run.store_changes is None:
            continue
        for body in (records_of(store, trial, run) or {}).values():
            record = codec.decode(body)
            if isinstance(record, Lesson):
                texts[record.id] = record.text
        for what, lessons in asdict(run.store_changes).items():
            for lesson in lessons:
                changes.append(LessonChange(task=run.task, what=what, lesson=lesson, text=texts.get(lesson, "")))
    return changes


def _trial_warnings(trial: Trial, runs: list[Run]) -> Iterator[str]:
    commits_run = {run.task for run in runs}
    tasks = [task for task in trial.tasks if task.commit in commits_run]
    if readable := [task for task in tasks if task.in_files]:
        yield f"In {count(len(readable), 'task')}, every arm could read the lessons in {readable[0].in_files[0]}."
    if later := sum(task.later for task in tasks):
        yield f"{count(later, 'task')} got lessons written after the task, which may give the answer away."
    if silent := sum(run.hooks_ran is False for run in runs):
        yield f"The hooks never ran in {count(silent, 'run')}, so the agent had no lessons. Is the folder trusted?"
    if trial.client is None and any(run.arm == "file" for run in runs):
        yield "The lessons came in the prompt, and no hook ran. Name the agent's client with --client."
    if trial.unserved:
        yield f"No lesson applied to {count(trial.unserved, 'other commit')}. This says nothing of those."
    if abstained := sum(run.resolved is None for run in runs):
        yield f"{count(abstained, 'run')} could not be judged, and are left out of the rates."
    if not trial.whole_suite:
        yield "Only each commit's own test files ran, so regressions elsewhere were not seen."


def _holdout_study(tx: Transaction) -> Study | None:
    """Compares the tasks that were served lessons with those from which they were withheld."""
    tickets = tx.state.tickets
    exposures_by_ticket = {}
    unsettled: Counter[bool] = Counter()  # By whether lessons were withheld.
    for ticket in tickets.values():
        if ticket_exposures := exposures(tx, ticket):
            exposures_by_ticket[ticket.id] = ticket_exposures
            if ticket.status != "settled":
                unsettled[ticket_exposures[0].withheld] += 1
    if not exposures_by_ticket and not tx.config.holdout.share:
        return None

    runs = []
    mixed = 0
    for task in tx.every(Settlement):
        task_exposures = []
        served_outside_holdout = False
        for ticket_id in task.tickets:
            if ticket_id in exposures_by_ticket:
                task_exposures += exposures_by_ticket[ticket_id]
            elif ticket_id in tickets and tickets[ticket_id].ranks:
                served_outside_holdout = True
        if not any(exposure.eligible for exposure in task_exposures):
            continue
        arms = {exposure.withheld for exposure in task_exposures}
        if served_outside_holdout or len(arms) > 1:
            mixed += 1
        else:
            runs.append(_holdout_run(tx, task, task_exposures))

    warnings = []
    if mixed:
        warnings.append(f"{count(mixed, 'task')} had tickets in both arms, and are left out.")
    if unsettled:
        with_memory = count(unsettled[False], "ticket")
        warnings.append(f"Not settled, so left out: {with_memory} with memory, {unsettled[True]:,} without.")
    return Study(id="holdout", title="Holdout in daily work", comparison=compare(runs, paired=False), warnings=warnings)


def _holdout_run(tx: Transaction, task: Settlement, task_exposures: list[Exposure]) -> Run:
    """A settled task as a run. It is resolved if it was accepted and broke nothing on the way."""
    served = sum(serving.tokens or 0 for serving in servings(tx, tx.state.tickets_of(task)))
    if not served:  # Release 0.1.0 counted tokens only for the holdout.
        served = sum(exposure.tokens for exposure in task_exposures)
    arm: Arm = "none" if task_exposures[0].withheld else "memory"
    broke = task.broke.count > 0
    return Run(task=task.id, arm=arm, resolved=task.accepted and not broke, regressed=broke, served=served)


def _checks(tx: Transaction) -> list[Check]:
    """The lessons that have had findings, first those that caught the most."""
    checks = []
    for lesson, account in tx.lessons():
        had_findings = account.last_finding or account.checks.applied > account.checks.kept
        if not had_findings or account.status == "superseded":
            continue
        if account.checks.applied:
            caught = account.checks.caught
            overruled = account.checks.overruled
        else:
            caught = account.standings.get("caught", 0)
            overruled = account.standings.get("overruled", 0)
        checks.append(
            Check(
                id=lesson.id, text=lesson.text, caught=caught, overruled=overruled, findings=describe_findings(account)
            )
        )
    return sorted(checks, key=lambda check: -check.caught)


def _count_standings(tx: Transaction) -> dict[Standing, int]:
    standings: Counter[Standing] = Counter()
    for task in tx.every(Settlement):
        if any(ticket.settlement == task.id for ticket in tx.state.tickets_of(task)):
            standings.update(entry.standing for entry in task.entries if entry.standing)
    return dict(standings)


def what_if(store: Store, settings: Path) -> WhatIf:
    """Replays the store's events under the economy of `settings`, a config.yaml, and compares the lessons' fates."""
    economy = _read_economy(store, settings)
    with store.transaction() as tx:
        records = [codec.decode(body) for record_id, body in tx.bodies() if not tx.is_void(record_id)]
        lessons = list(tx.lessons())
        totals = tx.state.totals
        replay = _Replay(records, tx.config.economy, economy, room_in_brief(tx))
    fates = []
    for lesson, account in lessons:
        replayed = accrue(replay.state.accounts[lesson.id], replay.state)
        fate = Fate(
            id=lesson.id,
            text=lesson.text,
            status=account.status,
            energy=round(account.energy, 6),
            replayed_status=replayed.status,
            replayed_energy=round(replayed.energy, 6),
        )
        fates.append(fate)
    differing = [fate for fate in fates if fate.status != fate.replayed_status or fate.energy != fate.replayed_energy]
    return WhatIf(
        tasks=totals.tasks,
        ticks=totals.tick,
        actual=dict(Counter(fate.status for fate in fates)),
        replayed=dict(Counter(fate.replayed_status for fate in fates)),
        missed=replay.missed,
        lessons=sorted(differing, key=lambda fate: fate.status == fate.replayed_status),
    )


def _read_economy(store: Store, settings: Path) -> Economy:
    """The `economy` of a config.yaml. What it leaves out stays as it is in this store."""
    source = read_text(settings, CONFIG_LIMIT)
    parse_config(source, str(settings), _raise_warning)
    document: Any = load_yaml(source, str(settings))
    changes = document.get("economy") or {}
    current = msgspec.to_builtins(store.config().economy)
    merged = current | changes
    merged["lifetimes"] = current["lifetimes"] | changes.get("lifetimes", {})
    try:
        return msgspec.convert(merged, Economy)
    except msgspec.ValidationError as error:
        raise MemoError(f"{settings} does not fit this store's other settings: {error}.") from None


def _raise_warning(warning: str) -> None:
    """Makes a warning an error, since a misspelt setting would make the comparison one of two equal economies."""
    raise MemoError(warning.partition(" It is ignored")[0])


class _Replay:
    """Decides the store's real events anew under another economy. The tasks and their outcomes stay as they were.

    `missed` counts the shares that went to lessons which this economy would already have removed.
    """

    def __init__(self, records: Iterable[Record], actual: Economy, economy: Economy, room: Room) -> None:
        self.state = State()
        self.missed = 0
        self._actual = actual
        self._economy = economy
        self._room = room
        self._pending: set[str] = set()
        for record in records:
            apply(self.state, self._decide_anew(record))
            self.state.steps.clear()

    def _decide_anew(self, record: Record) -> Record:
        match record:
            case Lesson() if record.start == self._actual.start:
                return replace(record, start=self._economy.start)
            case Ticket():
                self._pending.add(record.id)
            case Settlement():
                return replace(record, cap=self._economy.cap, entries=tuple(self._entries(record)))
            case Decision():
                return self._decision(record)
            case Tick() if record.number > self.state.totals.tick:
                return self._tick(record)
        return record

    def _entries(self, task: Settlement) -> Iterator[Entry]:
        outcome = credit.Outcome(
            accepted=task.accepted, fixed=task.fixed.count, broke=task.broke.count, reproduced=task.reproduced.count
        )
        shares = credit.shares(self.state.tickets_of(task), self.state, self._economy)
        for lesson_id, entry in credit.current_entries(task, self.state).items():
            account = self.state.accounts[lesson_id]
            share = shares.get(lesson_id, entry.share)
            if account.status == "removed":
                if entry.share > 0:
                    self.missed += 1
            elif entry.standing is None:
                yield credit.entry(account, share, outcome, self.state, self._economy)
            else:
                is_spared_blame = entry.rest or entry.outside
                own_outcome = replace(outcome, warned=outcome.broke) if is_spared_blame else outcome
                evidence = credit.evidence_from_entry(entry, share)
                new_entry = credit.entry_by_standing(account, evidence, own_outcome, self.state, self._economy)
                yield replace(new_entry, outside=entry.outside)

    def _decision(self, decision: Decision) -> Decision:
        account = self.state.follow(decision.lesson)
        # With the starting energy, a confirmation would bring back a lesson that these settings starve.
        if account is None or (decision.action == "confirm" and account.removed_by):
            return decision
        energy, rest = self._economy.terms(decision.action, account.kind)
        if decision.absorbs:
            rest = decision.rest
        return replace(decision, energy=energy, rest=rest)

    def _tick(self, tick: Tick) -> Tick:
        tickets = self.state.tickets
        self._pending = {ticket_id for ticket_id in self._pending if tickets[ticket_id].status == "pending"}
        pending_tickets = [tickets[ticket_id] for ticket_id in self._pending]
        economy = self._economy
        plan = plan_upkeep(self.state, pending_tickets, economy, self._room)
        return replace(tick, cap=economy.cap, upkeep=economy.upkeep(), expired=plan.expired, removed=plan.removed)
