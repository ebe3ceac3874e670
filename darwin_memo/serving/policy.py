"""Decides which lessons are served, and says why. The brief, the hooks, `query` and `why` all ask here.

A candidate is served if it is active, relevant enough, new to the agent, and within the budget. A rule from a rule
file is never served without the lessons that correct it.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from darwin_memo.base.text import cut_to_tokens, estimate_tokens
from darwin_memo.cues.index import Candidate
from darwin_memo.ledger.flags import contradicted
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.lessons.lineage import lineage
from darwin_memo.lessons.prompt import entry_tokens
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.search.terms import terms
from darwin_memo.search.words import LessonIndex
from darwin_memo.store.transaction import Transaction

# A lesson that is far less relevant than the best would only share in its credit and blame. So the floor rises to
# this share of the best relevance, but at most to this multiple of `recall.floor`.
_SHARE_OF_BEST = 0.6
_MAX_FLOOR_FACTOR = 1.3
_MIN_TOKENS_AFTER_CUT = 15
# So many lessons with a rule's words are looked at for corrections.
_MAX_NEIGHBOURS = 20
_QUOTED_CODE = re.compile(r"`([^`\n]+)`")

Outcome = Literal["served", "inactive", "irrelevant", "known", "loaded", "replaced", "no room"]


class Listener(NamedTuple):
    """What the agent has already, and so is not served."""

    # The lessons and reminders that it has had in this conversation.
    knows: Collection[str] = ()
    # Whether its client loads this rule from a file.
    loaded: Callable[[Lesson], bool] = lambda lesson: False
    # Whether its client reads another file in place of this rule's.
    replaced: Callable[[Lesson], bool] = lambda lesson: False


# An agent that has nothing yet.
NEWCOMER = Listener()


class Budget(NamedTuple):
    """How much one answer may hold. With `may_cut`, a first lesson that is too long is cut short, and not left out."""

    tokens: int
    lessons: int | None = None
    may_cut: bool = True


class Verdict(NamedTuple):
    """What became of a candidate, and why. If it is served, `view` is the lesson as it is shown."""

    candidate: Candidate
    outcome: Outcome
    reason: str
    view: LessonView | None = None


def decide_on_candidates(
    tx: Transaction, candidates: Iterable[Candidate], budget: Budget, listener: Listener
) -> list[Verdict]:
    """Gives a verdict on each candidate, in their order, which is best first. A rule's corrections follow it."""
    selection = _Selection(tx, budget, listener)
    for candidate in candidates:
        selection.consider(candidate)
    return list(selection.verdicts.values())


def decide_on_brief(tx: Transaction, lessons: Iterable[Lesson], budget: Budget, listener: Listener) -> list[Verdict]:
    """Like `decide_on_candidates`, for the lessons of a brief. They have been read already, so none is read again."""
    selection = _Selection(tx, budget, listener)
    for lesson in lessons:
        selection.consider(Candidate(lesson.id, "brief"), lesson)
    return list(selection.verdicts.values())


def served(verdicts: Iterable[Verdict]) -> list[LessonView]:
    return [verdict.view for verdict in verdicts if verdict.view]


class _Selection:
    """The verdicts so far, by lesson, and what is left of the budget."""

    def __init__(self, tx: Transaction, budget: Budget, listener: Listener) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self._tx = tx
        self._budget = budget
        self._listener = listener
        self._viewer = Viewer(tx)
        self._tokens_left = budget.tokens
        self._served_count = 0
        self._best_relevance = 0.0

    def consider(self, candidate: Candidate, lesson: Lesson | None = None) -> None:
        """Gives the candidate's lesson a verdict. Only a reminder gets a second chance after a refusal."""
        earlier = self.verdicts.get(candidate.lesson)
        if earlier and (earlier.view or not candidate.reminder):
            return
        account = self._tx.state.accounts.get(candidate.lesson)
        if account is None or account.status != "active":
            self.verdicts[candidate.lesson] = Verdict(candidate, "inactive", "It is not active.")
            return
        lesson = lesson or self._tx.get(Lesson, candidate.lesson)
        if candidate.relevance is not None:
            self._best_relevance = max(self._best_relevance, candidate.relevance)
        refusal = self._refusal(candidate, lesson)
        if refusal:
            self.verdicts[lesson.id] = refusal
        elif not self._serve_if_it_fits(candidate, lesson):
            self.verdicts[lesson.id] = Verdict(candidate, "no room", "Others came first, and left no room for it.")

    def _refusal(self, candidate: Candidate, lesson: Lesson) -> Verdict | None:
        """The verdict on a lesson that is not served however much room there is."""
        listener = self._listener
        if candidate.relevance is not None and candidate.relevance < self._floor():
            return Verdict(candidate, "irrelevant", f"Its relevance is below the floor of {self._floor():.2f}.")
        if candidate.reminder and candidate.reminder not in listener.knows:
            return None
        if lesson.id in listener.knows:
            return Verdict(candidate, "known", "The agent has had it in this conversation.")
        if listener.loaded(lesson):
            return Verdict(candidate, "loaded", "The agent's client loads it from a file.")
        if listener.replaced(lesson):
            return Verdict(candidate, "replaced", f"The agent's client reads another file in place of {lesson.source}.")
        return None

    def _floor(self) -> float:
        configured = self._tx.config.recall.floor
        raised = min(_SHARE_OF_BEST * self._best_relevance, _MAX_FLOOR_FACTOR * configured)
        return max(configured, raised)

    def _serve_if_it_fits(self, candidate: Candidate, lesson: Lesson) -> bool:
        """Serves the lesson together with its corrections, if there is room for them all. Returns whether there was."""
        if self._served_count == self._budget.lessons:
            return False
        may_cut = self._budget.may_cut and self._served_count == 0
        if not may_cut and estimate_tokens(lesson.text) > self._tokens_left:  # This saves looking for its corrections.
            return False
        verdicts = [self._served_verdict(candidate)]
        for correction in self._missing_corrections(lesson):
            verdicts.append(self._served_verdict(correction))
        cost = sum(entry_tokens(verdict.view, verdict.candidate.why) for verdict in verdicts if verdict.view)
        if cost > self._tokens_left:
            if not may_cut:
                return False
            verdicts[0] = _cut_short(verdicts[0], cost - self._tokens_left)
        for verdict in verdicts:
            self.verdicts[verdict.candidate.lesson] = verdict
        self._tokens_left -= cost
        self._served_count += 1
        return True

    def _served_verdict(self, candidate: Candidate) -> Verdict:
        if candidate.why:
            reason = f"It is served because {candidate.why}."
        elif candidate.relevance is not None:
            reason = f"It is served: its relevance reaches the floor of {self._floor():.2f}."
        else:
            reason = "It is in the brief, with which each conversation starts."
        return Verdict(candidate, "served", reason, self._viewer.lesson(candidate.lesson))

    def _missing_corrections(self, rule: Lesson) -> list[Candidate]:
        """The rule's corrections that the agent has not had, and is not being served already."""
        missing = []
        for correction_id in _corrections_of(self._tx, rule):
            earlier = self.verdicts.get(correction_id)
            is_being_served = earlier and earlier.view
            if correction_id not in self._listener.knows and not is_being_served:
                missing.append(Candidate(correction_id, "correction", f"it corrects {short(rule.id)}"))
        return missing


def _cut_short(verdict: Verdict, excess_tokens: int) -> Verdict:
    view = verdict.view
    assert view
    max_tokens = max(estimate_tokens(view.text) - excess_tokens, _MIN_TOKENS_AFTER_CUT)
    return verdict._replace(view=replace(view, text=cut_to_tokens(view.text, max_tokens)))


def _corrections_of(tx: Transaction, rule: Lesson) -> list[str]:
    """The ids of the active lessons that contradict or correct the rule. A lesson that is no rule has none."""
    if not _is_from_rule_file(tx, rule):
        return []
    lesson_ids = contradicted(tx.state.accounts[rule.id], tx.state)
    index = LessonIndex(tx)
    neighbour_numbers = list(islice(index.words.candidates(set(terms(rule.text))), _MAX_NEIGHBOURS))
    for number in neighbour_numbers:
        neighbour = index.lesson(number)
        if tx.state.accounts[neighbour.id].status == "active" and _corrects(neighbour, rule):
            lesson_ids.append(neighbour.id)
    distinct_ids = dict.fromkeys(lesson_ids)
    return [lesson_id for lesson_id in distinct_ids if not _is_from_rule_file(tx, tx.get(Lesson, lesson_id))]


def _is_from_rule_file(tx: Transaction, lesson: Lesson) -> bool:
    return bool(lesson.source and lineage(tx, lesson))


def _corrects(lesson: Lesson, rule: Lesson) -> bool:
    """Whether it is a correction or names the rule's file, and quotes the same code or has most of the rule's words."""
    rule_file = os.path.basename(rule.source or "")
    if lesson.kind != "correction" and rule_file not in lesson.text:
        return False
    if set(_QUOTED_CODE.findall(rule.text)) & set(_QUOTED_CODE.findall(lesson.text)):
        return True
    rule_words = set(terms(rule.text))
    shared_words = rule_words.intersection(terms(lesson.text))
    return 2 * len(shared_words) > len(rule_words)
