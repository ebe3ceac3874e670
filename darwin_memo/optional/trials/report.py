"""Say what is known about whether memory pays here: from a trial, from the holdout, or from a replay."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.text import calendar_day
from darwin_memo.impact import servings
from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.credit import evidence_in
from darwin_memo.ledger.economy import Economy, accrue
from darwin_memo.ledger.fold import apply
from darwin_memo.ledger.reasons import count, findings
from darwin_memo.ledger.records import Settlement, Standing
from darwin_memo.ledger.room import Room, plan_upkeep
from darwin_memo.ledger.state import State, Status
from darwin_memo.optional.trials.saved import Run, Trial, all_trials, runs_of
from darwin_memo.optional.trials.verdicts import Comparison, Verdict, compare
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store import codec
from darwin_memo.store.config import CONFIG_LIMIT, load_yaml, parse_config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import exposures

# JOINED what_if:
# Decides the store's real events anew under another economy. The tasks and their outcomes stay as they were.


class Replay:
    """`missed` counts the shares that went to lessons which this economy would already have removed."""

    def __init__(self, records: Iterable[r.Record], actual: Economy, economy: Economy, room: Room) -> None:
        self.state, self.missed = State(), 0
        self._actual, self._economy, self._room = actual, economy, room
        self._pending: set[str] = set()
        for record in records:
            apply(self.state, self._decided(record))
            self.state.steps.clear()

    def _decided(self, record: r.Record) -> r.Record:
        economy, state = self._economy, self.state
        match record:
            case r.Lesson() if record.start == self._actual.start:
                return replace(record, start=economy.start)
            case r.Ticket():
                self._pending.add(record.id)
            case r.Settlement():
                return replace(record, cap=economy.cap, entries=tuple(self._entries(record)))
            case r.Decision(action="confirm") if (account := state.follow(record.lesson)) and account.removed_by:
                return record  # With the starting energy, it would bring back a lesson that these settings starve.
            case r.Decision() if account := state.follow(record.lesson):
                energy, rest = economy.terms(record.action, account.kind)
                return replace(record, energy=energy, rest=record.rest if record.absorbs else rest)
            case r.Tick() if record.number > state.totals.tick:
                self._pending = {each for each in self._pending if state.tickets[each].status == "pending"}
                plan = plan_upkeep(state, [state.tickets[each] for each in self._pending], economy, self._room)
                return replace(
                    record, cap=economy.cap, upkeep=economy.upkeep(), expired=plan.expired, removed=plan.removed
                )
        return record

    def _entries(self, task: r.Settlement) -> Iterable[r.Entry]:
        state, economy = self.state, self._economy
        outcome = credit.Outcome(
            accepted=task.accepted, fixed=task.fixed.count, broke=task.broke.count, reproduced=task.reproduced.count
        )
        tickets = [state.tickets[each] for each in task.tickets if each in state.tickets]
        shares = credit.shares(tickets, state, economy)
        for lesson, entry in credit.judged(task, state).items():
            account, share = state.accounts[lesson], shares.get(lesson, entry.share)
            if account.status == "removed":
                self.missed += entry.share > 0
            elif entry.standing is None:
                yield credit.entry(account, share, outcome, state, economy)
            else:
                spared = replace(outcome, warned=outcome.broke) if entry.rest or entry.outside else outcome
                anew = credit.entry_by_standing(account, evidence_in(entry, share), spared, state, economy)
                yield replace(anew, outside=entry.outside)


# JOINED report:
# Say what is known about whether memory pays here: from a trial, from the holdout, or from a replay.

REPLAY_LABEL = (
    "A replay, not a measurement: the same tasks with the same outcomes, under another policy. "
    "It cannot say how those tasks would have gone with other lessons."
)


class Study(Struct, frozen=True, kw_only=True):
    """`id` is a trial's, or `holdout`. `agent` is the trial's command."""

    id: str
    title: str
    comparison: Comparison
    warnings: list[str]
    agent: str | None = None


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
    """`until` leaves out the runs of later days."""
    studies = [_of_trial(store, each, until) for each in all_trials(store) if each.id.startswith(trial or "")]
    studies = [study for study in studies if trial or study.comparison.arms]
    if trial and not studies:
        raise Missing(f"No trial has the id {trial[:40]!r}. `darwin-memo report` shows them all.")
    studies += [] if trial else filter(None, [_of_holdout(tx)])
    counted = (each for each in tx.every(Settlement) if _counts(tx, each))
    checks = [
        Check(
            id=lesson.id,
            text=lesson.text,
            caught=account.checks.caught if account.checks.applied else account.standings.get("caught", 0),
            overruled=account.checks.overruled if account.checks.applied else account.standings.get("overruled", 0),
            findings=findings(account),
        )
        for lesson, account in tx.lessons()
        if (account.last_finding or account.checks.applied > account.checks.kept) and account.status != "superseded"
    ]
    return Report(
        verdict=studies[0].comparison.verdict if studies else "inconclusive",
        studies=studies,
        standings=dict(Counter(entry.standing for task in counted for entry in task.entries if entry.standing)),
        checks=sorted(checks, key=lambda each: -each.caught),
    )


def _counts(tx: Transaction, task: Settlement) -> bool:
    return any(ticket.settlement == task.id for ticket in filter(None, map(tx.state.tickets.get, task.tickets)))


def _of_trial(store: Store, trial: Trial, until: str | None) -> Study:
    runs = [run for run in runs_of(store, trial) if not until or (run.at or trial.at)[:10] <= until]
    tried = {run.task for run in runs}
    later = sum(task.later for task in trial.tasks if task.commit in tried)
    abstained = sum(run.resolved is None for run in runs)
    shared = [task.in_files for task in trial.tasks if task.in_files and task.commit in tried]
    warnings = [
        shared and f"In {count(len(shared), 'task')}, every arm could read the lessons in {shared[0][0]}.",
        later and f"{count(later, 'task')} got lessons written after the task, which may give the answer away.",
        trial.unserved and f"No lesson applied to {count(trial.unserved, 'other commit')}. This says nothing of those.",
        abstained and f"{count(abstained, 'run')} could not be judged, and are left out of the rates.",
        not trial.whole_suite and "Only each commit's own test files ran, so regressions elsewhere were not seen.",
    ]
    only = f", with only lesson {trial.lesson[:8]}" if trial.lesson else ""
    title = f"Trial {trial.id[:8]} of {trial.at[:10]}, seed {trial.seed}{only}"
    return Study(
        id=trial.id,
        title=title,
        agent=trial.agent or None,
        comparison=compare(runs, paired=True),
        warnings=[each for each in warnings if isinstance(each, str)],
    )


def _of_holdout(tx: Transaction) -> Study | None:
    """A task succeeds if it was accepted and broke nothing on the way."""
    tickets = tx.state.tickets
    exposed = {ticket.id: found for ticket in tickets.values() if (found := exposures(tx, ticket))}
    runs, mixed = [], 0
    for task in tx.every(Settlement):
        parts = [each for ticket in task.tickets for each in exposed.get(ticket, ())]
        if not any(each.eligible for each in parts):
            continue
        outside = any(each not in exposed and each in tickets and tickets[each].ranks for each in task.tickets)
        if outside or len({each.withheld for each in parts}) > 1:
            mixed += 1
            continue
        broke, own = task.broke.count > 0, [tickets[ticket] for ticket in task.tickets if ticket in tickets]
        # Release 0.1.0 counted tokens only for the holdout.
        served = sum(serving.tokens or 0 for serving in servings(tx, own)) or sum(part.tokens for part in parts)
        runs.append(
            Run(
                task=task.id,
                arm="none" if parts[0].withheld else "memory",
                resolved=task.accepted and not broke,
                regressed=broke,
                served=served,
            )
        )
    lost = Counter(found[0].withheld for each, found in exposed.items() if tickets[each].status != "settled")
    warnings = [
        mixed and f"{count(mixed, 'task')} had tickets in both arms, and are left out.",
        lost and f"Not settled, so left out: {count(lost[False], 'ticket')} with memory, {lost[True]:,} without.",
    ]
    if not exposed and not tx.config.holdout.share:
        return None
    return Study(
        id="holdout",
        title="Holdout in daily work",
        comparison=compare(runs, paired=False),
        warnings=[each for each in warnings if isinstance(each, str)],
    )


def what_if(store: Store, settings: Path) -> WhatIf:
    """`settings` is a config.yaml, of which only `economy` counts. What it leaves out stays as it is here."""
    source = text.read_text(settings, CONFIG_LIMIT)
    parse_config(source, str(settings), _refuse)
    given: Any = load_yaml(source, str(settings))
    given, now = given.get("economy") or {}, msgspec.to_builtins(store.config().economy)
    merged = now | given | {"lifetimes": now["lifetimes"] | given.get("lifetimes", {})}
    try:
        economy = msgspec.convert(merged, Economy)
    except msgspec.ValidationError as error:
        raise MemoError(f"{settings} does not fit this store's other settings: {error}.") from None
    with store.transaction() as tx:
        records = [codec.decode(body) for identifier, body in tx.bodies() if not tx.is_void(identifier)]
        actual, totals, before = list(tx.lessons()), tx.state.totals, tx.config.economy
        replay = Replay(records, before, economy, room_in_brief(tx))
    fates = [
        Fate(
            id=lesson.id,
            text=lesson.text,
            status=account.status,
            energy=round(account.energy, 6),
            replayed_status=(other := accrue(replay.state.accounts[lesson.id], replay.state)).status,
            replayed_energy=round(other.energy, 6),
        )
        for lesson, account in actual
    ]
    differing = [each for each in fates if (each.status, each.energy) != (each.replayed_status, each.replayed_energy)]
    return WhatIf(
        tasks=totals.tasks,
        ticks=totals.tick,
        actual=dict(Counter(each.status for each in fates)),
        replayed=dict(Counter(each.replayed_status for each in fates)),
        missed=replay.missed,
        lessons=sorted(differing, key=lambda each: each.status == each.replayed_status),
    )


def _refuse(warning: str) -> None:
    """A misspelt setting would make the comparison one of two equal economies."""
    raise MemoError(warning.partition(" It is ignored")[0])
