"""Settle a task from its reports: check them, then pay or charge the lessons that it was served."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.errors import Abstain, MemoError
from darwin_memo.evaluation.baseline import baseline
from darwin_memo.evaluation.comparison import Verdict
from darwin_memo.evaluation.report import REPORT_NAME, Report, read_report
from darwin_memo.evaluation.task import conclude
from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# A settlement counts every case, and names this many of each sort. The report names them all.
_NAMED_CASES = 100
_NAME_LIMIT = 500


class Terms(Struct, frozen=True, kw_only=True):
    """With `write` off, the energy changes are worked out and nothing is recorded."""

    by: r.Reporter = "operator"
    accepted: bool = True
    waive: bool = False
    write: bool = True
    pull_request: str | None = None


class EnergyChange(Struct, frozen=True, kw_only=True):
    id: str
    text: str
    share: float
    blame: float
    change: float
    energy: float
    rest: int


class Judgement(Struct, frozen=True, kw_only=True):
    """`moved`: the base is the merge-base with the target, not the bound commit. `waivable` are among `broke`."""

    result: Literal["settled", "evaluated", "abstained"]
    reason: str
    tickets: list[str]
    task: str
    base: str
    head: str
    moved: bool
    fingerprint: str
    cases: int = 0
    fixed: list[str] = []
    broke: list[str] = []
    flaky: list[str] = []
    reproduced: list[str] = []
    waived: list[str] = []
    waivable: list[str] = []
    left_out: dict[str, str] = {}
    lessons: list[EnergyChange] = []
    settlement: str | None = None
    report: str | None = None


def settle_files(store: Store, paths: Sequence[Path], terms: Terms) -> Judgement:
    files = [found for path in paths for found in (sorted(path.rglob(REPORT_NAME)) if path.is_dir() else [path])]
    if not files:
        raise MemoError(f"There is no {REPORT_NAME} in {', '.join(map(str, paths))}.")
    reports = [read_report(path) for path in files]
    for path, report in zip(files, reports, strict=True):
        check_report(store, report, str(path))
    return settle_with_earlier_attempts(store, reports, terms)


def check_report(store: Store, report: Report, name: str) -> None:
    """Work out the base and the evaluation again, and refuse a report that says otherwise."""
    repository = store.config().repository or report.repository
    if {report.repository, *(ticket.repository for ticket in report.tickets)} != {repository}:
        raise MemoError(f"{name} is from another repository ({report.repository[:40]}, and this is {repository}).")
    if report.abstained:
        return
    git = store.git
    for commit in filter(None, (report.head, report.target)):
        if not git.obtain(commit):
            raise Abstain(f"Commit {short(commit)}, which {name} names, is absent and could not be fetched. Fetch it.")
    expected = baseline(store, report.tickets, report.head, report.target).binding
    if expected.commit != report.binding.commit or expected.commit == report.head:
        raise MemoError(
            f"{name} has the base {short(report.binding.commit)}, but this task's is {short(expected.commit)}."
        )
    if expected != report.binding:
        raise MemoError(f"{name} has another evaluation fingerprint than its base, {short(expected.commit)}.")


def settle_with_earlier_attempts(store: Store, reports: Sequence[Report], terms: Terms) -> Judgement:
    """Settle at the newest head, counting also the regressions of this task's attempts on this machine."""
    final = reports[0]
    for report in sorted(reports, key=lambda each: each.at):
        if not store.git.is_ancestor(report.head, final.head) or report.head == final.head:
            final = report
    tickets = {ticket.id for ticket in final.tickets}
    for report in reports:
        if tickets.isdisjoint(ticket.id for ticket in report.tickets):
            raise MemoError("These reports are of different tasks: they share no ticket. Settle each task by itself.")
    earlier = []
    for path in (found for ticket in tickets for found in store.root.glob(f"local/attempts/{ticket}/*/{REPORT_NAME}")):
        with suppress(MemoError):
            report = read_report(path)
            # A rebound ticket starts afresh: its earlier attempts measured something else.
            same = {(t.id, t.binding) for t in report.tickets} <= {(t.id, t.binding) for t in final.tickets}
            if same and report.head != final.head:
                earlier.append(report)
    with store.transaction() as tx:
        return settle_task(store, tx, [*earlier, *reports], final, terms)


def settle_task(store: Store, tx: Transaction, reports: Sequence[Report], final: Report, terms: Terms) -> Judgement:
    """Settle from checked reports, of which `final` is one at the task's last head."""
    ids = [ticket.id for ticket in final.tickets]
    _adopt_tickets(store, tx, final)
    overruled = refuse_repeat(tx, ids, terms.by) if terms.write else []
    judgement = Judgement(
        result="abstained",
        reason="",
        tickets=ids,
        task=final.task,
        base=final.binding.commit,
        head=final.head,
        moved=final.moved,
        fingerprint=final.binding.fingerprint,
    )
    if not terms.write:
        tx.abandon()
    try:
        verdict = conclude(reports, final.head)
    except Abstain as abstention:
        record_abstention(tx, ids, terms.by, abstention.reason, final.head, final.run)
        return replace(judgement, reason=abstention.reason)

    waived = verdict.intended if terms.waive else []
    verdict.broke = sorted(set(verdict.broke).difference(waived))
    economy = store.config_at(final.target or final.binding.commit).economy
    settlement = r.Settlement(
        **tx.stamp(),
        tickets=tuple(ids),
        by=terms.by,
        repository=final.repository,
        task=final.task,
        base=final.binding.commit,
        head=final.head,
        fingerprint=final.binding.fingerprint,
        accepted=terms.accepted,
        cap=economy.cap,
        entries=_entries(store, tx, final, verdict, terms, economy, overruled),
        reports=tuple(dict.fromkeys(report.hash for report in reports)),
        run=final.run,
        pull_request=terms.pull_request,
        fixed=_cases(verdict.fixed),
        broke=_cases(verdict.broke),
        flaky=_cases(verdict.flaky),
        waived=_cases(waived),
        reproduced=_cases(verdict.reproduced),
    )
    tx.append(settlement)
    return replace(
        judgement,
        result="settled" if terms.write else "evaluated",
        reason=_summary(verdict, final, terms),
        cases=verdict.cases,
        fixed=verdict.fixed,
        broke=verdict.broke,
        flaky=verdict.flaky,
        reproduced=verdict.reproduced,
        waived=waived,
        waivable=[] if terms.waive else verdict.intended,
        left_out=verdict.left_out,
        lessons=[_energy_change(tx, entry) for entry in settlement.entries],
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
    tx: Transaction, tickets: Sequence[str], by: r.Reporter, reason: str, head: str, run: str | None
) -> None:
    """Leave word of why the tickets are still pending, unless they have that word already."""
    last = (tx.state.tickets[ticket].abstention for ticket in tickets)
    if any(each is None or tx.get(r.Abstention, each).reason != reason[:_NAME_LIMIT] for each in last):
        tx.append(
            r.Abstention(**tx.stamp(), tickets=tuple(tickets), by=by, reason=reason[:_NAME_LIMIT], head=head, run=run)
        )


def _adopt_tickets(store: Store, tx: Transaction, report: Report) -> None:
    """A report's tickets must be the store's own or, for work that never landed here, its head commit's."""
    foreign = [record for record in report.records if tx.find(record.id) != record]
    places = (f"{report.head}:./{store.root.name}/{codec.path_of(record)}" for record in foreign)
    for record, content in zip(foreign, store.git.read(*places), strict=True):
        try:
            committed = codec.parse(codec.path_of(record), content or b"")[0]
        except ValueError:
            committed = None
        if tx.find(record.id) or committed != record:
            raise MemoError(
                f"The report's ticket record {short(record.id)} matches none in this store or in its head commit."
            )
    tx.append(*foreign)
    for ticket in report.tickets:
        if tx.state.tickets[ticket.id].binding != ticket.binding:
            raise MemoError(f"Ticket {short(ticket.id)} was bound anew after this report was made. Evaluate again.")


def _entries(
    store: Store,
    tx: Transaction,
    final: Report,
    verdict: Verdict,
    terms: Terms,
    economy: Economy,
    overruled: list[r.Settlement],
) -> tuple[r.Entry, ...]:
    """A lesson that another ticket has already settled on the same commits takes only what is new since."""
    git = store.git
    same_work = [
        earlier
        for earlier in tx.settlements_from(final.binding.commit)
        if earlier not in overruled
        and (git.is_ancestor(earlier.head, final.head) or git.is_ancestor(final.head, earlier.head))
    ]
    entries = []
    tickets = [tx.state.tickets[ticket.id] for ticket in final.tickets]
    for lesson, share in credit.shares(tickets, tx.state, economy).items():
        counted = [earlier for earlier in same_work if lesson in credit.sharers(earlier, tx.state)]
        outcome = credit.Outcome(
            accepted=terms.accepted,
            fixed=_new(verdict.fixed, [each.fixed for each in counted if each.accepted]),
            broke=_new(verdict.broke, [each.broke for each in counted]),
            reproduced=_new(verdict.reproduced, [each.reproduced for each in counted if each.accepted]),
        )
        repeated = counted and not (outcome.fixed or outcome.broke or outcome.reproduced)
        entries.append(
            credit.entry(tx.account(lesson), 0.0 if repeated else share, outcome, tx.state, economy, overruled)
        )
    return tuple(sorted(entries, key=lambda entry: -entry.share))


def _new(cases: list[str], earlier: list[r.Cases]) -> int:
    named = {case for each in earlier for case in each.ids}
    unnamed = sum(each.count - len(each.ids) for each in earlier)
    return max(0, sum(case[:_NAME_LIMIT] not in named for case in cases) - unnamed)


def _cases(ids: list[str]) -> r.Cases:
    return r.Cases(len(ids), tuple(case[:_NAME_LIMIT] for case in ids[:_NAMED_CASES]))


def _energy_change(tx: Transaction, entry: r.Entry) -> EnergyChange:
    return EnergyChange(
        id=entry.lesson,
        text=tx.get(r.Lesson, entry.lesson).text,
        share=entry.share,
        blame=entry.blame,
        change=entry.change,
        energy=round(tx.account(entry.lesson).energy, 9),
        rest=entry.rest,
    )


def _summary(verdict: Verdict, final: Report, terms: Terms) -> str:
    sentences = [f"Of {count(verdict.cases, 'case')}, {len(verdict.fixed)} fixed and {len(verdict.broke)} broke."]
    if final.moved:
        sentences.append(
            f"The base moved to the merge-base, {short(final.binding.commit)}, because the work was rebased or "
            "its target was merged in."
        )
    if not terms.accepted:
        sentences.append("The task was not accepted, so it earns no credit and no rest.")
    return " ".join(sentences)
