"""The part of a tick that learns: replay episodes, and propose what they and the lessons suggest."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from darwin_memo.base.secrets import mask
from darwin_memo.base.user_text import TEXT_LIMIT
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import MARK, Lesson, Proposal, Replay, short
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.compare.consolidation import Survey
from darwin_memo.lessons.draft import Draft
from darwin_memo.replay.episodes import Episode, gather
from darwin_memo.replay.recurring import recurring
from darwin_memo.replay.regressions import patterns
from darwin_memo.replay.themes import alike, themes
from darwin_memo.store.drafts import LocalDraft
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now

# Of each sort, in one tick. The rest wait for the next.
_PROPOSALS = 10
_DERIVED = 20


class Wording(NamedTuple):
    """What a language model may be asked to say better. `plain` stands if it is not asked, or fails."""

    request: str
    data: tuple[str, ...]
    plain: str


Worder = Callable[[Wording], str]


class Proposer:
    """Keeps the episodes and drafts from one tick of a run to the next."""

    def __init__(self, store: Store, tx: Transaction, word: Worder) -> None:
        self._store, self._tx, self._word = store, tx, word
        self._episodes = gather(store, tx)
        self._drafts = list(store.drafts)
        self._batch: list[tuple[Episode, float]] = []

    def replay(self, number: int) -> Replay | None:
        if not self._episodes:
            return None
        from darwin_memo.replay.replay import Limiters, beta_at, draw

        config = self._tx.config
        limiters = Limiters(cap=config.replay.sharp_cap(), beta=round(beta_at(number), 3))
        seed = int(digest((config.repository, number))[:16], 16)
        batch = draw(self._episodes, config.replay.batch, limiters, seed)
        self._batch = list(zip(batch.episodes, batch.weights, strict=True))
        for episode in batch.episodes:
            episode.replays += 1
        return Replay(
            episodes=len(self._episodes),
            batch=len(batch.episodes),
            cap=limiters.cap,
            sharp=round(batch.sharp, 4),
            diversity=round(batch.diversity, 4),
            over_replayed=round(batch.over_replayed, 4),
            beta=limiters.beta,
            replayed="".join(sorted(episode.id[:MARK] for episode in batch.episodes)),
        )

    def propose_from_regressions(self) -> Iterator[Proposal]:
        tx = self._tx
        found = patterns(self._episodes, self._batch, tx.config.replay.repeats, tx.state.proposed)
        for pattern in islice(found, _PROPOSALS):
            request = "Reword this finding as one lesson for a coding agent. Keep every path, test name and number."
            text = self._word(Wording(request, (pattern.text(),), pattern.text()))
            draft = Draft(text=mask(text), paths=pattern.paths, origin="agent", source="replay")
            reason = f"replay found the same regression in {count(len(pattern.tasks), 'task')}"
            yield self._hold(draft, reason, pattern.tasks[-_DERIVED:], pattern.keys)

    def propose_refinements(self, survey: Survey, going: Collection[str]) -> Iterator[Proposal]:
        """A lesson has one open proposal at a time."""
        state = self._tx.state
        busy = {each.replaces for each in state.accounts.values() if each.status == "held"}
        made = 0
        for older, newer in survey.refinements(going):
            key = digest(("refinement", older.id, newer.id))[:16]
            if made < _PROPOSALS and key not in state.proposed and busy.isdisjoint((older.id, newer.id)):
                busy |= {older.id, newer.id}
                made += 1
                paths = state.paths(older.id, older.paths)
                draft = Draft(
                    text=newer.text,
                    when=older.when,
                    kind=older.kind,
                    paths=paths,
                    origin=newer.origin,
                    source=newer.source,
                )
                reason = f"{short(newer.id)} says more than {short(older.id)}, and this version would replace both"
                yield self._hold(draft, reason, (newer.id,), (key,), replaces=older.id)

    def _hold(
        self, draft: Draft, reason: str, derived: Sequence[str], keys: Sequence[str], replaces: str | None = None
    ) -> Proposal:
        """With no energy: a tick creates none, and approval gives it."""
        lesson = new_lesson(self._tx, draft, held=reason, start=0, replaces=replaces, derived=tuple(derived))
        self._tx.append(lesson)
        return Proposal(lesson.id, tuple(keys))

    def draft_from_notes(self) -> Iterator[LocalDraft]:
        spent = {each for draft in self._drafts for each in draft.evidence}
        fresh = [each for each in self._episodes if each.text and each.id not in spent]
        known = [draft.drawn for draft in self._drafts]
        new = (
            theme
            for theme in themes(fresh, [each for each, _ in self._batch])
            if not any(alike(theme.text, each) for each in known)
            and precedent(self._tx, Draft(text=theme.text)) == (None, None)
        )
        for theme in islice(new, _PROPOSALS):
            request = "These notes say the same. Write it as one lesson for a coding agent, adding nothing."
            said = tuple(each.text for each in theme.episodes[:_DERIVED])
            evidence = tuple(sorted(each.id for each in theme.episodes))
            first = theme.episodes[0]
            draft = LocalDraft(
                id=digest(evidence)[:16],
                at=now(),
                text=self._word(Wording(request, said, theme.text))[:TEXT_LIMIT],
                drawn=theme.text,
                evidence=evidence,
                kind="correction" if first.kind == "correction" else "fact",
                origin=first.origin,
            )
            yield self._keep(draft)
        yield from islice(self._draft_from_failures(spent), _PROPOSALS)

    def _draft_from_failures(self, spent: Collection[str]) -> Iterator[LocalDraft]:
        """Not for an error that a lesson is about already."""
        replayed = [each.id for each, _ in self._batch if each.kind == "failure" and each.id not in spent]
        failures = recurring(self._store) if replayed else {}
        cued = {cue for lesson in (self._tx.every(Lesson) if replayed else ()) for cue in lesson.on_error or ()}
        for name in sorted(replayed):
            failure = failures.get(name)
            if failure and failure.cue not in cued and len(failure.repairs) >= self._tx.config.replay.repeats:
                request = "Reword this finding as one lesson for a coding agent. Keep every path and name."
                yield self._keep(
                    LocalDraft(
                        id=name,
                        at=now(),
                        text=self._word(Wording(request, (failure.text(),), failure.text()))[:TEXT_LIMIT],
                        drawn=failure.text(),
                        evidence=(name,),
                        kind="fact",
                        origin="agent",
                        paths=failure.paths(),
                        on_error=(failure.cue,),
                    )
                )

    def _keep(self, draft: LocalDraft) -> LocalDraft:
        self._drafts.append(draft)
        self._tx.afterwards.append(partial(self._store.drafts.put, draft.id, draft))
        return draft
