"""Lessons that need no model, since they can be counted."""

from darwin_memo.learn.evidence import Evidence
from darwin_memo.lessons.draft import Draft
from darwin_memo.store.folder import Store


def counted_drafts(store: Store, evidence: Evidence) -> list[Draft]:
    """Each has its `evidence`, and in `source` its figures: a sentence to show beside it.

    The figures stay out of the text, so that a later run words the same lesson in the same way.
    """
    return []
