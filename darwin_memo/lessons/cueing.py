"""Gives patterns to a lesson without rewording it."""

from collections.abc import Sequence

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Lesson, cues_of, short
from darwin_memo.lessons.draft import Draft, draft
from darwin_memo.lessons.lineage import lineage
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store


def with_cues(store: Store, lesson: str, paths: Sequence[str], origin: str, **cues: Sequence[str] | None) -> Draft:
    """Its next version. Without `paths` it keeps its own."""
    with store.transaction() as tx:
        account = tx.state.follow(tx.lesson_id(lesson))
        if account is None or account.status != "active":
            raise MemoError(f"Lesson {short(lesson)} is not active, so it cannot be given cues.")
        old = Viewer(tx).lesson(account.id)
    if not paths and not any(cues.values()):
        raise MemoError(f"Give {short(old.id)} a new text, or else paths or a pattern.")
    scope = paths or old.paths
    return draft(old.text, when=old.when, kind=old.kind, paths=scope, origin=origin, source=old.source, **cues)


def imported_rules(store: Store) -> list[tuple[LessonView, bool]]:
    """Those that are served, by file, each with whether it has a pattern or is about to get one."""
    with store.transaction() as tx:
        viewer, lessons = Viewer(tx), list(tx.lessons())
        proposed = {account.replaces for lesson, account in lessons if account.status == "held" and cues_of(lesson)}
        rules = (lineage(tx, lesson) for lesson, account in lessons if account.status == "active")
        first_order = sorted(filter(None, rules), key=lambda rule: (rule.file, rule.versions[-1].seq))
        heads: list[Lesson] = [rule.head for rule in first_order]
        return [(viewer.lesson(each.id), bool(cues_of(each)) or each.id in proposed) for each in heads]
