"""The part of a tick that learns: it replays episodes, and proposes the lessons that they suggest.

Repeated regressions and refinements of a lesson become held lessons. Repeated notes and failures become local drafts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from functools import partial
from itertools import islice, product
from typing import NamedTuple

from darwin_memo.base.secrets import TEXT_LIMIT, mask
from darwin_memo.evaluation.comparison import file_of
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import EPISODE_ID_DIGITS, Lesson, Proposal, Replay, short
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.add import find_precedent, new_lesson
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.duplicates import Survey
from darwin_memo.lessons.relation import Claim, relate
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.tick.episodes import Episode, gather_episodes, recurring_failures

# Of each sort, in one tick. The rest wait for the next.
_MAX_PROPOSALS = 10
# How many tasks or notes one proposal is drawn from.
_MAX_SOURCES = 20
_MAX_PATHS = 5
_MAX_CASES = 3
# Of the tasks that change a path, at least this share must break the tests, and this many times the others' share.
_MIN_BREAK_RATE = 0.25
_MIN_LIFT = 2.0
_MIN_SHARED_TERMS = 0.5
_MAX_NOTES_PER_TERM = 500
_MAX_COMPARED_NOTES = 50
_INSTEAD_OF = re.compile(r",? (?:instead of|rather than)\b")

WeightedBatch = Sequence[tuple[Episode, float]]


class RewordRequest(NamedTuple):
    """What a language model may be asked to say better. `plain` stands if it is not asked, or fails."""

    request: str
    data: tuple[str, ...]
    plain: str


Reworder = Callable[[RewordRequest], str]


class Regression(NamedTuple):
    """Changes to these `paths` broke these `cases` in several `tasks`.

    `keys` stand for its paths with its tests, and for its tasks: neither may back another proposal.
    """

    paths: tuple[str, ...]
    cases: tuple[str, ...]
    tasks: tuple[str, ...]
    keys: tuple[str, ...]

    def text(self) -> str:
        paths = ", ".join(self.paths)
        cases = ", ".join(self.cases)
        return f"Changes to {paths} broke {cases} in {len(self.tasks)} tasks. Run those tests before you commit."


class Proposer:
    """Keeps the episodes and drafts from one tick of a run to the next."""

    def __init__(self, store: Store, tx: Transaction, word: Reworder) -> None:
        self._store = store
        self._tx = tx
        self._word = word
        self._episodes = gather_episodes(store, tx)
        self._drafts = list(store.drafts)
        self._batch: WeightedBatch = []

    def replay(self, number: int) -> Replay | None:
        """Draws the batch of the tick with this number, which the proposals then work from."""
        if not self._episodes:
            return None
        from darwin_memo.tick.replay import Limiters, beta_at, draw  # NumPy is slow to import.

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
            replayed="".join(sorted(episode.id[:EPISODE_ID_DIGITS] for episode in batch.episodes)),
        )

    def propose_from_regressions(self) -> Iterator[Proposal]:
        repeats = self._tx.config.replay.repeats
        regressions = find_regressions(self._episodes, self._batch, repeats, self._tx.state.proposed)
        request = "Reword this finding as one lesson for a coding agent. Keep every path, test name and number."
        for regression in islice(regressions, _MAX_PROPOSALS):
            text = self._word(RewordRequest(request, (regression.text(),), regression.text()))
            draft = Draft(text=mask(text), paths=regression.paths, origin="agent", source="replay")
            reason = f"replay found the same regression in {count(len(regression.tasks), 'task')}"
            yield self._hold(draft, reason, regression.tasks[-_MAX_SOURCES:], regression.keys)

    def propose_refinements(self, survey: Survey, going: Collection[str]) -> Iterator[Proposal]:
        """Proposes to replace a lesson by a newer one that says more. A lesson has one open proposal at a time."""
        state = self._tx.state
        busy = {account.replaces for account in state.accounts.values() if account.status == "held"}
        proposed = 0
        for older, newer in survey.refinements(going):
            key = digest(("refinement", older.id, newer.id))[:16]
            if proposed >= _MAX_PROPOSALS or key in state.proposed or older.id in busy or newer.id in busy:
                continue
            busy |= {older.id, newer.id}
            proposed += 1
            paths = state.paths(older.id, older.paths)
            draft = Draft(
                text=newer.text, when=older.when, kind=older.kind, paths=paths, origin=newer.origin, source=newer.source
            )
            reason = f"{short(newer.id)} says more than {short(older.id)}, and this version would replace both"
            yield self._hold(draft, reason, (newer.id,), (key,), replaces=older.id)

    def draft_from_notes(self) -> Iterator[LocalDraft]:
        """Drafts lessons from the notes, corrections and failures that repeat, and that no draft has used yet."""
        spent: set[str] = set()
        for draft in self._drafts:
            spent.update(draft.evidence)
        yield from islice(self._draft_from_themes(spent), _MAX_PROPOSALS)
        yield from islice(self._draft_from_failures(spent), _MAX_PROPOSALS)

    def _draft_from_themes(self, spent: set[str]) -> Iterator[LocalDraft]:
        notes = [episode for episode in self._episodes if episode.text and episode.id not in spent]
        drafted_texts = [draft.drawn for draft in self._drafts]
        request = "These notes say the same. Write it as one lesson for a coding agent, adding nothing."
        for theme in _themes(notes, self._batch):
            best = theme[0]
            if any(_are_alike(best.text, text) for text in drafted_texts):
                continue
            if find_precedent(self._tx, Draft(text=best.text)) != (None, None):
                continue
            texts = tuple(note.text for note in theme[:_MAX_SOURCES])
            evidence = tuple(sorted(note.id for note in theme))
            draft = LocalDraft(
                id=digest(evidence)[:16],
                at=now(),
                text=self._word(RewordRequest(request, texts, best.text))[:TEXT_LIMIT],
                drawn=best.text,
                evidence=evidence,
                kind="correction" if best.kind == "correction" else "fact",
                origin=best.origin,
            )
            yield self._keep(draft)

    def _draft_from_failures(self, spent: set[str]) -> Iterator[LocalDraft]:
        """Drafts a lesson for each recurring error of the batch that no lesson is about yet."""
        replayed = [episode.id for episode, _ in self._batch if episode.kind == "failure" and episode.id not in spent]
        if not replayed:
            return
        failures = recurring_failures(self._store)
        known_cues: set[str] = set()
        for lesson in self._tx.every(Lesson):
            known_cues.update(lesson.on_error or ())
        request = "Reword this finding as one lesson for a coding agent. Keep every path and name."
        for failure_id in sorted(replayed):
            failure = failures.get(failure_id)
            if failure and failure.cue not in known_cues and len(failure.repairs) >= self._tx.config.replay.repeats:
                draft = LocalDraft(
                    id=failure_id,
                    at=now(),
                    text=self._word(RewordRequest(request, (failure.text(),), failure.text()))[:TEXT_LIMIT],
                    drawn=failure.text(),
                    evidence=(failure_id,),
                    kind="fact",
                    origin="agent",
                    paths=failure.paths(),
                    on_error=(failure.cue,),
                )
                yield self._keep(draft)

    def _hold(
        self, draft: Draft, reason: str, derived: Sequence[str], keys: Sequence[str], replaces: str | None = None
    ) -> Proposal:
        """Saves a lesson for review. It has no energy: a tick creates none, and approval gives it."""
        lesson = new_lesson(self._tx, draft, held=reason, start=0, replaces=replaces, derived=tuple(derived))
        self._tx.append(lesson)
        return Proposal(lesson.id, tuple(keys))

    def _keep(self, draft: LocalDraft) -> LocalDraft:
        self._drafts.append(draft)
        self._tx.afterwards.append(partial(self._store.drafts.put, draft.id, draft))
        return draft


def find_regressions(
    episodes: Sequence[Episode], batch: WeightedBatch, repeats: int, spent: Container[str]
) -> Iterator[Regression]:
    """The batch's weights judge how often a change breaks a test. The tasks that are named come from all episodes."""
    weighted_tasks = [(episode, weight, _broken_files(episode)) for episode, weight in batch if episode.changed]
    suspects = {}
    for (path, test_file), tasks in _breakages(episodes, spent):
        is_candidate = len(tasks) >= repeats and path != test_file and _key(path, test_file) not in spent
        if is_candidate and _stands_out(path, test_file, weighted_tasks):
            suspects[path, test_file] = tasks
    used: set[str] = set()
    for tasks in suspects.values():
        task_ids = {task.id for task in tasks}
        if len(task_ids - used) >= repeats:
            used |= task_ids
            pairs = [pair for pair, other_tasks in suspects.items() if other_tasks == tasks]
            yield _regression(pairs, tasks)


def _breakages(episodes: Sequence[Episode], spent: Container[str]) -> list[tuple[tuple[str, str], list[Episode]]]:
    """Each pair of a changed path and a broken test file, with the tasks that had both. The commonest come first."""
    tasks_by_pair = defaultdict(list)
    for episode in episodes:
        if episode.broke and episode.id not in spent:
            for pair in product(episode.changed, _broken_files(episode)):
                tasks_by_pair[pair].append(episode)
    return sorted(tasks_by_pair.items(), key=lambda item: (-len(item[1]), item[0]))


def _stands_out(path: str, test_file: str, tasks: Sequence[tuple[Episode, float, set[str]]]) -> bool:
    """Whether the tasks that change the path break the test file often, and much more often than other tasks do."""

    def break_rate(changes_path: bool) -> float:
        total = broken = 0.0
        for episode, weight, broken_files in tasks:
            if (path in episode.changed) == changes_path:
                total += weight
                if test_file in broken_files:
                    broken += weight
        return broken / (total or 1)

    return break_rate(changes_path=True) >= max(_MIN_BREAK_RATE, _MIN_LIFT * break_rate(changes_path=False))


def _regression(pairs: list[tuple[str, str]], tasks: list[Episode]) -> Regression:
    paths = sorted({path for path, _ in pairs})[:_MAX_PATHS]
    test_files = {test_file for _, test_file in pairs}
    times_broken = Counter[str]()
    for task in tasks:
        times_broken.update(case for case in task.broke if file_of(case) in test_files)
    cases = [case for case, _ in times_broken.most_common(_MAX_CASES)]
    keys = {_key(path, file_of(case)) for path, case in product(paths, cases)}
    task_ids = tuple(task.id for task in tasks)
    return Regression(tuple(paths), tuple(cases), task_ids, (*sorted(keys), *task_ids[-_MAX_SOURCES:]))


def _broken_files(episode: Episode) -> set[str]:
    return {file_of(case) for case in episode.broke}


def _key(path: str, test_file: str) -> str:
    return digest(("regression", path, test_file))[:16]


def _themes(notes: Sequence[Episode], batch: WeightedBatch) -> Iterator[list[Episode]]:
    """Groups of notes that say the same as one of the batch, each with the best wording first. No note is in two."""
    ungrouped = {note.id: note for note in notes}
    ids_by_term = defaultdict(list)
    for note in ungrouped.values():
        for term in set(terms(note.text)):
            ids_by_term[term].append(note.id)
    seeds = [episode for episode, _ in batch]
    for seed in sorted(seeds, key=lambda episode: episode.id):
        if seed.id not in ungrouped:
            continue
        shared_terms = Counter[str]()
        for term in sorted(set(terms(seed.text))):
            shared_terms.update(ids_by_term[term][-_MAX_NOTES_PER_TERM:])
        members = []
        for note_id, _ in shared_terms.most_common(_MAX_COMPARED_NOTES):
            if note_id in ungrouped and _are_alike(seed.text, ungrouped[note_id].text):
                members.append(ungrouped[note_id])
        if len(members) > 1:
            for member in members:
                del ungrouped[member.id]
            yield sorted(members, key=lambda note: (note.origin != "user", -len(note.text), note.id))


def _are_alike(one: str, other: str) -> bool:
    """Whether two texts share most of their terms, and do not say opposite things with them."""
    one = _INSTEAD_OF.sub(", not", one)
    other = _INSTEAD_OF.sub(", not", other)
    its_terms = set(terms(one))
    other_terms = set(terms(other))
    shared = len(its_terms & other_terms)
    total = len(its_terms | other_terms)
    if shared < min(2, total) or shared < max(1, _MIN_SHARED_TERMS * total):
        return False
    claim = Claim(one)
    other_claim = Claim(other)
    return bool(claim.denials) == bool(other_claim.denials) and relate(claim, other_claim) != "contradiction"
