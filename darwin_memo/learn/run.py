"""One run of `learn`: read history, ask the agent, verify its answer, and hold what remains."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.screening import suspicion
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import period, tokens
from darwin_memo.checks.commits import default_tip
from darwin_memo.learn.agent import PRINT, Agent, Line, ask, choose_agent, read_answer, write_prompt
from darwin_memo.learn.counted import counted_drafts
from darwin_memo.learn.evidence import Evidence, Piece, Tracked
from darwin_memo.learn.gather import COMMENTS, CORRECTIONS, draw_batch, gather
from darwin_memo.learn.known import Existence, Known
from darwin_memo.learn.verify import (
    Candidate,
    Dropped,
    Removal,
    RuleChange,
    RulePatch,
    Verifier,
    backtested,
    best_first,
    distinct,
)
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Doubt, Learning, short
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Draft, screen
from darwin_memo.lessons.lookalikes import TextVectors
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.llm import without_secret_values
from darwin_memo.store.commits import rehearsal
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.writes import replace_file
from darwin_memo.tick.due import bookmark, learning_due

_EMBEDDING_SECONDS = 20


class Proposal(LessonView, frozen=True, kw_only=True):
    """Its check `applied` to so many past changes. `figures` says that in words, and `notes` what was taken off it.

    `instead_of` has the text of each lesson that it would replace, by id.
    """

    applied: int
    caught: int
    overruled: int
    figures: str
    notes: list[str]
    instead_of: dict[str, str]


class Learned(Struct, frozen=True, kw_only=True):
    """`changes` were new to this run, and had so many `corrections`. `sent` pieces of evidence went to the `agent`.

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
    """What a run has to go on. The `batch` is empty if nothing is new."""

    evidence: Evidence
    tracked: Tracked
    batch: list[Piece]
    counted: list[Draft]
    known: Known
    notes: list[str]

    def prompt(self, closing: str = PRINT) -> str:
        new = [draft for draft in self.counted if not self.known.repetition(draft, lambda _: None)]
        return write_prompt(self.batch, new, self.known, self.tracked.files, closing)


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
    """`consent` is asked once the user has been told what the agent would be sent."""
    chosen = choose_agent(store, agent, timeout)
    reading = read_history(store, since, until)
    if chosen is None or not reading.batch:
        return conclude(store, reading, dry_run=dry_run)
    prompt = reading.prompt()
    store.notify(_announcement(reading, prompt, chosen))
    if not consent():
        return conclude(store, reading, dry_run=dry_run)
    store.progress("Waiting for the agent, which may take some minutes")
    name = mask(chosen.command)
    try:
        answer = read_answer(ask(chosen, prompt, reading.tracked))
    except MemoError as error:
        problem = f"The agent gave no lessons: {str(error).rstrip('.')}. The next run reads the same history again."
        return conclude(store, reading, agent=name, error=problem, dry_run=dry_run)
    return conclude(store, reading, answer, agent=name, dry_run=dry_run)


def read_history(store: Store, since: str | None = None, until: str | None = None) -> Reading:
    """From where the last run with an agent stopped, unless a day to start from is given. Writes nothing."""
    first, last = period(since, until)
    with rehearsal(store) as tx:
        known, replay = Known(store, tx), tx.config.replay
    after = None
    if since is None:
        after = bookmark(store.git, [run for run in known.runs if run.read], default_tip(store), last)
    evidence = gather(store, since=first, until=last, after=after)
    batch = draw_batch(evidence, replay.batch, replay.sharp_cap())
    notes = list(evidence.notes)
    if after:
        notes.append(f"An earlier run read up to {short(after)}. To read that history again, give --since DATE.")
        if all(piece.sort == "CI step" for piece in batch):
            batch = []
    tracked = Tracked(store.git, evidence.tip)
    counted = [_harmless(draft) for draft in counted_drafts(store, evidence)]
    return Reading(evidence, tracked, batch, [draft for draft in counted if not screen(draft)], known, notes)


def _harmless(counted: Draft) -> Draft:
    """Its text may quote CI, and its figures a commit's subject."""
    figures = "" if suspicion(counted.source) else without_secret_values(mask(counted.source or ""))
    return replace(counted, text=without_secret_values(mask(counted.text)), source=figures)


def _announcement(reading: Reading, prompt: str, agent: Agent) -> str:
    sorts = {
        "correction": CORRECTIONS,
        "review comment": COMMENTS,
        "docs passage": ("doc", "template"),
        "CI step": ("CI step",),
    }
    parts = []
    for name, members in sorts.items():
        if number := sum(piece.sort in members for piece in reading.batch):
            parts.append(count(number, name))
    rights = "It runs with your rights, so give it no tool that writes."
    if agent.read_only:
        rights = "It cannot write. It can read a masked copy of the tracked files, which costs further tokens."
    return (
        f"To be sent, with secrets masked: {', '.join(parts)}, and your lessons, rule files and folder names. "
        f"That is about {tokens(prompt):,} tokens, which --show-prompt prints.\n"
        f"The command: {mask(agent.command)}\n{rights}"
    )


def conclude(
    store: Store,
    reading: Reading,
    answer: Sequence[Line] | None = None,
    *,
    agent: str | None = None,
    error: str | None = None,
    dry_run: bool = False,
) -> Learned:
    """Verify and hold. The next run reads on from here only if there is an `answer`, and it is not all made up."""
    evidence, patch = reading.evidence, RulePatch(store)
    embed = TextVectors(personal(store).model, _EMBEDDING_SECONDS).of
    with rehearsal(store) as tx:  # People may have decided things while the agent was at work.
        known = Known(store, tx)
    verifier = Verifier(Existence(reading.tracked, evidence), known, patch, embed)
    verifier.take_answer(answer or ())
    for counted in reading.counted:
        verifier.take_counted(counted)
    standing = backtested(store, verifier.candidates, evidence.recent, verifier.dropped)
    candidates = best_first(distinct(standing, embed, verifier.dropped))

    read = answer is not None and (not answer or verifier.has_met_evidence)
    was_due = not (dry_run or error) and learning_due(store)
    with rehearsal(store) if dry_run else store.transaction() as tx:
        proposals = []
        for candidate in candidates:
            twin, _ = precedent(tx, candidate.draft)  # Another run may have held it just now.
            if twin and twin not in [lesson.id for lesson in candidate.replaced]:
                verifier.dropped.append(Dropped(candidate.draft.text, f"It repeats {short(twin)}."))
            else:
                proposals.append(_hold(tx, candidate))
        if proposals or read or was_due:
            proposed = tuple(proposal.id for proposal in proposals)
            doubted = tuple(Doubt(removal.id, removal.evidence) for removal in verifier.removals)
            tx.append(Learning(**tx.stamp(), tip=evidence.tip, read=read, proposed=proposed, doubted=doubted))
    patch_file = None
    if verifier.rule_changes and not dry_run:
        patch_file = store.local() / "rules.patch"
        replace_file(patch_file, patch.text().encode())
    return Learned(
        dry_run=dry_run,
        tip=evidence.tip,
        changes=len(evidence.changes),
        corrections=sum(piece.sort in CORRECTIONS for piece in evidence.pieces),
        agent=agent,
        sent=len(reading.batch) if agent else 0,
        proposals=proposals,
        removals=verifier.removals,
        rule_changes=verifier.rule_changes,
        patch=patch.text(),
        patch_file=str(patch_file) if patch_file else None,
        dropped=verifier.dropped,
        notes=reading.notes,
        error=error,
    )


def _hold(tx: Transaction, candidate: Candidate) -> Proposal:
    """With no energy, which approval gives. A second lesson that it replaces is then merged into it."""
    replaced = [lesson.id for lesson in candidate.replaced]
    reason = "`learn` drew it from this repository's history"
    if replaced:
        reason = f"`learn` proposes it in place of {' and '.join(map(short, replaced))}"
    lesson = new_lesson(
        tx,
        candidate.draft,
        held=reason,
        start=0,
        replaces=replaced[0] if replaced else None,
        derived=tuple(replaced[1:]) or None,
    )
    tx.append(lesson)
    return Proposal(
        **asdict(Viewer(tx).lesson(lesson.id)),
        applied=candidate.applied,
        caught=candidate.caught,
        overruled=candidate.overruled,
        figures=candidate.figures,
        notes=candidate.notes,
        instead_of={lesson.id: lesson.text for lesson in candidate.replaced},
    )
