"""Settles a task from checked reports: records its outcome, and pays or charges the lessons that it was served."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.evaluation.comparison import Verdict, failing_on_head, not_green_warning
from darwin_memo.evaluation.report import Report, conclude, evaluation_seconds, repaired_cases
from darwin_memo.ledger import credit
from darwin_memo.ledger.credit import Evidence, Outcome
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.reasons import describe_findings
from darwin_memo.ledger.records import Abstention, Cases, Entry, Lesson, Reporter, Seconds, Settlement, Standing, short
from darwin_memo.ledger.state import TicketState
from darwin_memo.ledger.wording import count
from darwin_memo.store import codec, commits
from darwin_memo.store.config import Config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.evidence import read_evidence
from darwin_memo.tasks.tickets import landed_ticket_ids, places_on

# A case's name, or the reason for an abstention, is cut to this many characters.
NAME_LIMIT = 500
# A settlement counts every case, and names this many of each sort. The report names them all.
_MAX_NAMED_CASES = 100
_MAX_NAMED_FILES = 50
_MAX_SUBJECT_LENGTH = 72
# No branch runs this far ahead, and a record that did would use up the logical clock.
_MAX_SEQ_LEAD = 10_000_000


class Terms(Struct, frozen=True, kw_only=True):
    """How to settle a task. With `write` off, the energy changes are worked out and nothing is recorded.

    With `only_unsettled`, tickets that CI has settled are left out, and so are the cases that they counted:
    a pull request may carry another that was stacked on it.
    """

    by: Reporter = "operator"
    accepted: bool = True
    waive: bool = False
    write: bool = True
    pull_request: str | None = None
    task: str | None = None
    only_unsettled: bool = False
    record_abstention: bool = True


class EnergyChange(Struct, frozen=True, kw_only=True):
    """What a task did to one lesson.

    `change` is what happened to its energy, and `due` what would have without the limits of zero and the cap.
    `where` is its finding in this task, and `findings` says in words what has become of all of them.
    """

    id: str
    text: str
    share: float
    blame: float
    change: float
    energy: float
    rest: int
    standing: Standing | None = None
    where: str | None = None
    findings: str = ""
    due: float = 0.0


class Judgement(Struct, frozen=True, kw_only=True):
    """What the caller is told of a task that was settled or evaluated, or on which the evaluation abstained.

    `moved` says that the base is the merge-base with the target, not the bound commit.
    `waivable` cases are among `broke`, and so are the `repaired`, which pass again at `head`.
    `could_break` counts the cases that passed on base, and `amends` is the settlement that a later waiver is about.
    `successors` gives, for a lesson that was served and has been replaced since, the one that stands for it.
    """

    result: Literal["settled", "evaluated", "abstained"]
    reason: str
    tickets: list[str]
    task: str
    base: str
    head: str
    moved: bool
    fingerprint: str
    cases: int = 0
    could_break: int | None = None
    fixed: list[str] = []
    broke: list[str] = []
    flaky: list[str] = []
    reproduced: list[str] = []
    waived: list[str] = []
    waivable: list[str] = []
    repaired: list[str] = []
    left_out: dict[str, str] = {}
    lessons: list[EnergyChange] = []
    standings: dict[str, Standing] = {}
    settlement: str | None = None
    report: str | None = None
    amends: str | None = None
    successors: dict[str, str] = {}


class _Task(NamedTuple):
    """A task that is being settled. `config` is its target's, and `seconds` is how long its attempts took.

    `carried` are CI's settlements of the tickets that were left out.
    `overruled` are an operator's settlements of this task, whose place one by CI takes.
    """

    tickets: list[TicketState]
    reports: Sequence[Report]
    final: Report
    terms: Terms
    config: Config
    seconds: Seconds | None
    carried: list[Settlement]
    overruled: list[Settlement]

    @property
    def ticket_ids(self) -> list[str]:
        return [ticket.id for ticket in self.tickets]


class _CountedCases(NamedTuple):
    """The cases of each sort that some earlier settlements have counted."""

    fixed: list[Cases]
    broke: list[Cases]
    reproduced: list[Cases]


def settle_task(
    store: Store, tx: Transaction, reports: Sequence[Report], final: Report, terms: Terms, unused: Sequence[Report] = ()
) -> Judgement:
    """Settles from checked reports, of which `final` is one at the task's last head.

    Of `unused` reports, only the time counts.
    """
    if terms.write:
        tx.require_readable_format()
    _adopt_tickets(store, tx, final)
    tickets = [tx.state.tickets[ticket.id] for ticket in final.tickets]
    carried = _settlements_by_ci(tx, tickets) if terms.only_unsettled else []
    tickets = _without_settled(tickets, carried)
    overruled = []
    if terms.write:
        overruled = refuse_repeat(tx, tickets, terms.by)
    else:
        tx.abandon()
    task = _Task(
        tickets=tickets,
        reports=reports,
        final=final,
        terms=terms,
        config=store.config_at(final.target, final.binding.commit),
        seconds=evaluation_seconds([*reports, *unused]),
        carried=carried,
        overruled=overruled,
    )
    try:
        verdict = conclude(reports, final.head)
    except Abstain as abstention:
        return _abstain(tx, task, abstention.reason)
    return _settle(store, tx, task, verdict)


def _adopt_tickets(store: Store, tx: Transaction, report: Report) -> None:
    """Copies the report's ticket records that the store lacks, for work that never landed here.

    Each must be in the report's head commit, so that a report cannot make up a ticket.
    """
    foreign = [record for record in report.records if record != tx.find(record.id)]
    paths = [codec.path_of(record) for record in foreign]
    contents = commits.contents(store, report.head, paths)
    for record, path, content in zip(foreign, paths, contents, strict=True):
        is_too_far_ahead = record.seq >= tx.stamp()["seq"] + _MAX_SEQ_LEAD
        if content is None or tx.find(record.id) or is_too_far_ahead or record != commits.record_or_none(path, content):
            raise MemoError(
                f"The report's ticket record {short(record.id)} matches none in this store or its head commit."
            )
        # Byte for byte, so that it merges cleanly if the branch lands after all.
        tx.append_files({path: content})
    for ticket in report.tickets:
        if tx.state.tickets[ticket.id].binding != ticket.binding:
            raise MemoError(f"Ticket {short(ticket.id)} was bound anew after this report was made. Evaluate again.")


def _settlements_by_ci(tx: Transaction, tickets: Sequence[TicketState]) -> list[Settlement]:
    identifiers = {ticket.settlement for ticket in tickets if ticket.settlement}
    settlements = [tx.get(Settlement, identifier) for identifier in identifiers]
    return [settlement for settlement in settlements if settlement.by == "ci"]


def _without_settled(tickets: list[TicketState], settlements: Sequence[Settlement]) -> list[TicketState]:
    """If these settlements leave no ticket, all stay, so that the task is refused as a repeat."""
    settled: set[str] = set()
    for settlement in settlements:
        settled.update(settlement.tickets)
    unsettled = [ticket for ticket in tickets if ticket.id not in settled]
    return unsettled or tickets


def refuse_repeat(tx: Transaction, tickets: Sequence[TicketState], by: Reporter) -> list[Settlement]:
    """Refuses a settlement that the fold would pass over. Returns the operator's that one by CI overrules."""
    overruled = {}
    for ticket in tickets:
        if ticket.status == "abandoned":
            raise MemoError(f"Ticket {short(ticket.id)} was abandoned, so it cannot be settled.")
        if ticket.settlement:
            earlier = tx.get(Settlement, ticket.settlement)
            if earlier.by == "ci" or by != "ci":
                raise MemoError(f"Ticket {short(ticket.id)} is already settled (by {earlier.by}). A task counts once.")
            overruled[earlier.id] = earlier
    return list(overruled.values())


def _abstain(tx: Transaction, task: _Task, reason: str) -> Judgement:
    """Leaves the tickets pending, and lists the lessons with the shares that they would have had."""
    if task.terms.record_abstention:
        _record_abstention(tx, task, reason)
    else:
        tx.abandon()
    lessons = []
    for lesson, share in credit.shares(task.tickets, tx.state, task.config.economy).items():
        lessons.append(energy_change(tx, Entry(lesson=lesson, share=share, change=0)))
    return replace(_blank_judgement(tx, task), reason=reason, lessons=lessons)


def _record_abstention(tx: Transaction, task: _Task, reason: str) -> None:
    """Records why the tickets are still pending, unless they all have that reason and that time already."""
    reason = mask(reason)[:NAME_LIMIT]

    def is_recorded(ticket: TicketState) -> bool:
        last = tx.find(ticket.abstention or "")
        return isinstance(last, Abstention) and last.reason == reason and last.seconds == task.seconds

    if all(is_recorded(ticket) for ticket in task.tickets):
        return
    abstention = Abstention(
        **tx.stamp(),
        tickets=tuple(task.ticket_ids),
        by=task.terms.by,
        reason=reason,
        head=task.final.head,
        run=task.final.run and mask(task.final.run),
        seconds=task.seconds,
    )
    tx.append(abstention)


def _blank_judgement(tx: Transaction, task: _Task) -> Judgement:
    """One that says which task it is about, and has no outcome yet."""
    successors = {}
    for ticket in task.tickets:
        for lesson in ticket.ranks:
            current = tx.state.follow(lesson)
            if current and current.id != lesson:
                successors[lesson] = current.id
    return Judgement(
        result="abstained",
        reason="",
        tickets=task.ticket_ids,
        task=task.final.task,
        base=task.final.binding.commit,
        head=task.final.head,
        moved=task.final.moved,
        fingerprint=task.final.binding.fingerprint,
        successors=successors,
    )


def _settle(store: Store, tx: Transaction, task: _Task, verdict: Verdict) -> Judgement:
    judgement = _blank_judgement(tx, task)
    waived = verdict.intended if task.terms.waive else []
    verdict = _cases_that_count(verdict, waived, task.carried)
    repaired = repaired_cases(task.reports, task.final.head, verdict.broke)
    settlement = _new_settlement(store, tx, task, verdict, waived, repaired)
    settlement = replace(settlement, entries=_judge_lessons(store, tx, task, settlement, verdict))
    tx.append(settlement)
    lessons = [energy_change(tx, entry, settlement.id) for entry in settlement.entries]
    judgement = replace(
        judgement,
        task=settlement.task,
        reason=outcome_in_words(settlement, verdict, moved=task.final.moved),
        cases=verdict.cases,
        could_break=settlement.could_break,
        fixed=verdict.fixed,
        broke=verdict.broke,
        flaky=verdict.flaky,
        reproduced=verdict.reproduced,
        waived=waived,
        waivable=sorted(set(verdict.intended).intersection(verdict.broke)),
        repaired=repaired,
        left_out=verdict.left_out,
        lessons=lessons,
        standings=standings_of(lessons),
    )
    if not task.terms.write:
        return replace(judgement, result="evaluated")
    return replace(judgement, result="settled", settlement=settlement.id)


def _cases_that_count(verdict: Verdict, waived: list[str], carried: Sequence[Settlement]) -> Verdict:
    """The verdict without the cases that are waived, and those that the `carried` settlements have counted."""

    def uncounted(ids: list[str], earlier: list[Cases]) -> list[str]:
        cases = Cases(len(ids), tuple(ids))
        return list(_uncounted(cases, earlier).ids)

    counted = _counted_cases(carried, only_accepted_gains=False)
    broke = sorted(set(verdict.broke).difference(waived))
    return replace(
        verdict,
        fixed=uncounted(verdict.fixed, counted.fixed),
        broke=uncounted(broke, counted.broke),
        reproduced=uncounted(verdict.reproduced, counted.reproduced),
    )


def _counted_cases(settlements: Sequence[Settlement], *, only_accepted_gains: bool) -> _CountedCases:
    """With `only_accepted_gains`, what a rejected task fixed or reproduced is left out, since it earned nothing."""
    counted = _CountedCases(fixed=[], broke=[], reproduced=[])
    for settlement in settlements:
        counted.broke.extend((settlement.broke, settlement.waived))
        if settlement.accepted or not only_accepted_gains:
            counted.fixed.append(settlement.fixed)
            counted.reproduced.append(settlement.reproduced)
    return counted


def _uncounted(cases: Cases, earlier: list[Cases]) -> Cases:
    """The cases that no earlier settlement counted. Those that it counted and did not name are taken off the end."""
    named: set[str] = set()
    unnamed = 0
    for counted in earlier:
        named.update(counted.ids)
        unnamed += counted.count - len(counted.ids)
    new = [case for case in cases.ids if case[:NAME_LIMIT] not in named]
    repeated = len(cases.ids) - len(new)
    number = max(0, cases.count - repeated - unnamed)
    return Cases(number, tuple(new[:number]))


def _new_settlement(
    store: Store, tx: Transaction, task: _Task, verdict: Verdict, waived: list[str], repaired: list[str]
) -> Settlement:
    """The record of the task's outcome, still without entries."""
    final = task.final
    return Settlement(
        **tx.stamp(),
        tickets=tuple(task.ticket_ids),
        by=task.terms.by,
        repository=final.repository,
        task=mask(task.terms.task or _task_name(store, final)),
        base=final.binding.commit,
        head=final.head,
        fingerprint=final.binding.fingerprint,
        accepted=task.terms.accepted,
        cap=task.config.economy.cap,
        entries=(),
        reports=tuple(dict.fromkeys(report.hash for report in task.reports)),
        run=final.run and mask(final.run),
        pull_request=task.terms.pull_request,
        fixed=named_cases(verdict.fixed),
        broke=named_cases(verdict.broke),
        flaky=named_cases(verdict.flaky),
        waived=named_cases(waived),
        reproduced=named_cases(verdict.reproduced),
        changed=_changed_paths(store, final),
        could_break=_could_break(task, verdict),
        repaired=named_cases(repaired),
        still_broken=still_broken(verdict.broke, repaired),
        root=task.config.evaluation.root,
        seconds=task.seconds,
        failing=len(failing_on_head(verdict.left_out)) or None,
    )


def _task_name(store: Store, final: Report) -> str:
    """A branch names its task. The default branch has many tasks, so there the first commit's subject is added."""
    if final.task != store.default_branch():
        return final.task
    options = ("--reverse", "--no-merges", "--no-show-signature", "--format=%s")
    subjects = store.git.ask("log", *options, f"{final.binding.commit}..{final.head}", *store.project_pathspec)
    if not subjects:
        return final.task
    subject = mask(printable(subjects.splitlines()[0]))
    return f"{final.task}: {one_line(subject, _MAX_SUBJECT_LENGTH)}"


def _changed_paths(store: Store, final: Report) -> tuple[str, ...]:
    """Empty for a sweeping change, which says little about any one file, and where a commit is not at hand."""
    options = ("--name-only", "--no-renames", "--relative")
    paths = store.git.ask_names("diff", *options, final.binding.commit, final.head, *store.project_pathspec)
    if len(paths) > _MAX_NAMED_FILES:
        return ()
    return tuple(mask(printable(path)) for path in paths)


def _could_break(task: _Task, verdict: Verdict) -> int | None:
    """How many cases passed on base. None if a report at the final head did not count them."""
    for report in task.reports:
        if report.head == task.final.head and not report.abstained and report.verdict.could_break is None:
            return None
    return verdict.could_break


def named_cases(ids: list[str]) -> Cases:
    """The cases as a settlement stores them: all counted, and the first ones named."""
    return replace(_all_cases(ids[:_MAX_NAMED_CASES]), count=len(ids))


def _all_cases(ids: list[str]) -> Cases:
    return Cases(len(ids), tuple(case[:NAME_LIMIT] for case in ids))


def still_broken(broke: list[str], repaired: list[str]) -> Cases | None:
    """The cases that were not repaired, but only where the repaired could crowd them out of those that are named."""
    if repaired and len(broke) > _MAX_NAMED_CASES:
        return named_cases(sorted(set(broke).difference(repaired)))
    return None


def _judge_lessons(
    store: Store, tx: Transaction, task: _Task, settlement: Settlement, verdict: Verdict
) -> tuple[Entry, ...]:
    """The entries of a new settlement. They rest on all of its cases, though the record names only the first."""
    economy = task.config.economy
    in_full = replace(
        settlement,
        fixed=_all_cases(verdict.fixed),
        broke=_all_cases(verdict.broke),
        reproduced=_all_cases(verdict.reproduced),
    )
    evidence = read_evidence(store, tx, in_full, task.reports, task.final.target, economy)
    places = places_on(tx, task.tickets)
    entries = []
    for entry in entries_for(store, tx, in_full, evidence, economy, task.overruled):
        if entry.standing == "caught" and not entry.where:
            # No evaluated attempt had the finding, so it is placed where the hooks or `check` showed it.
            entry = replace(entry, where=places.get(entry.lesson))
        entries.append(entry)
    return tuple(entries)


def entries_for(
    store: Store,
    tx: Transaction,
    settlement: Settlement,
    evidence: dict[str, Evidence],
    economy: Economy,
    overruled: Sequence[Settlement] = (),
) -> tuple[Entry, ...]:
    """What the settlement does to each lesson, largest share first.

    A lesson that another ticket has already settled on the same commits takes only what is new since.
    """
    same_work = _settlements_of_same_work(store, tx, settlement, evidence, overruled)
    entries = []
    for lesson, lesson_evidence in evidence.items():
        shared_in = [earlier for earlier in same_work if lesson in credit.entries_with_share(earlier, tx.state)]
        outcome = _outcome_for_lesson(settlement, lesson_evidence, shared_in)
        entry = credit.entry_by_standing(tx.account(lesson), lesson_evidence, outcome, tx.state, economy, overruled)
        if entry.share and lesson_evidence.outside and outcome.warned == outcome.broke:
            entry = replace(entry, outside=True)
        if entry.share:
            is_repeat = bool(shared_in) and not (outcome.fixed or outcome.broke or outcome.reproduced)
        else:
            is_repeat = _had_standing(tx, lesson, entry.standing, same_work)
        if is_repeat:
            entry = Entry(lesson=lesson, share=0.0, change=0.0)
        entries.append(entry)
    return tuple(sorted(entries, key=lambda entry: -entry.share))


def _settlements_of_same_work(
    store: Store, tx: Transaction, settlement: Settlement, lessons: Iterable[str], overruled: Sequence[Settlement]
) -> list[Settlement]:
    """The earlier settlements of these lessons that judged some of this task's commits."""
    identifiers: set[str] = set()
    for lesson in lessons:
        identifiers.update(step.record for step in tx.steps(lesson) if step.cause == "settled")
    cases = _case_names(settlement)
    same_work = []
    for identifier in sorted(identifiers):
        earlier = tx.get(Settlement, identifier)
        is_related = earlier.base == settlement.base or not cases.isdisjoint(_case_names(earlier))
        if is_related and earlier not in overruled and _overlaps(store, tx, earlier, settlement):
            same_work.append(earlier)
    return same_work


def _case_names(settlement: Settlement) -> set[str]:
    return {*settlement.fixed.ids, *settlement.broke.ids, *settlement.waived.ids, *settlement.reproduced.ids}


def _overlaps(store: Store, tx: Transaction, earlier: Settlement, settlement: Settlement) -> bool:
    """Whether this task holds work that an earlier settlement judged, as it was then or rebased."""
    git = store.git
    if git.is_ancestor(earlier.head, settlement.base) or git.is_ancestor(settlement.head, earlier.base):
        return False
    if git.is_ancestor(earlier.head, settlement.head) or git.is_ancestor(settlement.head, earlier.head):
        return True
    tickets = tx.state.tickets_of(earlier)
    brought_by_the_task = landed_ticket_ids(store, tickets, [settlement.head]) - landed_ticket_ids(
        store, tickets, [settlement.base]
    )
    return bool(brought_by_the_task)


def _outcome_for_lesson(settlement: Settlement, evidence: Evidence, shared_in: Sequence[Settlement]) -> Outcome:
    """The task's outcome, less what the lesson has been paid or charged for by the settlements `shared_in`."""
    counted = _counted_cases(shared_in, only_accepted_gains=True)
    broke = _uncounted(settlement.broke, counted.broke).count
    not_its_fault = {case[:NAME_LIMIT] for case in evidence.warned | evidence.outside}
    return Outcome(
        accepted=settlement.accepted,
        fixed=_uncounted(settlement.fixed, counted.fixed).count,
        broke=broke,
        reproduced=_uncounted(settlement.reproduced, counted.reproduced).count,
        warned=min(broke, len(not_its_fault.intersection(settlement.broke.ids))),
        regressed=settlement.broke.count > 0,
    )


def _had_standing(tx: Transaction, lesson: str, standing: Standing | None, settlements: Sequence[Settlement]) -> bool:
    for settlement in settlements:
        entry = credit.current_entries(settlement, tx.state).get(lesson)
        if entry and entry.standing == standing:
            return True
    return False


def energy_change(tx: Transaction, entry: Entry, settlement: str = "") -> EnergyChange:
    """An entry as the caller is told of it, under the id that stands for its lesson now."""
    current = tx.state.follow(entry.lesson)
    account = tx.account(current.id if current else entry.lesson)
    return EnergyChange(
        id=account.id,
        text=tx.get(Lesson, account.id).text,
        share=entry.share,
        blame=entry.blame,
        change=actual_change(tx, entry, settlement),
        energy=round(account.energy, 9),
        rest=entry.rest,
        standing=entry.standing,
        where=entry.where,
        due=entry.change,
        findings=describe_findings(account),
    )


def actual_change(tx: Transaction, entry: Entry, settlement: str) -> float:
    """What a lesson really gained or lost, which is less than its entry says where it ran empty or full."""
    if not entry.change or entry.lesson not in tx.state.accounts:
        return entry.change
    lesson: str | None = entry.lesson
    while lesson and lesson in tx.state.accounts:
        for step in tx.steps(lesson):
            if step.record == settlement and step.other == entry.lesson:
                return round(step.change, 9) or 0.0  # Never -0.0.
        lesson = tx.state.accounts[lesson].successor
    return 0.0


def standings_of(lessons: Sequence[EnergyChange]) -> dict[str, Standing]:
    return {lesson.id: lesson.standing for lesson in lessons if lesson.standing}


def outcome_in_words(settlement: Settlement, verdict: Verdict, *, moved: bool) -> str:
    cases = count(verdict.cases, "case")
    sentences = [f"Of {cases}, {settlement.fixed.count} fixed and {settlement.broke.count} broke."]
    if settlement.repaired and settlement.repaired.count:
        sentences.append(f"A later attempt repaired {settlement.repaired.count:,} of those that broke.")
    if settlement.could_break is not None:
        sentences.append(f"{count(settlement.could_break, 'case')} could have broken.")
    if settlement.waived.count:
        sentences.append(f"Waived as changed on purpose: {count(settlement.waived.count, 'case')}.")
    if left_out := len(verdict.left_out):
        subject = "case or file was" if left_out == 1 else "cases or files were"
        sentences.append(f"{left_out:,} {subject} left out.")
    if failures := not_green_warning(verdict.left_out):
        sentences.append(failures)
    if moved:
        sentences.append(
            f"The base moved to the merge-base, {short(settlement.base)}: what the target branch already "
            "holds is not this task's."
        )
    if not settlement.accepted:
        sentences.append("The task was not accepted, so it earns no credit and no rest.")
    return " ".join(sentences)
