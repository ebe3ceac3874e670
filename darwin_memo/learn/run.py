"""One run of `learn`: read history, ask the agent, verify its answer, and hold what remains."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.screening import reason_for_suspicion
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import estimate_tokens, period_bounds
from darwin_memo.checks.commits import default_tip
from darwin_memo.learn.agent import CLOSING, Agent, AnswerLine, ask, choose_agent, read_answer, write_prompt
from darwin_memo.learn.counted import counted_drafts
from darwin_memo.learn.evidence import CORRECTION_SORTS, Piece, TrackedFiles, draw_batch, of_sorts
from darwin_memo.learn.gather import GatheredHistory, gather
from darwin_memo.learn.known import KnownLessons, ProjectLookup
from darwin_memo.learn.verify import (
    CandidateLesson,
    Dropped,
    Removal,
    RuleChange,
    RulePatch,
    Verifier,
    backtest_candidates,
    best_first,
    merge_duplicates,
)
from darwin_memo.ledger.records import Doubt, Learning, short
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.add import find_precedent, new_lesson
from darwin_memo.lessons.draft import Draft, screen_lesson
from darwin_memo.lessons.lookalikes import TextVectors
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.llm import without_secret_values
from darwin_memo.store.commits import transaction_in_memory
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.writes import replace_file
from darwin_memo.tick.due import last_learned_commit, learning_reminder

_MAX_EMBEDDING_SECONDS = 20
# What the user is told that the agent will be sent, with the sorts of piece that each name covers.
_SORTS_BY_NAME = {
    "correction": CORRECTION_SORTS,
    "review comment": ("review comment",),
    "docs passage": ("doc", "template"),
    "CI step": ("CI step",),
}


class Proposal(LessonView, frozen=True, kw_only=True):
    """A lesson that is held for approval.

    Its check `applied` to so many past changes. `figures` says that in words, and `notes` say what was taken off it.
    `instead_of` has the text of each lesson that it would replace, by id.
    """

    applied: int
    caught: int
    overruled: int
    figures: str
    notes: list[str]
    instead_of: dict[str, str]


class Learned(Struct, frozen=True, kw_only=True):
    """The result of a run.

    `changes` were new to this run, and had so many `corrections`. `sent` pieces of evidence went to the `agent`.
    `patch` makes the `rule_changes`, and is kept in `patch_file`. With an `error`, only what was counted is proposed.
    """

    dry_run: bool
    tip: str
    changes: int
    corrections: int
    agent: str | None
    sent: int
    proposals: list[Proposal]
    removals: list[Removal]
    rule_changes: list[RuleChange]
    patch: str
    patch_file: str | None
    dropped: list[Dropped]
    notes: list[str]
    error: str | None


class Reading(NamedTuple):
    """What a run has read. The `batch` is the evidence for the agent, and is empty if nothing is new."""

    evidence: GatheredHistory
    tracked: TrackedFiles
    batch: list[Piece]
    counted: list[Draft]
    known: KnownLessons
    notes: list[str]

    def prompt(self, closing: str = CLOSING) -> str:
        new_drafts = []
        for draft in self.counted:
            if not self.known.why_not_new(draft, embed=lambda _: None):  # Compares words, and loads no model.
                new_drafts.append(draft)
        return write_prompt(self.batch, new_drafts, self.known, self.tracked.files, closing)


def learn(
    store: Store,
    agent: str | None = None,
    *,
    since: str | None = None,
    until: str | None = None,
    dry_run: bool = False,
    timeout: float | None = None,
    consent: Callable[[], bool] = lambda: True,
) -> Learned:
    """Do a whole run. `consent` is asked once the user has been told what the agent would be sent."""
    chosen_agent = choose_agent(store, agent, timeout)
    reading = read_history(store, since, until)
    if chosen_agent is None or not reading.batch:
        return verify_and_hold(store, reading, dry_run=dry_run)
    prompt = reading.prompt()
    store.notify(_describe_what_is_sent(reading.batch, prompt, chosen_agent))
    if not consent():
        return verify_and_hold(store, reading, dry_run=dry_run)
    store.progress("Waiting for the agent, which may take some minutes")
    command = mask(chosen_agent.command)
    try:
        answer = read_answer(ask(chosen_agent, prompt, reading.tracked))
    except MemoError as error:
        problem = f"The agent gave no lessons: {str(error).rstrip('.')}. The next run reads the same history again."
        return verify_and_hold(store, reading, agent=command, error=problem, dry_run=dry_run)
    return verify_and_hold(store, reading, answer, agent=command, dry_run=dry_run)


def read_history(store: Store, since: str | None = None, until: str | None = None) -> Reading:
    """Read on from where the last run with an agent stopped, or from the day `since`. Writes nothing."""
    start, end = period_bounds(since, until)
    with transaction_in_memory(store) as tx:
        known = KnownLessons(store, tx)
        replay_settings = tx.config.replay
    last_read = None
    if since is None:
        runs_with_answer = [run for run in known.runs if run.read]
        last_read = last_learned_commit(store.git, runs_with_answer, default_tip(store), end)
    evidence = gather(store, since=start, until=end, after=last_read)
    batch = draw_batch(evidence.pieces, evidence.tip, replay_settings.batch, replay_settings.sharp_cap())
    notes = list(evidence.notes)
    if last_read:
        notes.append(f"An earlier run read up to {short(last_read)}. To read that history again, give --since DATE.")
        if all(piece.sort == "CI step" for piece in batch):  # Those are gathered every time, so nothing is new.
            batch = []
    tracked = TrackedFiles(store.git, evidence.tip)
    store.progress("Counting obligations and forgotten commands")
    counted = _without_secrets_or_orders(counted_drafts(evidence))
    return Reading(evidence, tracked, batch, counted, known, notes)


def _without_secrets_or_orders(counted: Sequence[Draft]) -> list[Draft]:
    """Mask and screen counted lessons. Their text may quote CI, and their figures a commit's subject."""
    harmless = []
    for draft in counted:
        figures = ""
        if not reason_for_suspicion(draft.source):
            figures = without_secret_values(mask(draft.source or ""))
        masked = replace(draft, text=without_secret_values(mask(draft.text)), source=figures)
        if not screen_lesson(masked):
            harmless.append(masked)
    return harmless


def _describe_what_is_sent(batch: Sequence[Piece], prompt: str, agent: Agent) -> str:
    amounts = []
    for name, sorts in _SORTS_BY_NAME.items():
        if pieces := of_sorts(batch, *sorts):
            amounts.append(count(len(pieces), name))
    if agent.read_only:
        rights = "It cannot write. It can read a masked copy of the tracked files, which costs further tokens."
    else:
        rights = "It runs with your rights, so give it no tool that writes."
    return (
        f"To be sent, with secrets masked: {', '.join(amounts)}, and your lessons, rule files and folder names. "
        f"That is about {estimate_tokens(prompt):,} tokens, which --show-prompt prints.\n"
        f"The command: {mask(agent.command)}\n{rights}"
    )


def verify_and_hold(
    store: Store,
    reading: Reading,
    answer: Sequence[AnswerLine] | None = None,
    *,
    agent: str | None = None,
    error: str | None = None,
    dry_run: bool = False,
) -> Learned:
    """Verify the agent's answer and the counted lessons, hold what remains, and record the run.

    The next run reads on from here only if there is an `answer`, and its evidence is not all made up.
    """
    evidence = reading.evidence
    verifier, candidates = _verify(store, reading, answer or ())

    counts_as_read = answer is not None and (not answer or verifier.saw_real_evidence)
    was_due = not dry_run and not error and learning_reminder(store)
    transaction = transaction_in_memory(store) if dry_run else store.transaction()
    with transaction as tx:
        proposals = _hold_new(tx, candidates, verifier.dropped)
        if proposals or counts_as_read or was_due:
            proposed = tuple(proposal.id for proposal in proposals)
            doubted = tuple(Doubt(removal.id, removal.evidence) for removal in verifier.removals)
            tx.append(Learning(**tx.stamp(), tip=evidence.tip, read=counts_as_read, proposed=proposed, doubted=doubted))

    patch = verifier.patch.text()
    patch_file = None
    if verifier.rule_changes and not dry_run:
        path = store.local() / "rules.patch"
        replace_file(path, patch.encode())
        patch_file = str(path)
    return Learned(
        dry_run=dry_run,
        tip=evidence.tip,
        changes=len(evidence.changes),
        corrections=len(of_sorts(evidence.pieces, *CORRECTION_SORTS)),
        agent=agent,
        sent=len(reading.batch) if agent else 0,
        proposals=proposals,
        removals=verifier.removals,
        rule_changes=verifier.rule_changes,
        patch=patch,
        patch_file=patch_file,
        dropped=verifier.dropped,
        notes=reading.notes,
        error=error,
    )


def _verify(store: Store, reading: Reading, answer: Sequence[AnswerLine]) -> tuple[Verifier, list[CandidateLesson]]:
    """The verifier with all that it found, and those of its candidates that are worth proposing, best first."""
    evidence = reading.evidence
    embed = TextVectors(personal(store).model, _MAX_EMBEDDING_SECONDS).vector_of
    with transaction_in_memory(store) as tx:  # Read anew: people may have decided things while the agent was at work.
        known = KnownLessons(store, tx)
    lookup = ProjectLookup(reading.tracked, evidence.repository, evidence.pieces)
    verifier = Verifier(lookup, known, RulePatch(store), embed)
    verifier.add_answer(answer)
    for counted in reading.counted:
        verifier.add_counted(counted)
    changes = [change.accepted for change in evidence.recent]
    candidates = backtest_candidates(store, verifier.candidates, changes, verifier.dropped)
    candidates = merge_duplicates(candidates, embed, verifier.dropped)
    return verifier, best_first(candidates)


def _hold_new(tx: Transaction, candidates: Sequence[CandidateLesson], dropped: list[Dropped]) -> list[Proposal]:
    """Hold each candidate, unless the store has it by now: another run may just have held it."""
    proposals = []
    for candidate in candidates:
        same_id, _ = find_precedent(tx, candidate.draft)
        is_replaced = any(lesson.id == same_id for lesson in candidate.replaced)
        if same_id and not is_replaced:
            dropped.append(Dropped(candidate.draft.text, f"It repeats {short(same_id)}."))
        else:
            proposals.append(_hold(tx, candidate))
    return proposals


def _hold(tx: Transaction, candidate: CandidateLesson) -> Proposal:
    """Write a held lesson with no energy. Approval gives it energy, and merges a second replaced lesson into it."""
    replaced_ids = [lesson.id for lesson in candidate.replaced]
    if replaced_ids:
        names = " and ".join(short(lesson_id) for lesson_id in replaced_ids)
        reason = f"`learn` proposes it in place of {names}"
        replaces = replaced_ids[0]
    else:
        reason = "`learn` drew it from this repository's history"
        replaces = None
    merged_ids = tuple(replaced_ids[1:])
    lesson = new_lesson(tx, candidate.draft, held=reason, start=0, replaces=replaces, derived=merged_ids or None)
    tx.append(lesson)
    replaced_texts = {old.id: old.text for old in candidate.replaced}
    return Proposal(
        **asdict(Viewer(tx).lesson(lesson.id)),
        applied=candidate.applied,
        caught=candidate.caught,
        overruled=candidate.overruled,
        figures=candidate.figures,
        notes=candidate.notes,
        instead_of=replaced_texts,
    )
