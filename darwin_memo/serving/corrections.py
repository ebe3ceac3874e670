"""Finds the lessons that correct a rule from a rule file, so that the rule is never served without them."""

import os
import re
from itertools import islice

from darwin_memo.ledger.flags import contradicted
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.lineage import lineage
from darwin_memo.search.index import LessonIndex
from darwin_memo.search.terms import terms
from darwin_memo.store.transaction import Transaction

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
