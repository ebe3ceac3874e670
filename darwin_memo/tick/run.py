"""Runs ticks, and says in sentences what they did.

A run first follows the rule files. Each of its ticks then settles checks, charges upkeep, expires tickets, follows
citations, replays past tasks, merges duplicates, removes lessons and proposes new ones.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line
from darwin_memo.ledger.flags import contradicted
from darwin_memo.ledger.reasons import describe_check, describe_citation
from darwin_memo.ledger.records import Acceptance, Citation, Lesson, Merge, Proposal, Replay, Ruling, Tick, short
from darwin_memo.ledger.room import plan_upkeep
from darwin_memo.ledger.rulings import decide_ruling, records_after
from darwin_memo.ledger.state import State
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.duplicates import Survey
from darwin_memo.lessons.lineage import lineage
from darwin_memo.lessons.views import Viewer
from darwin_memo.llm import LlmWriter
from darwin_memo.rules.follow import RuleStep, describe_steps, follow
from darwin_memo.rules.sources import sources_at
from darwin_memo.search.words import LessonIndex
from darwin_memo.serving.blocks import renewed_files
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.store.writes import replace_file
from darwin_memo.tick.accepted import Accepted, read_accepted
from darwin_memo.tick.citations import citations
from darwin_memo.tick.due import DueDay, due_days
from darwin_memo.tick.merging import merges_for
from darwin_memo.tick.propose import Proposer, Reworder, RewordRequest

TICKS_LIMIT = 10_000
_MAX_WORDING_LENGTH = 800
_MAX_EXCERPT_LENGTH = 50
_MAX_LISTED_CONFLICTS = 20


class Ticked(Struct, kw_only=True):
    """What a run of ticks did. `plan` says the same in sentences.

    `ticks` is how many ran, and `tick` and `replay` are of the last.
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
    followed: list[RuleStep] = []
    rendered: list[str] = []
    replay: Replay | None = None
    plan: list[str] = []


def tick(store: Store, *, count: int | None = None, dry_run: bool = False, if_due: bool = False) -> Ticked:
    """Runs `count` ticks or, with `if_due`, those that are due, up to `count`. They land together or not at all."""
    if count is not None and not 1 <= count <= TICKS_LIMIT:
        raise MemoError(f"The count must be from 1 to {TICKS_LIMIT:,}, not {count}.")
    accepted = read_accepted(store)
    if dry_run:
        return _tick_work_tree(store, accepted, _plain_words, count, if_due=if_due, write=False)

    texts: dict[RewordRequest, str] = {}

    def word(wording: RewordRequest) -> str:
        return texts.setdefault(wording, wording.plain)

    writer = LlmWriter(store)
    if writer.available:
        # A language model is slow, so a rehearsal finds what to ask it, and it answers while the lock is free.
        _tick_work_tree(store, accepted, word, count, if_due=if_due, write=False)
        for wording in texts:
            texts[wording] = writer.ask(wording.request, wording.data, _MAX_WORDING_LENGTH) or wording.plain
    return _tick_work_tree(store, accepted, word, count, if_due=if_due, write=True)


def _plain_words(wording: RewordRequest) -> str:
    return wording.plain


def _tick_work_tree(
    store: Store, accepted: Accepted, word: Reworder, count: int | None, *, if_due: bool, write: bool
) -> Ticked:
    """Runs the ticks in one transaction, and then renews the brief in the files that hold a rendered one."""
    with store.transaction() as tx:
        if if_due:
            days = due_days(store, tx)[:count]
        else:
            today = DueDay(date=now()[:10], not_arrived=frozenset())
            days = [today] * (count or 1)
        if not write:
            tx.abandon()
        result = run_ticks(store, tx, days, accepted, word=word)
        if store.git.branch() != store.default_branch():
            # Here a renewed block would conflict with the default branch's at the merge.
            return result
        files = renewed_files(store, tx)
    verb = "Renewed" if write and not result.ticks else "Renew"
    for name, content in files.items():
        if write:
            replace_file(store.project / name, content)
        result.rendered.append(name)
        result.plan.append(f"{verb} the brief in {name}.")
    return result


def run_ticks(
    store: Store,
    tx: Transaction,
    days: Collection[DueDay],
    accepted: Accepted,
    revision: str = "HEAD",
    word: Reworder = _plain_words,
) -> Ticked:
    """Appends one tick for each day. Rule files, and cited paths and names, are read at `revision`."""
    result = Ticked(ticks=len(days), tick=tx.state.totals.tick + len(days), dry_run=tx.abandoned)
    if not days:
        return result
    tx.require_readable_format()
    _erase_resurrected(store, tx, result)
    if tx.faults():
        tx.withdraw()
    else:
        _follow_rules(store, tx, revision, result)
    ticker = _Ticker(store, tx, accepted, revision, word)
    if ticker.is_damaged:
        result.plan.append("Remove, merge and propose nothing until the damaged records are mended.")

    pinned = _pinned(tx)
    for number, day in enumerate(days, start=1):
        store.progress(f"Tick {number} of {len(days)}")
        rule_steps = result.followed if number == 1 else []
        is_last = number == len(days)
        record, drafts = ticker.append_tick(day, rule_steps, is_last=is_last)
        _add_to_result(result, record, drafts)
        result.plan += _describe_tick(tx, record, drafts, with_replay=is_last)

    result.conflicts = _standing_conflicts(tx)
    result.plan += _describe_conflicts(tx, result.conflicts)
    if lost := pinned - _pinned(tx):
        raise MemoError(f"The tick would have lost the pinned lesson {short(min(lost))}, so nothing was written.")
    _require_findable(tx, result.merged)
    return result


def _erase_resurrected(store: Store, tx: Transaction, result: Ticked) -> None:
    resurrected = tx.resurrected()
    if not resurrected:
        return
    from darwin_memo.lessons.forget import erase

    erase(store, tx, resurrected)
    for lesson in resurrected:
        result.plan.append(f"Erase {short(lesson)} again: it was forgotten, and a merge brought its text back.")


def _follow_rules(store: Store, tx: Transaction, revision: str, result: Ticked) -> None:
    """Brings the imported rules in step with their files. A file that cannot be read holds up nothing else."""
    if not any(lineage(tx, lesson) for lesson, _ in tx.lessons()):
        return
    with sources_at(store, revision) as sources:
        result.followed = follow(tx, sources).steps
    for error in sources.broken.values():
        result.plan.append(f"Leave the imported rules as they are: {error}")
    result.plan += describe_steps(result.followed)


class _Ticker:
    """Appends the ticks of one run, and keeps what is worked out once for all of them."""

    def __init__(self, store: Store, tx: Transaction, accepted: Accepted, revision: str, word: Reworder) -> None:
        state = tx.state
        self._tx = tx
        self._accepted = accepted
        self._room = room_in_brief(tx)
        self.is_damaged = bool(tx.faults())
        active = [lesson for lesson, account in tx.lessons() if account.status == "active"]
        rule_files = {}
        for lesson in active:
            if rule := lineage(tx, lesson):
                rule_files[lesson.id] = rule.file
        self._citations = citations(store, active, revision, rule_files)
        self._citing = [lesson.id for lesson in active if lesson.id in self._citations or lesson.id in state.cited]
        self._survey = Survey(active, state, self._citations)
        self._proposer = Proposer(store, tx, word)

    def append_tick(
        self, day: DueDay, rule_steps: Sequence[RuleStep], *, is_last: bool
    ) -> tuple[Tick, list[LocalDraft]]:
        """Returns the tick's record, and the lessons that it drafted from this machine's notes."""
        tx = self._tx
        state = tx.state
        economy = tx.config.economy
        number = state.totals.tick + 1
        changes = self._uncounted_changes(day, is_last)
        rulings = self._rulings(changes)
        upkeep = plan_upkeep(state, tx.pending(), economy, self._room, day.not_arrived, rulings)
        cited = self._changed_citations()
        replay = self._proposer.replay(number)

        removed: tuple[str, ...] = ()
        merged: tuple[Merge, ...] = ()
        proposed: list[Proposal] = []
        leaving = set(_removed_by_rulings(rulings))
        if not self.is_damaged:
            removed = upkeep.removed
            leaving.update(removed)
            merged = merges_for(tx, self._survey, frozenset(leaving))
            leaving.update(merge.lesson for merge in merged)
            proposed += self._proposer.propose_from_regressions()
            proposed += self._proposer.propose_refinements(self._survey, leaving)
        drafts = list(self._proposer.draft_from_notes())

        has_read_all_changes = is_last and not self.is_damaged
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
            proposed=tuple(proposed),
            conflicts=self._new_conflicts(state, leaving),
            reconciled=tuple(self._survey.reconciled()),
            through=self._accepted.through if has_read_all_changes else None,
            accepted=changes or None,
            rulings=rulings or None,
            followed=_lessons_by_fate(rule_steps) or None,
        )
        tx.append(record)
        return record, drafts

    def _uncounted_changes(self, day: DueDay, is_last: bool) -> tuple[Acceptance, ...]:
        """The accepted changes up to this day that no tick has counted. The last tick takes all that are left."""
        if self.is_damaged:
            return ()
        changes = {}
        for change in self._accepted.changes:
            if change.key not in self._tx.state.judged and (is_last or change.day <= day.date):
                changes[change.key] = change
        return tuple(changes.values())

    def _rulings(self, changes: Sequence[Acceptance]) -> tuple[Ruling, ...]:
        """What follows for each active lesson whose check applied in these changes."""
        state = self._tx.state
        rulings = []
        for lesson, record in records_after(changes, state).items():
            account = state.accounts[lesson]
            if account.status == "active":
                rulings.append(
                    decide_ruling(account, record, self._tx.config.economy, is_rule=self._room.is_rule(lesson))
                )
        return tuple(rulings)

    def _changed_citations(self) -> tuple[Citation, ...]:
        """What has become of the files that lessons cite, where that differs from what the last tick found."""
        changed = []
        for lesson in self._citing:
            intact = Citation(lesson)
            citation = self._citations.get(lesson, intact)
            if citation != self._tx.state.cited.get(lesson, intact):
                changed.append(citation)
        return tuple(changed)

    def _new_conflicts(self, state: State, leaving: set[str]) -> tuple[tuple[str, str], ...]:
        """The contradictions among the lessons that stay, and that no tick has flagged yet."""
        pairs = self._survey.conflicts(leaving)
        return tuple((one, other) for one, other in pairs if other not in state.accounts[one].conflicts)


def _removed_by_rulings(rulings: Iterable[Ruling]) -> list[str]:
    return [decision.lesson for decision in rulings if decision.goes]


def _lessons_by_fate(steps: Iterable[RuleStep]) -> dict[str, tuple[str, ...]]:
    lessons: dict[str, list[str]] = {}
    for step in steps:
        lessons.setdefault(step.what, []).append(step.lesson)
    return {fate: tuple(ids) for fate, ids in lessons.items()}


def _add_to_result(result: Ticked, record: Tick, drafts: Sequence[LocalDraft]) -> None:
    result.changes += len(record.accepted or ())
    result.removed += _removed_by_rulings(record.rulings or ())
    result.removed += record.removed
    result.expired += record.expired
    result.merged += record.merged
    result.proposed += [proposal.lesson for proposal in record.proposed]
    result.drafted += [draft.id for draft in drafts]
    for citation in record.cited:
        if citation.moved:
            result.moved.append(citation.lesson)
        if citation.gone:
            result.stale.append(citation.lesson)
    result.replay = record.replay


def _describe_tick(tx: Transaction, record: Tick, drafts: Sequence[LocalDraft], *, with_replay: bool) -> Iterator[str]:
    """One sentence for each thing that a tick did. The tick must have been appended."""
    yield from _describe_checks(tx, record)
    for ticket in record.expired:
        yield f"Expire ticket {short(ticket)}: pending for {tx.config.economy.ticket_expiry} ticks."
    for citation in record.cited:
        verb = "Flag" if citation.gone else "Update"
        yield f"{verb} {_label(tx, citation.lesson)}: {describe_citation(citation) or 'what it cites is back'}."
    if with_replay and record.replay:
        yield _describe_replay(record.replay)
    for proposal in record.proposed:
        yield f"Propose {_label(tx, proposal.lesson)} for review: {tx.get(Lesson, proposal.lesson).held}."
    for draft in drafts:
        excerpt = one_line(draft.text, _MAX_EXCERPT_LENGTH)
        yield f"Draft {short(draft.id)} ({excerpt}) for review: it came up {len(draft.evidence)} times."
    for merge in record.merged:
        why = "two writers came upon the same" if merge.rediscovered else "the two say the same"
        yield f"Merge {_label(tx, merge.lesson)} into {short(merge.into)}: {why}."
    viewer = Viewer(tx)
    for lesson in record.removed:
        why = viewer.lesson(lesson).reason.partition(": ")[2]
        yield f"Remove {_label(tx, lesson)}: {why}"


def _describe_checks(tx: Transaction, record: Tick) -> Iterator[str]:
    """Names the lessons that their checks' records remove, and those that had a finding and stay."""
    with_finding: set[str] = set()
    if record.accepted:
        yield f"Settle the checks on {count(len(record.accepted), 'accepted change')}."
        for change in record.accepted:
            with_finding.update(change.caught, change.overruled)
    for decision in record.rulings or ():
        history = describe_check(tx.account(decision.lesson).checks)
        if decision.goes:
            yield f"Remove {_label(tx, decision.lesson)}: accepted changes kept overruling it. {history}"
        elif decision.lesson in with_finding:
            sentence = f"Keep {_label(tx, decision.lesson)}. {history}"
            if decision.reminds:
                sentence += " Its check only reminds."
            yield sentence


def _describe_replay(replay: Replay) -> str:
    surprises = "none is surprising"
    if replay.sharp:
        surprises = f"{replay.sharp:.0%} are surprising, of at most {replay.cap:.0%}"
    return f"Look again at {replay.batch:,} of {replay.episodes:,} past tasks and notes: {surprises}."


def _label(tx: Transaction, lesson: str) -> str:
    """A lesson's short id, and the start of its text."""
    return f"{short(lesson)} ({one_line(tx.get(Lesson, lesson).text, _MAX_EXCERPT_LENGTH)})"


def _standing_conflicts(tx: Transaction) -> list[tuple[str, str]]:
    """Each pair of lessons that contradict each other, once, the older lesson first."""
    accounts = tx.state.accounts
    pairs = []
    for account in accounts.values():
        if account.conflicts and account.status == "active":
            for other in contradicted(account, tx.state):
                if (account.created, account.id) < (accounts[other].created, other):
                    pairs.append((account.id, other))
    return sorted(pairs)


def _describe_conflicts(tx: Transaction, conflicts: Sequence[tuple[str, str]]) -> Iterator[str]:
    for one, other in conflicts[:_MAX_LISTED_CONFLICTS]:
        yield f"Keep both {_label(tx, one)} and {_label(tx, other)}, flagged: they seem to contradict each other."
    unlisted = len(conflicts) - _MAX_LISTED_CONFLICTS
    if unlisted > 0:
        yield f"Keep {unlisted:,} more such pairs, which `review` lists."


def _pinned(tx: Transaction) -> set[str]:
    return {account.id for account in tx.state.accounts.values() if account.pinned and account.status == "active"}


def _require_findable(tx: Transaction, merges: Sequence[Merge]) -> None:
    """Raises unless search still leads from each merged lesson to the active one that took it in."""
    if not merges:
        return
    index = LessonIndex(tx)
    for merge in merges:
        keeper = tx.state.follow(merge.lesson)
        if keeper and keeper.removed_by in ("tick", "checks"):
            continue  # A later tick of the same run removed it.
        if not keeper or keeper.status != "active" or index.leads_to(merge.lesson) != keeper.id:
            raise MemoError(f"After the tick, {short(merge.lesson)} could not be found. Nothing was written.")
