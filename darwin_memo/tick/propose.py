"""The part of a tick that learns: replay episodes, and propose what they and the lessons suggest."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from darwin_memo.base.secrets import TEXT_LIMIT, mask
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import MARK, Lesson, Proposal, Replay, short
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.duplicates import Survey
from darwin_memo.lessons.relation import Claim, relate
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.tick.replay import Episode, gather, recurring

# JOINED regressions:
# Turns regressions that repeat into proposed lessons.

# Of the tasks that change a path, at least this share must break the tests, and this many times the others' share.
_RATE, _LIFT = 0.25, 2.0
_PATHS, _CASES, _TASKS = 5, 3, 20


class Pattern(NamedTuple):
    """`keys` stand for its paths with its tests, and for its tasks: neither may back another proposal."""

    paths: tuple[str, ...]
    cases: tuple[str, ...]
    tasks: tuple[str, ...]
    keys: tuple[str, ...]

    def text(self) -> str:
        paths, cases = ", ".join(self.paths), ", ".join(self.cases)
        return f"Changes to {paths} broke {cases} in {len(self.tasks)} tasks. Run those tests before you commit."


def patterns(
    episodes: Sequence[Episode], batch: Sequence[tuple[Episode, float]], repeats: int, spent: Container[str]
) -> Iterator[Pattern]:
    """The batch's weights judge how often a change breaks a test. The tasks that are named come from all episodes."""
    evidence: defaultdict[tuple[str, str], list[Episode]] = defaultdict(list)
    for episode in episodes:
        if episode.broke and episode.id not in spent:
            for suite in _suites(episode):
                for path in episode.changed:
                    evidence[path, suite].append(episode)
    tasks = [(each, weight, _suites(each)) for each, weight in batch if each.changed]
    strong = {
        pair: found
        for pair, found in sorted(evidence.items(), key=lambda item: (-len(item[1]), item[0]))
        if len(found) >= repeats and pair[0] != pair[1] and _key(*pair) not in spent and _stands_out(*pair, tasks)
    }
    used: set[str] = set()
    for found in strong.values():
        ids = [each.id for each in found]
        if len(set(ids) - used) < repeats:
            continue
        used.update(ids)
        pairs = [pair for pair, others in strong.items() if others == found]
        paths = tuple(sorted({path for path, _ in pairs})[:_PATHS])
        suites = {suite for _, suite in pairs}
        cases = Counter(case for each in found for case in each.broke if _suite(case) in suites)
        named = tuple(case for case, _ in cases.most_common(_CASES))
        keys = {_key(path, _suite(case)) for path in paths for case in named}
        yield Pattern(paths, named, tuple(ids), (*sorted(keys), *ids[-_TASKS:]))


def _stands_out(path: str, suite: str, tasks: Sequence[tuple[Episode, float, set[str]]]) -> bool:
    total, broken = [0.0, 0.0], [0.0, 0.0]
    for episode, weight, suites in tasks:
        total[path in episode.changed] += weight
        broken[path in episode.changed] += weight * (suite in suites)
    elsewhere, here = (part / (whole or 1) for part, whole in zip(broken, total, strict=True))
    return here >= max(_RATE, _LIFT * elsewhere)


def _suite(case: str) -> str:
    return case.partition("::")[0]


def _suites(episode: Episode) -> set[str]:
    return set(map(_suite, episode.broke))


def _key(path: str, suite: str) -> str:
    return digest(("regression", path, suite))[:16]


# JOINED themes:
# Finds what notes and corrections keep saying.

_OVERLAP = 0.5
_COMMON = 500
_REJECTS = re.compile(r",? (?:instead of|rather than)\b")


class Theme(NamedTuple):
    """`episodes` begin with the one whose wording is taken."""

    episodes: list[Episode]

    @property
    def text(self) -> str:
        return self.episodes[0].text


def alike(one: str, other: str) -> bool:
    """Most of their terms are shared, and they do not say opposite things with them."""
    one, other = _REJECTS.sub(", not", one), _REJECTS.sub(", not", other)
    first, second = set(terms(one)), set(terms(other))
    shared = len(first & second)
    if shared < min(2, len(first | second)) or shared < max(1, _OVERLAP * len(first | second)):
        return False
    claims = Claim(one), Claim(other)
    return bool(claims[0].denials) == bool(claims[1].denials) and relate(*claims) != "contradiction"


def themes(episodes: Sequence[Episode], batch: Sequence[Episode]) -> Iterator[Theme]:
    """Each gathers around an episode of the batch. No episode is in two."""
    written = {each.id: each for each in episodes if each.text}
    holders: defaultdict[str, list[str]] = defaultdict(list)
    for episode in written.values():
        for term in set(terms(episode.text)):
            holders[term].append(episode.id)
    for seed in sorted(batch, key=lambda each: each.id):
        if seed.id not in written:
            continue
        postings = (holders[term][-_COMMON:] for term in sorted(set(terms(seed.text))))
        near = (written.get(other) for other, _ in Counter(chain.from_iterable(postings)).most_common(50))
        members = [each for each in near if each and alike(seed.text, each.text)]
        if members[1:]:
            for member in members:
                del written[member.id]
            yield Theme(sorted(members, key=lambda each: (each.origin != "user", -len(each.text), each.id)))


# JOINED propose:
# The part of a tick that learns: replay episodes, and propose what they and the lessons suggest.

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
        from darwin_memo.tick.replay import Limiters, beta_at, draw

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
