"""Decides which lessons are served, and says why. The brief, the hooks, `query` and `why` all ask here."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from darwin_memo.base.text import tokens, within
from darwin_memo.cues.index import Candidate
from darwin_memo.ledger.flags import contradicted
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.lessons.lineage import lineage
from darwin_memo.lessons.prompt import entry
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.search.terms import terms
from darwin_memo.search.words import LessonIndex
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED corrections:
# Finds the lessons that correct a rule from a rule file, so that the rule is never served without them.

_NEIGHBOURS = 20
_QUOTED = re.compile(r"`([^`\n]+)`")


def corrections_of(tx: Transaction, rule: Lesson) -> list[str]:
    """The active lessons that contradict the rule or set it right. A lesson that is no rule has none."""
    if not _is_rule(tx, rule):
        return []
    found = contradicted(tx.state.accounts[rule.id], tx.state)
    index = LessonIndex(tx)
    for number in list(islice(index.words.candidates(set(terms(rule.text))), _NEIGHBOURS)):
        neighbour = index.lesson(number)
        if tx.state.accounts[neighbour.id].status == "active" and _sets_right(neighbour, rule):
            found.append(neighbour.id)
    return [lesson for lesson in dict.fromkeys(found) if not _is_rule(tx, tx.get(Lesson, lesson))]


def _is_rule(tx: Transaction, lesson: Lesson) -> bool:
    return bool(lesson.source and lineage(tx, lesson))


def _sets_right(lesson: Lesson, rule: Lesson) -> bool:
    """It is a correction or names the rule's file, and it quotes the same code or has most of the rule's words."""
    if lesson.kind != "correction" and os.path.basename(rule.source or "") not in lesson.text:
        return False
    if set(_QUOTED.findall(rule.text)) & set(_QUOTED.findall(lesson.text)):
        return True
    words = set(terms(rule.text))
    return 2 * len(words.intersection(terms(lesson.text))) > len(words)


# JOINED policy:
# Decides which lessons are served, and says why. The brief, the hooks, `query` and `why` all ask here.

Outcome = Literal["served", "inactive", "irrelevant", "known", "loaded", "replaced", "no room"]

# A lesson that is far less relevant than the best would only share in its credit and blame.
_RUNNER_UP, _HIGHEST_FLOOR = 0.6, 1.3
_SHORTEST_TOKENS = 15


class Listener(NamedTuple):
    """What a model has already: the lessons and reminders that it `knows`, and the rules that its client `loaded`.

    For its client, the rules of some files are `replaced` by those of another.
    """

    knows: Collection[str] = ()
    loaded: Callable[[Lesson], bool] = lambda lesson: False
    replaced: Callable[[Lesson], bool] = lambda lesson: False


class Room(NamedTuple):
    """How much one answer may hold. With `cuts`, a first lesson that is too long is cut short, and not left out."""

    tokens: int
    lessons: int | None = None
    cuts: bool = True


class Verdict(NamedTuple):
    """`view` is the lesson as it is shown, if it is served."""

    candidate: Candidate
    outcome: Outcome
    reason: str
    view: LessonView | None = None


NEWCOMER = Listener()


def decide(
    store: Store, tx: Transaction, candidates: Iterable[Candidate], room: Room, listener: Listener = NEWCOMER
) -> list[Verdict]:
    """Gives a verdict on each candidate, in their order, which is best first. A rule's corrections follow it."""
    answer = _Answer(store, tx, room, listener)
    for candidate in candidates:
        answer.consider(candidate)
    return list(answer.verdicts.values())


def decide_on_brief(
    store: Store, tx: Transaction, lessons: Iterable[Lesson], room: Room, listener: Listener
) -> list[Verdict]:
    """The same for active lessons that have been read already."""
    answer = _Answer(store, tx, room, listener)
    for lesson in lessons:
        answer.consider(Candidate(lesson.id, "brief"), lesson)
    return list(answer.verdicts.values())


def served(verdicts: Iterable[Verdict]) -> list[LessonView]:
    return [verdict.view for verdict in verdicts if verdict.view]


class _Answer:
    """The verdicts so far, and the room that they have left."""

    def __init__(self, store: Store, tx: Transaction, room: Room, listener: Listener) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self._tx, self._room, self._listener = tx, room, listener
        self._viewer = Viewer(tx)
        self._tokens_left, self._count = room.tokens, 0
        self._best_relevance = 0.0

    def consider(self, candidate: Candidate, lesson: Lesson | None = None) -> None:
        earlier = self.verdicts.get(candidate.lesson)
        if earlier and (earlier.view or not candidate.reminder):
            return
        account = self._tx.state.accounts.get(candidate.lesson)
        if account is None or account.status != "active":
            self.verdicts[candidate.lesson] = Verdict(candidate, "inactive", "It is not active.")
            return
        lesson = lesson or self._tx.get(Lesson, candidate.lesson)
        refusal = self._refusal(candidate, lesson)
        if refusal:
            self.verdicts[lesson.id] = Verdict(candidate, *refusal)
        elif not self._serve(candidate, lesson):
            self.verdicts[lesson.id] = Verdict(candidate, "no room", "Others came first, and left no room for it.")

    def _refusal(self, candidate: Candidate, lesson: Lesson) -> tuple[Outcome, str] | None:
        if candidate.relevance is not None:
            self._best_relevance = max(self._best_relevance, candidate.relevance)
            if candidate.relevance < self._floor():
                return "irrelevant", f"Its relevance is below the floor of {self._floor():.2f}."
        if candidate.reminder and candidate.reminder not in self._listener.knows:
            return None
        if lesson.id in self._listener.knows:
            return "known", "The agent has had it in this conversation."
        if self._listener.loaded(lesson):
            return "loaded", "The agent's client loads it from a file."
        if self._listener.replaced(lesson):
            return "replaced", f"The agent's client reads another file in place of {lesson.source}."
        return None

    def _floor(self) -> float:
        least = self._tx.config.recall.floor
        return max(least, min(_RUNNER_UP * self._best_relevance, _HIGHEST_FLOOR * least))

    def _serve(self, candidate: Candidate, lesson: Lesson) -> bool:
        """Serves the lesson together with its corrections, if there is room for them all."""
        must_fit = self._count > 0 or not self._room.cuts
        if self._count == self._room.lessons or (must_fit and tokens(lesson.text) > self._tokens_left):
            return False
        together = [self._shown(candidate), *map(self._shown, self._corrections(lesson))]
        cost = sum(tokens(entry(verdict.view, verdict.candidate.why)) for verdict in together if verdict.view)
        if cost > self._tokens_left:
            if must_fit:
                return False
            together[0] = _cut_short(together[0], cost - self._tokens_left)
        for verdict in together:
            self.verdicts[verdict.candidate.lesson] = verdict
        self._tokens_left -= cost
        self._count += 1
        return True

    def _corrections(self, rule: Lesson) -> list[Candidate]:
        """Those that the model does not have, and is not being given already."""
        lacking = []
        for correction in corrections_of(self._tx, rule):
            earlier = self.verdicts.get(correction)
            if correction not in self._listener.knows and not (earlier and earlier.view):
                lacking.append(Candidate(correction, "correction", f"it corrects {short(rule.id)}"))
        return lacking

    def _shown(self, candidate: Candidate) -> Verdict:
        if candidate.why:
            reason = f"It is served because {candidate.why}."
        elif candidate.relevance is not None:
            reason = f"It is served: its relevance reaches the floor of {self._floor():.2f}."
        else:
            reason = "It is in the brief, with which each conversation starts."
        return Verdict(candidate, "served", reason, self._viewer.lesson(candidate.lesson))


def _cut_short(verdict: Verdict, excess_tokens: int) -> Verdict:
    assert verdict.view
    length = max(tokens(verdict.view.text) - excess_tokens, _SHORTEST_TOKENS)
    return verdict._replace(view=replace(verdict.view, text=within(verdict.view.text, length)))
