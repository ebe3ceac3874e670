"""Follow rule files, settle checks, expire tickets, charge upkeep, follow citations, replay, merge and remove."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line
from darwin_memo.ledger.checks import records_after, ruling
from darwin_memo.ledger.flags import contradicted
from darwin_memo.ledger.reasons import check_sentence, count, whereabouts
from darwin_memo.ledger.records import Acceptance, Citation, Lesson, Merge, Replay, Ruling, Tick, short
from darwin_memo.ledger.room import plan_upkeep
from darwin_memo.lessons.duplicates import Survey
from darwin_memo.lessons.lineage import lineage
from darwin_memo.lessons.views import Viewer
from darwin_memo.llm import Writer
from darwin_memo.rules import follow as following
from darwin_memo.rules.follow import Step, follow
from darwin_memo.rules.sources import sources_at
from darwin_memo.search.words import LessonIndex
from darwin_memo.serving.blocks import renewed_files
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.store.writes import replace_file
from darwin_memo.tick.accepted import Read, read_accepted
from darwin_memo.tick.citations import citations
from darwin_memo.tick.due import Day, due_days
from darwin_memo.tick.merging import merges_for
from darwin_memo.tick.propose import Proposer, Worder, Wording

# JOINED explain:
# A tick in sentences.


def sentences(tx: Transaction, tick: Tick, drafted: Sequence[LocalDraft], with_replay: bool) -> Iterator[str]:
    """For a tick that has been appended."""

    def named(lesson: str) -> str:
        return f"{short(lesson)} ({one_line(tx.get(Lesson, lesson).text, 50)})"

    if tick.accepted:
        yield f"Settle the checks on {count(len(tick.accepted), 'accepted change')}."
    faulted = {lesson for change in tick.accepted or () for lesson in (*change.caught, *change.overruled)}
    for decided in tick.rulings or ():
        record = check_sentence(tx.account(decided.lesson))
        if decided.goes:
            yield f"Remove {named(decided.lesson)}: accepted changes kept overruling it. {record}"
        elif decided.lesson in faulted:
            reminds = " Its check only reminds." if decided.reminds else ""
            yield f"Keep {named(decided.lesson)}. {record}{reminds}"
    for ticket in tick.expired:
        yield f"Expire ticket {short(ticket)}: pending for {tx.config.economy.ticket_expiry} ticks."
    for citation in tick.cited:
        verb = "Flag" if citation.gone else "Update"
        yield f"{verb} {named(citation.lesson)}: {whereabouts(citation) or 'what it cites is back'}."
    if with_replay and (replay := tick.replay):
        some = f"{replay.sharp:.0%} are surprising, of at most {replay.cap:.0%}"
        unusual = some if replay.sharp else "none is surprising"
        yield f"Look again at {replay.batch:,} of {replay.episodes:,} past tasks and notes: {unusual}."
    for proposal in tick.proposed:
        yield f"Propose {named(proposal.lesson)} for review: {tx.get(Lesson, proposal.lesson).held}."
    for draft in drafted:
        often = f"it came up {len(draft.evidence)} times"
        yield f"Draft {short(draft.id)} ({one_line(draft.text, 50)}) for review: {often}."
    for merge in tick.merged:
        why = "two writers came upon the same" if merge.rediscovered else "the two say the same"
        yield f"Merge {named(merge.lesson)} into {short(merge.into)}: {why}."
    for lesson in map(Viewer(tx).lesson, tick.removed):
        yield f"Remove {named(lesson.id)}: {lesson.reason.partition(': ')[2]}"


# JOINED run:
# Follow rule files, settle checks, expire tickets, charge upkeep, follow citations, replay, merge and remove.

TICKS_LIMIT = 10_000
_WORDING_LIMIT = 800
_LISTED_CONFLICTS = 20


class Ticked(Struct, kw_only=True):
    """`ticks` is how many ran, and `tick` and `replay` are of the last. `plan` says the same in sentences.

    `conflicts` are all the contradictions that stand. `drafted` lessons are on this machine only.
    `changes` counts the accepted ones in which a check applied. `rendered` are the files whose block was renewed.
    """

    ticks: int
    tick: int
    dry_run: bool
    changes: int = 0
    removed: list[str] = []
    merged: list[Merge] = []
    proposed: list[str] = []
    drafted: list[str] = []
    conflicts: list[tuple[str, str]] = []
    moved: list[str] = []
    stale: list[str] = []
    expired: list[str] = []
    followed: list[Step] = []
    rendered: list[str] = []
    replay: Replay | None = None
    plan: list[str] = []


def tick(store: Store, *, count: int | None = None, dry_run: bool = False, if_due: bool = False) -> Ticked:
    """Run `count` ticks or, with `if_due`, those that are due, up to `count`. They land together or not at all."""
    if count is not None and not 1 <= count <= TICKS_LIMIT:
        raise MemoError(f"The count must be from 1 to {TICKS_LIMIT:,}, not {count}.")
    worded: dict[Wording, str] = {}

    accepted = read_accepted(store)

    def run(write: bool) -> Ticked:
        with store.transaction() as tx:
            days = due_days(store, tx)[:count] if if_due else [Day(now()[:10], frozenset())] * (count or 1)
            if not write:
                tx.abandon()
            result = run_ticks(
                store, tx, days, accepted, word=lambda wording: worded.setdefault(wording, wording.plain)
            )
            # On any other branch, a renewed block would conflict with the default branch's at the merge.
            files = renewed_files(store, tx) if store.git.branch() == store.default_branch() else {}
        for name, content in files.items():
            if write:
                replace_file(store.project / name, content)
            result.rendered.append(name)
            result.plan.append(f"{'Renew' if result.ticks or not write else 'Renewed'} the brief in {name}.")
        return result

    # A language model is slow, so a rehearsal finds what to ask it, and it answers while the lock is free.
    if not dry_run and (writer := Writer(store)).available:
        run(write=False)
        for wording in worded:
            worded[wording] = writer.ask(wording.request, wording.data, _WORDING_LIMIT) or wording.plain
    return run(write=not dry_run)


def run_ticks(
    store: Store,
    tx: Transaction,
    days: Collection[Day],
    accepted: Read,
    revision: str = "HEAD",
    word: Worder = lambda each: each.plain,
) -> Ticked:
    """Rule files, and cited paths and names, are read at `revision`."""
    result = Ticked(ticks=len(days), tick=tx.state.totals.tick + len(days), dry_run=tx.abandoned)
    if not days:
        return result
    tx.require_whole()
    if resurrected := tx.resurrected():
        from darwin_memo.lessons.forget import erase

        erase(store, tx, resurrected)
        again = "again: it was forgotten, and a merge brought its text back"
        result.plan += [f"Erase {short(lesson)} {again}." for lesson in resurrected]
    if tx.faults():
        tx.withdraw()
    else:
        _follow_rules(store, tx, revision, result)
    shared = _Run(store, tx, accepted, revision, word)
    if shared.damaged:
        result.plan.append("Remove, merge and propose nothing until the damaged records are mended.")
    pinned = _pinned(tx)
    for number, day in enumerate(days, start=1):
        store.progress(f"Tick {number} of {len(days)}")
        shared.tick(day, result, first=number == 1, last=number == len(days))
    result.conflicts = _conflicts(tx)
    for pair in result.conflicts[:_LISTED_CONFLICTS]:
        one, other = (f"{short(each)} ({one_line(tx.get(Lesson, each).text, 50)})" for each in pair)
        result.plan.append(f"Keep both {one} and {other}, flagged: they seem to contradict each other.")
    if unlisted := len(result.conflicts[_LISTED_CONFLICTS:]):
        result.plan.append(f"Keep {unlisted:,} more such pairs, which `review` lists.")
    _check(tx, pinned, result.merged)
    return result


def _follow_rules(store: Store, tx: Transaction, revision: str, result: Ticked) -> None:
    """A rule file that cannot be read holds up nothing else."""
    if not any(lineage(tx, lesson) for lesson, _ in tx.lessons()):
        return
    with sources_at(store, revision) as sources:
        result.followed = follow(tx, sources).steps
    result.plan += [f"Leave the imported rules as they are: {error}" for error in sources.broken.values()]
    result.plan += following.sentences(result.followed)


def _by_fate(steps: Iterable[Step]) -> dict[str, tuple[str, ...]]:
    lessons: dict[str, list[str]] = {}
    for step in steps:
        lessons.setdefault(step.what, []).append(step.lesson)
    return {what: tuple(ids) for what, ids in lessons.items()}


class _Run:
    """What the ticks of one run share."""

    def __init__(self, store: Store, tx: Transaction, accepted: Read, revision: str, word: Worder) -> None:
        self._tx, state = tx, tx.state
        self._accepted, self._room = accepted, room_in_brief(tx)
        self.damaged = bool(tx.faults())
        active = [lesson for lesson, account in tx.lessons() if account.status == "active"]
        rule_files = {each.id: rule.file for each in active if (rule := lineage(tx, each))}
        self._cited = citations(store, active, revision, rule_files)
        self._citing = [lesson.id for lesson in active if lesson.id in self._cited or lesson.id in state.cited]
        self._survey = Survey(active, state, self._cited)
        self._proposer = Proposer(store, tx, word)

    def tick(self, day: Day, result: Ticked, first: bool, last: bool) -> None:
        tx, survey, proposer = self._tx, self._survey, self._proposer
        economy, state = tx.config.economy, tx.state
        number = state.totals.tick + 1
        accepted, rulings = self._settle_checks(day, last)
        upkeep = plan_upkeep(state, tx.pending(), economy, self._room, day.not_arrived, rulings)
        found = (self._cited.get(lesson, Citation(lesson)) for lesson in self._citing)
        cited = tuple(each for each in found if each != state.cited.get(each.lesson, Citation(each.lesson)))
        replay = proposer.replay(number)
        abandoned = [ruling.lesson for ruling in rulings if ruling.goes]
        merged = () if self.damaged else merges_for(tx, survey, frozenset((*upkeep.removed, *abandoned)))
        removed = () if self.damaged else upkeep.removed
        going = {*removed, *abandoned, *(merge.lesson for merge in merged)}
        proposals = (proposer.propose_from_regressions(), proposer.propose_refinements(survey, going))
        proposed = () if self.damaged else tuple(each for sort in proposals for each in sort)
        drafted = list(proposer.draft_from_notes())
        record = Tick(
            **tx.stamp(),
            number=number,
            day=day.date,
            cap=economy.cap,
            upkeep=economy.upkeep(),
            charged=upkeep.charged,
            enrolled=upkeep.enrolled,
            expired=upkeep.expired,
            merged=merged,
            removed=removed,
            cited=cited,
            replay=replay,
            proposed=proposed,
            conflicts=tuple(
                pair for pair in survey.conflicts(going) if pair[1] not in state.accounts[pair[0]].conflicts
            ),
            reconciled=tuple(survey.reconciled()),
            through=self._accepted.through if last and not self.damaged else None,
            accepted=accepted or None,
            rulings=rulings or None,
            followed=_by_fate(result.followed) if first and result.followed else None,
        )
        tx.append(record)
        result.expired += record.expired
        result.merged += merged
        result.removed += (*abandoned, *removed)
        result.changes += len(accepted)
        result.proposed += [proposal.lesson for proposal in proposed]
        result.drafted += [draft.id for draft in drafted]
        result.moved += [each.lesson for each in cited if each.moved]
        result.stale += [each.lesson for each in cited if each.gone]
        result.replay = replay
        result.plan += sentences(tx, record, drafted, with_replay=last)

    def _settle_checks(self, day: Day, last: bool) -> tuple[tuple[Acceptance, ...], tuple[Ruling, ...]]:
        """The changes of this day that no tick has counted, and what follows for each lesson that they met."""
        state, economy = self._tx.state, self._tx.config.economy
        changes = {}
        for change in () if self.damaged else self._accepted.changes:
            if change.key not in state.judged and (last or change.day <= day.date):
                changes[change.key] = change
        rulings = []
        for lesson, record in records_after(changes.values(), state).items():
            if (account := state.accounts[lesson]).status == "active":
                rulings.append(ruling(account, record, economy, is_rule=self._room.is_rule(lesson)))
        return tuple(changes.values()), tuple(rulings)


def _conflicts(tx: Transaction) -> list[tuple[str, str]]:
    """Each pair once, the older lesson first."""
    accounts = tx.state.accounts
    return sorted(
        (account.id, other)
        for account in accounts.values()
        if account.conflicts and account.status == "active"
        for other in contradicted(account, tx.state)
        if (account.created, account.id) < (accounts[other].created, other)
    )


def _pinned(tx: Transaction) -> set[str]:
    return {account.id for account in tx.state.accounts.values() if account.pinned and account.status == "active"}


def _check(tx: Transaction, pinned: set[str], merged: Iterable[Merge]) -> None:
    if lost := pinned - _pinned(tx):
        raise MemoError(f"The tick would have lost the pinned lesson {short(min(lost))}, so nothing was written.")
    index = None
    for merge in merged:
        index = index or LessonIndex(tx)
        keeper = tx.state.follow(merge.lesson)
        starved = keeper is not None and keeper.removed_by in ("tick", "checks")  # In a later tick of the same run.
        if not starved and not (keeper and keeper.status == "active" and index.leads_to(merge.lesson) == keeper.id):
            raise MemoError(f"After the tick, {short(merge.lesson)} could not be found. Nothing was written.")
