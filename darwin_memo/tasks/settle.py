"""Settle a task from checked reports: pay or charge the lessons that it was served."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.evaluation.comparison import Verdict, failing_on_head, warning
from darwin_memo.evaluation.report import Report, conclude, duration, repaired
from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.credit import Evidence
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.reasons import count, findings
from darwin_memo.ledger.records import short
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.evidence import read_evidence
from darwin_memo.tasks.tickets import landed, places_on

# JOINED entries:
# Works out a settlement's entries, so that work which two tickets share is counted once for each lesson.

NAME_LIMIT = 500


def entries(
    store: Store,
    tx: Transaction,
    task: r.Settlement,
    evidence: dict[str, Evidence],
    economy: Economy,
    overruled: Sequence[r.Settlement] = (),
) -> tuple[r.Entry, ...]:
    """A lesson that another ticket has already settled on the same commits takes only what is new since."""
    cases = _named(task)
    theirs = {step.record for lesson in evidence for step in tx.steps(lesson) if step.cause == "settled"}
    suspects = [
        each
        for each in (tx.get(r.Settlement, record) for record in sorted(theirs))
        if each.base == task.base or cases & _named(each)
    ]
    same_work = [each for each in suspects if each not in overruled and _overlaps(store, tx, each, task)]
    found = []
    for lesson, seen in evidence.items():
        counted = [earlier for earlier in same_work if lesson in credit.sharers(earlier, tx.state)]
        outcome = credit.Outcome(
            accepted=task.accepted,
            fixed=_uncounted(task.fixed, [each.fixed for each in counted if each.accepted]),
            broke=_uncounted(task.broke, [cases for each in counted for cases in (each.broke, each.waived)]),
            reproduced=_uncounted(task.reproduced, [each.reproduced for each in counted if each.accepted]),
        )
        warned = {case[:NAME_LIMIT] for case in seen.warned | seen.outside}.intersection(task.broke.ids)
        if task.broke.count:
            outcome = replace(outcome, warned=min(outcome.broke, len(warned)), regressed=True)
        entry = credit.entry_by_standing(tx.account(lesson), seen, outcome, tx.state, economy, overruled)
        if entry.share and seen.outside and outcome.warned == outcome.broke:
            entry = replace(entry, outside=True)
        if entry.share:
            repeated = bool(counted) and not (outcome.fixed or outcome.broke or outcome.reproduced)
        else:
            before = (credit.judged(earlier, tx.state).get(lesson) for earlier in same_work)
            repeated = any(each and each.standing == entry.standing for each in before)
        found.append(r.Entry(lesson=lesson, share=0.0, change=0.0) if repeated else entry)
    return tuple(sorted(found, key=lambda entry: -entry.share))


def _named(task: r.Settlement) -> set[str]:
    return {*task.fixed.ids, *task.broke.ids, *task.waived.ids, *task.reproduced.ids}


def _uncounted(cases: r.Cases, earlier: list[r.Cases]) -> int:
    named = {case for each in earlier for case in each.ids}
    unnamed = sum(each.count - len(each.ids) for each in earlier)
    return max(0, cases.count - sum(case in named for case in cases.ids) - unnamed)


def _overlaps(store: Store, tx: Transaction, earlier: r.Settlement, task: r.Settlement) -> bool:
    """Whether this task holds work that an earlier settlement judged, as it was then or rebased."""
    git = store.git
    if git.is_ancestor(earlier.head, task.base) or git.is_ancestor(task.head, earlier.base):
        return False
    if git.is_ancestor(earlier.head, task.head) or git.is_ancestor(task.head, earlier.head):
        return True
    tickets = [ticket for each in earlier.tickets if (ticket := tx.state.tickets.get(each))]
    return bool(landed(store, tickets, [task.head]) - landed(store, tickets, [task.base]))


# JOINED settle:
# Settle a task from checked reports: pay or charge the lessons that it was served.

# A settlement counts every case, and names this many of each sort. The report names them all.
_NAMED_CASES = 100
_NAMED_FILES = 50
_SUBJECT_LIMIT = 72
# No branch runs this far ahead, and a record that did would use up the logical clock.
_SEQ_LEAD = 10_000_000


class Terms(Struct, frozen=True, kw_only=True):
    """With `write` off, the energy changes are worked out and nothing is recorded.

    With `only_unsettled`, tickets that CI has settled are left out, and so are the cases that they counted:
    a pull request may carry another that was stacked on it.
    """

    by: r.Reporter = "operator"
    accepted: bool = True
    waive: bool = False
    write: bool = True
    pull_request: str | None = None
    task: str | None = None
    only_unsettled: bool = False
    record_abstention: bool = True


class EnergyChange(Struct, frozen=True, kw_only=True):
    """`where` is its finding in this task, and `findings` says in words what has become of all of them.

    `change` is what happened to its energy, and `due` what would have without the limits of zero and the cap.
    """

    id: str
    text: str
    share: float
    blame: float
    change: float
    energy: float
    rest: int
    standing: r.Standing | None = None
    where: str | None = None
    findings: str = ""
    due: float = 0.0


class Judgement(Struct, frozen=True, kw_only=True):
    """`moved`: the base is the merge-base with the target, not the bound commit. `waivable` are among `broke`,
    and so are the `repaired`, which pass again at `head`.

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
    standings: dict[str, r.Standing] = {}
    settlement: str | None = None
    report: str | None = None
    amends: str | None = None
    successors: dict[str, str] = {}


def settle_task(
    store: Store, tx: Transaction, reports: Sequence[Report], final: Report, terms: Terms, unused: Sequence[Report] = ()
) -> Judgement:
    """Settle from checked reports, of which `final` is one at the task's last head.

    Of `unused` reports, only the time counts.
    """
    if terms.write:
        tx.require_whole()
    _adopt_tickets(store, tx, final)
    tickets = [tx.state.tickets[ticket.id] for ticket in final.tickets]
    prior = (tx.get(r.Settlement, each) for each in {ticket.settlement for ticket in tickets} if each)
    carried = [each for each in prior if each.by == "ci"] if terms.only_unsettled else []
    tickets = [ticket for ticket in tickets if all(ticket.id not in each.tickets for each in carried)] or tickets
    ids = [ticket.id for ticket in tickets]
    overruled = refuse_repeat(tx, ids, terms.by) if terms.write else []
    config = store.config_at(final.target, final.binding.commit)
    economy, seconds = config.economy, duration([*reports, *unused])
    shares = credit.shares(tickets, tx.state, economy)
    followed = ((lesson, tx.state.follow(lesson)) for ticket in tickets for lesson in ticket.ranks)
    judgement = Judgement(
        result="abstained",
        reason="",
        tickets=ids,
        task=final.task,
        base=final.binding.commit,
        head=final.head,
        moved=final.moved,
        fingerprint=final.binding.fingerprint,
        successors={lesson: now.id for lesson, now in followed if now and now.id != lesson},
    )
    if not terms.write:
        tx.abandon()
    try:
        verdict = conclude(reports, final.head)
    except Abstain as abstention:
        if terms.record_abstention:
            record_abstention(tx, ids, terms.by, abstention.reason, final.head, final.run, seconds)
        else:
            tx.abandon()
        unmoved = [energy_change(tx, r.Entry(lesson=lesson, share=share, change=0)) for lesson, share in shares.items()]
        return replace(judgement, reason=abstention.reason, lessons=unmoved)

    waived = verdict.intended if terms.waive else []
    verdict.broke = sorted(set(verdict.broke).difference(waived))
    verdict.fixed = _new(verdict.fixed, [each.fixed for each in carried])
    verdict.broke = _new(verdict.broke, [cases for each in carried for cases in (each.broke, each.waived)])
    verdict.reproduced = _new(verdict.reproduced, [each.reproduced for each in carried])
    counted = all(
        each.verdict.could_break is not None for each in reports if each.head == final.head and not each.abstained
    )
    mended = repaired(reports, final.head, verdict.broke)
    settlement = r.Settlement(
        **tx.stamp(),
        tickets=tuple(ids),
        by=terms.by,
        repository=final.repository,
        task=mask(terms.task or _name(store, final)),
        base=final.binding.commit,
        head=final.head,
        fingerprint=final.binding.fingerprint,
        accepted=terms.accepted,
        cap=economy.cap,
        entries=(),
        reports=tuple(dict.fromkeys(report.hash for report in reports)),
        run=final.run and mask(final.run),
        pull_request=terms.pull_request,
        fixed=named_cases(verdict.fixed),
        broke=named_cases(verdict.broke),
        flaky=named_cases(verdict.flaky),
        waived=named_cases(waived),
        reproduced=named_cases(verdict.reproduced),
        changed=_changed(store, final),
        could_break=verdict.could_break if counted else None,
        repaired=named_cases(mended),
        still_broken=still_broken(verdict.broke, mended),
        root=config.evaluation.root,
        seconds=seconds,
        failing=len(failing_on_head(verdict.left_out)) or None,
    )
    in_full = {sort: _all_cases(getattr(verdict, sort)) for sort in ("fixed", "broke", "reproduced")}
    task = replace(settlement, **in_full)
    evidence = read_evidence(store, tx, task, reports, final.target, economy)
    judged = entries(store, tx, task, evidence, economy, overruled)
    settlement = replace(settlement, entries=_with_places(tx, judged, tickets))
    tx.append(settlement)
    return replace(
        judgement,
        result="settled" if terms.write else "evaluated",
        task=settlement.task,
        reason=outcome_in_words(settlement, verdict, moved=final.moved),
        cases=verdict.cases,
        could_break=settlement.could_break,
        fixed=verdict.fixed,
        broke=verdict.broke,
        flaky=verdict.flaky,
        reproduced=verdict.reproduced,
        waived=waived,
        waivable=sorted(set(verdict.intended).intersection(verdict.broke)),
        repaired=mended,
        left_out=verdict.left_out,
        lessons=[energy_change(tx, entry, settlement.id) for entry in settlement.entries],
        standings=standings_in(tx, settlement),
        settlement=settlement.id if terms.write else None,
    )


def refuse_repeat(tx: Transaction, tickets: Sequence[str], by: r.Reporter) -> list[r.Settlement]:
    """Refuse what the fold would pass over. Returns the operator's settlements that one by CI overrules."""
    overruled = {}
    for ticket in map(tx.state.tickets.__getitem__, tickets):
        if ticket.status == "abandoned":
            raise MemoError(f"Ticket {short(ticket.id)} was abandoned, so it cannot be settled.")
        if ticket.settlement:
            earlier = overruled[ticket.settlement] = tx.get(r.Settlement, ticket.settlement)
            if earlier.by == "ci" or by != "ci":
                raise MemoError(f"Ticket {short(ticket.id)} is already settled (by {earlier.by}). A task counts once.")
    return list(overruled.values())


def record_abstention(
    tx: Transaction,
    tickets: Sequence[str],
    by: r.Reporter,
    reason: str,
    head: str,
    run: str | None,
    seconds: r.Seconds | None = None,
) -> None:
    """Leave word of why the tickets are still pending, unless they have that word and its time already."""
    reason, run = mask(reason)[:NAME_LIMIT], run and mask(run)
    last = (tx.find(tx.state.tickets[ticket].abstention or "") for ticket in tickets)
    if not all(isinstance(word, r.Abstention) and (word.reason, word.seconds) == (reason, seconds) for word in last):
        word = r.Abstention(**tx.stamp(), tickets=tuple(tickets), by=by, reason=reason, head=head, run=run)
        tx.append(replace(word, seconds=seconds))


def _adopt_tickets(store: Store, tx: Transaction, report: Report) -> None:
    """A report's tickets must be the store's own or, for work that never landed here, its head commit's."""
    foreign = [record for record in report.records if record != tx.find(record.id)]
    paths = list(map(codec.path_of, foreign))
    for record, path, content in zip(foreign, paths, commits.contents(store, report.head, paths), strict=True):
        plausible = record.seq < tx.stamp()["seq"] + _SEQ_LEAD
        if content is None or tx.find(record.id) or not plausible or record != commits.parsed(path, content):
            raise MemoError(
                f"The report's ticket record {short(record.id)} matches none in this store or its head commit."
            )
        # Byte for byte, so that it merges cleanly if the branch lands after all.
        tx.append_files({path: content})
    for ticket in report.tickets:
        if tx.state.tickets[ticket.id].binding != ticket.binding:
            raise MemoError(f"Ticket {short(ticket.id)} was bound anew after this report was made. Evaluate again.")


def _new(cases: list[str], earlier: list[r.Cases]) -> list[str]:
    """The cases that no earlier settlement counted. Those that it counted and did not name are taken off the end."""
    named = {case for each in earlier for case in each.ids}
    new = [case for case in cases if case[:NAME_LIMIT] not in named]
    return new[: max(0, len(new) - sum(each.count - len(each.ids) for each in earlier))]


def _name(store: Store, final: Report) -> str:
    """A branch names its task, but the default branch has many. There the task's first commit is named too."""
    if final.task != store.default_branch():
        return final.task
    options = ("--reverse", "--no-merges", "--no-show-signature", "--format=%s")
    outside = ("--", ".", f":(exclude){store.root.name}")
    subjects = store.git.ask("log", *options, f"{final.binding.commit}..{final.head}", *outside)
    if not subjects:
        return final.task
    subject = mask(printable(subjects.splitlines()[0]))
    return f"{final.task}: {one_line(subject, _SUBJECT_LIMIT)}"


def _with_places(tx: Transaction, judged: Sequence[r.Entry], tickets: Sequence[TicketState]) -> tuple[r.Entry, ...]:
    """A catch that no evaluated attempt had is placed where the hooks or `check` showed it."""
    places = places_on(tx, tickets)
    placed = []
    for entry in judged:
        lacks_place = entry.standing == "caught" and not entry.where
        placed.append(replace(entry, where=places.get(entry.lesson)) if lacks_place else entry)
    return tuple(placed)


def _changed(store: Store, final: Report) -> tuple[str, ...]:
    """Nothing for a sweeping change, which says little about any one file, or where a commit is not at hand."""
    outside = ("--", ".", f":(exclude){store.root.name}")
    options = ("-z", "--name-only", "--no-renames", "--relative")
    listed = store.git.ask("diff", *options, final.binding.commit, final.head, *outside) or ""
    paths = tuple(mask(printable(path)) for path in listed.split("\0") if path)
    return paths if len(paths) <= _NAMED_FILES else ()


def named_cases(ids: list[str]) -> r.Cases:
    return r.Cases(len(ids), tuple(case[:NAME_LIMIT] for case in ids[:_NAMED_CASES]))


def still_broken(broke: list[str], mended: list[str]) -> r.Cases | None:
    """Only where the repaired cases could crowd the others out of those that are named."""
    if mended and len(broke) > _NAMED_CASES:
        return named_cases(sorted(set(broke).difference(mended)))
    return None


def _all_cases(ids: list[str]) -> r.Cases:
    return r.Cases(len(ids), tuple(case[:NAME_LIMIT] for case in ids))


def amount(tx: Transaction, entry: r.Entry, settlement: str) -> float:
    """What a lesson really gained or lost, which is less than its entry says where it ran empty or full."""
    lesson: str | None = entry.lesson
    while entry.change and lesson and (account := tx.state.accounts.get(lesson)):
        for step in tx.steps(lesson):
            if (step.record, step.other) == (settlement, entry.lesson):
                return round(step.change, 9) or 0.0
        lesson = account.successor
    return 0.0 if entry.change and entry.lesson in tx.state.accounts else entry.change


def energy_change(tx: Transaction, entry: r.Entry, settlement: str = "") -> EnergyChange:
    lesson = (tx.state.follow(entry.lesson) or tx.account(entry.lesson)).id
    return EnergyChange(
        id=lesson,
        text=tx.get(r.Lesson, lesson).text,
        share=entry.share,
        blame=entry.blame,
        change=amount(tx, entry, settlement),
        energy=round(tx.account(lesson).energy, 9),
        rest=entry.rest,
        standing=entry.standing,
        where=entry.where,
        due=entry.change,
        findings=findings(tx.account(lesson)),
    )


def standings_in(tx: Transaction, task: r.Settlement) -> dict[str, r.Standing]:
    return {energy_change(tx, entry).id: entry.standing for entry in task.entries if entry.standing}


def outcome_in_words(task: r.Settlement, verdict: Verdict, *, moved: bool) -> str:
    sentences = [f"Of {count(verdict.cases, 'case')}, {task.fixed.count} fixed and {task.broke.count} broke."]
    if task.repaired and task.repaired.count:
        sentences.append(f"A later attempt repaired {task.repaired.count:,} of those that broke.")
    if task.could_break is not None:
        sentences.append(f"{count(task.could_break, 'case')} could have broken.")
    if task.waived.count:
        sentences.append(f"Waived as changed on purpose: {count(task.waived.count, 'case')}.")
    if left_out := len(verdict.left_out):
        sentences.append(f"{left_out:,} {'case or file was' if left_out == 1 else 'cases or files were'} left out.")
    if not_green := warning(verdict.left_out):
        sentences.append(not_green)
    if moved:
        sentences.append(
            f"The base moved to the merge-base, {short(task.base)}: what the target branch already "
            "holds is not this task's."
        )
    if not task.accepted:
        sentences.append("The task was not accepted, so it earns no credit and no rest.")
    return " ".join(sentences)
